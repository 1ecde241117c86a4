"""Read the table in an xlsx file."""

import io
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from xml.etree.ElementTree import ParseError

import numpy as np
import polars as pl
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._tables.detection.finder import find_table
from fewlabels._tables.detection.grid import NUL, Grid, check_size
from fewlabels._tables.formats.decoding import nul_note
from fewlabels._tables.formats.worksheet_xml import Outline, sheet_outline
from fewlabels._tables.parsing.numbers import padded
from fewlabels._tables.parsing.text import cell_text
from fewlabels._tables.source import Reading, Source

MAX_UNPACKED_BYTES = 1_000_000_000

# The worksheet that we write. Users may add their own beside it.
LABEL_SHEET = "rows to label"

# The 0-based row and column of each one's first and last cell.
_Ranges = list[tuple[tuple[int, int], tuple[int, int]]]

_DAMAGE = (
    *(CalamineError, zipfile.BadZipFile, zlib.error, ParseError),
    *(EOFError, KeyError, RuntimeError, StopIteration),
)


def read_workbook(data: bytes, name: str, reading: Reading, landmark: str | None) -> Source:
    notes: list[str] = []
    lines, merges = _lines(data, name, reading.sheet, notes)
    unmerged = partial(_unmerged, merges if reading.rules > 1 else [])
    grids = iter([Grid.of(lines, NUL, name)])
    (source,) = find_table(grids, name, None, reading, notes, landmark, unmerged)
    return replace(source, is_padded=True)


def _unmerged(merges: _Ranges, body: Grid) -> Grid:
    """Copy a merged cell's value to all that it covers. One across the table is a heading."""
    if not merges:
        return body
    cells = body.cells.to_numpy().astype(object)
    used = np.flatnonzero([column.null_count() < len(column) for column in body.cells])
    for (top, left), (bottom, right) in merges:
        start, end = body.rows.searchsorted([top, bottom + 1])
        covered = used[(left <= used) & (used <= right)]
        if start < end and body.rows[start] == top and 0 < len(covered) < max(len(used), 2):
            cells[start:end, covered] = cells[start, left]
    return replace(body, cells=pl.DataFrame(cells.T.tolist(), body.cells.schema, orient="col"))


def _lines(
    data: bytes, name: str, sheet: str | None, notes: list[str]
) -> tuple[pl.Series, _Ranges]:
    """Take every cell's own value. A column type guessed from the top would lose some."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            _check_archive(archive, name)
            workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))

            @cache
            def load(title: str) -> tuple[CalamineSheet, Outline]:
                outline = sheet_outline(archive, title)
                # Calamine allocates a sheet's whole rectangle, empty cells included.
                check_size(name, outline.n_rows, outline.n_columns)
                return workbook.get_sheet_by_name(title, load_merged_cells=True), outline

            title = _choose_sheet(workbook, lambda title: load(title)[0], name, sheet, notes)
            values, outline = load(title)
            rows, merges = values.to_python(skip_empty_area=False), values.merged_cell_ranges or []
    except _DAMAGE as error:
        raise InputError(
            f"{name} cannot be read as a workbook ({error}). "
            "Save it again as xlsx or CSV, or unpack it if it is an archive."
        ) from None
    for row, _, formula in outline.uncalculated:
        raise InputError(
            f"{name}, row {row + 1}: the formula {quoted(formula)} was never calculated, so it has "
            "no value. Open the file in a spreadsheet program, have it recalculate, and save it."
        )
    for row, column, text in outline.errors:
        rows += [[] for _ in range(row + 1 - len(rows))]
        rows[row] += [""] * (column + 1 - len(rows[row]))
        rows[row][column] = text
    width = max(map(len, rows), default=0)
    lines = [NUL.join(map(_text, row)) + NUL * (width - max(len(row), 1)) for row in rows]
    texts = ((at, cell) for at, row in enumerate(rows, 1) for cell in row if type(cell) is str)
    if first := next((at for at, text in texts if NUL in text), None):
        notes.append(nul_note(name, f"row {first}"))
    return pl.Series(lines, dtype=pl.String), merges


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return padded(repr(cell).removesuffix(".0"))
    return cell.replace(NUL, "") if isinstance(cell, str) else cell_text(cell)


def _choose_sheet(
    workbook: CalamineWorkbook,
    load: Callable[[str], CalamineSheet],
    name: str,
    sheet: str | None,
    notes: list[str],
) -> str:
    if sheet is None and LABEL_SHEET in workbook.sheet_names:
        return LABEL_SHEET
    if sheet is not None:
        if sheet not in workbook.sheet_names:
            raise InputError(
                f"{name} has no sheet {quoted(sheet)}. "
                f"Give --sheet one of {listed(workbook.sheet_names)}."
            )
        return sheet
    names = [
        entry.name
        for entry in workbook.sheets_metadata
        if entry.typ == SheetTypeEnum.WorkSheet and entry.visible == SheetVisibleEnum.Visible
    ]
    if len(names) > 1:
        sheets = map(load, names)
        names = [each.name for each in sheets if each.width > 1 and each.height > 1] or names
        if len(names) == 1:
            notes.append(f"{name}: read the sheet {quoted(names[0])} (--sheet chooses another).")
    if len(names) != 1:
        raise InputError(
            f"{name} has the sheets {listed(names or workbook.sheet_names)}. "
            "Say which holds the table with --sheet."
        )
    return names[0]


def _check_archive(archive: zipfile.ZipFile, name: str) -> None:
    size = sum(entry.file_size for entry in archive.infolist())
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{name} unpacks to {size / 1e9:.1f} GB, and the limit is "
            f"{MAX_UNPACKED_BYTES / 1e9:.0f} GB. Save the table as CSV or Parquet."
        )
    if not any(path.lower().endswith("workbook.xml") for path in archive.namelist()):
        raise zipfile.BadZipFile("it is not in the xlsx format")
