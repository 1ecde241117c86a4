"""Calibrate class probabilities, and estimate the share of the pool that is misclassified."""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import betaincinv, log_softmax

from fewlabels._core.arrays import FloatArray
from fewlabels._models.accuracy import LEVEL, Estimate
from fewlabels._models.logistic import WEIGHT_POWER
from fewlabels._models.problem import Problem

# No member is sure: trees give exact zeros, and so does an estimator without probabilities.
_LEAST_CHANCE = 1e-3
_SHARPNESS_DEVIATION = 0.3

_LABELS_PER_BAND = 20
_MOST_BANDS = 10

# In a band, the model's own view of its mistakes counts as this many labels.
_PRIOR_LABELS = 3


def sharpened(chances: FloatArray, sharpness: float) -> FloatArray:
    """Raise the probabilities to a power, and scale them to sum to 1."""
    return np.exp(_log_sharpened(chances, sharpness))


def best_sharpness(problem: Problem, held_out: FloatArray) -> float:
    """The power with the least held-out log loss, drawn toward 1."""
    weights = problem.tempered(WEIGHT_POWER)

    def loss(log_power: float) -> float:
        scores = (_log_sharpened(held_out, np.exp(log_power)) * problem.targets).sum(axis=1)
        return float((log_power / _SHARPNESS_DEVIATION) ** 2 / 2 - weights @ scores)

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 2), method="bounded").x))


def error_rate(problem: Problem, held_out: FloatArray, pool: FloatArray) -> Estimate:
    """From the probabilities of held-out labels, and of a sample of unlabelled rows.

    Batches aimed at the boundary hold far more mistakes than the pool does. So rows are
    banded by the model's doubt, labels correct that doubt band by band, and each band
    counts for its share of the pool.
    """
    wrong = held_out.argmax(axis=1) != problem.targets.argmax(axis=1)
    doubts, pool_doubts = 1 - held_out.max(axis=1), 1 - pool.max(axis=1)
    count = min(max(len(wrong) // _LABELS_PER_BAND, 1), _MOST_BANDS)
    edges = np.quantile(doubts, np.arange(1, count) / count)
    bands, pool_bands = np.searchsorted(edges, doubts), np.searchsorted(edges, pool_doubts)
    rate = variance = 0.0
    for band in np.unique(pool_bands):
        own, share = bands == band, np.mean(pool_bands == band)
        weights = problem.shares[own] / (problem.shares[own].sum() or 1.0)
        labels = 1 / (weights @ weights) if own.any() else 0.0
        surprise = weights @ (wrong[own] - doubts[own]) * labels / (labels + _PRIOR_LABELS)
        expected = pool_doubts[pool_bands == band].mean()
        chance = np.clip(
            expected + surprise, expected * _PRIOR_LABELS / (labels + _PRIOR_LABELS), 1
        )
        rate += share * chance
        # A band in which no mistake was seen may still hold some.
        cautious = min(chance + 0.25 / (labels + 1), 0.5)
        variance += share**2 * cautious * (1 - cautious) / (labels + 1)
    rate = float(np.clip(rate, 1e-9, 1 - 1e-9))
    size = rate * (1 - rate) / variance
    tails = (1 - LEVEL) / 2, (1 + LEVEL) / 2
    lower, upper = betaincinv(rate * size + 0.5, (1 - rate) * size + 0.5, tails)
    upper = min(upper, rate + 3 * np.sqrt(variance))
    return Estimate(rate, min(float(lower), rate), max(float(upper), rate))


def _log_sharpened(chances: FloatArray, sharpness: float) -> FloatArray:
    floor = _LEAST_CHANCE / chances.shape[1]
    return log_softmax(sharpness * np.log(np.maximum(chances, 0) + floor), axis=1)
