"""Weighted least squares as a scikit-learn estimator."""

from __future__ import annotations

from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError
from fewlabels._models.linear.linear_fit import slope_operator


class WeightedRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A linear fit that honours sampling weights and is stable on collinear columns.

    It minimises the weighted mean of the squared errors plus ``alpha * |coef|^2``, so
    scaling all the weights changes nothing.

    Parameters
    ----------
    alpha : float, default=0
        The ridge penalty. The intercept is not penalised.
    fit_intercept : bool, default=True

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float

    Examples
    --------
    >>> model = WeightedRegressor().fit([[0], [0], [1]], [0, 4, 3], sample_weight=[3, 1, 1])
    >>> model.predict([[0], [1]]).round(6)
    array([1., 3.])
    """

    def __init__(self, alpha: float = 0.0, *, fit_intercept: bool = True) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to rows ``X`` and labels ``y``. Rows of weight 0 play no part."""
        alpha = checked_alpha(self.alpha)
        values, labels = validate_data(self, X, y, dtype=[np.float64, np.float32], y_numeric=True)
        shares = checked_shares(sample_weight, len(labels))
        kept = shares > 0
        precision = np.finfo(values.dtype).eps
        values, labels, shares = values[kept].astype(np.float64), labels[kept], shares[kept]

        size = np.abs(values).max(axis=0)
        center, level = np.zeros(len(size)), 0.0
        if self.fit_intercept:
            # Averaging distances from one row keeps a constant column exactly constant.
            center, level = values[0] + shares @ (values - values[0]), shares @ labels
        centred = values - center
        scale = np.sqrt(shares @ centred**2 + alpha)
        scale[scale <= 1e-15 * size] = np.inf
        penalty = np.diag(np.sqrt(alpha) / scale) if alpha else None
        operator = slope_operator(centred / scale, shares, precision * size / scale, penalty)
        self.coef_: FloatArray = operator @ (labels - level) / scale
        self.intercept_ = float(level - center @ self.coef_)
        return self

    def predict(self, X: ArrayLike) -> FloatArray:
        """Predict one label for each row."""
        check_is_fitted(self)
        values: FloatArray = validate_data(self, X, dtype=np.float64, reset=False)
        return values @ self.coef_ + self.intercept_


def checked_alpha(alpha: Any) -> float:
    if not isinstance(alpha, Real) or not 0 <= float(alpha) < np.inf:
        raise InputError(f"An alpha of {alpha!r} cannot be used. Give a number from 0.")
    return float(alpha)


def checked_shares(sample_weight: ArrayLike | None, count: int) -> FloatArray:
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(count, weights)
    if weights.shape != (count,):
        raise InputError(
            f"sample_weight has shape {weights.shape}. Give one for each of {count} rows."
        )
    if (wrong := ~np.isfinite(weights) | (weights < 0)).any():
        raise InputError(
            f"sample_weight, position {wrong.argmax()}: {weights[wrong][0]:g} cannot be a weight. "
            "Give finite numbers from 0."
        )
    if not weights.any():
        raise InputError("Every sample weight is zero. Give at least one row a positive weight.")
    weights = weights / weights.max()
    return weights / weights.sum()
