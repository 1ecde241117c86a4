"""The chunks of a CSV or TSV file: the header is found in the first, and totals in the last."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import polars as pl

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import quoted
from fewlabels._tables.detection.footer import footer_start
from fewlabels._tables.detection.grid import HEAD_ROWS, Lines, named_rows, split_header
from fewlabels._tables.formats.bytestream import MAX_LINE_BYTES, ByteStream, line_blocks
from fewlabels._tables.formats.delimited import settle_separator, split_rows
from fewlabels._tables.source import Reading, Source


def text_chunks(
    stream: ByteStream, reading: Reading, landmark: str | None, block_bytes: int
) -> Iterator[Source]:
    name = stream.name
    notes: list[str] = []
    texts = _texts(stream, reading, notes, block_bytes)
    first, separator = settle_separator(next(texts), reading.separator)
    pieces = _pieces(chain([first], texts), name, separator, notes)
    header, body = split_header(next(pieces), name, reading, notes, landmark)
    columns: list[str] = []
    sums = np.zeros(body.cells.width)

    def chunk(lines: Lines, end: int) -> Source:
        frame, rows = named_rows(header, lines, end, name, notes)
        columns[:] = columns or frame.columns
        return Source(name, _only(frame, columns, name, notes), rows + 1, separator, reading, notes)

    for piece in pieces:
        # The last rows wait, since only the end of the file shows whether they are totals.
        if len(body) > 2 * HEAD_ROWS and len(piece):
            ready, body = body[:-HEAD_ROWS], body[-HEAD_ROWS:]
            sums += _sums(ready.cells[:, : len(sums)], separator)
            yield chunk(ready, len(ready))
        body = _joined(body, piece)
    sums = np.pad(sums, (0, body.cells.width - len(sums)))
    yield chunk(body, footer_start(body.cells, body.rows, body.widths, sums))


def _texts(stream: ByteStream, reading: Reading, notes: list[str], size: int) -> Iterator[str]:
    """Blocks of lines, of which the first is long enough to find the header in."""
    blocks = line_blocks(stream, reading.encoding, notes, size)
    head = bytearray()
    for block in blocks:
        head += block.data
        enough = block.first_line + block.n_lines > 2 * HEAD_ROWS + (reading.header_row or 0)
        if enough or len(head) > 4 * MAX_LINE_BYTES:
            break
    yield head.decode()
    yield from (block.data.decode() for block in blocks)


def _pieces(texts: Iterator[str], name: str, separator: str, notes: list[str]) -> Iterator[Lines]:
    """Split each block. A quoted cell that runs past its block is joined to the next."""
    rows, rest = 0, ""
    for text in texts:
        unfinished: list[str] = []
        text = rest + text
        # Splitting plain text would count what follows the last line end as a row.
        text = text if '"' in text else text.removesuffix("\n")
        grid = split_rows(text, name, separator, notes, rows, unfinished)
        yield Lines.of(grid, name, rows)
        rows, rest = rows + grid.cells.height, "\n".join(unfinished)
    if rest:
        yield Lines.of(split_rows(rest, name, separator, notes, rows), name, rows)


def _joined(upper: Lines, lower: Lines) -> Lines:
    assert upper.widths is not None
    assert lower.widths is not None
    numbered = [
        lines.cells.rename({name: str(index) for index, name in enumerate(lines.cells.columns)})
        for lines in (upper, lower)
    ]
    cells = pl.concat(numbered, how="diagonal", rechunk=True)
    return Lines(cells, np.r_[upper.rows, lower.rows], np.r_[upper.widths, lower.widths])


def _sums(cells: pl.DataFrame, separator: str) -> FloatArray:
    """The columns' sums over plainly written numbers, by which a row of totals is known."""
    text = pl.all() if separator == "," else pl.all().str.replace(",", ".", literal=True)
    numbers = text.cast(pl.Float64, strict=False)
    return np.array(cells.select(numbers.filter(numbers.is_finite()).sum()).row(0))


def _only(frame: pl.DataFrame, columns: list[str], name: str, notes: list[str]) -> pl.DataFrame:
    """Keep to the first chunk's columns. Only those without a name can come and go."""
    if frame.columns == columns:
        return frame
    for column in sorted(set(frame.columns) - set(columns)):
        note = f"{name}: left out {quoted(column)}, which is empty at the top. Name it to use it."
        if note not in notes:
            notes.append(note)
    blank = pl.Series([None] * frame.height, dtype=pl.String)
    return pl.DataFrame({column: frame.get_column(column, default=blank) for column in columns})
