"""Draw rows with chances in proportion to a size, and take the largest for certain.

Each row arrives after an exponential time whose rate is its size, and a batch is the first to
arrive. That is monetary-unit sampling, in which units of money are drawn until enough different
rows have come up. Arrivals have no memory, so several batches make one sample (Rosén, 1972).
"""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError, listed, quoted, row_names
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._goals.goal import Aim
from fewlabels._labels.class_names import class_key
from fewlabels._pools.grouping import Grouping, GroupName
from fewlabels._pools.pool import Pool
from fewlabels._spectral_sampling.constraints import Constraints
from fewlabels._spectral_sampling.picks import Allowance
from fewlabels._tables.numbers import is_missing, read_numbers
from fewlabels._tables.source import find_name

if TYPE_CHECKING:
    import polars as pl

AS_SIZE, TO_COMPARE = "given as the size", "given to be judged"

# An entry of nothing may be wrong too, so none counts as less than this share of the average.
_LEAST_SIZE = 0.01
# In a comparison, this share of the rows comes from anywhere, to show how good each side is.
_ANYWHERE = 1 / 3


def with_sizes(aim: Aim, pool: Pool, targets: Collection[str], method: str, has_units: bool) -> Aim:
    """The aim with the columns to draw by. A size or a comparison that cannot apply is refused.

    ``has_units`` says that groups are labelled whole, or rows again.
    """
    own = [find_name(str(name), targets) for name in aim.compare]
    if aim.compare and (len(own) != 2 or own.count(None) == 1 or len({*aim.compare}) != 2):
        raise InputError(
            f"{listed(aim.compare)} cannot be compared. Name two columns of the pool that predict "
            "the target, or else two targets."
        )
    if aim.size is not None and (aim.compare or aim.goal != "mean"):
        raise InputError(
            "A size is for the goal 'mean', and cannot be combined with another goal or a "
            'comparison. Leave one out. In a study, --size "" takes it back.'
        )
    is_free = not has_units and method == "balanced"
    if aim.compare and all(own):
        pair = tuple(map(str, own))
        twins = _twin_columns(pool, pair, targets) if is_free and aim.goal == "mean" else ()
        return replace(aim, compare=pair, sized_by=twins)
    if aim.compare and len(targets) > 1:
        raise InputError(
            f"Two columns can be compared on one target, and the study has {listed(targets)}. "
            "Compare two of those, or start a study with one."
        )
    size = None if aim.size is None else Grouping.of(pool, aim.size, AS_SIZE).name
    names = tuple(Grouping.of(pool, name, TO_COMPARE).name for name in aim.compare)
    if columns := (size,) if size else names:
        sizes_of(pool, columns)
    if columns and aim.goal == "mean" and not is_free:
        raise InputError(
            "A size or a comparison draws single rows in its own way. Leave out the groups, the "
            "replicates and the method."
        )
    return replace(aim, size=size, compare=names, sized_by=columns * (aim.goal == "mean"))


def _twin_columns(pool: Pool, pair: tuple[str, ...], targets: Collection[str]) -> tuple[str, ...]:
    """The two systems' own outputs, if the pool has them: where those agree, so do the targets.

    They are named as the targets are, such as answer_a and answer_b beside a_ok and b_ok. Of
    several such pairs, it is the one that agrees most often, which must be on most rows.
    """

    def words(name: str) -> set[str]:
        return set(re.findall(r"[^\W_]+", name.casefold()))

    first, second = map(words, pair)
    columns = [*pool.beside, *pool.take(np.empty(0, dtype=np.int64)).kinds]
    by_words = {frozenset(words(name)): name for name in columns if name not in targets}
    shares = {
        (name, twin): np.mean(_gaps(pool, (name, twin)) != 0)
        for own, name in by_words.items()
        if first - second
        and first - second <= own
        and (twin := by_words.get(own - (first - second) | second - first))
    }
    return min(
        (each for each in shares if 0 < shares[each] < 0.5), key=shares.__getitem__, default=()
    )


def sizes_of(pool: Pool, columns: tuple[str, ...]) -> FloatArray:
    """One column's amounts, whatever their signs, or how far two columns' predictions differ."""
    if len(columns) == 1:
        return book_sizes(amounts(pool, columns[0], AS_SIZE), columns[0])
    gaps = _gaps(pool, columns)
    if not gaps.any():
        raise InputError(
            f"{quoted(columns[0])} and {quoted(columns[1])} agree on every row, so no label can "
            "tell them apart. Compare two columns that differ."
        )
    return gaps + gaps.mean() * _ANYWHERE / (1 - _ANYWHERE)


