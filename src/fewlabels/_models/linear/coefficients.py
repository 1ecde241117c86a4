"""A linear fit's coefficients in the user's units, with intervals."""

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.groups import group_folds
from fewlabels._core.linalg import squared_norms
from fewlabels._features.basis import Features
from fewlabels._features.encoding.encoder import Encoder
from fewlabels._models.linear.linear_fit import LinearFit

LEVEL = 0.95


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
    margins = stdtrit(max(freedom, 1), (1 + LEVEL) / 2) * np.sqrt(variances)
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
