"""Labels, and other values for each row, as a Python caller gives them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from types import NoneType
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fewlabels._core.arrays import LARGEST_VALUE, BoolArray, FloatArray, IntArray
from fewlabels._core.errors import InputError, counted, quoted
from fewlabels._labels.labels import Class, Task
from fewlabels._labels.parser import ABOVE, BELOW, check_detected, is_failure

if TYPE_CHECKING:
    from fewlabels._labels.class_names import ClassNames

_OR_CLASSES = " If all the labels are classes, give the task 'classification'."


@dataclass(frozen=True, eq=False)
class GivenColumn:
    """A ``LabelColumn`` of Python's values, with None for a blank.

    Attributes
    ----------
    place : callable
        Names the cell at an index.
    blanks_failed : bool
        Whether a blank is a failed measurement. Otherwise it is still to come.
    """

    rows: IntArray
    cells: list[Any]
    place: Callable[[int], str]
    blanks_failed: bool = True
    repeats: IntArray | None = field(default=None, kw_only=True)

    is_exact: ClassVar[bool] = True

    def filled(self) -> Counter[Class]:
        # A cell that cannot be counted is no class either, and is refused as one.
        cells = (cell if isinstance(cell, Hashable) else object() for cell in self.cells)
        return Counter(cell for cell in cells if cell is not None)  # type: ignore[misc]

    def words(self) -> Counter[Class] | None:
        cells = (cell for cell in self.cells if cell is not None)
        return self.filled() if all(map(_is_word, cells)) else None

    def numbers(self) -> tuple[FloatArray, BoolArray, IntArray]:
        if {*map(type, self.cells)} <= {float, NoneType}:  # Nothing needs reading cell by cell.
            values = as_numbers(np.array(self.cells, dtype=np.float64), self.place)
            return values, np.isnan(values) & self.blanks_failed, np.zeros(len(values), np.int64)
        failed = np.array(list(map(is_failure, self.cells)), dtype=bool)
        cells, sides = list(self.cells), np.zeros(len(self.cells), np.int64)
        for index, cell in enumerate(self.cells):
            if isinstance(cell, str):
                check_detected(cell, self.place(index))
                sides[index], cells[index] = (0, None) if failed[index] else as_limit(cell)
        values = as_numbers(cells, self.place, _OR_CLASSES)
        return values, failed | (np.isnan(values) & self.blanks_failed), sides

    def classes(self, names: ClassNames) -> tuple[FloatArray, BoolArray]:
        indices = {name: index for index, name in enumerate(names.classes)}
        values = np.array([indices.get(cell, np.nan) for cell in self.cells], dtype=np.float64)
        return values, np.isnan(values) & self.blanks_failed

    def origin(self, index: int) -> str:
        return self.place(index)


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


def given_column(
    rows: IntArray,
    values: Any,
    name: str,
    each: str,
    blanks_failed: bool = True,
    repeats: IntArray | None = None,
) -> GivenColumn:
    """Check the argument ``name``, which has a label for ``each`` of the rows.

    In a list, a row's replicates may stand together as a list or a tuple.
    """
    counts = np.ones(len(rows), dtype=np.int64)
    if isinstance(values, list | tuple) and len(values) == len(rows):
        groups = [list(v) or [None] if isinstance(v, list | tuple) else [v] for v in values]
        counts, values = np.array(list(map(len, groups)), np.int64), list(chain(*groups))
    cells = as_cells(values, name, int(counts.sum()), each).tolist()
    places = np.repeat(np.arange(len(rows)), counts)
    cells = [None if _is_blank(cell) else cell for cell in cells]
    return GivenColumn(
        rows[places],
        cells,
        lambda at: f"{name}, position {places[at]}",
        blanks_failed,
        repeats=None if repeats is None else repeats[places],
    )


def as_limit(text: str) -> tuple[int, Any]:
    """The side and the value of a limit, or 0 and the text of anything else.

    >>> as_limit("<0.1"), as_limit(">= 500"), as_limit("<=50K")
    ((-1, 0.1), (1, 500.0), (0, '<=50K'))
    """
    for side, sign in (-1, BELOW), (1, ABOVE):
        if found := re.match(sign, text.strip()):
            with suppress(ValueError):
                return side, float(text.strip()[found.end() :])
    return 0, text


def declared_task(*labels: Any) -> Task | None:
    """A categorical type says that even numbers are classes."""
    types = (str(getattr(each, "dtype", "")).lower() for each in labels)
    return "classification" if any(t.startswith(("categor", "enum")) for t in types) else None


def as_numbers(
    cells: np.ndarray | list[Any], place: Callable[[int], str], remedy: str = ""
) -> FloatArray:
    """Check that each cell is a finite number or a blank."""
    numbers = np.full(len(cells), np.nan)
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
        numbers[:] = cells
    else:
        for index, cell in enumerate(cells):
            try:
                if not _is_blank(cell):
                    numbers[index] = float(cell)
            except (TypeError, ValueError):
                raise InputError(
                    f"{place(index)}: {quoted(cell)} is not a number. "
                    f"Give a number, or NaN where there is none.{remedy}"
                ) from None
    if (huge := np.abs(numbers) > LARGEST_VALUE).any():
        raise InputError(
            f"{place(int(huge.argmax()))}: {numbers[huge][0]:g} is infinite or too large. "
            "Give an ordinary number, or NaN where there is none."
        )
    return numbers


def _is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or type(cell).__name__ == "NAType" or bool(np.any(cell != cell))


def _is_word(cell: Any) -> bool:
    if not isinstance(cell, str):
        return isinstance(cell, bool | np.bool_)
    try:
        return not np.isfinite(float(cell))
    except ValueError:
        return True
