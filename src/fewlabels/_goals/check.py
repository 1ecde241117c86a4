"""Compare a model's claims with random labels that it never saw."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._core.errors import counted, listed
from fewlabels._core.linalg import squared_distances
from fewlabels._labels.labels import Class, ClassTarget, Labels
from fewlabels._models.accuracy import Estimate
from fewlabels._models.classification import Classification, chosen
from fewlabels._models.options import LEVEL, tails
from fewlabels._models.posterior import Forecast, Posterior
from fewlabels._models.regression import Regression
from fewlabels._tables.table import Table

Verdict = Literal["holds", "better", "worse", "too few", "no claim"]

LEAST_ROWS = 10
# Every model is a little off. A fault is proved only where its whole interval lies beyond these:
# a bias as a share of the error, and a shortfall in coverage or in the share of rows that is right.
_SLIGHT_BIAS, _SLIGHT_SHORTFALL = 0.15, 0.02


@dataclass(frozen=True, kw_only=True)
class Check:
    """What independent labels show. Each figure has ``value``, ``lower`` and ``upper`` (90%).

    Attributes
    ----------
    verdict : {"holds", "better", "worse", "too few", "no claim"}
        How the model does beside its claims. If "worse", ``faults`` names the figures at fault.
    error, claimed_error : Estimate
        The RMSE, or the share of rows whose likeliest class is wrong.
    bias, coverage : Estimate or None
        For numbers: the mean of prediction less label, and the share inside the 90% intervals.
    calibration : Estimate or None
        For classes: the mean probability of the likeliest class, less the share that is right.
    precision, recall : dict or None
        For classes, by class.
    """

    n_labels: int
    verdict: Verdict
    faults: tuple[str, ...]
    error: Estimate
    claimed_error: Estimate
    bias: Estimate | None = None
    coverage: Estimate | None = None
    calibration: Estimate | None = None
    precision: dict[Class, Estimate] | None = field(default=None, repr=False)
    recall: dict[Class, Estimate] | None = field(default=None, repr=False)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class CheckedRows:
    """Measured ``labels``, each with the model's forecast and, for whole groups, its group."""

    posterior: Posterior
    labels: Labels
    values: FloatArray
    intervals: FloatArray
    sample: CheckSample

    @classmethod
    def of(
        cls,
        posterior: Posterior,
        labels: Labels,
        forecast: Forecast,
        at: IntArray,
        groups: IntArray | None = None,
    ) -> CheckedRows:
        """Pair the labels with their forecasts. ``at`` gives each label's place in the forecast."""
        intervals = forecast.intervals[at] if len(forecast.intervals) else forecast.intervals
        sample = CheckSample.of(labels.rows, groups, posterior.level)
        return cls(posterior, labels, forecast.values[at], intervals, sample)

    @property
    def errors(self) -> FloatArray:
        """Prediction less label. A limit gives the least error that agrees with it."""
        errors = self.values[:, 0] - self.labels.values
        is_met = (np.abs(errors) <= self._rounding) | (errors * self.labels.sides > 0)
        return np.where(is_met, 0, errors)

    @property
    def is_inside(self) -> BoolArray:
        (lower, upper), values, sides = self.intervals.T, self.labels.values, self.labels.sides
        is_high_enough = (values >= lower - self._rounding) | (sides > 0)
        return is_high_enough & ((values <= upper + self._rounding) | (sides < 0))

    @property
    def classes(self) -> IntArray:
        """Each label as an index among the model's classes, or -1."""
        known = np.array([-1 if at is None else at for at in self._known.values()])
        return known[self.labels.values.astype(np.int64)]

    def judged(self) -> Check:
        model = self.posterior
        if isinstance(model, Classification):
            claim = model.error_rate
            figures, faults = self._of_classes(model)
        else:
            assert isinstance(model, Regression)
            claim = model.accuracy.rmse(len(model.training.labels))
            figures, faults = self._of_numbers()
        # Both figures are estimates, so their arms are combined (Zou and Donner, 2008).
        error = figures["error"]
        excess = error.value - claim.value
        if excess > np.hypot(error.value - error.lower, claim.upper - claim.value):
            faults.insert(0, "error")
        doubt = np.hypot(error.upper - error.value, claim.value - claim.lower)
        is_better = -excess > doubt + self._rounding
        verdict: Verdict = "worse" if faults else "better" if is_better else "holds"
        if self.sample.size < LEAST_ROWS or np.isnan(claim.value):
            verdict, faults = "too few" if self.sample.size < LEAST_ROWS else "no claim", []
        return Check(
            n_labels=len(self.labels),
            verdict=verdict,
            faults=tuple(faults),
            claimed_error=claim,
            **figures,
        )

    def _of_numbers(self) -> tuple[dict[str, Any], list[str]]:
        error, bias = self.sample.root_mean_square(self.errors), self.sample.mean(self.errors)
        has_interval = np.isfinite(self.intervals[:, 1] - self.intervals[:, 0])
        coverage = self.sample.among(has_interval).share(self.is_inside[has_interval])
        faults = ["bias"] * (max(bias.lower, -bias.upper) > _SLIGHT_BIAS * error.value)
        faults += ["coverage"] * (coverage.upper < self.posterior.level - _SLIGHT_SHORTFALL)
        limits = np.count_nonzero(self.labels.sides)
        note = (
            f"The check has {counted(limits, 'limit')} such as <0.1. Each counts as the value "
            "nearest to its prediction, so the figures are the best that the labels allow."
        )
        notes = (note,) if limits else ()
        return {"error": error, "bias": bias, "coverage": coverage, "notes": notes}, faults

    def _of_classes(self, model: Classification) -> tuple[dict[str, Any], list[str]]:
        sample, true, said = self.sample, self.classes, chosen(self.values, model.cutoff)
        error = sample.share(self.values.argmax(axis=1) != true)
        doubt = float(np.average(1 - self.values.max(axis=1), weights=sample.weights))
        calibration = Estimate(error.value - doubt, error.lower - doubt, error.upper - doubt)
        figures: dict[str, Any] = {"error": error, "calibration": calibration}
        for measure, whole in ("precision", said), ("recall", true):
            figures[measure] = {
                name: sample.among(whole == index).share((said == true)[whole == index])
                for index, name in enumerate(model.classes)
            }
        if unknown := [name for name, at in self._known.items() if at is None]:
            figures["notes"] = (
                f"The model knows only {listed(model.classes)}, so the check's {listed(unknown)} "
                f"({counted(np.count_nonzero(true < 0), 'label')}) can only count as mistakes.",
            )
        return figures, ["calibration"] * (calibration.lower > _SLIGHT_SHORTFALL)

    @property
    def _known(self) -> dict[Class, int | None]:
        from fewlabels._labels.class_names import find_class

        ours, theirs = self.posterior.target, self.labels.target
        assert isinstance(ours, ClassTarget)
        assert isinstance(theirs, ClassTarget)
        return {name: find_class(name, ours.classes) for name in theirs.classes}

    @property
    def _rounding(self) -> float:
        """An exact fit is wrong only in its last digits, where its claims mean nothing."""
        values = self.labels.values
        return float(1e-12 * np.abs(values).max() + 1e-7 * values.std())


