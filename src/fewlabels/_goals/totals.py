"""A model's means and totals over its pool, as its user gets them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from math import ceil, isfinite
from numbers import Real
from typing import Any

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError, counted
from fewlabels._goals.difference_estimator import DifferenceEstimator, Totals
from fewlabels._goals.population import Population
from fewlabels._labels.labels import Class
from fewlabels._models.accuracy import Estimate
from fewlabels._models.classification import Classification
from fewlabels._models.options import open_ended
from fewlabels._models.posterior import Posterior
from fewlabels._pools.grouping import GroupName

# With fewer labels, a group's interval rests more on the model than on them.
ENOUGH_LABELS = 10

# These notes are no cause for a warning.
_NOT_DRAWN = (
    "Some labelled rows are not known to have been drawn by fewlabels. They improve the model and "
    "count as measured, and the drawn rows alone correct it. From Python, earlier batches are "
    "known if labeled has them in their order, and select has the same random_state and options."
)
_CANDIDATES = (
    "The interval is for the mean over the candidate settings. The mean over the ranges themselves "
    "differs a little from that, and less with more candidates."
)


@dataclass(frozen=True)
class PoolEstimate(Estimate):
    """A mean, a total, a share or a count: its ``value``, and the ``lower`` and ``upper`` ends.

    Attributes
    ----------
    n_rows, n_labels : int
        The rows that it is over, and how many of those have a label.
    too_few_labels : bool
        Whether those are under ten, so that the interval rests mostly on the model.
    notes : tuple of str
        Anything else that the interval takes on trust.
    """

    n_rows: int
    n_labels: int
    too_few_labels: bool
    notes: tuple[str, ...] = field(default=(), repr=False)

    @property
    def margin(self) -> float:
        """Half of the interval's width."""
        return (self.upper - self.lower) / 2

    def labels_needed(self, margin: float) -> int:
        """How many more of these rows to label for this ``margin``, if the model gets no better.

        >>> PoolEstimate(5.0, 3.0, 7.0, 10**9, 100, False).labels_needed(1.0)
        300
        """
        if isinstance(margin, bool) or not isinstance(margin, Real) or not 0 < margin < 1e140:
            raise InputError(
                f"A wanted margin of {margin!r} cannot be used. Give a number above 0."
            )
        if not isfinite(self.margin):
            raise InputError(
                "The margin is not known yet, so no number of labels can be named for it. "
                "Label some more rows, then ask again."
            )
        if self.margin <= margin:
            return 0
        # The variance goes as 1/n - 1/N.
        left = (1 / max(self.n_labels, 1) - 1 / self.n_rows) * (float(margin) / self.margin) ** 2
        return ceil(1 / (left + 1 / self.n_rows) - 1e-9) - self.n_labels

    def per_row(self) -> PoolEstimate:
        ends = {name: getattr(self, name) / self.n_rows for name in ("value", "lower", "upper")}
        return replace(self, **ends)


# By group and then by class. The whole pool is the group None, and a number the class None.
Estimates = dict[GroupName, dict[Class | None, PoolEstimate]]


def mean_estimator(posterior: Posterior, population: Population) -> DifferenceEstimator:
    """The population's, widened for labels that were not drawn to mirror the pool."""
    predictions, estimator = population.predictions(posterior), population.estimator(posterior)
    if isinstance(posterior, Classification) and population.aim.goal != "mean":
        crowding = _crowding(estimator.expected, predictions.sample.values)
        estimator = replace(estimator, design_effect=crowding)
    if n_judged := int(estimator.is_judged.sum()):
        # The model is fitted where rows that were not drawn crowd, so their errors run small.
        borrowed = max(population.not_drawn - (len(estimator.rows) - n_judged), 0)
        effect = estimator.design_effect * (1 + borrowed / n_judged)
        estimator = replace(estimator, design_effect=effect)
    return estimator


