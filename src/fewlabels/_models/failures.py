"""The chance that a measurement fails, and the region where failures gather.

A region's evidence is its log Bayes factor against one rate of failure everywhere, less the
logarithm of how many such regions could have been named. That charge keeps chance clusters out.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import floor, log10
from typing import Any

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray, evenly_spaced
from fewlabels._core.errors import quoted
from fewlabels._features.columns import Column
from fewlabels._labels.labels import ClassTarget, Labels, LabelStatus
from fewlabels._models.posterior import SAMPLE_ROWS, Posterior
from fewlabels._pools.prepared import Excerpt
from fewlabels._tables.table import Kind, Table, date_text

LEAST_FAILURES, _LEAST_SUCCESSES = 4, 3

# The log Bayes factor at which a pattern is believed.
_CONVINCING = 3.0
# A gain in held-out log likelihood overstates a Bayes factor. This share of it counts.
_HELD_OUT_SHARE = 0.7

# Beta priors on the rate of failure: most often near 1 in the region, and near 0 outside it.
INSIDE, OUTSIDE = (2.0, 0.5), (0.5, 1.5)

_MOST_BOXES, _MOST_CONDITIONS, _STARTS = 3, 4, 6
# Edges that lie side by side are much the same region, so each is charged only in part.
_EDGE_CHARGE = 0.8

# The least value inside a box, by the index of its condition.
_Cuts = dict[int, float]


@dataclass(frozen=True, eq=False)
class FailurePattern:
    """Boxes with sharp edges and a smooth classifier, mixed by the evidence for each.

    Attributes
    ----------
    rates : pair of float
        The chance of failure outside the boxes and inside them.
    usual, worst : float
        The rates of failure among the rows that seem safest, and in the heart of the region.
    share : float
        The share of the pool whose rows are likelier to fail than not.
    where : str
        The region and its record, in words.
    """

    boxes: tuple[Box, ...]
    rates: tuple[float, float]
    smooth: Posterior | None
    smooth_share: float
    usual: float
    worst: float
    share: float
    where: str

    def chance(self, table: Table) -> FloatArray:
        chances = np.interp(chance_inside(self.boxes, table), [0, 1], self.rates)
        if self.smooth is None or not len(table):
            return chances
        smooth = self.smooth.predict(self.smooth.inputs(table))[:, 1]
        return chances + self.smooth_share * (smooth - chances)

    def unsupported(self, table: Table) -> BoolArray:
        """Which rows are likelier to fail than not, and clearly likelier than others."""
        return self.chance(table) > 0.5 + self.usual / 4

    def unsupported_among(self, block: Table, rows: IntArray) -> IntArray:
        return rows[self.unsupported(block)]

    @property
    def note(self) -> str:
        return (
            f"Failures gather {self.where}. Predictions there, for about {self.share:.0%} of the "
            "pool, are marked as unsupported, and the stated error does not hold for them."
        )


def failure_pattern(measured: Excerpt, lost: Excerpt) -> FailurePattern | None:
    """Learn where failures gather from the rows that gave a label and those that did not."""
    tried = measured.joined(lost)
    failed = ~np.isin(tried.rows, measured.rows)
    kept, noun = _evidence(tried.groups, failed)
    tried, failed = tried.at(tried.rows[kept]), failed[kept]
    if failed.sum() < LEAST_FAILURES or (~failed).sum() < _LEAST_SUCCESSES:
        return None
    boxes, sharp = best_region(tried.plan.features.encoder.used, tried.table, failed)
    classifier, smooth = _classifier(tried, failed)
    if np.logaddexp(sharp, smooth) < _CONVINCING:
        return None
    held_out, inside = classifier.held_out[:, 1], chance_inside(boxes, tried.table) > 0.5
    inside = inside if boxes else held_out > 0.5
    rates = _rate(failed[~inside], OUTSIDE), _rate(failed[inside], INSIDE)
    weight = round(float(np.exp(smooth - np.logaddexp(sharp, smooth))), 1)
    chances = weight * held_out + (1 - weight) * np.take(rates, inside)
    safest, worst = np.quantile(chances, [(1 - failed.mean()) / 2, 1 - failed.mean() / 3])
    ends = _rate(failed[chances <= safest], OUTSIDE), _rate(failed[chances >= worst], INSIDE)
    # Where the classifier prevails, the boxes are not the region that is avoided and marked.
    named = boxes if weight < 0.5 else ()
    is_there = inside if named else chances > 0.5
    within, without = failed[is_there], failed[~is_there]
    where = (
        f"{in_words(named) or 'among rows that are alike'}: {within.sum():,} of {len(within):,} "
        f"{noun} tried there, against {without.sum():,} of {len(without):,} elsewhere"
    )
    pattern = FailurePattern(
        boxes, rates, classifier if weight else None, weight, *ends, 0.0, where
    )
    return replace(pattern, share=float(pattern.unsupported(tried.sample).mean()))


def _rate(failed: BoolArray, prior: tuple[float, float]) -> float:
    return float((failed.sum() + prior[0]) / (len(failed) + sum(prior)))


def _evidence(groups: IntArray | None, failed: BoolArray) -> tuple[IntArray, str]:
    """The rows to go by, and what each stands for. A group that is lost whole is one failure."""
    kept, noun = np.arange(len(failed)), "rows"
    if groups is not None:
        is_lost = ~np.isin(groups, groups[~failed])
        kept = np.flatnonzero(~is_lost)
        if 2 * is_lost.sum() > failed.sum():
            kept, noun = np.flatnonzero(is_lost | ~failed), "groups"
            kept = kept[np.unique(groups[kept], return_index=True)[1]]
    # Evenly spaced among the failures and among the others, so that their shares hold.
    kept = kept[np.argsort(failed[kept], kind="stable")]
    return np.sort(kept[evenly_spaced(len(kept), SAMPLE_ROWS)]), noun


def _classifier(tried: Excerpt, failed: BoolArray) -> tuple[Posterior, float]:
    """Fit a classifier for slanted and round edges, with its evidence from held-out chances."""
    from fewlabels._models.fitting import fit_posterior
    from fewlabels._models.kinds import KINDS

    count, status = len(failed), np.full(len(failed), LabelStatus.MEASURED)
    labels = Labels(tried.rows, failed.astype(np.float64), status, ClassTarget((False, True)))
    classifier = fit_posterior(tried, labels, np.ones(count), KINDS["gp"])
    alike = np.where(failed, failed.mean(), 1 - failed.mean())
    gain = np.log(classifier.held_out[np.arange(count), failed * 1] / alike).sum()
    return classifier, _HELD_OUT_SHARE * float(gain)


@dataclass(frozen=True)
class Condition:
    """A condition that ``sign`` times a column's value passes an edge, from ``low`` to ``high``.

    Attributes
    ----------
    level : str, optional
        The value is then 1 where the cell is this text, and 0 elsewhere. "" stands for a blank.
    """

    column: str
    kind: Kind
    level: str | None
    sign: int
    low: float = 0.0
    high: float = 1.0

    def values(self, table: Table) -> FloatArray:
        """The rows' signed values. A blank is NaN, which meets no condition on its size."""
        if self.kind == "text":
            cells = (table.texts[self.column].fill_null("") == self.level).to_numpy()
        else:
            cells = table.numeric([self.column])[:, 0].astype(np.float64)
            cells = cells if self.level is None else np.isnan(cells)
        return self.sign * cells.astype(np.float64)

    def chance(self, table: Table) -> FloatArray:
        """The chance that each row is past the edge."""
        return np.nan_to_num(
            np.clip((self.values(table) - self.low) / (self.high - self.low), 0, 1)
        )

    def __str__(self) -> str:
        name, is_up = quoted(self.column), self.sign > 0
        if self.level is not None:
            value = quoted(self.level) if self.level else "blank"
            return f"{name} is {value}" if is_up else f"{name} is not {value}"
        if self.kind == "boolean":
            return f"{name} is {'true' if is_up else 'false'}"
        edge = self.sign * roundest(self.low, self.high)
        if self.kind == "date":
            return f"{name} is {'after' if is_up else 'before'} {date_text(edge)}"
        return f"{name} is {'above' if is_up else 'below'} {edge + 0:,.12g}"


