"""Notice a changed pool, and say what changed. Values count, not how the file spells them.

Every digest is a sum over cells, modulo 2^64, so it is the same however the pool is split.
Stored studies depend on these sums, and on the constants in them.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import listed
from fewlabels._storage.study_record import Fingerprint
from fewlabels._tables.table import Table

_Words = NDArray[np.uint64]

_BLOCKS = 200
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_PROBED_CELLS = 1000


def change_between(then: Fingerprint, now: Fingerprint, row: Callable[[int], str]) -> str | None:
    """Describe how the same number of rows differ, or return None if they do not."""
    changed = [name for name, digest in then.columns.items() if now.columns[name] != digest]
    if not changed:
        return None
    if then.sorted_columns == now.sorted_columns:
        return "its rows are in another order"
    bounds = _bounds(then.n_rows).tolist()
    blocks = zip(bounds, bounds[1:], then.blocks, now.blocks, strict=False)
    start, end = next(((a, b) for a, b, old, new in blocks if old != new), (0, then.n_rows))
    where = row(start) + (f" to {row(end - 1)}" if end - start > 1 else "")
    return f"the values of {listed(changed)} differ, first in {where}"


@dataclass(frozen=True, eq=False)
class Sums:
    """What some of a pool's cells add to its fingerprint.

    Attributes
    ----------
    columns : dict
        By name, the sum of the cells' hashes, each times its position's, and their plain sum.
    """

    columns: dict[str, _Words]
    blocks: _Words

    @classmethod
    def of(cls, table: Table, rows: IntArray, pool_size: int) -> Sums:
        """``rows`` are the table's positions in the pool, which must be consecutive."""
        bounds = _bounds(pool_size)
        sums = cls({}, np.zeros(len(bounds) - 1, np.uint64))
        starts = np.clip(bounds - rows[0], 0, len(rows))
        touched = np.flatnonzero(np.diff(starts))
        keys = _mixed(_mixed(rows.astype(np.uint64) + _MULTIPLIER)) | np.uint64(1)

        def add(name: str, words: _Words) -> None:
            plain = _mixed(words).sum()
            words *= keys
            by_block = np.add.reduceat(words, starts[touched])
            sums.columns[name] = np.array([by_block.sum(), plain])
            sums.blocks[touched] += by_block * np.uint64(2 * zlib.crc32(name.encode()) + 1)

        for name, values in zip(table.numeric_names, table.numbers.T, strict=True):
            add(name, _number_words(values))
        for name, cells in table.texts.items():
            add(name, _text_words(cells))
        return sums

    def merged(self, other: Sums) -> Sums:
        both = self.columns.keys() & other.columns.keys()
        added = {name: self.columns[name] + other.columns[name] for name in both}
        return Sums(self.columns | other.columns | added, self.blocks + other.blocks)

    def fingerprint(self, pool_size: int) -> Fingerprint:
        columns, unordered = (
            {name: f"{sums[index]:016x}" for name, sums in sorted(self.columns.items())}
            for index in (0, 1)
        )
        return Fingerprint(
            pool_size, columns, unordered, [f"{b >> _HALF:08x}" for b in self.blocks]
        )


def _bounds(n_rows: int) -> IntArray:
    count = min(n_rows, _BLOCKS)
    return n_rows * np.arange(count + 1) // count


def _mixed(words: _Words) -> _Words:
    """Scramble in place, one to one, so that a change to a single cell always shows."""
    words ^= words >> _HALF
    words *= _MULTIPLIER
    words ^= words >> _HALF
    return words


def _number_words(values: FloatArray) -> _Words:
    # Zero has two spellings in binary and NaN has many. No table holds infinity.
    values = np.add(values, 0.0, dtype=np.float64)
    if np.isnan(values.min()):
        values[np.isnan(values)] = np.inf
    return values.view(np.uint64)


def _text_words(cells: pl.Series) -> _Words:
    """The hashes of polars would be quicker, but they change from one version to the next."""
    cells = cells.fill_null("")
    repeats = 2 * cells.head(_PROBED_CELLS).n_unique() < min(len(cells), _PROBED_CELLS)
    texts = cells.unique() if repeats else cells
    words = np.fromiter(map(zlib.crc32, texts.cast(pl.Binary).to_list()), np.uint64, len(texts))
    return (
        cells.replace_strict(texts, pl.Series(words)).to_numpy(writable=True) if repeats else words
    )
