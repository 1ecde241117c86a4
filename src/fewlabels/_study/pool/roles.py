"""The columns that are no features: targets, prices and IDs."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import POOL_ROW, InputError, quoted
from fewlabels._core.passes import mapped
from fewlabels._core.progress import progress
from fewlabels._pools.grouping import AS_GROUPS
from fewlabels._storage.study_record import Roles
from fewlabels._study.pool.fingerprint import Sums
from fewlabels._tables.formats.pictures import PICTURE
from fewlabels._tables.numbers import MISSING_WORDS
from fewlabels._tables.pieces import Pieces, loaded
from fewlabels._tables.source import Source
from fewlabels._tables.table import Table, guarded
from fewlabels._tables.text import as_text, blanked

WEIGHT = "sampling_weight"

MAX_POOL_LABELS = 1_000_000

# Hashes are compared this many at a time, while the others wait in scratch files.
_BUCKET_ROWS = 4_000_000
_MOST_BUCKETS = 200

# Different IDs share a hash so seldom that a repeat is sure to be among this many suspects.
_SUSPECTS = 100

_Hashes = NDArray[np.uint64]


def resolved(source: Source, roles: Roles) -> Roles:
    """Check the names that the user gave, and spell them as the pool does."""
    targets = [source.find(name) or name.strip() for name in roles.targets]
    if not targets or not all(targets):
        raise InputError("The target has no name. Name what will be measured, such as 'yield'.")
    id_name = roles.id or PICTURE * source.is_listing
    roles = Roles(
        targets=targets,
        id=source.column(id_name, "given as the ID") if id_name else roles.id,
        cost=roles.cost and source.column(roles.cost, "given as the price"),
        ignore=[source.column(name, "given to be ignored") for name in roles.ignore],
        text=[source.column(name, "given to be read as text") for name in roles.text],
        show=[source.column(name, "given to be shown") for name in roles.show],
        group=roles.group and source.column(roles.group, AS_GROUPS),
    )
    taken = {
        POOL_ROW,
        WEIGHT,
        *(name.casefold() for name in (roles.id, roles.cost, roles.group) if name),
    }
    for target in targets:
        if target.casefold() in taken:
            raise InputError(
                f"The target cannot be called {quoted(target)}: another column of the sheet "
                "has that name. Give each target a name of its own."
            )
        taken.add(target.casefold())
        others = [name for name in source.frame.columns if name not in (*targets, *roles.ignore)]
        if source.find(target) is None and (close := get_close_matches(target, others, 1, 0.8)):
            source.notes.append(
                f"{source.name} has no column {quoted(target)}, so it is a new target. If "
                f"{quoted(close[0])} was meant, start again: it is now being used as a feature."
            )
    return roles


def filled_cells(table: Pieces, column: str) -> Source:
    """Words such as "none" may be classes, unless they are too many to be labels."""
    for blanks in (), MISSING_WORDS:
        if found := table.summarise([column], partial(_filled_only, blanks), _joined):
            return replace(found, notes=table.head.notes, top=table.head.frame)
    raise InputError(
        f"{table.head.name} already has over {MAX_POOL_LABELS:,} labels in {quoted(column)}, "
        "which is the limit. To ask for new labels, name a new target and --ignore this column. "
        "To learn from these, use fewlabels learn."
    )


def _filled_only(blanks: tuple[str, ...], excerpt: Source) -> Source | None:
    excerpt = blanked(excerpt)
    cells = guarded(excerpt.frame.to_series())
    if cells.dtype.is_numeric():
        filled = (cells.fill_nan(None) if cells.dtype.is_float() else cells).is_not_null()
    else:
        texts = as_text(cells)
        filled = texts.str.to_lowercase().is_in(blanks).not_() if blanks else texts.is_not_null()
    rows = np.flatnonzero(filled.fill_null(False).to_numpy())
    return excerpt.take(rows) if len(rows) <= MAX_POOL_LABELS else None


def _joined(first: Source | None, second: Source | None) -> Source | None:
    if first and second and len(first.positions) + len(second.positions) <= MAX_POOL_LABELS:
        return first.stacked_on(second)
    return None


@dataclass(frozen=True, eq=False)
class Ids:
    """A pool's IDs, read when needed. ``column`` is the table's own spelling of ``name``."""

    table: Pieces
    column: str
    name: str

    def at(self, rows: IntArray) -> pl.Series:
        return guarded(_texts(self.table.take(rows, [self.column])).rename(self.name))

    def in_order(self) -> Iterator[pl.Series]:
        """Every ID, a piece at a time."""
        return map(loaded, self.table.parts([self.column], _texts))

    def sums(self, n_rows: int) -> Sums:
        """Of the first rows, as if they were the whole pool."""
        return self.table.summarise([self.column], partial(_sums, self.name, n_rows), Sums.merged)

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
