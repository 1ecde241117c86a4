"""Choose a batch by upper confidence bounds, one row at a time.

A row's hope is its predicted merit plus some standard deviations. Their number varies from pick to
pick, so a batch holds safe bets and long shots. Each pick, and each pending row, lowers the
deviations around it, which sends the next pick elsewhere (Desautels and others, 2014).

A row's worth is its hope beyond the good rows in hand, times its chance of meeting the
requirements, over its price. With neither of those, the order is that of the hopes.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray, evenly_spaced
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._core.threads import cores
from fewlabels._goals.best.candidates import Screen
from fewlabels._goals.best.surrogate import Belief, Surrogate
from fewlabels._goals.goal import Evidence
from fewlabels._models.problem import copies_among
from fewlabels._selection.constraints import Constraints
from fewlabels._selection.picks import Allowance
from fewlabels._tables.table import Table

# The most deviations in a hope. Every row of a class is a find, so long shots pay less there.
_BOLDEST, _BOLDEST_FOR_CLASSES = 3.0, 1.0
# Steps of the golden ratio cover that range evenly, whatever the sizes of the batches.
_GOLDEN = (5**0.5 - 1) / 2
_GOOD_QUANTILE = 0.75

_TIER_ROWS = 3000
# Past this many picks, the rest of a batch is taken in one order.
_MOST_BELIEVED = 300


@dataclass(frozen=True, eq=False)
class Worth:
    """The logarithm of what labelling a row is worth.

    Attributes
    ----------
    objective : Surrogate, optional
        None while only the requirements can be predicted.
    good : float
        The warped merit past which a row's hope counts.
    log_prices : ndarray of shape (n_rows,), optional
    """

    objective: Surrogate | None
    requirements: list[Surrogate]
    good: float
    log_prices: FloatArray | None

    @property
    def surrogates(self) -> list[Surrogate]:
        return [*filter(None, [self.objective]), *self.requirements]

    def of(
        self, moments: list[tuple[FloatArray, FloatArray]], rows: IntArray, boldness: float
    ) -> FloatArray:
        """``moments`` are each surrogate's means and deviations. ``boldness`` is from 0 to 1."""
        from scipy.special import log_ndtr

        worth = np.zeros(len(rows)) if self.log_prices is None else -self.log_prices[rows]
        for own, (means, deviations) in zip(self.surrogates, moments, strict=True):
            if own is self.objective:
                boldest = _BOLDEST_FOR_CLASSES if own.criterion.find else _BOLDEST
                hopes = means + boldness * boldest * deviations
                worth = worth + _log_softplus(2 * (hopes - self.good) / own.error)
            else:
                margins = means - own.warp(own.criterion.least)
                worth = worth + log_ndtr(margins / np.hypot(deviations, own.noise))
        return worth

    def roughly(self, table: Table, rows: IntArray) -> FloatArray:
        """As if every row were equally uncertain."""
        moments = [(own.rough_means(table), np.array(own.error)) for own in self.surrogates]
        return self.of(moments, rows, 0.5)


@dataclass(frozen=True, eq=False)
class ConfidenceBound:
    """``merits`` are those of the rows that are known to meet the requirements."""

    evidence: Evidence
    objective: Surrogate | None
    requirements: list[Surrogate]
    merits: FloatArray

    def __call__(self, constraints: Constraints, allowance: Allowance) -> IntArray:
        prepared, n_labelled = self.evidence.prepared, len(constraints.labeled)
        worth, seed = self._worth(constraints, allowance), self.evidence.seed + n_labelled
        pool = prepared.pool.without(constraints.closed).widened(len(prepared.features.sizes))
        screen = Screen(worth.roughly, max(_TIER_ROWS, _most_rows(constraints, allowance)), seed)
        found = pool.summarise(screen, screen.merge)

        # Pending rows will soon be known, and failed ones never, so neither is worth exploring.
        labels = self.evidence.targets[worth.surrogates[0].criterion.target]
        tried = np.setdiff1d(np.union1d(constraints.labeled, labels.failed), labels.measured)
        # A random order, since ties go to the first.
        order = np.argsort(row_uniforms(seed, Stream.TIE, found.rows))
        rows, table = found.rows[order], found.cells.take(order)
        if len(tried):
            tried = tried[evenly_spaced(len(tried), _MOST_BELIEVED)]
            rows, table = np.append(rows, tried), table.stacked_on(prepared.pool.take(tried))
        with cores():
            beliefs = [Belief(own, table) for own in worth.surrogates]
            return _greedy(worth, beliefs, rows, len(order), allowance, n_labelled)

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
        return Worth(self.objective, self.requirements, float(good), log_prices)


def _greedy(
    worth: Worth,
    beliefs: list[Belief],
    rows: IntArray,
    n_open: int,
    allowance: Allowance,
    n_labelled: int,
) -> IntArray:
    """The first ``n_open`` rows may be chosen. The others have been already."""
    prices, twins = allowance.prices_of(rows), copies_among(beliefs[0].points)
    money, is_open = allowance.total, np.arange(len(rows)) < n_open
    is_fresh: BoolArray = np.ones(len(rows), dtype=bool)

    def believe(index: int) -> None:
        is_fresh[twins == twins[index]] = False
        for belief in beliefs:
            belief.observe(index)

    def scores(boldness: float) -> FloatArray:
        return worth.of([(each.means, each.deviations) for each in beliefs], rows, boldness)

    for index in range(n_open, len(rows)):
        believe(index)
    chosen: list[int] = []
    while len(chosen) < _MOST_BELIEVED and (is_open := is_open & (prices <= money)).any():
        # A row that no column tells from a chosen one waits for a later batch, if it can.
        allowed = is_open & is_fresh if (is_open & is_fresh).any() else is_open
        among = np.where(allowed, scores((n_labelled + len(chosen)) * _GOLDEN % 1), -np.inf)
        # The first of those that rounding could put in either order.
        chosen.append(best := int(np.argmax(among >= among.max() - 1e-6)))
        money, is_open[best] = money - prices[best], False
        believe(best)
    rest = np.lexsort([-scores(0.5), ~is_fresh])
    for index in rest[is_open[rest]].tolist():
        if prices[index] <= money:
            chosen.append(index)
            money -= prices[index]
    return rows[chosen]


def _most_rows(constraints: Constraints, allowance: Allowance) -> int:
    if allowance.prices is None:
        return int(allowance.total)
    cheapest = np.sort(np.delete(allowance.prices, constraints.closed))
    return int(cheapest.cumsum().searchsorted(allowance.total, side="right"))


def _log_softplus(values: FloatArray) -> FloatArray:
    """log(log(1 + exp(x))), which is x itself far below zero."""
    return np.where(values < -30, values, np.log(np.logaddexp(0, np.maximum(values, -30))))
