"""Hash a pool's rows, to find them again after an update. Stores hold these hashes."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import BoolArray, IntArray
from fewlabels._storage.study_record import EXACT, ROUNDED, Fingerprint, Record
from fewlabels._study.pool.fingerprint import Sums, block_bounds, mixed, number_words, text_words
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._tables.frames import only
from fewlabels._tables.table import Table

# How many of a number's 52 bits play no part. About eight digits are left, or a float32's seven.
FINE, COARSE = 24, 29

_HALF = np.uint64(32)
# Of a larger pool only the known rows are kept, since hashing the others would take a pass.
MAX_HASHED_CELLS = 5_000_000

Hashes = NDArray[np.uint64]


def column_hashes(table: Table, name: str, dropped: int) -> Hashes:
    if name in table.texts:
        words = text_words(table.texts[name])
    else:
        words = number_words(table.numeric([name])[:, 0]) + np.uint64(2 ** (dropped - 1))
        words >>= np.uint64(dropped)
    return mixed(mixed(words + zlib.crc32(name.encode())))


def cell_hashes(table: Table, names: Sequence[str], dropped: int = FINE) -> Hashes:
    """Each half of a hash is of every other column."""
    halves = np.zeros((2, len(table)), np.uint64)
    for index, name in enumerate(sorted(names)):
        halves[index % 2] += column_hashes(table, name, dropped)
    return halves[0] >> _HALF << _HALF | halves[1] >> _HALF


def pool_hashes(pool: StudyPool, names: Sequence[str], dropped: int = FINE) -> Hashes:
    return np.concatenate(list(pool.table.each(partial(_of_block, names, dropped))))


def id_hashes(pool: StudyPool) -> Hashes:
    pieces = pool.ids.in_order() if pool.ids else []
    hashes = [text_words(ids) << _HALF | text_words(ids.str.reverse()) for ids in pieces]
    return np.concatenate([np.empty(0, np.uint64), *hashes])


def row_hashes(pool: StudyPool) -> dict[str, bytes]:
    """Hashes of every row's feature cells, and of its ID where there are IDs."""
    if len(pool) * len(pool.kinds) > MAX_HASHED_CELLS:
        return {}
    found = {"cells": pool_hashes(pool, list(pool.kinds)), "ids": id_hashes(pool)}
    return {kind: own.astype("<u8").tobytes() for kind, own in found.items()}


def tolerance_of(pool: StudyPool) -> float:
    """The same number has other digits in single precision."""
    return ROUNDED if (pool.table.take(np.arange(0)).precision > 1e-10).any() else EXACT


def unchanged_start(pool: StudyPool, record: Record) -> tuple[BoolArray, Fingerprint]:
    """The recorded rows that digests show to be in their old places, and today's digests there."""
    then = record.pool.fingerprint
    sums = reduce(Sums.merged, pool.table.each(partial(_sums_of_start, record)))
    ids = pool.ids if pool.roles.id == record.roles.id else None
    now = (sums.merged(ids.sums(then.n_rows)) if ids else sums).fingerprint(then.n_rows)
    is_same = np.array([old == new for old, new in zip(then.blocks, now.blocks, strict=True)])
    has_its_ids = ids is not None and now.columns[ids.name] == then.columns[ids.name]
    return np.repeat(is_same | has_its_ids, np.diff(block_bounds(then.n_rows))), now


def _sums_of_start(record: Record, block: Table, rows: IntArray) -> Sums:
    names = [column.name for column in record.schema if block.kinds.get(column.name) == column.kind]
    return Sums.of(only(block, names), rows, record.n_rows)


def _of_block(names: Sequence[str], dropped: int, block: Table, _rows: IntArray) -> Hashes:
    return cell_hashes(block, names, dropped)


class Lookup:
    """Finds the positions of hashes."""

    def __init__(self, hashes: Hashes) -> None:
        self.hashes = hashes
        self._order = np.argsort(hashes, kind="stable")
        self._sorted = hashes[self._order]

    def __getitem__(self, wanted: np.uint64) -> IntArray:
        return self._order[
            self._sorted.searchsorted(wanted) : self._sorted.searchsorted(wanted, "right")
        ]

    def counts(self, hashes: Hashes) -> IntArray:
        return self._sorted.searchsorted(hashes, "right") - self._sorted.searchsorted(hashes)

    def paired(self, old: Lookup) -> IntArray:
        """The position of each of the ``old`` hashes, or -1. Equal hashes pair in their order.

        >>> Lookup(np.array([7, 5, 7])).paired(Lookup(np.array([7, 7, 7, 5])))
        array([ 0,  2, -1,  1])
        """
        ranks = np.empty(len(old.hashes), np.int64)
        ranks[old._order] = np.arange(len(ranks)) - old._sorted.searchsorted(old._sorted)
        at = np.minimum(self._sorted.searchsorted(old.hashes) + ranks, len(self.hashes) - 1)
        return np.where(ranks < self.counts(old.hashes), self._order[at], -1)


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
