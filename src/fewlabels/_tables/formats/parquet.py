"""Read a Parquet file, or a folder of them, as pieces."""

from __future__ import annotations

import base64
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import polars as pl

from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._core.progress import advance
from fewlabels._tables.formats.bytestream import PARQUET, ByteStream, Stamp, damaged
from fewlabels._tables.formats.partitions import cast_to, common_schema
from fewlabels._tables.pieces import Piece, Pieces, row_ranges
from fewlabels._tables.source import EVIDENCE_ROWS, Reading, Source, check_width
from fewlabels._tables.table import is_vector
from fewlabels._tables.vectors import cells_per_row

_SUFFIXES = (".parquet", ".parq", ".pq")
_HIVE_BLANK = "__HIVE_DEFAULT_PARTITION__"

_MOST_DIGITS = 38
_SWITCH = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
_ODD_OFFSET = r"[+-][0-9]{2}:?(?!00)[0-9]{2}"

# What marks each one's folder, and what exports it.
_LAKES = {
    "a Delta Lake": ("_delta_log", "polars.scan_delta(FOLDER).sink_parquet(FILE)"),
    "an Apache Iceberg": ("metadata/*.metadata.json", "polars.scan_iceberg"),
    "an Apache Hudi": (".hoodie", "Spark"),
}


@dataclass(frozen=True, eq=False)
class _File:
    """A Parquet file. ``keys`` are the columns that folders such as year=2024 give it."""

    name: str
    content: Stamp | bytes
    keys: dict[str, str | None] | None = None

    @property
    def source(self) -> Path | io.BytesIO:
        return self.content.path if isinstance(self.content, Stamp) else io.BytesIO(self.content)

    @contextmanager
    def scanned(self) -> Iterator[pl.LazyFrame]:
        if isinstance(self.content, Stamp):
            self.content.check()
        try:
            allow_odd_zones(self.source)
            scan = pl.scan_parquet(self.source, glob=False, hive_partitioning=False)
            yield scan.with_columns(
                pl.lit(value, pl.String).alias(key)
                for key, value in (self.keys or {}).items()
                if key not in scan.collect_schema()
            )
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            raise damaged(self.name) from None


def parquet_pieces(stream: ByteStream, reading: Reading, n_cells: float | None = None) -> Pieces:
    """A file's pieces, of about ``n_cells`` each. Their head is still to be read."""
    content = Stamp.of(stream.path, stream.name) if stream.path else stream.read_all()
    return _pieces(stream.name, [_File(stream.name, content)], reading, [], n_cells)


def folder_pieces(folder: Path, reading: Reading) -> Pieces:
    """The same for every Parquet file below a folder, with part-2 before part-10."""
    name, files, others = folder.resolve().name, [], []
    paths, notes = sorted(folder.rglob("*"), key=_natural), []
    try:
        check_plain(folder, paths)
    except InputError as error:
        if reading.rules > 1:
            raise
        notes.append(f"This study has always counted every row in the folder. {error}")
    for path in paths:
        steps = path.relative_to(folder).parts
        # Writers keep their checksums, markers and unfinished parts under such names.
        if path.is_dir() or any(step[0] in "._" and "=" not in step for step in steps):
            continue
        if is_parquet(path):
            stamp = Stamp.of(path, "/".join(steps))
            pairs = (map(unquote, step.split("=", 1)) for step in steps[:-1] if "=" in step)
            keys = {key: None if value == _HIVE_BLANK else value for key, value in pairs}
            files.append(_File(stamp.name, stamp, keys))
        else:
            others.append("/".join(steps))
    if not files:
        raise InputError(
            f"The folder {folder} holds no Parquet files and no pictures. Give one table file, "
            "a folder of Parquet files with the same columns, or a folder of pictures."
        )
    notes += [f"{name}: left out {listed(others)}, since only Parquet is read."] if others else []
    return _pieces(name, files, reading, notes)


def _pieces(
    name: str, files: list[_File], reading: Reading, notes: list[str], n_cells: float | None = None
) -> Pieces:
    schemas, counts, width = {}, [], 0
    for file in files:
        with file.scanned() as scan:
            types = scan.collect_schema().items()
            schemas[file.name] = pl.Schema({c: readable_type(t) for c, t in types})
            vectors = [at for at, (_, dtype) in enumerate(types) if is_vector(dtype)]
            if vectors and not width:
                width = cells_per_row(scan.head(EVIDENCE_ROWS).select(pl.nth(vectors)).collect())
            counts.append(scan.select(pl.len()).collect().item())
        advance(len(counts), len(files))
    schema = common_schema(name, schemas)
    check_width(name, len(schema))
    pieces = [
        Piece(
            len(rows),
            partial(_read, file, schema, rows, reading.rules),
            None if file.keys is None else file.name,
        )
        for file, count in zip(files, counts, strict=True)
        for rows in row_ranges(count, len(schema) + width, n_cells)
    ]
    shape = Source(name, pl.DataFrame(schema=schema), np.arange(0), reading=reading, notes=notes)
    return Pieces(shape, pieces)


