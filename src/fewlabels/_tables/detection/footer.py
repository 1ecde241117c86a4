"""Find the rows under a table that are not data: totals, statistics and remarks."""

import re

import numpy as np
import polars as pl

from fewlabels._core.arrays import FloatArray
from fewlabels._tables.detection.grid import Grid
from fewlabels._tables.parsing.numbers import read_numbers

_MOST_ROWS = 10
_QUALIFIER = r"\.?\s*(\(.*\))?\s*:?"
_TOTAL = re.compile(rf"(?i)(grand |sub ?)?(totals?|sum|summe|gesamt|average|mean){_QUALIFIER}")

# These could be names or categories, so they count only below a total or an empty row.
_STATISTIC = re.compile(
    r"(?i)(s\.?d|s\.?e\.?m?|st(an)?d(ard)?\.? ?(dev(iation)?|err(or)?)?|stdev|var(iance)?"
    rf"|%? ?(cv|rsd)|avg|median|min(imum)?|max(imum)?|range|count|n){_QUALIFIER}"
)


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


def column_sums(cells: pl.DataFrame, separator: str | None) -> FloatArray:
    """The columns' sums over plainly written numbers, by which a row of totals is known."""
    text = pl.all() if separator == "," else pl.all().str.replace(",", ".", literal=True)
    numbers = text.cast(pl.Float64, strict=False)
    return np.array(cells.select(numbers.filter(numbers.is_finite()).sum()).row(0))


def _adds_up(table: pl.DataFrame, sums_above: FloatArray) -> bool:
    """Whether every number in the last row is the sum of the three or more above it."""
    last = read_numbers(pl.Series(table.row(-1), dtype=pl.String))
    for mark in ".", ",":
        totals = last.values(mark)
        columns = np.flatnonzero(np.nan_to_num(totals)).tolist()
        sums = (
            sums_above[c] + np.nansum(read_numbers(table[:-1, c]).values(mark)) for c in columns
        )
        agree = (np.isclose(s, totals[c], 1e-4, 0) for s, c in zip(sums, columns, strict=True))
        if table.height > 3 and len(columns) > 1 and all(agree):
            return True
    return False
