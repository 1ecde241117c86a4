"""Weighted least squares, the paper's Algorithm 1, with intervals and coefficients."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._core.linalg import squared_norms, triangular_factor, whitening
from fewlabels._features.basis import Features
from fewlabels._features.encoder import Encoder
from fewlabels._models.problem import group_folds

# The basis is orthonormal over the pool, so a direction this faint is absent from the labels.
_FAINT = 1e-8

# The fit passes through a row whose residual keeps less than this share of the noise.
_INTERPOLATED = 1e-6

_COEFFICIENT_LEVEL = 0.95


def slope_operator(
    design: FloatArray, shares: FloatArray, rounding: FloatArray, penalty: FloatArray | None = None
) -> FloatArray:
    """Return the matrix that takes labels y to the slopes b that minimise

        sum_i shares_i (y_i - design_i . b)^2 + |penalty @ b|^2.

    Among equally good slopes, as collinear columns allow, it gives the shortest.

    Parameters
    ----------
    design : ndarray of shape (n_rows, n_columns)
        Columns of comparable size.
    shares : ndarray of shape (n_rows,)
        Weights that sum to 1.
    rounding : ndarray of shape (n_columns,)
        Each column's storage error. Directions no larger than that are left out.
    penalty : ndarray of shape (any, n_columns), optional

    Returns
    -------
    ndarray of shape (n_columns, n_rows)

    Examples
    --------
    Two copies of a column share its slope.

    >>> twice = np.array([[1.0, 1.0], [-1.0, -1.0]])
    >>> slope_operator(twice, np.array([0.5, 0.5]), np.zeros(2)) @ [4.0, -4.0]
    array([2., 2.])
    """
    root = np.sqrt(shares)
    weighted = design * root[:, None]
    stacked = weighted if penalty is None else np.vstack([weighted, penalty])
    # The orthogonal factor is kept apart, or the error would grow with the condition squared.
    orthogonal, triangle = np.linalg.qr(stacked)
    transform = whitening(triangle, rounding)
    left = np.linalg.lstsq(triangle @ transform, orthogonal[: len(root)].T * root)[0]
    return transform @ left


def held_out_errors(residuals: FloatArray, hat: FloatArray, copies: IntArray | None) -> FloatArray:
    """A linear smoother's error at each row, were it fitted without that row and its ``copies``.

    ``hat`` is each label's pull on its own prediction, and so on its copies' too.

    Examples
    --------
    The mean of 0, 2 and 7 is 3. Without the first two, which are copies, it is 7.

    >>> held_out_errors(np.array([-3.0, -1, 4]), np.full(3, 1 / 3), np.array([0, 0, 1]))
    array([-7., -5.,  6.])
    """
    copies = np.arange(len(residuals)) if copies is None else copies
    pulls, pulled = np.zeros(hat.shape), np.zeros(residuals.shape)
    np.add.at(pulls, copies, hat)
    np.add.at(pulled, copies, hat * residuals)
    return residuals + pulled[copies] / np.maximum(1 - pulls[copies], 1e-14)


class LinearFit:
    """A weighted least-squares fit, with its residuals.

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
        It is 0 where ``informative`` is False: there the fit had to pass through the label.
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
    def is_exact(self) -> bool:
        """Whether it passes through every label, with labels to spare."""
        rounding = 1e-7 * self.label_spread + 1e-14 * abs(self.level)
        return bool(self.freedom > 0 and np.abs(self.residuals).max() <= rounding)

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
        self, vectors: FloatArray, doubt: FloatArray, normal: FloatArray, noise: FloatArray
    ) -> FloatArray:
        """How far from each prediction its label lies, with a column for each of some levels.

        ``noise`` is that distance where the fit has no variance, ``normal`` is that of a standard
        normal, and ``doubt`` is the variance that each row's blank cells add.
        """
        own = np.outer(np.sqrt(1 + self.gain(vectors)), noise)
        widths = np.hypot(own, np.outer(np.sqrt(doubt), normal))
        if self.missed:
            # Where the labels are silent, a row could be anywhere that labels have been.
            unseen = np.minimum(self.unseen_part(vectors - self.center), 1)
            widths += np.outer(self.label_spread * unseen, normal)
        return widths

    def half_width(self, level: float) -> float:
        """The size that the noise stays within for this share of the pool."""
        kept = self.informative & (np.ptp(self.labels) > 0)
        return size_quantile(np.abs(self.noise[kept]), self.shares[kept], level, self.freedom)


