"""Pass one: each column's statistics, and from them what to do with it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from fewlabels._core.arrays import LARGEST_VALUE, IntArray, evenly_spaced
from fewlabels._features.columns import (
    MAX_DISTINCT_TEXTS,
    Column,
    NumberSummary,
    as_words,
    plan_numeric,
    plan_text,
    plan_vector,
    plan_wide,
)
from fewlabels._features.wide_block import is_prose
from fewlabels._pools.leverage import Shortlist
from fewlabels._pools.moments import Moments
from fewlabels._pools.pool import Pool, Summary
from fewlabels._tables.table import Table, check_values, vector_of

if TYPE_CHECKING:
    import polars as pl

_SAMPLE_ROWS = 5000


@dataclass(frozen=True, eq=False)
class Profile:
    """Statistics that merge across blocks. The moments follow ``sample.numeric_names``.

    Attributes
    ----------
    counts : dict
        Each text column's values with their counts, or None where there are too many.
    sample : Table
        Evenly spaced rows, for what cannot be merged exactly.
    shortlist : Shortlist, optional
        It can spare a long pool on disk its second pass.
    """

    n_rows: int
    moments: Moments
    counts: dict[str, Counter[str] | None]
    sample: Table
    shortlist: Shortlist | None = None

    def merged(self, other: Profile) -> Profile:
        counts: dict[str, Counter[str] | None] = dict.fromkeys(self.counts)
        for name, ours in self.counts.items():
            if ours is not None and (theirs := other.counts[name]) is not None:
                both = ours + theirs
                counts[name] = both if len(both) <= MAX_DISTINCT_TEXTS else None
        moments, sample = self.moments.merged(other.moments), self.sample.stacked_on(other.sample)
        shortlist = self.shortlist and other.shortlist and self.shortlist.merged(other.shortlist)
        return Profile(self.n_rows + other.n_rows, moments, counts, sample, shortlist)

    def columns(self) -> tuple[Column, ...]:
        """Decide every column's part."""
        position = {name: index for index, name in enumerate(self.sample.numeric_names)}
        if self.sample.wide is not None:
            return (plan_wide(self.sample.wide.shape[1]),)
        columns: list[Column] = []
        for vector, names in groupby(self.sample.kinds, vector_of):
            if vector is not None:
                columns += plan_vector({n: self._summary(position[n]) for n in names}, self.n_rows)
                continue
            columns += [
                plan_text(name, self.counts[name], self.n_rows, self.sample.texts[name])
                if (kind := self.sample.kinds[name]) == "text"
                else plan_numeric(name, kind, self._summary(position[name]), self.n_rows)
                for name in names
            ]
        if all(column.role == "unused" for column in columns):
            # With nothing else to go by, texts need not be long or many to count as words.
            texts = {name for name, cells in self.sample.texts.items() if is_prose(cells, 2, 1)}
            return tuple(as_words(c.name) if c.name in texts else c for c in columns)
        return tuple(columns)

    def _summary(self, index: int) -> NumberSummary:
        values = self.sample.numbers[:, index].astype(np.float64)
        moments = self.moments
        whole = bool((values == np.round(values)).all())
        return NumberSummary(
            filled=int(moments.filled[index]),
            mean=float(moments.mean[index]),
            deviation=float(np.sqrt(moments.squares[index] / max(moments.filled[index], 1))),
            low=float(moments.lows[0, index]),
            high=float(moments.highs[0, index]),
            precision=float(self.sample.precision[index]),
            distinct_whole_numbers=whole and len(np.unique(values)) == len(values),
        )


def with_profile(pool: Pool, seed: int | None) -> Pool:
    return pool if pool.profile else profiled(pool, _nothing, _nothing, seed)[0]


def profiled(
    pool: Pool,
    summary: Callable[[Table, IntArray], Summary],
    merge: Callable[[Summary, Summary], Summary],
    seed: int | None = None,
) -> tuple[Pool, Summary]:
    """The pool with its profile, and another summary that shares the pass.

    Give the ``seed`` where rows are about to be chosen or weighted.
    """
    sampled = evenly_spaced(len(pool), _SAMPLE_ROWS)
    shortlist: Callable[..., Shortlist | None] = _nothing
    if seed is not None and not pool.is_held:
        shortlist = partial(Shortlist.of, pool_size=len(pool), seed=seed)
    of_block = partial(_profile_block, sampled, pool.place, shortlist, summary)
    profile, other = pool.summarise(of_block, partial(_merge, merge))
    if not pool.is_held and not len(pool.skipped):
        pool.cache.keep(sampled, profile.sample)
    return replace(pool, profile=profile), other


def _nothing(*_: Any) -> None:
    return None


def _profile_block(
    sampled: IntArray,
    place: Callable[[int, str], str] | None,
    shortlist: Callable[[Table, IntArray, Moments], Shortlist | None],
    summary: Callable[[Table, IntArray], Summary],
    block: Table,
    rows: IntArray,
) -> tuple[Profile, Summary]:
    # An infinite cell is found from the extremes, which saves a pass of its own.
    with np.errstate(invalid="ignore", over="ignore"):
        moments = Moments.of(block.numbers)
    if place and (np.abs([moments.lows[0], moments.highs[0]]) > LARGEST_VALUE).any():
        check_values(block, lambda row, column: place(int(rows[row]), column))
    counts = {
        name: _bounded(cells.drop_nulls().rename("text").value_counts())
        for name, cells in block.texts.items()
    }
    near = sampled[slice(*sampled.searchsorted([rows[0], rows[-1] + 1]))]
    found = rows.searchsorted(near)
    sample = block.take(found[rows[found] == near])
    profile = Profile(len(block), moments, counts, sample, shortlist(block, rows, moments))
    return profile, summary(block, rows)


def _merge(
    merge: Callable[[Summary, Summary], Summary],
    first: tuple[Profile, Summary],
    second: tuple[Profile, Summary],
) -> tuple[Profile, Summary]:
    return first[0].merged(second[0]), merge(first[1], second[1])


def _bounded(counts: pl.DataFrame) -> Counter[str] | None:
    return Counter(dict(counts.iter_rows())) if counts.height <= MAX_DISTINCT_TEXTS else None
