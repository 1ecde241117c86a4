"""From a text file's bytes to its characters."""

import codecs

from fewlabels._core.errors import InputError, quoted

# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode(data: bytes, name: str, encoding: str | None, notes: list[str]) -> str:
    """Follow a byte order mark, else the user, else try UTF-8 and then Windows-1252."""
    marked = next((codec for mark, codec in _MARKS if data.startswith(mark)), None)
    stated = marked or encoding or _unmarked_utf16(data)
    if not stated and data.count(0, 0, 4096) > len(data[:4096]) // 20 + 1:
        raise InputError(f"{name} is not a text file. Save the table as CSV, xlsx or Parquet.")
    for codec in [stated] if stated else ["utf-8", "cp1252"]:
        try:
            text = data.decode(codec)
        except UnicodeError as error:
            line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
            continue
        except LookupError:
            raise InputError(
                f"The encoding {quoted(codec)} is unknown. Give one such as utf-8 or cp1250."
            ) from None
        if codec == "cp1252" and not stated:
            notes.append(
                f"{name} is not UTF-8, so it was read as Windows-1252. "
                "If its letters look wrong, name its encoding with --encoding."
            )
        return text.lstrip("\ufeff").replace("\0", "").removesuffix("\x1a")
    raise InputError(
        f"{name}, line {line}: this is not {stated or 'UTF-8 or Windows-1252'} text. "
        "Save the file as CSV UTF-8, or name its encoding with --encoding."
    )


def _unmarked_utf16(data: bytes) -> str | None:
    """Digits and separators in UTF-16 leave every other byte zero."""
    even, odd = data[:4096:2], data[1:4096:2]
    for zeros, others, codec in (odd, even, "utf-16-le"), (even, odd, "utf-16-be"):
        if zeros.count(0) > 0.4 * len(zeros) and others.count(0) < 0.05 * len(others):
            return codec
    return None
