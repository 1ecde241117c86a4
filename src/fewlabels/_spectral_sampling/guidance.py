"""How a goal steers a batch, and the rates at which rows become candidates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._pools.sketch import Rate
from fewlabels._spectral_sampling.constraints import Constraints
from fewlabels._spectral_sampling.picks import Allowance
from fewlabels._spectral_sampling.risk import WeightedSketch
from fewlabels._tables.table import Table

Score = Callable[[Table], FloatArray]

# A floor under leverage, as a share of its mean, keeps typical rows from weighing too much.
_FLOOR = 1 / 3


@dataclass(frozen=True, eq=False)
class Offer:
    """Distinct candidates, of which ``count`` at most may be taken, for ``money`` at most.

    Any first few of the ``rows`` are spread over the pool, and the first ``count`` are a random
    row from each of its ``cells``. All are positions in it.
    """

    rows: IntArray
    prices: FloatArray
    count: int
    money: float
    in_hand: IntArray
    cells: IntArray

    def first(self, count: int) -> Offer:
        arrays = {name: getattr(self, name)[:count] for name in ("rows", "prices", "cells")}
        return replace(self, **arrays)


@dataclass(frozen=True, eq=False)
class Guidance:
    """How a goal steers a batch. By default it does not, and the rows mirror the pool.

    Attributes
    ----------
    score : callable, optional
        Candidates are drawn in proportion to this. It must allow for the labels in hand.
    spread : callable, optional
        How large each row's residual is likely to be, against the usual assumption.
    choose : callable, optional
        Takes the place of balancing. It returns the indices of the rows that it takes from an
        ``Offer``, or None to decline.
    notes : tuple of str
        What the user is told of it.
    strata : callable, optional
        Numbers the group of each position. Cells then follow those groups.
    pick : callable, optional
        Takes the place of the whole method. It returns positions from anywhere in the pool.
    fills_gaps : bool
        Whether a batch goes where the rows in hand are few. If not, it mirrors the pool alone.
    swaps : bool
        Whether rows are swapped to balance the batch. If not, each cell gives a random row.
    """

    score: Score | None = None
    spread: Callable[[WeightedSketch], FloatArray] | None = None
    choose: Callable[[Offer], IntArray | None] | None = None
    notes: tuple[str, ...] = ()
    strata: Callable[[IntArray], IntArray] | None = None
    pick: Callable[[Constraints, Allowance], IntArray] | None = None
    fills_gaps: bool = True
    swaps: bool = True


def balanced_rate(rank: int, score: Score | None) -> Rate:
    return Rate(_FLOOR * rank, score)


def discounted(rate: Rate, prices: FloatArray, price_power: float) -> Rate:
    """Divide a rate by this power of the price."""
    # A free row counts as far cheaper than any other, which keeps its rate finite.
    floor = prices[prices > 0].min() / 100
    factors = (floor / np.maximum(prices, floor)) ** price_power
    return replace(rate, factors=np.maximum(factors, 1e-100))
