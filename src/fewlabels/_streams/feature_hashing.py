"""Hash a table's columns into features, by rules that no later row can change."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from fewlabels._core.arrays import IntArray
from fewlabels._importance_updates.inputs import Rows, read_only
from fewlabels._streams.hashing import hash_texts
from fewlabels._tables.column_types import ColumnTypes
from fewlabels._tables.frames import frame_source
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
        """Each column gives a row one feature. A blank of any kind is its column's empty text."""
        # Rows whose features come in order need no sorting below.
        places = sorted(column_places(table.kinds, n_features), key=lambda place: place[2])
        shape, words = (len(table), len(places)), []
        features, values = np.empty(shape, np.int64), np.empty(shape[::-1])
        features[:] = [own for _, _, own in places]
        numbers = dict(zip(table.numeric_names, table.numbers.T, strict=True))
        for at, (name, seed, _) in enumerate(places):
            if name in table.texts:
                cells = plain_text(table.texts[name]).fill_null("")
                features[:, at], values[at] = _hashes(cells, seed) % n_features, 1
                rows, found = _words(cells)
                words += [(rows, _hashes(found, seed ^ 1) % n_features)] if len(rows) else []
                continue
            values[at], blank = numbers[name], np.isnan(numbers[name])
            if table.kinds[name] == "date" and not blank.all():
                values[at] -= self.origins.setdefault(name, float(values[at, ~blank][0]))
            if blank.any():
                features[blank, at] = _hashes(pl.Series([""]), seed) % n_features
                values[at, blank] = 1
        starts, size = np.arange(len(table) + 1) * len(places), (len(table), n_features)
        matrix = csr_array((values.T.ravel(), features.ravel(), starts), size)
        for rows, own in words:
            matrix += csr_array((np.ones(len(rows)), (rows, own)), size)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return Rows.sparse(matrix.indptr, matrix.indices, matrix.data)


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
