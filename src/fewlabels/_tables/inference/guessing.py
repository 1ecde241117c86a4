"""Tell from a column's text whether it holds numbers, booleans or dates."""

import numpy as np
import polars as pl

from fewlabels._tables.parsing.dates import read_dates
from fewlabels._tables.parsing.numbers import is_missing, read_numbers
from fewlabels._tables.parsing.text import read_booleans
from fewlabels._tables.table import Kind

GUESS_CELLS = 1000

# Leading zeros mark codes, such as postcodes and sample numbers.
LEADING_ZERO = "^0[0-9]+$"

# A few numbers among other text, as in "1", "2", "3+", are categories and no mistake.
_FEW_NUMBERS = 10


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
    if read_numbers(some).readable.mean() >= 0.5:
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
    if read_numbers(distinct).readable.sum() > _FEW_NUMBERS:
        return "number"
    distinct = cells.unique()
    words = distinct.filter(~read_numbers(distinct).readable)
    # A word that comes once is a slip, and one that recurs is a category.
    return "text" if cells.is_in(words.to_list()).sum() > len(words) else "number"


def spread(cells: pl.Series, count: int = GUESS_CELLS) -> pl.Series:
    return cells.gather(np.linspace(0, len(cells) - 1, min(len(cells), count)).astype(int))
