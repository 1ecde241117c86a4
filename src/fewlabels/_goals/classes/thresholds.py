"""Choose the probability from which to flag a class, so that the pool meets a demand."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError, counted, listed, quoted
from fewlabels._goals.classes.demand import Demand
from fewlabels._goals.classes.scored import CUTS, ScoredPool, binned, ratio, summarised
from fewlabels._labels.targets import Class
from fewlabels._models.accuracy import Estimate
from fewlabels._models.classification import Classification

# The promise is 90% of runs. The rest is room for the calibration curve being of the wrong shape.
_CONFIDENCE = 0.93
_LEAST_LABELS = 10
# A safe threshold must keep this much of the use that the best guess at one would have.
_LEAST_GAIN = 0.4
# And it must find this share of the class or, for a recall, set this share of the pool aside.
_LEAST_USE = 0.05


class NoThreshold(InputError):
    """The demand is in order, but the labels cannot show that any useful threshold meets it."""


def class_index(model: Classification, label: Class | None) -> int:
    """Of the class that the user named, or else of the rarer of two."""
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
    """What each of some ascending ``cuts`` gives. The measures have a row for each draw."""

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
