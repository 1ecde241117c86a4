"""Read a file or standard input as bytes, or as blocks of lines in UTF-8."""

from __future__ import annotations

import codecs
import gzip
import io
import re
import secrets
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fewlabels._core.errors import InputError, check_local, listed, quoted

STANDARD_INPUT = Path("-")

# The limit for what is read whole.
MAX_FILE_BYTES = 2_000_000_000

# How each format starts.
GZIP, NPY, PARQUET = b"\x1f\x8b", b"\x93NUMPY", b"PAR1\x15"
XLSX, OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

_HEAD_BYTES = 4096
_READ_BYTES = 1 << 22

MAX_LINE_BYTES = 16_000_000

_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be cp1252"
_ACCENTED_WORD = re.compile(rb"[A-Za-z]{0,20}[\x80-\xff][A-Za-z\x80-\xff]*")

_PROCESS = secrets.token_hex(8)
_SAMPLES, _SAMPLE_BYTES = 16, 4096


class ByteStream(io.BufferedIOBase):
    """Bytes that can be looked at before they are read, even where they come from a pipe.

    Attributes
    ----------
    head : bytes
        The first few thousand.
    path : Path, optional
        Set only where these bytes are a file's own, which another reader could seek in.
    packed : ByteStream, optional
        The stream that this one is gunzipped from.
    """

    def __init__(
        self, file: Any, name: str, path: Path | None = None, packed: ByteStream | None = None
    ) -> None:
        self.file, self.name, self.path, self.packed = file, name, path, packed
        self.unread = b""
        self.head = self.peek(_HEAD_BYTES)

    def read(self, size: int | None = -1, /) -> bytes:
        if size is None or size < 0:
            return self.read_all()
        data, self.unread = self.unread[:size], self.unread[size:]
        try:
            return data + self.file.read(size - len(data)) if size > len(data) else data
        except (gzip.BadGzipFile, EOFError, zlib.error):
            problem = "is cut short or damaged. Copy or pack it again."
        except OSError as error:
            problem = f"cannot be read: {error.strerror}. Check the disk, and try again."
        raise InputError(f"{self.name} {problem}")

    def peek(self, size: int) -> bytes:
        data = self.read(size)
        self.unread = data + self.unread
        return data

    def read_all(self) -> bytes:
        content, size = io.BytesIO(), self.path.stat().st_size if self.path else 0
        while max(size, content.tell()) <= MAX_FILE_BYTES:
            if not content.write(self.read(_READ_BYTES)):
                return content.getvalue()
        raise InputError(
            f"{self.name} has to be read whole, and holds over {MAX_FILE_BYTES / 1e9:.0f} GB, "
            "which is the limit. Use a random part of its rows or, for a pool or a stream, save "
            "it as CSV or as a plain Parquet file."
        )


@contextmanager
def opened(path: Path, allow_stdin: bool = True) -> Iterator[ByteStream]:
    """Open a file, or standard input for ``-``, and gunzip it if its content says so."""
    with ExitStack() as stack:
        if allow_stdin and path == STANDARD_INPUT:
            stream = ByteStream(sys.stdin.buffer, "standard input")
        else:
            check_local(path)
            try:
                file = stack.enter_context(path.open("rb"))
            except OSError as error:
                raise InputError(
                    f"{path} cannot be read: {error.strerror}. Give the path of a table file."
                ) from None
            stream = ByteStream(file, path.name or str(path), path if path.is_file() else None)
        if stream.head.startswith(GZIP):
            stream = ByteStream(stack.enter_context(gzip.open(stream)), stream.name, packed=stream)
        yield stream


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


@dataclass(frozen=True)
class Stamp:
    """A file's identity, to notice if it changes between passes.

    A worker's copy or mount has another modification time, so it goes by the ``digest``.
    """

    path: Path
    name: str
    size: int
    modified: int
    digest: int
    process: str

    @classmethod
    def of(cls, path: Path, name: str) -> Stamp:
        try:
            status = path.stat()
            digest = _digest(path, status.st_size)
        except OSError as error:
            raise InputError(
                f"{path} cannot be read: {error.strerror}. Keep it in place while it is in use. "
                "On a cluster, every worker needs it at that path."
            ) from None
        return cls(path.absolute(), name, status.st_size, status.st_mtime_ns, digest, _PROCESS)

    def check(self) -> None:
        now = Stamp.of(self.path, self.name)
        is_touched = self.process == _PROCESS and now.modified != self.modified
        if is_touched or (now.size, now.digest) != (self.size, self.digest):
            raise InputError(
                f"{self.name} has changed since it was opened. Let whatever writes it finish, "
                "then start again. On a cluster, every worker needs the same copy."
            )


def _digest(path: Path, size: int) -> int:
    """A digest of evenly spread bytes, the first and the last among them: all of a small file."""
    digest, reach = 0, max(size - _SAMPLE_BYTES, 0)
    with path.open("rb", buffering=0) as file:
        for sample in range(_SAMPLES):
            file.seek(reach * sample // (_SAMPLES - 1))
            digest = zlib.crc32(file.read(_SAMPLE_BYTES), digest)
    return digest


def damaged(name: str) -> InputError:
    return InputError(f"{name} is cut short or damaged. Copy or export it again.")
