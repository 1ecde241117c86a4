"""Find the table in a grid of cells: below any titles, above any totals and footnotes."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from fewlabels._core.arrays import BoolArray, IntArray
from fewlabels._core.errors import InputError, counted, listed, quoted
from fewlabels._tables.detection.footer import column_sums, footer_start
from fewlabels._tables.detection.grid import HEAD_ROWS, Grid
from fewlabels._tables.detection.header import find_header, holds_units
from fewlabels._tables.source import Reading, Source, check_names


def find_table(
    grids: Iterator[Grid],
    name: str,
    separator: str | None,
    reading: Reading,
    notes: list[str],
    landmark: str | None,
) -> Iterator[Source]:
    """Yield the data rows under their column names, noting every row that is passed over.

    The header is looked for in the first of a file's grids, and totals in the last.
    """
    header, body = _split_header(next(grids), name, reading, notes, landmark)
    columns: list[str] = []
    sums = np.zeros(body.cells.width)

    def chunk(grid: Grid, end: int) -> Source:
        frame, rows = _named_rows(header, grid, end, name, notes)
        columns[:] = columns or frame.columns
        return Source(name, _only(frame, columns, name, notes), rows + 1, separator, reading, notes)

    for grid in grids:
        # The last rows wait, since only the end of the file shows whether they are totals.
        if len(body) > 2 * HEAD_ROWS and len(grid):
            ready, body = body[:-HEAD_ROWS], body[-HEAD_ROWS:]
            sums += column_sums(ready.cells[:, : len(sums)], separator)
            yield chunk(ready, len(ready))
        body = body.stacked_on(grid)
    yield chunk(body, footer_start(body, np.pad(sums, (0, body.cells.width - len(sums)))))


def _split_header(
    grid: Grid, name: str, reading: Reading, notes: list[str], landmark: str | None
) -> tuple[Grid, Grid]:
    """The row of column names, and the rows below it and below any units."""
    if not len(grid):
        raise InputError(f"{name} is empty. Give a table with column names and rows below them.")
    if reading.header_row is None:
        head = grid[:HEAD_ROWS]
        if above := find_header(head.cells, head.rows, name, landmark):
            notes.append(
                f"{name}: took row {grid.rows[above] + 1} for the column names and skipped "
                f"{counted(above, 'row')} above it (--header-row chooses another)."
            )
    elif reading.header_row - 1 in grid.rows:
        above = int(np.searchsorted(grid.rows, reading.header_row - 1))
    else:
        raise InputError(f"{name} has nothing in row {reading.header_row}. Correct --header-row.")
    body = grid[above + 1 :]
    if len(body) > 2 and holds_units(body.cells[:HEAD_ROWS]):
        notes.append(f"{name}: skipped row {body.rows[0] + 1}, which seems to hold units.")
        body = body[1:]
    return grid[above : above + 1], body


def _named_rows(
    header: Grid, body: Grid, end: int, name: str, notes: list[str]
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
    _check_widths(body, titles, header.widths[0], name)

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


def _check_widths(body: Grid, titles: tuple[str | None, ...], header_width: int, name: str) -> None:
    """A row with too few or too many cells would put values under the wrong names."""
    named = max(index for index, title in enumerate(titles, 1) if title)
    cells, widths = body.cells, body.widths
    wrong = widths < named
    if named < cells.width:
        beyond = cells[:, named:].select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        wrong |= beyond.to_numpy() & (widths != header_width)
    if wrong.any():
        first = wrong.argmax()
        remedy = (
            "Give every row a separator for each column, even where the cell is empty"
            if widths[first] < named
            else "Put quotation marks around cells that contain the separator"
        )
        raise InputError(
            f"{name}, row {body.rows[first] + 1}: it has {counted(widths[first], 'cell')}, and the "
            f"header has {header_width}. {remedy}. If the separator or the header was "
            "misjudged, give --separator or --header-row."
        )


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
