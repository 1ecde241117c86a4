"""Fit on the labels' roots or logarithms, and predict means in the labels' own units."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._models.problem import Candidate, Inputs, Member, Problem
from fewlabels._models.scales import Scale

# A scale is given up once its held-out log density is this much lower, for each label.
_HOPELESS = 0.3
_OVERSHOOT = 1.2


@dataclass(frozen=True, eq=False)
class Rescaled:
    """A member that works on a scale, where its errors have this ``spread``.

    Its predictions stop at a ``ceiling``, since squares and powers magnify an extrapolation.
    """

    member: Member
    scale: Scale
    spread: float
    ceiling: float

    def predict(self, inputs: Inputs) -> FloatArray:
        return self.means(self.member.predict(inputs))

    def means(self, values: FloatArray) -> FloatArray:
        return np.minimum(self.scale.mean(values, self.spread), self.ceiling)


def on_scales(
    problem: Problem, fit: Callable[[Problem], list[Candidate]], scales: Sequence[Scale] = ()
) -> list[Candidate]:
    """Fit on each of the scales, by default the problem's, and keep those that suit the labels."""
    found = []
    for scale in scales or problem.scales:
        own = problem.on(scale)
        for candidate in fit(own):
            spread = float(np.sqrt(own.loss(candidate.held_out)))
            density = _log_density(own, scale, spread)
            found.append((density, _rescaled(problem, candidate, scale, spread)))
    best = max(density for density, _ in found)
    suited = {each.scale for density, each in found if density >= best - _HOPELESS}
    return [each for _, each in found if each.scale in suited]


def _log_density(problem: Problem, scale: Scale, spread: float) -> float:
    """Up to a constant, in the labels' own units, were the errors normal on the scale."""
    if not spread:
        return np.inf
    stretch = scale.stretch(problem.targets[:, 0], spread)
    return float(-np.log(np.maximum(stretch * spread, 1e-300)).mean())


def _rescaled(problem: Problem, candidate: Candidate, scale: Scale, spread: float) -> Candidate:
    if scale.name == "linear":
        return candidate
    # A long tail's mean rests on errors that no label has shown. Where normal ones would make the
    # predictions add up to far more than the labels do, the tail is taken to be shorter.
    most = _OVERSHOOT * problem.shares @ problem.targets
    spreads = spread * np.linspace(1, 0, 21)
    spread = next(
        (s for s in spreads if problem.shares @ scale.mean(candidate.held_out, s) <= most), 0
    )
    # Few labels may well have missed the largest. A scale that the user set is trusted all the way.
    room = 1.25 + 30 / len(problem) if len(problem.scales) > 1 else np.inf
    ceiling = room * problem.targets.max()
    member = Rescaled(candidate.member, scale, float(spread), float(ceiling))
    return replace(candidate, member=member, held_out=member.means(candidate.held_out), scale=scale)
