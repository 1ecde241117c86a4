"""Settle at once the columns of text that hold nothing but numbers, with no doubt to note.

The others are then examined one by one, which would take seconds for a spectrum's thousand.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from fewlabels._core.arrays import BoolArray
from fewlabels._tables.inference.guessing import LEADING_ZERO
from fewlabels._tables.parsing.ambiguity import decimal_mark, has_comma
from fewlabels._tables.parsing.batching import across, end_to_end
from fewlabels._tables.parsing.blanks import blanked
from fewlabels._tables.parsing.numbers import cast_numbers, read_numbers
from fewlabels._tables.pieces import Pieces
from fewlabels._tables.source import DecimalMark, Source
from fewlabels._tables.table import Kind

_FIRST_ROWS = 20


def clear_numbers(table: Pieces, stated: Mapping[str, Kind | None]) -> dict[str, DecimalMark]:
    """Those columns by name, each with its decimal mark."""
    head, schema = table.head, table.head.frame.schema
    names = [n for n, kind in stated.items() if kind in (None, "number") and schema[n] == pl.String]
    if names:
        # Most columns of words show in their first rows.
        first = _signs(replace(head, frame=head.frame[names]).take(slice(_FIRST_ROWS)))
        names = [name for name, is_odd in zip(names, first[:, 0], strict=True) if not is_odd]
    if not names:
        return {}
    signs = table.summarise(names, _signs, operator.or_).tolist()
    marks = {name: _mark(head, *own) for name, own in zip(names, signs, strict=True)}
    return {name: mark for name, mark in marks.items() if mark}


def cast_plain_numbers(frame: pl.DataFrame, marks: Mapping[str, DecimalMark]) -> pl.DataFrame:
    """Where the decimal marks are known, one cast reads most of these columns."""
    plain: dict[str, pl.Series] = {}
    for mark in set(marks.values()):
        texts = [c for c in frame if marks.get(c.name) == mark and c.dtype == pl.String]
        pairs = zip(texts, across(partial(_cast, mark), texts), strict=True)
        plain |= {new.name: new for old, new in pairs if new.null_count() == old.null_count()}
    return pl.DataFrame([plain.get(column.name, column) for column in frame]) if plain else frame


def _cast(mark: DecimalMark, cells: pl.Series) -> pl.Series:
    return cast_numbers(cells, mark).fill_nan(None)


def _signs(source: Source) -> BoolArray:
    """For each column, whether any cell is of each sort that ``_mark`` takes."""
    found = []
    for some, cells in end_to_end(blanked(source).frame.get_columns()):
        numbers, is_filled = read_numbers(cells), cells.is_not_null().to_numpy()
        special = cells.str.ends_with("%") | cells.str.contains(LEADING_ZERO)
        ambiguous = numbers.ambiguous
        with_comma = ambiguous & has_comma(cells) if ambiguous.any() else ambiguous
        sorts = [
            is_filled & (~numbers.readable | special.fill_null(False).to_numpy()),
            is_filled,
            numbers.only("."),
            numbers.only(","),
            ambiguous & ~with_comma,
            with_comma,
        ]
        found.append(np.reshape(sorts, (len(sorts), len(some), len(some[0]))).any(axis=2).T)
    return np.concatenate(found)


def _mark(
    head: Source,
    is_odd: bool,
    is_filled: bool,
    shows_point: bool,
    shows_comma: bool,
    doubtful_point: bool,
    doubtful_comma: bool,
) -> DecimalMark | None:
    """As ``settle_mark`` chooses it, where that has nothing to say."""
    if is_odd or not is_filled or (shows_point and shows_comma):
        return None
    shown: DecimalMark | None = "," if shows_comma else "." if shows_point else None
    if not doubtful_point and not doubtful_comma:
        return shown or "."
    if mark := head.reading.decimal or shown:
        return mark
    mark = decimal_mark(head) or head.defaults.decimal or (None if head.separator == ";" else ".")
    return None if (doubtful_comma if mark == "." else doubtful_point) else mark