def pool_totals(posterior: Posterior, population: Population, by: Any, level: float) -> Estimates:
    predictions = population.predictions(posterior)
    estimator = mean_estimator(posterior, population)
    # A study's removed rows come last. They still show the model's errors, but are in no sum.
    is_gone = ~np.isin(estimator.rows, predictions.labelled.rows)
    estimator = replace(estimator, is_limit=estimator.is_limit & ~is_gone)
    classes = posterior.classes if isinstance(posterior, Classification) else (None,)
    bounds = open_ended(getattr(posterior, "bounds", (0.0, 1.0)))

    groups = predictions.whole if by is None else population.groups(posterior, by)
    if population.audit and population.audit.is_evident:
        totals = population.audited(population.audit, posterior, by, level)
    else:
        with_gone = replace(predictions.whole, of_labelled=np.zeros(len(estimator.rows), np.int64))
        totals = estimator.totals(with_gone, bounds, level)
        gone = estimator.values[is_gone].sum(axis=0)
        totals = Totals(*(each - gone for each in vars(totals).values()))
        if by is not None:
            totals = estimator.totals(groups, bounds, level, totals.values[0])
    counts = np.bincount(groups.of_labelled, minlength=len(groups.names)).tolist()
    notes = notes_on(posterior, population)
    found: Estimates = {}
    for index, name in enumerate(groups.names):
        others, count = int(groups.counts[index]), counts[index]
        sizes = others + count, count, bool(others) and count < ENOUGH_LABELS
        rows = zip(*(each[index].tolist() for each in vars(totals).values()), strict=True)
        own = notes if others or estimator.is_limit.any() else ()
        own += (_CANDIDATES,) * posterior.training.features.encoder.is_from_ranges
        each = (PoolEstimate(value, lower, upper, *sizes, own) for value, lower, upper in rows)
        found[name] = dict(zip(classes, each, strict=True))
    return found


def _crowding(labelled: FloatArray, others: FloatArray) -> float:
    """How much more doubtful the labelled rows' classes are than the others', from 1 to 2.

    Batches aimed at a boundary show few of the model's confident mistakes.
    """
    if not len(others):
        return 1.0
    own, theirs = (1 - each.max(axis=1).mean() for each in (labelled, others))
    return float(np.clip(own / max(theirs, 1e-9), 1, 2))


def cautions_of(estimates: Estimates) -> list[str]:
    each = (estimate for by_class in estimates.values() for estimate in by_class.values())
    notes = dict.fromkeys(note for estimate in each for note in estimate.notes)
    return [note for note in notes if note not in (_NOT_DRAWN, _CANDIDATES)]


def notes_on(posterior: Posterior, population: Population) -> tuple[str, ...]:
    notes, estimator = [], population.estimator(posterior)
    if population.not_drawn > np.count_nonzero(~estimator.is_judged):
        notes.append(
            f"Of the labelled rows, {population.not_drawn:,} came from elsewhere or were chosen "
            "for being good, and too few were drawn to correct them. So the interval rests on the "
            "model. A batch with the goal 'mean' makes it safe."
        )
    elif population.not_drawn:
        notes.append(_NOT_DRAWN)
    if (failures := population.failures) and failures.share:
        notes.append(
            f"About {failures.share:.0%} of the pool lies where measurements fail. The mean and "
            "the total count the model's unsupported predictions there, and the interval does not "
            "allow for those being wrong."
        )
    if limits := int(estimator.is_limit.sum()):
        notes.append(
            f"For {counted(limits, 'limit')}, the mean and the total use the model's estimate of "
            "the value beyond the limit."
        )
    if estimator.values.shape[1] == 1 and not np.ptp(estimator.values) and not population.audit:
        notes.append(
            "All the labels are the same, so nothing says how far another could differ. To close "
            "the interval, give the bounds that no label can pass, or label more rows."
        )
    return tuple(notes)


def shaped(estimates: Estimates, is_grouped: bool, is_mean: bool) -> Any:
    """The estimates without the levels of dict that a call does not need."""
    by_group = {}
    for group, by_class in estimates.items():
        own = {name: each.per_row() if is_mean else each for name, each in by_class.items()}
        by_group[group] = own.get(None, own)
    return by_group if is_grouped else by_group[None]
