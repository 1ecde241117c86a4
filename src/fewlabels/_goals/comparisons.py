"""Shares beyond a limit, and the accuracy of one system or the difference of two.

The posterior gives each row's expected score, and the mean's estimator corrects those by the drawn
rows. So the interval holds where the model is wrong, and narrows where it is right.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray, sums_by
from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._core.progress import progress
from fewlabels._goals.goal import BY
from fewlabels._goals.pool_predictions import GroupSums, PredictedRows, check_few_groups
from fewlabels._goals.population import Population
from fewlabels._goals.proportional import TO_COMPARE, amounts
from fewlabels._goals.totals import ENOUGH_LABELS, PoolEstimate, mean_estimator, notes_on
from fewlabels._labels.class_names import class_key, find_class, is_success
from fewlabels._labels.labels import ClassTarget, Labels, LabelStatus, NumberTarget
from fewlabels._models.classification import Classification
from fewlabels._models.posterior import Marginals, Posterior
from fewlabels._pools.grouping import Grouping, GroupName
from fewlabels._pools.pool import Pool
from fewlabels._tables.table import Table


@dataclass(frozen=True)
class Beyond:
    """1 for a label above the ``limit`` or, with a ``sign`` of -1, below it."""

    limit: float
    sign: int
    bounds = (0.0, 1.0)

    @classmethod
    def of(cls, above: Any, below: Any) -> Beyond:
        if (above is None) == (below is None):
            raise InputError("A share needs one limit. Give either above or below, and not both.")
        limit = below if above is None else above
        if isinstance(limit, bool) or not isinstance(limit, Real) or not isfinite(limit):
            raise InputError(f"A limit of {limit!r} cannot be used. Give a number.")
        return cls(float(limit), -1 if above is None else 1)

    def varies(self, rows: IntArray) -> BoolArray:
        return np.ones(len(rows), dtype=bool)

    def measured(self, rows: IntArray, outputs: FloatArray) -> FloatArray:
        return (self.sign * (outputs[:, 0] - self.limit) > 0).astype(np.float64)

    def expected(self, rows: IntArray, marginals: Marginals) -> tuple[FloatArray, FloatArray]:
        chances = marginals.beyond(self.limit, self.sign)
        chances = np.where(np.isnan(chances), self.measured(rows, marginals.mean), chances)
        return chances, chances * (1 - chances)


@dataclass(frozen=True, eq=False)
class Hits:
    """1 where a column names the label's class, less the same for any second column.

    ``said`` has each row's index among the classes. Past them, it stands for other answers.
    """

    said: list[IntArray]

    @property
    def bounds(self) -> tuple[float, float]:
        return 1.0 - len(self.said), 1.0

    def varies(self, rows: IntArray) -> BoolArray:
        return (self.said[0][rows] != self.said[-1][rows]) | (len(self.said) == 1)

    def measured(self, rows: IntArray, outputs: FloatArray) -> FloatArray:
        first, second = self._hits(rows, outputs)
        return first - second

    def expected(self, rows: IntArray, marginals: Marginals) -> tuple[FloatArray, FloatArray]:
        first, second = self._hits(rows, marginals.mean)
        return first - second, first + second - (first - second) ** 2

    def _hits(self, rows: IntArray, chances: FloatArray) -> list[FloatArray]:
        padded, places = np.c_[chances, np.zeros(len(rows))], np.arange(len(rows))
        hits = [padded[places, each[rows].clip(max=chances.shape[1])] for each in self.said]
        return [*hits, np.zeros(len(rows))][:2]


@dataclass(frozen=True, eq=False)
class SquaredErrors:
    """A column's squared error, less that of any second column."""

    said: list[FloatArray]

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0 if len(self.said) == 1 else -np.inf, np.inf

    def varies(self, rows: IntArray) -> BoolArray:
        return (self.said[0][rows] != self.said[-1][rows]) | (len(self.said) == 1)

    def measured(self, rows: IntArray, outputs: FloatArray) -> FloatArray:
        first, *second = ((each[rows] - outputs[:, 0]) ** 2 for each in self.said)
        return first - sum(second)

    def expected(self, rows: IntArray, marginals: Marginals) -> tuple[FloatArray, FloatArray]:
        square, variances = self.measured(rows, marginals.mean), marginals.variance[:, 0]
        if len(self.said) == 1:
            return square + variances, variances * (2 * variances + 4 * square)
        return square, 4 * variances * (self.said[0][rows] - self.said[1][rows]) ** 2


# A number that a row's label decides, to be averaged. For positions in the pool, each says if it
# ``varies`` with the label or is 0, what is ``measured``, and the ``expected`` mean and variance.
Score = Beyond | Hits | SquaredErrors


def score_of(posterior: Posterior, pool: Pool, *columns: Any) -> Hits | SquaredErrors:
    """The score of one column that predicts the label, or of one less another."""
    if not isinstance(posterior, Classification):
        return SquaredErrors([amounts(pool, name, TO_COMPARE) for name in columns])
    said, classes, others = [], posterior.classes, dict[str, int]()
    for grouping in (Grouping.of(pool, name, TO_COMPARE) for name in columns):
        names, codes = grouping.coded(pool)
        found = [None if name is None else find_class(name, classes) for name in names]
        if all(index is None for index in found):
            raise InputError(
                f"The column {quoted(grouping.name)} holds {listed(names, most=3)}, and the labels "
                f"are {listed(classes, most=5)}. Name a column that predicts those classes."
            )
        unknown = [others.setdefault(class_key(str(n)), len(classes) + len(others)) for n in names]
        said.append(np.array([u if i is None else i for i, u in zip(found, unknown, strict=True)]))
        said[-1] = said[-1][codes]
    return Hits(said)


