"""Hash a pool's rows, to find them again in another edition of it."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from functools import partial

import numpy as np

from fewlabels._core.arrays import BoolArray, IntArray
from fewlabels._storage.known_rows import Keys, RowKeys
from fewlabels._study.pool.fingerprint import mixed, number_words, text_words
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._tables.table import Table

# How many of a number's 52 bits play no part. About eight digits are left, or a float32's seven.
FINE, COARSE = 24, 29

_HALF = np.uint64(32)


def column_keys(table: Table, name: str, dropped: int) -> Keys:
    if name in table.texts:
        words = text_words(table.texts[name])
    else:
        words = number_words(table.numeric([name])[:, 0]) + np.uint64(2 ** (dropped - 1))
        words >>= np.uint64(dropped)
    return mixed(mixed(words + zlib.crc32(name.encode())))


def cell_keys(table: Table, names: Sequence[str], dropped: int = FINE) -> Keys:
    """Each half of a key is of every other column, so a corrected cell leaves one as it was."""
    halves = np.zeros((2, len(table)), np.uint64)
    for index, name in enumerate(sorted(names)):
        halves[index % 2] += column_keys(table, name, dropped)
    return halves[0] >> _HALF << _HALF | halves[1] >> _HALF


def pool_keys(pool: StudyPool, names: Sequence[str], dropped: int = FINE) -> Keys:
    return np.concatenate(list(pool.table.each(partial(_of_block, names, dropped))))


def id_keys(pool: StudyPool) -> Keys:
    pieces = pool.ids.in_order() if pool.ids else []
    keys = [text_words(ids) << _HALF | text_words(ids.str.reverse()) for ids in pieces]
    return np.concatenate([np.empty(0, np.uint64), *keys])


def row_keys(pool: StudyPool) -> RowKeys:
    return RowKeys(pool_keys(pool, list(pool.kinds)), id_keys(pool))


def _of_block(names: Sequence[str], dropped: int, block: Table, _rows: IntArray) -> Keys:
    return cell_keys(block, names, dropped)


class Lookup:
    """Finds the positions of keys."""

    def __init__(self, keys: Keys) -> None:
        self.keys = keys
        self._order = np.argsort(keys, kind="stable")
        self._sorted = keys[self._order]

    def __getitem__(self, key: np.uint64) -> IntArray:
        return self._order[self._sorted.searchsorted(key) : self._sorted.searchsorted(key, "right")]

    def counts(self, keys: Keys) -> IntArray:
        return self._sorted.searchsorted(keys, "right") - self._sorted.searchsorted(keys)

    def paired(self, old: Lookup) -> IntArray:
        """The position of each of the ``old`` keys, or -1. Equal keys pair in their order.

        >>> Lookup(np.array([7, 5, 7])).paired(Lookup(np.array([7, 7, 7, 5])))
        array([ 0,  2, -1,  1])
        """
        ranks = np.empty(len(old.keys), np.int64)
        ranks[old._order] = np.arange(len(ranks)) - old._sorted.searchsorted(old._sorted)
        at = np.minimum(self._sorted.searchsorted(old.keys) + ranks, len(self.keys) - 1)
        return np.where(ranks < self.counts(old.keys), self._order[at], -1)


def half_alike(old: Keys, new: Keys, lost: BoolArray, free: BoolArray) -> int:
    """How many ``lost`` rows share half a key with a ``free`` one, and with hardly any other."""
    alike = np.zeros(len(old), dtype=bool)
    for shift in np.uint64(0), _HALF:
        before, after = (Lookup(keys << shift >> _HALF) for keys in (old, new))
        counts = before.counts(before.keys)
        is_rare = (counts <= 3) & (counts == after.counts(before.keys))
        alike |= lost & is_rare & np.isin(before.keys, after.keys[free])
    return int(min(alike.sum(), free.sum()))


def agreeing(first: Table, second: Table, names: Sequence[str], tolerance: float) -> BoolArray:
    """Compare row with row, or one with all. The shape is (n_rows, n_names)."""
    found = np.empty((max(len(first), len(second)), len(names)), dtype=bool)
    for index, name in enumerate(names):
        if name in first.texts:
            found[:, index] = first.texts[name].eq_missing(second.texts[name]).to_numpy()
        else:
            ours, theirs = (each.numeric([name])[:, 0] for each in (first, second))
            found[:, index] = np.isclose(ours, theirs, tolerance, 0, equal_nan=True)
    return found
