"""From a budget, an epsilon or a sum of money to what a method may spend."""

from __future__ import annotations

from dataclasses import astuple, replace
from math import ceil

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError, counted
from fewlabels._features.basis import Features
from fewlabels._pools.pool import Pool
from fewlabels._pools.prepared import Prepared
from fewlabels._selection.bss.algorithm import MAX_DRAWS, expected_draws
from fewlabels._selection.methods import Request, Run, run_method
from fewlabels._selection.picks import Allowance

# Tried in turn, when money is too short to buy one row for each direction.
_PRICE_POWERS = (0.5, 1.0, 2.0, 8.0)


def sized(prepared: Prepared, request: Request, notes: list[str]) -> tuple[Request, int | None]:
    """Give the request its allowance, and say for how many labels in all to plan."""
    budget, epsilon, max_cost = astuple(request.constraints.size)
    n_open = len(prepared.pool) - len(request.constraints.closed)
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
    return replace(request, allowance=Allowance(budget)), int(budget) + len(
        request.constraints.labeled
    )


def runs_within_allowance(pool: Pool, basis: Features, request: Request) -> list[Run]:
    """Run the method and, with money, run it again on what is left until that buys no row."""
    allowance, constraints = request.allowance, request.constraints
    if allowance is None or allowance.prices is None or constraints.prices is None:
        return [run_method(pool, basis, request)]
    prices, n_open = allowance.prices, len(pool) - len(constraints.closed)
    least = min(max(basis.rank - len(constraints.labeled), 1), n_open)
    for power in _PRICE_POWERS if request.method == "balanced" else _PRICE_POWERS[:1]:
        run = run_method(pool, basis, request := replace(request, price_power=power))
        if len(run.picks.indices) >= least:
            break
    if not len(run.picks.indices):
        raise _too_little(constraints.prices)

    runs, left = [], allowance.total
    while len(rows := run.sketch.rows[run.picks.indices]):
        runs.append(run)
        left -= prices[rows].sum()
        # Free rows would never use the money up.
        unfit = np.flatnonzero((prices > left) | (prices == 0))
        constraints = constraints.after(rows).closing(unfit)
        if len(constraints.closed) == len(pool):
            break
        rest = replace(request, constraints=constraints, allowance=Allowance(left, prices))
        run = run_method(pool, basis, replace(rest, terms=None))
    return runs


def _budget_for(
    epsilon: float, rank: int, request: Request, n_open: int, notes: list[str]
) -> int | None:
    """The budget that an epsilon stands for, or None where ``bss`` stops by its own rule."""
    draws = expected_draws(rank, epsilon)
    if request.method == "bss" and not len(request.constraints.closed):
        if draws > MAX_DRAWS:
            raise InputError(
                f"An epsilon of {epsilon:g} needs about {draws:,.0f} draws, and the limit is "
                f"{MAX_DRAWS:,}. Give a larger epsilon, or a budget."
            )
        return None
    wanted = ceil(min(draws, 1e18)) - len(request.constraints.labeled)
    if wanted <= 0:
        raise InputError(
            f"An epsilon of {epsilon:g} asks for {ceil(draws):,} labels, and "
            f"{len(request.constraints.labeled):,} are in hand. Fit on those, or give a budget."
        )
    if wanted > n_open:
        notes.append(f"An epsilon of {epsilon:g} asks for {wanted:,} rows, so all were chosen.")
    return min(wanted, n_open)


def _by_cost(prepared: Prepared, request: Request, max_cost: float) -> tuple[Request, int]:
    prices, in_hand = request.constraints.prices, len(request.constraints.labeled)
    if prices is None:
        raise InputError("A maximum cost needs prices. Give costs (--cost), or a budget in rows.")
    exact, cap = in_whole_units(prices, max_cost)
    constraints = request.constraints.closing(np.flatnonzero(exact > cap))
    cheapest = np.sort(np.delete(exact, constraints.closed))
    if not len(cheapest):
        raise _too_little(np.delete(prices, request.constraints.closed))
    most = int(cheapest.cumsum().searchsorted(cap, side="right"))
    count = max(min(int(cap / cheapest.mean()), most), 1) if cheapest.any() else most
    # Where cheap rows could cover every direction, that beats a penalty.
    if in_hand + count < (rank := prepared.plan(in_hand + count).rank) <= in_hand + most:
        count = rank - in_hand
    request = replace(request, allowance=Allowance(cap, exact), constraints=constraints)
    return request, in_hand + count


def _too_little(prices: FloatArray) -> InputError:
    return InputError(
        "The maximum cost is too little to buy the first row chosen: a typical row costs "
        f"{np.median(prices):,.10g}. Allow more."
    )


def in_whole_units(prices: FloatArray, max_cost: float) -> tuple[FloatArray, float]:
    """Count money in millionths, so that twenty rows at 1.10 cost 22 and not a hair more."""
    units = np.round(prices * 1e6)
    if max_cost < 1e9 and (units / 1e6 == prices).all():
        cap = round(max_cost * 1e6)
        return units, cap if cap / 1e6 <= max_cost else cap - 1
    # Other sums depend on their order, and the cap must hold in any order.
    return prices, max_cost if not (prices % 1).any() else max_cost * (1 - 1e-12)
