"""What may be chosen: how much, at what prices, and around which rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError
from fewlabels._spectral_sampling.bss import LARGEST_EPSILON


@dataclass(frozen=True)
class Size:
    """How much to label: a number of rows, an accuracy or a sum of money. Exactly one is set."""

    budget: int | None = None
    epsilon: float | None = None
    max_cost: float | None = None

    def __post_init__(self) -> None:
        budget, epsilon, cost = self.budget, self.epsilon, self.max_cost
        names = [name for name, value in vars(self).items() if value is not None]
        if len(names) != 1:
            problem = f"both {names[0]} and {names[1]} were given" if names else None
            raise InputError(
                f"To choose rows, {problem or 'nothing says how many'}. Give just one of a budget "
                "(a number of rows), an epsilon (an accuracy) or a maximum cost."
            )
        if budget is not None and (isinstance(budget, bool) or not isinstance(budget, Integral)):
            raise InputError(f"The budget {budget!r} is not a whole number. Give a number of rows.")
        if epsilon is not None and not (_is_real(epsilon) and 0 < epsilon <= LARGEST_EPSILON):
            raise InputError(
                f"An epsilon of {epsilon!r} cannot be used. Give a number above 0 and at most "
                f"{LARGEST_EPSILON:g}: 1 for a rough fit, 0.1 for a close one."
            )
        if cost is not None and not (_is_real(cost) and 0 < cost < np.inf):
            raise InputError(f"A maximum cost of {cost!r} cannot be used. Give an amount above 0.")


@dataclass(frozen=True, eq=False)
class Constraints:
    """The limits on one batch.

    Attributes
    ----------
    labeled : ndarray
        Positions that have a label or soon will. New rows are chosen around them.
    closed : ndarray
        Every position that may not be chosen, ascending, those in ``labeled`` included.
    prices : ndarray of shape (n_rows,), optional
    excluded : ndarray
        The closed positions that a caller gave no reason for. They may be failures.
    groups : ndarray of shape (n_rows,), optional
        A number for each row's group. Groups are then chosen whole, and the size counts them.
    replicates : bool
        Whether a row may be measured again. ``labeled`` may then name one several times.
    """

    size: Size
    labeled: IntArray = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    closed: IntArray = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    prices: FloatArray | None = None
    excluded: IntArray = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    groups: IntArray | None = None
    replicates: bool = False

    def __post_init__(self) -> None:
        check_not_both(self.groups is not None, self.replicates)

    @property
    def unequal_prices(self) -> FloatArray | None:
        return if_unequal(self.prices)

    def closing(self, rows: IntArray) -> Constraints:
        return replace(self, closed=np.union1d(self.closed, rows))

    def after(self, rows: IntArray) -> Constraints:
        """The constraints once these rows are chosen too."""
        return replace(self.closing(rows), labeled=np.concatenate([self.labeled, rows]))


def check_not_both(groups: bool, replicates: bool) -> None:
    if groups and replicates:
        raise InputError(
            "Replicates cannot be combined with groups. Leave one of them out. To measure a row of "
            "a group twice, copy its line in the sheet."
        )


def as_positions(values: Any, name: str, n_rows: int, repeats: bool = False) -> IntArray:
    """Check 0-based row positions."""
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
    if not repeats and (counts > 1).any():
        raise InputError(
            f"{name} holds the position {unique[counts > 1][0]} twice. Give it once, "
            "with any replicates of its label together in a list, or give replicates=True."
        )
    return positions.astype(np.int64)


def if_unequal(prices: FloatArray | None) -> FloatArray | None:
    """The prices, if they make any row a better buy than another."""
    return prices if prices is not None and np.ptp(prices) else None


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


def _is_real(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
