"""Other ways to learn with importances, for comparison with the invariant update.

Each takes CSR rows that include any constant, labels of -1 and 1, whole importances, a loss and
a rate that decays as the plain rule's does. Each returns the weights.
"""

import numba
import numpy as np

from fewlabels._importance_updates.losses import (
    HINGE,
    LOGISTIC,
    SQUARED,
    invariant_step,
    loss_slope,
)
from fewlabels._importance_updates.updates import integrated_rate

LOSSES = {"logistic": LOGISTIC, "hinge": HINGE, "squared": SQUARED}
ENSEMBLE = 25


@numba.njit
def implicit_step(loss, p, y, a):
    """Solve step = -a * slope(p + step): the slope is taken where the step ends."""
    if loss == SQUARED:
        return (y - p) * a / (1 + a)
    if loss == HINGE:
        return invariant_step(loss, p, y, a, 0.0)
    low, high = 0.0, a * abs(loss_slope(loss, p, y, 0.0))
    while high - low > 1e-9 * high:
        middle = (low + high) / 2
        if middle < a * abs(loss_slope(loss, p + y * middle, y, 0.0)):
            low = middle
        else:
            high = middle
    return y * high


@numba.njit
def descend(weights, starts, features, values, labels, order, importances, loss, rate, implicit):
    seen = 0.0
    for row, importance in zip(order, importances):  # noqa: B905 (numba's zip has no strict)
        p = q = 0.0
        for at in range(starts[row], starts[row + 1]):
            p += weights[features[at]] * values[at]
            q += values[at] ** 2
        time = rate * integrated_rate(seen, importance, 0.5)
        seen += importance
        if implicit:
            step = implicit_step(loss, p, labels[row], time * q) / q
        else:
            step = -time * loss_slope(loss, p, labels[row], 0.0)
        for at in range(starts[row], starts[row + 1]):
            weights[features[at]] += step * values[at]


def learned(rows, labels, order, importances, loss, rate, implicit=False):
    weights = np.zeros(rows.shape[1])
    sparse = rows.indptr, rows.indices, rows.data
    descend(weights, *sparse, labels, order, importances, LOSSES[loss], rate, implicit)
    return weights


def gradient_times_weight(rows, labels, importances, loss, rate):
    return learned(rows, labels, np.arange(len(labels)), importances, loss, rate)


def implicit(rows, labels, importances, loss, rate):
    return learned(rows, labels, np.arange(len(labels)), importances, loss, rate, implicit=True)


def one_pass_a_unit(rows, labels, importances, loss, rate):
    """Pass i takes an ordinary step on each row whose importance is over i."""
    counts = importances.astype(int)
    copies = np.repeat(np.arange(len(labels)), counts)
    passes = np.arange(len(copies)) - np.repeat(np.cumsum(counts) - counts, counts)
    order = copies[np.argsort(passes, kind="stable")]
    return learned(rows, labels, order, np.ones(len(order)), loss, rate)


def rejection(rows, labels, importances, loss, rate, seed=0):
    """Keep each row with probability importance / the largest, and drop the importances."""
    draws = np.random.default_rng(seed).random(len(labels))
    order = np.flatnonzero(draws < importances / importances.max())
    return learned(rows, labels, order, np.ones(len(order)), loss, rate)


def rejection_ensemble(*arguments):
    return np.mean([rejection(*arguments, seed=seed) for seed in range(ENSEMBLE)], axis=0)
