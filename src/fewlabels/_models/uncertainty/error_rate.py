"""Calibrate class probabilities, and estimate the share of the pool that is misclassified."""

from __future__ import annotations

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.groups import design_effect
from fewlabels._core.linalg import log_softmax
from fewlabels._models.blend import Blend
from fewlabels._models.problem import Problem
from fewlabels._models.uncertainty.accuracy import LEVEL, Estimate

# No member is sure: trees give exact zeros, and so does an estimator without probabilities.
_LEAST_CHANCE = 1e-3

# Of the power's logarithm. It takes less proof to make a model less sure than to make it surer.
_BLUNTING_DEVIATION, _SHARPENING_DEVIATION = 1.0, 0.3

# The model's own view of its error counts for as much as this many mistakes seen.
_PRIOR_MISTAKES = 5


def sharpened(chances: FloatArray, sharpness: float) -> FloatArray:
    """Raise the probabilities to a power, and scale them to sum to 1."""
    return np.exp(_log_sharpened(chances, sharpness))


def best_sharpness(problem: Problem, held_out: FloatArray) -> float:
    """The power with the least held-out log loss, drawn toward 1."""
    from scipy.optimize import minimize_scalar

    def loss(log_power: float) -> float:
        scores = _log_sharpened(held_out, np.exp(log_power)) * problem.targets
        deviation = _SHARPENING_DEVIATION if log_power > 0 else _BLUNTING_DEVIATION
        return float((log_power / deviation) ** 2 / 2 - scores.sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 2), method="bounded").x))


def error_rate(problem: Problem, blend: Blend, pool: FloatArray, sharpness: float) -> Estimate:
    """Over the unlabelled rows. ``pool`` holds the blend's probabilities for the pool's sample.

    Batches aimed at the boundary hold far more mistakes than the pool does. So the rate is the
    model's mean doubt, times the mistakes that held-out labels show for each one expected.
    """
    from scipy.special import betaincinv

    # A surprising label draws later ones to it, which hides confident mistakes. Labels are
    # therefore trusted to make the model less sure, but not surer.
    doubts, pool_doubts, own_doubts = (
        1 - sharpened(chances, min(sharpness, 1)).max(axis=1)
        for chances in (blend.held_out, pool, blend.predict(problem.inputs))
    )
    doubt = doubts.mean()
    if others := problem.pool_size - len(problem):
        doubt = (problem.pool_size * pool_doubts.mean() - own_doubts.sum()) / others
        doubt = np.clip(doubt, pool_doubts.min(), pool_doubts.max())
    wrong = blend.held_out.argmax(axis=1) != problem.targets.argmax(axis=1)
    # Unequal weights are worth this many equal ones.
    count = 1 / (problem.shares @ problem.shares)
    count /= design_effect(wrong - wrong.mean(), problem.groups)
    found, expected = (count * problem.shares @ each + _PRIOR_MISTAKES for each in (wrong, doubts))
    rate = min(float(doubt * found / expected), 1.0)
    tails = (1 - LEVEL) / 2, (1 + LEVEL) / 2
    lower, upper = betaincinv(rate * count + 0.5, (1 - rate) * count + 0.5, tails).tolist()
    return Estimate(rate, lower if rate * count > 1 else 0.0, max(upper, rate))


def _log_sharpened(chances: FloatArray, sharpness: float) -> FloatArray:
    floor = _LEAST_CHANCE / chances.shape[1]
    return log_softmax(sharpness * np.log(np.maximum(chances, 0) + floor))
