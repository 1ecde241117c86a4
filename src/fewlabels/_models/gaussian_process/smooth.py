"""The Gaussian process for labels that have next to no noise, such as a simulator's.

Each column has a squared-exponential kernel g along an axis that it may bend. The covariance is

    joint * product(1 - share + share * g) + sum(single * g) + 1.

Shares of 1 give the usual anisotropic kernel. Small ones give a sum of main effects and ever
weaker interactions (Durrande and others, 2013), which far fewer labels can pin down.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray, evenly_spaced
from fewlabels._models.blend import on_scales
from fewlabels._models.gaussian_process.additive import NAME, additive_processes
from fewlabels._models.gaussian_process.censoring import saturating_process
from fewlabels._models.gaussian_process.column_terms import ColumnTerms, Terms
from fewlabels._models.gaussian_process.likelihood import Hyperprior, tuning_optimism
from fewlabels._models.problem import MOST_LABELS, Candidate, Inputs, Problem

# The work grows with the columns times the square of the labels, and then with their cube.
_MOST_COLUMNS, _MOST_TUNED = 25, 200

# A table's labels must leave less than this share of their variance to the other process.
_UNEXPLAINED = 0.01

# Of a column's inverse length, share and single variance.
_HYPERPRIOR = Hyperprior((np.log(0.4), -1, np.log(0.1)), (0.7, 1.5, 2), (0, 2, 2), (0.7, 2, 2))
# Physical laws are often powers, and bending a column's logarithm raises the column to a power.
# That serves for positive columns whose ends are within a factor. Others bend as they stand.
_USUAL_POWER, _POWER, _BEND, _WIDEST_FACTOR = 0.3, 0.5, 0.2, 30
# The last two settings are the joint variance and the noise.
_USUAL_LAST, _LAST = np.log([1.0, 1e-4]), np.array([3.0, 5.0])

# As a share of the prior variance. Less would be lost to rounding.
_LEAST_NOISE = 1e-11


@dataclass(frozen=True, eq=False)
class SmoothCovariance:
    """The smooth process's prior, in units of the labels' variance, with arrays by column."""

    terms: ColumnTerms
    inverse_lengths: FloatArray
    shares: FloatArray
    singles: FloatArray
    bends: FloatArray
    joint: float
    noise: float

    def between(self, first: Terms, second: Terms) -> FloatArray:
        """The covariance between two sets of rows, without the noise."""
        shape = len(first.places), len(second.places)
        ours, theirs = self.axes(first), self.axes(second)
        product, total = np.full(shape, self.joint), np.ones(shape)
        for group, (share, single) in enumerate(zip(self.shares, self.singles, strict=True)):
            # A category has several axes.
            own = self.terms.place_groups == group
            values = np.exp(-((ours[own, :, None] - theirs[own, None]) ** 2).sum(axis=0) / 2)
            total += single * values
            product *= share * values + (1 - share)
        return product + total

    def diagonal(self, terms: Terms) -> FloatArray:
        return np.full(len(terms.places), self.joint + self.singles.sum() + 1)

    def mixed(self, known: Terms, mixing: FloatArray) -> Callable[[Terms], FloatArray]:
        return lambda terms: self.between(terms, known) @ mixing

    def axes(self, terms: Terms) -> FloatArray:
        """(exp(bend * place) - 1) / bend, in lengths, of shape (n_places, n_rows)."""
        from scipy.special import exprel

        groups = self.terms.place_groups
        bends = self.bends[groups] * (groups < len(self.terms.numbers))
        bent = terms.places * exprel(np.minimum(bends * terms.places, 30))
        return np.ascontiguousarray((bent * self.inverse_lengths[groups]).T)


@dataclass(frozen=True, eq=False)
class SmoothProcess:
    """A fitted smooth process: ``level + covariance(rows, centers) @ duals``."""

    covariance: SmoothCovariance
    centers: FloatArray
    duals: FloatArray
    level: float

    def predict(self, inputs: Inputs) -> FloatArray:
        prior = self.covariance
        values = prior.between(prior.terms.of(inputs), prior.terms(self.centers)) @ self.duals
        return values[:, None] + self.level


@dataclass(frozen=True, eq=False)
class SmoothLikelihood:
    """Standardised labels under the process. Settings are in prior standard deviations.

    ``variations`` are as ``_axes`` gives them.
    """

    columns: ColumnTerms
    variations: FloatArray
    terms: Terms
    labels: FloatArray

    def best(self) -> FloatArray:
        from scipy.optimize import minimize

        # From the usual lengths, a column's quick waves pass for noise, so shorter ones go too.
        quick = np.arange(len(self._prior[0])) < self.columns.n_groups
        starts = np.linalg.solve(self._prior[1], np.outer(quick, [0, 1])).T
        options = {"maxiter": 80, "gtol": 0.05, "ftol": 1e-5, "maxcor": 30}
        search = partial(minimize, self.objective, jac=True, method="L-BFGS-B", options=options)
        return min(map(search, starts), key=lambda found: found.fun).x

    def covariance(self, settings: FloatArray) -> SmoothCovariance:
        from scipy.special import expit

        values = np.clip(self._prior[0] + self._prior[1] @ settings, -25, 12)
        lengths, shares, singles, bends = values[:-2].reshape(4, -1)
        singles, (joint, noise) = np.exp(singles), np.exp(values[-2:]).tolist()
        noise += _LEAST_NOISE * (joint + float(singles.sum()) + 1)
        each = np.exp(lengths), expit(shares), singles, bends
        return SmoothCovariance(self.columns, *each, joint, noise)

    def objective(self, settings: FloatArray) -> tuple[float, FloatArray]:
        """The negative log posterior, and its gradient."""
        inverse, half_log_det, slopes = self._state(settings)
        dual = inverse @ self.labels
        pull = inverse - np.outer(dual, dual)
        gradient = slopes @ (pull - np.diag(pull.diagonal() / 2))[self._pairs]
        value = self.labels @ dual / 2 + half_log_det + settings @ settings / 2
        return float(value), gradient @ self._prior[1] + settings

    def optimism(self, settings: FloatArray) -> FloatArray:
        """See ``tuning_optimism``."""
        inverse, _, slopes = self._state(settings)
        changes = inverse @ slopes[:, self._entries]
        fisher = np.tensordot(changes, changes, ((1, 2), (2, 1)))
        dual = inverse @ self.labels
        own = -changes @ dual, -(changes * inverse).sum(axis=2)
        # With no noise to hide behind, the errors change far more with the settings.
        return tuning_optimism(inverse, dual, fisher, self._prior[1], *own, charges=2)

    @cached_property
    def _prior(self) -> tuple[FloatArray, FloatArray]:
        """The settings' means, and a root of their covariance."""
        count, variations = self.columns.n_groups, self.variations
        means = np.repeat(_HYPERPRIOR.usual - np.array([0, 0, np.log(count)]), count)
        means = np.r_[means, _USUAL_POWER * variations, _USUAL_LAST]
        bends = np.where(variations, _POWER * variations + _BEND / 6, _BEND)
        return means, _HYPERPRIOR.root(count, np.r_[bends, _LAST])

    @cached_property
    def _pairs(self) -> tuple[IntArray, IntArray]:
        """Each pair of labels once, since the covariance is symmetric."""
        first, second = np.triu_indices(len(self.labels))
        return first, second

    @cached_property
    def _entries(self) -> IntArray:
        """The pair that each entry of a matrix belongs to."""
        entries = np.empty((len(self.labels),) * 2, np.int64)
        entries[self._pairs] = entries.T[self._pairs] = np.arange(len(self._pairs[0]))
        return entries

    def _state(self, settings: FloatArray) -> tuple[FloatArray, float, FloatArray]:
        """The covariance's inverse, half its log determinant, and the pairs' slopes by setting."""
        from scipy.special import exprel

        prior, (first, second) = self.covariance(settings), self._pairs
        shares, singles = prior.shares[:, None], prior.singles[:, None]
        axes = prior.axes(self.terms)
        gaps = axes.take(first, axis=1) - axes.take(second, axis=1)
        squares = np.eye(len(shares))[:, self.columns.place_groups] @ gaps**2
        kernels = np.exp(-squares / 2)
        factors = shares * kernels + (1 - shares)
        product = prior.joint * factors.prod(axis=0)
        others = product * shares / factors
        pulls = -(others + singles) * kernels

        count = len(self.columns.numbers)
        places = self.terms.places.T[:count]
        turns = np.minimum(prior.bends[:count, None] * places, 30)
        is_slight = np.abs(turns) < 1e-4
        bending = np.where(is_slight, 0.5, (np.exp(turns) - exprel(turns)) / (turns + is_slight))
        bending *= places**2 * prior.inverse_lengths[:count, None]
        bent = bending.take(first, axis=1) - bending.take(second, axis=1)

        slopes = np.empty((len(settings), len(first)))
        by_length, by_share, by_single, by_bend = np.split(slopes[:-2], 4)
        np.multiply(pulls, squares, out=by_length)
        np.multiply(others * (1 - shares), kernels - 1, out=by_share)
        np.multiply(singles, kernels, out=by_single)
        by_bend[:count], by_bend[count:] = pulls[:count] * gaps[:count] * bent, 0
        slopes[-2:] = product, prior.noise * (first == second)
        matrix = (product + by_single.sum(axis=0) + 1 + slopes[-1])[self._entries]
        return *_inverted(matrix), slopes


