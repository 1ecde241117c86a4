"""Tune the additive process by its marginal likelihood, under a hierarchical prior.

Its covariance adds up lines and waves along each column, and a Matérn 3/2 kernel in all of them.
Each column has four settings: the variances of its lines and of its waves, the frequency at
which its waves fade, and its inverse length. Three more follow: the variances of the Matérn
kernel, of the noise and of the family's own terms. All are logarithms.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.linalg import matern, squared_distances
from fewlabels._models.gaussian_process.column_terms import ColumnTerms, Terms
from fewlabels._models.options import winsorised

_LEAST_NOISE = 1e-7


@dataclass(frozen=True, eq=False)
class Hyperprior:
    """A normal prior on the settings.

    Attributes
    ----------
    usual : tuple of float
        The means of a column's settings.
    own, relevance, together : tuple of float
        The standard deviations of a setting's own departure, of the part that a column's settings
        share, and of the part that all columns share.
    """

    usual: tuple[float, ...]
    own: tuple[float, ...]
    relevance: tuple[float, ...]
    together: tuple[float, ...]

    def root(self, n_columns: int, last: FloatArray) -> FloatArray:
        """A root of the covariance of the columns' settings and the independent ``last`` ones."""
        from scipy.linalg import block_diag

        own = np.diag(np.square(self.own)) + np.outer(self.relevance, self.relevance)
        spread = np.kron(own, np.eye(n_columns))
        spread += np.kron(np.diag(np.square(self.together)), np.ones((n_columns, n_columns)))
        return np.linalg.cholesky(block_diag(spread, np.diag(last**2)))


# One expects most columns to matter a little, and the other a few to matter much.
DENSE, SPARSE = (
    Hyperprior(tuple(np.log(usual)), (0.7, 0.7, 0.6, 0.5), relevance, (1.2, 1.2, 0.5, 0.7))
    for usual, relevance in [
        ((0.3, 0.07, 2.5, 0.87), (1.4, 1.4, 0, 0.7)),
        ((0.1, 0.02, 2.5, 0.43), (2.8, 2.8, 0, 1.4)),
    ]
)


@dataclass(frozen=True, eq=False)
class MaternCovariance:
    """Independent terms, a Matérn 3/2 kernel in the places, a constant and noise.

    Attributes
    ----------
    variances : ndarray of shape (n_terms,)
    inverse_lengths : ndarray of shape (n_places,)
    """

    terms: ColumnTerms
    variances: FloatArray
    inverse_lengths: FloatArray
    curves: float
    noise: float

    @property
    def precision(self) -> type[np.floating]:
        """The kernel's type at many rows. Single is thrice as fast, if noise hides rounding."""
        return (
            np.float32 if self.noise > 1e-3 * (self.curves + self.variances.sum()) else np.float64
        )

    def between(self, first: Terms, second: Terms) -> FloatArray:
        values = matern(first.places * self.inverse_lengths, second.places * self.inverse_lengths)
        values *= self.curves
        values += (first.values * self.variances) @ second.values.T
        values += 1
        return values

    def diagonal(self, terms: Terms) -> FloatArray:
        return terms.values**2 @ self.variances + self.curves + 1

    def mixed(self, known: Terms, mixing: FloatArray) -> Callable[[Terms], FloatArray]:
        """The parts that belong to the known rows are multiplied out once.

        The products nearly cancel, so in single precision they would differ between processors.
        """
        dtype, places = self.precision, known.places * self.inverse_lengths
        # Most of the waves are far too faint to tell beside the noise.
        kept = np.flatnonzero(self.variances > 1e-3 * self.noise * (dtype is np.float32))
        lines = (known.values * self.variances).T[kept] @ mixing
        curves, constant = self.curves * mixing, mixing.sum(axis=0)

        def of(terms: Terms) -> FloatArray:
            values = matern(terms.places * self.inverse_lengths, places, dtype) @ curves
            values += terms.values.T[kept].T @ lines
            return values + constant

        return of


