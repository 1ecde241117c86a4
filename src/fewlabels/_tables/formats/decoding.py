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


class Decoder:
    """Follow a byte order mark, else the user, else try UTF-8 and then Windows-1252.

    A file may be fed in pieces, cut anywhere. ``head`` is its start.
    """

    def __init__(self, head: bytes, name: str, encoding: str | None, notes: list[str]) -> None:
        marked = next((codec for mark, codec in _MARKS if head.startswith(mark)), None)
        self.stated = marked or encoding or _unmarked_utf16(head)
        if not self.stated and head.count(0, 0, 4096) > len(head[:4096]) // 20 + 1:
            raise InputError(f"{name} is not a text file. Save the table as CSV, xlsx or Parquet.")
        try:
            "a".encode(self.stated or "utf-8")
        except (LookupError, UnicodeError):
            raise InputError(
                f"The encoding {quoted(self.stated)} is unknown. Give one such as utf-8 or cp1250."
            ) from None
        self.name, self.notes = name, notes
        self.codec = codecs.getincrementaldecoder(self.stated or "utf-8")()
        # ASCII reads the same either way, so until then the choice stays open.
        self.is_open = not self.stated

    def text(self, data: bytes, is_last: bool = True, first_line: int = 1) -> str:
        pending = self.codec.getstate()[0]
        try:
            text = self.codec.decode(data, is_last)
        except UnicodeError as error:
            if self.is_open:
                self.codec, self.is_open = codecs.getincrementaldecoder("cp1252")(), False
                text = self.text(pending + data, is_last, first_line)
                self.notes.append(
                    f"{self.name} is not UTF-8, so it was read as Windows-1252. "
                    "If its letters look wrong, name its encoding with --encoding."
                )
                return text
            line = first_line + data.count(b"\n", 0, getattr(error, "start", 0))
            raise InputError(
                f"{self.name}, line {line}: this is not {self.stated or 'UTF-8 or Windows-1252'} "
                "text. Save the file as CSV UTF-8, or name its encoding with --encoding."
            ) from None
        self.is_open &= text.isascii()
        # Files joined end to end have marks in the middle too.
        text = text.replace("\ufeff", "").replace("\0", "")
        return text.removesuffix("\x1a") if is_last else text

    def utf8(self, data: bytes, is_last: bool, first_line: int) -> bytes:
        """The same text as UTF-8. Plain ASCII passes through uncopied."""
        is_plain = self.stated in (None, "utf-8") and data.isascii() and 0 not in data
        if is_plain and not is_last and not self.codec.getstate()[0]:
            return data
        return self.text(data, is_last, first_line).encode(errors="replace")


def _unmarked_utf16(data: bytes) -> str | None:
    """Digits and separators in UTF-16 leave every other byte zero."""
    even, odd = data[:4096:2], data[1:4096:2]
    for zeros, others, codec in (odd, even, "utf-16-le"), (even, odd, "utf-16-be"):
        if zeros.count(0) > 0.4 * len(zeros) and others.count(0) < 0.05 * len(others):
            return codec
    return None
