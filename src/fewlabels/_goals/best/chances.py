"""The chance that a row's label will pass a level, from what any model forecasts for it."""

from __future__ import annotations

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._goals.best.criteria import Criterion
from fewlabels._models.options import open_ended
from fewlabels._models.predictors.blend_regression import BlendRegression
from fewlabels._models.predictors.predictor import Forecast, Predictor
from fewlabels._models.predictors.regression import Regression
from fewlabels._models.scales import LINEAR

# The 95% point of Student's distribution with four degrees of freedom.
_REACH = 2.131847
# Both were measured on searches of real tables. See docs/best-rows.md.
_NOVELTY, _OPTIMISM = 0.5, 3.0


def chance_above(
    merit: float, criterion: Criterion, predictor: Predictor, forecast: Forecast
) -> FloatArray:
    """For each row of a forecast with 90% intervals. NaN where the model's error is unknown.

    On the model's own scale, a label is taken to follow the Student's distribution that has the
    row's interval. A record is far out in the tail, where a normal one would be too sure.
    """
    index = criterion.index_in(predictor.target)
    if not isinstance(predictor, Regression):
        chances = np.zeros(len(forecast.values)) if index is None else forecast.values[:, index]
        return chances if criterion.sign > 0 else 1 - chances
    level, values = criterion.sign * merit, forecast.values[:, 0]
    low, high = open_ended(predictor.bounds)
    worst, best = sorted([criterion.sign * low, criterion.sign * high])
    if merit < worst or merit >= best or np.isinf(merit):
        return np.full(len(values), float(merit < best))
    if not np.isfinite(forecast.intervals).all():
        return np.full(len(values), np.nan)
    scale = predictor.main_scale if isinstance(predictor, BlendRegression) else LINEAR
    (lower, upper), middle = scale(forecast.intervals).T, scale(values)
    # A bound may have cut one arm short, and the other then speaks for both.
    is_cut = (forecast.intervals[:, 0] <= low) | (forecast.intervals[:, 1] >= high)
    arms = np.where(is_cut, np.maximum(upper - middle, middle - lower), (upper - lower) / 2)
    gaps = criterion.sign * (np.where(is_cut, middle, (lower + upper) / 2) - scale(np.array(level)))
    return student_below(_REACH * gaps / np.maximum(arms, 1e-12 * np.abs(gaps) + 1e-300))


def chance_of_record(
    merit: float, criterion: Criterion, predictor: Predictor, forecast: Forecast
) -> FloatArray:
    """``chance_above``, for the best merit that has been measured.

    A blend's odds are too high there: its leading rows are those that it overrates most, and real
    labels thin out toward a ceiling that it cannot see.
    """
    chances = chance_above(merit, criterion, predictor, forecast)
    if not isinstance(predictor, BlendRegression):
        return chances
    return chances / (chances + _OPTIMISM * (1 - chances))


def student_below(values: FloatArray) -> FloatArray:
    """The distribution function for four degrees of freedom, which has a closed form.

    >>> student_below(np.array([0.0, _REACH])).round(4)
    array([0.5 , 0.95])
    """
    sines = values / np.hypot(values, 2)
    return (1 + sines) ** 2 * (2 - sines) / 4


def chance_of_any(chances: FloatArray) -> float:
    """That at least one of some leading rows, the likeliest first, comes good.

    Such rows are alike, and share the model's errors, so each further one adds only a part of what
    an independent row would.
    """
    return float(1 - np.prod((1 - chances) ** np.where(np.arange(len(chances)), _NOVELTY, 1)))