def number_processes(problem: Problem) -> list[Candidate]:
    """The additive processes, and the smooth one where rows come from ranges or noise is slight."""
    others = additive_processes(problem) + saturating_process(problem)
    encoder, labels = problem.inputs.features.encoder, problem.targets[:, 0]

    def loss(candidates: list[Candidate]) -> float:
        return min(float(problem.shares @ (c.held_out[:, 0] - labels) ** 2) for c in candidates)

    variance = problem.shares @ (labels - problem.shares @ labels) ** 2
    is_likely = encoder.is_from_ranges or loss(others) < _UNEXPLAINED * variance
    is_small = len(encoder.used) <= _MOST_COLUMNS and len(problem) <= MOST_LABELS
    if not is_likely or not is_small or encoder.projection or not problem.copies.any():
        return others
    # A table seldom has an exact law, so there only the likeliest scale is worth the time.
    scales = (
        problem.scales if encoder.is_from_ranges else (max(others, key=lambda c: c.density).scale,)
    )
    # A shift guards the logarithm against noise near zero, and spoils an exact product.
    scales = tuple(replace(s, shift=s.shift / 1000) if labels.min() > 0 else s for s in scales)
    smooth = on_scales(problem, partial(_process, *_axes(problem.sample)), scales)
    # The first candidate gives the error bars their scale.
    return smooth + others if loss(smooth) < loss(others) else others + smooth


