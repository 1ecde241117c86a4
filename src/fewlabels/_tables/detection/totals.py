"""Find the rows that are not data: subtotals, and the totals and remarks under a table."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._tables.detection.grid import HEAD_ROWS, Grid
from fewlabels._tables.detection.header import kinds_of_cells
from fewlabels._tables.parsing.numbers import read_numbers

_MOST_ROWS, _SUMMED = 10, 3
_QUALIFIER = r"\.?\s*(\(.*\))?\s*:?"
_TOTAL = re.compile(rf"(?i)(grand |sub ?)?(totals?|sum|summe|gesamt|average|mean){_QUALIFIER}")

# These could be names or categories, so they count only below a total or an empty row.
_STATISTIC = re.compile(
    r"(?i)(s\.?d|s\.?e\.?m?|st(an)?d(ard)?\.? ?(dev(iation)?|err(or)?)?|stdev|var(iance)?"
    rf"|%? ?(cv|rsd)|avg|median|min(imum)?|max(imum)?|range|count|n){_QUALIFIER}"
)

_NAMES_TOTAL = r"(?i)\b(sub-?)?(totals?|totale|totaal|sum|(zwischen)?summe|gesamt|ergebnis)\b"
# Subtotals are looked for in so many of the first rows, the first text columns and the last others.
_SEARCHED_ROWS, _TEXT_COLUMNS, _NUMBER_COLUMNS = 20_000, 6, 20
# Sums with fewer digits in all could agree by chance.
_LEAST_DIGITS = 4


@dataclass(frozen=True)
class Subtotals:
    """The forms of row that sum their neighbours.

    A row's form says which of the columns of ``texts`` it leaves blank, and whether it names a
    total. Once half the rows of a rare form add up, all count, so that totals of totals do too.
    """

    texts: list[int]
    forms: list[int]

    @classmethod
    def find(cls, body: Grid) -> Subtotals:
        body = body[:_SEARCHED_ROWS]
        if len(body) < 4:
            return cls([], [])
        filled, _, values = kinds_of_cells(body.cells[:HEAD_ROWS])
        is_numeric = np.sum(~np.isnan(values), axis=0) > filled.sum(axis=0) / 2
        found = cls(np.flatnonzero(~is_numeric)[:_TEXT_COLUMNS].tolist(), [])
        forms = found._forms_of(body)
        kinds, counts = np.unique(forms, return_counts=True)
        rare = kinds[(counts <= len(body) / 3) & (kinds > 0)].tolist()
        for place in np.flatnonzero(is_numeric)[-_NUMBER_COLUMNS:].tolist() if rare else ():
            cells = body.cells.to_series(place)
            numbers = read_numbers(cells)
            amounts = np.nan_to_num(
                numbers.values("," if numbers.shown == {","} else "."), posinf=0, neginf=0
            )
            for form in rare:
                rows = np.flatnonzero(forms == form)
                if any(_are_sums(cells, amounts, rows, side, form % 2 == 1) for side in (0, 1)):
                    found.forms.append(form)
        return found

    def among(self, body: Grid) -> BoolArray:
        return (
            np.isin(self._forms_of(body), self.forms) if self.forms else np.zeros(len(body), bool)
        )

    def _forms_of(self, body: Grid) -> IntArray:
        forms = np.zeros(len(body), np.int64)
        for bit, place in enumerate(self.texts, 1):
            cells = body.cells.to_series(place)
            forms |= cells.is_null().to_numpy() << bit
            forms |= cells.str.contains(_NAMES_TOTAL).fill_null(False).to_numpy()
        return forms


def _are_sums(
    cells: pl.Series, amounts: FloatArray, rows: IntArray, side: int, is_named: bool
) -> bool:
    """Whether half the ``rows`` sum the run of others above them, or for side 1 that below."""
    starts, ends = np.append(0, rows + 1), np.append(rows, len(amounts))
    sums, counts = (
        (running[ends] - running[starts])[side : side + len(rows)]
        for running in (np.append(0, np.cumsum(each)) for each in (amounts, amounts != 0))
    )
    # Cents are rounded in print, so a total may be a few from their sum.
    slack = 0.035 * (amounts[rows] % 1 != 0) * (np.abs(sums) > 100)
    agree = np.isclose(sums, amounts[rows], 1e-9, slack) & (counts > 1)
    digits = cells[rows[agree]].str.replace_all(r"\D", "").str.strip_chars("0").str.len_chars()
    least = max(np.sum(counts > 1) / 2, 1 if is_named else 2)
    return bool(agree.sum() >= least and digits.sum() >= _LEAST_DIGITS)


def footer_start(body: Grid, sums_above: FloatArray) -> int:
    """The index at which the data ends, given the ``column_sums`` of any earlier chunks."""
    cells, rows, widths = body.cells, body.rows, body.widths
    start = len(rows)
    for index in range(len(rows) - 1, max(0, len(rows) - 1 - _MOST_ROWS), -1):
        filled = [(column, cell) for column, cell in enumerate(cells.row(index)) if cell]
        column, text = filled[0]
        is_apart = rows[index] - rows[index - 1] > 1
        is_short = widths[index] < widths[0]
        is_unique = (cells[:, column] == text).sum() == 1
        is_lone_text = (
            len(filled) == 1 < cells.width and not column and re.search(r"[^\d.,+-]", text)
        )
        if is_unique and (_TOTAL.fullmatch(text) or _STATISTIC.fullmatch(text)):
            is_footer = is_apart or _TOTAL.fullmatch(text)
        elif is_lone_text:
            is_footer = (is_apart or is_short) and (" " in text or not text[0].isalnum())
        elif (is_apart or column) and _adds_up(cells[: index + 1], sums_above):
            is_footer = True
        else:
            break
        if is_footer:
            start = index
    return start


def column_sums(cells: pl.DataFrame, separator: str | None, before: FloatArray) -> FloatArray:
    """Add the plainly written numbers to the sums ``before``, by which a row of totals is known.

    That takes as long as reading them, so all but the first and last few columns get NaN.
    """
    sums = np.full(len(before), np.nan)
    for place in np.flatnonzero(~np.isnan(before)).tolist():
        text = cells.to_series(place)
        text = text if separator == "," else text.str.replace(",", ".", literal=True)
        numbers = text.cast(pl.Float64, strict=False).to_numpy()
        sums[place] = before[place] + numbers.sum(where=np.isfinite(numbers))
    places = np.flatnonzero(np.nan_to_num(sums))
    sums[places[_SUMMED:-_SUMMED]] = np.nan
    return sums


def _adds_up(table: pl.DataFrame, sums_above: FloatArray) -> bool:
    """Whether every number in the last row is the sum of the three or more above it."""
    last = read_numbers(pl.Series(table.row(-1), dtype=pl.String))
    for mark in ".", ",":
        totals = last.values(mark)
        columns = np.flatnonzero(np.nan_to_num(totals + 0 * sums_above)).tolist()
        sums = (
            sums_above[c] + np.nansum(read_numbers(table[:-1, c]).values(mark)) for c in columns
        )
        agree = (np.isclose(s, totals[c], 1e-4, 0) for s, c in zip(sums, columns, strict=True))
        if table.height > 3 and len(columns) > 1 and all(agree):
            return True
    return False
