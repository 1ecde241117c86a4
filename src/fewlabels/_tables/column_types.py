"""Infer each column's kind from its type or its cells, and convert the cells.

Columns of plain numbers are cast together. Only the others are examined one by one, which
would take seconds for a spectrum's thousand.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from fewlabels._core.arrays import EPSILON, BoolArray, FloatArray
from fewlabels._core.errors import SCREENFUL, InputError, bad_cells, counted, listed, quoted
from fewlabels._tables.ambiguity import decimal_mark, has_comma, settle_mark, settle_order
from fewlabels._tables.dates import MICROSECONDS_PER_DAY, are_times, read_dates, read_times
from fewlabels._tables.numbers import cast_numbers, is_missing, read_numbers, unpadded
from fewlabels._tables.pieces import Pieces
from fewlabels._tables.source import DecimalMark, Reading, Source
from fewlabels._tables.table import Kind, Table, check_values, guarded, is_vector, unguarded
from fewlabels._tables.text import across, as_text, blanked, end_to_end, read_booleans
from fewlabels._tables.vectors import unpacked, with_entries

TOP_ROWS = 20

_EXPECTED = {"number": "a number", "date": "a date", "boolean": "true or false"}

GUESS_CELLS = 1000

# Leading zeros mark codes, such as postcodes and sample numbers.
LEADING_ZERO = "^0[0-9]+$"

# A few numbers among other text, as in "1", "2", "3+", are categories and no mistake.
_FEW_NUMBERS = 10

# Digits with letters or in parts, such as 100B, A7 or 12-3.
_CODE = r"^[\w#/-]*(?:[0-9][\w/-]*\p{L}|\p{L}[\w/-]*[0-9]|[0-9][/-][0-9])[\w/-]*$"

_FIRST_ROWS = 20


@dataclass(frozen=True)
class BadCell:
    """A cell that cannot be read, with its remedies."""

    position: int
    fault: str
    remedies: list[str]


def typed_table(
    source: Source, kinds: Mapping[str, Kind | None], settled: Mapping[str, Reading] | None = None
) -> Table:
    """Read the named columns as the given kinds. None leaves a kind to be worked out.

    ``settled`` says how to read the columns that a survey has already checked and noted.
    """
    found: dict[str, Kind] = {}
    texts = {}
    precision: list[float] = []
    bad: list[BadCell] = []
    kinds = with_entries(source, kinds)
    source = unpacked(blanked(source), kinds)
    # Filled a column at a time, so that the numbers are never held twice.
    numbers = np.empty((len(kinds), source.frame.height))
    if settled is None:
        marks = clear_numbers(Pieces.held(source), {source.column(n): k for n, k in kinds.items()})
    else:
        marks = {name: reading.decimal for name, reading in settled.items() if reading.decimal}
    frame = cast_plain_numbers(source.frame, marks)
    for name, stated in kinds.items():
        column = guarded(frame[source.column(name)])
        own, dtype = own_kind(source, column), column.dtype
        if needs_parsing(own, stated or own) or "text" in (own, stated):
            column = as_text(column)
        kind = found[name] = stated or own or kind_of_cells(column)
        if kind == "text":
            if not (stated or own):
                source.note(name, *codes_note(source.name, name, spread(column.drop_nulls())))
            is_workbook = source.is_padded and own is None
            texts[name] = (unpadded(column) if is_workbook else column).str.normalize("NFC")
            continue
        values = numbers[len(precision)]
        if not needs_parsing(own, kind):
            # Chunk by chunk, since joining them first would be another copy.
            np.concatenate([_own_values(chunk) for chunk in column.get_chunks()], out=values)
        elif settled and name in settled:
            quiet = replace(source, reading=settled[name], notes=[])
            values[:] = read_values(quiet, column, kind, False, bad)[0]
        else:
            values[:] = read_values(source, column, kind, not stated, bad)[0]
        precision.append(float(np.finfo(np.float32).eps) if dtype == pl.Float32 else EPSILON)
    refuse_cells(source, bad)
    filled = numbers[: len(precision)].T
    table = Table(found, filled, np.array(precision), texts, folder=source.folder)
    check_values(table, source.place)
    return table


def own_kind(source: Source, column: pl.Series) -> Kind | None:
    """The kind that a column's type implies, or None where only the cells can tell."""
    dtype = column.dtype
    if dtype.is_numeric() or dtype in (pl.Duration, pl.Time) or is_vector(dtype):
        return "number"
    if dtype.is_nested():
        raise InputError(
            f"{source.name}, column {quoted(column.name)}: its cells are not plain values. "
            "Split it into plain columns, or leave it out with --ignore."
        )
    if dtype == pl.Boolean:
        return "boolean"
    if dtype in (pl.Date, pl.Datetime):
        return "date"
    return "text" if dtype in (pl.Categorical, pl.Enum) else None


