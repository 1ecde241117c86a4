"""Precision and recall over the pool, and the threshold that meets a demand for either."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError, counted, listed, quoted
from fewlabels._goals.pool_predictions import PoolPredictions
from fewlabels._labels.labels import Class
from fewlabels._models.accuracy import Estimate
from fewlabels._models.classification import (
    CalibrationCurves,
    Classification,
    Cutoff,
    chosen,
    log_odds,
)
from fewlabels._models.options import LEVEL, tails
from fewlabels._models.posterior import Posterior
from fewlabels._models.problem import design_effect

# The scores' view of how often one class is taken for another counts as this many labels do.
_PRIOR_MISTAKES = 1.0

# The promise is 90% of runs. The rest is room for the calibration curve being of the wrong shape.
_CONFIDENCE = 0.93
_LEAST_LABELS = 10
# A safe threshold must keep this much of the use that the best guess at one would have.
_LEAST_GAIN = 0.4
# And it must find this share of the class or, for a recall, set this share of the pool aside.
_LEAST_USE = 0.05


@dataclass(frozen=True)
class Demand:
    """A share that the ``measure``, "recall" or "precision", must reach for a class."""

    label: Class
    measure: str
    share: float

    def __str__(self) -> str:
        return f"a {self.measure} of {100 * self.share:.10g}% for {quoted(self.label)}"


@dataclass(frozen=True)
class GivenDemand:
    """A demand as the user gave it. A share of 0 withdraws the one that a target has."""

    label: Class | None
    measure: str
    share: float

    @classmethod
    def of(cls, label: Class | None, recall: Any, precision: Any) -> GivenDemand | None:
        if (label, recall, precision) == (None, None, None):
            return None
        if (recall, precision) in ((0, None), (None, 0)):
            return cls(label, "recall", 0.0)
        return cls(label, *measure_of(recall, precision))


def measure_of(recall: Any, precision: Any) -> tuple[str, float]:
    if (recall is None) == (precision is None):
        raise InputError(
            "A threshold needs either a recall or a precision, since raising one lowers the "
            "other. Give just one of them, such as a recall of 0.95."
        )
    measure, share = ("precision", precision) if recall is None else ("recall", recall)
    if not isinstance(share, Real) or not 0 < float(share) < 1:
        raise InputError(
            f"A {measure} of {share!r} cannot be used. Give a share above 0 and below 1, such as "
            "0.95 for 95%."
        )
    return measure, float(share)


def _cuts() -> FloatArray:
    small = [float(f"{1 / (1 + np.exp(score)):.2g}") for score in np.arange(0, 14, 0.05)]
    return np.unique(np.round([0, *small, *(1 - np.array(small))], 9))


# The thresholds on offer: evenly spaced in log odds, and short enough to be printed exactly.
CUTS = _cuts()


@dataclass(frozen=True, eq=False)
class ScoredPool:
    """A pool's class probabilities, a column each, with calibration curves from its labels.

    Attributes
    ----------
    labels : ndarray of shape (n_labels,)
        Indices among the classes.
    held_out, fitted : ndarray
        The labelled rows as the other labels predict them, and as the model does. Rows that have
        left the pool come last, and are not in ``fitted``.
    sample : ndarray
        The unlabelled rows, or a random sample of the ``n_unlabelled``.
    is_wide : bool
        Whether the features hold free text, or another block of very many columns.
    groups : ndarray of shape (n_labels,), optional
        Where groups were labelled whole.
    """

    labels: IntArray
    held_out: FloatArray
    fitted: FloatArray
    sample: FloatArray
    n_unlabelled: int
    is_wide: bool = False
    groups: IntArray | None = None
    level: float = LEVEL
    _curves: dict[int, CalibrationCurves] = field(default_factory=dict)

    @classmethod
    def of(cls, posterior: Posterior, predictions: PoolPredictions) -> ScoredPool:
        training = posterior.training
        first = np.unique(training.rows, return_index=True)[1]
        labels, held_out = training.labels[first].astype(np.int64), posterior.held_out[first]
        return cls(
            labels,
            held_out,
            predictions.labelled.values,
            predictions.sample.values,
            predictions.n_unlabelled,
            training.features.encoder.projection is not None,
            None if training.groups is None else training.groups[first],
            posterior.level,
        )

    @property
    def known(self) -> IntArray:
        """The labels of the rows in ``fitted``."""
        return self.labels[: len(self.fitted)]

    @property
    def n_classes(self) -> int:
        return self.fitted.shape[1]

    @property
    def n_draws(self) -> int:
        """Each draw of the posterior is a whole confusion table."""
        return int(np.clip(200_000 // self.n_classes**2, 200, 2000))

    def rates(self, index: int, chances: FloatArray) -> FloatArray:
        """For each draw, the share of this class among rows with these probabilities of it."""
        if self.n_classes == 2 and index == 0:
            return 1 - self.rates(1, 1 - chances)
        if not np.ptp(self.labels):
            # One class alone gives no curve to calibrate, so Jeffreys' prior takes its place.
            count = len(self.labels if self.groups is None else np.unique(self.groups))
            hits = count * (self.labels[0] == index)
            shares = np.random.default_rng(0).beta(hits + 0.5, count - hits + 0.5, self.n_draws)
            return np.outer(shares, np.ones(len(chances)))
        if index not in self._curves:
            pool = np.append(self.sample[:, index], self.fitted[:, index])
            held_out, has_class = self.held_out[:, index], self.labels == index
            alike = design_effect(has_class - held_out, self.groups)
            self._curves[index] = CalibrationCurves.drawn(
                held_out, has_class, pool, self.is_wide, alike, self.n_draws
            )
        return self._curves[index](log_odds(chances))

    def unlabelled(self, counts: IntArray, random: np.random.Generator) -> IntArray:
        """For each draw, the pool's unlabelled rows that these counts of the sample stand for."""
        unseen = self.n_unlabelled / max(len(self.sample), 1) - 1
        shape = (self.n_draws, len(counts))
        if not unseen:
            return np.broadcast_to(counts, shape)
        return counts + random.poisson(random.gamma(counts, max(unseen, 0), shape))


