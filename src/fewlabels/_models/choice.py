"""Fit the kind of model asked for, or choose among the kinds by weighted cross-validation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._models.blend import Blend
from fewlabels._models.forest import forest
from fewlabels._models.held_out import stakes
from fewlabels._models.linear import LinearFit
from fewlabels._models.logistic import logistic
from fewlabels._models.problem import Candidate, Inputs, Problem
from fewlabels._models.process import processes
from fewlabels._models.ridge import ridge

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


def built_in(problem: Problem, kind: str, linear: LinearFit | None) -> Blend | None:
    """Fit "auto", "linear", "gp" or "trees". None stands for ``linear`` itself."""
    if kind == "gp":
        return blended(problem, processes(problem), linear)
    if kind == "trees":
        return blended(problem, [forest(problem)], linear)
    plain = kind == "linear" or len(problem) < _LEAST_TO_COMPARE
    if linear and (plain or _is_exact(linear)):
        return None
    candidates = _straight(problem, linear)
    if not plain:
        candidates += [*processes(problem), forest(problem)]
    blend = blended(problem, candidates, linear)
    if linear and candidates[0].name == "linear":
        return blend if _clearly_beats(problem, blend, candidates[0], linear) else None
    return blend


def blended(problem: Problem, candidates: list[Candidate], linear: LinearFit | None) -> Blend:
    if problem.has_classes:
        return Blend.of(problem, candidates, problem.weights)
    return Blend.of(problem, candidates, stakes(problem.shares, problem.pool_size, linear))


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
    gains = stakes(problem.shares, problem.pool_size, linear) * (theirs - ours)
    return bool(gains.sum() > gains.std() * np.sqrt(len(gains)))
