"""Pass one: each column's statistics, and from them what to do with it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._features.columns import (
    MAX_DISTINCT_TEXTS,
    Column,
    NumberSummary,
    plan_numeric,
    plan_text,
    plan_wide,
)
from fewlabels._pools.pool import Pool
from fewlabels._tables.table import Table

_SAMPLE_ROWS = 5000


@dataclass(frozen=True, eq=False)
class Profile:
    """Statistics that merge across blocks. The arrays follow ``sample.numeric_names``.

    Attributes
    ----------
    squares : ndarray
        Sums of squared distances from the mean.
    counts : dict
        Each text column's values with their counts, or None where there are too many.
    sample : Table
        Evenly spaced rows, for what cannot be merged exactly.
    """

    n_rows: int
    filled: FloatArray
    mean: FloatArray
    squares: FloatArray
    low: FloatArray
    high: FloatArray
    counts: dict[str, Counter[str] | None]
    sample: Table

    def columns(self) -> tuple[Column, ...]:
        """Decide every column's part."""
        position = {name: index for index, name in enumerate(self.sample.numeric_names)}
        if self.sample.wide is not None:
            return (plan_wide(self.sample.wide.shape[1]),)
        return tuple(
            plan_text(name, self.counts[name], self.n_rows, self.sample.texts[name])
            if kind == "text"
            else plan_numeric(name, kind, self._summary(position[name]), self.n_rows)
            for name, kind in self.sample.kinds.items()
        )

    def _summary(self, index: int) -> NumberSummary:
        values = self.sample.numbers[:, index].astype(np.float64)
        whole = bool((values == np.round(values)).all())
        return NumberSummary(
            filled=int(self.filled[index]),
            mean=float(self.mean[index]),
            deviation=float(np.sqrt(self.squares[index] / max(self.filled[index], 1))),
            low=float(self.low[index]),
            high=float(self.high[index]),
            precision=float(self.sample.precision[index]),
            distinct_whole_numbers=whole and len(np.unique(values)) == len(values),
        )


def profile_pool(pool: Pool) -> Profile:
    sampled = np.linspace(0, len(pool) - 1, min(len(pool), _SAMPLE_ROWS)).round().astype(np.int64)
    return pool.summarise(partial(_profile_block, sampled), _merge)


def _profile_block(sampled: IntArray, block: Table, rows: IntArray) -> Profile:
    numbers = block.numbers.astype(np.float64, copy=False)
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    # Summing distances from the minimum keeps the digits that a large offset would take.
    origin = np.nan_to_num(low)
    centred = numbers - origin
    blank = np.isnan(centred)
    filled = np.full(len(low), float(len(block)))
    if has_blanks := blank.any():
        filled -= blank.sum(axis=0)
        centred[blank] = 0.0
    shift = centred.sum(axis=0) / np.maximum(filled, 1)
    centred -= shift
    if has_blanks:
        centred[blank] = 0.0
    counts = {
        name: _bounded(Counter(dict(cells.drop_nulls().rename("text").value_counts().iter_rows())))
        for name, cells in block.texts.items()
    }
    squares = np.einsum("ij,ij->j", centred, centred)
    sample = block.take(np.flatnonzero(np.isin(rows, sampled)))
    return Profile(len(block), filled, origin + shift, squares, low, high, counts, sample)


def _merge(first: Profile, second: Profile) -> Profile:
    filled = first.filled + second.filled
    share = second.filled / np.maximum(filled, 1)
    gap = second.mean - first.mean
    counts = {}
    for name, ours in first.counts.items():
        theirs = second.counts[name]
        counts[name] = None if ours is None or theirs is None else _bounded(ours + theirs)
    return Profile(
        n_rows=first.n_rows + second.n_rows,
        filled=filled,
        mean=first.mean + gap * share,
        squares=first.squares + second.squares + gap**2 * first.filled * share,
        low=np.fmin(first.low, second.low),
        high=np.fmax(first.high, second.high),
        counts=counts,
        sample=first.sample.stacked_on(second.sample),
    )


def _bounded(counts: Counter[str]) -> Counter[str] | None:
    return counts if len(counts) <= MAX_DISTINCT_TEXTS else None
