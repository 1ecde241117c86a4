"""Check rows, labels and importances, before anything is learned from them."""

from dataclasses import replace
from typing import Any

import numpy as np

from fewlabels._core.arrays import LARGEST_VALUE, FloatArray, first_where
from fewlabels._core.errors import InputError
from fewlabels._labels.stream_parser import Place
from fewlabels._online.learning.rows import Rows

_MANY_ROWS = 10_000


def rows_of(matrix: Any, may_defer: bool = False) -> Rows:
    """Take a two-dimensional array, or a CSR matrix.

    Reading a large array twice costs half as much again, so its check may be left to the learner.
    """
    if isinstance(matrix, np.ndarray):
        if may_defer and len(matrix) >= _MANY_ROWS:
            return replace(Rows.dense(matrix), is_checked=False)
        rows = Rows.dense(matrix)
    else:
        # The kernels trust every index. A copy keeps the user's matrix as it is.
        matrix = type(matrix)((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
        matrix.check_format(full_check=True)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        rows = Rows.sparse(matrix.indptr, matrix.indices, matrix.data)
    check_values(rows)
    return rows


def check_values(rows: Rows) -> None:
    if (entry := _first_unusable(rows.values)) is not None:
        row = int(np.searchsorted(rows.starts, entry, side="right")) - 1
        column = rows.features[entry] if len(rows.features) else entry - rows.starts[row]
        raise InputError(
            f"X, position {row}, column {column}: {_shown(rows.values[entry])} cannot be a "
            f"feature. Fill in or drop the row: values must be finite, up to {LARGEST_VALUE:g}."
        )


def importances_of(sample_weight: Any, count: int) -> FloatArray:
    if sample_weight is None:
        return np.ones(count)
    importances = np.asarray(sample_weight, dtype=np.float64)
    if importances.ndim == 0:
        importances = np.full(count, importances)
    check_length("sample_weight", importances, count)
    check_importances(importances, "sample_weight, position {}".format)
    return importances


def check_importances(importances: FloatArray, place: Place, blank: str = "NaN") -> None:
    _check_range(importances, 0, "an importance", place, blank)


def check_numbers(labels: FloatArray, loss: str, place: Place) -> None:
    lowest = 0 if loss == "poisson" else -LARGEST_VALUE
    _check_range(labels, lowest, f"a label for the {loss} loss", place, "NaN")


def check_length(name: str, values: np.ndarray, count: int) -> None:
    if values.shape != (count,):
        raise InputError(f"{name} has shape {values.shape}. Give one for each of {count} rows.")


def _check_range(values: FloatArray, lowest: float, noun: str, place: Place, blank: str) -> None:
    if (row := first_where(~((values >= lowest) & (values <= LARGEST_VALUE)))) is not None:
        raise InputError(
            f"{place(row)}: {_shown(values[row], blank)} cannot be {noun}. "
            f"Give a number from {lowest:g} to {LARGEST_VALUE:g}."
        )


def _first_unusable(values: FloatArray) -> int | None:
    # One fast pass clears nearly every input. BLAS would leave threads spinning beside the kernel.
    with np.errstate(over="ignore", invalid="ignore"):
        if np.einsum("i,i", values, values) <= LARGEST_VALUE**2:
            return None
    return first_where(~(np.abs(values) <= LARGEST_VALUE))


def _shown(value: float, blank: str = "NaN") -> str:
    return blank if np.isnan(value) else f"{value:g}"
