"""The ``model`` argument: check it, and fit what it names."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from fewlabels._api.labels import Task
from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._features.family import Family
from fewlabels._features.taylor import Taylor
from fewlabels._models.blend import Blend
from fewlabels._models.linear import LinearFit
from fewlabels._models.problem import Problem
from fewlabels._models.wrapped import View, weight_argument, wrapped

NAMES = ("auto", "linear", "gp", "trees", "network", "online")

# Few labels need many passes to settle, and many need few.
_ONLINE_UPDATES = 20_000
_LEAST_PASSES, _MOST_PASSES = 3, 50


@dataclass(frozen=True, eq=False)
class Kind:
    """One of ``NAMES``, or an estimator under its own name. ``alpha`` is a ridge penalty."""

    name: str
    estimator: Any = None
    alpha: float = 0.0

    @classmethod
    def of(cls, model: Any) -> Kind:
        if isinstance(model, str) and model in NAMES:
            return cls(model)
        needed = ("fit", "predict", "get_params")
        if isinstance(model, type) or not all(hasattr(model, method) for method in needed):
            raise InputError(
                f"The model {quoted(model)} cannot be used. Give one of {listed(NAMES)} or, from "
                "Python, a scikit-learn estimator such as Ridge()."
            )
        # Importing scikit-learn takes a second, which the plain fit need not spend.
        from fewlabels._models.regressor import WeightedRegressor, checked_alpha

        if type(model) is WeightedRegressor and model.fit_intercept:
            return cls("linear", model, checked_alpha(model.alpha))
        return cls(type(model).__name__, model)

    @property
    def task(self) -> Task | None:
        """The only task that it can do, if it cannot do both."""
        if self.estimator is None:
            return "regression" if self.name == "network" else None
        from sklearn.base import is_classifier

        return "classification" if is_classifier(self.estimator) else "regression"

    @property
    def is_foreign(self) -> bool:
        home = type(self.estimator).__module__
        return self.estimator is not None and not home.startswith("fewlabels.")

    @property
    def notes(self) -> list[str]:
        if self.estimator is None or weight_argument(self.estimator):
            return []
        return [
            f"{self.name} takes no sample_weight, so it was fitted without the weights and leans "
            "toward unusual rows. Its error estimate does use them."
        ]

    def fitted(self, problem: Problem, linear: LinearFit | None, family: Family) -> Blend | None:
        """None stands for ``linear`` itself."""
        from fewlabels._models.choice import blended, built_in

        if self.name == "linear" and linear:
            return None
        if self.estimator is None and self.name not in ("network", "online"):
            return built_in(problem, self.name, linear)
        estimator = self.estimator
        if estimator is None:
            estimator = _online(problem) if self.name == "online" else _network(problem, family)
        view = _view(estimator)
        candidate = wrapped(problem, self.name, estimator, view, standardise=self.name == "online")
        return blended(problem, [candidate], linear)


def _online(problem: Problem) -> Any:
    from fewlabels._online.estimators import OnlineClassifier, OnlineRegressor

    passes = min(max(_ONLINE_UPDATES // len(problem), _LEAST_PASSES), _MOST_PASSES)
    return (OnlineClassifier if problem.has_classes else OnlineRegressor)(passes=passes)


def _network(problem: Problem, family: Family) -> Any:
    """The network that the rows were chosen for."""
    from fewlabels._models.network import TwoLayerRegressor

    taylor = family if isinstance(family, Taylor) else Taylor()
    return TwoLayerRegressor(taylor.activation, bias=taylor.bias, random_state=problem.seed)


def _view(estimator: Any) -> View:
    """A network makes its own terms, and only the online learners are sure to take sparse rows."""
    from fewlabels._models.network import TwoLayerRegressor

    if isinstance(estimator, TwoLayerRegressor):
        return "points" if estimator.bias else "uncentred"
    return "everything" if type(estimator).__module__.startswith("fewlabels._online") else "terms"
