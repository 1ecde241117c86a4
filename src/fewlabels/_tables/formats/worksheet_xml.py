"""What calamine does not tell of a workbook: its extent in advance, and cells with no value."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache, reduce
from string import digits
from typing import IO, Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile


@dataclass
class Outline:
    """How far a worksheet's filled cells reach.

    Attributes
    ----------
    errors : list
        The 0-based row and column, and the text, of each cell such as #DIV/0!.
    uncalculated : list
        The same for each formula whose result was never saved.
    """

    n_rows: int = 0
    n_columns: int = 0
    errors: list[tuple[int, int, str]] = field(default_factory=list)
    uncalculated: list[tuple[int, int, str]] = field(default_factory=list)


def sheet_outline(archive: ZipFile, title: str) -> Outline:
    outline, row, results = Outline(), -1, {}
    book = ElementTree.parse(_part(archive, "xl/workbook.xml"))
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
            outline.n_rows = max(outline.n_rows, row + 1)
            outline.n_columns = max(outline.n_columns, column + 1)
            if cell.get("t") == "e" and (value := cell.findtext(value_tag)):
                outline.errors.append((row, column, value))
            elif (formula := cell.findtext(formula_tag)) is not None:
                empty = "text" if cell.get("t") == "str" else ""
                results[row, column, f"={formula}"] = cell.findtext(value_tag) or empty
        element.clear()
    # Writers that cannot calculate store 0 for every result, and ask to have them replaced.
    is_asked = any(
        each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr")
    )
    unsaved = ("", "0") if is_asked and {*results.values()} <= {"", "0"} else ("",)
    outline.uncalculated = [place for place, result in results.items() if result in unsaved]
    return outline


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
