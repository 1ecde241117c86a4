"""The Gaussian process for numbers, with Student's noise.

Student's noise is normal noise whose variance differs from label to label. So fitting alternates
between tuning the process and weighting each label by how far the others miss it (Lange, Little
and Taylor, 1989). No label is dropped, and a gross one pulls the fit little.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray, evenly_spaced
from fewlabels._core.linalg import matern
from fewlabels._models.blend import HOPELESS, log_density, rescaled
from fewlabels._models.gaussian_process.column_terms import ColumnTerms
from fewlabels._models.gaussian_process.likelihood import (
    DENSE,
    SPARSE,
    Hyperprior,
    Likelihood,
    LikelihoodState,
    MaternCovariance,
)
from fewlabels._models.options import Scale, winsorised
from fewlabels._models.problem import Candidate, Inputs, Problem
from fewlabels._models.ridge import Lines, Span, inverse_root, ridge_at

NAME = "Gaussian process"
# Tuning is cubic in the labels that it sees, and predicting is linear in the centres.
MOST_TUNED, MOST_CENTERS = 400, 1000
FREEDOM = 4.0


@dataclass(frozen=True, eq=False)
class AdditiveProcess:
    """A fitted process: ``terms @ slopes + matern(places, centers) @ duals``, plus ``lines``."""

    covariance: MaternCovariance
    slopes: FloatArray
    centers: FloatArray
    duals: FloatArray
    lines: Lines

    def predict(self, inputs: Inputs) -> FloatArray:
        prior, terms = self.covariance, self.covariance.terms.of(inputs)
        curves = matern(terms.places * prior.inverse_lengths, self.centers, prior.precision)
        return self.lines.predict(inputs) + terms.values @ self.slopes + curves @ self.duals


class LabelledTerms:
    """The labelled rows' terms and noises, which are the same on every scale.

    Attributes
    ----------
    span : Span, optional
        The family's terms and the wide block, where the columns' own lines leave those out.
    offsets : ndarray of shape (n_labels, any)
        An indicator for each group. Without them, the curves would bend to tell groups apart.
    """

    def __init__(self, problem: Problem) -> None:
        self.columns, inputs = ColumnTerms.learn(problem.sample), problem.inputs
        self.terms = self.columns.of(inputs)
        is_plain = inputs.wide is None and not inputs.features.expansion
        self.span = None if is_plain and self.columns.n_groups > 1 else Span(inputs)
        # A label that stands for many rows is trusted a little more. Replicates split their
        # row's weight, which makes none of them noisier.
        noises = np.bincount(problem.copies, problem.shares)[problem.copies] ** -0.25
        self.noises = noises / (problem.shares @ noises)
        groups, self.offsets = problem.groups, np.empty((len(problem), 0))
        if groups is not None and groups.max() < MOST_CENTERS:
            self.offsets = np.eye(groups.max() + 1)[groups]

    @property
    def family(self) -> FloatArray:
        if self.span is None:
            return self.offsets
        return np.hstack([self.span.design - self.span.design.mean(axis=0), self.offsets])

    def likelihood(self, rows: IntArray, labels: FloatArray) -> Likelihood:
        """The likelihood of these rows' standardised ``labels``."""
        family, terms = self.family[rows], self.terms.take(rows)
        return Likelihood(self.columns, terms, family @ family.T, labels, self.noises[rows])


def additive_processes(problem: Problem) -> list[Candidate]:
    """One for each scale that suits the labels, and a sparse one on the best of those."""
    layout, tunings = LabelledTerms(problem), list[_Tuning]()
    for scale in problem.scales:
        start = tunings[0].settings if tunings else None
        tunings.append(_Tuning(problem, layout, scale, DENSE, start))
    # A lump has no density, so then only the held-out errors can compare the scales.
    least = -np.inf if problem.is_lumpy else max(each.density for each in tunings) - HOPELESS
    found = [each.fitted() for each in tunings if each.density >= least]
    if layout.columns.n_groups > 1:
        scale = min(found, key=lambda each: problem.loss(each.held_out)).scale
        found.append(_Tuning(problem, layout, scale, SPARSE, None).fitted())
    return found


def usual_covariance(sample: Inputs) -> MaternCovariance:
    """The prior before any label, for a pool with this random sample."""
    columns, one = ColumnTerms.learn(sample), np.ones(1)
    likelihood = Likelihood(columns, columns(sample.points[:1]), np.zeros((1, 1)), one, one)
    return likelihood.state(np.zeros(4 * columns.n_groups + 3)).covariance


def standardisation(labels: FloatArray) -> tuple[float, float]:
    """The mean and the standard deviation, which a few gross labels do not sway."""
    bulk = np.median(labels) + winsorised(labels - np.median(labels))
    return float(bulk.mean()), float(bulk.std()) or 1.0


