"""Mix candidates in the shares that predict held-out labels best."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.groups import design_effect
from fewlabels._models.problem import Candidate, Inputs, Member, Problem

# Shares are drawn toward even ones as if by this many labels, since few cannot tell members apart.
_EVENING_LABELS = 20
_LEAST_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Blend:
    """Members with shares that sum to 1. The rest is as in ``Candidate``."""

    names: tuple[str, ...]
    members: tuple[Member, ...]
    shares: FloatArray
    held_out: FloatArray
    halving_ratio: float

    @classmethod
    def of(cls, problem: Problem, candidates: list[Candidate], weights: FloatArray) -> Blend:
        """``weights`` say how much each label's squared error counts."""
        errors = np.array([each.held_out - problem.targets for each in candidates])
        count = len(problem) / design_effect(errors.mean(axis=0)[:, 0], problem.groups)
        errors = (errors * np.sqrt(weights)[:, None]).reshape(len(candidates), -1).T
        shares = _mixture(errors, _EVENING_LABELS / count)
        ratios = np.array([each.halving_ratio for each in candidates])
        known = ~np.isnan(ratios)
        halving_ratio = (
            np.average(ratios[known], weights=shares[known] + 1e-9) if known.any() else np.nan
        )
        kept = [each for each, share in zip(candidates, shares, strict=True) if share]
        shares = shares[shares > 0]
        return cls(
            tuple(each.name for each in kept),
            tuple(each.member for each in kept),
            shares,
            np.tensordot(shares, [each.held_out for each in kept], 1),
            float(halving_ratio),
        )

    @property
    def by_name(self) -> dict[str, float]:
        """Each kind's share, the largest first."""
        totals = {name: float(self.shares[np.equal(self.names, name)].sum()) for name in self.names}
        return dict(sorted(totals.items(), key=lambda item: -item[1]))

    def predict(self, inputs: Inputs) -> FloatArray:
        return np.tensordot(self.shares, [member.predict(inputs) for member in self.members], 1)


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
    shares[shares < _LEAST_SHARE * shares.sum()] = 0.0
    return shares / shares.sum()
