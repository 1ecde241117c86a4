"""A pool's column of IDs, which is read again when needed and never held whole."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import InputError, quoted
from fewlabels._core.passes import mapped
from fewlabels._core.progress import progress
from fewlabels._study.pool.fingerprint import Sums
from fewlabels._tables.parsing.text import as_text
from fewlabels._tables.pieces import Pieces, loaded
from fewlabels._tables.source import Source
from fewlabels._tables.table import Table, guarded

# Hashes are compared this many at a time, while the others wait in scratch files.
_BUCKET_ROWS = 4_000_000
_MOST_BUCKETS = 200

# Different IDs share a hash so seldom that a repeat is sure to be among this many suspects.
_SUSPECTS = 100

_Hashes = NDArray[np.uint64]


@dataclass(frozen=True, eq=False)
class Ids:
    """``column`` is the table's own spelling of ``name``."""

    table: Pieces
    column: str
    name: str

    def at(self, rows: IntArray) -> pl.Series:
        return guarded(_texts(self.table.take(rows, [self.column])).rename(self.name))

    def in_order(self) -> Iterator[pl.Series]:
        """Every ID, a piece at a time."""
        return map(loaded, self.table.parts([self.column], _texts))

    def sums(self) -> Sums:
        summary = partial(_sums, self.name, len(self.table))
        return self.table.summarise([self.column], summary, Sums.merged)

    def check(self) -> None:
        """Refuse an ID that is blank or repeated."""
        progress("Checking the IDs")
        if not len(suspects := self._repeated_hashes()):
            return
        found = self.table.summarise(
            [self.column],
            partial(_first_two, suspects),
            lambda earlier, later: _first_two(suspects, earlier.stacked_on(later)),
        )
        ids = _texts(found)
        if len(again := (~ids.is_first_distinct()).arg_true()):
            first, second = (ids == ids[again[0]]).arg_true()
            raise InputError(
                f"{found.name}: the ID {quoted(ids[again[0]])} is in both "
                f"{found.row(first)} and {found.row(second)}. "
                "Give every row an ID of its own, or delete the repeated row."
            )

    def _repeated_hashes(self) -> _Hashes:
        count = min(-(-len(self.table) // _BUCKET_ROWS), _MOST_BUCKETS)
        parts = self.table.parts([self.column], partial(_by_bucket, count))
        with ExitStack() as stack:
            files = [
                stack.enter_context(tempfile.SpooledTemporaryFile(16 * _BUCKET_ROWS // count**2))
                for _ in range(count)
            ]
            for buckets in stack.enter_context(closing(mapped(loaded, parts, self.table.executor))):
                for file, hashes in zip(files, buckets, strict=True):
                    file.write(hashes.data)
            repeated = []
            for file in files:
                file.seek(0)
                repeated.append(_repeats(np.frombuffer(file.read(), np.uint64))[:_SUSPECTS])
        return np.concatenate(repeated)


def _texts(excerpt: Source) -> pl.Series:
    return as_text(excerpt.frame.to_series())


def _sums(name: str, pool_size: int, excerpt: Source) -> Sums:
    rows = excerpt.positions
    table = Table({name: "text"}, np.empty((len(rows), 0)), np.empty(0), {name: _texts(excerpt)})
    return Sums.of(table, rows, pool_size)


def _by_bucket(count: int, excerpt: Source) -> list[_Hashes]:
    ids = _texts(excerpt)
    if ids.has_nulls():
        place = excerpt.place(ids.is_null().arg_true()[0], ids.name)
        raise InputError(f"{place}: the ID is blank. Give every row one, or do without --id.")
    hashes = ids.hash().to_numpy()
    if count == 1:
        return [hashes]
    hashes = np.sort(hashes)
    edges = np.arange(1, count, dtype=np.uint64) * np.uint64(2**64 // count)
    return np.split(hashes, hashes.searchsorted(edges))


def _repeats(hashes: _Hashes) -> _Hashes:
    """The values that occur again, those that do so first in front."""
    ordered = np.sort(hashes)
    if (ordered[1:] != ordered[:-1]).all():
        return ordered[:0]
    return hashes[~pl.Series(hashes).is_first_distinct().to_numpy()]


def _first_two(suspects: _Hashes, excerpt: Source) -> Source:
    """The first two rows of each ID that has one of these hashes."""
    excerpt = excerpt.take(np.flatnonzero(np.isin(_texts(excerpt).hash().to_numpy(), suspects)))
    ids = _texts(excerpt).rename("id").to_frame()
    early = ids.select(pl.int_range(pl.len()).over("id") < 2).to_series()
    return excerpt.take(np.flatnonzero(early.to_numpy()))