@dataclass(frozen=True, eq=False)
class LikelihoodState:
    """The covariance at some settings, and what the likelihood and its gradient need of it.

    Attributes
    ----------
    family : float
        The variance of the family's terms.
    slopes : ndarray of shape (3 * n_columns, n_terms)
        Of the terms' variances, along the first three settings of each column.
    """

    covariance: MaternCovariance
    family: float
    slopes: FloatArray
    places: FloatArray
    curves: FloatArray
    decay: FloatArray
    inverse: FloatArray
    half_log_det: float


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Standardised labels under the process. Settings are in prior standard deviations.

    Attributes
    ----------
    family : ndarray of shape (n_labels, n_labels)
        The inner products of any further terms, which share one variance.
    noises : ndarray of shape (n_labels,)
        Each label's noise variance, up to a common factor.
    known_noises : ndarray of shape (n_labels,) or float
        Further noise, which is not tuned.
    """

    columns: ColumnTerms
    terms: Terms
    family: FloatArray
    labels: FloatArray
    noises: FloatArray
    hyperprior: Hyperprior = DENSE
    known_noises: FloatArray | float = 0.0

    def best(self, start: FloatArray | None = None, steps: int = 30) -> FloatArray:
        from scipy.optimize import minimize

        start = np.zeros(len(self._prior[0])) if start is None else start
        options = {"maxiter": steps, "gtol": 0.05}
        return minimize(self.objective, start, jac=True, method="L-BFGS-B", options=options).x

    def objective(self, settings: FloatArray) -> tuple[float, FloatArray]:
        """The negative log posterior, and its gradient."""
        try:
            state, values = self.state(settings), self.terms.values
        except np.linalg.LinAlgError:
            # A long step can reach settings that rounding makes singular, and is then taken back.
            return 1e9 + float(settings @ settings) / 2, settings
        dual = state.inverse @ self.labels
        pull = state.inverse - np.outer(dual, dual)
        pairs, places = pull * state.decay, state.places
        by_place = (pairs @ places * places).sum(axis=0) - pairs.sum(axis=1) @ places**2
        last = [
            np.vdot(pull, state.curves),
            (state.covariance.noise - _LEAST_NOISE) * pull.diagonal() @ self.noises,
            state.family * np.vdot(pull, self.family),
        ]
        by_term = state.slopes @ np.einsum("ij,ij->j", pull @ values, values)
        by_length = 2 * np.bincount(self.columns.place_groups, by_place)
        gradient = np.concatenate([by_term, by_length, last]) / 2
        value = self.labels @ dual / 2 + state.half_log_det + settings @ settings / 2
        return float(value), gradient @ self._prior[1] + settings

    def optimism(self, settings: FloatArray) -> FloatArray:
        """See ``tuning_optimism``."""
        state, values, groups = self.state(settings), self.terms.values, self.columns.place_groups
        inverse, slopes = state.inverse, state.slopes
        # The inverse covariance times the change in the covariance, for the settings of no term.
        changes = np.empty((self.columns.n_groups + 3, *inverse.shape))
        for group, change in enumerate(changes[:-3]):
            own = state.places[:, groups == group]
            np.matmul(inverse, -state.decay * squared_distances(own, own), out=change)
        changes[-3] = inverse @ state.curves
        changes[-2] = inverse * (state.covariance.noise * self.noises)
        changes[-1] = inverse @ (state.family * self.family)

        solved, flat = inverse @ values, changes.reshape(len(changes), -1)
        crossed = slopes @ np.array([np.einsum("ij,ij->j", values, c @ solved) for c in changes]).T
        among = np.array([flat @ change.T.ravel() for change in changes])
        fisher = np.block(
            [[slopes @ (slopes @ (values.T @ solved) ** 2).T, crossed], [crossed.T, among]]
        )
        dual = inverse @ self.labels
        dual_change = -np.vstack([slopes @ (solved * (dual @ values)).T, changes @ dual])
        precision_change = -np.vstack([slopes @ (solved**2).T, (changes * inverse).sum(axis=2)])
        return tuning_optimism(inverse, dual, fisher, self._prior[1], dual_change, precision_change)

    def state(self, settings: FloatArray) -> LikelihoodState:
        from scipy.linalg import cholesky, lapack

        values = np.exp(np.clip(self._prior[0] + self._prior[1] @ settings, -20, 7))
        each, (size, noise, family) = values[:-3].reshape(4, -1), values[-3:].tolist()
        variances, slopes = self._term_variances(each)
        lengths = each[3, self.columns.place_groups]
        covariance = MaternCovariance(self.columns, variances, lengths, size, noise + _LEAST_NOISE)
        places, scaled = self.terms.places * lengths, self.terms.values * np.sqrt(variances)
        curves = np.sqrt(squares := squared_distances(places, places), out=squares)
        decay = np.exp(np.log(size) - curves)
        curves += 1
        curves *= decay
        matrix = scaled @ scaled.T + curves + family * self.family + 1
        matrix.flat[:: len(places) + 1] += covariance.noise * self.noises + self.known_noises
        root = cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
        half_log_det = float(np.log(root.diagonal()).sum())
        lower = lapack.dpotri(root, lower=True, overwrite_c=True)[0]
        inverse = np.add(lower, lower.T, order="C")
        inverse.flat[:: len(places) + 1] /= 2
        return LikelihoodState(
            covariance, family, slopes, places, curves, decay, inverse, half_log_det
        )

    @cached_property
    def _prior(self) -> tuple[FloatArray, FloatArray]:
        """The settings' means, and a root of their covariance."""
        columns, count = self.columns, self.columns.n_groups
        width = max(
            count, len(columns.place_groups) * (count == 1 and not columns.frequencies.any())
        )
        usual = self.hyperprior.usual - np.log([width, width, 1, width**0.5])
        means = np.r_[np.repeat(usual, count), np.log([0.3, 0.1, 0.2])]
        return means, self.hyperprior.root(count, np.array([1.5, 2.0, 2.0]))

    def _term_variances(self, each: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The terms' variances with their slopes, as ``LikelihoodState`` holds them."""
        groups, frequencies = self.columns.term_groups, self.columns.frequencies
        (lines, waves, fading), count = each[:3, groups], each.shape[1]
        is_wave, squares = frequencies > 0, (frequencies / fading) ** 2
        # A Matérn 3/2 spectrum, scaled so that each column's waves have their variance in all.
        spectrum = is_wave / (1 + squares) ** 2
        spectrum /= np.maximum(np.bincount(groups, spectrum, count), 1e-300)[groups]
        tilt = 4 * squares / (1 + squares)
        tilt -= np.bincount(groups, spectrum * tilt, count)[groups]
        variances = np.where(is_wave, waves * spectrum, lines)
        slopes, terms = np.zeros((3 * count, len(groups))), np.arange(len(groups))
        slopes[groups + count * is_wave, terms] = variances
        slopes[groups + 2 * count, terms] = is_wave * variances * tilt
        return variances, slopes


def tuning_optimism(
    inverse: FloatArray,
    dual: FloatArray,
    fisher: FloatArray,
    root: FloatArray,
    dual_change: FloatArray,
    precision_change: FloatArray,
    charges: int = 1,
) -> FloatArray:
    """What each leave-one-out error would gain if the tuning had also done without its label.

    Leaving out a label takes its predictive density from the likelihood. One Fisher scoring
    step gives the settings that then follow, and a first-order expansion its error under them.
    That undoes only a part of the tuning. For the rest the squared errors are charged, as in
    Akaike's FPE, by the number of settings that the labels have in effect set.

    ``root`` is of the settings' prior covariance, and the changes are slopes along each setting.
    """
    kept = np.linalg.inv(root.T @ fisher @ root / 2 + np.eye(len(root)))
    precision = inverse.diagonal()
    errors = dual / precision
    error_change = (dual_change - errors * precision_change) / precision
    surprise = errors * dual_change - (errors**2 + 1 / precision) * precision_change / 2
    gains = (error_change * (root @ kept @ root.T @ surprise)).sum(axis=0)
    tuned = len(root) - kept.trace()
    return gains + winsorised(errors + gains) * ((1 + tuned / len(dual)) ** (charges / 2) - 1)
