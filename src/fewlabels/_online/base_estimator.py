"""What the online regressor and classifier share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import asdict
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError
from fewlabels._labels.stream_parser import Place
from fewlabels._online.kernels.layout import LOSS
from fewlabels._online.learning.input_checks import check_length, importances_of, rows_of
from fewlabels._online.learning.learner import Learner
from fewlabels._online.learning.rows import Rows
from fewlabels._online.learning.settings import LearnerSettings, check_choice, checked_passes
from fewlabels._online.streams.hashed_learner import HashedLearner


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
        return LearnerSettings(**{name: value for name, value in vars(self).items() if name in names})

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
