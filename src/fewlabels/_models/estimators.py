"""Weighted least squares and the two-layer network as scikit-learn estimators."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._core.randomness import RandomState, as_seed
from fewlabels._features.families.family import check_whole
from fewlabels._features.families.taylor import Activation
from fewlabels._models.least_squares import slope_operator
from fewlabels._models.two_layer import SOLVERS, NetworkSettings, train_network

MAX_WIDTH = 10_000
MAX_STEPS = 10**7

# Training keeps several arrays of rows by units, and some thirty of columns by units.
MAX_CELLS = 10**8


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


class TwoLayerRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """The network ``sum_r a_r activation(w_r . x) / sqrt(width)``, with fixed signs a.

    It scales the rows into the unit ball and the labels to unit size, and minimises the
    weighted mean of the squared errors plus a penalty. Scaling all the weights changes nothing.

    Parameters
    ----------
    activation : {"swish", "sigmoid", "tanh", "quadratic", "relu"} or sequence of float
        A sequence is a polynomial's coefficients, from the constant up.
    bias : bool, default=True
        Whether the units and the output have biases. False is the paper's network, and
        leaves the columns and the labels uncentred.
    width : int, default=64
        The number of units. Twice the number of columns gives every quadratic form.
    solver : {"lbfgs", "sgd"}
        ``lbfgs`` lowers the weighted loss itself. ``sgd`` draws small batches of rows in
        proportion to their weights, as in the paper's Theorem 5.6.
    alpha : "auto" or float, default="auto"
        The weight decay. By default it is chosen by generalised cross-validation.
    steps : int, optional
        The most steps to take: by default 600 of ``lbfgs`` or 3,600 of ``sgd``. Under
        ``alpha="auto"``, each penalty that is tried gets a twelfth of them.
    random_state : int or NumPy generator, optional

    Attributes
    ----------
    network_ : TwoLayerNetwork
        Its ``weights``, ``biases`` and ``signs``, the scaling, and the ``alpha`` used.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(30, 2))
    >>> model = TwoLayerRegressor("quadratic", random_state=0).fit(X, X[:, 0] * X[:, 1])
    >>> model.predict([[2, 3]]).round(2)
    array([6.])
    """

    def __init__(
        self,
        activation: str | Sequence[float] = "swish",
        *,
        bias: bool = True,
        width: int = 64,
        solver: Literal["lbfgs", "sgd"] = "lbfgs",
        alpha: float | Literal["auto"] = "auto",
        steps: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.activation = activation
        self.bias = bias
        self.width = width
        self.solver = solver
        self.alpha = alpha
        self.steps = steps
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to rows ``X`` and labels ``y``. Rows of weight 0 play no part."""
        settings = self._settings()
        values, labels = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        shares = checked_shares(sample_weight, len(labels))
        kept = shares > 0
        _check_size(int(kept.sum()), values.shape[1], settings.width)
        labels = labels[kept].astype(np.float64)
        self.network_ = train_network(values[kept], labels, shares[kept], settings)
        return self

    def predict(self, X: ArrayLike) -> FloatArray:
        """Predict one label for each row."""
        check_is_fitted(self, "network_")
        return self.network_.predict(validate_data(self, X, dtype=np.float64, reset=False))

    def _settings(self) -> NetworkSettings:
        check_whole(self.width, "width", 1, MAX_WIDTH)
        if self.steps is not None:
            check_whole(self.steps, "number of steps", 1, MAX_STEPS)
        if not isinstance(self.bias, bool | np.bool_):
            raise InputError(f"A bias of {self.bias!r} cannot be used. Give True or False.")
        if not isinstance(self.solver, str) or self.solver not in SOLVERS:
            raise InputError(
                f"There is no solver {quoted(self.solver)}. The solvers are {listed(SOLVERS)}."
            )
        alpha = float(self.alpha) if isinstance(self.alpha, Real) else None
        if not (str(self.alpha) == "auto" if alpha is None else 0 <= alpha < np.inf):
            raise InputError(
                f"An alpha of {self.alpha!r} cannot be used. Give 'auto' or a number from 0."
            )
        activation, seed = Activation.of(self.activation), as_seed(self.random_state)
        return NetworkSettings(
            activation, bool(self.bias), int(self.width), self.solver, self.steps, alpha, seed
        )


def _check_size(n_rows: int, n_columns: int, width: int) -> None:
    if (per_unit := n_rows + 5 * n_columns) * width > MAX_CELLS:
        raise InputError(
            f"A width of {width:,} on {n_rows:,} rows and {n_columns:,} columns would take about "
            f"{48 * per_unit * width / 1e9:,.0f} GB of memory to train. Give a width of at most "
            f"{max(MAX_CELLS // per_unit, 1):,}, or fewer rows."
        )
