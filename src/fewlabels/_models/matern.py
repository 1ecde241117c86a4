"""Tune a Gaussian process, straight lines plus a Matérn 3/2 kernel, by its marginal likelihood."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, lapack
from scipy.optimize import minimize

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.linalg import squared_distances

# Normal priors on the logarithms of the lines', the curves' and the noise's shares of the
# labels' variance, and of the inverse length; then on each column's departure from that.
_PRIOR_MEANS = np.log([0.3, 0.5, 0.2, 1.0])
_PRIOR_DEVIATIONS = np.array([2.0, 2.0, 3.0, 1.0])
_COLUMN_DEVIATION = 0.8
_REACH = 4.0
_LEAST_NOISE = 1e-7


def matern(first: FloatArray, second: FloatArray) -> FloatArray:
    """(1 + r) exp(-r), for the distance r between each pair of rows.

    >>> matern(np.zeros((1, 1)), np.array([[0.0], [1.0]])).round(4)
    array([[1.    , 0.7358]])
    """
    values = np.sqrt(distances := squared_distances(first, second), out=distances)
    decay = np.exp(-values)
    values += 1
    values *= decay
    return values


@dataclass(frozen=True, eq=False)
class Tuning:
    """The three variances, and a factor for each coordinate of a place.

    Attributes
    ----------
    optimism : ndarray of shape (n_labels,)
        What each leave-one-out error would gain if the tuning had also done without its label.
    """

    lines: float
    curves: float
    noise: float
    scales: FloatArray
    optimism: FloatArray


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Standardised labels under the process. Settings are in prior standard deviations.

    Attributes
    ----------
    inner : ndarray of shape (n_labels, n_labels)
        The inner products of the straight lines' terms.
    groups : ndarray of shape (n_coordinates,)
        Coordinates of one group, numbered from 0, share a length.
    noises : ndarray of shape (n_labels,)
        Each label's noise variance, up to a common factor.
    """

    inner: FloatArray
    places: FloatArray
    groups: IntArray
    labels: FloatArray
    noises: FloatArray

    def tuned(self) -> Tuning:
        start = np.zeros(len(self._deviations))
        settings = minimize(
            self.objective,
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=[(-_REACH, _REACH)] * len(start),
            options={"maxiter": 25, "ftol": 1e-4},
        ).x
        variances, scales = self._unpacked(settings)
        lines, curves, noise = variances.tolist()
        return Tuning(lines, curves, noise + _LEAST_NOISE, scales, self._optimism(settings))

    def objective(self, settings: FloatArray) -> tuple[float, FloatArray]:
        """The negative log posterior, and its gradient."""
        parts, slope, places, inverse, half_log_det = self._state(settings)
        dual = inverse @ self.labels
        pull = (inverse - np.outer(dual, dual)) / 2
        pairs = pull * slope
        each = 2 * (pairs.sum(axis=1) @ places**2 - (pairs @ places * places).sum(axis=0))
        shared = [*(np.vdot(pull, part) for part in parts), each.sum()]
        gradient = np.append(shared, np.bincount(self.groups, each))
        value = self.labels @ dual / 2 + half_log_det + settings @ settings / 2
        return float(value), gradient * self._deviations + settings

    def _optimism(self, settings: FloatArray) -> FloatArray:
        """Leaving out a label takes its predictive density from the likelihood.

        One Fisher scoring step gives the settings that then follow, and a first-order
        expansion its error under them.
        """
        parts, slope, places, inverse, _ = self._state(settings)
        own = [places[:, self.groups == group] for group in range(self.groups.max() + 1)]
        by_group = [slope * squared_distances(some, some) for some in own]
        changes = inverse @ np.array([*parts, sum(by_group), *by_group])
        changes *= self._deviations[:, None, None]
        fisher = np.tensordot(changes, changes, ([1, 2], [2, 1])) / 2 + np.eye(len(settings))
        dual, precision = inverse @ self.labels, inverse.diagonal()
        errors = dual / precision
        dual_change, precision_change = -changes @ dual, -np.einsum("pij,ij->pi", changes, inverse)
        error_change = (dual_change - errors * precision_change) / precision
        surprise = errors * dual_change - (errors**2 + 1 / precision) * precision_change / 2
        return (error_change * np.linalg.solve(fisher, surprise)).sum(axis=0)

    @property
    def _deviations(self) -> FloatArray:
        return np.append(_PRIOR_DEVIATIONS, np.full(self.groups.max() + 1, _COLUMN_DEVIATION))

    def _unpacked(self, settings: FloatArray) -> tuple[FloatArray, FloatArray]:
        logs = settings * self._deviations
        logs[:4] += _PRIOR_MEANS
        return np.exp(logs[:3]), np.exp(logs[3] + logs[4:][self.groups])

    def _state(
        self, settings: FloatArray
    ) -> tuple[list[FloatArray], FloatArray, FloatArray, FloatArray, float]:
        (lines, curves, noise), scales = self._unpacked(settings)
        places = self.places * scales
        distances = np.sqrt(squared_distances(places, places))
        decay = curves * np.exp(-distances)
        parts = [lines * self.inner, (1 + distances) * decay, np.diag(noise * self.noises)]
        covariance = sum(parts, np.diag(_LEAST_NOISE * self.noises)) + 1
        root = cholesky(covariance, lower=True, check_finite=False)
        lower = lapack.dpotri(root, lower=True)[0]
        inverse = lower + np.tril(lower, -1).T
        return parts, -decay, places, inverse, float(np.log(root.diagonal()).sum())
