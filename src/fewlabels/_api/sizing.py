"""From a budget, an epsilon or a sum of money to what a method may spend."""

from __future__ import annotations

from dataclasses import replace
from math import ceil

import numpy as np

from fewlabels._api.plan import Plan
from fewlabels._api.prepared import Prepared
from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError, counted
from fewlabels._pools.pool import Pool
from fewlabels._selection.bss import MAX_DRAWS, expected_draws
from fewlabels._selection.design import Design, Request, design
from fewlabels._selection.picks import Allowance

# A budget, an epsilon and a maximum cost, of which one is set.
Size = tuple[int | None, float | None, float | None]

# Tried in turn, when money is too short to buy one row for each direction.
_THRIFTS = (0.5, 1.0, 2.0, 8.0)


def sized(
    prepared: Prepared, request: Request, size: Size, notes: list[str]
) -> tuple[Request, int | None]:
    """Give the request its allowance, and say for how many labels in all to plan."""
    budget, epsilon, max_cost = size
    n_open = len(prepared.pool) - len(request.closed)
    if not n_open:
        raise InputError(
            "No row is left to choose: each is labelled, asked for or excluded. Fit the model."
        )
    if max_cost is not None:
        return _by_cost(prepared, request, max_cost)
    if epsilon is not None:
        budget = _budget_for(epsilon, prepared.plan(None).basis.rank, request, n_open, notes)
        return replace(request, allowance=None if budget is None else Allowance(budget)), None
    assert budget is not None
    if not 0 < budget <= n_open:
        reason = f"there are only {counted(n_open, 'row')} to choose from"
        raise InputError(
            f"A budget of {budget} is not possible: "
            f"{reason if budget > 0 else 'at least one row must be chosen'}. "
            f"Give a budget from 1 to {n_open}."
        )
    return replace(request, allowance=Allowance(budget)), int(budget) + len(request.labeled)


def within_means(pool: Pool, plan: Plan, request: Request) -> Design:
    """Choose the rows. Where money is short, lean toward cheap ones until there are enough."""
    allowance = request.allowance
    if allowance is None or allowance.prices is None or request.prices is None:
        return design(pool, plan.basis, request)
    least = min(max(plan.basis.rank - len(request.labeled), 1), len(pool) - len(request.closed))
    for thrift in _THRIFTS if request.method == "balanced" else _THRIFTS[:1]:
        chosen = design(pool, plan.basis, replace(request, thrift=thrift))
        if len(chosen.rows) >= least:
            break
    if not len(chosen.rows):
        raise _too_little(request.prices)
    return chosen


def _budget_for(
    epsilon: float, rank: int, request: Request, n_open: int, notes: list[str]
) -> int | None:
    """The budget that an epsilon stands for, or None where ``bss`` stops by its own rule."""
    draws = expected_draws(rank, epsilon)
    if request.method == "bss" and not len(request.closed):
        if draws > MAX_DRAWS:
            raise InputError(
                f"An epsilon of {epsilon:g} needs about {draws:,.0f} draws, and the limit is "
                f"{MAX_DRAWS:,}. Give a larger epsilon, or a budget."
            )
        return None
    wanted = ceil(min(draws, 1e18)) - len(request.labeled)
    if wanted <= 0:
        raise InputError(
            f"An epsilon of {epsilon:g} asks for {ceil(draws):,} labels, and "
            f"{len(request.labeled):,} are in hand. Fit on those, or give a budget."
        )
    if wanted > n_open:
        notes.append(f"An epsilon of {epsilon:g} asks for {wanted:,} rows, so all were chosen.")
    return min(wanted, n_open)


def _by_cost(prepared: Prepared, request: Request, max_cost: float) -> tuple[Request, int]:
    prices, in_hand = request.prices, len(request.labeled)
    if prices is None:
        raise InputError("A maximum cost needs prices. Give costs (--cost), or a budget in rows.")
    exact, cap = _in_whole_units(prices, max_cost)
    closed = np.union1d(request.closed, np.flatnonzero(exact > cap))
    cheapest = np.sort(np.delete(exact, closed))
    if not len(cheapest):
        raise _too_little(np.delete(prices, request.closed))
    most = int(cheapest.cumsum().searchsorted(cap, side="right"))
    count = max(min(int(cap / cheapest.mean()), most), 1) if cheapest.any() else most
    # Where cheap rows could cover every direction, that beats a penalty.
    if in_hand + count < (rank := prepared.plan(in_hand + count).rank) <= in_hand + most:
        count = rank - in_hand
    return replace(request, allowance=Allowance(cap, exact), closed=closed), in_hand + count


def _too_little(prices: FloatArray) -> InputError:
    return InputError(
        "The maximum cost is too little to buy the first row chosen: a typical row costs "
        f"{np.median(prices):g}. Allow more."
    )


def _in_whole_units(prices: FloatArray, max_cost: float) -> tuple[FloatArray, float]:
    """Count money in millionths, so that twenty rows at 1.10 cost 22 and not a hair more."""
    units = np.round(prices * 1e6)
    if max_cost < 1e9 and (units / 1e6 == prices).all():
        cap = round(max_cost * 1e6)
        return units, cap if cap / 1e6 <= max_cost else cap - 1
    # Other sums depend on their order, and the cap must hold in any order.
    return prices, max_cost if not (prices % 1).any() else max_cost * (1 - 1e-12)
