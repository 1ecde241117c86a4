"""Online regression and classification as scikit-learn estimators."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_expit, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError, listed
from fewlabels._labels.stream_parser import Place, given_classes
from fewlabels._labels.targets import class_array
from fewlabels._online.base_estimator import OnlineEstimator
from fewlabels._online.kernels.layout import MISTAKES
from fewlabels._online.learning.input_checks import check_numbers
from fewlabels._online.learning.settings import CLASS_LOSSES, REGRESSION_LOSSES
from fewlabels._online.streams.hashed_learner import HashedLearner


class OnlineRegressor(RegressorMixin, OnlineEstimator):  # type: ignore[misc]
    """A linear model that learns row by row, and that no importance can make overshoot.

    Parameters
    ----------
    loss : {"squared", "quantile", "poisson"}, default="squared"
        With "poisson" the prediction is exp(score).
    learning_rate : float, optional
        Without one, the adaptive rule tunes itself to labels of any unit, and fits up to 128
        features by least squares. A given rate is about the size of its first step, in the
        label's units. The plain rule's is 0.5 by default.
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

    def _codes(self, labels: NDArray[Any], place: Place, classes: Any = None) -> FloatArray:
        try:
            numbers = np.asarray(labels, dtype=np.float64)
        except ValueError as error:
            raise InputError(f"Labels: {error}. For classes, use OnlineClassifier.") from None
        check_numbers(numbers, self.loss, place)
        return numbers


class OnlineClassifier(ClassifierMixin, OnlineEstimator):  # type: ignore[misc]
    """A linear classifier that learns row by row, with importances of any size.

    Classes are whole numbers or text, and may turn up at any time. Three or more are learned
    each against the rest. Shuffle rows that are sorted by class.

    Parameters
    ----------
    loss : {"logistic", "hinge", "exponential"}, default="logistic"
        Only "logistic" gives probabilities.
    learning_rate : float, optional
        By default 2 for the logistic loss, and 0.5 for the others.
    rule, decay, l1, l2, fit_intercept, passes
        As for ``OnlineRegressor``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features), or (n_classes, n_features) for three or more
    intercept_ : ndarray of shape (1,) or (n_classes,)
    progressive_loss_, progressive_error_ : float
        The mean loss, and the share of mistakes, of predictions made before learning each
        row. Both are weighted by importance.

    Examples
    --------
    >>> model = OnlineClassifier().fit([[1, 0], [0, 1]], ["ham", "spam"])
    >>> model.predict([[0, 2]]).tolist()
    ['spam']
    """

    _losses = CLASS_LOSSES

    def __init__(
        self,
        loss: str = "logistic",
        *,
        learning_rate: float | None = None,
        rule: str = "adaptive",
        decay: float = 0.5,
        l1: float = 0.0,
        l2: float = 0.0,
        fit_intercept: bool = True,
        passes: int = 1,
    ) -> None:
        self.loss = loss
        self.learning_rate, self.rule, self.decay = learning_rate, rule, decay
        self.l1, self.l2 = l1, l2
        self.fit_intercept, self.passes = fit_intercept, passes

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Go on learning, from these rows in order. ``sample_weight`` holds importances.

        Once ``classes`` has been given, any other label is refused. Until then it is added.
        """
        return self._partial_fit(X, y, sample_weight, classes)

    def decision_function(self, X: ArrayLike) -> FloatArray:
        """The scores: one that is positive for the second of two classes, or one for each."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Predict one class for each row."""
        return self.classes_[self._fitted().predicted_positions(self._scores(X))]

    @available_if(lambda self: self.loss == "logistic")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """Each row's probabilities, in the order of ``classes_``."""
        scores = self._scores(X)
        if len(self._learner.classes) == 2:
            scores = np.hstack([-scores, scores])
        return softmax(log_expit(scores), axis=1)

    @property
    def classes_(self) -> NDArray[Any]:
        return class_array(self._fitted().classes)

    @property
    def coef_(self) -> FloatArray:
        return self._fitted().weights()[:, :-1]

    @property
    def intercept_(self) -> FloatArray:
        return self._fitted().intercepts()

    @property
    def progressive_error_(self) -> float:
        return self._fitted().mean(MISTAKES)

    def __sklearn_is_fitted__(self) -> bool:
        # A sampler starts the learner before any label has come.
        return hasattr(self, "_learner") and bool(self._learner.classes)

    def _codes(self, labels: NDArray[Any], place: Place, classes: Any = None) -> FloatArray:
        learner = self._learner
        found, positions = given_classes(labels, place)
        declared = found
        if classes is not None:
            declared, _ = given_classes(np.ravel(classes), "classes, position {}".format)
            if others := set(found + learner.classes) - set(declared):
                raise InputError(f"classes lacks {listed(others)}. Add it, or correct the labels.")
        merged = dict.fromkeys([*learner.classes, *declared])
        is_mixed = len({isinstance(name, str) for name in merged}) > 1
        if is_mixed and not isinstance(learner, HashedLearner):
            raise InputError(
                f"The classes {listed(merged)} mix numbers and text. Write them alike."
            )
        learner.add_classes(declared)
        learner.classes_are_fixed |= classes is not None
        return learner.codes(found)[positions]
