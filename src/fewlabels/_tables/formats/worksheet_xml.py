"""What calamine does not tell of a workbook: its extent in advance, and cells with no value."""

from dataclasses import dataclass, field
from xml.etree import ElementTree
from zipfile import ZipFile

from xlsxwriter.utility import xl_cell_to_rowcol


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
        namespace = element.tag.removesuffix("row")
        for cell in element:
            # A cell without children has only a format.
            if not len(cell) or not (place := cell.get("r")):
                continue
            row, column = xl_cell_to_rowcol(place)
            self.n_rows, self.n_columns = max(self.n_rows, row + 1), max(self.n_columns, column + 1)
            value, formula = cell.findtext(f"{namespace}v"), cell.findtext(f"{namespace}f")
            if value and cell.get("t") == "e":
                self.valueless.append((row, column, value))
            elif formula and not value and cell.get("t") != "str":
                self.valueless.append((row, column, f"={formula}"))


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
