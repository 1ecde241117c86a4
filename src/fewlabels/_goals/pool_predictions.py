"""What a model predicts over its whole pool, gathered in one pass and small enough to store."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray, sums_by
from fewlabels._core.errors import InputError, quoted
from fewlabels._core.progress import progress
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._goals.ranking import Leaders, Ranker
from fewlabels._models.posterior import Forecast, Posterior
from fewlabels._pools.grouping import Grouping, GroupName, in_order
from fewlabels._pools.pool import Pool
from fewlabels._tables.table import Table

MAX_GROUPS = 1000

_SAMPLE_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class PredictedRows:
    """Some rows' positions, and for each output their predictions and the variance to expect."""

    rows: IntArray
    values: FloatArray
    variances: FloatArray

    @classmethod
    def of(cls, rows: IntArray, forecast: Forecast) -> PredictedRows:
        assert forecast.marginals is not None
        return cls(rows, forecast.values, forecast.marginals.variance)

    def take(self, at: IntArray) -> PredictedRows:
        return PredictedRows(self.rows[at], self.values[at], self.variances[at])

    def joined(self, other: PredictedRows) -> PredictedRows:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return PredictedRows(*map(np.concatenate, pairs))

    def sampled(self) -> PredictedRows:
        """The same rows whichever way the pool is split."""
        if len(self.rows) <= _SAMPLE_ROWS:
            return self
        keys = row_uniforms(0, Stream.POOL_SAMPLE, self.rows)
        return self.take(np.sort(np.argpartition(keys, _SAMPLE_ROWS)[:_SAMPLE_ROWS]))


@dataclass(frozen=True, eq=False)
class GroupSums:
    """Each group's unlabelled rows, with the sums of their predictions and variances.

    Attributes
    ----------
    counts : ndarray of shape (n_groups,)
    values, variances : ndarray of shape (n_groups, n_outputs)
    of_labelled : ndarray of shape (n_labelled,)
        The group of each labelled row, as an index into ``names``.
    """

    names: tuple[GroupName, ...]
    counts: FloatArray
    values: FloatArray
    variances: FloatArray
    of_labelled: IntArray

    @classmethod
    def of(
        cls, names: Sequence[GroupName], codes: IntArray, rows: PredictedRows, labelled: IntArray
    ) -> GroupSums:
        """The predictions of ``rows`` count, but for those at the indices ``labelled``."""
        others = np.delete(codes, labelled)
        rest = rows.take(np.delete(np.arange(len(codes)), labelled))
        each = np.ones((len(others), 1)), rest.values, rest.variances
        counts, *sums = (sums_by(others, values, len(names)) for values in each)
        return cls(tuple(names), counts[:, 0], sums[0], sums[1], codes[labelled])

    def merged(self, other: GroupSums) -> GroupSums:
        names = in_order({*self.names, *other.names})
        index = {name: at for at, name in enumerate(names)}
        ours, theirs = (np.array([index[n] for n in each.names]) for each in (self, other))
        codes = np.append(ours, theirs)
        return GroupSums(
            tuple(names),
            sums_by(codes, np.append(self.counts, other.counts)[:, None], len(names))[:, 0],
            sums_by(codes, np.vstack([self.values, other.values]), len(names)),
            sums_by(codes, np.vstack([self.variances, other.variances]), len(names)),
            np.append(ours[self.of_labelled], theirs[other.of_labelled]),
        )


@dataclass(frozen=True, eq=False)
class PoolPredictions:
    """The pool's rows as a model predicts them.

    Attributes
    ----------
    labelled : PredictedRows
        The rows that have labels, ascending.
    sample : PredictedRows
        All the other rows, or in a large pool a random 20,000 of them.
    whole : GroupSums
        The pool as one group.
    groups : dict
        By column. One with too many groups is left out.
    leaders : Leaders, optional
        The best of the rows that have no label.
    """

    labelled: PredictedRows
    sample: PredictedRows
    whole: GroupSums
    groups: dict[str, GroupSums]
    leaders: Leaders | None = None

    @property
    def n_unlabelled(self) -> int:
        return int(self.whole.counts[0])

    def merged(self, other: PoolPredictions) -> PoolPredictions:
        both = (name for name in self.groups if name in other.groups)
        groups = {name: self.groups[name].merged(other.groups[name]) for name in both}
        return PoolPredictions(
            self.labelled.joined(other.labelled),
            self.sample.joined(other.sample).sampled(),
            self.whole.merged(other.whole),
            {name: sums for name, sums in groups.items() if len(sums.names) <= MAX_GROUPS},
            self.leaders and other.leaders and self.leaders.merged(other.leaders),
        )


@dataclass(frozen=True, eq=False)
class BlockPredictor:
    """Predicts and summarises one block. ``labelled`` are positions in the pool."""

    posterior: Posterior
    labelled: IntArray
    groupings: Sequence[Grouping]
    ranker: Ranker | None = None

    def over(self, pool: Pool) -> PoolPredictions:
        progress("Predicting the pool")
        return pool.widened(self.posterior.width).summarise(self, PoolPredictions.merged)

    def __call__(self, block: Table, rows: IntArray) -> PoolPredictions:
        forecast = self.posterior.forecast(block, level=self.posterior.level)
        return self.of_forecast(block, rows, forecast)

    def of_forecast(self, block: Table, rows: IntArray, forecast: Forecast) -> PoolPredictions:
        """Summarise a block that a pass has predicted already."""
        predicted, is_labelled = PredictedRows.of(rows, forecast), np.isin(rows, self.labelled)
        own = np.flatnonzero(is_labelled)
        splits = {each.name: each.split(block, rows) for each in self.groupings}
        return PoolPredictions(
            predicted.take(own),
            predicted.take(np.flatnonzero(~is_labelled)).sampled(),
            GroupSums.of([None], np.zeros(len(rows), np.int64), predicted, own),
            {
                name: GroupSums.of(names, codes, predicted, own)
                for name, (names, codes) in splits.items()
                if len(names) <= MAX_GROUPS
            },
            self.ranker.of_forecast(block, rows, forecast) if self.ranker else None,
        )


def check_few_groups(grouping: Grouping, pool: Pool) -> None:
    """Refuse them before any label is bought, since their sums could not be kept."""
    seen: set[GroupName] = set()
    for names, _ in pool.each(grouping.split):
        if len(seen := seen.union(names)) > MAX_GROUPS:
            raise too_many_groups(grouping.name)


def too_many_groups(name: str) -> InputError:
    return InputError(
        f"The column {quoted(name)} has over {MAX_GROUPS:,} different values, which is the limit "
        "for groups. Group by a column with fewer, such as a region or a band of sizes."
    )
