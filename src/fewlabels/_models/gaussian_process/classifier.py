"""The default for classes: kernel regressions on the classes' indicators.

Least squares classifies as well as the logistic loss does (Rifkin and Klautau, 2004). One solve
then serves all the classes, and gives every label's held-out scores too. But its scores level off
among the clear cases, which a rare class's threshold must tell apart. So with two classes, where
it costs little, the lines and the first process take the logistic loss.

Rows of one class tend to be one another's neighbours. Averaging over those keeps what they share,
and cancels much of the rest (Zhou and others, 2004).
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import FloatArray, IntArray, Wide, evenly_spaced
from fewlabels._core.linalg import matern_of, squared_distances
from fewlabels._features.wide_block import wide_distances
from fewlabels._models.gaussian_process.additive import MOST_TUNED, NAME
from fewlabels._models.gaussian_process.column_terms import ColumnTerms, Terms
from fewlabels._models.gaussian_process.likelihood import MaternCovariance
from fewlabels._models.logistic import logistic, tuned_logistic
from fewlabels._models.problem import Candidate, Inputs, Member, Problem
from fewlabels._models.ridge import Span, inverse_root, ridge_at
from fewlabels._models.scikit_learn import forest

_MOST_CENTERS = 600
# For rows whose distance from their mean is 1 on average.
_INVERSE_LENGTHS = np.sqrt(3) / np.array([0.5, 1, 2, 4])
_PENALTIES = 10 ** np.arange(-4, 1.1, 0.5)

_NEIGHBOURS, _MOST_ANCHORS = 20, 4000
_OWN_SHARE = 0.35


@dataclass(frozen=True, eq=False)
class OnPlaces:
    """A member that sees the rows' places, in which skewed columns are drawn in."""

    columns: ColumnTerms
    member: Member

    def predict(self, inputs: Inputs) -> FloatArray:
        return self.member.predict(replace(inputs, points=self.columns.of(inputs).places))


@dataclass(frozen=True, eq=False)
class KernelRidge:
    """A Matérn kernel around some labelled rows, whose ``scales`` end with the wide block's."""

    scales: FloatArray
    centers: FloatArray
    wide_centers: Wide
    duals: FloatArray
    intercepts: FloatArray

    def kernel(self, inputs: Inputs) -> FloatArray:
        scales = self.scales[:-1]
        squares = squared_distances(inputs.points * scales, self.centers * scales)
        if self.wide_centers is not None:
            squares += self.scales[-1] ** 2 * wide_distances(inputs.wide, self.wide_centers)
        return matern_of(squares)

    def predict(self, inputs: Inputs) -> FloatArray:
        return self.kernel(inputs) @ self.duals + self.intercepts


def class_scores(problem: Problem, with_trees: bool) -> list[Candidate]:
    """A process in which all columns count alike, one that favours some, trees and lines."""
    columns = with_neighbours(ColumnTerms.learn(problem.sample), problem.sample)
    placed = replace(problem.inputs, points=columns.of(problem.inputs).places)
    # So that the scores are about as large as log odds.
    problem = replace(problem, targets=problem.targets * (3 + np.log(problem.targets.shape[1])))
    found = [_process(problem, placed, by_separation=False)]
    # No single direction of a wide block says much, so these two gain nothing there.
    if placed.features.encoder.plain_width:
        found.append(_process(problem, placed, by_separation=True))
        found += [forest(problem, placed.points)] if with_trees else []
    first, *others = (replace(each, member=OnPlaces(columns, each.member)) for each in found)
    return [replace(first, covariance=_covariance(columns, placed)), *others, _lines(problem)]


def _covariance(columns: ColumnTerms, placed: Inputs) -> MaternCovariance:
    """The prior with the shortest length, which spreads a batch along the whole boundary."""
    spread = np.sqrt(placed.points.var(axis=0).sum()) or 1.0
    lengths = np.full(placed.points.shape[1], _INVERSE_LENGTHS[0] / spread)
    return MaternCovariance(columns, np.zeros(len(columns.frequencies)), lengths, 1.0, 0.1)


def _lines(problem: Problem) -> Candidate:
    if problem.targets.shape[1] == 2:
        return logistic(problem)
    spans, some = Span.choices(problem.inputs), evenly_spaced(len(problem), MOST_TUNED)
    best, penalty = _tuned(problem, some, (s.design[some] @ s.design[some].T for s in spans))
    intercepts, slopes, held_out = _ridge(problem, spans[best].design, penalty)
    return Candidate("linear", spans[best].lines(intercepts, slopes), held_out)


def _process(problem: Problem, placed: Inputs, by_separation: bool) -> Candidate:
    tuning = placed.take(some := evenly_spaced(len(problem), MOST_TUNED))
    scales = _scales(placed, problem.targets if by_separation else None)
    kernels = (_around(tuning, scales * each).kernel(tuning) for each in _INVERSE_LENGTHS)
    best, penalty = _tuned(problem, some, kernels)

    centers = evenly_spaced(len(problem), _MOST_CENTERS)
    member = _around(placed.take(centers), scales * _INVERSE_LENGTHS[best])
    to_duals = inverse_root((kernel := member.kernel(placed))[centers])
    if problem.targets.shape[1] == 2 and not by_separation:
        intercepts, slopes, held_out = tuned_logistic(problem, kernel @ to_duals)
    else:
        intercepts, slopes, held_out = _ridge(problem, kernel @ to_duals, penalty)
    # Among few labels, each has a say in the scales, which would flatter its held-out score.
    for fold in problem.splits(10) if by_separation and len(some) == len(problem) else ():
        kept, targets = placed.take(np.flatnonzero(~fold)), problem.targets[~fold]
        kernel = _around(kept, _scales(kept, targets) * _INVERSE_LENGTHS[best]).kernel(placed) + 1
        level, matrix = targets.mean(axis=0), kernel[~fold] + penalty * np.eye(len(kept))
        held_out[fold] = level + kernel[fold] @ np.linalg.solve(matrix, targets - level)
    member = replace(member, duals=to_duals @ slopes, intercepts=intercepts)
    return Candidate(NAME, member, held_out)


