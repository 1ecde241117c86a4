"""The predictor of numbers for every model but least squares, judged by held-out labels."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray, evenly_spaced
from fewlabels._models.blend import Blend
from fewlabels._models.gaussian_process.covariance import Covariance, Posterior
from fewlabels._models.options import clipped
from fewlabels._models.predictors.predictor import Joint, TrainingSet
from fewlabels._models.predictors.regression import Regression
from fewlabels._models.problem import Inputs
from fewlabels._models.scales import Scale, ScaleName, spans_orders
from fewlabels._models.uncertainty.conformal import Circumstances, ErrorModel
from fewlabels._models.uncertainty.flags import outlying_scores
from fewlabels._models.uncertainty.learning_curve import LearningCurve
from fewlabels._tables.table import Table

# A row's variance takes time as the square of the labels that it allows for.
_MOST_NEIGHBOURS = 300
_MOST_PLACES = 30


@dataclass(frozen=True, eq=False)
class BlendRegression(Regression):
    """A blend with its error bars.

    Attributes
    ----------
    main_scale : Scale
        The one that most of the blend works on.
    covariance : Covariance, optional
        The prior of its leading Gaussian process, which says where the labels are sparse.
    copies : ndarray of shape (n_labels,)
        Labels that were held out together share a number.
    """

    blend: Blend
    main_scale: Scale
    covariance: Covariance | None
    copies: IntArray
    errors: ErrorModel
    curve: LearningCurve

    @property
    def members(self) -> dict[str, float]:
        return self.blend.by_name

    @property
    def scale(self) -> ScaleName:
        return self.main_scale.name

    @property
    def held_out(self) -> FloatArray:
        return clipped(self.blend.held_out, self.bounds)

    @property
    def accuracy(self) -> LearningCurve:
        return self.curve

    def joint(self, inputs: Inputs) -> Joint | None:
        if self.covariance is None:
            return None
        scale, labels = self.main_scale, self.training.labels
        spread = float(scale(labels).std()) or 1.0
        sizes = scale.stretch(scale(self.predict(inputs)[:, 0]), spread / 2) * spread
        # Where labels span orders of magnitude, the few largest would take the whole batch.
        sizes = (
            np.sqrt(sizes * sizes.mean()) if scale.name == "log" and spans_orders(labels) else sizes
        )
        covariance = Posterior(self.covariance, self.training.points).covariance(inputs.points)
        covariance *= sizes
        covariance *= sizes[:, None]
        return Joint(covariance, self.covariance.noise * sizes**2)

    def _means(self, inputs: Inputs) -> FloatArray:
        return self.blend.predict(within_reach(inputs, self.training.points, self.covariance))

    def _outliers(self) -> list[int]:
        misses = np.abs(self.training.labels - self.held_out[:, 0])
        rounding = 1e-6 * np.ptp(self.training.labels)
        return [index for index in outlying_scores(self.errors.scores) if misses[index] > rounding]

    def _intervals(
        self, table: Table, inputs: Inputs, values: FloatArray, level: float
    ) -> FloatArray:
        rows = self._surroundings.of(inputs.points, values[:, 0])
        arms = self.errors.intervals(rows, level) - values
        if self.linear:
            blanks = NormalDist().inv_cdf((1 + level) / 2) ** 2 * self._of_blanks(table)[:, None]
            arms = np.where(blanks > 0, np.sqrt(arms**2 + blanks) * [-1, 1], arms)
        # A narrow interval of a skewed label may lie wholly below its mean.
        return clipped(values + np.clip(arms, [-np.inf, 0], [0, np.inf]), self.bounds)

    @cached_property
    def _surroundings(self) -> Surroundings:
        return Surroundings(self.covariance, self.training, self.copies)


def within_reach(inputs: Inputs, labelled: FloatArray, covariance: Covariance | None) -> Inputs:
    """Stop each skewed column half of its labelled range beyond that range.

    Such a column has values hundreds of times the others, and no straight line holds so far.
    """
    # Columns as many as a spectrum's move together, and stopping a few would tear the row apart.
    if covariance is None or not covariance.terms.frequencies.any():
        return inputs
    skewed = covariance.terms.numbers[covariance.terms.warps[:, 0] > 0]
    low, high = labelled[:, skewed].min(axis=0), labelled[:, skewed].max(axis=0)
    points = inputs.points.copy()
    points[:, skewed] = points[:, skewed].clip(low - (high - low) / 2, high + (high - low) / 2)
    return replace(inputs, points=points)


class Surroundings:
    """Gives rows their circumstances beside the labelled ones."""

    def __init__(self, covariance: Covariance | None, rows: TrainingSet, copies: IntArray) -> None:
        # A labelled row has its own group beside it, which no row of a new group has.
        points, covariance = rows.points, covariance if rows.groups is None else None
        self._points, self._copies = points, copies
        firsts = np.unique(self._copies, return_index=True)[1]
        self._anchors = evenly_spaced(len(firsts), _MOST_NEIGHBOURS)
        self._posterior = covariance and Posterior(covariance, points[firsts[self._anchors]])

    def of(self, points: FloatArray, predictions: FloatArray) -> Circumstances:
        variances = self._posterior.variances(points) if self._posterior else np.ones(len(points))
        places = points if points.shape[1] <= _MOST_PLACES else points[:, :0]
        return Circumstances(predictions, places, np.sqrt(variances))

    def of_labelled(self, held_out: FloatArray) -> Circumstances:
        """Each as if it had no label."""
        rows = self.of(self._points, held_out)
        if self._posterior:
            own = np.isin(self._copies, self._anchors)
            at = self._anchors.searchsorted(self._copies[own])
            rows.deviations[own] = np.sqrt(self._posterior.held_out_variances)[at]
        return rows
