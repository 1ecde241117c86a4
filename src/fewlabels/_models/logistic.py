"""Logistic regression with a ridge penalty, each class against the rest.

The labels count equally: rows aimed at the boundary stand for few others, yet say the most
about it.
"""

from __future__ import annotations

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.linalg import log_softmax
from fewlabels._features.basis import with_intercept
from fewlabels._models.problem import Candidate, Problem, held_out_shifts
from fewlabels._models.ridge import Span

# On a design of unit variance. Each fit starts the next.
_PENALTIES = 10.0 ** np.arange(1.0, -3.6, -0.5)
_INTERCEPT_PENALTY = 0.01
_NEWTON_STEPS = 50


def logistic(problem: Problem) -> Candidate:
    """Fit logistic regression as a candidate that gives scores."""
    spans = Span.choices(problem.inputs)
    fits = [tuned_logistic(problem, span.design) for span in spans]
    best = int(np.argmax([np.sum(log_softmax(each[2])[problem.targets > 0]) for each in fits]))
    return Candidate("logistic", spans[best].lines(*fits[best][:2]), fits[best][2])


def tuned_logistic(
    problem: Problem, design: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Intercepts, slopes and held-out scores, at the penalty with the least log loss."""
    from scipy.special import log_expit

    is_binary = problem.targets.shape[1] == 2
    outcomes = (problem.targets[:, is_binary:] > 0).astype(np.float64)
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
    if is_binary:
        coefficients, scores = coefficients * [-0.5, 0.5], scores * [-0.5, 0.5]
    return coefficients[0] - center @ coefficients[1:], coefficients[1:], scores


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