def needs_parsing(own: Kind | None, kind: Kind | None) -> bool:
    """Whether a column whose type gives it the kind ``own`` must be read from its text."""
    return not kind or (kind not in (own, "text") and (own, kind) != ("boolean", "number"))


def _own_values(column: pl.Series) -> FloatArray:
    if column.dtype in (pl.Date, pl.Datetime):
        return column.dt.epoch("us").to_numpy() / MICROSECONDS_PER_DAY
    if column.dtype in (pl.Duration, pl.Time):
        return column.cast(pl.Duration("us")).dt.total_microseconds().to_numpy() / 1e6
    return (column if column.dtype.is_float() else column.cast(pl.Float64)).to_numpy()


def read_values(
    source: Source, cells: pl.Series, kind: Kind, guessed: bool, bad: list[BadCell]
) -> tuple[FloatArray, Reading]:
    """The values of trimmed text, and how any doubt was settled. Faults are added to ``bad``."""
    expected, name = _EXPECTED[kind], unguarded(cells.name)
    if kind == "number":
        numbers = read_numbers(cells)
        mark = settle_mark(source, cells, numbers)
        values, reading = numbers.values(mark), Reading(decimal=mark)
        if (n_numbers := numbers.readable.sum()) < len(cells) - cells.null_count():
            times = read_times(cells)
            if (~np.isnan(times)).sum() > n_numbers:
                values, expected = times, "a time"
                source.note(
                    name,
                    f"{source.name}, column {quoted(name)}: read as times, in seconds "
                    "(--text keeps them as categories).",
                )
    elif kind == "date":
        dates = read_dates(cells)
        order = settle_order(source, cells, dates)
        values, reading = dates.values(order), Reading(dates=order)
    else:
        values, reading = read_booleans(cells, digits_too=True), Reading()
    unread = np.isnan(values) & cells.is_not_null().to_numpy()
    if unread.any():
        wrong = np.flatnonzero(unread & ~is_missing(cells))[: SCREENFUL + 1].tolist()
        bad += [_unreadable(source, cells, row, expected, guessed) for row in wrong]
        words = cells.filter(unread).unique(maintain_order=True)
        source.note(name, blanks_note(source, name, int(unread.sum()), words))
    return values, reading


def blanks_note(source: Source, column: str, count: int, words: Iterable[str]) -> str:
    return (
        f"{source.name}, column {quoted(column)}: {counted(count, 'cell')} saying "
        f"{listed(words, most=3)} taken as blank."
    )


def refuse_cells(source: Source, bad: list[BadCell]) -> None:
    if shown := sorted(bad, key=lambda cell: cell.position)[: SCREENFUL + 1]:
        remedies = dict.fromkeys(remedy for cell in shown for remedy in cell.remedies)
        raise bad_cells(source.name, [cell.fault for cell in shown], " ".join(remedies))


def _unreadable(
    source: Source, cells: pl.Series, row: int, expected: str, guessed: bool
) -> BadCell:
    remedies = ["Correct the cell or leave it empty."]
    if expected == _EXPECTED["date"] and read_numbers(cells[row : row + 1]).readable.all():
        remedies = ["Format the column as dates, and save again."]
    if source.is_file:
        remedies.append("If it stands for a missing value, declare it with --blank.")
    if guessed and source.is_file:
        remedies.append(
            "If the column holds categories or codes, name it with --text; --id or --ignore "
            "leaves it out."
        )
    elif guessed:
        remedies.append("If the column holds categories or codes, give it a categorical type.")
    if source.is_file and source.positions[row] < TOP_ROWS:
        remedies.append("If the row holds units, delete it; if column names, give --header-row.")
    others = "most of the column is" if guessed else "it has to be"
    fault = f"{source.place(row, cells.name)}: {quoted(cells[row])} is not {expected}, but {others}"
    return BadCell(int(source.positions[row]), fault, remedies)


