"""Find the table in a grid of cells: below any titles, above any totals and footnotes."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import polars as pl

from fewlabels._core.arrays import BoolArray, IntArray
from fewlabels._core.errors import InputError, counted, listed
from fewlabels._tables.detection.footer import footer_start
from fewlabels._tables.detection.header import find_header, holds_units
from fewlabels._tables.source import MAX_CELL_LENGTH, Reading, Source, check_names, check_width

HEAD_ROWS = 200
MAX_CELLS = 200_000_000


@dataclass(frozen=True, eq=False)
class Grid:
    """Every row of a file as text cells and, for a text file, how many each row had."""

    cells: pl.DataFrame
    widths: IntArray | None = None

    @staticmethod
    def frame_of(rows: list[list[str]]) -> pl.DataFrame:
        columns = list(zip_longest(*rows)) or [(None,) * len(rows)]
        return pl.DataFrame([pl.Series(str(i), c, pl.String) for i, c in enumerate(columns)])


def check_size(name: str, n_rows: int, n_columns: int) -> None:
    check_width(name, n_columns)
    if n_rows * n_columns > MAX_CELLS:
        raise InputError(
            f"{name} spans {n_rows:,} rows and {n_columns:,} columns, and the limit is "
            f"{MAX_CELLS:,} cells. Delete stray cells beside the table, or save it as Parquet."
        )


def too_long(name: str, row: int, length: str) -> InputError:
    return InputError(
        f"{name}, row {row}: a cell has {length} characters, and the limit is "
        f"{MAX_CELL_LENGTH:,}. Shorten it, or close the quotation mark that it starts with."
    )


@dataclass(frozen=True, eq=False)
class Lines:
    """The non-empty rows of a grid: their trimmed cells, positions in the file, and widths."""

    cells: pl.DataFrame
    rows: IntArray
    widths: IntArray | None

    @classmethod
    def of(cls, grid: Grid, name: str, rows_before: int = 0) -> Lines:
        cells = grid.cells.select(pl.all().str.strip_chars().replace("", None))
        longest = pl.max_horizontal(pl.all().str.len_chars()).fill_null(0)
        lengths = cells.select(longest).to_series()
        if (too_large := lengths > MAX_CELL_LENGTH).any():
            row = too_large.arg_true()[0]
            raise too_long(name, rows_before + row + 1, f"{lengths[row]:,}")
        every = cls(cells, rows_before + np.arange(cells.height), grid.widths)
        return every[np.flatnonzero(lengths.to_numpy())]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: IntArray | slice) -> Lines:
        widths = None if self.widths is None else self.widths[chosen]
        return Lines(self.cells[chosen], self.rows[chosen], widths)


def table_in(
    grid: Grid,
    name: str,
    separator: str | None,
    reading: Reading,
    notes: list[str],
    landmark: str | None,
) -> Source:
    """Name the columns and keep the data rows, noting every row that is passed over."""
    header, body = split_header(Lines.of(grid, name), name, reading, notes, landmark)
    end = footer_start(body.cells, body.rows, body.widths, np.zeros(body.cells.width))
    frame, rows = named_rows(header, body, end, name, notes)
    return Source(name, frame, rows + 1, separator, reading, notes)


def split_header(
    lines: Lines, name: str, reading: Reading, notes: list[str], landmark: str | None
) -> tuple[Lines, Lines]:
    """The row of column names, and the rows below it and below any units."""
    if not len(lines):
        raise InputError(f"{name} is empty. Give a table with column names and rows below them.")
    if reading.header_row is None:
        head = lines[:HEAD_ROWS]
        if above := find_header(head.cells, head.rows, name, landmark):
            notes.append(
                f"{name}: took row {lines.rows[above] + 1} for the column names and skipped "
                f"{counted(above, 'row')} above it (--header-row chooses another)."
            )
    elif reading.header_row - 1 in lines.rows:
        above = int(np.searchsorted(lines.rows, reading.header_row - 1))
    else:
        raise InputError(f"{name} has nothing in row {reading.header_row}. Correct --header-row.")
    body = lines[above + 1 :]
    if len(body) > 2 and holds_units(body.cells[:HEAD_ROWS]):
        notes.append(f"{name}: skipped row {body.rows[0] + 1}, which seems to hold units.")
        body = body[1:]
    return lines[above : above + 1], body


def named_rows(
    header: Lines, body: Lines, end: int, name: str, notes: list[str]
) -> tuple[pl.DataFrame, IntArray]:
    """The data rows before ``end`` under their column names, and their positions in the file."""
    titles = header.cells.row(0) + (None,) * (body.cells.width - header.cells.width)
    skipped = _repeats(body.cells, titles)
    skipped[end:] = True
    if skipped.any():
        notes.append(
            f"{name}: skipped totals, footnotes or repeated column names in "
            f"row{'s' * int(skipped.sum() > 1)} {listed((body.rows[skipped] + 1).tolist())}."
        )
        body = body[np.flatnonzero(~skipped)]
    if body.widths is not None and header.widths is not None:
        _check_widths(body.cells, titles, body.widths, header.widths[0], body.rows, name)

    kept = [
        (title or f"unnamed column {number}", column)
        for number, (title, column) in enumerate(zip(titles, body.cells, strict=True), 1)
        if title or column.null_count() < len(column)
    ]
    check_names(name, [title for title, _ in kept])
    return pl.DataFrame(dict(kept)), body.rows


def _repeats(cells: pl.DataFrame, titles: tuple[str | None, ...]) -> BoolArray:
    """Header rows inside the table, as files joined end to end have."""
    same = [pl.nth(index).eq_missing(title) for index, title in enumerate(titles)]
    return cells.select(pl.all_horizontal(same)).to_series().to_numpy() & (len(titles) > 1)


def _check_widths(
    body: pl.DataFrame,
    titles: tuple[str | None, ...],
    widths: IntArray,
    header_width: int,
    rows: IntArray,
    name: str,
) -> None:
    """A row with too few or too many cells would put values under the wrong names."""
    named = max(index for index, title in enumerate(titles, 1) if title)
    wrong = widths < named
    if named < body.width:
        beyond = body[:, named:].select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        wrong |= beyond.to_numpy() & (widths != header_width)
    if wrong.any():
        first = wrong.argmax()
        remedy = (
            "Give every row a separator for each column, even where the cell is empty"
            if widths[first] < named
            else "Put quotation marks around cells that contain the separator"
        )
        raise InputError(
            f"{name}, row {rows[first] + 1}: it has {counted(widths[first], 'cell')}, and the "
            f"header has {header_width}. {remedy}. If the separator or the header was "
            "misjudged, give --separator or --header-row."
        )