def binned(chances: FloatArray) -> tuple[IntArray, IntArray, FloatArray]:
    """The occupied bins as indices of ``CUTS``, each value's place among them, and their means."""
    bins, at = np.unique(CUTS.searchsorted(chances, side="right") - 1, return_inverse=True)
    return bins, at, np.bincount(at, chances) / np.bincount(at)


def summarised(draws: FloatArray | IntArray, level: float) -> Estimate:
    """The median and the interval, which are NaN for the share of no rows."""
    if not len(known := draws[~np.isnan(draws)]):
        return Estimate(np.nan, np.nan, np.nan)
    return Estimate(*np.quantile(known, [0.5, *tails(level)]).tolist())


def ratio(part: IntArray, whole: IntArray) -> FloatArray:
    return part / np.where(whole > 0, whole, np.nan)


@dataclass(frozen=True, eq=False)
class Confusion:
    """A confusion matrix: ``counts`` of the pool's rows, by true and then by predicted class."""

    counts: list[list[Estimate]]
    precision: list[Estimate]
    recall: list[Estimate]

    @classmethod
    def of(cls, scored: ScoredPool, cutoff: Cutoff = None) -> Confusion:
        tables, classes = _draw_tables(scored, cutoff), range(scored.n_classes)
        right = np.diagonal(tables, axis1=1, axis2=2)
        estimate = partial(summarised, level=scored.level)
        return cls(
            [[estimate(tables[:, true, said]) for said in classes] for true in classes],
            [estimate(each) for each in ratio(right, tables.sum(axis=1)).T],
            [estimate(each) for each in ratio(right, tables.sum(axis=2)).T],
        )


def _draw_tables(scored: ScoredPool, cutoff: Cutoff) -> IntArray:
    """Labelled rows count as they are, and the others get classes from the calibration curves."""
    count, random = scored.n_classes, np.random.default_rng(0)
    tables = np.zeros((scored.n_draws, count, count), dtype=np.int64)
    tables += _crossed(scored.known, chosen(scored.fitted, cutoff), (count, count))
    if not scored.n_unlabelled:
        return tables

    said, expected = chosen(scored.sample, cutoff), np.empty(tables.shape)
    for true in range(count):
        _, at, chances = binned(scored.sample[:, true])
        expected[:, true] = scored.rates(true, chances) @ _crossed(at, said, (len(chances), count))
    sizes = np.bincount(said, minlength=count)
    totals = scored.unlabelled(sizes, random)
    held_out = chosen(scored.held_out, cutoff)
    seen = _crossed(scored.labels, held_out, (count, count))
    foreseen = scored.held_out.T @ np.eye(count)[held_out]
    for own in np.flatnonzero(sizes):
        right = random.binomial(totals[:, own], np.minimum(expected[:, own, own] / sizes[own], 1))
        # Some pairs of classes are confused more often than the scores foresee.
        excess = random.gamma(_PRIOR_MISTAKES + seen[:, own], size=(scored.n_draws, count))
        shares = (expected[:, :, own] + 1e-12) * excess / (_PRIOR_MISTAKES + foreseen[:, own])
        shares[:, own] = 0
        shares /= shares.sum(axis=1, keepdims=True)
        tables[:, :, own] += random.multinomial(totals[:, own] - right, shares)
        tables[:, own, own] += right
    return tables


def _crossed(down: IntArray, across: IntArray, shape: tuple[int, int]) -> IntArray:
    return np.bincount(down * shape[1] + across, minlength=shape[0] * shape[1]).reshape(shape)


