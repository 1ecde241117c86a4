"""A group for each of a pool's rows, from one of its columns or given beside it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import InputError, quoted, row_names, unknown_column
from fewlabels._pools.pool import Pool
from fewlabels._tables.source import find_name, folded
from fewlabels._tables.table import Table, date_text

if TYPE_CHECKING:
    import polars as pl

AS_GROUPS = "given as the groups to label whole"

# The rows with a blank cell are the group None.
GroupName = str | int | float | bool | None


@dataclass(frozen=True, eq=False)
class Grouping:
    """A group for each row. ``cells`` hold the column, where it is not among the features."""

    name: str
    cells: pl.Series | None = None

    @classmethod
    def of(cls, pool: Pool, given: Any, purpose: str) -> Grouping:
        """Group by a column's name or position, or by one value for each row."""
        features = list(pool.take(np.empty(0, dtype=np.int64)).kinds)
        names = [*pool.beside, *features]
        if not isinstance(given, str | Integral):
            return cls(unused_name("group", names), as_groups(given, len(pool), purpose))
        if (name := find_column(given, names, features)) is None:
            raise unknown_column(str(given), dict.fromkeys(names), "The pool", purpose)
        return cls(name, pool.beside[name]() if name in pool.beside else None)

    def kept_with(self, pool: Pool) -> Pool:
        """The pool, in which its name now finds it."""
        if self.cells is None:
            return pool
        return replace(pool, beside={**pool.beside, self.name: self.cells.clone})

    def column(self, pool: Pool) -> pl.Series:
        """The cell of every row."""
        import polars as pl

        return pl.concat(pool.each(self._cells_of)) if self.cells is None else self.cells

    def coded(self, pool: Pool) -> tuple[list[GroupName], IntArray]:
        """The groups' names and each row's index among them, for the whole pool."""
        return _coded(self.column(pool))

    def numbered(self, pool: Pool) -> tuple[IntArray, bool]:
        """A number for each row's group, and whether the cells are only the groups' names.

        Text is, and so are whole numbers that run with few gaps. Dates and amounts say more.
        """
        if (cells := self.column(pool)).null_count():
            row = cells.is_null().arg_true()[0]
            raise InputError(
                f"{quoted(self.name)} is blank for {row_names(row)}. "
                "Every row needs a group. Give one that stands alone a name of its own."
            )
        numbers = (cells.rank("dense") - 1).to_numpy().astype(np.int64)
        if not cells.dtype.is_float():
            return numbers, True
        values = cells.to_numpy()
        return numbers, not (values % 1).any() and np.ptp(values) <= 1.5 * numbers.max()

    def _cells_of(self, block: Table, _rows: IntArray) -> pl.Series:
        import polars as pl

        if block.kinds[self.name] == "text":
            return block.texts[self.name]
        cells = pl.Series(block.numeric([self.name])[:, 0].astype(np.float64), nan_to_null=True)
        return cells.cast(pl.Boolean) if block.kinds[self.name] == "boolean" else cells

    def split(self, block: Table, rows: IntArray) -> tuple[list[GroupName], IntArray]:
        """The groups in a block whose positions are ``rows``, and each row's index among them."""
        if self.cells is not None or block.kinds[self.name] == "text":
            return _coded(block.texts[self.name] if self.cells is None else self.cells[rows])
        values, codes = np.unique(block.numeric([self.name])[:, 0], return_inverse=True)
        return [_named(value, block.kinds[self.name]) for value in values.tolist()], codes


def _coded(cells: pl.Series) -> tuple[list[GroupName], IntArray]:
    names = cells.unique().sort(nulls_last=True).to_list()
    codes = (cells.rank("dense") - 1).fill_null(len(names) - 1).to_numpy()
    return [_whole(name) for name in names], codes.astype(np.int64)


def find_column(given: Any, names: Collection[str], by_position: list[str]) -> str | None:
    if isinstance(given, Integral) and str(given) not in names:
        return by_position[int(given)] if 0 <= int(given) < len(by_position) else None
    return find_name(str(given), names)


def unused_name(name: str, names: list[str]) -> str:
    """A name that no column has, so that values given beside a table hide none of them.

    >>> unused_name("group", ["Group", "x"])
    'group_2'
    """
    choices = name, *(f"{name}_{number}" for number in range(2, len(names) + 2))
    taken = set(map(folded, names))
    return next(each for each in choices if each not in taken)


def in_order(names: Any) -> list[GroupName]:
    """Numbers by value, then text, then the blank.

    >>> in_order(["b", None, 10, "a", 9])
    [9, 10, 'a', 'b', None]
    """
    return sorted(names, key=lambda name: (name is None, isinstance(name, str), name or 0))


@lru_cache(maxsize=4096)
def _named(value: Any, kind: str) -> GroupName:
    if np.isnan(value):
        return None
    if kind == "date":
        return date_text(value)
    # By way of its text, so that 0.1 in single precision is still called 0.1.
    return bool(value) if kind == "boolean" else _whole(float(str(value * 1)))


def _whole(name: Any) -> GroupName:
    return int(name) if isinstance(name, float) and name.is_integer() else name


def as_groups(given: Any, n_rows: int, purpose: str) -> pl.Series:
    import polars as pl

    values = np.asarray(given)
    if values.shape != (n_rows,):
        raise InputError(
            f"What was {purpose} is neither a column's name nor one value for each of the "
            f"pool's {n_rows:,} rows. Give one of those."
        )
    if values.dtype.kind in "biuf":
        return pl.Series(values, nan_to_null=True)
    blanks = ("None", "nan", "<NA>", "NaT")
    texts = (v if isinstance(v, str) or str(v) not in blanks else "" for v in values.tolist())
    return pl.Series([str(text) or None for text in texts], dtype=pl.String)
