"""Weighted ridge regression, with every label's leave-one-out prediction in closed form."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.groups import design_effect, held_out_shifts
from fewlabels._core.linalg import squared_norms, thin_svd
from fewlabels._models.linear.linear_fit import held_out_errors
from fewlabels._models.linear.span import Span
from fewlabels._models.problem import Candidate, Problem

# On a design of unit variance, from next to none up to one that leaves only the mean.
_PENALTIES = np.logspace(-10, 2, 49)


@dataclass(frozen=True, eq=False)
class RidgePath:
    """Minimisers of ``sum(weights * (labels - c - design @ b)**2) + penalty * |b|**2``."""

    labels: FloatArray
    shares: FloatArray
    center: FloatArray
    left: FloatArray
    sizes: FloatArray
    right: FloatArray
    total: float

    @classmethod
    def of(cls, design: FloatArray, labels: FloatArray, weights: FloatArray) -> RidgePath:
        shares = weights / weights.sum()
        center = shares @ design
        centred = (design - center) * np.sqrt(shares)[:, None]
        left, sizes, right = thin_svd(centred)
        return cls(labels, shares, center, left, sizes, right, float(weights.sum()))

    def solve(self, penalties: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The intercepts, and the slopes as one column for each penalty."""
        gains = self.sizes / (self.sizes**2 + penalties[:, None] / self.total)
        slopes = self.right.T @ (gains * (self._weighted_labels @ self.left)).T
        return self.shares @ self.labels - self.center @ slopes, slopes

    def held_out(
        self, penalties: FloatArray, copies: IntArray | None = None, groups: IntArray | None = None
    ) -> FloatArray:
        """Of shape (n_labels, n_penalties)."""
        kept = (self.sizes**2 / (self.sizes**2 + penalties[:, None] / self.total)).T
        weighted = self._weighted_labels
        residuals = weighted[:, None] - self.left @ (kept * (weighted @ self.left)[:, None])
        hat, roots = self.shares[:, None] + self.left**2 @ kept, np.sqrt(self.shares)[:, None]
        if groups is not None:
            factors = (np.hstack([roots, self.left * np.sqrt(own)]) for own in kept.T)
            shifts = list(map(partial(held_out_shifts, groups=groups), factors, residuals.T))
            return self.labels[:, None] - (residuals + np.transpose(shifts)) / roots
        return self.labels[:, None] - held_out_errors(residuals / roots, hat, copies)

    @property
    def _weighted_labels(self) -> FloatArray:
        return (self.labels - self.shares @ self.labels) * np.sqrt(self.shares)


def ridge_at(
    design: FloatArray,
    labels: FloatArray,
    weights: FloatArray,
    penalty: float,
    copies: IntArray | None = None,
    groups: IntArray | None = None,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """``RidgePath``'s intercepts, slopes and held-out labels, more quickly for one penalty.

    The ``labels`` may have several columns.
    """
    from scipy.linalg import cholesky, solve_triangular

    shares, roots = weights / weights.sum(), np.sqrt(weights)[:, None]
    labels = labels.reshape(len(labels), -1)
    center, level = shares @ design, shares @ labels
    rows, centred = (design - center) * roots, (labels - level) * roots
    triangle = cholesky(rows.T @ rows + penalty * np.eye(len(center)), check_finite=False)
    whitened = solve_triangular(triangle, rows.T, trans="T", check_finite=False)
    slopes = solve_triangular(triangle, whitened @ centred, check_finite=False)
    hat, residuals = shares + squared_norms(whitened.T), (centred - rows @ slopes) / roots
    if groups is None:
        errors = held_out_errors(residuals, hat[:, None], copies)
    else:
        factor = np.c_[np.sqrt(shares), whitened.T]
        errors = residuals + held_out_shifts(factor, residuals * roots, groups) / roots
    return level - center @ slopes, slopes, labels - errors


def ridge(problem: Problem) -> Candidate:
    """Average over penalties by how well each predicts held-out labels.

    With few labels the best penalty is largely luck, and an average is steadier.
    """
    candidates = [_averaged(problem, span) for span in Span.choices(problem.inputs)]
    return min(candidates, key=lambda candidate: problem.loss(candidate.held_out))


def _averaged(problem: Problem, span: Span) -> Candidate:
    labels, shares = problem.targets[:, 0], problem.shares
    path = RidgePath.of(span.design, labels, shares)
    held_out = path.held_out(_PENALTIES, problem.copies, problem.groups)
    losses = shares @ (held_out - labels[:, None]) ** 2 + np.finfo(float).tiny
    count = len(labels) / design_effect(held_out[:, losses.argmin()] - labels, problem.groups)
    odds = (losses.min() / losses) ** (count / 2) + 1e-300
    # Held-out labels cannot tell the slightest penalties apart, but a new row's prediction can be
    # wild under them. Slopes of the labels' own size call for the noise's share over the count.
    spread = shares @ (labels - shares @ labels) ** 2
    odds *= _PENALTIES * spread >= min(losses.min(), spread) / len(labels) / 10
    odds = odds[:, None] / odds.sum()
    intercepts, slopes = path.solve(_PENALTIES)
    return Candidate("ridge", span.lines(intercepts @ odds, slopes @ odds), held_out @ odds)
