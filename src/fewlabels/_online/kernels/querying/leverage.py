"""How unusual a row is among all those before it (Cohen, Musco and Pachocki, 2016)."""

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._online.kernels.compiling import helper
from fewlabels._online.kernels.querying.triangular import rotate_in

# Each feature's place in the factor (from 1, or 0 for none), its squared norm, and the factor,
# whose last two rows are workspace.
LeverageArrays = tuple[IntArray, FloatArray, FloatArray]

# What is left of a column after the others, below this share of its size, is rounding.
_ROUNDING = 1e-9


@helper
def give_places(where: IntArray, state: LeverageArrays, n_exact: int) -> int:
    """Give new features a place while there is room, and return how many have one."""
    places, _, factor = state
    for i in range(len(where) - 1, -1, -1):
        if not places[where[i]] and n_exact < factor.shape[1]:
            n_exact += 1
            places[where[i]] = n_exact
    return n_exact


@helper
def leverage(where: IntArray, x: FloatArray, state: LeverageArrays, n_exact: int) -> float:
    """Add a row to A, the sum of x x' so far, and return x' A^-1 x.

    Features without a place count by A's diagonal.
    """
    places, norms, factor = state
    row, rounding = factor[-1, :n_exact], factor[-2]
    row[:] = 0.0
    diagonal = 0.0
    for i in range(len(x) - 1, -1, -1):
        feature, place = where[i], places[where[i]]
        norms[feature] += x[i] * x[i]
        if place:
            row[place - 1], rounding[place - 1] = x[i], _ROUNDING**2 * norms[feature]
        else:
            diagonal += x[i] * x[i] / norms[feature]
    return 1 - rotate_in(factor, row, rounding, factor, row[:0]) / (1 + diagonal)
