"""The labelled rows as a mean needs them: their values, held-out errors and weights."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._labels.labels import Labels
from fewlabels._models.linear.span import evenly_spaced
from fewlabels._models.predictor import Predictor
from fewlabels._pools.excerpt import Excerpt
from fewlabels._selection.balanced.calibration import weights_for_means

_MOST_JOINED, _SAMPLE_ROWS = 1000, 800
# The process is not trusted to more than halve an interval.
_LEAST_EFFECT = 0.25


@dataclass(frozen=True, eq=False)
class Tally:
    """One entry for each labelled row, with its replicates averaged.

    Attributes
    ----------
    values, expected : ndarray of shape (n_rows, n_outputs)
        The labels, and what the other labels predict for them. NaN where those cannot.
    gaps : ndarray of shape (n_rows,)
        How far beyond a limit the model puts its value.
    weights : ndarray of shape (n_rows,)
        In proportion to the unlabelled rows that each stands for.
    clusters : ndarray of shape (n_rows,)
        Rows that were drawn together share a number.
    design_effect : float
        The variance of the mean, over what independent errors would give it.
    """

    rows: IntArray
    values: FloatArray
    expected: FloatArray
    is_limit: BoolArray
    gaps: FloatArray
    weights: FloatArray
    clusters: IntArray
    design_effect: float

    @classmethod
    def of(
        cls, predictor: Predictor, weights: FloatArray, labelled: Excerpt, limits: Labels
    ) -> Tally:
        """A label that the model left out as a slip counts here: it may be the one big case."""
        training = predictor.training
        slips = [each for each in predictor.suspects if not each.is_used]
        rows = np.array([*training.rows, *(each.row for each in slips)])
        values = np.vstack([predictor.target.outputs(training.labels), *([s.label] for s in slips)])
        expected = np.vstack([predictor.held_out, *([each.expected] for each in slips)])
        at = labelled.rows.searchsorted(rows)
        values, expected = (
            np.transpose([np.bincount(at, column) / np.bincount(at) for column in each.T])
            for each in (values, expected)
        )
        weights = weights_for_means(labelled, weights)
        effect = _design_effect(predictor, labelled, weights)
        clusters = labelled.rows if labelled.groups is None else labelled.groups
        is_limit, gaps = np.isin(labelled.rows, limits.rows), np.zeros(len(weights))
        gaps[is_limit] = np.abs(values[is_limit, 0] - limits.values_at(labelled.rows[is_limit]))
        return cls(labelled.rows, values, expected, is_limit, gaps, weights, clusters, effect)

    @cached_property
    def errors(self) -> FloatArray:
        """Zero where the other labels cannot predict a row."""
        return np.nan_to_num(self.values - self.expected)

    @cached_property
    def concentration(self) -> float:
        """One over the number of errors that matter to their sum of squares."""
        squares = (self.errors / (np.abs(self.errors).max() or 1.0)) ** 2
        return float(np.sum(squares**2) / (squares.sum() ** 2 or 1.0))

    def take(self, at: IntArray) -> Tally:
        arrays = (each.name for each in fields(self) if each.name != "design_effect")
        return replace(self, **{name: getattr(self, name)[at] for name in arrays})


def _design_effect(predictor: Predictor, labelled: Excerpt, weights: FloatArray) -> float:
    """A held-out error is noise plus a miss of the model, and a balanced sample cancels misses.

    A Gaussian process says how far: its variance of the mean, over that of held-out errors.
    """
    count, n_others = len(weights), labelled.pool_size - len(weights)
    if count > _MOST_JOINED or n_others <= 0 or labelled.groups is not None:
        return 1.0
    sample = labelled.sample.take(evenly_spaced(len(labelled.sample), _SAMPLE_ROWS))
    if (joint := predictor.joint(predictor.inputs(labelled.table.stacked_on(sample)))) is None:
        return 1.0
    noises, posterior = joint.noises, joint.covariance
    unexplained = np.maximum(1 - posterior.diagonal()[:count] / noises[:count], 1e-6)
    shares = weights / weights.sum()
    independent = (shares**2 + shares / n_others) @ (noises[:count] / unexplained)
    pairs, size = posterior[count:, count:], len(sample)
    # Each sampled row is its own twin, which the pool's rows are not.
    shared = (pairs.sum() - pairs.trace()) / max(size * (size - 1), 1)
    own = np.mean(pairs.diagonal() + noises[count:]) / n_others
    return max(float((max(shared, 0) + own) / independent), _LEAST_EFFECT)
