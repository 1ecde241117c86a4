"""Labels that are only known to lie below or above a limit, by expectation propagation.

Such a label's likelihood is the process's probability of lying beyond its limit. Each is
replaced by the noisy observation that has the same effect on the posterior (Minka, 2001).

Labels that pile up at their lowest or highest value are limits in the same way, for a process
that goes on where the measurement saturates (Tobin, 1958).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fewlabels._core.arrays import GOLDEN, FloatArray, IntArray
from fewlabels._models.gaussian_process.additive import MOST_TUNED, LabelledTerms, fitted_process
from fewlabels._models.gaussian_process.likelihood import Likelihood
from fewlabels._models.options import Scale
from fewlabels._models.problem import Candidate, Inputs, Member, Problem

_SWEEPS, _DAMPING = 8, 0.6


def imputed(problem: Problem, sides: IntArray) -> tuple[FloatArray, FloatArray]:
    """The labels with each limit replaced: by its expected value, and by one typical draw.

    Models learn best from the first. Their errors are honest only against the second. ``sides`` is
    -1 for a label below its value, 1 above, and 0 if exact.
    """
    labels = problem.targets[:, 0]
    if not sides.any():
        return labels, labels
    layout = LabelledTerms(problem)
    each = (_on_scale(layout, labels, sides, scale) for scale in problem.scales)
    return max(each, key=lambda found: found[0])[1:]


@dataclass(frozen=True, eq=False)
class Saturating:
    """A member whose values, plus logistic noise of this ``width``, stop at two ends."""

    member: Member
    low: float
    high: float
    width: float

    def predict(self, inputs: Inputs) -> FloatArray:
        return self.means(self.member.predict(inputs))

    def means(self, values: FloatArray) -> FloatArray:
        gaps = np.array([self.low - values, values - self.high]) / self.width
        below, above = np.logaddexp(0, gaps)
        return np.asarray(values + self.width * (below - above))


def saturating_process(problem: Problem) -> list[Candidate]:
    """A process that stops at an end, if a tenth of the labels lie there and enough between."""
    labels = problem.targets[:, 0]
    ends = [
        end if np.mean(labels == end) >= 0.1 else np.nan for end in (labels.min(), labels.max())
    ]
    sides = (labels == ends[1]) * 1 - (labels == ends[0])
    if np.count_nonzero(sides) < 3 or len(np.unique(labels)) < 8:
        return []
    layout, level, spread = LabelledTerms(problem), labels.mean(), labels.std()
    likelihood, settings, (values, extras, _, deviations) = _stand_ins(
        layout, (labels - level) / spread, sides
    )
    values, state = level + spread * values, likelihood.state(settings)
    noises = layout.noises + extras / state.covariance.noise
    found = fitted_process(problem, layout, state, values, lambda *_: noises)
    found.held_out[_part(0, len(labels)), 0] -= spread * likelihood.optimism(settings)
    low, high = np.where(np.isnan(ends), [-np.inf, np.inf], ends).tolist()
    width = spread * float(np.median(deviations[sides == 0])) * 3**0.5 / np.pi
    member = Saturating(found.member, low, high, width)
    return [Candidate(found.name, member, member.means(found.held_out), density=-np.inf)]


def _part(number: int, count: int) -> IntArray:
    return np.arange(number, count, -(-count // MOST_TUNED))


def _stand_ins(
    layout: LabelledTerms, limits: FloatArray, sides: IntArray
) -> tuple[Likelihood, FloatArray, FloatArray]:
    """The tuned process, and four lines with an entry for each standardised label.

    They are its stand-in, the stand-in's further noise, and the mean and the standard deviation
    that the other labels give it. Many labels are taken in parts, and the first is tuned on.
    """
    found, rows, settings = np.empty((4, len(limits))), _part(0, len(limits)), None
    tuned = layout.likelihood(rows, limits[rows])
    for steps in 30, 15, 15:
        settings = tuned.best(settings, steps)
        tuned, found[:, rows] = _propagated(tuned, settings, limits[rows], sides[rows])
    assert settings is not None
    for rows in (_part(at, len(limits)) for at in range(1, -(-len(limits) // MOST_TUNED))):
        own = layout.likelihood(rows, limits[rows])
        found[:, rows] = _propagated(own, settings, limits[rows], sides[rows])[1]
    return tuned, settings, found


def _on_scale(
    layout: LabelledTerms, labels: FloatArray, sides: IntArray, scale: Scale
) -> tuple[float, FloatArray, FloatArray]:
    """The labels' log density on the scale, then the two results of ``imputed``."""
    from scipy.special import log_ndtr, ndtri_exp

    values = scale(labels)
    level, spread = values.mean(), values.std() or 1.0
    limits = (values - level) / spread
    centres, deviations = _stand_ins(layout, limits, sides)[2][2:]
    gaps = (limits - centres) / deviations
    stretch = np.maximum(scale.stretch(values, 1e-3 * spread) * spread * deviations, 1e-300)
    exact = -(gaps**2) / 2 - np.log(stretch)
    log_density = np.where(sides, log_ndtr(-sides * gaps), exact).sum()

    def beyond(quantiles: FloatArray) -> FloatArray:
        steps = -sides * ndtri_exp(np.log(quantiles) + log_ndtr(-sides * gaps))
        return np.where(sides, scale.back(level + spread * (centres + deviations * steps)), labels)

    # These quantiles are even over the limits, so the draws add little chance of their own.
    draws = beyond((np.cumsum(sides != 0) * GOLDEN + 0.5) % 1 * 0.98 + 0.01)
    return float(log_density), beyond((np.arange(15)[:, None] + 0.5) / 15).mean(axis=0), draws


def _propagated(
    likelihood: Likelihood, settings: FloatArray, limits: FloatArray, sides: IntArray
) -> tuple[Likelihood, FloatArray]:
    """The likelihood with new stand-ins, and the four lines of ``_stand_ins``."""
    from scipy.special import log_ndtr

    prior, family = (state := likelihood.state(settings)).covariance, state.family
    matrix = prior.between(likelihood.terms, likelihood.terms) + family * likelihood.family
    matrix += np.diag(prior.noise * likelihood.noises)
    values, noises, at = likelihood.labels.copy(), likelihood.known_noises + 0 * limits, sides != 0
    for sweep in range(_SWEEPS):
        inverse = np.linalg.inv(matrix + np.diag(noises))
        centres = values - inverse @ values / inverse.diagonal()
        variances = np.maximum(1 / inverse.diagonal() - noises, prior.noise / 10)
        # The moments of a normal that is cut at the limit.
        gaps = (sides * (centres - limits) / np.sqrt(variances))[at]
        hazards = np.exp(-(gaps**2) / 2 - log_ndtr(gaps)) / np.sqrt(2 * np.pi)
        shrinks = np.clip(hazards * (hazards + gaps), 1e-6, 1 - 1e-6)
        precisions = shrinks / (variances[at] * (1 - shrinks))
        pulls = precisions * (centres[at] + (sides * np.sqrt(variances))[at] * hazards / shrinks)
        if sweep:
            pulls += (1 - _DAMPING) * (values[at] / noises[at] - pulls)
            precisions += (1 - _DAMPING) * (1 / noises[at] - precisions)
        values[at], noises[at] = pulls / precisions, 1 / precisions
    found = np.array([values, noises, centres, np.sqrt(variances)])
    return replace(likelihood, labels=values, known_noises=noises), found
