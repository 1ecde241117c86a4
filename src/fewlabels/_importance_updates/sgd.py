"""Stochastic gradient descent over a batch of rows, with progressive validation."""

from __future__ import annotations

from math import isfinite, isnan

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._importance_updates import layout as at
from fewlabels._importance_updates.compiling import helper, kernel, prefetch, summing_helper
from fewlabels._importance_updates.losses import LOGISTIC, LONGEST_STEP, invariant_step, loss_value
from fewlabels._importance_updates.updates import (
    current_weight,
    dot,
    integrated_rate,
    is_penalised,
    learn_row,
)

# Smaller values count as zero, since their weights could overflow.
_TINY = 1e-140

_AHEAD = 512  # values


@helper
def fetch_ahead(values: FloatArray | IntArray, start: int, end: int) -> None:
    """The processor's own fetching stops at each page, and a large array would keep it waiting."""
    for position in range(start + _AHEAD, end + _AHEAD, 8):
        prefetch(values, position)


@helper
def gather(model: at.ModelArrays, rows: at.RowArrays, row: int) -> int:
    """Copy a row's nonzero values and the intercept's 1 to the workspace, and count them.

    Dense rows have no ``features``. One routine for both forms halves the time to compile.
    """
    slots, _, settings = model
    starts, features, values, _, where, scratch = rows
    count, start, x = 0, starts[row], scratch[0]
    fetch_ahead(values, start, starts[row + 1])
    fetch_ahead(features, start, starts[row + 1])
    is_dense = len(features) == 0
    own, places = values[start : starts[row + 1]], features[start : starts[row + 1]]
    following = features[starts[row + 1] : starts[min(row + 2, len(starts) - 1)]]
    if not are_equal(following, places):
        # Hashed weights lie far apart. The next row's arrive while this one is learned.
        # A feature's slots may lie across two cache lines.
        for feature in following:
            prefetch(slots[0, feature], at.WEIGHT)
            prefetch(slots[0, feature], at.UNCONFIRMED)
    for i in range(len(own)):
        where[i], x[i] = i if is_dense else places[i], own[i]
        count += abs(own[i]) >= _TINY
    # That loop copies several values at a time, and is enough for a row with no zero.
    if count < len(own):
        count = 0
        for i in range(len(own)):
            where[count], x[count] = where[i], x[i]
            count += abs(own[i]) >= _TINY
    if settings[at.HAS_INTERCEPT]:
        where[count], x[count] = slots.shape[1] - 1, 1.0
        count += 1
    return count


@helper
def score_of(
    slots: FloatArray, clock: float, settings: FloatArray, where: IntArray, x: FloatArray
) -> float:
    """Predicting writes nothing, so it cannot change even the rounding of later steps."""
    if not is_penalised(settings):
        return dot(slots, where, x)
    total = 0.0
    for i in range(len(x)):
        total += current_weight(slots, where[i], clock, settings) * x[i]
    return total


@helper
def label_for(output: int, n_outputs: int, label: float) -> float:
    return label if n_outputs == 1 else 1.0 if label == output else -1.0


@helper
def validate(
    tally: FloatArray, settings: FloatArray, scores: FloatArray, label: float, importance: float
) -> None:
    """Add a row's scores, from before it was learned, to the tally."""
    tally[at.ROWS] += 1
    if importance == 0 or isnan(label):
        return
    tally[at.LABELS] += 1
    tally[at.MASS] += importance
    loss, best = int(settings[at.LOSS_CODE]), 0
    for k in range(len(scores)):
        best = k if scores[k] > scores[best] else best
        y = label_for(k, len(scores), label)
        tally[at.LOSS] += importance * loss_value(loss, scores[k], y, settings[at.TAU])
    if loss >= LOGISTIC:
        is_right = best == label if len(scores) > 1 else (scores[0] > 0) == (label > 0)
        tally[at.MISTAKES] += importance * (not is_right)
    else:
        # Welford's update, for the error that predicting the mean would have.
        gap = label - tally[at.LABEL_MEAN]
        tally[at.LABEL_MEAN] += gap * (importance / tally[at.MASS])
        tally[at.LABEL_SPREAD] += importance * gap * (label - tally[at.LABEL_MEAN])


@kernel
def learn_rows(
    model: at.ModelArrays,
    rows: at.RowArrays,
    labels: FloatArray,
    importances: FloatArray,
    tally: FloatArray,
    scores: FloatArray,
    spike: float,
) -> None:
    """Fill ``scores`` with each row's scores from before learning it.

    A label is NaN for none, -1 or 1 for two classes, and the class's position for more.
    """
    slots, totals, settings = model
    _, _, _, offsets, where, scratch = rows
    n_outputs = len(slots)
    for row in range(len(labels)):
        count = gather(model, rows, row)
        used, x = where[:count], scratch[0, :count]
        label, importance, offset = labels[row], importances[row], offsets[row]
        learns = importance > 0 and not isnan(label)
        for k in range(n_outputs):
            score = offset + score_of(slots[k], totals[k, at.CLOCK], settings, used, x)
            scores[row, k] = score
            if learns:
                y = label_for(k, n_outputs, label)
                tally[at.OVERFLOWS] += not learn_row(
                    slots[k], totals[k], settings, used, x, scratch,
                    score, offset, y, importance, settings[at.RATE], spike,
                )  # fmt: skip
        validate(tally, settings, scores[row], label, importance)


@kernel
def validate_rows(
    tally: FloatArray,
    settings: FloatArray,
    scores: FloatArray,
    labels: FloatArray,
    importances: FloatArray,
) -> None:
    for row in range(len(labels)):
        validate(tally, settings, scores[row], labels[row], importances[row])


@kernel
def replace_by_losses(scores: FloatArray, labels: FloatArray, settings: FloatArray) -> None:
    for row in range(len(scores)):
        loss = int(settings[at.LOSS_CODE])
        scores[row] = loss_value(loss, scores[row], labels[row], settings[at.TAU])


@kernel
def shrunk_weights(
    slots: FloatArray, clock: float, settings: FloatArray, weights: FloatArray
) -> None:
    """One output's weights, with the penalties that are still due."""
    for feature in range(len(slots)):
        weights[feature] = current_weight(slots, feature, clock, settings)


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
    """Learn as ``learn_rows`` does, on dense rows, with each output's weights side by side.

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


@summing_helper
def inner(first: FloatArray, second: FloatArray) -> float:
    """The inner product. ``second`` may be the longer."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@helper
def are_equal(first: IntArray, second: IntArray) -> bool:
    if len(first) != len(second) or (len(first) and first[-1] != second[-1]):
        return False
    differences = 0
    for i in range(len(first)):
        differences |= first[i] ^ second[i]
    return not differences


@helper
def add_multiple(total: FloatArray, multiple: float, vector: FloatArray) -> None:
    for i in range(len(total)):
        total[i] += multiple * vector[i]
