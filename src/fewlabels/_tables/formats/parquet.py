"""A Parquet file, or a folder of them, as pieces."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import polars as pl

from fewlabels._core.errors import InputError, listed
from fewlabels._core.progress import advance, progress
from fewlabels._tables.files import PARQUET
from fewlabels._tables.formats.schemas import common_schema
from fewlabels._tables.formats.stamp import Stamp
from fewlabels._tables.pieces import HEAD_ROWS, Piece, Pieces, piece_rows
from fewlabels._tables.source import Reading, Source, check_names

_SUFFIXES = (".parquet", ".parq", ".pq")
_HIVE_BLANK = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True, eq=False)
class _File:
    """``keys`` are the columns that folders such as year=2024 hold for it."""

    stamp: Stamp
    keys: dict[str, str | None]

    @contextmanager
    def scanned(self) -> Iterator[pl.LazyFrame]:
        self.stamp.check()
        try:
            scan = pl.scan_parquet(self.stamp.path, glob=False, hive_partitioning=False)
            absent = self.keys and [key for key in self.keys if key not in scan.collect_schema()]
            yield scan.with_columns(pl.lit(self.keys[key], pl.String).alias(key) for key in absent)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            raise self.stamp.damaged() from None


def parquet_pieces(path: Path, reading: Reading) -> Pieces:
    return _pieces(path.name, [_File(Stamp.of(path, path.name), {})], reading, [], False)


def folder_pieces(folder: Path, reading: Reading) -> Pieces:
    """Every Parquet file below the folder, in order of name, with part-2 before part-10."""
    name, files, others = folder.resolve().name, [], []
    for path in sorted(folder.rglob("*"), key=_natural):
        steps = path.relative_to(folder).parts
        # Writers keep their checksums, markers and unfinished parts under such names.
        if path.is_dir() or any(step[0] in "._" and "=" not in step for step in steps):
            continue
        stamp = Stamp.of(path, "/".join(steps))
        if is_parquet(path):
            pairs = (map(unquote, step.split("=", 1)) for step in steps[:-1] if "=" in step)
            files.append(_File(stamp, {k: None if v == _HIVE_BLANK else v for k, v in pairs}))
        else:
            others.append(stamp.name)
    if not files:
        raise InputError(
            f"The folder {folder} holds no Parquet files. Give one table file, or a folder of "
            "Parquet files with the same columns."
        )
    notes = [f"{name}: left out {listed(others)}, since only Parquet is read."] if others else []
    return _pieces(name, files, reading, notes, True)


def _pieces(
    name: str, files: list[_File], reading: Reading, notes: list[str], is_folder: bool
) -> Pieces:
    progress(f"Reading {name}")
    schemas, counts = {}, []
    for file in files:
        with file.scanned() as scan:
            schemas[file.stamp.name] = scan.collect_schema()
            counts.append(scan.select(pl.len()).collect().item())
        advance(len(counts), len(files))
    schema = common_schema(name, schemas)
    check_names(name, list(schema))

    shape = Source(name, pl.DataFrame(schema=schema), np.empty(0, np.int64), reading=reading)
    step, pieces, offset = piece_rows(len(schema)), [], 0
    for file, count in zip(files, counts, strict=True):
        for start in range(0, count, step):
            rows = range(start, min(start + step, count))
            read = partial(_read, shape, file, is_folder, rows, offset)
            pieces.append(Piece(offset, len(rows), read))
            offset += len(rows)
    if not pieces:
        return Pieces.held(replace(shape, notes=notes))
    table = Pieces(shape, pieces)
    head = table.take(np.arange(offset if offset <= step else min(HEAD_ROWS, offset)))
    return replace(table, head=replace(head, notes=notes))


def _read(
    shape: Source, file: _File, is_folder: bool, rows: range, offset: int, columns: list[str]
) -> Source:
    with file.scanned() as scan:
        # By number, since polars takes a name such as * or ^a$ for a pattern.
        names = scan.collect_schema().names()
        frame = (
            scan.slice(rows.start, len(rows))
            .select(pl.nth([names.index(c) for c in columns]))
            .collect()
        )
    if frame.height != len(rows):
        raise file.stamp.damaged()
    if frame.schema != (schema := shape.frame[columns].schema):
        frame = pl.DataFrame([column.cast(schema[column.name]) for column in frame])
    source = replace(shape, frame=frame, lines=np.arange(rows.start + 1, rows.stop + 1), notes=[])
    files = np.broadcast_to(np.array(file.stamp.name, object), len(rows)) if is_folder else None
    return replace(source, files=files).starting_at(offset)


def is_parquet(path: Path) -> bool:
    """By its name, or else by its content."""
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
