"""Read the table in an xlsx file."""

from __future__ import annotations

import io
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial, reduce
from string import digits
from typing import IO, Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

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
from fewlabels._tables.formats.bytestream import nul_note
from fewlabels._tables.formats.header import NUL, Grid, check_size
from fewlabels._tables.formats.layout import find_table
from fewlabels._tables.numbers import padded
from fewlabels._tables.source import Reading, Source
from fewlabels._tables.text import cell_text

MAX_UNPACKED_BYTES = 1_000_000_000

# The worksheet that we write. Users may add their own beside it.
LABEL_SHEET = "rows to label"

# The 0-based row and column of each one's first and last cell.
_Ranges = list[tuple[tuple[int, int], tuple[int, int]]]
# The 0-based row and column, and the text, of each.
_Cells = list[tuple[int, int, str]]

_DAMAGE = (
    *(CalamineError, BadZipFile, zlib.error, ElementTree.ParseError),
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
        with ZipFile(io.BytesIO(data)) as archive:
            if (size := sum(entry.file_size for entry in archive.infolist())) > MAX_UNPACKED_BYTES:
                raise InputError(
                    f"{name} unpacks to {size / 1e9:.1f} GB, and the limit is "
                    f"{MAX_UNPACKED_BYTES / 1e9:.0f} GB. Save the table as CSV or Parquet."
                )
            book = ElementTree.parse(_part(archive, "xl/workbook.xml"))
            workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))

            @cache
            def load(title: str) -> tuple[CalamineSheet, _Cells, _Cells]:
                special = _special_cells(archive, book, title, name)
                return workbook.get_sheet_by_name(title, load_merged_cells=True), *special

            title = _choose_sheet(workbook, lambda title: load(title)[0], name, sheet, notes)
            values, errors, uncalculated = load(title)
            rows, merges = values.to_python(skip_empty_area=False), values.merged_cell_ranges or []
    except _DAMAGE as error:
        raise InputError(
            f"{name} cannot be read as a workbook ({error}). "
            "Save it again as xlsx or CSV, or unpack it if it is an archive."
        ) from None
    for row, _, formula in uncalculated:
        raise InputError(
            f"{name}, row {row + 1}: the formula {quoted(formula)} was never calculated, so it has "
            "no value. Open the file in a spreadsheet program, have it recalculate, and save it."
        )
    for row, column, text in errors:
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


def _special_cells(
    archive: ZipFile, book: ElementTree.ElementTree[Any], title: str, name: str
) -> tuple[_Cells, _Cells]:
    """A worksheet's errors such as #DIV/0!, and its formulas whose result was never saved.

    One that reaches too far is refused, since calamine would allocate its empty cells too.
    """
    errors, results = [], {}
    row, n_rows, n_columns = -1, 0, 0
    for _, element in ElementTree.iterparse(_part(archive, _sheet_path(archive, book, title))):
        if not element.tag.endswith("row"):
            continue
        # A row or a cell that does not give its place follows the one before.
        row, column = int(element.get("r", row + 2)) - 1, -1
        value_tag, formula_tag = (element.tag.removesuffix("row") + name for name in "vf")
        for cell in element:
            column = _column(place.rstrip(digits)) if (place := cell.get("r")) else column + 1
            # A cell without children has only a format.
            if not len(cell):
                continue
            n_rows, n_columns = max(n_rows, row + 1), max(n_columns, column + 1)
            if cell.get("t") == "e" and (value := cell.findtext(value_tag)):
                errors.append((row, column, value))
            elif (formula := cell.findtext(formula_tag)) is not None:
                empty = "text" if cell.get("t") == "str" else ""
                results[row, column, f"={formula}"] = cell.findtext(value_tag) or empty
        element.clear()
    check_size(name, n_rows, n_columns)
    # Writers that cannot calculate store 0 for every result, and ask to have them replaced.
    is_asked = any(
        each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr")
    )
    unsaved = ("", "0") if is_asked and {*results.values()} <= {"", "0"} else ("",)
    return errors, [place for place, result in results.items() if result in unsaved]


@cache
def _column(letters: str) -> int:
    return reduce(lambda count, letter: 26 * count + ord(letter) - 64, letters.upper(), 0) - 1


def _part(archive: ZipFile, path: str) -> IO[bytes]:
    """Some Windows programs write backslashes in the paths, whose case never matters."""
    names = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
    if (name := names.get(path.replace("\\", "/").lower())) is None:
        raise BadZipFile("it is not in the xlsx format")
    return archive.open(name)


def _sheet_path(archive: ZipFile, book: ElementTree.ElementTree[Any], title: str) -> str:
    links = ElementTree.parse(_part(archive, "xl/_rels/workbook.xml.rels")).getroot()
    paths = {link.get("Id"): link.get("Target", "") for link in links}
    sheet = next(sheet for sheet in book.iterfind(".//{*}sheet") if sheet.get("name") == title)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    return "xl/" + paths[link].removeprefix("/").removeprefix("xl/")
