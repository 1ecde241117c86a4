"""Type a table that comes in pieces just as if it were whole.

Every choice and every error of the whole-file reader turns on the first cell of some sort,
such as the first that only a decimal comma explains. A pass collects those cells, and that
same reader is then shown them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import polars as pl

from fewlabels._core.arrays import BoolArray
from fewlabels._core.passes import Part
from fewlabels._tables.ambiguity import decimal_mark, has_comma
from fewlabels._tables.column_types import (
    GUESS_CELLS,
    LEADING_ZERO,
    TOP_ROWS,
    BadCell,
    blanks_note,
    clear_numbers,
    codes_note,
    guess_kind,
    likely_kind,
    needs_parsing,
    own_kind,
    read_values,
    refuse_cells,
    spread,
    typed_table,
)
from fewlabels._tables.dates import read_dates, read_times
from fewlabels._tables.matrices import named_as, numeric_table
from fewlabels._tables.numbers import is_missing, read_numbers
from fewlabels._tables.pieces import Piece, Pieces
from fewlabels._tables.source import Reading, Source
from fewlabels._tables.table import Kind, Table, check_values, guarded
from fewlabels._tables.text import as_text, blanked, read_booleans
from fewlabels._tables.vectors import with_entries

T = TypeVar("T")

# Enough unreadable words to see whether any recurs.
_WORDS = 1000


def typed_parts(
    table: Pieces, wanted: Mapping[str, Kind | None], order: list[str] | None = None
) -> list[Part[Table]]:
    """Make any passes that its text needs. The arguments are those of ``as_table``."""
    head, renamed = table.head, named_as(table.head, order, table.has_names)
    wanted = with_entries(renamed, wanted)
    own_names = dict(zip(renamed.frame.columns, head.frame.columns, strict=True))
    names = {name: own_names[renamed.column(name)] for name in wanted}
    own = {name: own_kind(head, head.frame[column]) for name, column in names.items()}
    kinds = {name: stated or own[name] for name, stated in wanted.items()}

    is_plain = all(dtype.is_numeric() for dtype in head.frame.dtypes) and not head.reading.blank
    if not table.has_names and is_plain and set(kinds.values()) == {"number"}:
        places = {name: int(column.removeprefix("x")) for name, column in names.items()}
        return table.parts_by(partial(_typed_array, head.name, places))
    doubtful = {names[name]: kind for name, kind in kinds.items() if needs_parsing(own[name], kind)}
    marks = clear_numbers(table, doubtful)
    found, readings = survey(table, {n: kind for n, kind in doubtful.items() if n not in marks})
    found |= dict.fromkeys(marks, "number")
    readings |= {name: Reading(decimal=mark) for name, mark in marks.items()}
    kinds = {name: found.get(names[name], kind) for name, kind in kinds.items()}
    settled = {name: readings[column] for name, column in names.items() if column in readings}
    columns = list(dict.fromkeys(names.values()))
    return table.parts(columns, partial(_typed_piece, names, kinds, settled))


def _typed_piece(
    names: dict[str, str], kinds: dict[str, Kind | None], settled: dict[str, Reading], piece: Source
) -> Table:
    """Type one piece. ``names`` gives the table's own name for each column that is wanted."""
    piece = blanked(piece)
    frame = pl.DataFrame({name: piece.frame[column] for name, column in names.items()})
    return typed_table(replace(piece, frame=frame), kinds, settled)


def _typed_array(
    name: str, places: dict[str, int], piece: Piece, offset: int, *remote: Any
) -> Table:
    matrix, _ = piece.read([], *remote)
    is_all = (wanted := list(places.values())) == list(range(matrix.shape[1]))
    table = numeric_table(matrix if is_all else matrix[:, wanted], list(places))
    check_values(table, lambda row, key: f"{name}, position {offset + row}, column {places[key]}")
    return table


@dataclass(frozen=True, eq=False)
class _Sample:
    """Evenly spread cells, out of ``count`` filled ones."""

    cells: pl.Series
    count: int

    def merged(self, other: _Sample) -> _Sample:
        count = self.count + other.count
        ours = round(GUESS_CELLS * self.count / max(count, GUESS_CELLS))
        cells = [spread(self.cells, ours), spread(other.cells, GUESS_CELLS - ours)]
        return _Sample(pl.concat(cells), count)


