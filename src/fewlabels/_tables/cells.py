"""A typed table's cells as plain values, and back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from fewlabels._core.arrays import EPSILON
from fewlabels._tables.table import Kind, Table

Cell = float | str | None


def row_cells(table: Table, row: int) -> dict[str, Cell]:
    numbers = zip(table.numeric_names, table.numbers[row].astype(float).tolist(), strict=True)
    cells: dict[str, Cell] = {name: None if np.isnan(value) else value for name, value in numbers}
    return cells | {name: texts[row] for name, texts in table.texts.items()}


def table_of(
    rows: Sequence[Mapping[str, Cell]], kinds: Mapping[str, Kind], folder: Path | None = None
) -> Table:
    """A cell that is absent, or of another kind than its column, is blank.

    >>> table_of([{"a": 1.0}, {"a": "one"}, {}], {"a": "number"}).numbers.ravel()
    array([ 1., nan, nan])
    """

    def column(name: str) -> list[Cell]:
        return [row[name] if holds(row, name, kinds[name]) else None for row in rows]

    numeric = [column(name) for name, kind in kinds.items() if kind != "text"]
    numbers = np.array(numeric, dtype=np.float64).reshape(len(numeric), len(rows)).T
    texts = {n: pl.Series(n, column(n), pl.String) for n, kind in kinds.items() if kind == "text"}
    return Table(dict(kinds), numbers, np.full(len(numeric), EPSILON), texts, folder=folder)


def holds(row: Mapping[str, Cell], name: str, kind: Kind) -> bool:
    """Whether the row has a cell, blank or not, that fits this column."""
    return name in row and (row[name] is None or isinstance(row[name], str) == (kind == "text"))


def only(table: Table, names: Iterable[str]) -> Table:
    """The table with just these columns."""
    kinds = {name: table.kinds[name] for name in names}
    numeric = [name for name, kind in kinds.items() if kind != "text"]
    precision = dict(zip(table.numeric_names, table.precision, strict=True))
    return Table(
        kinds,
        table.numeric(numeric),
        np.array([precision[name] for name in numeric]),
        {name: table.texts[name] for name in kinds if name in table.texts},
        folder=table.folder,
    )


def with_texts(table: Table, texts: Mapping[str, pl.Series]) -> Table:
    kinds: dict[str, Kind] = dict.fromkeys(texts, "text")
    return replace(table, kinds=table.kinds | kinds, texts=table.texts | dict(texts))