def _read(
    file: _File, schema: pl.Schema, rows: range, rules: int, columns: list[str]
) -> tuple[pl.DataFrame, IntArray]:
    with file.scanned() as scan:
        # By number, since polars takes a name such as * or ^a$ for a pattern.
        own = scan.collect_schema()
        names, long = own.names(), [c for c in columns if is_long_decimal(own[c])]
        places = [names.index(column) for column in columns if column not in long]
        frame = scan.slice(rows.start, len(rows)).select(pl.nth(places)).collect()
        if long:
            texts = {c: long_decimals(file, c, rows) for c in long}
            frame = pl.DataFrame(frame.to_dict() | texts)[columns]
    if frame.height != len(rows):
        raise damaged(file.name)
    frame = cast_to(schema, frame)
    if rules < 3:
        spelt = partial(bytes.decode, errors="backslashreplace")
        frame = frame.with_columns(pl.col(pl.Binary).map_elements(spelt, pl.String))
    return frame, np.arange(rows.start + 1, rows.stop + 1)


def is_parquet(path: Path) -> bool:
    """Whether a file is Parquet, by its name or else by its content."""
    if path.suffix.lower() in _SUFFIXES or not path.is_file():
        return path.suffix.lower() in _SUFFIXES
    try:
        with path.open("rb") as file:
            return file.read(len(PARQUET)) == PARQUET
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Move it elsewhere.") from None


def _natural(path: Path) -> list[tuple[str, int]]:
    pairs = re.findall(r"([^0-9]*)([0-9]*)", path.as_posix())
    return [*((text, int(digits or -1)) for text, digits in pairs), (path.as_posix(), 0)]


def allow_odd_zones(source: Path | io.BytesIO) -> None:
    """Keep polars from panicking on a zone such as +05:30. The values are in UTC all the same."""
    stored = pl.read_parquet_metadata(source).get("ARROW:schema", "")
    # Strings in that schema have their length before them and NUL after.
    with suppress(ValueError):
        if re.search(f"\0{_ODD_OFFSET}\0".encode(), base64.b64decode(stored)):
            os.environ.setdefault(_SWITCH, "1")


def readable_type(dtype: pl.DataType) -> pl.DataType:
    """The type that a column is read as. Long whole numbers may be IDs, so they become text."""
    if isinstance(dtype, pl.Datetime) and re.fullmatch(_ODD_OFFSET, dtype.time_zone or ""):
        return pl.Datetime(dtype.time_unit, "UTC")
    if isinstance(dtype, pl.Decimal) and is_long_decimal(dtype):
        return pl.Float64() if dtype.scale else pl.String()
    return dtype


def is_long_decimal(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Decimal) and (dtype.precision or 0) > _MOST_DIGITS


def long_decimals(file: _File, column: str, rows: range) -> pl.Series:
    """Some rows of a decimal256 column, as text."""
    try:
        from pyarrow.parquet import ParquetFile  # type: ignore[import-untyped, unused-ignore]
    except ImportError:
        raise InputError(
            f"{file.name}, column {quoted(column)}: decimals of over {_MOST_DIGITS} digits "
            "(decimal256) need pyarrow. Install it with: pip install pyarrow"
        ) from None
    with ParquetFile(file.source) as parquet:
        sizes = [parquet.metadata.row_group(at).num_rows for at in range(parquet.num_row_groups)]
        first, last = np.cumsum(sizes).searchsorted([rows.start, rows.stop - 1], "right")
        cells = parquet.read_row_groups(range(first, last + 1) if rows else [], [column])[column]
    texts = cells.slice(rows.start - sum(sizes[:first]), len(rows)).cast("string")
    return pl.Series(column, texts.to_pylist(), pl.String)


def check_plain(folder: Path, paths: list[Path]) -> None:
    """Refuse a folder that is a part of such a table, or has one among its ``paths``."""
    places = [folder := folder.resolve()]
    while "=" in places[-1].name or places[-1].name == "data":
        places.append(places[-1].parent)
    for kind, (marker, tool) in _LAKES.items():
        is_above = any(any(place.glob(marker)) for place in places[1:])
        if is_above or any(path.match(marker) for path in paths):
            raise InputError(
                f"{folder.name} holds {kind} table, whose Parquet files include rows that were "
                f"deleted or replaced. Export its current rows to Parquet with {tool}, and give "
                "that file."
            )
