"""Choose a batch by an upper confidence bound, one row at a time.

A row's hope is its predicted merit plus two standard deviations. Each pick, and each pending row,
lowers the deviations around it, which sends the next pick elsewhere (Desautels and others, 2014).
A row's worth is its hope beyond the good rows in hand, times its chance of meeting the
requirements, over its price. With neither of those, the order is that of the hopes.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._core.threads import cores
from fewlabels._goals.best.candidates import Screen
from fewlabels._goals.best.surrogate import Belief, Surrogate
from fewlabels._goals.goal import Evidence
from fewlabels._models.linear.span import evenly_spaced
from fewlabels._models.problem import copies_among
from fewlabels._selection.constraints import Constraints
from fewlabels._selection.picks import Allowance
from fewlabels._tables.table import Table

DEVIATIONS = 2.0
# Every row of the class is a find, so less is gained by learning where better ones lie.
CLASS_DEVIATIONS = 0.5
_GOOD_QUANTILE = 0.75

# From each tier, the rough pass keeps this many rows, and the exact scores then this many.
_SCREENED, _SHORTLISTED = 3000, 300
# Pending rows and picks each lower the deviations until they are this many.
_MOST_BELIEVED = 300


@dataclass(frozen=True, eq=False)
class Worth:
    """The logarithm of what labelling a row is worth. ``surrogates`` start with the objective's.

    Attributes
    ----------
    has_objective : bool
        False while only the requirements can be predicted.
    good : float
        The warped merit past which a row's hope counts.
    log_prices : ndarray of shape (n_rows,), optional
    """

    surrogates: list[Surrogate]
    has_objective: bool
    good: float
    log_prices: FloatArray | None

    def of(self, moments: list[tuple[FloatArray, FloatArray]], rows: IntArray) -> FloatArray:
        """``moments`` are the means and deviations under each surrogate."""
        from scipy.special import log_ndtr

        worth = np.zeros(len(rows)) if self.log_prices is None else -self.log_prices[rows]
        for index, (own, (means, deviations)) in enumerate(
            zip(self.surrogates, moments, strict=True)
        ):
            if index or not self.has_objective:
                noise = own.unit * np.sqrt(own.posterior.prior.noise)
                margins = means - own.warp(own.criterion.least)
                worth = worth + log_ndtr(margins / np.hypot(deviations, noise))
            else:
                hopes = (
                    means + (CLASS_DEVIATIONS if own.criterion.find else DEVIATIONS) * deviations
                )
                worth = worth + _log_softplus(2 * (hopes - self.good) / own.error)
        return worth

    def believed(self, beliefs: list[Belief], rows: IntArray) -> FloatArray:
        return self.of([(each.means, each.deviations) for each in beliefs], rows)

    def exact(self, table: Table, rows: IntArray) -> FloatArray:
        return self.believed([Belief(each, table) for each in self.surrogates], rows)

    def rough(self, table: Table, rows: IntArray) -> FloatArray:
        return self.of([(s.rough_means(table), np.array(s.error)) for s in self.surrogates], rows)


@dataclass(frozen=True, eq=False)
class ConfidenceBound:
    """``merits`` are those of the rows that are known to meet the requirements."""

    evidence: Evidence
    objective: Surrogate | None
    requirements: list[Surrogate]
    merits: FloatArray

    def __call__(self, constraints: Constraints, allowance: Allowance) -> IntArray:
        prepared, seed = self.evidence.prepared, self.evidence.seed + len(constraints.labeled)
        worth, most = self._worth(constraints, allowance), _most_rows(constraints, allowance)
        pool = prepared.pool.without(constraints.closed).widened(len(prepared.features.sizes))
        screen = Screen(worth.rough, max(_SCREENED, 2 * most), seed)
        found = pool.summarise(screen, screen.merge)
        unknown = self._unknown(constraints)
        with cores():
            found = Screen(worth.exact, max(_SHORTLISTED, 2 * most), seed)(found.cells, found.rows)
            # A random order, since ties go to the first.
            order = np.argsort(row_uniforms(seed, Stream.TIE, found.rows))
            rows, table = np.append(found.rows[order], unknown), found.cells.take(order)
            table = table.stacked_on(prepared.pool.take(unknown)) if len(unknown) else table
            beliefs = [Belief(each, table) for each in self._surrogates]
            return _greedy(worth, beliefs, rows, len(order), allowance)

    @cached_property
    def _surrogates(self) -> list[Surrogate]:
        return [*filter(None, [self.objective]), *self.requirements]

    def _unknown(self, constraints: Constraints) -> IntArray:
        """Pending rows will soon be known, and failed ones never, so neither is worth exploring."""
        labels = self.evidence.targets[self._surrogates[0].criterion.target]
        rows = np.setdiff1d(np.union1d(constraints.labeled, labels.failed), labels.measured)
        return rows[evenly_spaced(len(rows), _MOST_BELIEVED)] if len(rows) else rows

    def _worth(self, constraints: Constraints, allowance: Allowance) -> Worth:
        good, log_prices = 0.0, None
        if self.objective:
            # Until a row meets the requirements, any that does is good.
            good = self.objective.predictor.training.labels.min()
            if len(self.merits):
                good = np.quantile(self.objective.warp(self.merits), _GOOD_QUANTILE)
        if (prices := constraints.unequal_prices) is not None:
            # Money that is saved buys further rows only under a maximum cost.
            power = 0.5 if allowance.prices is None else 1.0
            log_prices = power * np.log(prices + prices.mean() / 100)
        return Worth(self._surrogates, bool(self.objective), float(good), log_prices)


def _greedy(
    worth: Worth, beliefs: list[Belief], rows: IntArray, n_open: int, allowance: Allowance
) -> IntArray:
    """The first ``n_open`` rows may be chosen. The others count as chosen, and cost nothing."""
    prices, money, twins = (
        allowance.prices_of(rows),
        allowance.total,
        copies_among(beliefs[0].points),
    )
    is_open, is_fresh = np.arange(len(rows)) < n_open, ~np.isin(twins, twins[n_open:])
    for index in range(n_open, len(rows)):
        for belief in beliefs:
            belief.observe(index)
    chosen: list[int] = []
    while (is_open := is_open & (prices <= money)).any():
        if len(chosen) <= _MOST_BELIEVED:
            scores = worth.believed(beliefs, rows)
        # A row that no column tells from a chosen one waits for a later batch, if it can.
        among = np.where(
            is_open & is_fresh if (is_open & is_fresh).any() else is_open, scores, -np.inf
        )
        # The first of those that rounding could put in either order.
        chosen.append(best := int(np.argmax(among >= among.max() - 1e-6)))
        money, is_open[best] = money - prices[best], False
        is_fresh &= twins != twins[best]
        for belief in beliefs if len(chosen) <= _MOST_BELIEVED else []:
            belief.observe(best)
    return rows[chosen]


def _most_rows(constraints: Constraints, allowance: Allowance) -> int:
    if allowance.prices is None:
        return int(allowance.total)
    cheapest = np.sort(np.delete(allowance.prices, constraints.closed))
    return int(cheapest.cumsum().searchsorted(allowance.total, side="right"))


def _log_softplus(values: FloatArray) -> FloatArray:
    """log(log(1 + exp(x))), which is x itself far below zero."""
    return np.where(values < -30, values, np.log(np.logaddexp(0, np.maximum(values, -30))))
