"""Labels as people type them in a sheet, or as programs export them with a pool."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import polars as pl

from fewlabels._core.arrays import LARGEST_VALUE, BoolArray, FloatArray, IntArray, first_where
from fewlabels._core.errors import SCREENFUL, InputError, bad_cells, counted, listed, quoted
from fewlabels._labels.class_names import PENDING_WORDS, ClassNames
from fewlabels._labels.labels import Class
from fewlabels._labels.parser import ABOVE, BELOW, FAILURE_WORDS, check_detected
from fewlabels._tables.ambiguity import ambiguous_number, check_percentages, decimal_mark, has_comma
from fewlabels._tables.numbers import SPREADSHEET_ERRORS, is_missing, read_numbers
from fewlabels._tables.source import DecimalMark, Source
from fewlabels._tables.table import guarded
from fewlabels._tables.text import as_text

# In a sheet these were typed on purpose. In a pool they are how programs export a blank.
_FAILURES_IN_SHEETS = (*FAILURE_WORDS, "na", "n/a", "n.a.", "#n/a", "nan")
# Labelling tools export a row's labels as a list, which is empty until it has one.
_LIST_OF_ONE = r"""^\[\s*(?:"([^"]*)"|'([^']*)'|(-?[0-9]*\.?[0-9]+(?:e[-+]?[0-9]+)?))?\s*\]$"""
_LIST_OF_SEVERAL = r"""^\[\s*["'].*["']\s*,\s*["'].*["']\s*\]$"""


@dataclass(frozen=True, eq=False)
class TypedColumn:
    """A ``LabelColumn`` of a table's cells.

    Attributes
    ----------
    stated : {".", ","}, optional
        The decimal mark that the user has named for labels such as 1,234.
    sheet_marks : set, optional
        Given for a sheet, and only for one: the decimal marks that it was saved with.
    """

    source: Source
    name: str
    rows: IntArray
    stated: DecimalMark | None = None
    sheet_marks: set[DecimalMark] | None = None
    repeats: IntArray | None = None
    remedy: str = (
        "Enter a plain number such as 12.5 or a limit such as <0.1, leave the cell empty if the "
        "row is not measured yet, or type failed if it cannot be. If the labels are classes, give "
        "--task classification."
    )

    is_exact: ClassVar[bool] = False

    def filled(self) -> Counter[Class]:
        return Counter(
            dict(self.cells_as_typed.drop_nulls().rename("cell").value_counts().iter_rows())
        )

    def words(self) -> Counter[Class] | None:
        cells = self.filled()
        if self.cells_as_typed.dtype == pl.Boolean:
            return cells
        texts = pl.Series(list(cells), dtype=pl.String)
        texts = texts.filter(~is_missing(texts) & ~says(texts, (*FAILURE_WORDS, *PENDING_WORDS)))
        if read_numbers(texts).readable.any():
            return None
        return Counter({text: cells[text] for text in texts})

    def numbers(self) -> tuple[FloatArray, BoolArray, IntArray]:
        column, is_sheet = guarded(self.source.frame[self.name]), self.sheet_marks is not None
        cells = as_text(column.cast(pl.Float64) if column.dtype.is_float() else self.cells_as_typed)
        below, above = (cells.str.contains(s).fill_null(False).to_numpy() for s in (BELOW, ABOVE))
        values = self._values(cells.str.replace(f"{BELOW}|{ABOVE}", ""), column.dtype.is_numeric())
        failed = says(cells, _FAILURES_IN_SHEETS if is_sheet else FAILURE_WORDS)
        blank = cells.is_null().to_numpy() if is_sheet else is_missing(cells)
        blank = blank | says(cells, PENDING_WORDS)
        faults = []
        wrong = np.flatnonzero(~(np.abs(values) <= LARGEST_VALUE) & ~failed & ~blank)
        for row in wrong[: SCREENFUL + 1].tolist():
            check_detected(cells[row], place := self.source.place(row, self.name))
            problem = "not a number" if np.isnan(values[row]) else "infinite or too large"
            faults.append(f"{place}: the label {quoted(cells[row])} is {problem}")
        if faults:
            raise bad_cells(self.source.name, faults, self.remedy)
        if blank.any() and len(errors := cells.filter(blank & says(cells, SPREADSHEET_ERRORS))):
            note = (
                f"{self.source.name}, column {quoted(self.name)}: {counted(len(errors), 'cell')} "
                f"saying {listed(errors.unique(maintain_order=True), most=3)} taken as unlabelled."
            )
            self.source.notes.extend({note} - {*self.source.notes})
        return values, failed, above.astype(np.int64) - below

    def classes(self, names: ClassNames) -> tuple[FloatArray, BoolArray]:
        cells = self.cells_as_typed
        own = {cell: float(names.indices[cell]) for cell in cells.unique() if cell in names.indices}
        values = np.full(len(cells), np.nan)
        if own:
            values = cells.replace_strict(own, default=None, return_dtype=pl.Float64).to_numpy()
        if self.sheet_marks is None:
            return values, says(as_text(cells), ("failed",)) & np.isnan(values)
        return values, cells.is_not_null().to_numpy() & np.isnan(values)

    def origin(self, index: int) -> str:
        return self.source.origin(index)

    @cached_property
    def cells_as_typed(self) -> pl.Series:
        """Text, or booleans where the file has types."""
        column = guarded(self.source.frame[self.name])
        if column.dtype == pl.Boolean:
            return column
        cells = as_text(column)
        if not cells.str.starts_with("[").any():
            return cells
        for row in cells.str.contains(_LIST_OF_SEVERAL).arg_true():
            raise InputError(
                f"{self.source.place(row, self.name)}: {quoted(cells[row])} is several classes, "
                "and a row takes one. Keep one, or make each class a target of yes or no."
            )
        return as_text(cells.str.replace(_LIST_OF_ONE, "${1}${2}${3}"))

    def _values(self, cells: pl.Series, is_numeric: bool) -> FloatArray:
        """Read labels such as 1,234 as decimals where their mark is one that the file uses so.

        Others are never taken for thousands unless the user has stated the mark, since whoever
        typed them may use another than the program that saved the file. The stated mark
        settles only those, so it cannot spoil another sheet.
        """
        source, numbers, marks = self.source, read_numbers(cells), self.sheet_marks
        check_percentages(source, cells, numbers)
        if marks is None:
            if mark := "." if is_numeric else source.reading.decimal:
                return numbers.values(mark)
            # With semicolons and no other decimals in sight, neither mark can be assumed.
            usual = decimal_mark(source) or (None if source.separator == ";" else ".")
            marks = {usual} if usual else set()
        if len(numbers.shown) == 1:
            marks = marks | numbers.shown
        comma = has_comma(cells)
        doubtful = numbers.ambiguous & ~np.where(comma, "," in marks, "." in marks)
        if not self.stated and (row := first_where(doubtful)) is not None:
            raise ambiguous_number(source, cells, numbers, row)
        as_decimals = np.where(comma, numbers.values(","), numbers.values("."))
        return np.where(doubtful, numbers.values(self.stated or "."), as_decimals)


def says(cells: pl.Series, words: tuple[str, ...]) -> BoolArray:
    """Which cells are one of the words, in any case."""
    return cells.str.to_lowercase().is_in(words).fill_null(False).to_numpy()
