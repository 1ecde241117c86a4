"""Check what a Python caller gives, before anything is learned from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from fewlabels._core.arrays import LARGEST_VALUE, FloatArray
from fewlabels._core.errors import InputError
from fewlabels._online.learning.rows import Rows


@contextmanager
def all_or_nothing(estimator: Any) -> Iterator[None]:
    """Undo what scikit-learn's checks record, if they or ours fail, and raise our error."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException as error:
        estimator.__dict__ = before
        if isinstance(error, ValueError) and not isinstance(error, InputError | NotFittedError):
            raise InputError(str(error)) from None
        raise


def rows_of(matrix: Any) -> Rows:
    """Take a two-dimensional array, or a CSR matrix."""
    if isinstance(matrix, np.ndarray):
        rows = Rows.dense(matrix)
    else:
        # The kernels trust every index. A copy keeps the user's matrix as it is.
        matrix = type(matrix)((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
        matrix.check_format(full_check=True)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        rows = Rows.sparse(matrix.indptr, matrix.indices, matrix.data)
    if (entry := _first_unusable(rows.values)) is not None:
        row = int(np.searchsorted(rows.starts, entry, side="right")) - 1
        column = rows.features[entry] if len(rows.features) else entry - rows.starts[row]
        raise InputError(
            f"X, position {row}, column {column}: {_shown(rows.values[entry])} cannot be a "
            f"feature. Fill in or drop the row: values must be finite, up to {LARGEST_VALUE:g}."
        )
    return rows


def importances_of(sample_weight: Any, count: int) -> FloatArray:
    if sample_weight is None:
        return np.ones(count)
    importances = np.asarray(sample_weight, dtype=np.float64)
    if importances.ndim == 0:
        importances = np.full(count, importances)
    check_length("sample_weight", importances, count)
    if (wrong := ~((importances >= 0) & (importances <= LARGEST_VALUE))).any():
        raise InputError(
            f"sample_weight, position {wrong.argmax()}: {_shown(importances[wrong][0])} cannot be "
            f"an importance. Give a number from 0 to {LARGEST_VALUE:g}."
        )
    return importances


def amounts_of(labels: Any, loss: str, name: str, allows_missing: bool = False) -> FloatArray:
    """Labels for regression."""
    try:
        amounts = np.asarray(labels, dtype=np.float64)
    except ValueError as error:
        raise InputError(f"{name}: {error}. For classes, use OnlineClassifier.") from None
    lowest = 0 if loss == "poisson" else -LARGEST_VALUE
    is_fine = (amounts >= lowest) & (amounts <= LARGEST_VALUE)
    if (wrong := ~(is_fine | (np.isnan(amounts) & allows_missing))).any():
        raise InputError(
            f"{name}, position {wrong.argmax()}: {_shown(amounts[wrong][0])} cannot be a label "
            f"for the {loss} loss. Give a number from {lowest:g} to {LARGEST_VALUE:g}."
        )
    return amounts


def check_length(name: str, values: np.ndarray, count: int) -> None:
    if values.shape != (count,):
        raise InputError(f"{name} has shape {values.shape}. Give one for each of {count} rows.")


def _first_unusable(values: FloatArray) -> int | None:
    # One fast pass clears nearly every input. BLAS would leave threads spinning beside the kernel.
    with np.errstate(over="ignore", invalid="ignore"):
        if np.einsum("i,i", values, values) <= LARGEST_VALUE**2:
            return None
    wrong = ~(np.abs(values) <= LARGEST_VALUE)
    return int(wrong.argmax()) if wrong.any() else None


def _shown(value: float) -> str:
    return "NaN" if np.isnan(value) else f"{value:g}"