@dataclass
class ColumnTypes:
    """The columns to read, and what is known of them so far.

    Attributes
    ----------
    kinds
        None stands until the first chunk in which the column has a filled cell.
    defaults
        The decimal mark and the order of dates, once some cell has shown them.
    """

    kinds: dict[str, Kind | None]
    defaults: Reading = field(default_factory=Reading)

    def table(self, source: Source) -> Table:
        """Type the next chunk. Its notes are added to the source's, once for each column."""
        own = replace(source, notes=[], defaults=self.defaults)
        if (
            self.defaults.decimal == "."
            and source.reading.decimal != ","
            and source.separator != ";"
        ):
            names = [source.column(name) for name, kind in self.kinds.items() if kind == "number"]
            own = replace(own, frame=cast_plain_numbers(source.frame, dict.fromkeys(names, ".")))
        table = typed_table(own, self.kinds)
        for name, kind in table.kinds.items():
            if kind != "text" or table.texts[name].null_count() < len(table):
                self.kinds[name] = kind
        said = {source.subjects.get(note, note) for note in source.notes}
        source.notes.extend(n for n in own.notes if source.subjects.get(n, n) not in said)
        if not self.defaults.decimal:
            self.defaults = replace(self.defaults, decimal=decimal_mark(source))
        if not self.defaults.dates:
            self._learn_date_order(source)
        return table

    def _learn_date_order(self, source: Source) -> None:
        columns = (source.frame[source.column(n)] for n, k in self.kinds.items() if k == "date")
        shown = [read_dates(as_text(c)).shown for c in columns if c.dtype == pl.String]
        orders = {source.reading.dates} if source.reading.dates else set().union(*shown)
        if len(orders) == 1:
            self.defaults = replace(self.defaults, dates=orders.pop())


def kind_of_cells(cells: pl.Series) -> Kind:
    cells = cells.drop_nulls()
    some = spread(cells)
    if is_missing(some).any() or some.n_unique() <= _FEW_NUMBERS:
        cells = cells.filter(~is_missing(cells))
        some = spread(cells)
    return guess_kind(cells, some)


def likely_kind(some: pl.Series) -> Kind:
    """What a sample suggests. The other cells can only turn that into text."""
    if not len(some):
        return "text"
    if not np.isnan(read_booleans(some)).any():
        return "boolean"
    if read_numbers(some).readable.mean() >= 0.5 or are_times(some):
        return "number"
    return "date" if read_dates(some).readable.mean() >= 0.5 else "text"


def guess_kind(cells: pl.Series, some: pl.Series) -> Kind:
    """The kind of filled cells, of which ``some`` is an even sample."""
    kind = likely_kind(some)
    if kind == "boolean" and np.isnan(read_booleans(cells)).any():
        return "text"
    if kind != "number":
        return kind
    if not some.str.contains("[.,]").any() and cells.str.contains(LEADING_ZERO).any():
        return "text"
    distinct = some.unique()
    if (readable := _is_amount(distinct, as_times := are_times(some))).sum() > _FEW_NUMBERS:
        return "number" if readable.all() or not _are_codes(some) else "text"
    distinct = cells.unique()
    words = distinct.filter(~_is_amount(distinct, as_times))
    # A word that comes once is a slip, and one that recurs is a category.
    return "text" if cells.is_in(words.to_list()).sum() > len(words) else "number"


def _is_amount(cells: pl.Series, as_times: bool) -> BoolArray:
    return ~np.isnan(read_times(cells)) if as_times else read_numbers(cells).readable


def _are_codes(some: pl.Series) -> bool:
    """Lots such as 100B, 101 and 102 repeat, and those with a letter as often as the others."""
    is_whole = some.str.contains("^[0-9]+$")
    numbers, words = some.filter(is_whole), some.filter(~is_whole)
    if not len(numbers) or not words.str.contains(_CODE).all():
        return False
    usual, theirs = (len(cells) / cells.n_unique() for cells in (numbers, words))
    return usual >= 2 and theirs >= max(2, usual / 2)


def codes_note(table: str, column: str, some: pl.Series) -> list[str]:
    """Say why a column that is mostly numbers was taken for text, given a sample of it."""
    some = some.filter(~is_missing(some))
    readable = read_numbers(some).readable
    if readable.all() or readable.mean() < 0.5:
        return []
    words = listed(some.filter(~readable).unique(maintain_order=True), most=3)
    return [
        f"{table}, column {quoted(column)}: read as categories, since it has {words} among its "
        "numbers. If it holds amounts, correct those cells or declare them with --blank."
    ]


def spread(cells: pl.Series, count: int = GUESS_CELLS) -> pl.Series:
    return cells.gather(np.linspace(0, len(cells) - 1, min(len(cells), count)).astype(int))


def clear_numbers(table: Pieces, stated: Mapping[str, Kind | None]) -> dict[str, DecimalMark]:
    """The text columns that hold only numbers with no doubt to note, with their decimal marks."""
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
    """Cast at once the columns that are plain numbers under these decimal marks."""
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
    """The decimal mark that ``settle_mark`` would choose, if it would have nothing to note."""
    if is_odd or not is_filled or (shows_point and shows_comma):
        return None
    shown: DecimalMark | None = "," if shows_comma else "." if shows_point else None
    if not doubtful_point and not doubtful_comma:
        return shown or "."
    if mark := head.reading.decimal or shown:
        return mark
    mark = decimal_mark(head) or head.defaults.decimal or (None if head.separator == ";" else ".")
    return None if (doubtful_comma if mark == "." else doubtful_point) else mark
