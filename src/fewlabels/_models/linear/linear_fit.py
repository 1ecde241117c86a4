"""The weighted linear fit in a pool's basis, with its residuals and prediction intervals."""

from __future__ import annotations

from statistics import NormalDist

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray
from fewlabels._core.linalg import squared_norms, triangular_factor, whitening
from fewlabels._models.linear.least_squares import slope_operator

# The basis is orthonormal over the pool, so a direction this faint is absent from the labels.
_FAINT = 1e-8

# The fit passes through a row whose residual keeps less than this share of the noise.
_INTERPOLATED = 1e-6


class LinearFit:
    """A fit to labelled rows.

    Parameters
    ----------
    vectors : ndarray of shape (n_labels, rank)
    labels, weights : ndarray of shape (n_labels,)
    penalty : ndarray of shape (any, rank), optional
        See ``slope_operator``.

    Attributes
    ----------
    shares : ndarray of shape (n_labels,)
        The weights, scaled to sum to 1.
    operator : ndarray of shape (rank, n_labels)
        Takes centred labels to slopes.
    hat : ndarray of shape (n_labels,)
        Each label's pull on its own prediction.
    noise : ndarray of shape (n_labels,)
        Residuals scaled up for the part that the fit absorbed. Each is also the row's
        leave-one-out error over that error's standard deviation, in units of the noise.
        It is 0 where ``informative`` is False: there the fit passes through the label.
    """

    def __init__(
        self,
        vectors: FloatArray,
        labels: FloatArray,
        weights: FloatArray,
        penalty: FloatArray | None = None,
    ) -> None:
        self.vectors, self.labels, self.penalty = vectors, labels, penalty
        self.shares = shares = weights / weights.sum()
        self.center, self.level = shares @ vectors, float(shares @ labels)
        centred = vectors - self.center
        faint = np.full(vectors.shape[1], _FAINT)
        self.operator = slope_operator(centred, shares, faint, penalty)
        self.slopes = self.operator @ (labels - self.level)
        self.intercept = self.level - self.center @ self.slopes
        self.seen = np.linalg.qr(whitening(centred * np.sqrt(shares)[:, None], faint)).Q
        self._spread = triangular_factor(np.vstack([shares, self.operator]).T)

        self.residuals = labels - self.predict(vectors)
        self.hat = shares + np.einsum("ij,ji->i", centred, self.operator)
        kept = 1 - 2 * self.hat + self.gain(vectors)
        self.informative = kept > _INTERPOLATED
        self.noise = self.residuals / np.sqrt(np.where(self.informative, kept, np.inf))
        self.freedom = len(labels) - 1 - self.seen.shape[1] if penalty is None else kept.sum()

    @property
    def missed(self) -> int:
        """How many of the pool's directions no labelled row has."""
        return self.vectors.shape[1] - 1 - self.seen.shape[1]

    @property
    def variance(self) -> float:
        """The noise's variance over the pool. NaN if the fit passes through every label."""
        if not self.informative.any():
            return np.nan
        return float(self.shares @ self.noise**2 / self.shares[self.informative].sum())

    @property
    def label_spread(self) -> float:
        """The labels' standard deviation over the pool."""
        return float(np.sqrt(self.shares @ (self.labels - self.level) ** 2))

    @property
    def held_out(self) -> FloatArray:
        """Each label as the other labels predict it. NaN where they cannot."""
        return self.labels - self.residuals / np.where(self.informative, 1 - self.hat, np.nan)

    def predict(self, vectors: FloatArray) -> FloatArray:
        return vectors @ self.slopes + self.intercept

    def without(self, rows: BoolArray) -> LinearFit:
        return LinearFit(self.vectors[~rows], self.labels[~rows], self.shares[~rows], self.penalty)

    def gain(self, vectors: FloatArray) -> FloatArray:
        """Each prediction's variance, in units of the noise's."""
        return squared_norms((vectors - self.center) @ self._spread[:, 1:].T + self._spread[:, 0])

    def unseen_part(self, centred: FloatArray) -> FloatArray:
        """The squared length that rows have in the missed directions."""
        return squared_norms(centred - centred @ self.seen @ self.seen.T)

    def half_widths(
        self, vectors: FloatArray, doubt: FloatArray, level: float, noise: float
    ) -> FloatArray:
        """How far from each prediction its label lies, with probability ``level``.

        ``noise`` is that distance where the fit has no variance, and ``doubt`` the variance
        that each row's blank cells add.
        """
        normal = NormalDist().inv_cdf((1 + level) / 2)
        widths = np.hypot(noise * np.sqrt(1 + self.gain(vectors)), normal * np.sqrt(doubt))
        if self.missed:
            # Where the labels are silent, a row could be anywhere that labels have been.
            widths += (
                normal * self.label_spread * np.minimum(self.unseen_part(vectors - self.center), 1)
            )
        return widths

    def half_width(self, level: float) -> float:
        """The size that the noise stays within for this share of the pool."""
        kept = self.informative
        return size_quantile(np.abs(self.noise[kept]), self.shares[kept], level, self.freedom)


def plotting_positions(values: FloatArray, shares: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The values in ascending order, and the level of the quantile that each stands for."""
    order = np.argsort(values)
    shares = shares[order] / shares.sum()
    # With equal weights these are the ranks over n + 1, as in conformal prediction.
    typical = shares @ shares
    return values[order], (shares.cumsum() - shares / 2 + typical / 2) / (1 + typical)


def size_quantile(sizes: FloatArray, shares: FloatArray, level: float, freedom: float) -> float:
    """The weighted quantile of errors' sizes, with Student's tail past the largest."""
    if not len(sizes):
        return np.inf
    sizes, levels = plotting_positions(sizes, shares)
    if level > levels[-1]:
        from scipy.special import stdtrit

        last, wanted = stdtrit(max(freedom, 1), (1 + np.array([levels[-1], level])) / 2)
        return float(sizes[-1] * wanted / last)
    return float(np.interp(level, np.append(0, levels), np.append(0, sizes)))
