"""Sums over short vectors, which a call to BLAS would take longer to start than to do."""

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._online.kernels.compiling import helper, summing_helper


@summing_helper
def inner(first: FloatArray, second: FloatArray) -> float:
    """``second`` may be the longer."""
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
