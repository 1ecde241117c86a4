"""A file or standard input as blocks of whole lines, in constant memory."""

from __future__ import annotations

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fewlabels._core.errors import InputError
from fewlabels._tables.formats.decoding import Decoder

STANDARD_INPUT = Path("-")
MAX_LINE_BYTES = 16_000_000

_HEAD_BYTES = 4096


class ByteStream(io.BufferedIOBase):
    """Bytes whose start, ``head``, can be looked at first, even where they come from a pipe."""

    def __init__(self, file: Any, name: str, path: Path | None) -> None:
        self.file, self.name = file, name
        # Set only where these bytes are a file's own, which another reader could seek in.
        self.path = path
        self.unread = b""
        self.head = self.unread = self.read(_HEAD_BYTES)

    def read(self, size: int | None = -1, /) -> bytes:
        size = sys.maxsize if size is None or size < 0 else size
        data, self.unread = self.unread[:size], self.unread[size:]
        try:
            return data + self.file.read(size - len(data)) if size > len(data) else data
        except (gzip.BadGzipFile, EOFError, zlib.error):
            problem = "is cut short or damaged. Copy or pack it again."
        except OSError as error:
            problem = f"cannot be read: {error.strerror}. Check the disk, and try again."
        raise InputError(f"{self.name} {problem}")


@contextmanager
def opened(path: Path) -> Iterator[ByteStream]:
    """Open a file, or standard input for ``-``, and gunzip it if its content says so."""
    with ExitStack() as stack:
        if path == STANDARD_INPUT:
            stream = ByteStream(sys.stdin.buffer, "standard input", None)
        else:
            try:
                file = stack.enter_context(path.open("rb"))
            except OSError as error:
                raise InputError(
                    f"{path} cannot be read: {error.strerror}. Give the path of a data file."
                ) from None
            stream = ByteStream(file, path.name or str(path), path if path.is_file() else None)
        if stream.head.startswith(b"\x1f\x8b"):
            stream = ByteStream(stack.enter_context(gzip.open(stream)), stream.name, None)
        yield stream


@dataclass(frozen=True)
class Block:
    """Whole lines of UTF-8, each ending in a line feed."""

    data: bytes
    first_line: int
    n_lines: int


def line_blocks(
    stream: ByteStream, encoding: str | None, notes: list[str], block_bytes: int
) -> Iterator[Block]:
    """Yield about ``block_bytes`` at a time, whatever the encoding and the line ends."""
    decoder = Decoder(stream.head, stream.name, encoding, notes)
    line, rest, is_last = 1, b"", False
    while not is_last:
        raw = stream.read(block_bytes)
        is_last = len(raw) < block_bytes
        data = rest + decoder.utf8(raw, is_last, line)
        # A final carriage return may be the first half of a line end.
        half = b"\r" if data.endswith(b"\r") and not is_last else b""
        if b"\r" in data:
            data = data.removesuffix(half).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if is_last and data and not data.endswith(b"\n"):
            data += b"\n"
        end = data.rfind(b"\n") + 1
        if (data.find(b"\n") if end else len(data)) > MAX_LINE_BYTES:
            raise InputError(
                f"{stream.name}, line {line}: it is longer than {MAX_LINE_BYTES:,} bytes, which "
                "is the limit. Check that every row ends in a line break."
            )
        rest = data[end:] + half
        if end:
            n_lines = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
            yield Block(data[:end], line, n_lines)
            line += n_lines
