"""Read the table in an xlsx file."""

import io
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from xml.etree.ElementTree import ParseError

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
from fewlabels._tables.formats.worksheet_xml import Outline, sheet_outline
from fewlabels._tables.parsing.numbers import padded
from fewlabels._tables.parsing.text import cell_text
from fewlabels._tables.source import Reading, Source

MAX_UNPACKED_BYTES = 1_000_000_000

# The worksheet that we write. Users may add their own beside it.
LABEL_SHEET = "rows to label"

_DAMAGE = (
    *(CalamineError, zipfile.BadZipFile, zlib.error, ParseError),
    *(EOFError, KeyError, RuntimeError, StopIteration),
)


def read_workbook(data: bytes, name: str, reading: Reading, landmark: str | None) -> Source:
    notes: list[str] = []
    grid = Grid.of(_lines(data, name, reading.sheet, notes), NUL, name)
    (source,) = find_table(iter([grid]), name, None, reading, notes, landmark)
    return replace(source, is_padded=True)


def _lines(data: bytes, name: str, sheet: str | None, notes: list[str]) -> pl.Series:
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
                return workbook.get_sheet_by_name(title), outline

            title = _choose_sheet(workbook, lambda title: load(title)[0], name, sheet, notes)
            values, outline = load(title)
            rows = values.to_python(skip_empty_area=False)
    except _DAMAGE as error:
        raise InputError(
            f"{name} cannot be read as a workbook ({error}). "
            "Save it again as xlsx or CSV, or unpack it if it is an archive."
        ) from None
    for row, column, text in outline.valueless:
        rows += [[] for _ in range(row + 1 - len(rows))]
        rows[row] += [""] * (column + 1 - len(rows[row]))
        rows[row][column] = text
    width = max(map(len, rows), default=0)
    lines = [NUL.join(map(_text, row)) + NUL * (width - max(len(row), 1)) for row in rows]
    return pl.Series(lines, dtype=pl.String)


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
    if "xl/workbook.xml" not in archive.namelist():
        raise zipfile.BadZipFile("it is not in the xlsx format")
