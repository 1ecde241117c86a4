"""A text file as blocks of whole lines in UTF-8, whatever its encoding and its line ends."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._tables.formats.bytestream import ByteStream

MAX_LINE_BYTES = 16_000_000

_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be cp1252"
_ACCENTED_WORD = re.compile(rb"[A-Za-z]{0,20}[\x80-\xff][A-Za-z\x80-\xff]*")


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
            decoder = _decoder(stream.name, data + stream.peek(4), encoding, notes)
        if decoder:
            try:
                # Files joined end to end have byte order marks in the middle too.
                data = decoder.decode(data, is_last).replace("\ufeff", "").encode(errors="replace")
            except UnicodeError as error:
                line += data.count(b"\n", 0, getattr(error, "start", 0))
                raise InputError(
                    f"{stream.name}, line {line}: this is not "
                    f"{encoding or 'UTF-8 or Windows-1252'} text. Save the file as CSV UTF-8, "
                    "or name its encoding with --encoding."
                ) from None
        if 0 in data:
            first = line + len(data[: data.index(0) + 1].splitlines()) - 1
            notes += [] if has_nul else [nul_note(stream.name, f"line {first}")]
            has_nul, data = True, data.replace(b"\0", b"")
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
    name: str, data: bytes, stated: str | None, notes: list[str]
) -> codecs.IncrementalDecoder | None:
    """Follow a byte order mark, else the user, else the ``data``. None if that is ASCII."""
    from chardet import detect

    found = detect(data, include_encodings=_ENCODINGS.split(), max_bytes=len(data) + 1)
    is_marked = found["confidence"] == 1 and found["encoding"] != "ascii"
    encoding = found["encoding"] if is_marked or not stated else check_encoding(stated)
    if encoding is None:
        kind = f"a file of the type {found['mime_type']}" if is_marked else "binary, or damaged"
        raise InputError(f"{name} is no table: it is {kind}. Give a CSV, xlsx or Parquet file.")
    if encoding == "Windows-1252" and not stated:
        words = dict.fromkeys(_ACCENTED_WORD.findall(data))
        shown = listed((word.decode(encoding, "replace") for word in words), most=4)
        notes.append(
            f"{name} is not UTF-8, so it was read as Windows-1252, which gives {shown}. "
            "If that is garbled, name the encoding with --encoding."
        )
    return None if encoding == "ascii" and not stated else codecs.getincrementaldecoder(encoding)()
