"""What calamine does not tell of a workbook: its extent in advance, and cells with no value."""

from dataclasses import dataclass, field
from xml.etree import ElementTree
from zipfile import ZipFile


@dataclass
class Outline:
    """How far a worksheet's filled cells reach.

    Attributes
    ----------
    valueless : list
        The 0-based row, column and text of each error, and of each formula never calculated.
    """

    n_rows: int = 0
    n_columns: int = 0
    valueless: list[tuple[int, int, str]] = field(default_factory=list)

    def add_row(self, element: ElementTree.Element) -> None:
        # Only now, so that other formats do not wait for it.
        from xlsxwriter.utility import xl_cell_to_rowcol

        # A cell without children has only a format.
        cells = {cell.get("r", ""): cell for cell in element if len(cell)}
        cells.pop("", None)
        if cells:
            row, column = xl_cell_to_rowcol(max(zip(map(len, cells), cells, strict=True))[1])
            self.n_rows, self.n_columns = max(self.n_rows, row + 1), max(self.n_columns, column + 1)
        value_tag, formula_tag = (element.tag.removesuffix("row") + name for name in "vf")
        for place, cell in cells.items():
            kind, value = cell.get("t"), cell.findtext(value_tag)
            formula = not value and kind != "str" and cell.findtext(formula_tag)
            if formula or (value and kind == "e"):
                row, column = xl_cell_to_rowcol(place)
                self.valueless.append((row, column, value or f"={formula}"))


def sheet_outline(archive: ZipFile, title: str) -> Outline:
    outline = Outline()
    with archive.open(_sheet_path(archive, title)) as xml:
        for _, element in ElementTree.iterparse(xml):
            if element.tag.endswith("row"):
                outline.add_row(element)
                element.clear()
    return outline


def _sheet_path(archive: ZipFile, title: str) -> str:
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    paths = {link.get("Id"): link.get("Target", "") for link in links}
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    sheet = next(sheet for sheet in sheets if sheet.get("name") == title)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    return "xl/" + paths[link].removeprefix("/").removeprefix("xl/")
