"""Weighted ridge regression, with leave-one-out predictions in closed form."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray, evenly_spaced
from fewlabels._core.linalg import squared_norms, thin_svd
from fewlabels._features.wide_block import inner_products, occupied
from fewlabels._models.least_squares import held_out_errors
from fewlabels._models.problem import (
    MOST_LABELS,
    Candidate,
    Inputs,
    Problem,
    design_effect,
    held_out_shifts,
)

# On a design of unit variance, from next to none up to one that leaves only the mean.
_PENALTIES = np.logspace(-10, 2, 49)

_FAINT = 1e-12


def ridge_path(
    design: FloatArray,
    labels: FloatArray,
    weights: FloatArray,
    penalties: FloatArray,
    copies: IntArray | None = None,
    groups: IntArray | None = None,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Minimise ``sum(weights * (labels - c - design @ b)**2) + penalty * |b|**2``.

    Returns the intercepts, the slopes and the held-out labels, with a column for each penalty.
    """
    shares, penalties = weights / weights.sum(), penalties[:, None] / weights.sum()
    center, level, roots = shares @ design, shares @ labels, np.sqrt(shares)[:, None]
    left, sizes, right = thin_svd((design - center) * roots)
    centred = (labels - level) * roots[:, 0]
    slopes = right.T @ (sizes / (sizes**2 + penalties) * (centred @ left)).T
    kept = (sizes**2 / (sizes**2 + penalties)).T
    residuals = centred[:, None] - left @ (kept * (centred @ left)[:, None])
    if groups is None:
        errors = held_out_errors(residuals / roots, shares[:, None] + left**2 @ kept, copies)
    else:
        factors = (np.hstack([roots, left * np.sqrt(own)]) for own in kept.T)
        shifts = list(map(partial(held_out_shifts, groups=groups), factors, residuals.T))
        errors = (residuals + np.transpose(shifts)) / roots
    return level - center @ slopes, slopes, labels[:, None] - errors


def ridge_at(
    design: FloatArray,
    labels: FloatArray,
    weights: FloatArray,
    penalty: float,
    copies: IntArray | None = None,
    groups: IntArray | None = None,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The intercepts, slopes and held-out labels for one penalty, quicker than ``ridge_path``.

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
    intercepts, slopes, held_out = ridge_path(
        span.design, labels, shares, _PENALTIES, problem.copies, problem.groups
    )
    losses = shares @ (held_out - labels[:, None]) ** 2 + np.finfo(float).tiny
    count = len(labels) / design_effect(held_out[:, losses.argmin()] - labels, problem.groups)
    odds = (losses.min() / losses) ** (count / 2) + 1e-300
    # Held-out labels cannot tell the slightest penalties apart, but a new row's prediction can be
    # wild under them. Slopes of the labels' own size call for the noise's share over the count.
    spread = shares @ (labels - shares @ labels) ** 2
    odds *= _PENALTIES * spread >= min(losses.min(), spread) / len(labels) / 10
    odds = odds[:, None] / odds.sum()
    return Candidate("ridge", span.lines(intercepts @ odds, slopes @ odds), held_out @ odds)


@dataclass(frozen=True, eq=False)
class Lines:
    """Linear functions: ``intercepts + terms @ slopes + wide[:, columns] @ wide_slopes``."""

    intercepts: FloatArray
    slopes: FloatArray
    columns: IntArray
    wide_slopes: FloatArray

    def predict(self, inputs: Inputs) -> FloatArray:
        values = inputs.terms[:, : len(self.slopes)] @ self.slopes + self.intercepts
        if len(self.columns):
            values += inputs.wide[:, self.columns] @ self.wide_slopes
        return values


class Span:
    """The labelled rows' coordinates, their ``design``, of mean squared length 1 about their mean.

    They keep the rows' inner products, so a penalty on them is one on the slopes. ``n_terms`` keeps
    just the first terms, without the wide block.
    """

    def __init__(self, inputs: Inputs, n_terms: int | None = None) -> None:
        terms, self._anchors = inputs.terms[:, :n_terms], None
        if inputs.wide is None or n_terms:
            _, sizes, directions = thin_svd(terms)
            axes = directions[sizes >= _FAINT * sizes[0]].T
            design = terms @ axes
        else:
            # A wide fit stays within the span of some labelled rows, which bounds its cost.
            some = evenly_spaced(len(inputs), MOST_LABELS)
            self._anchors = anchors = inputs.take(some)
            inner = terms @ anchors.terms.T + inner_products(inputs.wide, anchors.wide)
            axes = inverse_root(inner[some])
            design = inner @ axes
        scale = np.sqrt(design.var(axis=0).sum()) or 1.0
        self.design, self._axes = design / scale, axes / scale

    @classmethod
    def choices(cls, inputs: Inputs) -> list[Span]:
        """The spans with the wide block and, since remarks may be beside the point, without it."""
        plain = inputs.features.encoder.plain_width
        optional = inputs.wide is not None and plain and inputs.features.expansion is None
        return [cls(inputs), cls(inputs, plain)] if optional else [cls(inputs)]

    def lines(self, intercepts: FloatArray, coordinates: FloatArray) -> Lines:
        """The functions with these coefficients on the design."""
        mixed = self._axes @ coordinates
        if self._anchors is None:
            return Lines(intercepts, mixed, np.empty(0, dtype=np.int64), mixed[:0])
        columns = occupied(wide := self._anchors.wide)
        return Lines(intercepts, self._anchors.terms.T @ mixed, columns, wide[:, columns].T @ mixed)


def inverse_root(inner: FloatArray) -> FloatArray:
    """Nyström's map, from inner products with some rows to coordinates in their span."""
    from scipy.linalg import lapack

    # Cholesky's with pivots stops at the rank, in a fraction of an eigendecomposition's time.
    triangle, pivots, rank, _ = lapack.dpstrf(inner, tol=_FAINT * inner.trace())
    root = np.zeros((len(inner), max(rank, 1)))
    if rank:
        root[pivots[:rank] - 1] = np.triu(lapack.dtrtri(triangle[:rank, :rank])[0])
    return root
