"""Evaluate the models of formats 1 and 2, with the answers that they gave then."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, sums_by
from fewlabels._core.linalg import log_softmax, matern
from fewlabels._goals.difference_estimator import DifferenceEstimator, Totals
from fewlabels._goals.pool_predictions import GroupSums
from fewlabels._models.accuracy import Accuracy, chi_square_factors
from fewlabels._models.blend import Blend
from fewlabels._models.calibrated import Calibrated
from fewlabels._models.classification import Classification, log_chances
from fewlabels._models.flags import outlying_scores, suspect_labels
from fewlabels._models.gaussian_process.column_terms import ColumnTerms
from fewlabels._models.gaussian_process.likelihood import MaternCovariance
from fewlabels._models.least_squares import size_quantile
from fewlabels._models.options import Scale, clipped
from fewlabels._models.posterior import Marginals, Suspect
from fewlabels._models.problem import Inputs, Member
from fewlabels._models.regression import LeastSquaresRegression, Regression
from fewlabels._models.ridge import Lines
from fewlabels._tables.table import Table

_LEAST_JUDGES = 5
_MOST_EXCESS = 0.95
_USUAL_HALVING_RATIO = 1.15


@dataclass(frozen=True, eq=False)
class HalvedBlend(Blend):
    """A blend of format 2, which knows its error with half the labels over that with all."""

    halving_ratio: float


@dataclass(frozen=True, eq=False)
class RoughTerms(ColumnTerms):
    """Column terms of format 2, whose places may go by rank."""

    is_rough: bool

    def _raw(self, points: FloatArray) -> FloatArray:
        raw, count, first = super()._raw(points), len(self.numbers), len(self.frequencies)
        if self.is_rough and self.frequencies.any():
            raw[:, first : first + count] = raw[:, 2 * count : 3 * count]
        return raw


class DoubleCovariance(MaternCovariance):
    """A covariance of format 2, whose kernel is always taken in double precision."""

    precision = np.float64


@dataclass(frozen=True, eq=False)
class Capped:
    """A member on a scale, where its errors are normal. Its predictions stop at a ``ceiling``."""

    member: Member
    scale: Scale
    spread: float
    ceiling: float

    def predict(self, inputs: Inputs) -> FloatArray:
        nodes, weights = np.polynomial.hermite_e.hermegauss(9)
        means = self.scale.back(self.member.predict(inputs)[..., None] + self.spread * nodes)
        return np.minimum(means @ weights / weights.sum(), self.ceiling)


@dataclass(frozen=True, eq=False)
class WithSlips(Regression):
    """A posterior whose ``slips`` are labels that were left out of the training set."""

    slips: tuple[Suspect, ...] = field(kw_only=True)

    @property
    def n_labels(self) -> int:
        return len(self.training.labels) + len(self.slips)

    @property
    def suspects(self) -> list[Suspect]:
        return [*self.slips, *super().suspects]


@dataclass(frozen=True, eq=False)
class SecondLeastSquares(WithSlips, LeastSquaresRegression):
    """Least squares that may have left slips out."""


@dataclass(frozen=True, eq=False)
class SecondBlend(WithSlips, Calibrated):
    """A blend of format 2, with nearly normal tails. Only blank cells widen its intervals."""

    def marginals(self, table: Table, inputs: Inputs) -> Marginals:
        means, errors = self.predict(inputs), self.errors
        rows = self._surroundings.of(inputs, replace(errors.scale, top=np.inf)(means[:, 0]))

        def quantile(levels: FloatArray) -> FloatArray:
            freedom = max(len(errors.scores) - 1, 1)
            arms = errors.quantiles(rows, errors.sizes(rows), levels, freedom) - means
            if self.linear:
                normal = np.array([NormalDist().inv_cdf(level) for level in levels])
                blanks = np.outer(self._of_blanks(table), normal**2)
                arms = np.where(blanks > 0, np.copysign(np.sqrt(arms**2 + blanks), normal), arms)
            return clipped(means + arms, self.bounds)

        return Marginals(means, quantile)

    def _outliers(self) -> list[int]:
        misses = np.abs(self.training.labels - self.held_out[:, 0])
        rounding = 1e-6 * np.ptp(self.training.labels)
        return [index for index in outlying_scores(self.errors.scores) if misses[index] > rounding]


@dataclass(frozen=True, eq=False)
class SecondDifferenceEstimator(DifferenceEstimator):
    """The difference estimator of format 2.

    All its rows correct the model. If the drawn ones disagree, the interval allows for both.
    """

    is_drawn: BoolArray = field(kw_only=True)

    def totals(
        self,
        groups: GroupSums,
        bounds: tuple[float, float],
        level: float,
        whole: FloatArray | None = None,
    ) -> Totals:
        found = super().totals(groups, bounds, level, whole)
        if not self._is_tilted:
            return found
        expected = np.where(self.is_drawn[:, None], self.expected, np.nan)
        safe = replace(self, expected=expected, design_effect=1.0).totals(groups, bounds, level)
        lower, upper = np.minimum(found.lower, safe.lower), np.maximum(found.upper, safe.upper)
        return Totals(found.values, lower, upper)

    @cached_property
    def _bulk(self) -> float:
        return 0.0

    @cached_property
    def _is_tilted(self) -> bool:
        """Whether the drawn rows' mean error differs from the others', by Welch's test at 5%."""
        from scipy.special import stdtrit

        means, variances, counts = [], [], []
        for is_own in self.is_drawn, ~self.is_drawn:
            own = self.take(np.flatnonzero(is_own & self.is_judged & (self.weights > 0)))
            drawn, codes = np.unique(own.clusters, return_inverse=True)
            if (count := len(drawn)) < 2:
                return False
            shares = own.weights / own.weights.sum()
            means.append(shares @ own.errors)
            pulls = sums_by(codes, shares[:, None] * (own.errors - means[-1]), count)
            variances.append(np.sum(pulls**2, axis=0) * count / (count - 1))
            counts.append(count)
        tail = 0.025 / max(self.values.shape[1] - 1, 1)
        chance = -stdtrit(min(counts) - 1, tail) * np.sqrt(sum(variances))
        return bool((np.abs(means[0] - means[1]) > chance + 1e-4 * self.values.std()).any())


