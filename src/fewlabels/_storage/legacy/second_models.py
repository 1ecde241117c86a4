"""The parts of version 2 that have since changed, with the answers that they gave then."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, sums_by
from fewlabels._goals.census import GroupSums
from fewlabels._goals.tally import DifferenceEstimator, Totals
from fewlabels._models.blend import Blend
from fewlabels._models.calibrated import Calibrated
from fewlabels._models.flags import outlying_scores
from fewlabels._models.gaussian_process.column_terms import ColumnTerms
from fewlabels._models.gaussian_process.likelihood import MaternCovariance
from fewlabels._models.options import clipped
from fewlabels._models.posterior import Marginals, Suspect
from fewlabels._models.problem import Inputs, Member
from fewlabels._models.regression import LeastSquaresRegression, Regression
from fewlabels._models.scales import Scale
from fewlabels._tables.table import Table


@dataclass(frozen=True, eq=False)
class HalvedBlend(Blend):
    """It knows its squared error with half the labels, over that with all."""

    halving_ratio: float


@dataclass(frozen=True, eq=False)
class RoughTerms(ColumnTerms):
    """Its places may go by rank."""

    is_rough: bool

    def _raw(self, points: FloatArray) -> FloatArray:
        raw, count, first = super()._raw(points), len(self.numbers), len(self.frequencies)
        if self.is_rough and self.frequencies.any():
            raw[:, first : first + count] = raw[:, 2 * count : 3 * count]
        return raw


class DoubleCovariance(MaternCovariance):
    """Its kernel is always taken in double precision."""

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
    """Its ``slips`` are labels that were left out of the training set."""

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
    """Its tails are nearly normal, and only blank cells widen its intervals."""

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
    """All its rows correct the model. If the drawn ones disagree, the interval allows for both."""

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