Box = tuple[Condition, ...]


def chance_inside(boxes: tuple[Box, ...], table: Table) -> FloatArray:
    outside = np.ones(len(table))
    for box in boxes:
        outside *= 1 - np.prod([condition.chance(table) for condition in box], axis=0)
    return 1 - outside


def in_words(boxes: tuple[Box, ...]) -> str:
    return ", and ".join(f"where {' and '.join(map(str, box))}" for box in boxes)


def roundest(low: float, high: float) -> float:
    """A number of few digits in the middle half of a gap.

    >>> roundest(0.6712, 0.7135), roundest(90, 105), roundest(3, 4)
    (0.7, 100.0, 3.5)
    """
    middle, digits = (low + high) / 2, -floor(log10(high - low)) - 1
    near = (round(middle, digits + more) for more in range(3))
    return float(next((n for n in near if abs(n - middle) <= (high - low) / 4), middle))


def best_region(
    columns: list[Column], table: Table, failed: BoolArray
) -> tuple[tuple[Box, ...], float]:
    """The region and its evidence. Without columns to name, there are no boxes."""
    conditions = [
        replace(each, sign=sign) for each in _conditions(columns, table) for sign in (1, -1)
    ]
    if not conditions:
        return (), -np.inf
    values = np.nan_to_num([each.values(table) for each in conditions], nan=-np.inf).T
    search, boxes, found = _Search(values, failed), list[Box](), []
    while len(boxes) < _MOST_BOXES and (cuts := search.best_box()):
        boxes.append(tuple(replace(conditions[at], **search.gap(cuts, at)) for at in cuts))
        search.take(cuts)
        found.append((tuple(boxes), search.evidence({})))
    return max(found, key=lambda each: each[1], default=((), -np.inf))


