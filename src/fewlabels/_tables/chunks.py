"""Read a table a chunk at a time, with the sniffing and the errors of the whole-file reader."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from fewlabels._core.errors import InputError
from fewlabels._tables.chunks_text import text_chunks
from fewlabels._tables.files import MAX_FILE_BYTES, OLD_EXCEL, PARQUET, XLSX, read_content
from fewlabels._tables.formats.bytestream import ByteStream
from fewlabels._tables.source import Reading, Source, check_names

BLOCK_BYTES = 4_000_000

# About what a cell takes in a text file, to give chunks of like size in other formats.
_CELL_BYTES = 8


def read_chunks(
    stream: ByteStream,
    reading: Reading,
    landmark: str | None = None,
    block_bytes: int = BLOCK_BYTES,
) -> Iterator[Source]:
    """Yield the rows of an ``opened`` file in order, in at least one chunk.

    All chunks have the same columns and share one list of notes. Text and Parquet files take
    constant memory. Workbooks, and Parquet that is gzipped or piped, have to be read whole.
    """
    if stream.head.startswith(PARQUET) and stream.path:
        return _parquet_chunks(stream.path, stream.name, reading, block_bytes)
    if stream.head.startswith((PARQUET, XLSX, OLD_EXCEL)):
        return _slices(read_content(_whole(stream), stream.name, reading, landmark), block_bytes)
    return text_chunks(stream, reading, landmark, block_bytes)


def _chunk_rows(block_bytes: int, n_columns: int) -> int:
    return max(1, block_bytes // (_CELL_BYTES * max(1, n_columns)))


def _whole(stream: ByteStream) -> bytes:
    content = bytearray()
    while block := stream.read(BLOCK_BYTES):
        content += block
        if len(content) > MAX_FILE_BYTES:
            raise InputError(
                f"{stream.name} has to be read whole, and holds over {MAX_FILE_BYTES / 1e9:.0f} "
                "GB, which is the limit. Save it as CSV, or as a plain Parquet file."
            )
    return bytes(content)


def _slices(source: Source, block_bytes: int) -> Iterator[Source]:
    size = _chunk_rows(block_bytes, source.frame.width)
    for start in range(0, max(1, source.frame.height), size):
        yield source.take(slice(start, start + size))


def _parquet_chunks(path: Path, name: str, reading: Reading, block_bytes: int) -> Iterator[Source]:
    notes: list[str] = []
    try:
        scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
        columns = scan.collect_schema().names()
        check_names(name, columns)
        size = _chunk_rows(block_bytes, len(columns))
        for start in range(0, max(1, scan.select(pl.len()).collect().item()), size):
            frame = scan.slice(start, size).collect()
            yield Source(name, frame, start + 1 + np.arange(frame.height), None, reading, notes)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise InputError(f"{name} is cut short or damaged. Copy or export it again.") from None
