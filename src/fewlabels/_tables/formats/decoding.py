"""A text file as blocks of whole lines in UTF-8, whatever its encoding and its line ends."""

from __future__ import annotations

import codecs
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._tables.formats.bytestream import ByteStream

MAX_LINE_BYTES = 16_000_000

_MARKED = ["utf_8", "utf_16", "utf_32"]
_SAMPLE_BYTES = 65_536

# The library takes only whole characters, and a block may end within one.
_REST_OF_UTF_8 = re.compile(rb"[\x80-\xbf]*")
_WHOLE_UTF_16 = re.compile(rb"(?s)(?:..)*(?:\0[\x01-\xd7]|[\x01-\xd7]\0)|")

_LINE_END = re.compile(r"\r\n?|\n")
_WORD = re.compile(rb"[A-Za-z\x80-\xff]+")
_NOT_ASCII = re.compile(rb"[\x80-\xff]")


@dataclass(frozen=True)
class Block:
    """Whole lines of UTF-8, each ending in a line feed."""

    data: bytes
    first_line: int
    n_lines: int


def line_blocks(
    stream: ByteStream, encoding: str | None, notes: list[str], block_bytes: int | None
) -> Iterator[Block]:
    """Yield about ``block_bytes`` at a time, or for None the whole file."""
    line, rest, is_last, has_nul, decoder = 1, b"", False, False, None
    while not is_last:
        data = stream.read(block_bytes)
        is_last = block_bytes is None or len(data) < block_bytes
        # ASCII reads the same in each encoding that may be found, so the choice can wait.
        if not decoder and (encoding or not data.isascii() or 0 in data):
            decoder = _decoder(stream, data, encoding, notes)
        if decoder:
            try:
                text = decoder.decode(data, is_last)
            except UnicodeError as error:
                line += data.count(b"\n", 0, getattr(error, "start", 0))
                raise InputError(
                    f"{stream.name}, line {line}: this is not "
                    f"{encoding or 'UTF-8 or Windows-1252'} text. Save the file as CSV UTF-8, "
                    "or name its encoding with --encoding."
                ) from None
            if "\0" in text and not has_nul:
                has_nul, breaks = True, _LINE_END.findall(text, 0, text.index("\0"))
                notes.append(nul_note(stream.name, f"line {line + len(breaks)}"))
            # Files joined end to end have byte order marks in the middle too.
            data = text.replace("\ufeff", "").replace("\0", "").encode(errors="replace")
            del text
        data = rest + (data.removesuffix(b"\x1a") if is_last else data)
        # A final carriage return may be the first half of a line end.
        half = b"\r" if data.endswith(b"\r") and not is_last else b""
        if b"\r" in data:
            data = data.removesuffix(half).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if is_last and data and not data.endswith(b"\n"):
            data += b"\n"
        end = data.rfind(b"\n") + 1
        if block_bytes and (data.find(b"\n") if end else len(data)) > MAX_LINE_BYTES:
            raise InputError(
                f"{stream.name}, line {line}: it is longer than {MAX_LINE_BYTES:,} bytes, which "
                "is the limit. Check that every row ends in a line break."
            )
        rest = data[end:] + half
        if end:
            n_lines = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
            yield Block(data[:end], line, n_lines)
            line += n_lines


def nul_note(name: str, place: str) -> str:
    return (
        f"{name} has NUL bytes, the first in {place}, and was read without them. A crash or a "
        "failed copy leaves them, so check that nothing is missing there."
    )


def check_encoding(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(
            f"The encoding {quoted(encoding)} is unknown. Give one such as utf-8 or cp1250."
        ) from None
    return encoding


def _decoder(
    stream: ByteStream, data: bytes, stated: str | None, notes: list[str]
) -> codecs.IncrementalDecoder:
    """Follow a byte order mark, else the user, else the block of ``data`` just read."""
    from charset_normalizer.utils import identify_sig_or_bom

    marked = identify_sig_or_bom(stream.head)[0]
    encoding = marked if marked in _MARKED else stated or _detected(stream, data, notes)
    return codecs.getincrementaldecoder(check_encoding(encoding))()


def _detected(stream: ByteStream, data: bytes, notes: list[str]) -> str:
    """The encoding of a text without a byte order mark."""
    from charset_normalizer import from_bytes

    # The library goes by likeness to prose, which a table of numbers and units lacks. So it has
    # no threshold, and weighs only the byte orders: valid UTF-8 passes on a sample of one byte.
    if is_wide := stream.head.count(0) > len(stream.head) // 20 + 1:
        data, encodings = _WHOLE_UTF_16.findall(data[:_SAMPLE_BYTES])[0], ["utf_16_le", "utf_16_be"]
    else:
        data, encodings = data + _REST_OF_UTF_8.findall(stream.peek(3))[0], ["utf_8", "cp1252"]
    match = from_bytes(
        data, steps=1, chunk_size=64 if is_wide else 1, threshold=math.inf, cp_isolation=encodings
    ).best()
    if is_wide and not (match and _is_text(stream.head.decode(match.encoding, "ignore"))):
        raise InputError(
            f"{stream.name} is not a text file. Save the table as CSV, xlsx or Parquet."
        )
    if match and match.encoding != "cp1252":
        return match.encoding
    # Where no encoding fits, decoding goes on to find the line to report.
    notes.append(
        f"{stream.name} is not UTF-8, so it was read as Windows-1252, which gives "
        f"{listed(_telling_words(data))}. If that is garbled, name the encoding with --encoding."
    )
    return "cp1252"


def _telling_words(data: bytes) -> list[str]:
    """The first word that depends on the encoding, and the commonest, such as classes."""
    first = _NOT_ASCII.search(data)
    start = max(first.start() - 40, 0) if first else 0
    found = _WORD.findall(data, start, start + _SAMPLE_BYTES)
    words = Counter(word.decode("cp1252", "replace") for word in found if not word.isascii())
    return list(dict.fromkeys([*list(words)[:1], *dict(words.most_common(3))]))


def _is_text(text: str) -> bool:
    """Binary numbers are often valid UTF-16 too."""
    return sum(not (sign.isprintable() or sign.isspace()) for sign in text) <= len(text) // 20 + 1
