"""The ``model`` argument: the kinds of model by name, and estimators as kinds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._features.families.taylor import Taylor
from fewlabels._labels.labels import Task
from fewlabels._models.blend import on_scales, rescaled
from fewlabels._models.classification import Constant, LogChances, log_chances
from fewlabels._models.gaussian_process.classifier import class_scores
from fewlabels._models.gaussian_process.smooth import number_processes
from fewlabels._models.least_squares import LinearFit, held_out_errors
from fewlabels._models.logistic import logistic
from fewlabels._models.options import LINEAR, spans_orders
from fewlabels._models.problem import Candidate, Inputs, Problem, group_folds
from fewlabels._models.ridge import ridge
from fewlabels._models.scikit_learn import View, forest, weight_argument, wrapped
from fewlabels._streams import is_online

# Fewer distinct rows cannot tell one kind of model from another.
LEAST_TO_COMPARE = 12


# No candidates stand for the least-squares fit that it is given.
Fitter = Callable[[Problem, LinearFit | None], list[Candidate]]


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """The paper's estimator as a member."""

    intercept: float
    slopes: FloatArray

    def predict(self, inputs: Inputs) -> FloatArray:
        return (inputs.vectors @ self.slopes + self.intercept)[:, None]


def auto(problem: Problem, linear: LinearFit | None) -> list[Candidate]:
    """The default's candidates. An empty list means that ``linear`` itself is the model."""
    if problem.has_classes:
        return class_scores(problem, with_trees=True)
    if problem.copies.max() + 1 < LEAST_TO_COMPARE or (linear and linear.is_exact):
        return straight(problem, linear)
    found = processes(problem, linear)
    # Labels that do follow a straight line are learnt sooner without any curve.
    plain = [rescaled(problem, ridge(problem), LINEAR)] if LINEAR in problem.scales else []
    least = min((problem.loss(each.held_out) for each in found), default=0)
    return found + [each for each in plain if problem.loss(each.held_out) < least]


def processes(problem: Problem, linear: LinearFit | None) -> list[Candidate]:
    if not np.ptp(problem.targets):
        return straight(problem, linear)
    return class_scores(problem, False) if problem.has_classes else number_processes(problem)


def straight(problem: Problem, linear: LinearFit | None) -> list[Candidate]:
    """Least squares where the labels allow it, and otherwise a fit with a ridge penalty."""
    if problem.has_classes:
        return [logistic(problem)]
    scale = LINEAR if LINEAR in problem.scales else problem.scales[0]
    # However few the labels, some that span orders of magnitude are no straight line.
    is_wide = spans_orders(problem.targets[:, 0]) and not (linear and linear.is_exact)
    scales = problem.scales if is_wide else (scale,)
    if linear and scales == (LINEAR,):
        # The formula for its error takes every label for independent evidence.
        has_copies = problem.units.max() + 1 < len(problem)
        return _least_squares(problem, linear) if has_copies and not linear.is_exact else []

    def fit(own: Problem) -> Candidate:
        again = linear and LinearFit(linear.vectors, own.targets[:, 0], own.shares, linear.penalty)
        return (_least_squares(own, again) or [ridge(own)])[0]

    return on_scales(problem, fit, scales)


def _least_squares(problem: Problem, linear: LinearFit | None) -> list[Candidate]:
    """Least squares as a candidate, if the other labels can predict nearly every one."""
    if linear is None or linear.freedom < 3:
        return []
    is_judged = np.bincount(problem.copies, linear.hat)[problem.copies] < 1 - 1e-6
    if is_judged.mean() <= 0.5:
        return []
    errors = held_out_errors(linear.residuals, linear.hat, problem.copies)
    held_out = np.where(is_judged, linear.labels - errors, linear.level)[:, None]
    for fold in [] if problem.groups is None else group_folds(problem.groups):
        held_out[fold, 0] = linear.without(fold).predict(linear.vectors[fold])
    member = LeastSquares(float(linear.intercept), linear.slopes)
    return [Candidate("linear", member, held_out)]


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
        Whether it chooses the scale, and takes bounds from the labels.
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

        from fewlabels._models.estimators import WeightedRegressor, checked_alpha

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


def _on_any_scale(fit: Callable[[Problem], Candidate]) -> Fitter:
    def fitter(problem: Problem, _: LinearFit | None) -> list[Candidate]:
        if not problem.has_classes:
            return on_scales(problem, fit)
        found = fit(problem)
        return [Candidate(found.name, LogChances(found.member), log_chances(found.held_out))]

    return fitter


def _penalised(estimator: Any, problem: Problem, linear: LinearFit | None) -> list[Candidate]:
    if linear and problem.scales[0].name == "linear":
        return []
    return on_scales(problem, partial(_estimator, "linear", estimator))


def _estimator(name: str, estimator: Any, problem: Problem) -> Candidate:
    """A network makes its own terms, and only the online learners are sure to take sparse rows."""
    from fewlabels._models.estimators import TwoLayerRegressor

    view: View = "everything" if is_online(estimator) else "terms"
    if isinstance(estimator, TwoLayerRegressor):
        view = "points" if estimator.bias else "uncentred"
    return wrapped(problem, name, estimator, view, standardise=name == "online")


def _online(problem: Problem) -> Candidate:
    from fewlabels._streams.estimators import OnlineClassifier, OnlineRegressor

    # Few labels need many passes to settle, and many need few.
    passes = min(max(20_000 // len(problem), 3), 50)
    learner = OnlineClassifier if problem.has_classes else OnlineRegressor
    return _estimator("online", learner(passes=passes), problem)


def _network(problem: Problem) -> Candidate:
    """The network that the rows were chosen for."""
    from fewlabels._models.estimators import TwoLayerRegressor

    family = problem.excerpt.family
    taylor = family if isinstance(family, Taylor) else Taylor()
    network = TwoLayerRegressor(taylor.activation, bias=taylor.bias, random_state=problem.seed)
    return _estimator("network", network, problem)


KINDS = {
    kind.name: kind
    for kind in [
        Kind("auto", auto, adapts=True),
        Kind("linear", straight),
        Kind("gp", processes, adapts=True),
        Kind("trees", _on_any_scale(forest)),
        Kind("network", _on_any_scale(_network), "regression"),
        Kind("online", _on_any_scale(_online)),
    ]
}


def _class_shares(problem: Problem, _: LinearFit | None) -> list[Candidate]:
    """Jeffreys' prior gives each class half a label."""
    counts = problem.targets.sum(axis=0) + 0.5
    member = Constant(np.log(counts))
    return [Candidate("constant", member, member.predict(problem.inputs))]


# Labels of one class have nothing else to teach.
ONE_CLASS = Kind("constant", _class_shares, "classification")
