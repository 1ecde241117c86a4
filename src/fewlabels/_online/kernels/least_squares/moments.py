"""The weighted means and covariances of some rows, and the ridge fit that follows from them.

A set of ``moments`` is one matrix: the covariances' lower triangle, then a row of means, then a
row with the sums. Column 0 is the label. Unlike sums of products, covariances lose no digits to
a large offset, and cannot overflow under a large importance.
"""

from math import sqrt

from fewlabels._core.arrays import FloatArray
from fewlabels._online.kernels.compiling import helper, summing_helper

MEANS, SUMS = -2, -1
MASS, COUNT = range(2)

# Below this share of a feature's variance, a direction is rounding.
_LEAST_RIDGE = 1e-11


@summing_helper
def add_row(moments: FloatArray, row: FloatArray, gaps: FloatArray, importance: float) -> None:
    """Welford's update."""
    mass = moments[SUMS, MASS] + importance
    share, kept = importance / mass, moments[SUMS, MASS] / mass
    moments[SUMS, MASS] = mass
    moments[SUMS, COUNT] += 1
    for i in range(len(row)):
        gaps[i] = row[i] - moments[MEANS, i]
        moments[MEANS, i] += share * gaps[i]
    for i in range(len(row)):
        gap = share * kept * gaps[i]
        for j in range(i + 1):
            moments[i, j] = kept * moments[i, j] + gap * gaps[j]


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
def inner(first: FloatArray, second: FloatArray) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@helper
def ridge_fit(
    moments: FloatArray, factor: FloatArray, weights: FloatArray, has_intercept: bool
) -> None:
    """Fill ``weights``, with the intercept first, by Cholesky's method.

    The ridge is a share of each feature's variance, so it has no unit. It steadies the fit while
    rows are few, and fades fast because nearly collinear features need it gone.
    """
    width, means = len(weights), moments[MEANS]
    crowding = (width - 1) / moments[SUMS, COUNT]
    ridge = max(crowding * crowding * crowding, _LEAST_RIDGE)
    uncentred = 0.0 if has_intercept else 1.0
    for i in range(1, width):
        own = factor[i]
        for j in range(1, i + 1):
            entry = moments[i, j] + uncentred * means[i] * means[j]
            rest = entry - inner(own[1:j], factor[j, 1:j])
            # The diagonal holds reciprocals, and zero for a constant feature.
            if j < i:
                own[j] = rest * factor[j, j]
            else:
                own[i] = 1 / sqrt(max(rest, 0.0) + ridge * entry) if entry > 1e-290 else 0.0
        entry = moments[i, 0] + uncentred * means[i] * means[0]
        weights[i] = (entry - inner(own[1:i], weights[1:i])) * own[i]
    for i in range(width - 1, 0, -1):
        weights[i] *= factor[i, i]
        for j in range(1, i):
            weights[j] -= weights[i] * factor[i, j]
    weights[0] = means[0] - inner(weights[1:], means[1:width]) if has_intercept else 0.0
