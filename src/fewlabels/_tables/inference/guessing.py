"""Tell from a column's text whether it holds numbers, booleans or dates."""

import numpy as np
import polars as pl

from fewlabels._core.arrays import BoolArray
from fewlabels._core.errors import listed, quoted
from fewlabels._tables.parsing.dates import read_dates
from fewlabels._tables.parsing.numbers import is_missing, read_numbers
from fewlabels._tables.parsing.text import read_booleans
from fewlabels._tables.parsing.times import are_times, read_times
from fewlabels._tables.table import Kind

GUESS_CELLS = 1000

# Leading zeros mark codes, such as postcodes and sample numbers.
LEADING_ZERO = "^0[0-9]+$"

# A few numbers among other text, as in "1", "2", "3+", are categories and no mistake.
_FEW_NUMBERS = 10

# Digits with letters or in parts, such as 100B, A7 or 12-3.
_CODE = r"^[\w#/-]*(?:[0-9][\w/-]*\p{L}|\p{L}[\w/-]*[0-9]|[0-9][/-][0-9])[\w/-]*$"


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
