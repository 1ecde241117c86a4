"""Read a worksheet of an xlsx file into a grid of cells."""

import io
import zipfile
import zlib
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._tables.detection.grid import Grid, check_size
from fewlabels._tables.formats.worksheet_xml import extent, sheet_xml, valueless_cells
from fewlabels._tables.parsing.numbers import padded
from fewlabels._tables.parsing.text import cell_text

MAX_UNPACKED_BYTES = 1_000_000_000

# The worksheet that we write. Users may add their own beside it.
LABEL_SHEET = "rows to label"

_DAMAGE = (
    *(CalamineError, zipfile.BadZipFile, zlib.error, ParseError),
    *(EOFError, KeyError, RuntimeError, StopIteration),
)


def read_workbook(data: bytes, name: str, sheet: str | None, notes: list[str]) -> Grid:
    """Take every cell's own value. A column type guessed from the top would lose some."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            _check_limits(archive, name)
            workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
            title = _choose_sheet(workbook, name, sheet, notes)
            values = workbook.get_sheet_by_name(title).to_python(skip_empty_area=False)
            xml = sheet_xml(archive, title)
    except _DAMAGE as error:
        raise InputError(
            f"{name} cannot be read as a workbook ({error}). "
            "Save it again as xlsx or CSV, or unpack it if it is an archive."
        ) from None
    rows = [[_text(cell) for cell in row] for row in values]
    for row, column, text in valueless_cells(xml):
        rows += [[] for _ in range(row + 1 - len(rows))]
        rows[row] += [""] * (column + 1 - len(rows[row]))
        rows[row][column] = text
    return Grid(Grid.frame_of(rows))


def _text(cell: object) -> str:
    return padded(cell_text(cell)) if isinstance(cell, float) else cell_text(cell)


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


def _check_limits(archive: zipfile.ZipFile, name: str) -> None:
    """Refuse before the reader allocates a sheet's whole rectangle, empty cells included."""
    size = sum(entry.file_size for entry in archive.infolist())
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{name} unpacks to {size / 1e9:.1f} GB, and the limit is "
            f"{MAX_UNPACKED_BYTES / 1e9:.0f} GB. Save the table as CSV or Parquet."
        )
    if "xl/workbook.xml" not in archive.namelist():
        raise zipfile.BadZipFile("it is not in the xlsx format")
    for entry in archive.namelist():
        if "worksheets/" in entry:
            check_size(name, *extent(archive.read(entry)))
