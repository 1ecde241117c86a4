"""Split CSV and TSV text into a grid of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
import polars as pl

from fewlabels._core.errors import InputError, quoted
from fewlabels._tables.detection.grid import HEAD_ROWS, Grid, check_size, too_long
from fewlabels._tables.source import MAX_CELL_LENGTH

# In order of preference: a file full of decimal commas also splits evenly on commas.
SEPARATORS = "\t;|,"

_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*(?=\n)', re.IGNORECASE)
_CHUNK_ROWS = 20_000

# Fewer lines than this could look like rows by chance.
_SURELY_ROWS = 5


def split_text(text: str, name: str, separator: str | None, notes: list[str]) -> tuple[Grid, str]:
    """Return the cells and the separator, which is worked out unless given."""
    text, separator = settle_separator(text.replace("\r\n", "\n").replace("\r", "\n"), separator)
    return split_rows(text, name, separator, notes), separator


def settle_separator(text: str, separator: str | None) -> tuple[str, str]:
    """Return the start of a file without its ``sep=`` line, and the separator."""
    declared = _SEPARATOR_LINE.match(text)
    if declared:
        text = text[declared.end() :]
    if separator in ("tab", "\\t"):
        separator = "\t"
    if separator is not None and (len(separator) != 1 or separator in '"\n'):
        raise InputError(
            f"The separator {quoted(separator)} cannot be used. Give one character, or tab."
        )
    return text, separator or (declared[1] if declared else _guess_separator(text))


def split_rows(
    text: str,
    name: str,
    separator: str,
    notes: list[str],
    rows_before: int = 0,
    unfinished: list[str] | None = None,
) -> Grid:
    """Split lines into cells.

    Where more text will follow, give the list ``unfinished``. It receives the lines of a last
    row whose quotation marks are still open.
    """
    if '"' not in text:
        return _split_plain(text, name, separator)
    return _gathered(_records(text, name, separator, notes, rows_before, unfinished), name)


def _guess_separator(text: str) -> str:
    """The separator that gives the most rows the same number of cells."""
    lines = [line for line in text[:2_000_000].split("\n")[:HEAD_ROWS] if line.strip()]
    if lines and not set(lines[0]) & set(SEPARATORS):
        one_number = [re.fullmatch(r"\s*[+-]?\d+(,\d+)?\s*", line) for line in lines[1:]]
        if all(one_number) and any(match and match[1] for match in one_number):
            return ";"

    def even_rows(separator: str) -> int:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):
            widths.update(map(len, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
        return max((rows for width, rows in widths.items() if width > 1), default=0)

    best = max(SEPARATORS, key=even_rows)
    return best if even_rows(best) > len(lines) / 4 else ","


def _split_plain(text: str, name: str, separator: str) -> Grid:
    lines = pl.Series([text]).str.split("\n")[0]
    widths = lines.str.count_matches(separator, literal=True).to_numpy().astype(np.int64) + 1
    check_size(name, len(lines), int(widths.max()))
    cells = lines.str.split_exact(separator, int(widths.max()) - 1).struct.unnest()
    return Grid(cells, widths)


def _gathered(records: Iterator[list[str]], name: str) -> Grid:
    chunks = []
    widths: list[int] = []
    while chunk := list(islice(records, _CHUNK_ROWS)):
        widths += map(len, chunk)
        check_size(name, len(widths), max(widths))
        chunks.append(Grid.frame_of(chunk))
    cells = pl.concat(chunks or [Grid.frame_of([])], how="diagonal")
    return Grid(cells, np.array(widths, dtype=np.int64))


def _records(
    text: str, name: str, separator: str, notes: list[str], read: int, unfinished: list[str] | None
) -> Iterator[list[str]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    lines = 0
    try:
        for record in reader:
            read += 1
            if reader.line_num > lines + 1:
                _check_not_rows(record, separator, f"{name}, row {read}", notes)
            lines = reader.line_num
            yield record
    except csv.Error as error:
        if unfinished is not None and "end of data" in str(error):
            unfinished += text.split("\n")[lines:]
            return
        if "field limit" in str(error):
            raise too_long(name, read + 1, f"over {MAX_CELL_LENGTH:,}") from None
        raise InputError(
            f"{name}, row {read + 1}: a quotation mark opens a cell and does not close it at "
            'the cell\'s end. Close it, and write a mark inside a cell twice: "5"" pipe".'
        ) from None


def _check_not_rows(record: list[str], separator: str, place: str, notes: list[str]) -> None:
    """Two stray quotation marks, such as ditto marks, make one cell of all the rows between."""
    lines = separator.join(record).split("\n")
    if len(record) < 2 or any(line.count(separator) != len(record) - 1 for line in lines if line):
        return
    message = (
        f"{place}: quotation marks join {len(lines):,} lines into one row, though each looks like "
        "a row of its own. Delete stray marks or, if the cell is meant, save the table as xlsx."
    )
    if len(lines) >= _SURELY_ROWS:
        raise InputError(message)
    notes.append(message)
