"""The Pareto front of several objectives, and the hypervolume that a row is expected to add.

What the front leaves undominated is cut into boxes. With independent normal merits, the expected
gain in a box is a product over the objectives (Emmerich and others, 2006).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._models.calibrated import Calibrated
from fewlabels._tables.table import Table

# Rows' log worths. It takes each model's deviations (None for a rough guess), a boldness from 0 to
# 1, the worths' other terms, and which rows are due to get labels that qualify.
Gain = Callable[[Any, float, FloatArray, Any], FloatArray]

# Many objectives make very many boxes, and the smallest are then left out.
_MOST_BOXES, _CHUNK = 2000, 256


def undominated(merits: FloatArray) -> IntArray:
    """The indices of the rows that no other beats, from the best in the first column down.

    >>> undominated(np.array([[1.0, 3], [2, 2], [1, 2], [2, 2]]))
    array([1, 3, 0])
    """
    left, kept = np.lexsort(-merits.T[::-1]), list[int]()
    while len(left):
        kept.append(best := left[0])
        left = left[1:][(own := merits[left[1:]] - merits[best]).max(1) > -1 * ~own.any(axis=1)]
    return np.array(kept, np.int64)


@dataclass(frozen=True, eq=False)
class ParetoFront:
    """The boxes of merits that would widen a front, and the ``volume`` that it dominates.

    Volumes start at the ``reference``, and count in units of ``span``.
    """

    reference: FloatArray
    span: FloatArray
    lower: FloatArray
    upper: FloatArray
    volume: float = 0.0

    @classmethod
    def of(cls, merits: FloatArray, every: Sequence[FloatArray]) -> ParetoFront:
        """The front of the rows that qualify. ``every`` has all the merits of each objective."""
        merits = merits[undominated(merits)]
        worst = merits.min(axis=0) if len(merits) else np.array([each.min() for each in every])
        # A front of one row has no length, but the labels have a spread.
        lengths = merits.max(axis=0, initial=-np.inf) - worst
        span = np.maximum(lengths, [each.std() or 1.0 for each in every])
        # A nearer reference would give no credit for extending the front, whose ends then creep.
        reference = worst - span / 2
        return cls(reference, span, reference[None], np.inf * span[None]).adding(merits)

    def adding(self, merits: FloatArray) -> ParetoFront:
        return reduce(ParetoFront._with, merits, self)

    def _with(self, point: FloatArray) -> ParetoFront:
        is_cut, count = (self.lower < point).all(axis=1), len(point)
        low, high = self.lower[is_cut], self.upper[is_cut]
        gain = ((np.minimum(high, point) - low) / self.span).prod(axis=1).sum()
        # What is left of a box lies beyond the point in one objective, and not in those before it.
        lows = np.where(np.eye(count, dtype=bool)[:, None], point, low)
        highs = np.where(np.tri(count, k=-1, dtype=bool)[:, None], np.minimum(high, point), high)
        lower = np.vstack([self.lower[~is_cut], *lows])
        upper = np.vstack([self.upper[~is_cut], *highs])
        sizes = ((upper - lower) / self.span).clip(0, 1).prod(axis=1)
        kept = np.argsort(-sizes)[: min(np.count_nonzero(sizes), _MOST_BOXES)]
        return ParetoFront(self.reference, self.span, lower[kept], upper[kept], self.volume + gain)

    def gains(self, means: FloatArray, deviations: FloatArray, chance: bool = False) -> FloatArray:
        """The volume that each row is expected to add, or its chance of adding any."""
        from scipy.special import ndtr

        sides = [np.unique(each, return_inverse=True) for each in np.r_[self.lower, self.upper].T]
        found, deviations = np.zeros(len(means)), np.maximum(deviations, 1e-9 * self.span)
        for at in (slice(start, start + _CHUNK) for start in range(0, len(means), _CHUNK)):
            products: Any = 1.0
            for j, (ends, places) in enumerate(sides):
                z = np.maximum((means[at, j] - ends[:, None]) / deviations[at, j], -38)
                beyond = ndtr(z)
                if not chance:
                    beyond = z * beyond + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
                    beyond *= deviations[at, j] / self.span[j]
                products *= np.subtract(*np.split(beyond[places], 2))
            found[at] = products.sum(axis=0)
        return found


@dataclass(frozen=True, eq=False)
class HypervolumeGain:
    """The objectives' posteriors, each with the sign that takes its labels to merits."""

    models: list[tuple[Calibrated, int]]
    front: ParetoFront

    def gain(self, table: Table) -> Gain:
        """Rows that are due join the front at their predictions, which sends others elsewhere."""
        means, slopes, errors = np.empty((3, len(table), len(self.models)))
        for j, (model, sign) in enumerate(self.models):
            scale, values = model.main_scale, model.predict(model.inputs(table))[:, 0]
            errors[:, j] = np.std(scale(model.held_out[:, 0]) - scale(model.training.labels))
            means[:, j] = sign * values
            slopes[:, j] = scale.stretch(scale(values), errors[0, j] or 1)
        front, is_in, logs = self.front, np.zeros(len(table), bool), np.full(len(table), 1e9)

        def gain(deviations: Any, _: float, others: FloatArray, is_due: BoolArray) -> FloatArray:
            nonlocal front, is_in
            front, is_in = front.adding(means[is_due & ~is_in]), is_in | is_due
            own = slopes * (np.transpose(deviations) if deviations else errors)
            # Gains only fall as a batch grows, so only those that could lead are worked out anew.
            is_stale = others > -np.inf
            while is_stale[np.argmax(others + logs)] or (logs[is_stale] == 1e9).any():
                at = np.flatnonzero(is_stale)
                at = at[np.argsort(-(others + logs)[at])[: 4 * _CHUNK]]
                logs[at], is_stale[at] = np.log(front.gains(means[at], own[at]).clip(1e-300)), False
            return others + logs

        return gain
