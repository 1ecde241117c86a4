"""Read JSON Lines: an object on each line, whose keys name the columns.

Single values become text, to be typed as a CSV file's cells are. So a column's kind does not
depend on which lines come first, and a number keeps the digits that it was written with. Only
strings that would pass for numbers are marked as categories.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from fewlabels._core.errors import InputError, quoted
from fewlabels._tables.formats.bytestream import Block, ByteStream, line_blocks
from fewlabels._tables.formats.header import check_size, too_long
from fewlabels._tables.numbers import is_missing, read_numbers
from fewlabels._tables.source import MAX_CELL_LENGTH, Reading, Source
from fewlabels._tables.text import as_text

_START = re.compile(rb'\s*(?:\[\s*)?\{\s*(?:"[^\n]*"\s*:|\})')
_MARKS = b"\0\xef\xbb\xbf\xfe\xff"
_VECTOR = pl.List(pl.Float64)


class _Number(str):
    """A number as it was written."""


_DECODER = json.JSONDecoder(parse_float=_Number, parse_int=_Number, parse_constant=_Number)


def is_json(head: bytes) -> bool:
    """Whether a text in any Unicode encoding starts with an object, or with a list of them."""
    return bool(_START.match(head.translate(None, _MARKS)))


def json_chunks(stream: ByteStream, reading: Reading, block_bytes: int | None) -> Iterator[Source]:
    """The first block settles the columns. A list of numbers is a ``List(Float64)`` cell."""
    notes: list[str] = []
    schema: dict[str, pl.DataType] = {}
    for block in line_blocks(stream, reading.encoding, notes, block_bytes):
        records = _records(block, stream.name)
        if not records:
            continue
        keys = dict.fromkeys(key for record in records.values() for key in record)
        check_size(stream.name, len(records), len(keys))
        schema = schema or {key: _type([r.get(key) for r in records.values()]) for key in keys}
        for key in (key for key in keys if key not in schema):
            note = f"{stream.name}: left out {quoted(key)}, which no line near the top has."
            notes += [] if note in notes else [note]
        columns = [_column(records, *each, stream.name) for each in schema.items()]
        lines = np.array(list(records))
        yield Source(stream.name, pl.DataFrame(columns), lines, reading=reading, notes=notes)
    if not schema:
        raise InputError(f"{stream.name} is empty. Give an object with values on each line.")


def _records(block: Block, name: str) -> dict[int, dict[str, Any]]:
    """The objects that hold anything, by line."""
    records = {}
    for line, text in enumerate(block.data.decode().split("\n"), block.first_line):
        try:
            record = _DECODER.decode(text) if text.strip() else {}
            if not isinstance(record, dict):
                raise ValueError
            if "\\ud" in text.lower():  # Half of a surrogate pair is no character.
                json.dumps(record, ensure_ascii=False).encode()
            if record := _flat(record):
                records[line] = record
        except (ValueError, RecursionError):
            raise InputError(
                f"{name}, line {line}: {quoted(text.strip())} is not one whole JSON object. "
                'Write each row as an object on a line of its own (JSON Lines): {"temp": 20}.'
            ) from None
    return records


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Give the values of an inner object names such as ``size.width``."""
    if not prefix and dict not in map(type, record.values()):
        return record
    flat: dict[str, Any] = {}
    for key, value in record.items():
        flat |= _flat(value, f"{prefix}{key}.") if type(value) is dict else {prefix + key: value}
    return flat


def _is_vector(cell: Any) -> bool:
    return type(cell) is list and set(map(type, cell)) <= {_Number, type(None)}


def _type(cells: list[Any]) -> pl.DataType:
    filled = [cell for cell in cells if cell is not None]
    if any(filled) and all(map(_is_vector, filled)):
        return _VECTOR
    if {*map(type, filled)} != {str}:
        return pl.String()
    texts = as_text(pl.Series(filled))
    texts = texts.filter(~is_missing(texts))
    readable = read_numbers(texts).readable
    # Exact decimals, such as prices, are written as strings because JSON's numbers may be rounded.
    are_decimals = readable.all() and texts.str.contains(r"[.,]").any()
    return (
        pl.Categorical()
        if 2 * readable.sum() >= len(texts) > 0 and not are_decimals
        else pl.String()
    )


def _column(
    records: dict[int, dict[str, Any]], key: str, dtype: pl.DataType, name: str
) -> pl.Series:
    cells = [record.get(key) for record in records.values()]
    title = key or "unnamed column"
    if dtype == _VECTOR:
        for line, cell in zip(records, cells, strict=True):
            if cell is not None and not _is_vector(cell):
                raise InputError(
                    f"{name}, line {line}: {quoted(key)} is not a list of numbers, as it is on "
                    "the first lines. Give such a list, or null."
                )
        return pl.Series(title, [cell and [x and float(x) for x in cell] for cell in cells], dtype)
    texts = [cell if cell is None or isinstance(cell, str) else _text(cell) for cell in cells]
    column = pl.Series(texts, dtype=pl.String).str.strip_chars().replace("", None)
    if len(long := (column.str.len_chars() > MAX_CELL_LENGTH).arg_true()):
        raise too_long(name, list(records)[long[0]], f"{len(column[long[0]]):,}")
    return column.cast(dtype).rename(title)


def _text(cell: Any) -> str:
    return json.dumps(cell, ensure_ascii=False)
