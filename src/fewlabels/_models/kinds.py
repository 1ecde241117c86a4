"""The ``model`` argument: the kinds of model by name, and estimators as kinds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._features.families.taylor import Taylor
from fewlabels._labels.targets import Task
from fewlabels._models.auto import auto, is_exact_fit, straight
from fewlabels._models.gaussian_process.additive import additive_processes
from fewlabels._models.gaussian_process.process import processes
from fewlabels._models.gaussian_process.smooth import with_smooth
from fewlabels._models.linear.linear_fit import LinearFit
from fewlabels._models.linear.logistic import logistic
from fewlabels._models.predictors.classification import Constant
from fewlabels._models.problem import Candidate, Problem
from fewlabels._models.rescaling import on_scales
from fewlabels._models.scikit_learn.forest import forest
from fewlabels._models.scikit_learn.sample_weights import weight_argument
from fewlabels._models.scikit_learn.wrapped import View, wrapped

# No candidates stand for the least-squares fit that it is given.
Fitter = Callable[[Problem, LinearFit | None], list[Candidate]]

# Few labels need many passes to settle, and many need few.
_ONLINE_UPDATES = 20_000
_LEAST_PASSES, _MOST_PASSES = 3, 50


@dataclass(frozen=True, eq=False)
class Kind:
    """A way to fit.

    Attributes
    ----------
    task : str, optional
        The only task that it can do, if it cannot do both.
    alpha : float
        The ridge penalty of its least-squares fit.
    adapts : bool
        Whether it chooses the scale, takes a floor from the labels, and sets slips aside.
    is_foreign : bool
        Whether it is another library's, and so cannot be stored.
    """

    name: str
    fit: Fitter
    task: Task | None = None
    alpha: float = 0.0
    adapts: bool = False
    is_foreign: bool = False
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, model: Any) -> Kind:
        if isinstance(model, str) and model in KINDS:
            return KINDS[model]
        needed = ("fit", "predict", "get_params")
        if isinstance(model, type) or not all(hasattr(model, method) for method in needed):
            raise InputError(
                f"The model {quoted(model)} cannot be used. Give one of {listed(KINDS)} or, from "
                "Python, a scikit-learn estimator such as Ridge()."
            )
        # Importing scikit-learn takes a second, which the plain fit need not spend.
        from sklearn.base import is_classifier

        from fewlabels._models.linear.weighted_regressor import WeightedRegressor, checked_alpha

        if type(model) is WeightedRegressor and model.fit_intercept:
            alpha = checked_alpha(model.alpha)
            return cls("linear", partial(_penalised, model), "regression", alpha)
        name = type(model).__name__
        unweighted = (
            f"{name} takes no sample_weight, so it was fitted without the weights and leans "
            "toward unusual rows. Its error estimate does use them."
        )
        return cls(
            name,
            _on_any_scale(partial(_estimator, name, model)),
            "classification" if is_classifier(model) else "regression",
            is_foreign=not type(model).__module__.startswith("fewlabels."),
            notes=() if weight_argument(model) else (unweighted,),
        )

    @property
    def implied_task(self) -> Task | None:
        """A classifier says that even numbers are classes."""
        return "classification" if self.task == "classification" else None


def _on_any_scale(candidates: Callable[[Problem], list[Candidate]]) -> Fitter:
    return lambda problem, linear: (
        candidates(problem) if problem.has_classes else on_scales(problem, candidates)
    )


def _penalised(estimator: Any, problem: Problem, linear: LinearFit | None) -> list[Candidate]:
    if linear and problem.scales[0].name == "linear":
        return []
    return on_scales(problem, partial(_estimator, "linear", estimator))


def _estimator(name: str, estimator: Any, problem: Problem) -> list[Candidate]:
    """A network makes its own terms, and only the online learners are sure to take sparse rows."""
    from fewlabels._models.network.two_layer_regressor import TwoLayerRegressor

    is_online = type(estimator).__module__.startswith("fewlabels._online")
    view: View = "everything" if is_online else "terms"
    if isinstance(estimator, TwoLayerRegressor):
        view = "points" if estimator.bias else "uncentred"
    return [wrapped(problem, name, estimator, view, standardise=name == "online")]


def _online(problem: Problem) -> list[Candidate]:
    from fewlabels._online.estimators import OnlineClassifier, OnlineRegressor

    passes = min(max(_ONLINE_UPDATES // len(problem), _LEAST_PASSES), _MOST_PASSES)
    learner = OnlineClassifier if problem.has_classes else OnlineRegressor
    return _estimator("online", learner(passes=passes), problem)


def _network(problem: Problem) -> list[Candidate]:
    """The network that the rows were chosen for."""
    from fewlabels._models.network.two_layer_regressor import TwoLayerRegressor

    family = problem.excerpt.family
    taylor = family if isinstance(family, Taylor) else Taylor()
    network = TwoLayerRegressor(taylor.activation, bias=taylor.bias, random_state=problem.seed)
    return _estimator("network", network, problem)


KINDS = {
    kind.name: kind
    for kind in [
        Kind("auto", auto, adapts=True),
        Kind("linear", straight),
        Kind("gp", lambda problem, _: processes(problem), adapts=True),
        Kind("trees", _on_any_scale(lambda problem: [forest(problem)])),
        Kind("network", _on_any_scale(_network), "regression"),
        Kind("online", _on_any_scale(_online)),
    ]
}


def _one_process(problem: Problem, linear: LinearFit | None) -> list[Candidate]:
    if linear and is_exact_fit(linear):
        return []
    usual = additive_processes(replace(problem, scales=problem.scales[:1]), with_rough=False)
    return with_smooth(problem, usual)


# It steers batches, where one process is enough.
ONE_PROCESS = Kind("process", _one_process, "regression", adapts=True)
# It steers batches too, where trees would take long to score a large pool.
SMOOTH_CLASSIFIER = Kind(
    "smooth",
    _on_any_scale(lambda problem: [logistic(problem), *processes(problem)]),
    "classification",
)


def _class_shares(problem: Problem, _: LinearFit | None) -> list[Candidate]:
    """Jeffreys' prior gives each class half a label."""
    counts = problem.targets.sum(axis=0) + 0.5
    member = Constant(counts / counts.sum())
    return [Candidate("constant", member, member.predict(problem.inputs))]


# Labels of one class have nothing else to teach.
ONE_CLASS = Kind("constant", _class_shares, "classification")
