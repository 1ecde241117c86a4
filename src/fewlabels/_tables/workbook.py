"""Read a worksheet of an xlsx file into a grid of cells."""

import io
import re
import zipfile
import zlib

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._tables.frames import cell_text
from fewlabels._tables.grid import Grid, check_size

MAX_UNPACKED_BYTES = 1_000_000_000

# The worksheet that we write. Users may add their own beside it.
LABEL_SHEET = "rows to label"

_FILLED_CELL = re.compile(rb"<(?:\w+:)?c [^>]*?\br=[\"']([A-Z]+)([0-9]+)[\"'][^>]*(?<!/)>")


def read_workbook(data: bytes, name: str, sheet: str | None, notes: list[str]) -> Grid:
    """Take every cell's own value. A column type guessed from the top would lose some."""
    try:
        _check_limits(data, name)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        chosen = workbook.get_sheet_by_name(_choose_sheet(workbook, name, sheet, notes))
        rows = chosen.to_python(skip_empty_area=False)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(
            f"{name} cannot be read as a workbook ({error}). "
            "Save it again as xlsx or CSV, or unpack it if it is an archive."
        ) from None
    return Grid(Grid.frame_of([[_text(cell) for cell in row] for row in rows]))


def _text(cell: object) -> str:
    text = cell_text(cell)
    # A stored 1.234 is no thousand, whatever decimal mark the typed cells around it use.
    if isinstance(cell, float) and text[-4:-3] == "." and "e" not in text:
        return text + "0"
    return text


def _choose_sheet(
    workbook: CalamineWorkbook, name: str, sheet: str | None, notes: list[str]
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
        sheets = map(workbook.get_sheet_by_name, names)
        names = [each.name for each in sheets if each.width > 1 and each.height > 1] or names
        if len(names) == 1:
            notes.append(f"{name}: read the sheet {quoted(names[0])} (--sheet chooses another).")
    if len(names) != 1:
        raise InputError(
            f"{name} has the sheets {listed(names or workbook.sheet_names)}. "
            "Say which holds the table with --sheet."
        )
    return names[0]


def _check_limits(data: bytes, name: str) -> None:
    """Refuse before the reader allocates a sheet's whole rectangle, empty cells included."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
        if size > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{name} unpacks to {size / 1e9:.1f} GB, and the limit is "
                f"{MAX_UNPACKED_BYTES / 1e9:.0f} GB. Save the table as CSV or Parquet."
            )
        for entry in archive.namelist():
            if "worksheets/" in entry:
                letters, last_row = {b"A"}, 0
                for cell in _FILLED_CELL.finditer(archive.read(entry)):
                    letters.add(cell[1])
                    last_row = max(last_row, int(cell[2]))
                check_size(name, last_row, max(map(_column_number, letters)))


def _column_number(letters: bytes) -> int:
    """
    >>> _column_number(b"AB")
    28
    """
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