def weighted_quantiles(
    values: FloatArray,
    shares: FloatArray,
    levels: FloatArray,
    freedom: float,
    from_zero: bool = False,
) -> FloatArray:
    """Past the largest value the tail is Student's. Sizes rise to their smallest ``from_zero``."""
    order = np.argsort(values)
    values, shares = values[order], shares[order] / shares.sum()
    # With equal weights these are the ranks over n + 1, as in conformal prediction.
    typical = shares @ shares
    known = (shares.cumsum() - shares / 2 + typical / 2) / (1 + typical)
    found = np.interp(levels, np.append(0, known), np.append(0 if from_zero else values[0], values))
    if (is_past := levels > known[-1]).any():
        from scipy.special import stdtrit

        last, wanted = (stdtrit(freedom, (1 + each) / 2) for each in (known[-1], levels[is_past]))
        found[is_past] += abs(values[-1]) * (wanted / last - 1)
    return found


def size_quantile(sizes: FloatArray, shares: FloatArray, level: float, freedom: float) -> float:
    """The weighted quantile of errors' sizes, which is infinite if there are none."""
    if not len(sizes):
        return np.inf
    return weighted_quantiles(sizes, shares, np.array([level]), max(freedom, 1), True).item()


@dataclass(frozen=True)
class Coefficient:
    """The change in the prediction for one unit of a column, with its 95% interval.

    Attributes
    ----------
    column : str or None
        None for the intercept.
    name : str
        The column or, for a category, which is compared with which.
    separable : bool
        False where other columns add up to this one, so that only their joint effect is known.
    """

    column: str | None
    name: str
    value: float
    lower: float
    upper: float
    separable: bool


def coefficients(
    fit: LinearFit, features: Features, groups: IntArray | None = None
) -> list[Coefficient]:
    """The intercept, then each column's coefficients."""
    from scipy.special import stdtrit

    names, centers, scales = _terms(features.encoder)
    per_unit = features.transform[1:] / scales[:, None]
    at_zero = features.transform[0] - centers @ per_unit - fit.center
    contrasts = np.vstack([at_zero, per_unit])
    values = contrasts @ fit.slopes
    values[0] += fit.level

    # A sandwich estimate. A row that steers the fit shows little of its own noise, so it
    # borrows the pool's in proportion.
    influence = contrasts @ fit.operator
    influence[0] += fit.shares
    variances = influence**2 @ (fit.noise**2 + np.clip(fit.hat, 0, 1) * fit.variance)
    freedom = fit.freedom
    if groups is not None:
        # The jackknife, since a group's rows share their errors.
        refits = [fit.without(fold) for fold in group_folds(groups)]
        shifts = np.array([contrasts @ each.slopes - values for each in refits])
        shifts[:, 0] += [each.intercept + fit.center @ each.slopes for each in refits]
        freedom = len(refits) - 1
        variances = (shifts**2).mean(axis=0) * freedom
    margins = stdtrit(max(freedom, 1), (1 + _COEFFICIENT_LEVEL) / 2) * np.sqrt(variances)
    unknown = np.isnan(margins)
    if fit.missed:
        unknown |= fit.unseen_part(contrasts) > 1e-8 * squared_norms(contrasts)
    margins[unknown] = np.inf

    separable = squared_norms(np.linalg.qr(features.transform).Q) > 1 - 1e-6
    return [
        Coefficient(*name, value, value - margin, value + margin, alone)
        for name, value, margin, alone in zip(
            [(None, "intercept"), *names],
            values.tolist(),
            margins.tolist(),
            separable.tolist(),
            strict=True,
        )
    ]


def term_spreads(encoder: Encoder) -> FloatArray:
    """Each term's standard deviation over the pool, in the order of the coefficients."""
    return _terms(encoder)[2]


def _terms(encoder: Encoder) -> tuple[list[tuple[str, str]], FloatArray, FloatArray]:
    def shown(level: str | None) -> str:
        return "(rare values)" if level is None else level or "(blank)"

    terms = []
    for column in encoder.used:
        if column.role == "category":
            for level, share in zip(column.levels[1:], column.shares[1:], strict=True):
                name = f"{column.name}: {shown(level)} against {shown(column.levels[0])}"
                terms.append(((column.name, name), share, (share * (1 - share)) ** 0.5))
        else:
            suffix = " (per day)" if column.kind == "date" else ""
            suffix = ": filled against blank" if column.role == "presence" else suffix
            suffix = " (its natural logarithm)" if column.spacing == "log" else suffix
            terms.append(((column.name, column.name + suffix), column.center, column.scale))
    names, centers, scales = zip(*terms, strict=True)
    return list(names), np.array(centers), np.array(scales)