class _Tuning:
    """A process's settings on one scale, from ``some`` of the labels.

    ``excesses`` are the factors by which each label's noise is found to exceed the usual variance.
    """

    def __init__(
        self,
        problem: Problem,
        layout: LabelledTerms,
        scale: Scale,
        hyperprior: Hyperprior,
        settings: FloatArray | None,
    ) -> None:
        values, some = scale(problem.targets[:, 0]), evenly_spaced(len(problem), MOST_TUNED)
        level, spread = standardisation(values)
        labels, usual = (values - level) / spread, layout.noises[some]
        # The process could bend to meet a gross label, so one starts out as noise.
        beyond = (centred := labels - np.median(labels)) - problem.bounded(centred)
        excesses = 1 + 10 * beyond**2 * (problem.options.sought * beyond <= 0)
        likelihood = replace(layout.likelihood(some, labels[some]), hyperprior=hyperprior)
        for steps in (30, 8) if settings is None else (10, 5):
            likelihood = replace(likelihood, noises=usual * excesses[some])
            state = likelihood.state(settings := likelihood.best(settings, steps))
            dual, precisions = state.inverse @ likelihood.labels, state.inverse.diagonal()
            errors, noises = dual / precisions, state.covariance.noise * likelihood.noises
            squares = excesses[some] * (1 + noises * (dual**2 - precisions))
            excesses[some] = _excesses(problem, errors, squares)
        assert settings is not None
        self.problem, self.layout, self.scale, self.some = problem, layout, scale, some
        self.likelihood, self.settings, self.excesses = likelihood, settings, excesses
        self.density = log_density(scale, values[some], problem.bounded(errors * spread))

    def fitted(self) -> Candidate:
        problem, layout, some = self.problem, self.layout, self.some
        labels = self.scale(problem.targets[:, 0])

        def noises(design: FloatArray, penalty: float) -> FloatArray:
            found = layout.noises * self.excesses
            if len(some) == len(labels):
                return found
            # The other labels get their weights from a fit to those that tuned it.
            level, slopes, held_out = ridge_at(design[some], labels[some], 1 / found[some], penalty)
            errors = labels - (design @ slopes + level)[:, 0]
            errors[some] = labels[some] - held_out[:, 0]
            sizes = errors / np.sqrt(layout.noises)
            usual = np.mean(winsorised(sizes) ** 2) or 1.0
            return layout.noises * _excesses(problem, errors, sizes**2 / usual)

        found = fitted_process(
            problem, layout, self.likelihood.state(self.settings), labels, noises
        )
        spread = standardisation(labels)[1]
        found.held_out[some, 0] -= spread * self.likelihood.optimism(self.settings)
        return rescaled(problem, found, self.scale)


def fitted_process(
    problem: Problem,
    layout: LabelledTerms,
    state: LikelihoodState,
    labels: FloatArray,
    noises: Callable[[FloatArray, float], FloatArray],
) -> Candidate:
    """Fit the process as a ridge, in coordinates whose inner products are the kernel's.

    ``noises`` takes those coordinates and the usual noise, and gives each label's multiple of it.
    """
    covariance, family, roots = state.covariance, state.family, np.sqrt(state.covariance.variances)
    places = layout.terms.places * covariance.inverse_lengths
    centers = places[evenly_spaced(len(places), MOST_CENTERS)]
    to_duals = inverse_root(matern(centers, centers)) * np.sqrt(covariance.curves)
    blocks = [layout.terms.values * roots, matern(places, centers) @ to_duals]
    design = np.hstack([*blocks, layout.family * np.sqrt(family)])
    weights = 1 / noises(design, covariance.noise)
    intercepts, slopes, held_out = ridge_at(
        design, labels, weights, covariance.noise, problem.copies, problem.groups
    )
    own, curved, straight = np.split(slopes, np.cumsum([block.shape[1] for block in blocks]))
    # A new group's offset is unknown, so it is no part of a prediction.
    straight = straight[: len(straight) - layout.offsets.shape[1]]
    lines = Lines(intercepts, straight, np.empty(0, dtype=np.int64), straight)
    if span := layout.span:
        straight = straight * np.sqrt(family)
        lines = span.lines(intercepts - span.design.mean(axis=0) @ straight, straight)
    member = AdditiveProcess(covariance, own * roots[:, None], centers, to_duals @ curved, lines)
    if layout.offsets.size:
        covariance = replace(covariance, noise=covariance.noise + family)
    return Candidate(NAME, member, held_out, covariance)


def _excesses(problem: Problem, errors: FloatArray, squares: FloatArray) -> FloatArray:
    """Each label's noise variance under Student's noise, given the ``squares`` to expect of it."""
    # Heavy tails would take all but a lump of equal labels for noise.
    freedom = 100 if problem.is_lumpy else FREEDOM
    excesses = (freedom + squares) / (freedom + 1)
    # A label far better than expected is just what a search is after.
    return np.where(problem.options.sought * errors > 0, np.minimum(excesses, 1), excesses)
