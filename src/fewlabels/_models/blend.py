"""Fit candidates on each scale, and mix them in the shares that predict held-out labels best.

This is stacking (Breiman, 1996).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._models.options import Scale
from fewlabels._models.problem import Candidate, Inputs, Member, Problem, design_effect

# Shares are drawn toward even ones as if by this many labels, since few cannot tell members apart.
_EVENING_LABELS = 20
# A scale is given up once its held-out log density is this much lower, for each label.
HOPELESS = 0.3


@dataclass(frozen=True, eq=False)
class Blend:
    """Members with shares that sum to 1. ``held_out`` is as in ``Candidate``."""

    names: tuple[str, ...]
    members: tuple[Member, ...]
    shares: FloatArray
    held_out: FloatArray

    @classmethod
    def of(cls, problem: Problem, candidates: list[Candidate], weights: FloatArray) -> Blend:
        """Mix the candidates to lower their held-out squared errors, with these ``weights``."""
        errors = np.array([each.held_out - problem.targets for each in candidates])
        count = len(problem) / design_effect(errors.mean(axis=0)[:, 0], problem.groups)
        # A label that every candidate misses by far would settle the shares by chance.
        least = np.maximum(np.abs(errors[:, :, 0]).min(axis=0), 1e-300)
        weights = weights * (problem.bounded(least) / least) ** 2
        errors = (errors * np.sqrt(weights)[:, None]).reshape(len(candidates), -1).T
        shares = _mixture(errors, _EVENING_LABELS / count)
        kept = [each for each, share in zip(candidates, shares, strict=True) if share]
        shares = shares[shares > 0]
        return cls(
            tuple(each.name for each in kept),
            tuple(each.member for each in kept),
            shares,
            np.tensordot(shares, [each.held_out for each in kept], 1),
        )

    @property
    def by_name(self) -> dict[str, float]:
        """Each kind's share, the largest first."""
        totals = {name: float(self.shares[np.equal(self.names, name)].sum()) for name in self.names}
        return dict(sorted(totals.items(), key=lambda item: -item[1]))

    def predict(self, inputs: Inputs) -> FloatArray:
        return inputs.in_chunks(self._predict)

    def _predict(self, inputs: Inputs) -> FloatArray:
        return np.tensordot(self.shares, [member.predict(inputs) for member in self.members], 1)

    @property
    def unbent(self) -> Blend:
        """The blend with each scale's curve followed far past the labels."""
        members = (
            replace(each, scale=each.scale.unbent) if isinstance(each, Rescaled) else each
            for each in self.members
        )
        return replace(self, members=tuple(members))


def _mixture(errors: FloatArray, evening: float) -> FloatArray:
    """Minimise |errors @ c|^2 + evening * sum(c^2 * each column's square) over shares c.

    For a homogeneous objective, a softly held sum gives the same proportions as a fixed one.
    """
    from scipy.optimize import nnls

    errors = errors / (np.abs(errors).max() or 1.0)
    sizes = np.linalg.norm(errors, axis=0)
    if not sizes.all():
        return np.eye(len(sizes))[sizes.argmin()]
    system = np.vstack([errors / sizes, np.sqrt(evening) * np.eye(len(sizes)), sizes.min() / sizes])
    shares = nnls(system, np.append(np.zeros(len(system) - 1), 1.0))[0] / sizes
    # A member with a sliver would cost as much time as the others.
    shares[shares < 0.05 * shares.sum()] = 0.0
    return shares / shares.sum()


@dataclass(frozen=True, eq=False)
class Rescaled:
    """A member that works on a curved scale, and predicts means in the labels' own units.

    A mean is ``back(value + offset) + extra``. That is Duan's (1983) smearing estimate, which
    averages ``back(value + error)`` over the held-out errors.
    """

    member: Member
    scale: Scale
    offset: float
    extra: float

    def predict(self, inputs: Inputs) -> FloatArray:
        return self.means(self.member.predict(inputs))

    def means(self, values: FloatArray) -> FloatArray:
        return self.scale.back(values + self.offset) + self.extra


def on_scales(
    problem: Problem, fit: Callable[[Problem], Candidate], scales: Sequence[Scale] = ()
) -> list[Candidate]:
    """Fit on each of the scales, by default the problem's, and keep those that suit the labels."""
    found = [rescaled(problem, fit(problem.on(each)), each) for each in scales or problem.scales]
    best = max(each.density for each in found)
    return [each for each in found if each.density >= best - HOPELESS]


def rescaled(problem: Problem, candidate: Candidate, scale: Scale) -> Candidate:
    """A candidate that was fitted on the scale, in the labels' own units."""
    values = scale(problem.targets[:, 0])
    errors = problem.bounded(values - candidate.held_out[:, 0])
    candidate = replace(candidate, scale=scale, density=log_density(scale, values, errors))
    if scale.name == "linear":
        return candidate
    if scale.name == "log":
        offset, extra = float(np.log(problem.shares @ np.exp(errors))), 0.0
    else:
        offset = float(problem.shares @ errors)
        extra = float(problem.shares @ (errors - offset) ** 2)
    member = Rescaled(candidate.member, scale, offset, extra)
    return replace(candidate, member=member, held_out=member.means(candidate.held_out))


def log_density(scale: Scale, values: FloatArray, errors: FloatArray) -> float:
    """The log density of a label, up to a constant, were the errors on the scale normal."""
    if not (spread := float(np.sqrt(np.mean(errors**2)))):
        return np.inf
    return float(-np.log(np.maximum(scale.stretch(values, spread) * spread, 1e-300)).mean())