def mean_scores(
    posterior: Posterior, population: Population, score: Score, by: Any, level: float
) -> dict[GroupName, PoolEstimate]:
    """The mean score of each group, where the whole pool is the group None."""
    pool, estimator = population.live_pool(posterior), mean_estimator(posterior, population)
    grouping = None if by is None else Grouping.of(pool, by, BY)
    if grouping:
        check_few_groups(grouping, pool)
    progress("Scoring the pool")
    summary = partial(_sums, posterior, score, estimator.rows, grouping)
    sums = pool.widened(posterior.width).summarise(summary, GroupSums.merged)

    # A study's removed rows come last, and have no cells to score.
    rows = posterior.training.rows.clip(max=len(pool) - 1)
    at = estimator.rows.searchsorted(posterior.training.rows)
    held_out = score.expected(rows, posterior.held_out_marginals)[0]
    held_out = sums_by(at, held_out[:, None], len(estimator.rows)) / np.bincount(at)[:, None]
    kept = np.flatnonzero(score.varies(estimator.rows[: len(sums.of_labelled)]))
    own = estimator.take(kept)
    own = replace(
        own,
        values=score.measured(own.rows, own.values)[:, None],
        expected=np.where(own.is_judged[:, None], held_out[kept], np.nan),
        is_limit=np.zeros(len(kept), dtype=bool),
        gaps=np.zeros(len(kept)),
        design_effect=max(own.design_effect, 1.0),
        rare_case=(0.0, 0.0),
    )
    varying = GroupSums(
        sums.names, sums.values[:, 1], sums.values[:, :1], sums.variances, sums.of_labelled[kept]
    )
    totals, notes = own.totals(varying, score.bounds, level), notes_on(posterior, population)
    counts, deciding = (
        np.bincount(each.of_labelled, minlength=len(sums.names)).tolist()
        for each in (sums, varying)
    )
    return {
        name: PoolEstimate(
            float(totals.values[at, 0]),
            float(totals.lower[at, 0]),
            float(totals.upper[at, 0]),
            int(sums.counts[at]) + counts[at],
            counts[at],
            bool(varying.counts[at]) and deciding[at] < ENOUGH_LABELS,
            notes,
        ).per_row()
        for at, name in enumerate(sums.names)
    }


def _sums(
    posterior: Posterior,
    score: Score,
    labelled: IntArray,
    grouping: Grouping | None,
    block: Table,
    rows: IntArray,
) -> GroupSums:
    """Sum a block's expected scores by group, and count the rows on which they vary."""
    varies = score.varies(rows)
    means, variances = score.expected(rows, posterior.marginals(block, posterior.inputs(block)))
    predicted = PredictedRows(rows, np.c_[means, varies], (variances * varies)[:, None])
    names, codes = grouping.split(block, rows) if grouping else ([None], np.zeros_like(rows))
    return GroupSums.of(names, codes, predicted, np.flatnonzero(np.isin(rows, labelled)))


def paired_differences(targets: Mapping[str, Labels], names: tuple[str, ...]) -> Labels:
    """The first less the second. A row has a label once it has both, and fails with either."""
    both = [targets[name] for name in names]
    rows = np.union1d(both[0].rows, both[1].rows)
    first, second = (_means(targets[name], name, rows) for name in names)
    is_lost = np.isin(rows, np.union1d(both[0].lost, both[1].lost))
    status = np.select(
        [~np.isnan(first - second), is_lost],
        [LabelStatus.MEASURED, LabelStatus.FAILED],
        LabelStatus.PENDING,
    )
    return Labels(rows, first - second, status, NumberTarget())


def is_binary(labels: Labels) -> bool:
    """Whether each says right or wrong, as a class or as 1 or 0."""
    return bool(np.isin(labels.for_fit().values, (0, 1)).all())


def _success(labels: Labels, name: str) -> int | None:
    """The index of the class that counts as 1. None for numbers, or while none has it."""
    if not isinstance(labels.target, ClassTarget):
        return None
    classes = labels.target.classes
    found = [index for index, each in enumerate(classes) if is_success(each)]
    if len(classes) > 2 or len(found) > 1 or (len(classes) == 2 and not found):
        raise InputError(
            f"The target {quoted(name)} has the classes {listed(classes, most=5)}, which do not "
            "say when it is right. To compare targets, label them yes and no, or with numbers."
        )
    return found[0] if found else None


def _means(labels: Labels, name: str, rows: IntArray) -> FloatArray:
    """The mean of each row's replicates, and NaN where it has none."""
    labels = labels.for_fit()
    values = labels.values
    if isinstance(labels.target, ClassTarget):
        values = (values == _success(labels, name)).astype(np.float64)
    at = rows.searchsorted(labels.rows)
    counts = np.bincount(at, minlength=len(rows))
    return np.bincount(at, values, len(rows)) / np.where(counts, counts, np.nan)