def fitted_rows_in(
    posterior: Posterior, wanted: IntArray, block: Table, rows: IntArray
) -> BoolArray:
    """Which of the rows that a model was fitted on recur among a block's ``wanted`` rows."""
    ours = np.unique(posterior.training.points, axis=0)
    theirs = posterior.inputs(block).take(np.flatnonzero(np.isin(rows, wanted)))
    nearest = theirs.in_chunks(
        lambda some: squared_distances(some.points, ours).min(0, keepdims=True, initial=np.inf)
    )
    return np.asarray(nearest.min(axis=0) < 1e-8)


@dataclass(frozen=True, eq=False)
class CheckSample:
    """Labels with their ``weights``, and the ``units`` that were drawn, numbered from 0."""

    weights: FloatArray
    units: IntArray
    level: float = LEVEL

    @classmethod
    def of(
        cls, rows: IntArray, groups: IntArray | None = None, level: float = LEVEL
    ) -> CheckSample:
        """Weight each row once, however many replicates it has. Groups were drawn whole."""
        at = np.unique(rows, return_inverse=True)[1]
        units = at if groups is None else np.unique(groups, return_inverse=True)[1]
        return cls(1 / np.bincount(at)[at], units, level)

    @property
    def size(self) -> int:
        return int(self.units.max(initial=-1)) + 1

    def among(self, is_kept: BoolArray) -> CheckSample:
        units = np.unique(self.units[is_kept], return_inverse=True)[1]
        return CheckSample(self.weights[is_kept], units, self.level)

    def mean(self, values: FloatArray) -> Estimate:
        """Student's interval, with Johnson's (1978) term added on the side of any skew."""
        from scipy.special import stdtrit

        mean, each = self._by_unit(values)
        if self.size < 2:
            return Estimate(mean, -np.inf, np.inf)
        t, spread = stdtrit(self.size - 1, tails(self.level)[1]), each.std(ddof=1)
        skew = np.mean(((each - mean) / (spread or 1)) ** 3)
        half, lean = t * spread / self.size**0.5, skew * spread * (2 * t**2 + 1) / (6 * self.size)
        return Estimate(mean, float(mean - half + min(lean, 0)), float(mean + half + max(lean, 0)))

    def root_mean_square(self, values: FloatArray) -> Estimate:
        """Satterthwaite's chi-square interval, with tails no lighter than a normal's.

        A small sample seldom shows the largest errors. So the upper end counts one more as large
        as any seen, as Fay and Feuer (1997) do for rates, or larger where the tails are heavy.
        """
        from scipy.special import gammaincinv

        scale, count = float(np.abs(values).max()), self.size
        mean, each = self._by_unit((values / (scale or 1)) ** 2)
        if count < 2 or not scale:
            return Estimate(scale * mean**0.5, 0.0, np.inf if count < 2 else 0.0)
        normal = 2 * mean**2 / len(values)
        variance = max(each.var(ddof=1) / count, normal)
        unseen = each.max() * min(variance / normal, 2)
        means = np.array([(each.sum() + unseen) / (count + 1), mean])
        shapes = means**2 / [variance + (unseen / count) ** 2, variance]
        upper, lower = scale * np.sqrt(means * shapes / gammaincinv(shapes, tails(self.level)))
        return Estimate(scale * mean**0.5, float(lower), float(upper))

    def share(self, is_counted: BoolArray) -> Estimate:
        """Jeffreys' interval, for as many independent rows as the groups are worth."""
        from scipy.special import betaincinv

        if not self.size:
            return Estimate(np.nan, 0.0, 1.0)
        share, each = self._by_unit(is_counted.astype(np.float64))
        worth = share * (1 - share) / each.var() if each.var() > 1e-12 else 1
        count = np.clip(self.size * worth, self.size, max(self.weights.sum(), self.size))
        hits, misses = share * count + 0.5, (1 - share) * count + 0.5
        lower, upper = betaincinv(hits, misses, tails(self.level)).tolist()
        # With none or all counted, Jeffreys' bound is too near, and the exact one is simple.
        exact = float(tails(self.level)[0] ** (1 / count))
        lower, upper = min(lower, exact), max(upper, 1 - exact)
        return Estimate(share, min(lower, share), max(upper, share))

    def _by_unit(self, values: FloatArray) -> tuple[float, FloatArray]:
        """The mean, and one value for each unit whose plain mean varies as that mean does."""
        mean = float(np.average(values, weights=self.weights))
        sums = np.bincount(self.units, self.weights * (values - mean))
        return mean, mean + sums * self.size / self.weights.sum()
