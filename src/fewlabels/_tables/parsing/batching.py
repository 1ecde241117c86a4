"""Treat many short columns of text as one long one. Polars takes a while to start each step."""

from collections.abc import Callable, Iterator

import polars as pl

_BATCH_CELLS = 250_000


def end_to_end(columns: list[pl.Series]) -> Iterator[tuple[list[pl.Series], pl.Series]]:
    """Yield a few of these equally long text columns at a time, and their cells in one series."""
    step = max(_BATCH_CELLS // max(len(columns[0]), 1), 1) if columns else 1
    for start in range(0, len(columns), step):
        some = columns[start : start + step]
        yield some, pl.concat(some, rechunk=len(some) > 1).rename("")


def across(cellwise: Callable[[pl.Series], pl.Series], columns: list[pl.Series]) -> list[pl.Series]:
    """Apply a function to the columns of text, and keep the others as they are.

    >>> [c.to_list() for c in across(lambda c: c + "!", [pl.Series(["a"]), pl.Series([1])])]
    [['a!'], [1]]
    """
    done = []
    for some, cells in end_to_end([column for column in columns if column.dtype == pl.String]):
        cells, length = cellwise(cells), len(some[0])
        done += [cells.slice(at * length, length).alias(c.name) for at, c in enumerate(some)]
    results = iter(done)
    return [next(results) if column.dtype == pl.String else column for column in columns]
