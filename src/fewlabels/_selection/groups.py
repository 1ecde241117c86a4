"""The groups that a batch may take whole, and what each costs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._core.errors import InputError, counted, quoted
from fewlabels._selection.constraints import Constraints
from fewlabels._selection.picks import Allowance
from fewlabels._selection.sizing import in_whole_units


@dataclass(frozen=True, eq=False)
class OpenGroups:
    """A group is open while any of its rows is, and choosing it asks for all of those.

    Attributes
    ----------
    numbers : ndarray of shape (n_rows,)
        Each row's group.
    sizes, prices : ndarray of shape (n_groups,)
        The open rows of each group, and what they cost together.
    """

    numbers: IntArray
    is_open: BoolArray
    sizes: IntArray
    prices: FloatArray | None
    notes: tuple[str, ...]

    @classmethod
    def of(cls, constraints: Constraints) -> OpenGroups:
        """A price that all of a group's rows share is the group's. Other prices add up."""
        numbers, prices, notes = constraints.groups, constraints.prices, tuple[str, ...]()
        assert numbers is not None
        is_open, count = np.ones(len(numbers), dtype=bool), numbers.max() + 1
        is_open[constraints.closed] = False
        sizes = np.bincount(own := numbers[is_open], minlength=count)
        if prices is not None:
            each, prices = prices[is_open], np.zeros(count)
            prices[own] = each
            note = "The rows of each group share a price, so it is taken as the whole group's."
            if (prices[own] != each).any():
                prices = np.bincount(own, each, count).astype(np.float64).round(9)
                note = "Prices differ within groups, so a group costs the sum of its rows' prices."
            notes = (note,)
        return cls(numbers, is_open, sizes, prices, notes)

    def rows_of(self, groups: IntArray) -> IntArray:
        return np.flatnonzero(self.is_open & np.isin(self.numbers, groups))

    def allowance(self, constraints: Constraints, method: str) -> Allowance:
        """In groups, or in money with a price for each group."""
        size, n_open = constraints.size, np.count_nonzero(self.sizes)
        if size.epsilon is not None or method not in ("balanced", "uniform"):
            given = "An epsilon" if size.epsilon else f"The method {quoted(method)}"
            raise InputError(
                f"{given} is for rows that are drawn one by one. With groups, give a budget or a "
                "maximum cost, and the method 'balanced' or 'uniform'."
            )
        if not n_open:
            raise InputError("No group is left to choose: all are labelled, asked for or excluded.")
        if size.budget is not None:
            if not 0 < size.budget <= n_open:
                raise InputError(
                    f"A budget of {size.budget} is not possible: it counts groups, and there "
                    f"{'is' if n_open == 1 else 'are'} {counted(n_open, 'group')} to choose from. "
                    f"Give a budget from 1 to {n_open}."
                )
            return Allowance(size.budget)
        if self.prices is None or size.max_cost is None:
            raise InputError("A maximum cost needs prices. Give costs (--cost), or a budget.")
        exact, cap = in_whole_units(self.prices, size.max_cost)
        if exact[self.sizes > 0].min() > cap:
            raise InputError(
                "The maximum cost is too little to buy a group: the cheapest costs "
                f"{self.prices[self.sizes > 0].min():,.10g}. {self.notes[0]} Allow more."
            )
        return Allowance(cap, exact)


def cost_of(rows: IntArray, constraints: Constraints) -> float | None:
    """What a batch costs, without the rounding that a sum leaves."""
    prices = constraints.prices
    if constraints.groups is not None:
        prices, rows = OpenGroups.of(constraints).prices, np.unique(constraints.groups[rows])
    return None if prices is None else float(f"{prices[rows].sum():.12g}")