class SecondClassification(Classification):
    """A posterior of classes of format 2: an average of probabilities, raised to a power."""

    def _chances(self, scores: FloatArray) -> FloatArray:
        return super()._chances(log_chances(scores))


@dataclass(frozen=True, eq=False)
class Ranks:
    """Each plain feature's standardised rank in the pool, in which a long tail is no outlier."""

    knots: FloatArray
    values: FloatArray

    def __call__(self, points: FloatArray) -> FloatArray:
        ranked = points.copy()
        for column, (knots, values) in enumerate(zip(self.knots, self.values, strict=True)):
            ranked[:, column] = np.interp(points[:, column], knots, values)
        return ranked


@dataclass(frozen=True, eq=False)
class Process:
    """Lines, plus ``matern(place * scales, centers) @ duals``."""

    lines: Lines
    ranks: Ranks | None
    scales: FloatArray
    centers: FloatArray
    duals: FloatArray

    def predict(self, inputs: Inputs) -> FloatArray:
        places = (self.ranks(inputs.points) if self.ranks else inputs.points) * self.scales
        return self.lines.predict(inputs) + matern(places, self.centers) @ self.duals


@dataclass(frozen=True, eq=False)
class Odds:
    """Probabilities from each class's log odds against the rest. Two need only the second's."""

    scores: Member

    def predict(self, inputs: Inputs) -> FloatArray:
        if (log_odds := self.scores.predict(inputs)).shape[1] == 1:
            log_odds = np.hstack([-log_odds, log_odds])
        return np.exp(log_softmax(-np.logaddexp(0, -log_odds)))


