"""The Gaussian process for numbers: lines and a curve for each column, plus a joint Matérn term."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray, evenly_spaced
from fewlabels._core.linalg import matern
from fewlabels._models.gaussian_process.column_terms import ColumnTerms, Terms
from fewlabels._models.gaussian_process.covariance import MaternCovariance
from fewlabels._models.gaussian_process.likelihood import Likelihood
from fewlabels._models.linear.ridge import ridge_at, ridge_halving_ratio
from fewlabels._models.linear.span import Lines, Span, inverse_root
from fewlabels._models.problem import Candidate, Inputs, Problem
from fewlabels._models.rescaling import on_scales

NAME = "Gaussian process"

# Tuning is cubic in the labels that it sees, and predicting is linear in the centres.
MOST_TUNED = 400
MOST_CENTERS = 1000
_CHUNK_ROWS = 512

# A label's noise is taken to fall with this power of its weight.
_WEIGHT_POWER = 0.25
_FREEDOM, _MOST_SURPRISE = 5.0, 6.0


@dataclass(frozen=True, eq=False)
class AdditiveProcess:
    """``terms @ slopes + matern(places, centers) @ duals``, plus the family's own ``lines``."""

    covariance: MaternCovariance
    slopes: FloatArray
    centers: FloatArray
    duals: FloatArray
    lines: Lines

    def predict(self, inputs: Inputs) -> FloatArray:
        values = self.lines.predict(inputs)
        for start in range(0, len(inputs), _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            terms = self.covariance.terms(inputs.points[chunk])
            curves = matern(terms.places * self.covariance.inverse_lengths, self.centers)
            values[chunk] += terms.values @ self.slopes + curves @ self.duals
        return values


@dataclass(frozen=True, eq=False)
class Layout:
    """Where the labelled rows lie, which is the same on every scale.

    Attributes
    ----------
    span : Span, optional
        The family's terms and the wide block, where the columns' own lines leave those out.
    offsets : ndarray of shape (n_labels, any)
        An indicator for each group. Without them, the curves would bend to tell groups apart.
    """

    columns: ColumnTerms
    terms: Terms
    span: Span | None
    noises: FloatArray
    offsets: FloatArray

    @classmethod
    def of(cls, problem: Problem, is_rough: bool = False) -> Layout:
        columns, inputs = ColumnTerms.learn(problem.sample, is_rough), problem.inputs
        is_plain = inputs.wide is None and not inputs.features.expansion
        span = None if is_plain and columns.n_groups > 1 else Span.of(inputs)
        # Replicates split their row's weight, which makes none of them noisier.
        noises = np.bincount(problem.copies, problem.shares)[problem.copies] ** -_WEIGHT_POWER
        groups, offsets = problem.groups, np.empty((len(problem), 0))
        if groups is not None and groups.max() < MOST_CENTERS:
            offsets = np.eye(groups.max() + 1)[groups]
        return cls(
            columns, columns(inputs.points), span, noises / (problem.shares @ noises), offsets
        )

    @property
    def family(self) -> FloatArray:
        if self.span is None:
            return self.offsets
        return np.hstack([self.span.design - self.span.design.mean(axis=0), self.offsets])

    def likelihood(self, rows: IntArray, labels: FloatArray) -> Likelihood:
        """``labels`` are these rows', standardised."""
        family, terms = self.family[rows], self.terms.take(rows)
        return Likelihood(self.columns, terms, family @ family.T, labels, self.noises[rows])


def additive_processes(problem: Problem, with_rough: bool = True) -> list[Candidate]:
    """One for each scale that suits the labels, and a rough one on the best of those."""
    layout = Layout.of(problem)
    smooth = on_scales(problem, lambda own: [_process(own, layout)])
    if not with_rough or not layout.columns.frequencies.any():
        return smooth
    rough, best = (
        Layout.of(problem, True),
        min(smooth, key=lambda each: problem.loss(each.held_out)),
    )
    return smooth + on_scales(problem, lambda own: [_process(own, rough)], [best.scale])


def usual_covariance(sample: Inputs) -> MaternCovariance:
    """The prior before any label, for a pool with this random sample."""
    columns, one = ColumnTerms.learn(sample), np.ones(1)
    likelihood = Likelihood(columns, columns(sample.points[:1]), np.zeros((1, 1)), one, one)
    return likelihood.covariance(np.zeros(4 * columns.n_groups + 3))[0]


def _process(problem: Problem, layout: Layout) -> Candidate:
    labels, some = problem.targets[:, 0], evenly_spaced(len(problem), MOST_TUNED)
    spread = labels.std() or 1.0
    likelihood = layout.likelihood(some, (labels[some] - labels.mean()) / spread)
    settings = likelihood.best()
    covariance, family = likelihood.covariance(settings)

    # Coordinates whose inner products are the kernel's, so that the process is a ridge fit.
    places, roots = layout.terms.places * covariance.inverse_lengths, np.sqrt(covariance.variances)
    centers = places[evenly_spaced(len(places), MOST_CENTERS)]
    to_duals = inverse_root(matern(centers, centers)) * np.sqrt(covariance.curves)
    blocks = [layout.terms.values * roots, matern(places, centers) @ to_duals]
    design, weights = np.hstack([*blocks, layout.family * np.sqrt(family)]), 1 / layout.noises
    fit = partial(ridge_at, design, labels, penalty=covariance.noise, copies=problem.copies)
    intercepts, slopes, held_out = fit(weights)
    # One step toward Student's noise: a label counts for less the further the others miss it.
    residuals = labels - (design @ slopes + intercepts)[:, 0]
    squares = (
        np.abs(residuals * (labels - held_out[:, 0])) * weights / (covariance.noise * spread**2)
    )
    weights = weights * (_FREEDOM + 1) / (_FREEDOM + np.minimum(squares, _MOST_SURPRISE**2))
    intercepts, slopes, held_out = fit(weights, groups=problem.groups)
    ratio = ridge_halving_ratio(problem, design, weights, covariance.noise, held_out)
    held_out[some, 0] -= spread * likelihood.optimism(settings)

    own, curved, straight = np.split(slopes, np.cumsum([block.shape[1] for block in blocks]))
    # A new group's offset is unknown, so it is no part of a prediction.
    straight = straight[: len(straight) - layout.offsets.shape[1]]
    lines = Lines(intercepts, straight, np.empty(0, dtype=np.int64), straight)
    if span := layout.span:
        straight = straight * np.sqrt(family)
        lines = span.lines(intercepts - span.design.mean(axis=0) @ straight, straight)
    process = AdditiveProcess(covariance, own * roots[:, None], centers, to_duals @ curved, lines)
    if layout.offsets.size:
        covariance = replace(covariance, noise=covariance.noise + family)
    return Candidate(NAME, process, held_out, ratio, covariance=covariance)
