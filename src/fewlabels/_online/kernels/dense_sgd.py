"""The plain rule without penalties, on dense rows, where vector instructions triple its speed."""

from math import isfinite, isnan

from fewlabels._core.arrays import FloatArray
from fewlabels._online.kernels import layout as at
from fewlabels._online.kernels.compiling import kernel, summing_helper
from fewlabels._online.kernels.losses import LONGEST_STEP, invariant_step
from fewlabels._online.kernels.sparse_sgd import fetch_ahead, label_for, validate
from fewlabels._online.kernels.updates import integrated_rate


@summing_helper
def _products(weights: FloatArray, x: FloatArray) -> tuple[float, float]:
    score = square = 0.0
    for i in range(len(x)):
        score += weights[i] * x[i]
        square += x[i] * x[i]
    return score, square


@kernel
def learn_dense_rows(
    model: at.ModelArrays,
    rows: at.RowArrays,
    labels: FloatArray,
    importances: FloatArray,
    tally: FloatArray,
    scores: FloatArray,
) -> float:
    """As ``sparse_sgd.learn_rows``, with each output's weights side by side for slots.

    Return the sum of the values' squares, by which unchecked rows can be judged afterwards.
    """
    squares = 0.0
    weights, totals, settings = model
    starts, _, values, offsets, _, _ = rows
    loss, constant = int(settings[at.LOSS_CODE]), settings[at.HAS_INTERCEPT]
    for row in range(len(labels)):
        x, label, importance = values[starts[row] : starts[row + 1]], labels[row], importances[row]
        fetch_ahead(values, starts[row], starts[row + 1])
        for k in range(len(weights)):
            own = weights[k]
            score, q = _products(own, x)
            score, q = score + constant * own[len(x)] + offsets[row], q + constant
            scores[row, k], squares = score, squares + q
            if importance == 0 or isnan(label):
                continue
            time = integrated_rate(totals[k, at.IMPORTANCE], importance, settings[at.DECAY])
            totals[k, at.IMPORTANCE] += importance
            a = min(time * settings[at.RATE] * q, LONGEST_STEP)
            y = label_for(k, len(weights), label)
            step = invariant_step(loss, score, y, a, settings[at.TAU]) / q if a > 0 else 0.0
            if not isfinite(step):
                tally[at.OVERFLOWS] += 1
                continue
            for i in range(len(x)):
                own[i] += step * x[i]
            own[len(x)] += step * constant
        validate(tally, settings, scores[row], label, importance)
    return squares
