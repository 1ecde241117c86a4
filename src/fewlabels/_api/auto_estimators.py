"""The default model as scikit-learn estimators, for labels that were chosen in any way."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError
from fewlabels._core.randomness import RandomState, as_seed
from fewlabels._labels.given import given_column
from fewlabels._labels.labels import Labels, Task, class_array
from fewlabels._labels.parser import parse_labels
from fewlabels._models.estimators import checked_shares
from fewlabels._models.fitting import fit_posterior
from fewlabels._models.kinds import KINDS
from fewlabels._models.options import Bounds, Options, ScaleOption, check_level
from fewlabels._models.posterior import Forecast, forecast_pool
from fewlabels._pools.inputs import as_pool
from fewlabels._pools.pool import Pool
from fewlabels._pools.prepared import Prepared
from fewlabels._tables.matrices import is_frame
from fewlabels._tables.table import Table

# The rows to predict are not among those given, as if the pool had no end.
_POOL_SIZE = 10**9


class _AutoEstimator(BaseEstimator):  # type: ignore[misc]
    """What the default regressor and classifier share."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit(self, X: Any, y: Any, sample_weight: Any, task: Task, options: Options) -> Self:
        pool, _ = as_pool(self._checked(X, ensure_min_samples=3), "X")
        table = pool.take(np.arange(len(pool)))
        weights = checked_shares(sample_weight, len(table))
        if not isinstance(y, list) or np.ndim(np.array(y, dtype=object)) != 1:
            y = column_or_1d(y, warn=True)
        if task == "classification":
            check_classification_targets(y)
        given = parse_labels([given_column(np.arange(len(table)), y, "y", "row of X")], task)
        if len(given.failed):
            raise InputError(f"y has NaN or a blank at position {given.failed[0]}. Drop that row.")
        labels, weights = _distinct(table, given.for_fit(np.flatnonzero(weights)), weights)

        prepared = Prepared.of(Pool.of(table.take(labels.rows)), "X")
        labels = replace(labels, rows=np.arange(len(labels)))
        if reason := labels.shortfall(prepared.features.rank):
            raise InputError(f"There are {reason}: one class or one sample is too little.")
        excerpt = prepared.excerpt(
            prepared.plan(len(labels)), labels.rows, as_seed(self.random_state)
        )
        excerpt = replace(excerpt, pool_size=_POOL_SIZE)
        self.predictor_ = fit_posterior(excerpt, labels, weights, KINDS["auto"], options)
        return self

    def _checked(self, X: Any, **options: Any) -> Any:
        """A frame keeps its text and dates, which an array of numbers could not hold."""
        return validate_data(
            self, X, ensure_all_finite="allow-nan", skip_check_array=is_frame(X), **options
        )

    def _forecast(self, X: Any, level: float | None = None) -> Forecast:
        check_is_fitted(self)
        pool, _ = as_pool(
            self._checked(X, reset=False), "X", self.predictor_.training.features.encoder
        )
        return forecast_pool(self.predictor_, pool, level=level)

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict one label for each row."""
        values = self._forecast(X).values
        return self.predictor_.target.likeliest(values)


class AutoRegressor(RegressorMixin, _AutoEstimator):  # type: ignore[misc]
    """The default model of numbers: a blend of Gaussian processes with heavy-tailed noise.

    It takes arrays, and frames with text, dates and blanks. Rows that are equal in every column
    and in their label count as one row with their weights added.

    Parameters
    ----------
    scale, bounds
        As in ``fewlabels.fit``.
    random_state : int or NumPy generator, default=0

    Examples
    --------
    >>> X = np.linspace(0, 3, 30).reshape(-1, 1)
    >>> AutoRegressor().fit(X, np.exp(X[:, 0])).predict([[1.0]]).round(2)
    array([2.72])
    """

    def __init__(
        self,
        *,
        scale: ScaleOption = "auto",
        bounds: Bounds | None = None,
        random_state: RandomState = 0,
    ) -> None:
        self.scale = scale
        self.bounds = bounds
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Among the labels, "<0.1" and ">500" are limits."""
        return self._fit(X, y, sample_weight, "regression", Options.of(self.scale, self.bounds))

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[FloatArray, FloatArray]:
        """Return lower and upper bounds that hold this share of the labels."""
        lower, upper = self._forecast(X, check_level(level)).intervals.T
        return lower, upper


class AutoClassifier(ClassifierMixin, _AutoEstimator):  # type: ignore[misc]
    """The default model of classes, with calibrated probabilities.

    It takes the same tables as ``AutoRegressor``. All labels count equally in the fit, but for
    those of weight 0, which play no part.

    Parameters
    ----------
    random_state : int or NumPy generator, default=0

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    """

    def __init__(self, *, random_state: RandomState = 0) -> None:
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to rows ``X`` and their classes ``y``."""
        self._fit(X, y, sample_weight, "classification", Options())
        self.classes_ = class_array(self.predictor_.target.classes)  # type: ignore[union-attr]
        return self

    def predict_proba(self, X: Any) -> FloatArray:
        """Each row's probabilities, with one column for each of ``classes_``."""
        return self._forecast(X).values


def _distinct(table: Table, labels: Labels, weights: FloatArray) -> tuple[Labels, FloatArray]:
    """Merge and sort the rows, so that a weight of 2 is the same as a row given twice."""
    rows = table.take(labels.rows)
    codes: list[IntArray] = [
        cells.fill_null("").rank("dense").to_numpy() for cells in rows.texts.values()
    ]
    keys = np.column_stack(
        [np.nan_to_num(rows.numbers, nan=np.inf), *codes, labels.values, labels.sides]
    )
    _, firsts, groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    # Descent magnifies rounding, so the last digits that such sums differ in must go.
    totals = np.bincount(groups.ravel(), weights[labels.rows]).astype(np.float32)
    return labels.take(firsts), totals.astype(np.float64)
