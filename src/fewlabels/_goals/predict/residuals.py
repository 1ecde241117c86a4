"""What the numbers measured so far suggest about the residuals of the rows still open.

Every estimate is shrunk toward the usual assumption. A wrong one costs a little efficiency and
biases nothing, since the weights are solved for afterwards, without the labels.
"""

from __future__ import annotations

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.linalg import squared_norms, weighted_gram
from fewlabels._labels.labels import Labels
from fewlabels._models.linear.linear_fit import LinearFit
from fewlabels._selection.balanced.residual_prior import ResidualPrior
from fewlabels._selection.balanced.weighted_sketch import WeightedSketch

_SPARE_LABELS = 3

# The log of the noise is a line in the prediction and in the log of the leverage. These are
# its slopes without labels, per standard deviation, and the precision of that belief.
_USUAL_SLOPES = np.array([0.0, 0.0, 0.15])
_PRECISIONS = np.diag([0.0, 8.0, 8.0])
_SPREADS = 0.4, 2.5

_MOST_COLUMNS = 200


def residual_prior(targets: list[Labels], pool: WeightedSketch) -> ResidualPrior:
    """Targets count equally."""
    each = (_of_target(pool, labels.values_at(pool.rows[: pool.known])) for labels in targets)
    found = [prior for prior in each if prior is not None]
    if not found:
        return ResidualPrior.none(pool)
    return ResidualPrior(
        np.sqrt(np.mean([prior.spread**2 for prior in found], axis=0)),
        np.sqrt(np.mean([prior.emphasis**2 for prior in found], axis=0)),
        np.vstack([prior.residuals for prior in found]),
    )


def _of_target(pool: WeightedSketch, labels: FloatArray) -> ResidualPrior | None:
    measured, rank = np.flatnonzero(~np.isnan(labels)), pool.vectors.shape[1]
    if len(measured) < rank + _SPARE_LABELS or not np.ptp(labels[measured]):
        return None
    leverage = np.maximum(squared_norms(pool.vectors) / rank, 1e-3)
    vectors, weights = pool.vectors[measured], (leverage[measured] + 1 / 3) ** -0.5
    values = (labels[measured] - labels[measured].mean()) / np.ptp(labels[measured])
    fit = LinearFit(vectors, values, weights)
    fitted, freedom = fit.predict(pool.vectors), np.maximum(1 - fit.hat, 0.01)
    misses = values - fitted[measured]
    # An exact fit leaves only rounding, which says nothing.
    if (typical := np.sqrt(np.mean(misses**2 / freedom))) < 1e-5:
        return None
    residuals = np.full((1, pool.known), np.nan)
    residuals[0, measured] = np.clip(misses / typical, -4, 4)
    causes = np.c_[np.ones(len(fitted)), _scores(fitted, pool), _scores(np.log(leverage), pool)]
    slopes = _noise_slopes(causes[measured], (misses / typical) ** 2 / freedom, freedom)
    spread = np.exp(causes @ (slopes - _USUAL_SLOPES) / 2)
    spread = np.clip(spread / (pool.shares @ spread), *_SPREADS)
    return ResidualPrior(spread, _emphasis(pool, fitted), residuals)


def _scores(values: FloatArray, pool: WeightedSketch) -> FloatArray:
    centred = values - pool.shares @ values
    return np.clip(centred / np.maximum(np.sqrt(pool.shares @ centred**2), 1e-4), -3, 3)


def _noise_slopes(causes: FloatArray, squares: FloatArray, freedom: FloatArray) -> FloatArray:
    """A gamma regression by Fisher scoring, in which one wild label counts only so much."""
    trust, slopes = freedom / 3, np.zeros(len(_USUAL_SLOPES))
    information = weighted_gram(causes, trust) + _PRECISIONS
    for _ in range(30):
        surprise = np.minimum(squares * np.exp(-causes @ slopes), 10) - 1
        pull = causes.T @ (trust * surprise) - _PRECISIONS @ (slopes - _USUAL_SLOPES)
        slopes += np.linalg.solve(information, pull) / 2
    return slopes


def _emphasis(pool: WeightedSketch, fitted: FloatArray) -> FloatArray:
    """Columns with steep slopes tend to be the ones that bend."""
    width = pool.points.shape[1]
    if width > _MOST_COLUMNS:
        return np.ones(width)
    centred = pool.points - pool.shares @ pool.points
    # The ridge shares a slope among columns that say the same.
    covariance = weighted_gram(centred, pool.shares) + 0.2 * np.eye(width)
    squares = np.linalg.solve(covariance, (pool.shares * fitted) @ centred) ** 2 + 1e-12
    return np.sqrt((1 + squares / squares.mean()) / 2)
