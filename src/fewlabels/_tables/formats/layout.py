"""Find the data rows in a grid of cells, without titles, subtotals and footnotes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._core.errors import SCREENFUL, InputError, bad_cells, counted, listed, quoted
from fewlabels._tables.formats.header import (
    HEAD_ROWS,
    Grid,
    Header,
    find_header,
    holds_units,
    kinds_of_cells,
    read_header,
    refuse_plates,
    unnamed,
)
from fewlabels._tables.numbers import read_numbers
from fewlabels._tables.source import Reading, Source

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


def find_table(
    grids: Iterator[Grid],
    name: str,
    separator: str | None,
    reading: Reading,
    notes: list[str],
    landmark: str | None,
    unmerged: Callable[[Grid], Grid] = lambda body: body,
) -> Iterator[Source]:
    """Yield the data rows under their column names, noting every row that is passed over.

    The header is looked for in the first of a file's grids, and totals in the last. A workbook's
    data rows go through ``unmerged``.
    """
    header, body = _split_header(next(grids), name, reading, notes, landmark)
    kept: list[int] = []
    sums, has_strays = np.zeros(body.cells.width), False
    subtotals = Subtotals.find(body if reading.rules > 2 else body[:0])

    def chunk(grid: Grid, end: int) -> Source:
        nonlocal has_strays
        grid = _data_rows(header, grid, end, subtotals, name, notes)
        has_strays = has_strays or _note_strays(header, grid, name, notes)
        grid = unmerged(grid)
        frame, others = _named(header, grid.cells, kept, name, notes), header.other_names
        return Source(name, frame, grid.rows + 1, separator, reading, notes, other_names=others)

    for grid in grids:
        # The last rows wait, since only the end of the file shows whether they are totals.
        if len(body) > 2 * HEAD_ROWS and len(grid):
            ready, body = body[:-HEAD_ROWS], body[-HEAD_ROWS:]
            sums = column_sums(ready.cells, separator, sums)
            yield chunk(ready, len(ready))
        body = body.stacked_on(grid)
    yield chunk(body, footer_start(body, np.pad(sums, (0, body.cells.width - len(sums)))))


def _split_header(
    grid: Grid, name: str, reading: Reading, notes: list[str], landmark: str | None
) -> tuple[Header, Grid]:
    """The column names, and the rows below them and below any units."""
    if not len(grid):
        raise InputError(f"{name} is empty. Give a table with column names and rows below them.")
    if reading.header_row is None:
        head = grid[:HEAD_ROWS]
        if reading.rules > 2:
            refuse_plates(head, name)
        index = find_header(head.cells, head.rows, name, landmark)
    elif reading.header_row - 1 in grid.rows:
        index = int(np.searchsorted(grid.rows, reading.header_row - 1))
    else:
        raise InputError(f"{name} has nothing in row {reading.header_row}. Correct --header-row.")
    header = read_header(grid, index, reading.rules, name, notes)
    above = int(np.searchsorted(grid.rows, header.rows.rows[0]))
    if above and reading.header_row is None:
        notes.append(
            f"{name}: took row {grid.rows[above] + 1} for the column names and skipped "
            f"{counted(above, 'row')} above it (--header-row chooses another)."
        )
    body = grid[above + len(header.rows) :]
    if len(body) > 2 and holds_units(body.cells[:HEAD_ROWS], reading.rules):
        notes.append(f"{name}: skipped row {body.rows[0] + 1}, which seems to hold units.")
        body = body[1:]
    return header, body


def _data_rows(
    header: Header, body: Grid, end: int, subtotals: Subtotals, name: str, notes: list[str]
) -> Grid:
    """The rows before ``end``, less subtotals and those that repeat the header."""
    padding = (None,) * (body.cells.width - header.rows.cells.width)
    repeats = [_repeats(body.cells, row + padding) for row in header.rows.cells.rows()]
    skipped = np.logical_or.reduce([*repeats, subtotals.among(body)])
    skipped[end:] = True
    if skipped.any():
        notes.append(
            f"{name}: skipped totals, footnotes or repeated column names in "
            f"{_rows(body.rows[skipped])}."
        )
        body = body[np.flatnonzero(~skipped)]
    _check_widths(body, header, name)
    return body


def _note_strays(header: Header, body: Grid, name: str, notes: list[str]) -> bool:
    """Note rows with a separator too many, which shifts values silently if the last is blank."""
    longer = body.widths > np.median(np.r_[body.widths, header.rows.widths])
    if longer.any():
        notes.append(
            f"{name}: there are more separators in {_rows(body.rows[longer])} than in the other "
            "rows. Check that no stray separator has moved values into the wrong columns."
        )
    return bool(longer.any())


def _rows(positions: IntArray) -> str:
    return f"row{'s' * (len(positions) > 1)} {listed((positions + 1).tolist())}"


def _named(
    header: Header, cells: pl.DataFrame, kept: list[int], table: str, notes: list[str]
) -> pl.DataFrame:
    """The ``kept`` columns, which the first chunk settles: those that have a name or a value."""
    titles = header.names + [""] * (cells.width - len(header.names))
    names = [t or unnamed(at) + " (blank)" * (unnamed(at) in titles) for at, t in enumerate(titles)]
    used = [at for at, column in enumerate(cells) if titles[at] or column.is_not_null().any()]
    kept[:] = kept or used
    for late in (names[at] for at in sorted({*used} - {*kept})):
        note = f"{table}: left out {quoted(late)}, which is empty at the top. Name it to use it."
        if note not in notes:
            notes.append(note)
    return pl.DataFrame({names[at]: cells.to_series(at) for at in kept})


def _repeats(cells: pl.DataFrame, titles: tuple[str | None, ...]) -> BoolArray:
    """Header rows inside the table, as files joined end to end have."""
    first = next((index for index, title in enumerate(titles) if title), 0)
    if not cells.to_series(first).eq_missing(titles[first]).any():
        return np.zeros(cells.height, bool)
    same = [pl.nth(index).eq_missing(title) for index, title in enumerate(titles)]
    return cells.select(pl.all_horizontal(same)).to_series().to_numpy() & (len(titles) > 1)


def _check_widths(body: Grid, header: Header, name: str) -> None:
    """A row with too few or too many cells would put values under the wrong names."""
    named = max(index for index, title in enumerate(header.names, 1) if title)
    cells, widths, header_width = body.cells, body.widths, header.rows.widths.max()
    wrong = widths < named
    if named < cells.width:
        beyond = cells[:, named:].select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        wrong |= beyond.to_numpy() & (widths != header_width)
    if wrong.any():
        faults = [
            f"{name}, row {body.rows[at] + 1}: it has {counted(widths[at], 'cell')}, and the "
            f"header has {header_width}"
            for at in np.flatnonzero(wrong)[: SCREENFUL + 1]
        ]
        remedy = ""
        if (widths[wrong] < named).any():
            remedy += "Give every row a separator for each column, even where the cell is empty. "
        if (widths[wrong] >= named).any():
            remedy += "Put quotation marks around cells that contain the separator. "
        remedy += "If the separator or the header was misjudged, give --separator or --header-row."
        raise bad_cells(name, faults, remedy)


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
