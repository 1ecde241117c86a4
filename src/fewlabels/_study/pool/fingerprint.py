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
from numpy.typing import ArrayLike, NDArray

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import listed
from fewlabels._storage.study_record import Fingerprint
from fewlabels._tables.table import Table

_Words = NDArray[np.uint64]

_BLOCKS = 200
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_PROBED_CELLS = 1000
_FACTOR_BITS = 23


def change_between(then: Fingerprint, now: Fingerprint, row: Callable[[int], str]) -> str | None:
    """Describe how the same number of rows differ, or return None if they do not."""
    inexact = [name for name, digest in then.columns.items() if now.columns[name] != digest]
    changed = [name for name in inexact if not _is_roughly_same(then, now, name)]
    if not changed:
        return None
    if then.sorted_columns == now.sorted_columns:
        return "its rows are in another order"
    if changed != inexact:
        return f"the values of {listed(changed)} differ"
    bounds = block_bounds(then.n_rows).tolist()
    blocks = zip(bounds, bounds[1:], then.blocks, now.blocks, strict=False)
    start, end = next(((a, b) for a, b, old, new in blocks if old != new), (0, then.n_rows))
    where = row(start) + (f" to {row(end - 1)}" if end - start > 1 else "")
    return f"the values of {listed(changed)} differ, first in {where}"


def _is_roughly_same(then: Fingerprint, now: Fingerprint, name: str) -> bool:
    """Whether a column's numbers have at most lost their digits beyond the fifteenth.

    That moves each by under 100 units of its last bit. The rough digest adds those up, times
    random factors of either sign, so they grow only as the root of their number.
    """
    if name not in then.rough or name not in now.rough:
        return False
    gap = (then.rough[name] - now.rough[name] + 2**63) % 2**64 - 2**63
    return bool(abs(gap) <= 2**_FACTOR_BITS * 200 * then.n_rows**0.5)


@dataclass(frozen=True, eq=False)
class Sums:
    """What some of a pool's cells add to its fingerprint.

    Attributes
    ----------
    columns : dict
        By name, the sum of the cells' hashes, each times its position's, and their plain sum.
        For numbers, the rough digest follows.
    """

    columns: dict[str, _Words]
    blocks: _Words

    @classmethod
    def of(cls, table: Table, rows: IntArray, pool_size: int) -> Sums:
        """Sum a table, whose ``rows`` are consecutive positions, as far as the pool's end."""
        bounds = block_bounds(pool_size)
        sums = cls({}, np.zeros(len(bounds) - 1, np.uint64))
        if (count := pool_size - rows[0]) <= 0:
            return sums
        if count < len(rows):
            table, rows = table.take(slice(count)), rows[:count]
        starts = np.clip(bounds - rows[0], 0, len(rows))
        touched = np.flatnonzero(np.diff(starts))
        keys = mixed(mixed(rows.astype(np.uint64) + _MULTIPLIER)) | np.uint64(1)
        factors = (keys.view(np.int64) >> 63 - _FACTOR_BITS | 1).view(np.uint64)

        def add(name: str, words: _Words, *rough: ArrayLike) -> None:
            plain = mixed(words).sum()
            words *= keys
            by_block = np.add.reduceat(words, starts[touched])
            sums.columns[name] = np.array([by_block.sum(), plain, *rough])
            sums.blocks[touched] += by_block * np.uint64(2 * zlib.crc32(name.encode()) + 1)

        for name, values in zip(table.numeric_names, table.numbers.T, strict=True):
            # Round numbers differ only in their high bits, which a product would push out.
            words = number_words(values)
            add(name, words, factors @ (words + (words >> _HALF)))
        for name, cells in table.texts.items():
            add(name, text_words(cells))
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
        blocks = [f"{b >> _HALF:08x}" for b in self.blocks]
        rough = {name: int(sums[2]) for name, sums in sorted(self.columns.items()) if len(sums) > 2}
        return Fingerprint(pool_size, columns, unordered, blocks, rough)


def block_bounds(n_rows: int) -> IntArray:
    count = min(n_rows, _BLOCKS)
    return n_rows * np.arange(count + 1) // count


def mixed(words: _Words) -> _Words:
    """Scramble in place, one to one, so that a change to a single cell always shows."""
    words ^= words >> _HALF
    words *= _MULTIPLIER
    words ^= words >> _HALF
    return words


def number_words(values: FloatArray) -> _Words:
    # Zero has two spellings in binary and NaN has many. No table holds infinity.
    values = np.add(values, 0.0, dtype=np.float64)
    if np.isnan(values.min()):
        values[np.isnan(values)] = np.inf
    return values.view(np.uint64)


def text_words(cells: pl.Series) -> _Words:
    """The hashes of polars would be quicker, but they change from one version to the next."""
    cells = cells.fill_null("")
    repeats = 2 * cells.head(_PROBED_CELLS).n_unique() < min(len(cells), _PROBED_CELLS)
    texts = cells.unique() if repeats else cells
    words = np.fromiter(map(zlib.crc32, texts.cast(pl.Binary).to_list()), np.uint64, len(texts))
    return (
        cells.replace_strict(texts, pl.Series(words)).to_numpy(writable=True) if repeats else words
    )
