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
from fewlabels._tables.grid import HEAD_ROWS, Grid, check_size, too_long
from fewlabels._tables.source import MAX_CELL_LENGTH

# In order of preference: a file full of decimal commas also splits evenly on commas.
_SEPARATORS = "\t;|,"

_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*(?=\n)', re.IGNORECASE)
_CHUNK_ROWS = 20_000


def split_text(text: str, name: str, separator: str | None) -> tuple[Grid, str]:
    """Return the cells and the separator, which is worked out unless given."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    declared = _SEPARATOR_LINE.match(text)
    if declared:
        text = text[declared.end() :]
    if separator in ("tab", "\\t"):
        separator = "\t"
    if separator is not None and (len(separator) != 1 or separator in '"\n'):
        raise InputError(
            f"The separator {quoted(separator)} cannot be used. Give one character, or tab."
        )
    separator = separator or (declared[1] if declared else _guess_separator(text))
    split = _split_quoted if '"' in text else _split_plain
    return split(text, name, separator), separator


def _guess_separator(text: str) -> str:
    """The separator that gives the most rows the same number of cells."""
    lines = [line for line in text[:2_000_000].split("\n")[:HEAD_ROWS] if line.strip()]
    if lines and not set(lines[0]) & set(_SEPARATORS):
        one_number = [re.fullmatch(r"\s*[+-]?\d+(,\d+)?\s*", line) for line in lines[1:]]
        if all(one_number) and any(match and match[1] for match in one_number):
            return ";"

    def even_rows(separator: str) -> int:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):
            widths.update(map(len, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
        return max((rows for width, rows in widths.items() if width > 1), default=0)

    best = max(_SEPARATORS, key=even_rows)
    return best if even_rows(best) > len(lines) / 4 else ","


def _split_plain(text: str, name: str, separator: str) -> Grid:
    lines = pl.Series([text]).str.split("\n")[0]
    widths = lines.str.count_matches(separator, literal=True).to_numpy().astype(np.int64) + 1
    check_size(name, len(lines), int(widths.max()))
    cells = lines.str.split_exact(separator, int(widths.max()) - 1).struct.unnest()
    return Grid(cells, widths)


def _split_quoted(text: str, name: str, separator: str) -> Grid:
    records = _records(text, name, separator)
    chunks = []
    widths: list[int] = []
    while chunk := list(islice(records, _CHUNK_ROWS)):
        widths += map(len, chunk)
        check_size(name, len(widths), max(widths))
        chunks.append(Grid.frame_of(chunk))
    return Grid(pl.concat(chunks, how="diagonal"), np.array(widths))


def _records(text: str, name: str, separator: str) -> Iterator[list[str]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    read = 0
    try:
        for record in reader:
            read += 1
            yield record
    except csv.Error as error:
        if "field limit" in str(error):
            raise too_long(name, read + 1, f"over {MAX_CELL_LENGTH:,}") from None
        raise InputError(
            f"{name}, row {read + 1}: a quotation mark opens a cell and does not close it at "
            'the cell\'s end. Close it, and write a mark inside a cell twice: "5"" pipe".'
        ) from None