class NoThreshold(InputError):
    """The labels cannot show that any useful threshold meets the demand."""


def class_index(model: Classification, label: Class | None) -> int:
    """The index of the class that the user named, or else of the rarer of two."""
    from fewlabels._labels.class_names import find_class

    if label is None and len(model.classes) == 2:
        return int(model.prevalence.argmin())
    if label is None or (index := find_class(label, model.classes)) is None:
        problem = (
            "A threshold is for one class" if label is None else f"No label says {quoted(label)}"
        )
        raise InputError(f"{problem}. Name one of {listed(model.classes)} (--class NAME).")
    return index


class Threshold(float):
    """Flag the rows whose probability of the class is at least this number.

    Attributes
    ----------
    recall, precision : Estimate
        What that gives over the pool, with intervals.
    flagged : float
        The share of the pool that it flags.
    """

    recall: Estimate
    precision: Estimate
    flagged: float


@dataclass(frozen=True, eq=False)
class Tradeoff:
    """Precision and recall at each of some ascending ``cuts``, with a row for each draw."""

    cuts: FloatArray
    flagged: FloatArray
    recall: FloatArray
    precision: FloatArray
    fewest_labels: int
    level: float

    @classmethod
    def of(cls, scored: ScoredPool, index: int) -> Tradeoff:
        random, n_labels = np.random.default_rng(0), len(scored.known)
        has_class = scored.labels == index
        bins, at, chances = binned(np.append(scored.fitted[:, index], scored.sample[:, index]))
        labelled, sampled, known = (
            np.bincount(own, minlength=len(bins))
            for own in (at[:n_labels], at[n_labels:], at[:n_labels][scored.known == index])
        )
        others = scored.unlabelled(sampled, random)
        found = _from_the_top(known + random.binomial(others, scored.rates(index, chances)))
        flagged = _from_the_top(labelled + others)
        return cls(
            # Any cut in a gap flags the same rows of the pool, and the middle suits new rows best.
            CUTS[np.append(0, (bins[:-1] + 1 + bins[1:]) // 2)],
            flagged.mean(axis=0) / flagged[:, 0].mean(),
            ratio(found, found[:, :1]),
            ratio(found, flagged),
            int(min(has_class.sum(), (~has_class).sum())) if scored.n_unlabelled else _LEAST_LABELS,
            scored.level,
        )

    def threshold(self, demand: Demand) -> Threshold:
        """The highest cut that is sure enough of a recall, or the lowest for a precision."""
        too_few = f"The labels are too few to tell which threshold gives {demand}"
        if self.fewest_labels < _LEAST_LABELS:
            raise NoThreshold(
                f"{too_few}: it takes {_LEAST_LABELS} of that class and as many of others, and one "
                f"side has {counted(self.fewest_labels, 'label')}. Label more rows."
            )
        is_recall = demand.measure == "recall"
        chances = ((self.recall if is_recall else self.precision) >= demand.share).mean(axis=0)
        gains = 1 - self.flagged if is_recall else self.recall.mean(axis=0)
        safe, likely = (gains * (chances >= least) for least in (_CONFIDENCE, 0.5))
        at = int(safe.argmax())
        # Flagging nearly every row meets any recall, and flagging next to none any precision.
        if safe[at] <= max(_LEAST_GAIN * likely.max(), _LEAST_USE):
            raise NoThreshold(
                f"{too_few}{self._why_not(is_recall, at, safe[at])}. Label more rows, or ask for a "
                f"lower {demand.measure}."
            )
        threshold = Threshold(self.cuts[at])
        threshold.recall = summarised(self.recall[:, at], self.level)
        threshold.precision = summarised(self.precision[:, at], self.level)
        threshold.flagged = float(self.flagged[at])
        return threshold

    def _why_not(self, is_recall: bool, at: int, gain: float) -> str:
        if is_recall:
            return (
                f": to be sure of it, {self.flagged[at]:.0%} of the pool would have to be flagged"
            )
        if gain:
            return f": one that is sure of it would find only {gain:.0%} of that class"
        best = np.quantile(self.precision, 1 - _CONFIDENCE, axis=0).max()
        return f", if any does: the most that they can promise is {np.floor(100 * best):.0f}%"


def meeting(demand: Demand, model: Classification, scored: ScoredPool) -> tuple[int, Threshold]:
    """The class's index, and its threshold."""
    try:
        index = class_index(model, demand.label)
    except InputError as error:
        # A study remembers its demand, and the last label of the class may have been corrected.
        raise NoThreshold(str(error)) from None
    return index, Tradeoff.of(scored, index).threshold(demand)


def _from_the_top(counts: IntArray) -> IntArray:
    return counts[:, ::-1].cumsum(axis=1)[:, ::-1]
