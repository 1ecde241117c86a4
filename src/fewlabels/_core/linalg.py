"""Linear algebra shared by selection and fitting."""

import numpy as np
from numpy.typing import DTypeLike

from fewlabels._core.arrays import FloatArray

# Below this share of the largest singular value, a direction is arithmetic noise.
RANK_TOLERANCE = 1e-11

# Coarse storage must not make a column that plainly varies pass for rounding.
_MOST_ROUNDING = 1e-3


def squared_norms(vectors: FloatArray) -> FloatArray:
    """The squared length of each row: its leverage, when the basis is orthonormal.

    >>> squared_norms(np.array([[3.0, 4.0], [0.0, 1.0]]))
    array([25.,  1.])
    """
    return np.einsum("ij,ij->i", vectors, vectors)


def squared_distances(first: FloatArray, second: FloatArray) -> FloatArray:
    """The squared distance from each row of the first to each row of the second."""
    # Two more columns let the product add the norms, which saves two sweeps over the result.
    left = np.column_stack([first, squared_norms(first), np.ones(len(first))])
    squares = left @ np.column_stack([-2 * second, np.ones(len(second)), squared_norms(second)]).T
    return np.maximum(squares, 0, out=squares)


def matern(first: FloatArray, second: FloatArray, dtype: DTypeLike = np.float64) -> FloatArray:
    """(1 + r) exp(-r), for the distance r between each pair of rows.

    >>> matern(np.zeros((1, 1)), np.array([[0.0], [1.0]])).round(4)
    array([[1.    , 0.7358]])
    """
    return matern_of(squared_distances(first, second), dtype)


def matern_of(squares: FloatArray, dtype: DTypeLike = np.float64) -> FloatArray:
    """The same from squared distances."""
    # So far out the kernel is zero, and single precision could not hold much more.
    values = np.minimum(squares, 1e30, out=np.empty_like(squares, dtype))
    decay = np.negative(np.sqrt(values, out=values))
    np.exp(decay, out=decay)
    values += 1
    values *= decay
    return values


def log_softmax(scores: FloatArray) -> FloatArray:
    """Shift each row's logarithms so that their exponentials sum to 1.

    SciPy has this too, but takes longer to import than a few rows take to predict.

    >>> np.exp(log_softmax(np.log([[1.0, 3.0]])))
    array([[0.25, 0.75]])
    """
    scores = scores - scores.max(axis=1, keepdims=True)
    return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))


def weighted_gram(vectors: FloatArray, weights: FloatArray) -> FloatArray:
    """The sum of ``weight * outer(v, v)`` over the rows."""
    return (vectors * weights[:, None]).T @ vectors


def triangular_factor(matrix: FloatArray) -> FloatArray:
    """The R of a QR factorisation: few rows, with the same Gram matrix."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def thin_svd(matrix: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """NumPy's routine now and then fails on many tiny singular values. The slower one does not."""
    try:
        return np.linalg.svd(matrix, full_matrices=False)
    except np.linalg.LinAlgError:
        from scipy.linalg import svd

        return svd(matrix, full_matrices=False, lapack_driver="gesvd")


def whitening(factor: FloatArray, rounding: FloatArray | None = None) -> FloatArray:
    """Find the map that makes columns orthonormal, leaving out null directions.

    Parameters
    ----------
    factor : ndarray of shape (n_rows, n_columns)
        The columns, of comparable size, or any matrix with the same Gram matrix.
    rounding : ndarray of shape (n_columns,), optional
        Each column's storage error. Adding 1.7e9 to one of three collinear columns
        rounds it, and that rounding must not count as a new direction.

    Returns
    -------
    ndarray of shape (n_columns, rank)
        ``factor @ result`` has orthonormal columns.
    """
    _, sizes, directions = thin_svd(factor)
    floor = np.full(len(sizes), RANK_TOLERANCE * sizes.max(initial=0.0))
    if rounding is not None:
        floor += np.linalg.norm(directions * np.minimum(rounding, _MOST_ROUNDING), axis=1)
    kept = sizes > floor
    return directions[kept].T / sizes[kept]