def _conditions(columns: list[Column], table: Table) -> Iterator[Condition]:
    for column in columns:
        name, kind = column.name, column.kind
        if column.role == "category":
            yield from (
                Condition(name, kind, each, 1) for each in column.levels if each is not None
            )
        if column.role == "value":
            yield Condition(name, kind, None, 1)
        if column.role in ("value", "presence") and np.isnan(table.numeric([name])).any():
            yield Condition(name, kind, "", 1)


class _Search:
    """The greedy search for boxes of failures.

    ``taken`` marks the rows of the boxes found so far, for which ``spent`` was charged.
    """

    def __init__(self, values: FloatArray, failed: BoolArray) -> None:
        self.values, self.failed = values, failed
        self.order = np.argsort(-values, axis=0, kind="stable")
        ranked = np.take_along_axis(values, self.order, axis=0)
        edges = np.maximum((ranked[1:] < ranked[:-1]).sum(axis=0), 1)
        self.charges = np.log(values.shape[1]) + _EDGE_CHARGE * np.log(edges)
        self.taken, self.spent = np.zeros(len(failed), dtype=bool), 0.0

    def inside(self, cuts: _Cuts, but: int | None = None) -> BoolArray:
        kept = [at for at in cuts if at != but]
        return ~self.taken & (self.values[:, kept] >= [cuts[at] for at in kept]).all(axis=1)

    def take(self, cuts: _Cuts) -> None:
        self.spent += self.charges[list(cuts)].sum()
        self.taken |= self.inside(cuts)

    def evidence(self, cuts: _Cuts) -> float:
        inside = self.inside(cuts) & bool(cuts)
        factor = self._factor((inside & self.failed).sum(), inside.sum())
        return float(factor - self.spent - self.charges[list(cuts)].sum())

    def best_box(self) -> _Cuts:
        """Grow a box from each of the best single cuts, moving its edges after every new one."""
        found = []
        for cuts in self._extended({})[:_STARTS]:
            found.append(cuts)
            while len(cuts) < _MOST_CONDITIONS and (longer := self._extended(cuts)):
                cuts = longer[0]
                for at in list(cuts):
                    cuts = cuts | {at: self._best_edges(self.inside(cuts, at), [at])[1][0]}
                if not np.isfinite(list(cuts.values())).all():
                    break
                found.append(cuts)
        return max((each for each in found if self._has_gaps(each)), key=self.evidence, default={})

    def gap(self, cuts: _Cuts, at: int) -> dict[str, Any]:
        """The gap from the nearest success that only this cut keeps out to the first row in it."""
        values = self.values[:, at]
        below = values[self.inside(cuts, at) & ~self.failed & (values < cuts[at])]
        return {"low": float(below.max(initial=-np.inf)), "high": float(cuts[at])}

    def _has_gaps(self, cuts: _Cuts) -> bool:
        return all(np.isfinite(self.gap(cuts, at)["low"]) for at in cuts)

    def _extended(self, cuts: _Cuts) -> list[_Cuts]:
        """The box with each further condition, the best first."""
        others = [at for at in range(len(self.charges)) if at not in cuts]
        factors, edges = self._best_edges(self.inside(cuts), others)
        ranks = np.argsort(self.charges[others] - factors, kind="stable")[:_STARTS]
        return [cuts | {others[at]: edges[at]} for at in ranks if np.isfinite(factors[at])]

    def _best_edges(self, within: BoolArray, columns: list[int]) -> tuple[FloatArray, FloatArray]:
        """For each column, the best Bayes factor of one cut among these rows, and its edge."""
        order = self.order[:, columns].T
        order = order[within[order]].reshape(len(columns), within.sum()).T
        ranked, failures = self.values[order, columns], self.failed[order].cumsum(axis=0)
        if len(ranked) < 2:
            return np.full((2, len(columns)), -np.inf)  # type: ignore[return-value]
        factors = self._factor(failures[:-1], np.arange(1, len(ranked))[:, None])
        factors[ranked[1:] == ranked[:-1]] = -np.inf
        best = factors.argmax(axis=0), np.arange(len(columns))
        return factors[best], np.where(np.isfinite(factors[best]), ranked[best], -np.inf)

    def _factor(self, failures: Any, count: Any) -> Any:
        """The Bayes factor of the boxes so far, and a new one with so many failures and rows."""
        failures, count = failures + self.failed[self.taken].sum(), count + self.taken.sum()
        total, size = self.failed.sum(), len(self.failed)
        factor = _marginal(failures, count, INSIDE) - _marginal(total, size, OUTSIDE)
        factor = factor + _marginal(total - failures, size - count, OUTSIDE)
        return np.where(failures * size > total * count, factor, -np.inf)


def _marginal(failures: Any, count: Any, prior: tuple[float, float]) -> Any:
    from scipy.special import betaln

    return betaln(prior[0] + failures, prior[1] + count - failures) - betaln(*prior)
