"""Read CSV and TSV files, a block of lines at a time."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from inspect import GEN_CLOSED, getgeneratorstate
from itertools import chain, islice

import numpy as np
import polars as pl

from fewlabels._core.errors import InputError, quoted
from fewlabels._tables.formats.bytestream import MAX_LINE_BYTES, ByteStream, line_blocks
from fewlabels._tables.formats.header import HEAD_ROWS, NUL, Grid, check_size, too_long
from fewlabels._tables.formats.layout import find_table
from fewlabels._tables.numbers import read_numbers
from fewlabels._tables.source import MAX_CELL_LENGTH, Reading, Source

# In order of preference: a file full of decimal commas also splits evenly on commas.
SEPARATORS = "\t;|,"

# Any number of spaces, as in aligned columns. A stated " " is one space, so cells can be empty.
_SPACES = "space"
_LAST_SPACES = re.compile(r"(?<! ) +\n")
_NOT_IN_A_NUMBER = re.compile(r"[\t;|]|,(?!\d)|(?<!\d),")

_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*(?=\n)', re.IGNORECASE)

# Fewer lines than this could look like rows by chance.
_SURELY_ROWS = 5


def delimited_chunks(
    stream: ByteStream, reading: Reading, landmark: str | None, block_bytes: int | None
) -> Iterator[Source]:
    notes: list[str] = []
    texts = _texts(stream, reading, notes, block_bytes)
    first, separator = _settle_separator(next(texts), reading)
    texts = chain([first], texts)
    if is_spaced := separator == _SPACES:
        separator, texts = " ", (_LAST_SPACES.sub("\n", text) for text in texts)
        if not reading.separator:
            notes.append(f"{stream.name}: split it at spaces (--separator chooses another).")
    grids = _grids(texts, stream.name, separator, notes, is_spaced)
    return find_table(grids, stream.name, separator, reading, notes, landmark)


def _texts(
    stream: ByteStream, reading: Reading, notes: list[str], block_bytes: int | None
) -> Iterator[str]:
    """Blocks of lines, of which the first is long enough to find the header in."""
    blocks = line_blocks(stream, reading.encoding, notes, block_bytes)
    head = ""
    for block in blocks:
        head += block.data.decode()
        enough = block.first_line + block.n_lines > 2 * HEAD_ROWS + (reading.header_row or 0)
        if block_bytes and (enough or len(head) > 4 * MAX_LINE_BYTES):
            break
    return chain([head], (block.data.decode() for block in blocks))


def _settle_separator(text: str, reading: Reading) -> tuple[str, str]:
    """Return the start of a file without its ``sep=`` line, and the separator."""
    separator, declared = reading.separator, _SEPARATOR_LINE.match(text)
    if declared:
        text = text[declared.end() :]
    if separator in ("tab", "\\t"):
        separator = "\t"
    if (
        separator is not None
        and separator != _SPACES
        and (len(separator) != 1 or separator in '"\n')
    ):
        raise InputError(
            f"The separator {quoted(separator)} cannot be used. Give one character, tab or space."
        )
    return text, separator or (declared[1] if declared else _guess_separator(text, reading))


def _guess_separator(text: str, reading: Reading) -> str:
    """The separator that puts the most lines in rows with the same number of cells."""
    text = text[:2_000_000]
    lines = list(islice(_filled_lines(text), HEAD_ROWS))
    if lines and not set(lines[0]) & set(SEPARATORS):
        one_number = [re.fullmatch(r"\s*[+-]?\d+(,\d+)?\s*", line) for line in lines[1:]]
        if all(one_number) and any(match and match[1] for match in one_number):
            return ";"
    shares = {s: _even_rows(_filled_lines(text), s)[0] if s in text else 0 for s in SEPARATORS}
    best = max(shares, key=shares.__getitem__)
    if shares[best] < 1 and reading.rules > 1 and _is_spaced(lines, shares[best]):
        return _SPACES
    return best if shares[best] > 1 / 4 else ","


def _filled_lines(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(".+", text) if match[0].strip())


def _even_rows(lines: Iterator[str], separator: str) -> tuple[float, list[list[str]]]:
    """The share of the first rows' lines that the commonest width takes, and its rows."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    widths: Counter[int] = Counter()
    rows = []
    with suppress(csv.Error):
        for row in islice(reader, HEAD_ROWS):
            # A quoted cell of many lines counts for them all, or its inside would outvote it.
            widths[len(row)] += reader.line_num - widths.total()
            rows.append(row)
    count, width = max(((n, width) for width, n in widths.items() if width > 1), default=(0, 0))
    return count / max(reader.line_num, 1), [row for row in rows if len(row) == width]


