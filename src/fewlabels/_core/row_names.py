"""The one name by which messages call a row: in a study its ID or pool_row, else its position."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from fewlabels._core.errors import counted, listed

# Files number the pool's rows from 1, in a column of this name.
POOL_ROW = "pool_row"
_MOST_NAMED = 5

Naming = Callable[[Sequence[int]], str]


def by_position(rows: Sequence[int]) -> str:
    return f"position {listed(map(int, rows), _MOST_NAMED)}"


def in_pool(
    rows: Sequence[int], pool_size: float, ids: Callable[[list[int]], list[str]] | None = None
) -> str:
    """Name rows by their ``ids``, or else as sheets number them. Removed rows have no number.

    >>> in_pool([2, 4], 10), in_pool([2, 11], 10), in_pool([2], 10, lambda rows: ["S3"])
    ('pool_row 3 and 5', 'pool_row 3 and 1 removed row', "ID 'S3'")
    """
    if ids:
        named = ids([int(row) for row in rows[:_MOST_NAMED]])
        return f"ID {listed([*named, *rows[_MOST_NAMED:]], _MOST_NAMED)}"
    numbers = [int(row) + 1 for row in rows if row < pool_size]
    parts = [f"{POOL_ROW} {listed(numbers, _MOST_NAMED)}"] * bool(numbers)
    removed = len(rows) - len(numbers)
    return " and ".join(parts + [counted(removed, "removed row")] * bool(removed))


_naming: ContextVar[Naming] = ContextVar("naming", default=by_position)


def row_names(*rows: int) -> str:
    """Name rows of the pool in a message, from their positions."""
    return _naming.get()(rows)


@contextmanager
def naming_rows(naming: Naming) -> Iterator[None]:
    """Have the messages of the parser and the models name rows as a study does."""
    token = _naming.set(naming)
    try:
        yield
    finally:
        _naming.reset(token)
