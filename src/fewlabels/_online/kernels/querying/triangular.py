"""Upper triangular factors R of a Gram matrix R'R, built a row at a time by Givens rotations.

They need no ridge, whose size would depend on the units. A column that the earlier ones explain
has a row of zeros.
"""

from math import sqrt

from fewlabels._core.arrays import FloatArray
from fewlabels._online.kernels.compiling import helper, summing_helper
from fewlabels._online.kernels.vectors import add_multiple, inner


@helper
def _turn(upper: FloatArray, lower: FloatArray, cosine: float, sine: float) -> None:
    for m in range(len(lower)):
        above, below = upper[m], lower[m]
        upper[m], lower[m] = cosine * above + sine * below, cosine * below - sine * above


@summing_helper
def rotate_in(
    factor: FloatArray, row: FloatArray, rounding: FloatArray, fits: FloatArray, labels: FloatArray
) -> float:
    """Add a row and any labels, which is left with their residuals. Return 1 - leverage.

    A column opens once the square of what is left of it exceeds its ``rounding``. The labels'
    least-squares weights are R^-1 ``fits``.
    """
    unexplained = 1.0
    for j in range(len(row)):
        if row[j] * row[j] > (0.0 if factor[j, j] else rounding[j]):
            length = sqrt(factor[j, j] * factor[j, j] + row[j] * row[j])
            cosine, sine = factor[j, j] / length, row[j] / length
            unexplained *= cosine * cosine
            _turn(factor[j, j:], row[j:], cosine, sine)
            _turn(fits[j], labels, cosine, sine)
    return unexplained


@summing_helper
def whiten(factor: FloatArray, vector: FloatArray) -> None:
    """Multiply by the inverse of R'."""
    for j in range(len(vector)):
        vector[j] = vector[j] / factor[j, j] if factor[j, j] else 0.0
        add_multiple(vector[j + 1 :], -vector[j], factor[j, j + 1 :])


@helper
def back_substitute(factor: FloatArray, vector: FloatArray, solution: FloatArray) -> None:
    """Solve R ``solution`` = ``vector``."""
    for j in range(len(vector) - 1, -1, -1):
        rest = vector[j] - inner(solution[j + 1 :], factor[j, j + 1 :])
        solution[j] = rest / factor[j, j] if factor[j, j] else 0.0
