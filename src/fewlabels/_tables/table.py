"""The typed table that every kind of input becomes."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import LARGEST_VALUE, FloatArray, IntArray, Wide
from fewlabels._core.errors import InputError

if TYPE_CHECKING:
    import polars as pl

Kind = Literal["number", "boolean", "date", "text"]

MAX_COLUMNS = 10_000

_ENTRY = re.compile(r"(.+) \(entry \d+ of (\d+)\)", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of known kinds.

    Attributes
    ----------
    kinds : dict
        Each column's kind by name, in the table's order.
    numbers : ndarray of shape (n_rows, n_numeric)
        All but the text columns, with NaN for a blank. Booleans are 0 and 1, and dates
        are days since 1970. A user's array is kept in its own type, uncopied.
    precision : ndarray of shape (n_numeric,)
        The relative rounding error of the type that each of those columns came in.
    texts : dict
        The text columns by name, with null for a blank.
    wide : matrix of shape (n_rows, any), optional
        Unnamed numbers that share a unit, and are too many to treat one by one.
    folder : Path, optional
        Where the relative paths in its cells start, if not at the current folder.
    """

    kinds: dict[str, Kind]
    numbers: NDArray[Any]
    precision: FloatArray
    texts: dict[str, pl.Series]
    wide: Wide = None
    folder: Path | None = None

    def __post_init__(self) -> None:
        self.texts.update({name: guarded(cells) for name, cells in self.texts.items()})

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def numeric_names(self) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind != "text"]

    def numeric(self, names: Sequence[str]) -> NDArray[Any]:
        """The named non-text columns, in the order asked for. This may be a view."""
        if list(names) == self.numeric_names:
            return self.numbers
        return self.numbers[:, [self._places[name] for name in names]]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.numeric_names)}

    def take(self, rows: IntArray | slice) -> Table:
        texts = {name: cells[rows] for name, cells in self.texts.items()}
        wide = None if self.wide is None else self.wide[rows]
        return replace(self, numbers=self.numbers[rows], texts=texts, wide=wide)

    def stacked_on(self, other: Table) -> Table:
        """This table's rows, then those of another with the same columns."""
        texts = {
            name: cells.clone().append(other.texts[name]) for name, cells in self.texts.items()
        }
        stacked = replace(self, numbers=np.vstack([self.numbers, other.numbers]), texts=texts)
        if self.wide is None:
            return stacked
        if isinstance(self.wide, np.ndarray):
            return replace(stacked, wide=np.vstack([self.wide, other.wide]))
        from scipy.sparse import vstack

        return replace(stacked, wide=vstack([self.wide, other.wide], format="csr"))


def is_vector(dtype: Any) -> bool:
    """Whether a polars type is that of lists of numbers."""
    return dtype.is_nested() and hasattr(dtype, "inner") and dtype.inner.is_numeric()


def entry_names(vector: str, width: int) -> list[str]:
    """A vector column is typed as a column of numbers for each entry. Stored files have these."""
    return [f"{vector} (entry {number} of {width})" for number in range(1, width + 1)]


def entry_of(name: str) -> tuple[str, int] | None:
    """The vector that a column is an entry of, and its width.

    >>> entry_of(entry_names("image", 3)[0]), entry_of("image")
    (('image', 3), None)
    """
    found = _ENTRY.fullmatch(name)
    return (found[1], int(found[2])) if found else None


def vector_of(name: str) -> str | None:
    return entry[0] if (entry := entry_of(name)) else None


def positional_names(count: int) -> list[str]:
    """Names for columns that came without any."""
    return [f"x{index}" for index in range(count)]


def guarded(column: pl.Series) -> pl.Series:
    """A series looks itself up by name, and polars takes ``^t$`` for a regular expression.

    A space at the end prevents that. Names match whatever their spaces.
    """
    name = column.name
    return column.rename(f"{name} ") if name.startswith("^") and name.endswith("$") else column


def unguarded(name: str) -> str:
    return name[:-1] if name.startswith("^") and name.endswith("$ ") else name


def check_values(table: Table, place: Callable[[int, str], str]) -> None:
    """Refuse infinite and absurdly large numbers. ``place`` names a row and column."""
    numbers = table.numbers
    if numbers.dtype.kind != "f" or not numbers.size:
        return
    if numbers.flags.forc and numbers.dtype == np.float64:
        # One quick sweep clears nearly every table that has no blanks.
        with np.errstate(over="ignore", invalid="ignore"):
            if (cells := numbers.ravel("K")) @ cells < LARGEST_VALUE**2:
                return
    extremes = np.fmin.reduce(numbers, axis=None), np.fmax.reduce(numbers, axis=None)
    if any(abs(float(extreme)) > LARGEST_VALUE for extreme in extremes):
        row, column = np.argwhere(np.abs(numbers, dtype=np.float64) > LARGEST_VALUE)[0]
        value = numbers[row, column]
        problem = "infinite" if np.isinf(value) else f"beyond {LARGEST_VALUE:g}"
        raise InputError(
            f"{place(int(row), table.numeric_names[column])}: the value {value:g} is {problem}. "
            "Replace it with an ordinary number, or leave the cell blank."
        )


def date_text(days: float) -> str:
    """A table's date to the second, without the time at midnight.

    >>> date_text(1), date_text(1.5)
    ('1970-01-02', '1970-01-02T12:00:00')
    """
    return str(np.datetime64(round(days * 86_400), "s")).removesuffix("T00:00:00")
