"""Importance-weighted active learning: query a row that little importance would flip."""

from math import exp, log1p, sqrt

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._online.kernels import layout as at
from fewlabels._online.kernels.compiling import helper
from fewlabels._online.kernels.losses import loss_slope


@helper
def query_probability(gap: float, k: float, c0: float, c1: float, c2: float) -> float:
    """The probability of Beygelzimer, Hsu, Langford and Zhang (2010), after k rows.

    ``gap`` is the extra average error of the best model that disagrees on this row.
    """
    epsilon = c0 * log1p(k) / k
    if gap <= sqrt(epsilon) + epsilon:
        return 1.0
    a = gap + (c1 - 1) * sqrt(epsilon) + (c2 - 1) * epsilon
    root = (c1 + sqrt(c1 * c1 + 4 * c2 * a)) / (2 * a) if a < 1e300 else 0.0
    return epsilon * root * root


@helper
def step_per_importance(
    model: at.ModelArrays, output: int, where: IntArray, x: FloatArray, margin: float
) -> float:
    """The step a for each unit of importance, were the row to bear the other label."""
    slots, totals, settings = model[0][output], model[1][output], model[2]
    q = 0.0
    if not settings[at.IS_ADAPTIVE]:
        for value in x:
            q += value * value
        return settings[at.RATE] * exp(-settings[at.DECAY] * log1p(totals[at.IMPORTANCE])) * q
    slope, norm = loss_slope(int(settings[at.LOSS_CODE]), margin, -1.0, 0.0), 0.0
    for i in range(len(x)):
        scale = max(slots[where[i], at.SCALE], abs(x[i]))
        unit, ratio = x[i] / scale, slots[where[i], at.SCALE] / scale
        squares = slots[where[i], at.SQUARES] * ratio * ratio + (slope * unit) * (slope * unit)
        q += unit * unit / sqrt(squares) if squares > 0 else 0.0
        norm += unit * unit
    if q == 0:
        return 0.0
    return settings[at.RATE] * sqrt((totals[at.IMPORTANCE] + 1) / (totals[at.NORMS] + norm)) * q
