"""Bounds on a ledger's total error, from entries that were drawn in proportion to their size.

An entry's taint is its error as a share of its size. The unlabelled entries' mean taint gets the
Bayesian bootstrap of the drawn ones, with one more that is wholly wrong. Its quantile is Gaffke's
(2005) bound, which has no known case that it fails (Learned-Miller and Thomas, 2019). With no error
it is the usual three sampling intervals, and with whole errors it is Clopper and Pearson's bound.
"""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass, field, replace

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._goals.difference_estimator import Totals
from fewlabels._goals.proportional import (
    AS_SIZE,
    amounts,
    book_sizes,
    expected_arrivals,
    odds_against,
)
from fewlabels._pools.pool import Pool

# A row that was expected to come up this often, and has no label, was asked for and is missing.
_SURELY_ASKED = 3


@dataclass(frozen=True, eq=False)
class Audit:
    """An audit's sample: each labelled row, then the rows that could not be examined.

    Attributes
    ----------
    errors : ndarray
        The label, or the label less the book value. NaN for a row that was not examined, which
        counts as wholly wrong in either bound.
    weights : ndarray
        Up to 1, for how much of the unlabelled ``rest`` each speaks. 0 for one taken for certain.
    interval : float
        The amount for each entry drawn.
    is_of_values : bool
        Whether the labels are audited values, and not errors.
    is_evident : bool
        Whether most labels are zero, or near the book value. If not, a model does better.
    books : dict
        By grouping, each group's book value. "" is the whole pool.
    """

    column: str
    errors: FloatArray
    sizes: FloatArray
    weights: FloatArray
    rest: float
    interval: float
    is_of_values: bool
    is_evident: bool
    books: dict[str, FloatArray] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        pool: Pool,
        column: str,
        rows: IntArray,
        labels: FloatArray,
        drawn: IntArray,
        failed: IntArray,
    ) -> Audit:
        """Build it from the ``rows``' ``labels``, and the book values in the ``column``."""
        book = amounts(pool, column, AS_SIZE)
        sizes = book_sizes(book, column)
        known = np.append(rows, failed)
        arrivals = expected_arrivals(sizes, np.intersect1d(drawn, known), known)
        missing = np.setdiff1d(np.flatnonzero(arrivals > _SURELY_ASKED), known)
        arrivals[missing], every = np.inf, np.append(known, missing)
        is_sampled = np.isfinite(arrivals[every])
        own, weights = arrivals[every[is_sampled]], np.zeros(len(every))
        weights[is_sampled] = own * odds_against(own)
        interval = float(sizes[every[is_sampled][0]] / own[0]) if len(own) else np.inf

        as_errors, as_values = (np.abs(e) / sizes[rows] for e in (labels, labels - book[rows]))
        is_of_values = bool(np.median(as_values) < np.median(as_errors))
        errors = labels - book[rows] * is_of_values
        # Amounts in single precision differ from the typed ones in their last digits.
        errors[np.abs(errors) <= 1e-7 * np.abs(book[rows])] = 0
        is_count = labels.any() and np.isin(labels, (0, 1)).all()
        is_evident = np.median(as_values) < 0.1 if is_of_values else np.mean(labels == 0) > 0.5
        return cls(
            column,
            np.append(errors, np.full(len(every) - len(rows), np.nan)),
            sizes[every],
            weights,
            float(np.delete(sizes, every).sum()),
            interval,
            is_of_values,
            bool(is_evident and not is_count),
            {"": np.array([book.sum()])},
        )

    @property
    def value(self) -> float:
        """The errors found, and as much for each unit of the rest as the examined rows show."""
        is_examined = ~np.isnan(self.errors)
        errors, weights = self.errors[is_examined], self.weights[is_examined]
        taint = weights @ (errors / self.sizes[is_examined]) / (weights.sum() or 1.0)
        return float(errors.sum() + self.rest * taint)

    def bound(self, sign: int, confidence: float, growth: float = 1.0) -> float:
        """The one-sided bound, were the sample ``growth`` times as large and its taints alike."""
        errors = np.where(np.isnan(self.errors), self.sizes, sign * self.errors)
        taints, is_drawn = errors / self.sizes, self.weights > 0
        worst = taints[is_drawn].max(initial=1)
        mean = _bootstrap_quantile(
            np.append(taints[is_drawn], worst),
            np.append(self.weights[is_drawn], 1),
            np.append(np.full(is_drawn.sum(), growth), 1),
            confidence,
        )
        return sign * float(errors.sum() + self.rest * mean)

    def growth_needed(self, materiality: float, confidence: float, most: int) -> int | None:
        """How many more entries would bring both bounds within it, if the errors go on alike."""
        count = int(np.count_nonzero(self.weights)) or 1

        def is_enough(more: int) -> bool:
            growth = 1 + more / count
            return all(s * self.bound(s, confidence, growth) <= materiality for s in (1, -1))

        more = bisect_left(range(most + 1), True, key=is_enough)
        return more if more <= most else None

    def totals(self, books: FloatArray, of_labelled: IntArray, level: float) -> Totals:
        """Each group's total of the labels, which is its errors plus its part of the ``books``."""
        found = []
        for group, book in enumerate(books):
            own = replace(self, errors=self.errors.copy())
            own.errors[np.flatnonzero(of_labelled != group)] = 0
            ends = (own.bound(sign, (1 + level) / 2) for sign in (-1, 1))
            found.append(book + np.array([own.value, *ends]))
        return Totals(*np.transpose(found)[:, :, None])


def _bootstrap_quantile(
    values: FloatArray, weights: FloatArray, counts: FloatArray, confidence: float
) -> float:
    """A quantile of the mean, with each weight times a gamma variable of shape ``counts``.

    The mean is below m where a sum of gamma variables is below 0. The chance of that comes from
    the saddlepoint formula of Lugannani and Rice (1980).
    """
    from scipy.optimize import brentq
    from scipy.special import ndtr

    def excess(mean: float) -> float:
        slopes = weights * (values - mean)
        ends = (1 - 1e-12) / np.array([slopes.min(), slopes.max()])
        saddle = brentq(lambda s: counts @ (slopes / (1 - s * slopes)), *ends, xtol=1e-300)
        root = np.sign(saddle) * np.sqrt(max(2 * counts @ np.log1p(-saddle * slopes), 0))
        if abs(root) < 1e-4:
            return 0.5 - confidence
        wald = saddle * np.sqrt(counts @ (slopes / (1 - saddle * slopes)) ** 2)
        density = np.exp(-(root**2) / 2) / np.sqrt(2 * np.pi)
        return float(ndtr(root) + density * (1 / root - 1 / wald) - confidence)

    low, high = values.min(), values.max()
    low, high = low + 1e-9 * (high - low), high - 1e-9 * (high - low)
    return float(brentq(excess, low, high) if low < high and excess(high) > 0 else values.max())