def _is_spaced(lines: list[str], share_otherwise: float) -> bool:
    """One column of names or phrases also splits at spaces, but gives no column of numbers."""
    share, rows = _even_rows(map(str.strip, lines), " ")
    if share <= max(share_otherwise, 3 / 4) or len(rows) < 2:
        return False
    if any(_NOT_IN_A_NUMBER.search(cell) for row in rows for cell in row if " " not in cell):
        return False
    # A lone name over cells such as "12 kg" is a header, not a title.
    if read_numbers(pl.Series(rows[0])).readable.any() and len(lines[0].split()) < len(rows[0]):
        return False
    columns = zip(*rows[1:], strict=True)
    return any(read_numbers(pl.Series(cells)).readable.mean() > 0.5 for cells in columns)


def _grids(
    texts: Iterator[str], name: str, separator: str, notes: list[str], is_spaced: bool
) -> Iterator[Grid]:
    """Split each block. A quoted cell that runs past its block is joined to the next."""
    n_rows, rest = 0, ""
    for text in texts:
        text = rest + text
        if not is_spaced and (cells := _regular_cells(text, separator, name)) is not None:
            rows, rest = n_rows + np.arange(cells.height), ""
            n_rows += cells.height
            yield Grid(cells, rows, np.full(cells.height, cells.width))
            continue
        if by_module := is_spaced or '"' in text:
            lines, rest = _unquoted(text, name, separator, notes, n_rows)
        else:
            lines = pl.Series([text]).str.split("\n")[0][:-1]
        grid = Grid.of(lines, NUL if by_module else separator, name, n_rows)
        n_rows += len(lines)
        del lines
        yield grid
    if rest:
        raise _unclosed(name, n_rows + 1)


def _regular_cells(text: str, separator: str, name: str) -> pl.DataFrame | None:
    """The cells by polars' own reader, if each line is a row like the first, and needs no note."""
    signs = np.frombuffer(data := text.encode(), np.uint8)
    lengths = np.diff(np.flatnonzero(signs == ord("\n")), prepend=0)
    if len(lengths) < HEAD_ROWS or lengths.max() > MAX_CELL_LENGTH or separator not in SEPARATORS:
        return None
    width = len(next(csv.reader([text[: text.index("\n")]], delimiter=separator)))
    if has_quotes := '"' in text:
        cell = f'(?:"(?:[^"]|"")*"|[^"{separator}]*)'
        lines = pl.Series([text]).str.split("\n")[0][:-1]
        if not lines.str.contains(f"^{cell}(?:[{separator}]{cell})*$").all():
            return None
        signs = np.frombuffer(
            pl.Series([text]).str.replace_all('"[^"]*"', "")[0].encode(), np.uint8
        )
    # Polars refuses a row that is too long, so with this count none is too short.
    if width < 2 or np.count_nonzero(signs == ord(separator)) != (width - 1) * len(lengths):
        return None
    check_size(name, len(lengths), width)
    schema = {f"field_{place}": pl.String for place in range(width)}
    try:
        cells = pl.read_csv(data, has_header=False, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    n_ends = len(lengths) * (width if separator == "\t" else 1)
    if has_quotes or np.count_nonzero(signs.view(np.int8) <= ord(" ")) > n_ends:
        cells = cells.select(pl.all().str.strip_chars().replace("", None))
    # An empty row has a null in every column.
    return None if all(column.has_nulls() for column in cells) else cells


def _unquoted(
    text: str, name: str, separator: str, notes: list[str], rows_before: int
) -> tuple[pl.Series, str]:
    """The rows with NUL between their cells, and the text of a last row that is still open.

    Polars has a quicker reader, but it says nothing of short rows or of where quoting broke.
    """
    # A StringIO would copy the text, at four bytes a character.
    lines = (match[0] for match in re.finditer(".*\n", text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows: list[str] = []
    n_lines, rest = 0, ""
    try:
        for record in reader:
            rows.append(NUL.join(record))
            if reader.line_num > n_lines + 1:
                _check_not_rows(record, separator, f"{name}, row {rows_before + len(rows)}", notes)
            n_lines = reader.line_num
    except csv.Error:
        row, rest = rows_before + len(rows) + 1, text.split("\n", n_lines)[-1]
        try:
            # Without strictness, only a cell's length can stop the reader.
            record_lines = rest.split("\n", reader.line_num - n_lines)[:-1]
            next(csv.reader(record_lines, delimiter=separator, skipinitialspace=True))
        except csv.Error:
            raise too_long(name, row, f"over {MAX_CELL_LENGTH:,}") from None
        # The lines are used up only if the text ended inside a cell.
        if getgeneratorstate(lines) != GEN_CLOSED or not rows_before + len(rows):
            raise _unclosed(name, row) from None
    return pl.Series(rows, dtype=pl.String), rest


def _unclosed(name: str, row: int) -> InputError:
    return InputError(
        f"{name}, row {row}: a quotation mark opens a cell and does not close it at "
        'the cell\'s end. Close it, and write a mark inside a cell twice: "5"" pipe".'
    )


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
