"""Check the arguments of a selection, and say what would be accepted."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from fewlabels._core.arrays import LARGEST_VALUE, FloatArray, IntArray
from fewlabels._core.errors import InputError, counted, quoted
from fewlabels._selection.bss import LARGEST_EPSILON


def as_positions(values: Any, name: str, n_rows: int, distinct: bool = True) -> IntArray:
    """Check 0-based row positions."""
    if isinstance(values, set | frozenset) and not distinct:
        values = sorted(values)
    positions = np.asarray([] if values is None else values)
    if not positions.size:
        return np.empty(0, dtype=np.int64)
    if positions.ndim != 1 or positions.dtype.kind not in "iu":
        raise InputError(
            f"{name} must list whole-number row positions, from 0. "
            "To turn a mask into positions, use numpy.flatnonzero(mask)."
        )
    if (outside := (positions < 0) | (positions >= n_rows)).any():
        raise InputError(
            f"{name} holds the position {positions[outside][0]}, but the pool's positions run "
            f"from 0 to {n_rows - 1:,}. Give positions, not the labels of a frame's index."
        )
    unique, counts = np.unique(positions, return_counts=True)
    if distinct and (counts > 1).any():
        raise InputError(f"{name} holds the position {unique[counts > 1][0]} twice. Give it once.")
    return positions.astype(np.int64)


def as_cells(values: Any, name: str, count: int, each: str) -> np.ndarray:
    """Check that there is one value for each of ``count`` things."""
    cells = np.asarray(values)
    if cells.dtype.kind in "US" and not isinstance(values, np.ndarray):
        cells = np.asarray(values, dtype=object)  # NumPy would turn NaN among text into text.
    if isinstance(values, np.ma.MaskedArray):
        cells = np.where(np.ma.getmaskarray(values), np.array(None), cells.astype(object))
    if cells.shape == (count, 1):
        cells = cells[:, 0]
    if cells.shape != (count,):
        given = counted(len(cells), "value") if cells.ndim == 1 else f"shape {cells.shape}"
        raise InputError(f"{name} has {given}. Give {count:,}: one for each {each}, in order.")
    return cells


def is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or type(cell).__name__ == "NAType" or bool(np.any(cell != cell))


def as_numbers(values: Any, name: str, count: int, each: str) -> FloatArray:
    """Check one finite number or blank for each of ``count`` things."""
    cells = as_cells(values, name, count, each)
    numbers = np.full(count, np.nan)
    if cells.dtype.kind in "biuf":
        numbers[:] = cells
    else:
        for index, cell in enumerate(cells.tolist()):
            try:
                if not is_blank(cell):
                    numbers[index] = float(cell)
            except (TypeError, ValueError):
                raise InputError(
                    f"{name}, position {index}: {quoted(cell)} is not a number. "
                    "Give a number, or NaN where there is none."
                ) from None
    if (huge := np.abs(numbers) > LARGEST_VALUE).any():
        raise InputError(
            f"{name}, position {huge.argmax()}: {numbers[huge][0]:g} is infinite or too large. "
            "Give an ordinary number, or NaN where there is none."
        )
    return numbers


def check_prices(prices: FloatArray, closed: IntArray, place: Callable[[int], str]) -> FloatArray:
    """Return the prices. Rows that cannot be chosen need none, and get a typical one."""
    wrong = ~(prices >= 0)
    needed = wrong.copy()
    needed[closed] = False
    if needed.any():
        row = int(needed.argmax())
        problem = "blank" if np.isnan(prices[row]) else f"negative ({prices[row]:g})"
        raise InputError(f"{place(row)}: the price is {problem}. Give a price of 0 or more.")
    return np.where(wrong, np.median(prices[~wrong]) if not wrong.all() else 0.0, prices)


def check_size_arguments(budget: Any, epsilon: Any, max_cost: Any) -> None:
    """Exactly one of the three says how much to label."""
    given = {"budget": budget, "epsilon": epsilon, "max_cost": max_cost}
    names = [name for name, value in given.items() if value is not None]
    if len(names) != 1:
        problem = f"both {names[0]} and {names[1]} were given" if names else "nothing says how many"
        raise InputError(
            f"To choose rows, {problem}. Give just one of a budget (a number of rows), "
            "an epsilon (an accuracy) or a maximum cost."
        )
    if budget is not None and (isinstance(budget, bool) or not isinstance(budget, Integral)):
        raise InputError(f"The budget {budget!r} is not a whole number. Give a number of rows.")
    if epsilon is not None and not (_is_real(epsilon) and 0 < epsilon <= LARGEST_EPSILON):
        raise InputError(
            f"An epsilon of {epsilon!r} cannot be used. Give a number above 0 and at most "
            f"{LARGEST_EPSILON:g}: 1 for a rough fit, 0.1 for a close one."
        )
    if max_cost is not None and not (_is_real(max_cost) and 0 < max_cost < np.inf):
        raise InputError(f"A maximum cost of {max_cost!r} cannot be used. Give an amount above 0.")


def _is_real(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
