"""The default: choose among the kinds of model by weighted cross-validation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._models.blend import Blend
from fewlabels._models.forest import forest
from fewlabels._models.gaussian_process.process import processes
from fewlabels._models.linear.linear_fit import LinearFit
from fewlabels._models.linear.logistic import logistic
from fewlabels._models.linear.ridge import ridge
from fewlabels._models.problem import Candidate, Inputs, Problem
from fewlabels._models.uncertainty.held_out import error_weights

# Fewer labels cannot tell one kind of model from another.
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


def auto(problem: Problem, linear: LinearFit | None) -> Blend | None:
    """None stands for ``linear`` itself."""
    if len(problem) < _LEAST_TO_COMPARE or (linear and _is_exact(linear)):
        return straight(problem, linear)
    candidates = [*_straight(problem, linear), *processes(problem), forest(problem)]
    blend = blended(problem, candidates, linear)
    if linear and candidates[0].name == "linear":
        return blend if _clearly_beats(problem, blend, candidates[0], linear) else None
    return blend


def straight(problem: Problem, linear: LinearFit | None) -> Blend | None:
    """Least squares where the labels allow it, and otherwise a fit with a ridge penalty."""
    return None if linear else blended(problem, _straight(problem, None), None)


def blended(problem: Problem, candidates: list[Candidate], linear: LinearFit | None) -> Blend:
    if problem.has_classes:
        return Blend.of(problem, candidates, problem.weights)
    return Blend.of(problem, candidates, error_weights(problem.shares, problem.pool_size, linear))


def _straight(problem: Problem, linear: LinearFit | None) -> list[Candidate]:
    if problem.has_classes:
        return [logistic(problem)]
    candidates = []
    if linear and linear.freedom >= 3 and linear.informative.mean() > 0.5:
        held_out = np.where(linear.informative, linear.held_out, linear.labels)[:, None]
        member = LeastSquares(float(linear.intercept), linear.slopes)
        excess = float(linear.shares @ linear.gain(linear.vectors))
        candidates.append(Candidate("linear", member, held_out, (1 + 2 * excess) / (1 + excess)))
    if not candidates or len(problem) < _LABELS_PER_UNKNOWN * problem.inputs.features.rank:
        candidates.append(ridge(problem))
    return candidates


def _is_exact(linear: LinearFit) -> bool:
    rounding = 1e-7 * linear.label_spread + 1e-14 * abs(linear.level)
    return bool(linear.freedom > 0 and np.abs(linear.residuals).max() <= rounding)


def _clearly_beats(problem: Problem, blend: Blend, plain: Candidate, linear: LinearFit) -> bool:
    """By one standard error. Otherwise the fit that can be read off its coefficients stays."""
    ours, theirs = (
        ((each.held_out - problem.targets)[:, 0] / linear.label_spread) ** 2
        for each in (blend, plain)
    )
    gains = error_weights(problem.shares, problem.pool_size, linear) * (theirs - ours)
    return bool(gains.sum() > gains.std() * np.sqrt(len(gains)))