class FirstCurve(Accuracy):
    """The error above the floor fades as the root of the number of labels."""

    def _errors(self, n_labels: int) -> tuple[float, float, float]:
        (lower, upper), left = self.factors, self.n_labels / n_labels
        error, quickest = (self.floor + (self.now - self.floor) * left**pace for pace in (0.5, 1))
        return error, quickest * lower * left**0.1, (error + self.now) / 2 * upper


@dataclass(frozen=True, eq=False)
class FirstBlendRegression(WithSlips):
    """A blend of format 1, whose intervals have one width but for the linear fit's variance."""

    blend: HalvedBlend

    @property
    def members(self) -> dict[str, float]:
        return self.blend.by_name

    @property
    def held_out(self) -> FloatArray:
        return self.blend.held_out

    def _means(self, inputs: Inputs) -> FloatArray:
        return self.blend.predict(inputs)

    @cached_property
    def accuracy(self) -> Accuracy:
        """What halving the labels cost is taken to fade as the root of their number."""
        count, shares, squares = len(self._errors), self._unlabelled_shares, self._errors**2
        now, ratio = float(shares @ squares), self.blend.halving_ratio
        halving_ratio = _USUAL_HALVING_RATIO if np.isnan(ratio) else ratio
        excess = float(np.clip((halving_ratio - 1) / (2**0.5 - 1), 1 / count, _MOST_EXCESS))
        spread = max(shares**2 @ (squares / now - 1) ** 2 if now else 0.0, 2 * shares @ shares)
        # Neighbours predict each other, so the part of their errors that is not noise counts twice.
        factors = chi_square_factors(2 / float(spread * (1 + excess)))
        return FirstCurve(now, now * (1 - excess), factors, count, None, self.training.pool_size)

    def marginals(self, table: Table, inputs: Inputs) -> Marginals:
        return self._around(table, inputs, self._half_width)

    def _half_width(self, level: float) -> float:
        """Half the interval of a row at which the linear fit, if any, has no variance."""
        sizes, shares = np.abs(self._errors), self._unlabelled_shares
        if self.linear:
            sizes = sizes / np.sqrt(1 + self.linear.gain(self.linear.vectors))
        return size_quantile(sizes[shares > 0], shares[shares > 0], level, len(sizes) - 1)

    def _outliers(self) -> list[int]:
        """Labels that neither the model nor the linear fit can explain, the worst first."""
        labels = self.training.labels
        if self.linear and self.linear.freedom >= _LEAST_JUDGES:
            missed, theirs = np.abs(labels - self.held_out[:, 0]), labels - self.linear.held_out
            return [i for i in suspect_labels(self.linear) if missed[i] > abs(theirs[i]) / 2]
        rounding = 1e-6 * np.ptp(labels)
        return [i for i in outlying_scores(self._errors) if abs(self._errors[i]) > rounding]

    @cached_property
    def _unlabelled_shares(self) -> FloatArray:
        """The share of the unlabelled rows that each label can speak for."""
        shares = self.training.shares
        others = np.maximum(shares - 1 / self.training.pool_size, 1e-3 * shares)
        if self.linear and self.linear.informative.mean() > 0.5:
            others = others * self.linear.informative
        return others / others.sum()

    @cached_property
    def _errors(self) -> FloatArray:
        """Leaving out a row that holds a whole direction costs more than any new row will.

        The linear fit shows by how much, since it knows both errors.
        """
        errors, linear = self.training.labels - self.held_out[:, 0], self.linear
        if linear is None or linear.informative.mean() <= 0.5:
            return errors
        gain = linear.gain(linear.vectors)
        kept = np.where(linear.informative, 1 - 2 * linear.hat + gain, np.inf)
        return errors * np.minimum(np.abs(1 - linear.hat) * np.sqrt((1 + gain) / kept), 1.0)
