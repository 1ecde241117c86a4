"""Weighted least squares: the paper's Algorithm 1, with an optional penalty."""

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.linalg import whitening


def slope_operator(
    design: FloatArray, shares: FloatArray, rounding: FloatArray, penalty: FloatArray | None = None
) -> FloatArray:
    """Return the matrix that takes labels y to the slopes b that minimise

        sum_i shares_i (y_i - design_i . b)^2 + |penalty @ b|^2.

    Among equally good slopes, as collinear columns allow, it gives the shortest.

    Parameters
    ----------
    design : ndarray of shape (n_rows, n_columns)
        Columns of comparable size.
    shares : ndarray of shape (n_rows,)
        Weights that sum to 1.
    rounding : ndarray of shape (n_columns,)
        Each column's storage error. Directions no larger than that are left out.
    penalty : ndarray of shape (any, n_columns), optional

    Returns
    -------
    ndarray of shape (n_columns, n_rows)

    Examples
    --------
    Two copies of a column share its slope.

    >>> twice = np.array([[1.0, 1.0], [-1.0, -1.0]])
    >>> slope_operator(twice, np.array([0.5, 0.5]), np.zeros(2)) @ [4.0, -4.0]
    array([2., 2.])
    """
    root = np.sqrt(shares)
    weighted = design * root[:, None]
    stacked = weighted if penalty is None else np.vstack([weighted, penalty])
    # The orthogonal factor is kept apart, or the error would grow with the condition squared.
    orthogonal, triangle = np.linalg.qr(stacked)
    transform = whitening(triangle, rounding)
    left = np.linalg.lstsq(triangle @ transform, orthogonal[: len(root)].T * root)[0]
    return transform @ left


def held_out_errors(residuals: FloatArray, hat: FloatArray, copies: IntArray | None) -> FloatArray:
    """A linear smoother's error at each row, were it fitted without that row and its ``copies``.

    ``hat`` is each label's pull on its own prediction, and so on its copies' too.

    Examples
    --------
    The mean of 0, 2 and 7 is 3. Without the first two, which are copies, it is 7.

    >>> held_out_errors(np.array([-3.0, -1, 4]), np.full(3, 1 / 3), np.array([0, 0, 1]))
    array([-7., -5.,  6.])
    """
    copies = np.arange(len(residuals)) if copies is None else copies
    pulls, pulled = np.zeros(hat.shape), np.zeros(residuals.shape)
    np.add.at(pulls, copies, hat)
    np.add.at(pulled, copies, hat * residuals)
    return residuals + pulled[copies] / np.maximum(1 - pulls[copies], 1e-14)