def _axes(sample: Inputs) -> tuple[ColumnTerms, FloatArray]:
    """The places, and the coefficient of variation of each column that may be a power."""
    columns, encoder = ColumnTerms.learn(sample), sample.features.encoder
    warps, variations = columns.warps.copy(), np.zeros(columns.n_groups)
    by_start = {encoder.spans[column.name].start: column for column in encoder.used}
    for index, start in enumerate(columns.numbers.tolist()):
        zero = encoder.origin[start]
        values = sample.points[:, start] - zero
        if by_start[start].spacing != "log" and values.max() < _WIDEST_FACTOR * values.min():
            variations[index] = values.std() / values.mean()
            # Far from its origin, asinh is the logarithm. A narrow column's is a straight line.
            warps[index] = (1000, zero) if variations[index] > 0.03 else (0, 0)
    return columns.bare(warps, sample.points), variations


def _process(columns: ColumnTerms, variations: FloatArray, problem: Problem) -> Candidate:
    labels, some = problem.targets[:, 0], evenly_spaced(len(problem), _MOST_TUNED)
    level, spread = float(labels.mean()), labels.std() or 1.0
    centred, terms = labels - level, columns(problem.inputs.points)
    likelihood = SmoothLikelihood(columns, variations, terms.take(some), centred[some] / spread)
    settings = likelihood.best()
    prior = likelihood.covariance(settings)

    matrix = prior.between(terms, terms) + prior.noise * np.eye(len(labels))
    inverse = _inverted(matrix)[0]
    duals = np.asarray(np.linalg.solve(matrix, centred), np.float64)
    together = problem.units == problem.units[:, None]
    held_out = (labels - np.linalg.solve(inverse * together, duals))[:, None]

    # The more labels the tuning has not seen, the less it can have flattered the fit.
    held_out[some, 0] -= spread * likelihood.optimism(settings) * (len(some) / len(labels)) ** 2
    member = SmoothProcess(prior, problem.inputs.points, duals, level)
    return Candidate(NAME, member, held_out, prior)


def _inverted(matrix: FloatArray) -> tuple[FloatArray, float]:
    from scipy.linalg import cho_solve, cholesky

    root = cholesky(matrix, lower=True, check_finite=False)
    inverse = cho_solve((root, True), np.eye(len(root)), check_finite=False)
    return inverse, float(np.log(root.diagonal()).sum())
