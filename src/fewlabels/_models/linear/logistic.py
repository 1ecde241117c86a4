"""Logistic regression with a ridge penalty, each class against the rest.

The labels count equally: rows aimed at the boundary stand for few others, yet say the most
about it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.groups import held_out_shifts
from fewlabels._core.linalg import log_softmax
from fewlabels._features.basis import with_intercept
from fewlabels._models.linear.span import Span
from fewlabels._models.problem import Candidate, Inputs, Member, Problem

# On a design of unit variance. Each fit starts the next.
_PENALTIES = 10.0 ** np.arange(1.0, -3.6, -0.5)
_INTERCEPT_PENALTY = 0.01
_NEWTON_STEPS = 50


@dataclass(frozen=True, eq=False)
class Odds:
    """Probabilities from a member that gives log odds."""

    scores: Member

    def predict(self, inputs: Inputs) -> FloatArray:
        return probabilities(self.scores.predict(inputs))


def probabilities(log_odds: FloatArray) -> FloatArray:
    """Two classes need only the second one's column.

    >>> probabilities(np.log([[3.0]])).round(6)
    array([[0.25, 0.75]])
    """
    if log_odds.shape[1] == 1:
        log_odds = np.hstack([-log_odds, log_odds])
    return np.exp(log_softmax(-np.logaddexp(0, -log_odds)))


def logistic(problem: Problem) -> Candidate:
    candidates = []
    for span in Span.choices(problem.inputs):
        intercepts, slopes, held_out = _tuned(problem, span.design)
        candidates.append(Candidate("logistic", Odds(span.lines(intercepts, slopes)), held_out))
    return min(candidates, key=lambda candidate: problem.loss(candidate.held_out))


def _tuned(problem: Problem, design: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Intercepts, slopes and held-out probabilities, at the penalty with the least log loss."""
    from scipy.special import log_expit

    outcomes = problem.targets[:, 1:] if problem.targets.shape[1] == 2 else problem.targets
    center = design.mean(axis=0)
    design = with_intercept(design - center)
    coefficients = np.zeros((design.shape[1], outcomes.shape[1]))
    path = []
    for penalty in _PENALTIES:
        penalties = np.append(_INTERCEPT_PENALTY, np.full(len(center), penalty))
        pairs = zip(outcomes.T, coefficients.T, strict=True)
        fits = [
            newton(design, outcome, penalties, start, problem.groups) for outcome, start in pairs
        ]
        coefficients, scores = (np.column_stack(each) for each in zip(*fits, strict=True))
        loss = -log_expit((2 * outcomes - 1) * scores).sum()
        path.append((loss, coefficients, scores))
        if len(path) > 3 and path[-3][0] < path[-2][0] < loss:
            break
    _, coefficients, scores = min(path, key=lambda step: step[0])
    return coefficients[0] - center @ coefficients[1:], coefficients[1:], probabilities(scores)


def newton(
    design: FloatArray,
    outcome: FloatArray,
    penalties: FloatArray,
    start: FloatArray,
    groups: IntArray | None = None,
) -> tuple[FloatArray, FloatArray]:
    """Minimise the log loss plus ``penalties @ b**2 / 2``.

    Returns b, and each row's log odds after one Newton step toward the fit without its group.
    """
    from scipy.linalg import cho_factor, cho_solve, solve_triangular
    from scipy.special import expit, log_expit

    def objective(b: FloatArray) -> float:
        return float(penalties @ b**2 / 2 - log_expit((2 * outcome - 1) * (design @ b)).sum())

    b, value = start, objective(start)
    for _ in range(_NEWTON_STEPS):
        chances = expit(design @ b)
        pulls, curvatures = chances - outcome, chances * (1 - chances)
        rooted = design * np.sqrt(curvatures)[:, None]
        root = cho_factor(rooted.T @ rooted + np.diag(penalties), lower=True, check_finite=False)
        gradient = pulls @ design + penalties * b
        step = cho_solve(root, gradient, check_finite=False)
        if step @ gradient < 1e-4:
            b = b - step
            break
        while (lower := objective(b - step)) > value:
            step /= 2
        b, value = b - step, lower
    whitened = solve_triangular(root[0], design.T, lower=True, check_finite=False)
    if groups is not None:
        roots = np.sqrt(np.maximum(curvatures, 1e-12))
        return b, design @ b + held_out_shifts((whitened * roots).T, pulls / roots, groups) / roots
    reach = (whitened**2).sum(axis=0)
    return b, design @ b + pulls * reach / np.maximum(1 - curvatures * reach, 1e-9)
