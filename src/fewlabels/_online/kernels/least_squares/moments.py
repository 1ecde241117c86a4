"""The weighted means and covariances of some rows, and the ridge fit that follows from them.

A set of ``moments`` is one matrix: the covariances' lower triangle, then a row of means, then a
row with the sums. Column 0 is the label. Unlike sums of products, covariances lose no digits to
a large offset, and cannot overflow under a large importance.
"""

from math import sqrt

from fewlabels._core.arrays import FloatArray
from fewlabels._online.kernels.compiling import apart, helper, summing_helper
from fewlabels._online.kernels.machine import TILE, add_tile
from fewlabels._online.kernels.vectors import add_multiple, inner

MEANS, SUMS = -2, -1
MASS, COUNT = range(2)

# Below this share of a feature's variance, a direction is rounding.
_LEAST_RIDGE = 1e-11

# A smaller ridge is not worth a second fit to check it.
_SLIGHT_RIDGE = 1e-8


# As a summing helper, its divisions would be moved into the inner loops.
@apart
def add_rows(moments: FloatArray, rows: FloatArray, importances: FloatArray, width: int) -> None:
    """Add the first ``rows``, one for each importance, and spoil them and the two rows after.

    Both matrices have room for whole tiles. About the new mean, the rows that were there before
    count as their covariances and one more row, so nothing is ever subtracted from a variance.
    """
    count, means, mass = len(importances), moments[MEANS, :width], moments[SUMS, MASS]
    for importance in importances:
        mass += importance
    kept, moves = moments[SUMS, MASS] / mass, rows[count + 1, :width]
    moves[:], rows[count] = 0.0, 0.0
    for j in range(width):
        rows[count, j] = means[j] = means[j] if kept else rows[0, j]
    for r in range(count):
        row, share = rows[r], importances[r] / mass
        for j in range(width):
            moves[j] += share * (row[j] - means[j])
    add_multiple(means, 1.0, moves)
    for r in range(count + 1):
        row, root = rows[r], sqrt(importances[r] / mass if r < count else kept)
        for j in range(width):
            row[j] = root * (row[j] - means[j])
    for top in range(0, width, TILE):
        for left in range(0, top + 1, TILE):
            add_tile(moments, rows, top, left, count + 1, kept)
    moments[SUMS, MASS] = mass
    moments[SUMS, COUNT] += count


@helper
def pool(first: FloatArray, second: FloatArray, both: FloatArray, width: int) -> None:
    """Chan's update. ``both`` may be ``first``."""
    mass = first[SUMS, MASS] + second[SUMS, MASS]
    kept, share = first[SUMS, MASS] / mass, second[SUMS, MASS] / mass
    for i in range(width):
        gap = kept * share * (second[MEANS, i] - first[MEANS, i])
        for j in range(i + 1):
            between = gap * (second[MEANS, j] - first[MEANS, j])
            both[i, j] = kept * first[i, j] + share * second[i, j] + between
    for i in range(width):
        gap = second[MEANS, i] - first[MEANS, i]
        both[MEANS, i] = first[MEANS, i] + share * gap if kept else second[MEANS, i]
    both[SUMS, MASS], both[SUMS, COUNT] = mass, first[SUMS, COUNT] + second[SUMS, COUNT]


@helper
def clear(moments: FloatArray, width: int) -> None:
    for i in range(len(moments)):
        for j in range(width):
            moments[i, j] = 0.0
    moments[SUMS, COUNT] = 0.0


@helper
def keep_columns(moments: FloatArray, columns: FloatArray) -> None:
    """Move some columns, given in rising order, to the front."""
    for i in range(len(columns)):
        moments[MEANS, i] = moments[MEANS, int(columns[i])]
        for j in range(i + 1):
            moments[i, j] = moments[int(columns[i]), int(columns[j])]


@summing_helper
def _solve(
    moments: FloatArray, factor: FloatArray, weights: FloatArray, has_intercept: bool, ridge: float
) -> tuple[float, float]:
    """By Cholesky's method. Return the mean squared residual, and the weights' squared size."""
    width, means, uncentred = len(weights), moments[MEANS], 0.0 if has_intercept else 1.0
    # A column at a time, since its entries do not wait for one another.
    for j in range(1, width):
        own, mean = factor[j, 1:j], uncentred * means[j]
        entry = moments[j, j] + mean * means[j]
        rest = max(entry - inner(own, own), 0.0)
        # The diagonal holds reciprocals, and zero for a constant feature.
        inverse = factor[j, j] = 1 / sqrt(rest + ridge * entry) if entry > 1e-290 else 0.0
        for i in range(j + 1, width):
            factor[i, j] = (moments[i, j] + mean * means[i] - inner(own, factor[i, 1:])) * inverse
        weights[j] = (moments[j, 0] + mean * means[0] - inner(own, weights[1:])) * inverse
    residual = moments[0, 0] + uncentred * means[0] * means[0] - inner(weights[1:], weights[1:])
    size = 0.0
    for i in range(width - 1, 0, -1):
        weights[i] *= factor[i, i]
        size += weights[i] * (moments[i, i] + uncentred * means[i] * means[i]) * weights[i]
        add_multiple(weights[1:i], -weights[i], factor[i, 1:])
    weights[0] = means[0] - inner(weights[1:], means[1:]) if has_intercept else 0.0
    return max(residual - ridge * size, 0.0), size


@helper
def plain_fit(
    moments: FloatArray, factor: FloatArray, weights: FloatArray, has_intercept: bool
) -> tuple[float, float]:
    """Fill ``weights``, with the intercept first. Return their loss and their squared size."""
    return _solve(moments, factor, weights, has_intercept, _LEAST_RIDGE)


@helper
def ridge_fit(
    moments: FloatArray, factor: FloatArray, weights: FloatArray, has_intercept: bool
) -> None:
    """As ``plain_fit``, with a ridge that is a share of each feature's variance, so has no unit.

    It steadies the fit while rows are few, and fades fast. If it clearly hides a signal, as between
    nearly collinear features, the smaller one of Hoerl, Kennard and Baldwin (1975) takes its place.
    """
    width, count = len(weights), moments[SUMS, COUNT]
    crowding = (width - 1) / count
    ridge = max(crowding * crowding * crowding, _LEAST_RIDGE)
    least = size = 0.0
    if ridge > _SLIGHT_RIDGE and 2 * width <= count:
        least, size = plain_fit(moments, factor, weights, has_intercept)
    residual, _ = _solve(moments, factor, weights, has_intercept, ridge)
    # Noise alone explains this much of the labels.
    chance = least * (width - 1) / (count - width)
    if size and residual - least > 2 * chance and chance < ridge * size:
        _solve(moments, factor, weights, has_intercept, max(chance / size, _LEAST_RIDGE))


@helper
def loss_of(moments: FloatArray, weights: FloatArray) -> float:
    """The mean squared error of a fit on these rows."""
    means = moments[MEANS]
    bias = means[0] - weights[0] - inner(weights[1:], means[1:])
    loss = moments[0, 0] + bias * bias
    for i in range(1, len(weights)):
        others = inner(weights[1:i], moments[i, 1:]) - moments[i, 0]
        loss += weights[i] * (2 * others + weights[i] * moments[i, i])
    return loss
