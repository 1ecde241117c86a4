"""Labels that are only known to lie below or above a limit, by expectation propagation.

Such a label's likelihood is the process's probability of lying beyond its limit. Each is
replaced by the noisy observation that has the same effect on the posterior (Minka, 2001).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._models.gaussian_process.additive import MOST_TUNED, Layout
from fewlabels._models.gaussian_process.likelihood import Likelihood
from fewlabels._models.problem import Problem
from fewlabels._models.scales import Scale

_TUNINGS, _SWEEPS, _DAMPING = 3, 8, 0.6
_QUANTILES = (np.arange(15) + 0.5) / 15
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Imputed:
    """The labels with each limit replaced: by its expected value, and by one typical draw.

    Models learn best from the first. Their errors are honest only against the second.
    """

    means: FloatArray
    draws: FloatArray
    log_density: float = 0.0


def imputed(problem: Problem, sides: IntArray) -> Imputed:
    """``sides`` is -1 where the label is below its value, 1 above, and 0 where it is exact."""
    labels = problem.targets[:, 0]
    if not sides.any():
        return Imputed(labels, labels)
    layout = Layout.of(problem)
    each = (_on_scale(layout, labels, sides, scale) for scale in problem.scales)
    return max(each, key=lambda found: found.log_density)


def _on_scale(layout: Layout, labels: FloatArray, sides: IntArray, scale: Scale) -> Imputed:
    from scipy.special import log_ndtr, ndtri_exp

    values = scale(labels)
    level, spread = values.mean(), values.std() or 1.0
    limits = (values - level) / spread
    centres, deviations, settings = np.empty(len(labels)), np.empty(len(labels)), None
    # Many labels are taken in interleaved parts, which share the first one's settings.
    parts = -(-len(labels) // MOST_TUNED)
    for part in range(parts):
        rows = np.arange(part, len(labels), parts)
        likelihood = layout.likelihood(rows, limits[rows])
        for _ in range(1 if part else _TUNINGS):
            settings = settings if part else likelihood.best(settings)
            assert settings is not None
            likelihood, centres[rows], deviations[rows] = _propagated(
                likelihood, settings, limits[rows], sides[rows]
            )

    gaps = (limits - centres) / deviations
    stretch = np.maximum(scale.stretch(values, 1e-3 * spread) * spread * deviations, 1e-300)
    exact = -(gaps**2) / 2 - np.log(stretch)
    log_density = np.where(sides, log_ndtr(-sides * gaps), exact).sum()

    def beyond(quantiles: FloatArray) -> FloatArray:
        steps = -sides * ndtri_exp(np.log(quantiles) + log_ndtr(-sides * gaps))
        return np.where(sides, scale.back(level + spread * (centres + deviations * steps)), labels)

    # These quantiles are even over the limits, so the draws add little chance of their own.
    draws = beyond((np.cumsum(sides != 0) * _GOLDEN + 0.5) % 1 * 0.98 + 0.01)
    return Imputed(beyond(_QUANTILES[:, None]).mean(axis=0), draws, float(log_density))


def _propagated(
    likelihood: Likelihood, settings: FloatArray, limits: FloatArray, sides: IntArray
) -> tuple[Likelihood, FloatArray, FloatArray]:
    """The likelihood with new stand-in observations, and each label as the others predict it."""
    from scipy.special import log_ndtr

    prior, family = likelihood.covariance(settings)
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
    return replace(likelihood, labels=values, known_noises=noises), centres, np.sqrt(variances)
