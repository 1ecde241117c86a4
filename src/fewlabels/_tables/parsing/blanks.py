"""Empty the cells that hold a code for a missing value, such as -999."""

from dataclasses import replace

import numpy as np
import polars as pl

from fewlabels._tables.parsing.numbers import read_numbers
from fewlabels._tables.parsing.text import as_text
from fewlabels._tables.source import Source


def blanked(source: Source) -> Source:
    """The source without the codes that its reading declares. IDs are never put through this."""
    if not source.reading.blank:
        return source
    codes = declared_codes(source)
    columns = {c.name: _without(c.rename(""), list(codes[c.name])) for c in source.frame}
    return replace(source, frame=pl.DataFrame(columns), reading=replace(source.reading, blank=()))


def declared_codes(source: Source) -> dict[str, tuple[str, ...]]:
    options = (option.rpartition("=") for option in source.reading.blank)
    stated = dict.fromkeys((name and source.find(name), code.strip()) for name, _, code in options)
    return {n: tuple(code for at, code in stated if at in ("", n)) for n in source.frame.columns}


def _without(column: pl.Series, codes: list[str]) -> pl.Series:
    """A number matches however it is written, and other text only as it is.

    >>> _without(pl.Series(["-200,0", "nd", "ND", "5"]), ["-200", "nd"]).to_list()
    [None, None, 'ND', '5']
    """
    if not codes or column.dtype.is_nested():
        return column
    numbers = read_numbers(pl.Series(codes)).values(".")
    if column.dtype.is_numeric():
        values = column.cast(pl.Float32 if column.dtype == pl.Float32 else pl.Float64).to_numpy()
        with np.errstate(over="ignore"):
            coded = np.isin(values, numbers.astype(values.dtype))
    else:
        read = read_numbers(texts := as_text(column))
        coded = texts.is_in(codes).fill_null(False).to_numpy()
        coded = coded | (np.isin(read.values("."), numbers) & ~read.ambiguous)
    return pl.select(pl.when(~pl.Series(coded)).then(column)).to_series() if coded.any() else column
