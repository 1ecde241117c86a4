"""What a goal wants to know, as combinations of the labels of some rows of the pool."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.randomness import Stream, generator
from fewlabels._goals.goal import BY, Evidence
from fewlabels._models.gaussian_process.additive import usual_covariance
from fewlabels._models.problem import Inputs
from fewlabels._pools.grouping import Grouping
from fewlabels._selection.rates import Score
from fewlabels._tables.table import Table


@dataclass(frozen=True, eq=False)
class Questions:
    """``mixture`` has a line for each quantity whose variance counts, over the ``table``'s rows."""

    table: Table
    mixture: FloatArray

    @classmethod
    def of(cls, evidence: Evidence, avoided: IntArray, size: int, score: Score | None) -> Questions:
        """The means of the pool and of its groups, or else every row, by its ``score`` if any."""
        pool, aim = evidence.prepared.pool, evidence.aim
        random = generator(evidence.seed, Stream.GROUP)
        rows = random.choice(len(pool), min(len(pool), 4 * size), replace=False)
        rows = rows if np.isin(rows, avoided).all() else rows[~np.isin(rows, avoided)]
        table = pool.take(rows := np.sort(rows[:size]))
        if aim.goal != "mean":
            weights = score(table) if score else np.ones(len(rows))
            return cls(table, np.diag(np.sqrt(weights / weights.sum())))
        codes = np.zeros(len(rows), np.int64)
        if aim.by:
            codes = Grouping.of(pool, aim.by, BY).split(table, rows)[1]
        members = codes == np.unique(codes)[:, None]
        return cls(table, members / members.sum(axis=1, keepdims=True) / np.sqrt(len(members)))


class Prior:
    """The default model's covariance before any label, without noise. Its variance is 1."""

    def __init__(self, evidence: Evidence) -> None:
        prepared = evidence.prepared
        sample = Inputs.of(prepared.features, prepared.sample)
        self._encoder, self._covariance = prepared.features.encoder, usual_covariance(sample)
        # The constant, of variance 1, makes no row differ from another.
        self._unit = (
            self._covariance.diagonal(self._covariance.terms(sample.points[:500])).mean() - 1
        )

    def __call__(self, first: Table, second: Table) -> FloatArray:
        terms = (self._covariance.terms(self._encoder.encode(each)) for each in (first, second))
        return np.asarray(self._covariance.between(*terms) / self._unit)
