"""Hash a table's columns into features, by rules that no later row can change."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._online.kernels.text.murmur import hash_texts
from fewlabels._online.learning.rows import Rows, read_only
from fewlabels._tables.frames import frame_source
from fewlabels._tables.inference.column_types import ColumnTypes
from fewlabels._tables.source import folded
from fewlabels._tables.table import Table


@dataclass(eq=False)
class Columns:
    """The part that each column plays.

    Attributes
    ----------
    types
        The feature columns and their kinds.
    origins
        Each date column's first date, from which its days are counted.
    """

    target: str
    importance: str | None
    id: str | None
    types: ColumnTypes
    origins: dict[str, float] = field(default_factory=dict)

    def frame_rows(self, frame: Any, n_features: int) -> Rows:
        """The rows of a user's data frame, which settle nothing about later ones."""
        types = replace(self.types, kinds=dict(self.types.kinds))
        own = replace(self, types=types, origins=dict(self.origins))
        return own.rows(types.table(frame_source(frame, "X")), n_features)

    def rows(self, table: Table, n_features: int) -> Rows:
        entries = list(self._entries(table, n_features)) if len(table) else []
        if not entries:
            return Rows.sparse(np.zeros(len(table) + 1), (), ())
        rows, features, values = map(np.concatenate, zip(*entries, strict=True))
        # This sums any repeats, and makes the order of the columns immaterial.
        matrix = csr_array((values, (rows, features % n_features)), shape=(len(table), n_features))
        return Rows.sparse(matrix.indptr, matrix.indices, matrix.data)

    def _entries(
        self, table: Table, n_features: int
    ) -> Iterator[tuple[IntArray, IntArray, FloatArray]]:
        """Rows, hashes and values. A blank of any kind is its column's empty text."""
        numbers = dict(zip(table.numeric_names, table.numbers.T, strict=True))
        every = np.arange(len(table))
        for name, seed, own in column_places(table.kinds, n_features):
            if name in table.texts:
                cells = plain_text(table.texts[name]).fill_null("")
                yield every, _hashes(cells, seed), np.ones(len(cells))
                rows, words = _words(cells)
                yield rows, _hashes(words, seed ^ 1), np.ones(len(rows))
                continue
            values, blank = numbers[name], np.isnan(numbers[name])
            if table.kinds[name] == "date" and not blank.all():
                values = values - self.origins.setdefault(name, float(values[~blank][0]))
            rows = np.flatnonzero(~blank & (values != 0))
            yield rows, np.full(len(rows), own), values[rows]
            if count := int(blank.sum()):
                yield every[blank], _hashes(pl.Series([""]), seed).repeat(count), np.ones(count)


def column_places(names: Iterable[str], n_features: int) -> Iterator[tuple[str, int, int]]:
    """Each column's name, the seed of its hashes, and the place that its numbers have."""
    names = sorted(names, key=folded)
    seeds = _hashes(pl.Series([folded(name) for name in names], dtype=pl.String), 0).tolist()
    taken: set[int] = set()
    for name, seed in zip(names, seeds, strict=True):
        # Two columns of numbers in one place would spoil each other in every row.
        own = seed % n_features
        while own in taken and len(taken) < n_features:
            own = (own + 1) % n_features
        taken.add(own)
        yield name, seed, own


def plain_text(cells: pl.Series) -> pl.Series:
    """Text with ordinary spaces, and without the apostrophe that a sheet puts before a formula."""
    return cells.str.replace_all(r"\s+", " ").str.replace("^'([=@+-])", "${1}")


def _words(cells: pl.Series) -> tuple[IntArray, pl.Series]:
    """The distinct words and signs of each cell that has a space in it, with their rows."""
    rows = np.flatnonzero(cells.str.contains(" ").to_numpy())
    lists = cells[rows].str.to_lowercase().str.extract_all(r"\w+|[^\w\s]").list.unique()
    return rows.repeat(lists.list.len().to_numpy()), lists.explode().drop_nulls()


def _hashes(texts: pl.Series, seed: int) -> IntArray:
    hashes = np.empty(len(texts), np.int64)
    if len(texts):
        data = np.frombuffer(texts.str.join("").item().encode(), np.uint8)
        ends = np.cumsum(texts.str.len_bytes().to_numpy(), dtype=np.int64)
        hash_texts(data, read_only(ends, np.int64), seed, hashes)
    return hashes
