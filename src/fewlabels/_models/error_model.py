"""The one calibration: a label's distribution around its prediction, from held-out errors.

Each error is divided by the size to expect at its row, and new rows get the quantiles of those
scores. This is locally weighted conformal prediction (Lei and others, 2018).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._models.least_squares import weighted_quantiles
from fewlabels._models.options import Scale, winsorised
from fewlabels._models.problem import Inputs

# The errors' shape may change with the prediction, as it does beside a bound. So quantiles are
# taken at these heights, each mostly from the labels nearby.
_HEIGHTS = np.linspace(0, 1, 6)


class ErrorCovariates:
    """The covariates that may foretell the size of some rows' errors.

    Attributes
    ----------
    centers : ndarray of shape (n_rows,)
        The predictions, on the error model's scale.
    places : ndarray of shape (n_rows, any)
        Standardised columns.
    deviations : ndarray of shape (n_rows,)
        The model's own standard deviation, up to a common factor.
    """

    def __init__(self, centers: FloatArray, rows: Inputs, deviations: FloatArray) -> None:
        self.centers, self.deviations = centers, deviations
        # Many columns are left out, since the labels could not tell which matter.
        self.places = rows.points[:, : None if rows.points.shape[1] <= 30 else 0]


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """The distribution of a label around its prediction, on a scale.

    Attributes
    ----------
    knots : ndarray
        Evenly spaced quantiles of the predictions.
    slopes : ndarray
        The log of an error's size is linear in its causes, with these slopes.
    scores, shares, heights : ndarray of shape (n_labels,)
        The held-out errors over their expected sizes, their weights, and how high their
        predictions stand among all, from 0 to 1.
    power : float
        The size also grows with this power of the model's own standard deviation.
    """

    scale: Scale
    knots: FloatArray
    slopes: FloatArray
    scores: FloatArray
    shares: FloatArray
    heights: FloatArray
    power: float = 1.0

    @classmethod
    def of(
        cls,
        labels: FloatArray,
        held_out: ErrorCovariates,
        shares: FloatArray,
        scale: Scale,
        design_effect: float,
    ) -> ErrorModel:
        centers, width = held_out.centers, held_out.places.shape[1]
        knots, none = np.quantile(centers, np.linspace(0, 1, 41)), np.empty(0)
        model = cls(scale, knots, none, none, shares, none)
        errors = (scale(labels) - centers) / held_out.deviations
        # The more columns there are, the less each is expected to matter.
        penalties = np.r_[0.01, 12, 12, 12, 24, np.full(width, 30 * width), 12] * design_effect
        sizes = np.abs(errors) / (np.abs(winsorised(errors)).mean() or 1.0)
        logs = np.log(held_out.deviations)
        causes = np.c_[model._causes(held_out), logs - logs.mean()]
        slopes, log_sizes = _gamma_regression(causes, sizes, penalties)
        slopes[0] -= slopes[-1] * logs.mean()
        scores, heights = errors / np.exp(log_sizes), model._heights(centers)
        return cls(scale, knots, slopes[:-1], scores, shares, heights, 1 + float(slopes[-1]))

    def sizes(self, rows: ErrorCovariates) -> FloatArray:
        """What each row's score is multiplied by."""
        return np.exp(self._causes(rows) @ self.slopes) * rows.deviations**self.power

    def quantiles(
        self, rows: ErrorCovariates, sizes: FloatArray, levels: FloatArray, freedom: float
    ) -> FloatArray:
        """The labels' quantiles. Past the scores that were seen, the tails are Student's."""
        table, sides, inner = [], np.where(levels < 0.5, -1, 1), np.abs(2 * levels - 1)
        for height in _HEIGHTS:
            nearness = np.exp(-(((self.heights - height) / _HEIGHTS[1]) ** 2) / 2)
            shares = self.shares * (nearness + 0.04)
            lower, upper = (
                sign * weighted_quantiles(sign * self.scores, shares, (1 + inner) / 2, freedom)
                for sign in (-1, 1)
            )
            middle = weighted_quantiles(self.scores, shares, np.array([0.5]), freedom)
            half = weighted_quantiles(np.abs(self.scores - middle), shares, inner, freedom)
            # Few labels show each tail poorly, so the two are drawn halfway toward one another.
            table.append((np.where(sides < 0, lower, upper) + middle + sides * half) / 2)
        gaps = np.abs(self._heights(rows.centers)[:, None] - _HEIGHTS) / _HEIGHTS[1]
        scores = np.maximum(1 - gaps, 0) @ table
        return self.scale.back(rows.centers[:, None] + sizes[:, None] * scores)

    def _ranks(self, centers: FloatArray) -> FloatArray:
        """The predictions' ranks. Tied ones all get the middle of theirs."""
        knots, firsts, counts = np.unique(self.knots, return_index=True, return_counts=True)
        return np.interp(centers, knots, (firsts + counts / 2) / len(self.knots))

    def _heights(self, centers: FloatArray) -> FloatArray:
        """Half by rank and half by value, so that a few high predictions stand apart."""
        return (self._ranks(centers) + np.interp(centers, self.knots[[1, -2]], [0, 1])) / 2

    def _causes(self, rows: ErrorCovariates) -> FloatArray:
        waves = np.sqrt(2) * np.cos(np.pi * np.outer(self._ranks(rows.centers), [1, 2, 3]))
        scores = np.clip((rows.centers - self.knots.mean()) / (self.knots.std() or 1.0), -3, 3)
        return np.c_[np.ones(len(scores)), scores, waves, np.clip(rows.places, -2.5, 2.5)]


def _gamma_regression(
    causes: FloatArray, sizes: FloatArray, penalties: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The slopes of the log mean, and each row's log mean as the other rows give it.

    A normal error's size has a gamma shape of about 1.5. One counts for five usual ones at most.
    """
    inverse = np.linalg.inv(1.5 * causes.T @ causes + np.diag(penalties))
    slopes = np.zeros(len(penalties))
    for _ in range(30):
        surprises = np.minimum(sizes * np.exp(-causes @ slopes), 5) - 1
        slopes += 0.7 * inverse @ (1.5 * surprises @ causes - penalties * slopes)
    hat = np.minimum(1.5 * np.einsum("ij,ij->i", causes @ inverse, causes), 0.5)
    return slopes, causes @ slopes - hat / (1 - hat) * surprises
