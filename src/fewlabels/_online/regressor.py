"""Online regression as a scikit-learn estimator."""

from __future__ import annotations

from typing import Any, Self

from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin

from fewlabels._core.arrays import FloatArray
from fewlabels._online.estimator import OnlineEstimator
from fewlabels._online.input_checks import amounts_of
from fewlabels._online.learning.settings import REGRESSION_LOSSES


class OnlineRegressor(RegressorMixin, OnlineEstimator):  # type: ignore[misc]
    """A linear model that learns row by row, and that no importance can make overshoot.

    Parameters
    ----------
    loss : {"squared", "quantile", "poisson"}, default="squared"
        With "poisson" the prediction is exp(score).
    learning_rate : float, optional
        0.5 by default. Under the adaptive rule it is about the size of the first step, in the
        label's units, so large labels need a large rate.
    rule : {"adaptive", "plain"}, default="adaptive"
        "adaptive" gives each feature its own rate, whatever its units. Under "plain" there is
        one rate, and a row of importance h is exactly h copies of it.
    decay : float, default=0.5
        The plain rule's rate falls as (1 + importance so far) ** -decay.
    l1, l2 : float, default=0
        Add ``l1 * |coef| + l2 / 2 * coef**2`` to the loss of each unit of importance.
    quantile : float, default=0.5
        The quantile that the loss "quantile" predicts.
    fit_intercept : bool, default=True
    passes : int, default=1
        How often ``fit`` goes through the rows.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    progressive_loss_ : float
        The mean loss of predictions made before learning each row, weighted by importance.
        For the loss "squared" it is the mean squared error.

    Examples
    --------
    However important a row is, the prediction stops at its label.

    >>> model = OnlineRegressor(rule="plain").partial_fit([[2.0]], [1.0], sample_weight=[1e9])
    >>> model.predict([[2.0]])
    array([1.])
    """

    _losses = REGRESSION_LOSSES

    def __init__(
        self,
        loss: str = "squared",
        *,
        learning_rate: float | None = None,
        rule: str = "adaptive",
        decay: float = 0.5,
        l1: float = 0.0,
        l2: float = 0.0,
        quantile: float = 0.5,
        fit_intercept: bool = True,
        passes: int = 1,
    ) -> None:
        self.loss, self.quantile = loss, quantile
        self.learning_rate, self.rule, self.decay = learning_rate, rule, decay
        self.l1, self.l2 = l1, l2
        self.fit_intercept, self.passes = fit_intercept, passes

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Go on learning, from these rows in order. ``sample_weight`` holds importances."""
        return self._partial_fit(X, y, sample_weight, None)

    def predict(self, X: ArrayLike) -> FloatArray:
        """Predict one label for each row."""
        return self._fitted().predictions(self._scores(X))

    @property
    def coef_(self) -> FloatArray:
        return self._fitted().weights()[0, :-1]

    @property
    def intercept_(self) -> float:
        return float(self._fitted().intercepts()[0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags

    def _codes(self, labels: NDArray[Any], classes: ArrayLike | None) -> FloatArray:
        return amounts_of(labels, self.loss, "y")
