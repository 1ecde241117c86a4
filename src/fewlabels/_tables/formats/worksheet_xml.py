"""What calamine does not tell of a workbook: its extent in advance, and cells with no value."""

import html
import re
from collections.abc import Iterator
from xml.etree import ElementTree
from zipfile import ZipFile

_FILLED_CELL = re.compile(rb"<(?:\w+:)?c [^>]*?\br=[\"']([A-Z]+)([0-9]+)[\"'][^>]*(?<!/)>")
_ERROR = re.compile(rb"(?:<f[ >][^<]*(?:</f>)?)?<v>(#[^<]*)</v>")
_UNCALCULATED = re.compile(rb"<f(?: [^>]*)?>([^<]+)</f>(?:<v ?/>|<v></v>)?</c>")


def extent(xml: bytes) -> tuple[int, int]:
    """The last row and column with anything in them."""
    letters, last_row = {b"A"}, 0
    for cell in _FILLED_CELL.finditer(xml):
        letters.add(cell[1])
        last_row = max(last_row, int(cell[2]))
    return last_row, max(map(_column_number, letters))


def valueless_cells(xml: bytes) -> Iterator[tuple[int, int, str]]:
    """Errors, and formulas that were never calculated: 0-based row and column, and their text."""
    if b't="e"' not in xml and b"</f>" not in xml:
        return
    for cell in _FILLED_CELL.finditer(xml):
        text = None
        if b't="e"' in cell[0] and (error := _ERROR.match(xml, cell.end())):
            text = error[1]
        elif b't="str"' not in cell[0] and (formula := _UNCALCULATED.match(xml, cell.end())):
            text = b"=" + formula[1]
        if text:
            shown = html.unescape(text.decode(errors="replace"))
            yield int(cell[2]) - 1, _column_number(cell[1]) - 1, shown


def sheet_xml(archive: ZipFile, title: str) -> bytes:
    """The named worksheet's content."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    paths = {link.get("Id"): link.get("Target", "") for link in links}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        if sheet.get("name") == title:
            link = next(value for key, value in sheet.items() if key.endswith("}id"))
            return archive.read("xl/" + paths[link].removeprefix("/").removeprefix("xl/"))
    raise KeyError(title)


def _column_number(letters: bytes) -> int:
    """Count from A as 1.

    >>> _column_number(b"AB")
    28
    """
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
