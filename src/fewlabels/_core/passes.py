"""A pass maps over loadable parts and merges the results, here or on a Dask cluster."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import reduce
from typing import Any, Generic, TypeVar

from fewlabels._core.arrays import IntArray
from fewlabels._core.cluster import Remote, mapped_by_dask, merged_by_dask
from fewlabels._core.progress import advance
from fewlabels._core.threads import threaded

Result = TypeVar("Result")

# Each part being read holds its rows in memory, so more cores must not mean more of them.
_MOST_LOADS = 8


@dataclass(frozen=True)
class Part(Generic[Result]):
    """Consecutive rows, from position ``offset``, that are loaded together."""

    offset: int
    n_rows: int
    load: Callable[[], Result]


Item = TypeVar("Item", bound=Part[Any])


def within(ascending: IntArray, part: Part[Any]) -> IntArray:
    """The positions that lie in a part, counted from its start."""
    start, end = ascending.searchsorted([part.offset, part.offset + part.n_rows])
    return ascending[start:end] - part.offset


def mapped(
    work: Callable[[Item], Result], items: Sequence[Item], executor: Any = None, held: bool = False
) -> Generator[Result, None, None]:
    """Yield each item's result in order. ``held`` says that loading takes no memory."""
    if _needs_dask(items, executor):
        results = mapped_by_dask(work, items, executor)
    else:
        results = threaded(work, items, None if held else _MOST_LOADS)
    with closing(results):
        for done, result in enumerate(results, 1):
            advance(done, len(items))
            yield result


def merged(
    work: Callable[[Item], Result],
    merge: Callable[[Result, Result], Result],
    items: Sequence[Item],
    executor: Any = None,
    held: bool = False,
) -> Result:
    """Merge the results of one or more items in a tree that keeps their order."""
    if _needs_dask(items, executor):
        return merged_by_dask(work, merge, items, executor)
    with closing(mapped(work, items, held=held)) as results:
        return in_pairs(merge, results)


def in_pairs(merge: Callable[[Result, Result], Result], results: Iterable[Result]) -> Result:
    """Merge neighbours of equal size as they come, as a binary counter carries.

    >>> in_pairs("({} {})".format, "abcde")
    '(((a b) (c d)) e)'
    """
    stack: list[Result] = []
    for count, result in enumerate(results, 1):
        for _ in range((count & -count).bit_length() - 1):
            result = merge(stack.pop(), result)
        stack.append(result)
    return reduce(lambda later, earlier: merge(earlier, later), reversed(stack))


def _needs_dask(items: Sequence[Item], executor: Any) -> bool:
    return executor is not None or any(isinstance(item.load, Remote) for item in items)
