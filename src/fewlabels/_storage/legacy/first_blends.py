"""Blends of numbers from version 1, which keep the error bars that they were stored with."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._models.accuracy import Accuracy, chi_square_factors
from fewlabels._models.flags import outlying_scores, suspect_labels
from fewlabels._models.linear.linear_fit import LinearFit, size_quantile
from fewlabels._models.posterior import Marginals
from fewlabels._models.problem import Inputs
from fewlabels._storage.legacy.second_models import HalvedBlend, WithSlips
from fewlabels._tables.table import Table

_LEAST_JUDGES = 5
_MOST_EXCESS = 0.95
_USUAL_HALVING_RATIO = 1.15


def unlabelled_shares(shares: FloatArray, pool_size: int, linear: LinearFit | None) -> FloatArray:
    """The share of the unlabelled rows that each label can speak for."""
    others = np.maximum(shares - 1 / pool_size, 1e-3 * shares)
    if linear and linear.informative.mean() > 0.5:
        others = others * linear.informative
    return others / others.sum()


def discounts(count: int, linear: LinearFit | None) -> FloatArray:
    """Leaving out a row that holds a whole direction costs more than any new row will.

    The linear fit shows by how much, since it knows both errors.
    """
    if linear is None or linear.informative.mean() <= 0.5:
        return np.ones(count)
    gain = linear.gain(linear.vectors)
    kept = np.where(linear.informative, 1 - 2 * linear.hat + gain, np.inf)
    return np.minimum(np.abs(1 - linear.hat) * np.sqrt((1 + gain) / kept), 1.0)


class FirstCurve(Accuracy):
    """The error above the floor fades as the root of the number of labels."""

    def _errors(self, n_labels: int) -> tuple[float, float, float]:
        (lower, upper), left = self.factors, self.n_labels / n_labels
        error, quickest = (self.floor + (self.now - self.floor) * left**pace for pace in (0.5, 1))
        return error, quickest * lower * left**0.1, (error + self.now) / 2 * upper


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Labels with their held-out predictions, and the linear fit where one is possible."""

    labels: FloatArray
    held_out: FloatArray
    shares: FloatArray
    halving_ratio: float
    pool_size: int
    linear: LinearFit | None

    @cached_property
    def accuracy(self) -> Accuracy:
        """What halving the labels cost is taken to fade as the root of their number."""
        count, shares, squares = len(self.labels), self._unlabelled_shares, self._errors**2
        now = float(shares @ squares)
        halving_ratio = _USUAL_HALVING_RATIO if np.isnan(self.halving_ratio) else self.halving_ratio
        excess = float(np.clip((halving_ratio - 1) / (2**0.5 - 1), 1 / count, _MOST_EXCESS))
        spread = max(shares**2 @ (squares / now - 1) ** 2 if now else 0.0, 2 * shares @ shares)
        # Neighbours predict each other, so the part of their errors that is not noise counts twice.
        factors = chi_square_factors(2 / float(spread * (1 + excess)))
        return FirstCurve(now, now * (1 - excess), factors, count, None, self.pool_size)

    def half_width(self, level: float) -> float:
        """For a row at which the linear fit, if any, has no variance of its own."""
        sizes, shares = np.abs(self._errors), self._unlabelled_shares
        if self.linear:
            sizes = sizes / np.sqrt(1 + self.linear.gain(self.linear.vectors))
        return size_quantile(sizes[shares > 0], shares[shares > 0], level, len(sizes) - 1)

    def suspects(self) -> list[int]:
        """Labels that neither the model nor the linear fit can explain, the worst first."""
        if self.linear and self.linear.freedom >= _LEAST_JUDGES:
            missed, theirs = np.abs(self.labels - self.held_out), self.labels - self.linear.held_out
            return [i for i in suspect_labels(self.linear) if missed[i] > abs(theirs[i]) / 2]
        rounding = 1e-6 * np.ptp(self.labels)
        return [i for i in outlying_scores(self._errors) if abs(self._errors[i]) > rounding]

    @cached_property
    def _unlabelled_shares(self) -> FloatArray:
        return unlabelled_shares(self.shares, self.pool_size, self.linear)

    @cached_property
    def _errors(self) -> FloatArray:
        return (self.labels - self.held_out) * discounts(len(self.labels), self.linear)


@dataclass(frozen=True, eq=False)
class FirstBlendRegression(WithSlips):
    """Its intervals have one width, but for the linear fit's variance."""

    blend: HalvedBlend

    @property
    def members(self) -> dict[str, float]:
        return self.blend.by_name

    @property
    def held_out(self) -> FloatArray:
        return self.blend.held_out

    @property
    def accuracy(self) -> Accuracy:
        return self._errors.accuracy

    def _outliers(self) -> list[int]:
        return self._errors.suspects()

    def _means(self, inputs: Inputs) -> FloatArray:
        return self.blend.predict(inputs)

    def marginals(self, table: Table, inputs: Inputs) -> Marginals:
        return self._around(table, inputs, self._errors.half_width)

    @cached_property
    def _errors(self) -> HeldOut:
        rows, ratio = self.training, self.blend.halving_ratio
        predicted = self.blend.held_out[:, 0]
        return HeldOut(rows.labels, predicted, rows.shares, ratio, rows.pool_size, self.linear)