@dataclass(frozen=True, eq=False)
class _Evidence:
    """A column's telling cells, and those that are words for a blank."""

    kind: Kind
    cells: Source
    n_missing: int
    missing: list[str]

    @classmethod
    def of(cls, kind: Kind, source: Source) -> _Evidence:
        cells = source.frame.to_series()
        sorts, readable = _sorts(kind, cells)
        unread = np.flatnonzero(~readable & cells.is_not_null().to_numpy())
        says_blank = is_missing(cells[unread]) if len(unread) else readable[:0]
        missing, words = unread[says_blank], unread[~says_blank][:_WORDS]
        firsts = [np.flatnonzero(sort)[:1] for sort in sorts]
        telling = np.concatenate([np.flatnonzero(source.positions < TOP_ROWS), words, *firsts])
        spellings = cells[missing].unique(maintain_order=True).to_list() if len(missing) else []
        return cls(kind, source.take(np.unique(telling)), len(missing), spellings)

    def merged(self, other: _Evidence) -> _Evidence:
        cells = self.cells.stacked_on(other.cells)
        if len(cells.positions) > 2 * _WORDS:
            cells = _Evidence.of(self.kind, cells).cells
        missing = list(dict.fromkeys(self.missing + other.missing))
        return _Evidence(self.kind, cells, self.n_missing + other.n_missing, missing)


def survey(
    table: Pieces, stated: Mapping[str, Kind | None]
) -> tuple[dict[str, Kind], dict[str, Reading]]:
    """Each column's kind and, unless that is text, how to read it. Notes go to the head's."""
    samples = {}
    if unknown := [name for name, kind in stated.items() if kind is None]:
        samples = table.summarise(unknown, _samples, partial(_by_column, _Sample.merged))
    kinds = {name: kind or likely_kind(samples[name].cells) for name, kind in stated.items()}
    if not (doubtful := {name: kind for name, kind in kinds.items() if kind != "text"}):
        return kinds, {}

    head, readings = table.head, {}
    bad: list[BadCell] = []
    defaults = replace(head.defaults, decimal=decimal_mark(head) or head.defaults.decimal)
    gather, merge = partial(_evidence, doubtful), partial(_by_column, _Evidence.merged)
    for name, evidence in table.summarise(list(doubtful), gather, merge).items():
        cells = evidence.cells.frame.to_series()
        cells = cells.set(pl.Series(is_missing(cells)), None)
        if name in samples:
            kinds[name] = guess_kind(cells.drop_nulls(), samples[name].cells)
        if kinds[name] != "text":
            source = replace(evidence.cells, notes=head.notes, defaults=defaults)
            readings[name] = read_values(source, cells, kinds[name], name in samples, bad)[1]
            if evidence.n_missing:
                head.note(name, blanks_note(head, name, evidence.n_missing, evidence.missing))
        else:
            head.note(name, *codes_note(head.name, name, samples[name].cells))
    refuse_cells(head, bad)
    return kinds, readings


def _samples(source: Source) -> dict[str, _Sample]:
    samples = {}
    for column in blanked(source).frame:
        cells = guarded(column).drop_nulls()
        some = as_text(spread(cells))
        if is_missing(some).any():
            cells = as_text(cells)
            cells = cells.filter(~is_missing(cells))
            some = spread(cells)
        samples[column.name] = _Sample(some, len(cells))
    return samples


def _evidence(kinds: Mapping[str, Kind], source: Source) -> dict[str, _Evidence]:
    source = blanked(source)
    return {
        name: _Evidence.of(kind, replace(source, frame=as_text(source.frame[name]).to_frame()))
        for name, kind in kinds.items()
    }


def _by_column(
    merge: Callable[[T, T], T], first: dict[str, T], second: dict[str, T]
) -> dict[str, T]:
    return {name: merge(ours, second[name]) for name, ours in first.items()}


def _sorts(kind: Kind, cells: pl.Series) -> tuple[list[BoolArray], BoolArray]:
    """Mark the sorts of cell whose first decides something, and the readable cells."""
    if kind == "boolean":
        readable = ~np.isnan(read_booleans(cells, digits_too=True))
        return [readable & np.isnan(read_booleans(cells))], readable
    if kind == "date":
        dates = read_dates(cells)
        return [dates.only("dmy"), dates.only("mdy"), dates.ambiguous], dates.readable
    numbers = read_numbers(cells)
    whole = numbers.under["."] == numbers.under[","]
    percent = cells.str.ends_with("%").fill_null(False).to_numpy()
    sorts = [
        numbers.only("."),
        numbers.only(","),
        percent,
        ~percent & (abs(numbers.values(".")) > 1),
    ]
    sorts.append(_among(whole, cells, lambda some: some.str.contains(LEADING_ZERO).to_numpy()))
    with_comma = _among(ambiguous := numbers.ambiguous, cells, has_comma)
    others = ~numbers.readable & cells.is_not_null().to_numpy()
    times = _among(others, cells, lambda some: ~np.isnan(read_times(some)))
    sorts += [numbers.readable, times, with_comma, ambiguous & ~with_comma]
    return sorts, numbers.readable | times


def _among(
    marked: BoolArray, cells: pl.Series, test: Callable[[pl.Series], BoolArray]
) -> BoolArray:
    """Put only the marked cells to the test, since a search of text is slow."""
    found = np.zeros(len(cells), dtype=bool)
    if marked.any():
        found[marked] = test(cells.filter(marked))
    return found
