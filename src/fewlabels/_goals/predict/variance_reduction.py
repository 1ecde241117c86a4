"""Choose the rows that most lower a Gaussian process's variance over the pool.

This is the I-optimal design of Cohn (1996), found greedily. Taking one row from each cell keeps
the batch spread out, so that it still serves where the process is wrong.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.progress import progress
from fewlabels._goals.goal import Evidence
from fewlabels._labels.labels import Labels
from fewlabels._models.fitting import fit_predictor
from fewlabels._models.kinds import ONE_PROCESS
from fewlabels._models.linear.span import evenly_spaced
from fewlabels._models.options import Options
from fewlabels._models.predictor import Joint, Predictor
from fewlabels._models.scales import spans_orders
from fewlabels._selection.balanced.swaps import first_affordable

_LEAST_LABELS = 12
# The work grows as the cube of these. Past them, rows are balanced as a first batch's are.
_MOST_LABELS, _MOST_PICKS = 2000, 500
_MOST_CANDIDATES, _TARGETS = 2000, 800


@dataclass(frozen=True, eq=False)
class VarianceReduction:
    """Targets count equally. Pending rows count as labelled."""

    evidence: Evidence
    targets: list[Labels]

    def __call__(self, candidates: IntArray, prices: FloatArray, money: float) -> IntArray | None:
        count, pending = len(candidates), self._pending
        if count + len(pending) > _MOST_PICKS or not self._predictors:
            return None
        width = min(candidates.shape[1], _MOST_CANDIDATES // count)
        if prices[:, :width].min(axis=1).sum() > money:
            return None
        prepared, prices = self.evidence.prepared, prices[:, :width]
        rows = np.append(candidates[:, :width].ravel(), pending)
        sample = prepared.sample.take(evenly_spaced(len(prepared.sample), _TARGETS))
        table = prepared.pool.take(rows).stacked_on(sample)
        joints = (each.joint(each.inputs(table)) for each in self._predictors)
        beliefs = [_Belief(joint, len(rows), count + len(pending)) for joint in joints if joint]
        for index in range(count * width, len(rows)):
            for belief in beliefs:
                belief.observe(index)

        chosen, is_open = first_affordable(prices, money), np.ones(count, dtype=bool)
        for left in range(count, 0, -1):
            held = prices[np.arange(count), chosen]
            gains = np.sum([belief.gains for belief in beliefs], axis=0)[: count * width]
            allowed = is_open[:, None] & (
                prices - held[:, None] <= max(money - held.sum(), 0) / left
            )
            gains = np.where(allowed.ravel(), gains, -1)
            # The first of those that rounding could put in either order.
            best = int(np.argmax(gains >= gains.max() * (1 - 1e-4)))
            cell = best // width
            chosen[cell], is_open[cell] = best % width, False
            for belief in beliefs:
                belief.observe(best)
        return chosen

    @property
    def _pending(self) -> IntArray:
        measured = np.concatenate([labels.measured for labels in self.targets])
        return np.setdiff1d(self.evidence.labeled, measured)

    @cached_property
    def _predictors(self) -> list[Predictor]:
        evidence, predictors = self.evidence, []
        for labels in (each.for_fit() for each in self.targets):
            is_enough = len(labels.measured) >= _LEAST_LABELS and len(labels) <= _MOST_LABELS
            if is_enough and np.ptp(labels.values) and not labels.shortfall(_LEAST_LABELS):
                progress("Learning which columns matter")
                rows, is_wide = labels.measured, _spans_many_orders(labels.values)
                excerpt = evidence.prepared.excerpt(evidence.plan, rows, evidence.seed)
                options = Options("log" if is_wide else "auto")
                predictors.append(
                    fit_predictor(excerpt, labels, np.ones(len(rows)), ONE_PROCESS, options)
                )
        return predictors


def _spans_many_orders(values: FloatArray) -> bool:
    return spans_orders(values) and bool(np.quantile(values, 0.9) > 300 * np.quantile(values, 0.1))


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
