"""Rank a pool's rows: the labelled ones as measured, and the others as predicted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError, listed
from fewlabels._goals.goal import SIGNS, Aim
from fewlabels._goals.objectives import Criteria, Criterion
from fewlabels._labels.labels import Class, Labels
from fewlabels._models.calibrated import Calibrated
from fewlabels._models.classification import Classification
from fewlabels._models.failures import FailurePattern
from fewlabels._models.posterior import SAMPLE_ROWS, Forecast, Posterior
from fewlabels._pools.pool import Pool
from fewlabels._tables.table import Table

KEPT = 5000


@dataclass(frozen=True, eq=False)
class Leaders:
    """The unlabelled rows that are predicted best, and those likeliest to beat the record.

    Attributes
    ----------
    merits, intervals : ndarray of shape (n_rows,) and (n_rows, 2)
        Each prediction as a merit, and its interval in the labels' own units.
    meets : ndarray of shape (n_rows,)
        The chance of meeting every requirement.
    chances : ndarray of shape (n_rows,)
        The chance of that, and of beating the record or having the class too.
    size : int
        How many of either kind are kept.
    """

    rows: IntArray
    merits: FloatArray
    intervals: FloatArray
    meets: FloatArray
    chances: FloatArray
    size: int

    @property
    def by_merit(self) -> IntArray:
        """Indices, without the rows that are likelier to miss a requirement than to meet all."""
        order = np.lexsort([self.rows, -self.merits])
        return order[~(self.meets[order] < 0.5)][: self.size]

    @property
    def by_chance(self) -> IntArray:
        return np.lexsort([self.rows, -self.merits, -np.nan_to_num(self.chances)])[: self.size]

    def merged(self, other: Leaders) -> Leaders:
        rows, *others = map(np.concatenate, zip(self._arrays, other._arrays, strict=True))
        return Leaders(rows, others[0], others[1], others[2], others[3], self.size).trimmed()

    def trimmed(self) -> Leaders:
        kept = np.union1d(self.by_merit, self.by_chance)
        rows, *others = (each[kept] for each in self._arrays)
        return Leaders(rows, others[0], others[1], others[2], others[3], self.size)

    @property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.rows, self.merits, self.intervals, self.meets, self.chances


@dataclass(frozen=True, eq=False)
class Standings:
    """The measured ``rows`` that meet the requirements, best first, with their ``merits``.

    Attributes
    ----------
    failed : ndarray
        Rows that gave no label, or whose cells miss a requirement. They take no part.
    judges : mapping
        The posteriors of the targets that have requirements. They are not stored.
    """

    criteria: Criteria
    rows: IntArray
    merits: FloatArray
    failed: IntArray
    judges: Mapping[str, Posterior] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        criteria: Criteria,
        targets: Mapping[str, Labels],
        pool_size: float,
        judges: Mapping[str, Posterior],
    ) -> Standings:
        rows, merits = criteria.standings(targets)
        # A study's removed rows still teach, from positions beyond the pool.
        there, failed = rows < pool_size, targets[criteria.objective.target].lost
        return cls(
            criteria, rows[there], merits[there], np.union1d(failed, criteria.ruled_out), judges
        )

    @classmethod
    def alone(cls, aim: Aim, labels: Labels, pool_size: float) -> Standings | None:
        """Rank by one target, with no requirement. None for classes, unless one is to be found."""
        find = aim.find if labels.target.task == "classification" else None
        if labels.target.task == "classification" and find is None:
            return None
        criteria = Criteria(Criterion("", 1 if find else SIGNS.get(aim.goal, 1), find))
        return cls.of(criteria, {"": labels}, pool_size, {})

    @classmethod
    def of_class(
        cls, fitted: Classification, find: Class | None, usual: Standings | None, pool: Pool | None
    ) -> Standings:
        """Rank by a class named after the fit. The ``usual`` standings may be for that one."""
        criterion = Criterion("", 1, None if find is None else str(find))
        if (index := criterion.index_in(fitted.target)) is None:
            raise InputError(
                f"The best rows of a model of classes are those of one class. Give find= one of "
                f"{listed(fitted.classes)}."
            )
        if usual and usual.criteria.objective.index_in(fitted.target) == index:
            return usual
        rows, firsts = np.unique(fitted.training.rows, return_index=True)
        merits = (fitted.training.labels[firsts] == index).astype(np.float64)
        order = np.argsort(-merits, kind="stable")
        order = order[rows[order] < len(pool)] if pool else order
        return cls(Criteria(criterion), rows[order], merits[order], np.empty(0, np.int64))

    @property
    def record(self) -> float:
        return float(self.merits[0]) if len(self.merits) else -np.inf

    def best(self, leaders: Leaders, count: int) -> IntArray:
        """The best rows, measured or predicted. Among equals, a measured one comes first."""
        at = leaders.by_merit
        order = np.argsort(-np.append(self.merits, leaders.merits[at]), kind="stable")
        return np.append(self.rows, leaders.rows[at])[order[:count]]


@dataclass(frozen=True, eq=False)
class Ranker:
    """Finds the leaders of one block, among the rows that are not ``labelled``."""

    posterior: Posterior
    standings: Standings
    labelled: IntArray
    failures: FailurePattern | None
    size: int = KEPT

    def of_forecast(self, block: Table, rows: IntArray, forecast: Forecast) -> Leaders:
        criteria, own = self.standings.criteria, forecast.marginals
        assert own is not None
        meets = criteria.chances_of_meeting(self.standings.judges, block)
        chances = criteria.objective.chances_above(self._to_beat, self.posterior.target, own)
        chances = chances / self._overstatement
        if len(forecast.intervals):
            merits, intervals = criteria.objective.sign * forecast.values[:, 0], forecast.intervals
        else:
            merits, intervals = chances, np.full((len(rows), 2), np.nan)
        at = ~np.isin(rows, self.labelled) & ~np.isin(rows, self.standings.failed)
        if self.failures:
            at &= ~self.failures.unsupported(block)
        own_rows = merits[at], intervals[at], meets[at], (meets * chances)[at]
        return Leaders(rows[at], *own_rows, self.size).trimmed()

    @cached_property
    def _overstatement(self) -> float:
        """How many held-out labels were expected to pass the record, for each one that reaches it.

        Real labels often thin out toward a ceiling that the model cannot see, and this shows it.
        """
        model, objective = self.posterior, self.standings.criteria.objective
        if not isinstance(model, Calibrated):
            return 1.0
        expected = objective.chances_above(self._to_beat, model.target, model.held_out_marginals)
        merits, record = objective.sign * model.training.labels, self.standings.record
        # Measurements that stop at just the same value show a ceiling most plainly.
        ties = np.sum(self.standings.merits == record) if self._to_beat == record else 1
        return float(max(expected.sum() / (1 + np.sum(merits > record)), 1.0) * max(ties, 1))

    @property
    def _to_beat(self) -> float:
        """Among whole numbers, whatever would round to the record only equals it."""
        merits = self.standings.merits
        return self.standings.record + 0.5 * bool(len(merits) > 5 and (merits % 1 == 0).all())


def chance_of_any(posterior: Posterior, table: Table, chances: FloatArray) -> float:
    """The chance that at least one of these rows comes good, given each one's own.

    Leading rows are alike and share the model's errors, which joint draws of them show. A model
    without a process takes them for independent.
    """
    from scipy.special import ndtr, ndtri

    if not len(table) or not (joint := posterior.joint(posterior.inputs(table), on_scale=True)):
        return float(1 - np.prod(1 - chances))
    draws = joint.sample(np.arange(len(table)), 10 * SAMPLE_ROWS, np.random.default_rng(0)).T
    hurdles = -ndtri(chances) * np.sqrt(joint.variances + joint.noises)
    found = 1 - ndtr((hurdles - draws) / np.sqrt(joint.noises)).prod(axis=1).mean()
    return float(np.clip(found, chances.max(), chances.sum()))
