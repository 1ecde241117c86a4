"""Find the table in a grid of cells: below any titles, above any totals and footnotes."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from fewlabels._core.arrays import BoolArray, IntArray
from fewlabels._core.errors import SCREENFUL, InputError, bad_cells, counted, listed, quoted
from fewlabels._tables.detection.grid import HEAD_ROWS, Grid
from fewlabels._tables.detection.header import find_header, holds_units, refuse_plates
from fewlabels._tables.detection.naming import Header, read_header, unnamed
from fewlabels._tables.detection.totals import Subtotals, column_sums, footer_start
from fewlabels._tables.source import Reading, Source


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
    columns: list[str] = []
    sums, has_strays = np.zeros(body.cells.width), False
    subtotals = Subtotals.find(body if reading.rules > 2 else body[:0])

    def chunk(grid: Grid, end: int) -> Source:
        nonlocal has_strays
        grid = _data_rows(header, grid, end, subtotals, name, notes)
        has_strays = has_strays or _note_strays(header, grid, name, notes)
        grid = unmerged(grid)
        frame = _named(header, grid.cells)
        columns[:] = columns or frame.columns
        frame, others = _only(frame, columns, name, notes), header.other_names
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
    """Where a row's last cell is blank, a separator too many shifts the others without a trace."""
    longer = body.widths > np.median(np.r_[body.widths, header.rows.widths])
    if longer.any():
        notes.append(
            f"{name}: there are more separators in {_rows(body.rows[longer])} than in the other "
            "rows. Check that no stray separator has moved values into the wrong columns."
        )
    return bool(longer.any())


def _rows(positions: IntArray) -> str:
    return f"row{'s' * (len(positions) > 1)} {listed((positions + 1).tolist())}"


def _named(header: Header, cells: pl.DataFrame) -> pl.DataFrame:
    """Columns that have neither a name nor a value are left out."""
    names = header.names + [""] * (cells.width - len(header.names))
    columns = {}
    for place, (name, column) in enumerate(zip(names, cells, strict=True)):
        if name or column.null_count() < len(column):
            columns[name or unnamed(place) + " (blank)" * (unnamed(place) in names)] = column
    return pl.DataFrame(columns)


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


def _only(frame: pl.DataFrame, columns: list[str], name: str, notes: list[str]) -> pl.DataFrame:
    """Keep to the first chunk's columns. Only those without a name can come and go."""
    if frame.columns == columns:
        return frame
    for column in sorted(set(frame.columns) - set(columns)):
        note = f"{name}: left out {quoted(column)}, which is empty at the top. Name it to use it."
        if note not in notes:
            notes.append(note)
    blank = pl.Series([None] * frame.height, dtype=pl.String)
    return pl.DataFrame({column: frame.get_column(column, default=blank) for column in columns})
