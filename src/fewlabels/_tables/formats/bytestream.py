"""The bytes of a file or of standard input, gunzipped where they need it."""

from __future__ import annotations

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from fewlabels._core.errors import InputError, check_local

STANDARD_INPUT = Path("-")

# The limit for what is read whole.
MAX_FILE_BYTES = 2_000_000_000

# How each format starts.
GZIP, NPY, PARQUET = b"\x1f\x8b", b"\x93NUMPY", b"PAR1\x15"
XLSX, OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

_HEAD_BYTES = 4096
_READ_BYTES = 1 << 22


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
