"""Choose the rows worth labelling."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from math import ceil
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from fewlabels._api.arguments import as_numbers, as_positions, check_prices, check_size_arguments
from fewlabels._api.prepared import Prepared, check_not_empty
from fewlabels._api.selection import Chosen, Selection
from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError, counted, listed, quoted
from fewlabels._core.randomness import RandomState, as_seed
from fewlabels._pools.pool import Pool
from fewlabels._selection.bss import MAX_DRAWS, expected_draws
from fewlabels._selection.design import Design, Method, Request, design
from fewlabels._selection.picks import Allowance
from fewlabels._tables.inputs import as_table

# A budget, an epsilon and a maximum cost, of which one is set.
Size = tuple[int | None, float | None, float | None]

_POOL = "The pool"

# Tried in turn, when money is too short to buy one row for each direction.
_THRIFTS = (0.5, 1.0, 2.0, 8.0)


def select(
    pool: Any,
    budget: int | None = None,
    *,
    epsilon: float | None = None,
    method: Method = "balanced",
    labeled: ArrayLike | None = None,
    exclude: ArrayLike | None = None,
    costs: ArrayLike | None = None,
    max_cost: float | None = None,
    random_state: RandomState = None,
) -> Selection:
    """Choose the rows whose labels will tell the most about the whole pool.

    Parameters
    ----------
    pool : array of shape (n_rows, n_columns), or pandas or polars frame
        Numbers, text, booleans and dates, with blanks or not. Leave the target out.
    budget : int, optional
        How many distinct rows to label now.
    epsilon : float, optional
        Instead of a budget: the accuracy parameter, in (0, 3]. It asks for about
        ``14 * rank / epsilon`` labels, counting those in ``labeled``.
    method : {"balanced", "bss", "leverage", "uniform"}
        ``balanced`` needs the fewest labels, ``bss`` carries the paper's guarantee,
        and the other two are baselines.
    labeled : array of int, optional
        Positions that already have a label. New rows are chosen around them.
    exclude : array of int, optional
        Positions that cannot be labelled. They still count as rows to predict.
    costs : array of shape (n_rows,), optional
        A price for each row. ``balanced`` then favours cheap rows.
    max_cost : float, optional
        Instead of a budget: the most to spend.
    random_state : int or NumPy generator, optional

    Raises
    ------
    InputError
        If the pool or an argument cannot be used.

    Examples
    --------
    The one row of its kind is certain to be chosen, and stands only for itself.

    >>> pool = np.c_[np.arange(100.0), np.arange(100) == 99]
    >>> selection = select(pool, budget=10, random_state=0)
    >>> int(selection.rows[-1]), float(selection.weights[-1].round(6))
    (99, 0.01)
    """
    check_size_arguments(budget, epsilon, max_cost)
    table, notes = as_table(pool, _POOL)
    check_not_empty(_POOL, len(table), len(table.kinds))
    known = as_positions(labeled, "labeled", len(table))
    closed = np.union1d(known, as_positions(exclude, "exclude", len(table), distinct=False))
    prices = None
    if costs is not None:
        prices = as_numbers(costs, "costs", len(table), "row of the pool")
        prices = check_prices(prices, closed, "costs, position {}".format)
    prepared = Prepared.of(Pool.of(table), _POOL)
    notes += prepared.notes("position {}".format)
    size = budget, epsilon, max_cost
    return select_from(prepared, size, method, known, closed, prices, as_seed(random_state), notes)


def select_from(
    prepared: Prepared,
    size: Size,
    method: Method,
    labeled: IntArray,
    closed: IntArray,
    prices: FloatArray | None,
    seed: int,
    notes: Iterable[str] = (),
) -> Selection:
    """Select from a prepared pool. ``closed`` holds ``labeled`` and the excluded rows."""
    check_method(method)
    budget, epsilon, max_cost = size
    request = Request(method, None, epsilon, labeled, closed, prices, seed)
    notes = list(notes)
    n_open = len(prepared.pool) - len(closed)
    if not n_open:
        raise InputError(
            "No row is left to choose: each is labelled, asked for or excluded. Fit the model."
        )
    if max_cost is not None:
        chosen = _by_cost(prepared, request, max_cost)
    else:
        if epsilon is not None:
            budget = _budget_for(epsilon, prepared.features.rank, request, n_open, notes)
        if budget is not None:
            _check_budget(budget, prepared.features.rank, len(labeled), n_open)
            request = replace(request, allowance=Allowance(budget))
        chosen = design(prepared.pool, prepared.features, request)

    if missed := np.count_nonzero(chosen.diagnostics.spectrum == 0):
        notes.append(
            f"These rows say nothing about {counted(missed, 'direction')} of the pool, such as "
            "a category that none of them has. Choose more rows."
        )
    table = prepared.pool.take(np.concatenate([labeled, chosen.rows]))
    return Selection(
        rows=chosen.rows,
        weights=chosen.weights[len(labeled) :],
        labeled=labeled,
        labeled_weights=chosen.weights[: len(labeled)],
        draws=chosen.draws,
        diagnostics=chosen.diagnostics,
        columns={column.name: column.treatment for column in prepared.features.encoder.columns},
        notes=tuple(notes),
        seed=seed,
        _chosen=Chosen(prepared.features, prepared.outliers, table, len(prepared.pool)),
    )


def check_method(method: str) -> None:
    if method not in get_args(Method):
        raise InputError(
            f"There is no method {quoted(method)}. The methods are {listed(get_args(Method))}."
        )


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


def _check_budget(budget: int, rank: int, in_hand: int, n_open: int) -> None:
    least = min(max(rank - in_hand, 1), n_open)
    if least <= budget <= n_open:
        return
    reason = "at least one row must be chosen"
    if budget > n_open:
        reason = f"there are only {counted(n_open, 'row')} to choose from"
    elif budget > 0:
        reason = f"the model has {rank} unknowns (the pool's rank), and each needs a label"
    raise InputError(
        f"A budget of {budget} is not possible: {reason}. Give a budget from {least} to {n_open}."
    )


def _by_cost(prepared: Prepared, request: Request, max_cost: float) -> Design:
    prices, rank = request.prices, prepared.features.rank
    if prices is None:
        raise InputError("A maximum cost needs prices. Give costs (--cost), or a budget in rows.")
    exact, cap = _in_whole_units(prices, max_cost)
    cheapest = np.sort(np.delete(exact, request.closed))
    closed = np.union1d(request.closed, np.flatnonzero(exact > cap))
    request = replace(request, allowance=Allowance(cap, exact), closed=closed)

    least = max(rank - len(request.labeled), 1)
    if cheapest[:least].sum() <= cap:
        for thrift in _THRIFTS if request.method == "balanced" else _THRIFTS[:1]:
            chosen = design(prepared.pool, prepared.features, replace(request, thrift=thrift))
            if len(chosen.rows) >= min(least, len(cheapest)):
                return chosen
    raise InputError(
        f"A maximum cost of {max_cost:g} is too little: the model needs {counted(least, 'row')} "
        f"or more, and a typical row costs {np.median(prices):g}. Allow more."
    )


def _in_whole_units(prices: FloatArray, max_cost: float) -> tuple[FloatArray, float]:
    """Count money in millionths, so that twenty rows at 1.10 cost 22 and not a hair more."""
    units = np.round(prices * 1e6)
    if max_cost < 1e9 and (units / 1e6 == prices).all():
        cap = round(max_cost * 1e6)
        return units, cap if cap / 1e6 <= max_cost else cap - 1
    # Other sums depend on their order, and the cap must hold in any order.
    return prices, max_cost if not (prices % 1).any() else max_cost * (1 - 1e-12)