def _gaps(pool: Pool, columns: tuple[str, ...]) -> FloatArray:
    both = [Grouping.of(pool, name, TO_COMPARE) for name in columns]
    gaps = np.abs(np.subtract(*(_as_numbers(each.column(pool)) for each in both)))
    if np.isnan(gaps).any():
        gaps = np.not_equal(*(_as_classes(*each.coded(pool)) for each in both))
    return np.asarray(gaps, dtype=np.float64)


def book_sizes(book: FloatArray, name: str) -> FloatArray:
    if not book.any():
        raise InputError(f"{quoted(name)} is 0 on every row. Give a column of amounts as the size.")
    return np.maximum(np.abs(book), _LEAST_SIZE * np.abs(book).mean())


def amounts(pool: Pool, name: Any, purpose: str) -> FloatArray:
    """A column of the pool that has a number for every row."""
    grouping = Grouping.of(pool, name, purpose)
    numbers = _as_numbers(cells := grouping.column(pool))
    if len(wrong := np.flatnonzero(np.isnan(numbers))):
        cell = cells[row := int(wrong[0])]
        raise InputError(
            f"The column {quoted(grouping.name)}, {purpose}, is "
            f"{'blank' if cell is None else quoted(cell)} for {row_names(row)}. Give every row "
            "a plain number there, or name another column."
        )
    return numbers


def _as_numbers(cells: pl.Series) -> FloatArray:
    """The cells as numbers, or NaN. A column that is no feature comes as text."""
    if cells.dtype.to_python() is not str:
        return cells.cast(float).to_numpy()
    numbers, is_filled = read_numbers(cells), ~is_missing(cells)
    point, comma = numbers.values("."), numbers.values(",")
    # Cells such as 1,234 follow the mark that the others need. If none needs one, they stay open.
    misses = np.isnan(point[is_filled]).sum() - np.isnan(comma[is_filled]).sum()
    return comma if misses > 0 else point if misses else np.where(numbers.ambiguous, np.nan, point)


def _as_classes(names: list[GroupName], codes: IntArray) -> np.ndarray:
    return np.array([class_key(str(name)) for name in names], dtype=object)[codes]


def draw(sizes: FloatArray, seed: int, constraints: Constraints, allowance: Allowance) -> IntArray:
    """The open rows that the allowance buys, in order of arrival after the certain ones."""
    rows, in_hand = np.delete(np.arange(len(sizes)), constraints.closed), len(constraints.labeled)
    times = -np.log(row_uniforms(seed + (in_hand << 64), Stream.ARRIVAL, rows)) / sizes[rows]
    rows = rows[np.argsort(times)]

    def bought(order: IntArray) -> IntArray:
        return order[: allowance.prices_of(order).cumsum().searchsorted(allowance.total, "right")]

    count = len(bought(rows))
    certain = np.flatnonzero(sizes[rows] >= _interval(sizes, count + in_hand))
    # Rows in hand lower the interval, but a batch must leave room for chance.
    certain = certain[np.argsort(-sizes[rows[certain]], kind="stable")]
    certain = certain[: count // 2 if in_hand else None]
    if not len(chosen := bought(np.append(rows[certain], np.delete(rows, certain)))):
        raise InputError("The maximum cost is too little to buy the first row drawn. Allow more.")
    return chosen


def _interval(sizes: FloatArray, count: int) -> float:
    """The size for each of ``count`` rows, once the rows that are larger than it are set aside."""
    ordered = np.sort(sizes)[::-1]
    intervals = np.cumsum(ordered[::-1])[::-1][:count] / (count - np.arange(min(count, len(sizes))))
    return float(intervals.min(initial=np.inf))


def expected_arrivals(sizes: FloatArray, drawn: IntArray, known: IntArray) -> FloatArray:
    """How often each row was expected to come up, so that its chance was 1 - exp(-that).

    It is infinite for the rows that stand only for themselves: the ``known`` ones that were not
    ``drawn``, and those that are larger than every unlabelled row.
    """
    from scipy.optimize import brentq

    is_open = sizes <= np.delete(sizes, known).max(initial=0)
    is_open[np.setdiff1d(known, drawn)] = False
    rest, count = sizes[is_open], np.count_nonzero(is_open[drawn])
    if not count:
        return np.where(is_open, 0.0, np.inf)
    least, most = count / rest.sum() / 2, 50 / rest.min()
    rate = brentq(lambda log: count + np.expm1(-np.exp(log) * rest).sum(), *np.log([least, most]))
    return np.where(is_open, np.exp(rate) * sizes, np.inf)


def odds_against(arrivals: FloatArray) -> FloatArray:
    """How many unlabelled rows a drawn one stands for: one over its chance, less one."""
    return np.exp(-arrivals) / -np.expm1(-arrivals)
