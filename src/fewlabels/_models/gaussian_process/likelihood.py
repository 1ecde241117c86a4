"""Tune a Gaussian process's covariance by its marginal likelihood, under a hierarchical prior.

Each column has four settings: the variances of its lines and of its waves, the frequency at
which its waves fade, and its inverse length. Three more follow: the variances of the Matérn
kernel, of the noise and of the family's own terms. All are logarithms.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.linalg import squared_distances
from fewlabels._models.gaussian_process.column_terms import ColumnTerms, Terms
from fewlabels._models.gaussian_process.covariance import MaternCovariance

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# For a column's four settings: the usual values, and the standard deviations of its own
# departure, of the part that it shares among them as its relevance, and of all columns together.
_USUAL = np.array([0.3, 0.07, 2.5, 0.5 * np.sqrt(3)])
_OWN = np.array([0.7, 0.7, 0.6, 0.5])
_RELEVANCE = np.array([1.4, 1.4, 0.0, 0.7])
_TOGETHER = np.array([1.2, 1.2, 0.5, 0.7])
# The rough prior expects more of the waves, at higher frequencies, and in fewer columns.
_ROUGH_USUAL, _ROUGH_RELEVANCE = _USUAL * [1, 4, 3, 1], 1.4 * _RELEVANCE
_USUAL_LAST, _LAST = np.array([0.3, 0.1, 0.2]), np.array([1.5, 2.0, 2.0])

_LEAST_NOISE = 1e-7
_STEPS = 30
_IMPOSSIBLE = 1e9


@dataclass(frozen=True, eq=False)
class _State:
    """The covariance at some settings, and what the likelihood and its gradient need of it."""

    covariance: MaternCovariance
    family: float
    slopes: csr_array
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
    known_noises: FloatArray | float = 0.0

    def best(self, start: FloatArray | None = None) -> FloatArray:
        from scipy.optimize import minimize

        start = np.zeros(len(self._prior[0])) if start is None else start
        options = {"maxiter": _STEPS, "gtol": 0.05}
        return minimize(self.objective, start, jac=True, method="L-BFGS-B", options=options).x

    def covariance(self, settings: FloatArray) -> tuple[MaternCovariance, float]:
        """With the variance of the family's terms."""
        state = self._state(settings)
        return state.covariance, state.family

    def objective(self, settings: FloatArray) -> tuple[float, FloatArray]:
        """The negative log posterior, and its gradient."""
        try:
            state, values = self._state(settings), self.terms.values
        except np.linalg.LinAlgError:
            # A long step can reach settings that rounding makes singular, and is then taken back.
            return _IMPOSSIBLE + float(settings @ settings) / 2, settings
        dual = state.inverse @ self.labels
        pull = state.inverse - np.outer(dual, dual)
        pairs, places = pull * state.decay, state.places
        by_place = (pairs @ places * places).sum(axis=0) - pairs.sum(axis=1) @ places**2
        gradient = np.r_[
            state.slopes @ np.einsum("ij,ij->j", pull @ values, values) / 2,
            np.bincount(self.columns.place_groups, by_place),
            np.vdot(pull, state.curves) / 2,
            (state.covariance.noise - _LEAST_NOISE) * pull.diagonal() @ self.noises / 2,
            state.family * np.vdot(pull, self.family) / 2,
        ]
        value = self.labels @ dual / 2 + state.half_log_det + settings @ settings / 2
        return float(value), gradient @ self._prior[1] + settings

    def optimism(self, settings: FloatArray) -> FloatArray:
        """See ``tuning_optimism``."""
        state, values, groups = self._state(settings), self.terms.values, self.columns.place_groups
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

    @cached_property
    def _prior(self) -> tuple[FloatArray, FloatArray]:
        """The settings' means, and a root of their covariance."""
        columns, count = self.columns, self.columns.n_groups
        width = max(
            count, len(columns.place_groups) * (count == 1 and not columns.frequencies.any())
        )
        usual, relevance = (
            (_ROUGH_USUAL, _ROUGH_RELEVANCE) if columns.is_rough else (_USUAL, _RELEVANCE)
        )
        means = np.log(np.r_[np.repeat(usual / [width, width, 1, width**0.5], count), _USUAL_LAST])
        return means, prior_root(count, _OWN, relevance, _TOGETHER, _LAST)

    def _term_variances(self, each: FloatArray) -> tuple[FloatArray, csr_array]:
        """With their slopes along the first three settings of each column."""
        from scipy.sparse import csr_array

        groups, frequencies, count = (
            self.columns.term_groups,
            self.columns.frequencies,
            each.shape[1],
        )
        lines, waves, fading = each[:3, groups]
        is_wave, squares = frequencies > 0, (frequencies / fading) ** 2
        # A Matérn 3/2 spectrum, scaled so that each column's waves have their variance in all.
        spectrum = is_wave / (1 + squares) ** 2
        spectrum /= np.maximum(np.bincount(groups, spectrum, count), 1e-300)[groups]
        tilt = 4 * squares / (1 + squares)
        tilt -= np.bincount(groups, spectrum * tilt, count)[groups]
        variances = np.where(is_wave, waves * spectrum, lines)
        settings = np.r_[groups + count * is_wave, groups + 2 * count]
        entries = (
            np.r_[variances, is_wave * variances * tilt],
            (settings, np.tile(np.arange(len(groups)), 2)),
        )
        return variances, csr_array(entries, shape=(3 * count, len(groups)))

    def _state(self, settings: FloatArray) -> _State:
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
        matrix[np.diag_indices(len(places))] += covariance.noise * self.noises + self.known_noises
        root = cholesky(matrix, lower=True, check_finite=False)
        half_log_det = float(np.log(root.diagonal()).sum())
        lower = lapack.dpotri(root, lower=True, overwrite_c=True)[0]
        inverse = np.add(lower, lower.T, order="C")
        inverse[np.diag_indices(len(places))] /= 2
        return _State(covariance, family, slopes, places, curves, decay, inverse, half_log_det)


def tuning_optimism(
    inverse: FloatArray,
    dual: FloatArray,
    fisher: FloatArray,
    root: FloatArray,
    dual_change: FloatArray,
    precision_change: FloatArray,
) -> FloatArray:
    """What each leave-one-out error would gain if the tuning had also done without its label.

    Leaving out a label takes its predictive density from the likelihood. One Fisher scoring
    step gives the settings that then follow, and a first-order expansion its error under them.
    ``root`` is of the settings' prior covariance, and the changes are slopes along each setting.
    """
    doubt = root @ np.linalg.solve(root.T @ fisher @ root / 2 + np.eye(len(root)), root.T)
    precision = inverse.diagonal()
    errors = dual / precision
    error_change = (dual_change - errors * precision_change) / precision
    surprise = errors * dual_change - (errors**2 + 1 / precision) * precision_change / 2
    return (error_change * (doubt @ surprise)).sum(axis=0)


def prior_root(
    n_columns: int, own: FloatArray, relevance: FloatArray, together: FloatArray, last: FloatArray
) -> FloatArray:
    """A root of the covariance of each column's settings, and of the independent ``last`` ones."""
    from scipy.linalg import block_diag

    spread = np.kron(np.diag(own**2) + np.outer(relevance, relevance), np.eye(n_columns))
    spread += np.kron(np.diag(together**2), np.ones((n_columns, n_columns)))
    return np.linalg.cholesky(block_diag(spread, np.diag(last**2)))
