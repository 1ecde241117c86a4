"""The pool behind a model, which its answers about means, best rows and thresholds are for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray, sums_by
from fewlabels._core.errors import InputError
from fewlabels._goals.audit import Audit
from fewlabels._goals.difference_estimator import LEAST_DRAWN, DifferenceEstimator, Totals
from fewlabels._goals.goal import BY, SIGNS, Aim
from fewlabels._goals.pool_predictions import (
    BlockPredictor,
    GroupSums,
    PoolPredictions,
    too_many_groups,
)
from fewlabels._goals.proportional import (
    AS_SIZE,
    amounts,
    expected_arrivals,
    odds_against,
    sizes_of,
)
from fewlabels._goals.ranking import KEPT, Ranker, Standings
from fewlabels._labels.labels import Labels
from fewlabels._models.failures import FailurePattern
from fewlabels._models.posterior import Posterior
from fewlabels._models.regression import Regression
from fewlabels._pools.grouping import Grouping, find_column
from fewlabels._pools.pool import Pool
from fewlabels._pools.prepared import Excerpt
from fewlabels._tables.table import Table

# Columns with this few values are grouped by unasked, so that a stored model can answer for them.
_FEW_VALUES, _MOST_COLUMNS = 50, 20

_TO_KEEP = "Fit it again, and call mean({}) before you save it."


@dataclass(frozen=True, eq=False)
class Origin:
    """Where some labels come from.

    ``drawn`` gives the rows that are known to be from batches that mirror the pool. Finding them
    may take time, which only a mean has to spend. The user has checked the ``confirmed`` rows.
    ``sized_by`` has the columns whose sizes those batches were drawn by, if they were.
    """

    aim: Aim
    pool: Pool | None
    drawn: Callable[[], IntArray]
    confirmed: tuple[int, ...] = ()
    sized_by: tuple[str, ...] = ()


@dataclass(eq=False)
class Population:
    """The pool behind a model: its labelled ``rows``, their ``weights`` and its predictions.

    Attributes
    ----------
    not_drawn : int
        How many of the rows were no part of a batch that mirrors the pool: they came from
        elsewhere, or were chosen for being good. It is known once ``estimator`` has run.
    few_valued : list of str
        The columns that the pool's predictions are always grouped by.
    pool : Pool, optional
        It is not stored.
    failures : FailurePattern, optional
        Where measurements fail, if they show a pattern.
    clusters : ndarray of shape (n_labelled,), optional
        A number for each row's group, where groups were labelled whole.
    unweighed : tuple, optional
        The labelled rows' cells, the limits, the failures and the origin, until
        ``estimator`` has run.
    standings : Standings, optional
        The labelled rows from best to worst. Classes have none unless one is to be found.
    audit : Audit, optional
        Once ``estimator`` has run, for numbers whose rows were drawn by one column's size.
    sample : Table, optional
        Random rows of the pool. They are not stored.
    """

    aim: Aim
    rows: IntArray
    weights: FloatArray
    not_drawn: int
    few_valued: list[str]
    taken: PoolPredictions | None = None
    pool: Pool | None = None
    failures: FailurePattern | None = None
    clusters: IntArray | None = None
    known_estimator: DifferenceEstimator | None = None
    unweighed: tuple[Excerpt, Labels, IntArray, Origin] | None = None
    standings: Standings | None = None
    audit: Audit | None = None
    sample: Table | None = None

    @classmethod
    def of(
        cls, origin: Origin, labelled: Excerpt, weights: FloatArray, labels: Labels
    ) -> Population:
        """Describe the pool of a fit. The ``labels`` have the failures too."""
        stored = origin.aim, labelled.rows, weights, 0, _few_valued(labelled.sample)
        unweighed = labelled, labels.take(np.flatnonzero(labels.sides)), labels.lost, origin
        found = cls(*stored, pool=origin.pool, clusters=labelled.groups, unweighed=unweighed)
        return replace(found, sample=labelled.sample)

    def estimator(self, posterior: Posterior) -> DifferenceEstimator:
        """Call it after ``predictions``, which says so if a stored model cannot answer."""
        if self.known_estimator is None:
            assert self.unweighed is not None
            labelled, limits, failed, origin = self.unweighed
            is_drawn, weights = np.isin(self.rows, drawn := origin.drawn()), self.weights
            if is_sized := bool(origin.sized_by) and is_drawn.sum() >= LEAST_DRAWN:
                sizes = sizes_of(pool := self.live_pool(posterior), origin.sized_by)
                rows, drawn = self.rows[self.rows < len(pool)], drawn[drawn < len(pool)]
                arrivals = expected_arrivals(sizes, np.intersect1d(drawn, rows), rows)
                weights = np.append(odds_against(arrivals[rows]), 0 * weights[len(rows) :])
            self.known_estimator = DifferenceEstimator.of(
                posterior, weights, labelled, limits, is_drawn, is_sized
            )
            if is_sized and len(origin.sized_by) == 1 and isinstance(posterior, Regression):
                labels = self.known_estimator.values[: len(rows), 0]
                failed = failed[failed < len(pool)]
                self.audit = Audit.of(pool, origin.sized_by[0], rows, labels, drawn, failed)
            self.not_drawn, self.unweighed = int(np.count_nonzero(~is_drawn)), None
        return self.known_estimator

    def enumerator(self, posterior: Posterior) -> BlockPredictor:
        assert self.pool is not None
        asked = [Grouping.of(self.pool, self.aim.by, BY)] if self.aim.by else []
        groupings = [*map(Grouping, self.few_valued), *asked]
        ranker = None
        if self.standings:
            ranker = Ranker(posterior, self.standings, self.rows, self.failures)
        return BlockPredictor(posterior, self.rows, groupings, ranker)

    def predictions(self, posterior: Posterior) -> PoolPredictions:
        if self.taken is None:
            pool = self.live_pool(posterior, _TO_KEEP.format(""))
            self.taken = self.enumerator(posterior).over(pool)
        return self.taken

    def groups(self, posterior: Posterior, by: Any) -> GroupSums:
        known = self.predictions(posterior).groups
        columns = [column.name for column in posterior.training.features.encoder.columns]
        names = {*known, *columns, *(self.pool.beside if self.pool else ())}
        is_named = isinstance(by, str | Integral)
        if is_named and (name := find_column(by, names, columns)) in known:
            return known[name]
        remedy = "Ask the model that fit returns, or make the groups a column of the pool."
        pool = self.live_pool(posterior, _TO_KEEP.format(f"by={by!r}") if is_named else remedy)
        grouping = Grouping.of(pool, by, BY)
        if not (found := BlockPredictor(posterior, self.rows, [grouping]).over(pool).groups):
            raise too_many_groups(grouping.name)
        if is_named:
            known.update(found)
        return found[grouping.name]

    def audited(self, audit: Audit, posterior: Posterior, by: Any, level: float) -> Totals:
        """The totals of an audit, for the whole pool or for its groups."""
        groups = self.predictions(posterior).whole if by is None else self.groups(posterior, by)
        name = "" if by is None else by if isinstance(by, str) else "(given)"
        if not audit.is_of_values:
            return audit.totals(np.zeros(len(groups.names)), groups.of_labelled, level)
        if name not in audit.books or name == "(given)":
            pool = self.live_pool(posterior, _TO_KEEP.format(f"by={by!r}"))
            codes = Grouping.of(pool, by, BY).coded(pool)[1]
            book = amounts(pool, audit.column, AS_SIZE)
            audit.books[name] = sums_by(codes, book[:, None], len(groups.names))[:, 0]
        return audit.totals(audit.books[name], groups.of_labelled, level)

    def best(self, posterior: Posterior, standings: Standings, count: int) -> IntArray:
        """The best rows. A new pass is made only for a large count or new ``standings``."""
        needed = min(count, self.taken.n_unlabelled) if self.taken else count
        if standings is self.standings and needed <= KEPT and (self.taken or self.pool):
            found = self.predictions(posterior)
        else:
            remedy = (
                f"It has at most the {KEPT:,} best rows for its own goal. Fit it again, or sort "
                "its predictions for the pool."
            )
            pool = self.live_pool(posterior, remedy)
            ranker = Ranker(posterior, standings, self.rows, self.failures, count)
            found = BlockPredictor(posterior, self.rows, [], ranker).over(pool)
        assert found.leaders is not None
        return standings.best(found.leaders, count)

    def settled(self, posterior: Posterior) -> Population:
        """Let go of the pool, after predicting it if it is in memory or is a search's."""
        pool = None if self.taken else self.pool
        if pool and (pool.is_held or self.aim.goal in SIGNS) and _is_unchanged(pool, posterior):
            self.predictions(posterior)
        if self.taken:
            self.estimator(posterior)
        if self.audit and self.aim.by:
            self.audited(self.audit, posterior, self.aim.by, posterior.level)
        standings = self.standings and replace(self.standings, judges={})
        return replace(self, pool=None, unweighed=None, sample=None, standings=standings)

    def live_pool(
        self, posterior: Posterior, remedy: str = "Ask the model that fit returns."
    ) -> Pool:
        """The pool, or an error if the model was stored without it."""
        if self.pool is None:
            raise InputError(
                f"This model was stored without its pool, which this question needs. {remedy}"
            )
        if not _is_unchanged(self.pool, posterior):
            raise InputError(
                "The pool has been changed in place since its rows were selected. Select and fit "
                "again, and give select a copy if you mean to change the table."
            )
        return self.pool


def _few_valued(sample: Table) -> list[str]:
    """Text first, since that is what people most often group by."""
    some = sample.take(slice(None, None, len(sample) // 1000 + 1))
    counts = {name: cells.n_unique() for name, cells in some.texts.items()}
    changes = np.diff(np.sort(np.nan_to_num(some.numbers * 1.0), axis=0), axis=0) != 0
    counts |= dict(zip(some.numeric_names, changes.sum(axis=0) + 1, strict=True))
    return [name for name, count in counts.items() if 1 < count <= _FEW_VALUES][:_MOST_COLUMNS]


def _is_unchanged(pool: Pool, posterior: Posterior) -> bool:
    # A study's removed rows are fitted too, at positions beyond the pool.
    training, is_there = posterior.training, posterior.training.rows < len(pool)
    now = posterior.inputs(pool.take(training.rows[is_there])).points
    return np.allclose(now, training.points[is_there], atol=1e-4)
