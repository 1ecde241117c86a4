"""Online regression and classification as scikit-learn estimators."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import asdict
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError, listed
from fewlabels._importance_updates.inputs import (
    CLASS_LOSSES,
    REGRESSION_LOSSES,
    LearnerSettings,
    Rows,
    check_choice,
    check_length,
    check_numbers,
    checked_passes,
    importances_of,
    rows_of,
)
from fewlabels._importance_updates.layout import LOSS, MISTAKES
from fewlabels._importance_updates.learner import Learner
from fewlabels._labels.labels import class_array
from fewlabels._labels.streamed import Place, given_classes
from fewlabels._streams.minibatch import HashedLearner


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


class OnlineEstimator(BaseEstimator):  # type: ignore[misc]
    """What the online regressor and classifier share."""

    _losses: ClassVar[tuple[str, ...]]
    _learner: Learner
    loss: str
    passes: int

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Start afresh, and go through the rows ``passes`` times in the order given.

        ``sample_weight`` holds importances: a row of importance 3 counts as three rows.
        """
        with all_or_nothing(self):
            passes = checked_passes(self.passes)
            self.__dict__.pop("_learner", None)
            rows, codes, importances = self._checked(X, y, sample_weight)
            if not importances.any():
                raise InputError("Every sample weight is zero. Give some row a positive weight.")
            for done in range(passes):
                self._learner.learn(rows, codes, importances, validates=not done)
        return self

    @property
    def progressive_loss_(self) -> float:
        return self._fitted().mean(LOSS)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_learner")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @classmethod
    def _from_learner(cls, learner: Learner, passes: int, names: list[str]) -> Self:
        """The estimator that a stored learner goes on in."""
        model, known = cls(), asdict(learner.settings) | {"passes": passes}
        model.set_params(**{name: known[name] for name in model.get_params()})
        model._learner, model.n_features_in_ = learner, learner.n_features
        if names:
            model.feature_names_in_ = np.array(names, dtype=object)
        return model

    def _codes(self, labels: NDArray[Any], place: Place, classes: Any = None) -> FloatArray:
        """Check the labels, and turn them into the kernels'. Nothing may fail after this."""
        raise NotImplementedError

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any) -> Self:
        with all_or_nothing(self):
            checked = self._checked(X, y, sample_weight, classes)
            self._learner.learn(*checked)
        return self

    def _fitted(self) -> Learner:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._learner

    def _scores(self, X: Any) -> FloatArray:
        learner = self._fitted()
        with all_or_nothing(self):
            return learner.scores(self._rows(X))

    def _settings(self) -> LearnerSettings:
        check_choice("loss", self.loss, self._losses)
        names = LearnerSettings.__dataclass_fields__
        return LearnerSettings(
            **{name: value for name, value in vars(self).items() if name in names}
        )

    def _rows_to_learn(self, X: Any, may_defer: bool = False) -> Rows:
        """Check the rows and the settings, and start a learner if there is none."""
        settings = self._settings()
        may_defer &= settings.is_bare
        if not hasattr(self, "_learner"):
            rows = self._validated(X, True, may_defer)
            self._learner = Learner(settings, self.n_features_in_)
            return rows
        rows = self._rows(X, may_defer)
        if not rows.is_checked:
            # A bad value is then found too late, and ``all_or_nothing`` puts the original back.
            self._learner = deepcopy(self._learner)
        if settings != self._learner.settings:
            settings.check_continues(self._learner.settings, "Call fit to start afresh.")
            self._learner.adjust(settings)
        return rows

    def _rows(self, X: Any, may_defer: bool = False) -> Rows:
        learner = self._learner
        if isinstance(learner, HashedLearner) and learner.columns and hasattr(X, "columns"):
            return learner.columns.frame_rows(X, learner.n_features)
        # scikit-learn's checks would take most of the time of a call with one row.
        is_plain = type(X) is np.ndarray and X.dtype.kind == "f" and X.size > 0
        is_alike = is_plain and X.shape[1:] == (self.n_features_in_,)
        if is_alike and not hasattr(self, "feature_names_in_"):
            return rows_of(X, may_defer)
        return self._validated(X, False, may_defer)

    def _validated(self, X: Any, reset: bool, may_defer: bool) -> Rows:
        options = {"accept_sparse": "csr", "dtype": np.float64, "ensure_all_finite": False}
        return rows_of(validate_data(self, X, reset=reset, **options), may_defer)

    def _checked(
        self, X: Any, y: Any, sample_weight: Any, classes: Any = None
    ) -> tuple[Rows, FloatArray, FloatArray]:
        """The rows, labels and importances, as the learner takes them."""
        rows = self._rows_to_learn(X, may_defer=True)
        importances = importances_of(sample_weight, len(rows))
        if y is None:
            raise InputError("Learning requires y to be passed, but the target y is None.")
        labels = np.asarray(y)
        if labels.ndim != 1 or labels.dtype.kind == "c":
            labels = column_or_1d(labels, warn=True)
        check_length("y", labels, len(rows))
        return rows, self._codes(labels, "y, position {}".format, classes), importances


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
