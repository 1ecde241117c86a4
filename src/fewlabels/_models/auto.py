"""The default: a blend of straight lines, Gaussian processes and trees, on the scales that suit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.groups import group_folds
from fewlabels._models.gaussian_process.process import processes
from fewlabels._models.linear.least_squares import held_out_errors
from fewlabels._models.linear.linear_fit import LinearFit
from fewlabels._models.linear.logistic import logistic
from fewlabels._models.linear.ridge import ridge
from fewlabels._models.problem import Candidate, Inputs, Problem
from fewlabels._models.rescaling import on_scales
from fewlabels._models.scales import LINEAR, spans_orders
from fewlabels._models.scikit_learn.forest import forest

# Fewer distinct rows cannot tell one kind of model from another.
_LEAST_TO_COMPARE = 12

# With fewer labels than this for each unknown, a penalty may beat plain least squares.
_LABELS_PER_UNKNOWN = 3


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """The paper's estimator as a member."""

    intercept: float
    slopes: FloatArray

    def predict(self, inputs: Inputs) -> FloatArray:
        return (inputs.vectors @ self.slopes + self.intercept)[:, None]


def auto(problem: Problem, linear: LinearFit | None) -> list[Candidate]:
    """No candidates stand for ``linear`` itself."""
    if problem.copies.max() + 1 < _LEAST_TO_COMPARE or (linear and is_exact_fit(linear)):
        return straight(problem, linear)
    if problem.has_classes:
        return [logistic(problem), *processes(problem), forest(problem)]

    def typical_miss(candidate: Candidate) -> float:
        return float(np.median(np.abs(candidate.held_out - problem.targets)))

    curves = processes(problem)
    suited = list(dict.fromkeys(each.scale for each in curves))
    trees = on_scales(problem, lambda own: [forest(own)], suited[:1])
    count = len(problem) if problem.groups is None else problem.groups.max() + 1
    if count < _LABELS_PER_UNKNOWN * problem.excerpt.plan.rank:
        return [*curves, *trees, *on_scales(problem, lambda own: [ridge(own)], suited)]
    plain = _least_squares(problem, linear)
    # One huge label makes the linear scale look unsuited, even where a line explains it.
    if LINEAR not in suited and min([*plain, *curves], key=typical_miss).name != "linear":
        plain = []
    return [*curves, *trees, *plain]


def straight(problem: Problem, linear: LinearFit | None) -> list[Candidate]:
    """Least squares where the labels allow it, and otherwise a fit with a ridge penalty."""
    if problem.has_classes:
        return [logistic(problem)]
    scale = LINEAR if LINEAR in problem.scales else problem.scales[0]
    # However few the labels, some that span orders of magnitude are no straight line.
    is_wide = spans_orders(problem.targets[:, 0]) and not (linear and is_exact_fit(linear))
    scales = problem.scales if is_wide else (scale,)
    if linear and scales == (LINEAR,):
        # The formula for its error takes every label for independent evidence.
        has_copies = problem.units.max() + 1 < len(problem)
        return _least_squares(problem, linear) if has_copies and not is_exact_fit(linear) else []

    def fit(own: Problem) -> list[Candidate]:
        again = linear and LinearFit(linear.vectors, own.targets[:, 0], own.shares, linear.penalty)
        return _least_squares(own, again) or [ridge(own)]

    return on_scales(problem, fit, scales)


def _least_squares(problem: Problem, linear: LinearFit | None) -> list[Candidate]:
    """None unless the other labels can predict nearly every one."""
    if linear is None or linear.freedom < 3:
        return []
    is_judged = np.bincount(problem.copies, linear.hat)[problem.copies] < 1 - 1e-6
    if is_judged.mean() <= 0.5:
        return []
    errors = held_out_errors(linear.residuals, linear.hat, problem.copies)
    held_out = np.where(is_judged, linear.labels - errors, linear.level)[:, None]
    for fold in [] if problem.groups is None else group_folds(problem.groups):
        held_out[fold, 0] = linear.without(fold).predict(linear.vectors[fold])
    excess = float(linear.shares @ linear.gain(linear.vectors))
    member = LeastSquares(float(linear.intercept), linear.slopes)
    return [Candidate("linear", member, held_out, (1 + 2 * excess) / (1 + excess))]


def is_exact_fit(linear: LinearFit) -> bool:
    rounding = 1e-7 * linear.label_spread + 1e-14 * abs(linear.level)
    return bool(linear.freedom > 0 and np.abs(linear.residuals).max() <= rounding)
