"""Prediction intervals from held-out errors, each scaled by the size to expect at its row.

This is locally weighted conformal prediction (Lei and others, 2018) on leave-one-out errors.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._models.linear.linear_fit import plotting_positions
from fewlabels._models.scales import Scale

# The log of an error's size is linear in the causes. These penalties hold the slopes of the
# prediction's own causes near zero; a column's is this last figure times the number of columns.
_PENALTIES, _COLUMN_PENALTY = (0.01, 12.0, 12.0, 12.0, 24.0), 30.0
# What one absolute error tells of its log size, and how many sizes it may count for.
_INFORMATION, _LARGEST = 1.5, 5.0
# Few labels show each tail poorly, so the two are drawn this far toward one another.
_SYMMETRY = 0.5
# The errors' shape may change with the prediction, as it does beside a bound. Quantiles are taken
# at these heights, from labels within about this distance, and a little from all the others.
_HEIGHTS, _BANDWIDTH, _FROM_AFAR = np.linspace(0, 1, 6), 0.2, 0.04


@dataclass(frozen=True, eq=False)
class Circumstances:
    """What may foretell the size of some rows' errors.

    Attributes
    ----------
    places : ndarray of shape (n_rows, any)
        Standardised columns.
    deviations : ndarray of shape (n_rows,)
        The model's own standard deviation, up to a common factor.
    """

    predictions: FloatArray
    places: FloatArray
    deviations: FloatArray


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """The distribution of a label around its prediction, on a scale.

    Attributes
    ----------
    knots : ndarray
        Evenly spaced quantiles of the predictions.
    scores, shares, heights : ndarray of shape (n_labels,)
        The held-out errors over their expected sizes, their weights, and how high their
        predictions stand among all, from 0 to 1.
    """

    scale: Scale
    knots: FloatArray
    slopes: FloatArray
    scores: FloatArray
    shares: FloatArray
    heights: FloatArray

    @classmethod
    def of(
        cls,
        labels: FloatArray,
        held_out: Circumstances,
        shares: FloatArray,
        scale: Scale,
        design_effect: float = 1.0,
    ) -> ErrorModel:
        values = scale(held_out.predictions)
        model = cls(scale, np.quantile(values, np.linspace(0, 1, 41)), *[np.empty(0)] * 4)
        errors = (scale(labels) - values) / held_out.deviations
        causes, width = model._causes(values, held_out), held_out.places.shape[1]
        penalties = np.r_[_PENALTIES, np.full(width, _COLUMN_PENALTY * width)] * design_effect
        usual = np.abs(errors).mean() or 1.0
        slopes, log_sizes = _gamma_regression(causes, np.abs(errors) / usual, penalties)
        scores, heights = errors / np.exp(log_sizes), model._heights(values)
        return replace(model, slopes=slopes, scores=scores, shares=shares, heights=heights)

    def intervals(self, rows: Circumstances, level: float) -> FloatArray:
        """Of shape (n_rows, 2), in the labels' own units."""
        values = self.scale(rows.predictions)
        sizes = np.exp(self._causes(values, rows) @ self.slopes) * rows.deviations
        ends, heights = [self._ends(level, at) for at in _HEIGHTS], self._heights(values)
        arms = np.transpose([np.interp(heights, _HEIGHTS, end) for end in np.transpose(ends)])
        return self.scale.back(values[:, None] + sizes[:, None] * arms)

    def _ends(self, level: float, height: float) -> FloatArray:
        nearness = np.exp(-(((self.heights - height) / _BANDWIDTH) ** 2) / 2)
        scores, shares = self.scores, self.shares * (nearness + _FROM_AFAR)
        lower = -_quantile(-scores, shares, (1 + level) / 2)
        upper, middle = (_quantile(scores, shares, p) for p in ((1 + level) / 2, 0.5))
        half = _quantile(np.abs(scores - middle), shares, level)
        ends = (1 - _SYMMETRY) * np.array([lower, upper])
        return ends + _SYMMETRY * np.array([middle - half, middle + half])

    def _ranks(self, values: FloatArray) -> FloatArray:
        """Where many predictions are tied, all of them get the middle of their ranks."""
        knots, firsts, counts = np.unique(self.knots, return_index=True, return_counts=True)
        return np.interp(values, knots, (firsts + counts / 2) / len(self.knots))

    def _heights(self, values: FloatArray) -> FloatArray:
        """Half by rank and half by value, so that a few high predictions stand apart."""
        return (self._ranks(values) + np.interp(values, self.knots[[1, -2]], [0, 1])) / 2

    def _causes(self, values: FloatArray, rows: Circumstances) -> FloatArray:
        waves = np.sqrt(2) * np.cos(np.pi * np.outer(self._ranks(values), [1, 2, 3]))
        scores = np.clip((values - self.knots.mean()) / (self.knots.std() or 1.0), -3, 3)
        return np.c_[np.ones(len(values)), scores, waves, np.clip(rows.places, -2.5, 2.5)]


def _gamma_regression(
    causes: FloatArray, sizes: FloatArray, penalties: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The slopes of the log mean, and each row's log mean as the other rows give it."""
    inverse = np.linalg.inv(_INFORMATION * causes.T @ causes + np.diag(penalties))
    slopes = np.zeros(len(penalties))
    for _ in range(30):
        surprises = np.minimum(sizes * np.exp(-causes @ slopes), _LARGEST) - 1
        slopes += 0.7 * inverse @ (_INFORMATION * surprises @ causes - penalties * slopes)
    hat = np.minimum(_INFORMATION * np.einsum("ij,ij->i", causes @ inverse, causes), 0.5)
    return slopes, causes @ slopes - hat / (1 - hat) * surprises


def _quantile(values: FloatArray, shares: FloatArray, level: float) -> float:
    """Weighted, and past the largest value with Student's tail."""
    values, levels = plotting_positions(values, shares)
    if level <= levels[-1]:
        return float(np.interp(level, levels, values))
    from scipy.special import stdtrit

    last, wanted = stdtrit(max(len(values) - 1, 1), (1 + np.array([levels[-1], level])) / 2)
    return float(values[-1] + abs(values[-1]) * (wanted / last - 1))
