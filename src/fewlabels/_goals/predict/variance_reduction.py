"""Choose the rows that most lower a Gaussian process's variance over the pool.

This is the I-optimal design of Cohn (1996), found greedily. The candidates are a stratified
sample of the pool, which keeps the batch from running to its very edges.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas

from fewlabels._core.arrays import FloatArray, IntArray, evenly_spaced, first_largest
from fewlabels._goals.goal import Evidence
from fewlabels._goals.steering import steering_predictors
from fewlabels._labels.labels import Labels
from fewlabels._models.predictors.predictor import Joint, Predictor
from fewlabels._selection.balanced.guidance import Offer

# The work grows as the cube of this. Past it, rows are balanced as a first batch's are.
_MOST_PICKS = 500
_MOST_CANDIDATES, _TARGETS = 2000, 800


@dataclass(frozen=True, eq=False)
class VarianceReduction:
    """Targets count equally. Pending rows count as labelled."""

    evidence: Evidence
    targets: list[Labels]

    def __call__(self, offer: Offer) -> IntArray | None:
        measured = np.concatenate([labels.measured for labels in self.targets])
        pending, count = np.setdiff1d(offer.in_hand, measured), offer.count
        if count + len(pending) > _MOST_PICKS or not self.predictors:
            return None
        rows, prices = offer.rows[:_MOST_CANDIDATES], offer.prices[:_MOST_CANDIDATES]
        prepared, n_rows = self.evidence.prepared, len(rows) + len(pending)
        sample = prepared.sample.take(evenly_spaced(len(prepared.sample), _TARGETS))
        table = prepared.pool.take(np.append(rows, pending)).stacked_on(sample)
        joints = (each.joint(each.inputs(table)) for each in self.predictors)
        if not (beliefs := [_Belief(j, n_rows, count + len(pending)) for j in joints if j]):
            return None

        def observe(index: int) -> None:
            for belief in beliefs:
                belief.observe(index)

        for index in range(len(rows), n_rows):
            observe(index)
        chosen: list[int] = []
        money, is_open = offer.money, np.ones(len(rows), dtype=bool)
        while len(chosen) < count and (is_open := is_open & (prices <= money)).any():
            gains = np.sum([belief.gains for belief in beliefs], axis=0)[: len(rows)]
            gains = np.where(is_open, gains / (prices + prices.mean() / 100 + 1e-300), -1)
            chosen.append(best := first_largest(gains))
            money, is_open[best] = money - prices[best], False
            observe(best)
        return np.array(chosen) if chosen else None

    @cached_property
    def predictors(self) -> list[Predictor]:
        return steering_predictors(self.evidence, self.targets)


class _Belief:
    """A joint distribution whose first rows may be labelled, while the rest stand for the pool."""

    def __init__(self, joint: Joint, count: int, most: int) -> None:
        # In units of the variance over the pool, so that targets can be compared.
        unit = np.mean(joint.covariance.diagonal()[count:] + joint.noises[count:])
        self._among = joint.covariance[:count, :count] / unit
        self._across = np.asfortranarray(joint.covariance[:count, count:] / unit)
        self._least = joint.noises[:count] / unit + 1e-12
        self._variances = self._among.diagonal() + self._least
        self._steps, self._count = np.empty((most, count)), 0

    @property
    def gains(self) -> FloatArray:
        """How far labelling each row would lower the pool's variance."""
        return np.einsum("ij,ij->i", self._across, self._across) / self._variances

    def observe(self, row: int) -> None:
        steps, deviation = self._steps[: self._count], np.sqrt(self._variances[row])
        step = (self._among[row] - steps[:, row] @ steps) / deviation
        pulled = self._across[row] / deviation
        self._across = blas.dger(-1.0, step, pulled, a=self._across, overwrite_a=True)
        self._variances = np.maximum(self._variances - step**2, self._least)
        self._steps[self._count] = step
        self._count += 1
