"""Tune a Gaussian process, straight lines plus a Matérn 3/2 kernel, by its marginal likelihood."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, cholesky, lapack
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

# About how sharply the likelihood bends along those four: in all, then for each label.
_EVIDENCE = np.array([2.0, 0.05, 0.15, 0.2])
_SETTLED = 0.1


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
        # In units of the doubt that the labels leave, the search takes half the steps.
        count, n_groups = len(self.labels), self.groups.max() + 1
        evidence = np.append(
            _EVIDENCE * [1, count, count, count], [count / 20 / n_groups] * n_groups
        )
        units = (1 + evidence * self._deviations**2) ** -0.5

        def scaled(steps: FloatArray) -> tuple[float, FloatArray]:
            value, gradient = self.objective(steps * units)
            return value, gradient * units

        found = minimize(
            scaled,
            np.zeros(len(units)),
            jac=True,
            method="L-BFGS-B",
            bounds=np.outer(_REACH / units, [-1, 1]),
            options={"maxiter": 25, "ftol": 0.0, "gtol": _SETTLED},
        )
        settings = found.x * units
        variances, scales = self._unpacked(settings)
        lines, curves, noise = variances.tolist()
        return Tuning(lines, curves, noise + _LEAST_NOISE, scales, self._optimism(settings))

    def objective(self, settings: FloatArray) -> tuple[float, FloatArray]:
        """The negative log posterior, and its gradient."""
        (lines, _, noise), scales = self._unpacked(settings)
        curves, decay, inverse, half_log_det = self._state(settings)
        dual, places = inverse @ self.labels, self.places * scales
        pull = blas.dger(-1.0, dual, dual, a=inverse.T, overwrite_a=True).T
        pairs = np.multiply(pull, decay, out=decay)
        each = (pairs @ places * places).sum(axis=0) - pairs.sum(axis=1) @ places**2
        variances = (
            lines * np.vdot(pull, self.inner),
            np.vdot(pull, curves),
            noise * pull.diagonal() @ self.noises,
        )
        gradient = np.r_[np.divide(variances, 2), each.sum(), np.bincount(self.groups, each)]
        value = self.labels @ dual / 2 + half_log_det + settings @ settings / 2
        return float(value), gradient * self._deviations + settings

    def _optimism(self, settings: FloatArray) -> FloatArray:
        """Leaving out a label takes its predictive density from the likelihood.

        One Fisher scoring step gives the settings that then follow, and a first-order
        expansion its error under them.
        """
        (lines, _, noise), scales = self._unpacked(settings)
        curves, decay, inverse, _ = self._state(settings)
        changes = np.empty((len(settings), *inverse.shape))
        changes[:3] = (
            inverse @ (lines * self.inner),
            inverse @ curves,
            inverse * noise * self.noises,
        )
        for group, change in enumerate(changes[4:]):
            own = (self.places * scales)[:, self.groups == group]
            np.matmul(inverse, -decay * squared_distances(own, own), out=change)
        changes[4:].sum(axis=0, out=changes[3])
        changes *= self._deviations[:, None, None]
        flat = changes.reshape(len(settings), -1)
        fisher = np.array([flat @ change.T.ravel() for change in changes]) / 2 + np.eye(len(flat))
        dual, precision = inverse @ self.labels, inverse.diagonal()
        errors = dual / precision
        dual_change, precision_change = (
            -(changes @ dual),
            -np.einsum("pij,ij->pi", changes, inverse),
        )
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

    def _state(self, settings: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray, float]:
        """The curves' kernel, its exponential factor, the inverse covariance, half its log det."""
        (lines, size, noise), scales = self._unpacked(settings)
        places = self.places * scales
        curves = np.sqrt(squares := squared_distances(places, places), out=squares)
        decay = np.exp(exponent := np.log(size) - curves, out=exponent)
        curves += 1
        curves *= decay
        covariance = lines * self.inner
        covariance += curves
        covariance += 1
        covariance[np.diag_indices(len(places))] += (noise + _LEAST_NOISE) * self.noises
        # LAPACK works in place only on Fortran's order, which is the transpose.
        root = cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)
        half_log_det = float(np.log(root.diagonal()).sum())
        lower = lapack.dpotri(root, lower=True, overwrite_c=True)[0]
        inverse = np.add(lower, lower.T, order="C")
        inverse[np.diag_indices(len(places))] /= 2
        return curves, decay, inverse, half_log_det
