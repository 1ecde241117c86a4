"""What a study keeps of its pool, since people overwrite the file before they update.

Both files are hidden, and named for the pool's edition. They are made again whenever the study
changes, so one that is missing, damaged or of another pool is passed over.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
import polars as pl
from msgspec import Struct, msgpack
from numpy.typing import NDArray

from fewlabels._core.arrays import IntArray
from fewlabels._storage.study_record import Record
from fewlabels._tables.table import Kind, Table

KNOWN = ".known-"

Keys = NDArray[np.uint64]
PoolLabels = dict[str, dict[int, str | bool]]


@dataclass(frozen=True, eq=False)
class KnownRows:
    """The rows that were asked for or have a label.

    Attributes
    ----------
    table : Table
        Their feature columns and, as text, the pool's other columns.
    labels : dict
        By target and position, the labels in the pool's own column.
    stamp : str
        Stands for the pool's files as they were then.
    fitted : str
        Stands for the labels that the results were fitted to, or is empty.
    """

    rows: IntArray
    table: Table
    labels: PoolLabels
    stamp: str
    fitted: str


@dataclass(frozen=True, eq=False)
class RowKeys:
    """A hash of every row's feature cells, and one of its ID where there are IDs."""

    cells: Keys
    ids: Keys


class _File(Struct):
    format: Literal[1]
    digests: dict[str, str]


class _Rows(_File):
    rows: bytes
    kinds: dict[str, Kind]
    numbers: bytes
    precision: list[float]
    texts: dict[str, list[str | None]]
    labels: PoolLabels
    stamp: str
    fitted: str


class _Keys(_File):
    cells: bytes
    ids: bytes


Stored = TypeVar("Stored", bound=_File)


def known_names(record: Record) -> tuple[str, str]:
    return f"{KNOWN}{record.edition}.rows", f"{KNOWN}{record.edition}.keys"


def rows_file(record: Record, known: KnownRows) -> dict[str, bytes]:
    table = known.table
    stored = _Rows(
        1,
        record.pool.fingerprint.columns,
        known.rows.astype("<i8").tobytes(),
        table.kinds,
        table.numbers.astype("<f8").tobytes(),
        table.precision.tolist(),
        {name: cells.to_list() for name, cells in table.texts.items()},
        known.labels,
        known.stamp,
        known.fitted,
    )
    return {known_names(record)[0]: msgpack.encode(stored)}


def keys_file(record: Record, keys: RowKeys) -> dict[str, bytes]:
    cells, ids = (each.astype("<u8").tobytes() for each in (keys.cells, keys.ids))
    stored = _Keys(1, record.pool.fingerprint.columns, cells, ids)
    return {known_names(record)[1]: msgpack.encode(stored)}


def read_known(folder: Path, record: Record) -> KnownRows | None:
    if not (stored := _read(folder / known_names(record)[0], _Rows, record)):
        return None
    rows = np.frombuffer(stored.rows, "<i8")
    numbers = np.frombuffer(stored.numbers, "<f8").reshape(len(rows), len(stored.precision))
    texts = {name: pl.Series(name, cells, pl.String) for name, cells in stored.texts.items()}
    table = Table(stored.kinds, numbers, np.array(stored.precision), texts)
    return KnownRows(rows, table, stored.labels, stored.stamp, stored.fitted)


def read_keys(folder: Path, record: Record) -> RowKeys | None:
    stored = _read(folder / known_names(record)[1], _Keys, record)
    if stored is None:
        return None
    return RowKeys(np.frombuffer(stored.cells, "<u8"), np.frombuffer(stored.ids, "<u8"))


def _read(path: Path, kind: type[Stored], record: Record) -> Stored | None:
    try:
        stored = msgpack.decode(path.read_bytes(), type=kind)
    except (FileNotFoundError, ValueError):
        return None
    return stored if stored.digests == record.pool.fingerprint.columns else None