def _around(centers: Inputs, scales: FloatArray) -> KernelRidge:
    return KernelRidge(scales, centers.points, centers.wide, np.empty(0), np.empty(0))


def _scales(placed: Inputs, targets: FloatArray | None) -> FloatArray:
    """The scale of each place and of the wide block, which give the rows a variance of 1.

    With ``targets``, each is in proportion to its correlation ratio with the classes.
    """
    encoder, variances = placed.features.encoder, placed.points.var(axis=0)
    squares = np.ones(len(variances) + 1)
    if targets is not None:
        members = targets > 0
        means = members.T @ placed.points / np.maximum(members.sum(axis=0), 1)[:, None]
        squares[:-1] = (members @ means).var(axis=0) / (variances + 1e-12)
    whole = 0.0
    if encoder.projection:
        # The block's own places come last, and count as it does.
        own = slice(len(variances) - 2 * encoder.projection.width, len(variances))
        squares[own.start :] = squares[own] @ variances[own] / (variances[own].sum() or 1.0)
        some = placed.wide[evenly_spaced(len(placed), 100)]
        whole = 4 * squares[-1]
        squares[-1] = whole / (wide_distances(some, some).mean() / 2 or 1.0)
    return np.sqrt(squares / (squares[:-1] @ variances + whole or 1.0))


def _tuned(problem: Problem, some: IntArray, kernels: Iterable[FloatArray]) -> tuple[int, float]:
    """The kernel and the penalty with the least held-out loss on ``some`` of the labels."""
    targets, units, losses = problem.targets[some], problem.units[some], []
    together = units == units[:, None]
    for kernel in kernels:
        sizes, axes = np.linalg.eigh(kernel + 1)
        along = axes.T @ (targets - targets.mean(axis=0))
        for penalty in _PENALTIES:
            shrunk = axes / (sizes + penalty)
            if together.sum() > len(units):
                errors = np.linalg.solve(shrunk @ axes.T * together, shrunk @ along)
            else:
                errors = shrunk @ along / (shrunk * axes).sum(axis=1)[:, None]
            # A score that overshoots is no mistake.
            losses.append(np.sum(np.maximum(np.where(targets > 0, errors, -errors), 0) ** 2))
    best, at = divmod(int(np.argmin(losses)), len(_PENALTIES))
    return best, float(_PENALTIES[at])


def _ridge(
    problem: Problem, design: FloatArray, penalty: float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    return ridge_at(
        design, problem.targets, problem.weights, penalty, problem.copies, problem.groups
    )


@dataclass(frozen=True, eq=False)
class Neighbourhoods(ColumnTerms):
    """Column terms whose places end with the wide block's directions, averaged over neighbours.

    Attributes
    ----------
    anchors, smoothed : ndarray of shape (n_anchors, n_directions)
        Rows of the pool at unit length, and the same after two rounds of averaging.
    """

    anchors: NDArray[np.float32]
    smoothed: NDArray[np.float32]

    def __call__(self, points: FloatArray) -> Terms:
        plain, own = super().__call__(points), _unit(points[:, -self.anchors.shape[1] :])
        blocks = np.array_split(own, len(own) // 500 + 1)
        around = np.vstack([self.smoothed[_nearest(b, self.anchors)].mean(axis=1) for b in blocks])
        # They count twice as long as the directions themselves.
        return Terms(plain.values, np.hstack([plain.places, 2.4 * _toward(own, around)]))


def with_neighbours(columns: ColumnTerms, sample: Inputs) -> ColumnTerms:
    """Terms without lines and waves, and with smoothed places where there is a wide block."""
    columns = columns.bare(columns.warps, sample.points)
    projection = sample.features.encoder.projection
    if not projection or not projection.width:
        return columns
    some = evenly_spaced(len(sample), _MOST_ANCHORS)
    smoothed = anchors = _unit(sample.points[some, -projection.width :])
    nearest = _nearest(anchors, anchors)
    for _ in range(2):
        smoothed = _toward(smoothed, smoothed[nearest].mean(axis=1))
    own = {each.name: getattr(columns, each.name) for each in fields(columns)}
    return Neighbourhoods(**own, anchors=anchors, smoothed=smoothed)


def _nearest(rows: NDArray[np.float32], anchors: NDArray[np.float32]) -> NDArray[np.intp]:
    # In a small pool, so many rows would reach across the classes.
    count = min(_NEIGHBOURS, len(anchors) // 50 + 1)
    return np.argpartition(rows @ -anchors.T, count - 1, axis=1)[:, :count]


def _toward(own: NDArray[np.float32], around: NDArray[np.float32]) -> NDArray[np.float32]:
    return _unit(_OWN_SHARE * own + (1 - _OWN_SHARE) * around)


def _unit(rows: NDArray[np.floating]) -> NDArray[np.float32]:
    return np.asarray(
        rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30), np.float32
    )
