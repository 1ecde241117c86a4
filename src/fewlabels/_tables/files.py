"""The one reader of users' files. Content decides the format, whatever the file is called."""

import gzip
import io
import zlib
from pathlib import Path

import numpy as np
import polars as pl

from fewlabels._core.errors import InputError
from fewlabels._core.progress import progress
from fewlabels._tables.detection.grid import table_in
from fewlabels._tables.formats.decoding import Decoder
from fewlabels._tables.formats.delimited import split_text
from fewlabels._tables.formats.workbook import read_workbook
from fewlabels._tables.source import Reading, Source, check_names

MAX_FILE_BYTES = 2_000_000_000

# How each format starts.
PARQUET, XLSX, OLD_EXCEL = b"PAR1\x15", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def read_file(path: Path, reading: Reading, landmark: str | None = None) -> Source:
    """Read CSV, TSV, xlsx or Parquet, gzipped or not. A ``landmark`` marks the header row."""
    name = path.name or str(path)
    progress(f"Reading {name}")
    return read_content(_content(path, name), name, reading, landmark)


def read_content(data: bytes, name: str, reading: Reading, landmark: str | None) -> Source:
    """Read a whole file's bytes, already gunzipped."""
    notes: list[str] = []
    if data.startswith(PARQUET):
        return _parquet(data, name, reading)
    if data.startswith(XLSX):
        grid = read_workbook(data, name, reading.sheet, notes)
        return table_in(grid, name, None, reading, notes, landmark)
    if data.startswith(OLD_EXCEL):
        raise InputError(
            f"{name} is an old or password-protected Excel file. Save it as plain xlsx or CSV."
        )
    text = Decoder(data, name, reading.encoding, notes).text(data)
    grid, separator = split_text(text, name, reading.separator, notes)
    return table_in(grid, name, separator, reading, notes, landmark)


def _content(path: Path, name: str) -> bytes:
    try:
        too_large = path.stat().st_size > MAX_FILE_BYTES
        data = b"" if too_large else path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}. Give the path of a table file."
        ) from None
    if data.startswith(b"\x1f\x8b"):
        unpacked = io.BytesIO()
        try:
            with gzip.open(io.BytesIO(data)) as file:
                while not too_large and (chunk := file.read(1 << 24)):
                    unpacked.write(chunk)
                    too_large = unpacked.tell() > MAX_FILE_BYTES
        except (OSError, EOFError, zlib.error):
            raise InputError(f"{name} is cut short or damaged. Copy or pack it again.") from None
        data = unpacked.getvalue()
    if too_large:
        raise InputError(
            f"{name} holds over {MAX_FILE_BYTES / 1e9:.0f} GB, which is the limit. "
            "Use a random part of its rows, or fewer columns."
        )
    return data


def _parquet(data: bytes, name: str, reading: Reading) -> Source:
    try:
        frame = pl.read_parquet(io.BytesIO(data))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise InputError(f"{name} is cut short or damaged. Copy or export it again.") from None
    check_names(name, frame.columns)
    return Source(name, frame, np.arange(1, frame.height + 1), reading=reading)
