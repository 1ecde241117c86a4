"""Read true and false."""

import polars as pl

from fewlabels._core.arrays import FloatArray

_TRUTHS = {"true": 1.0, "false": 0.0}


def read_booleans(cells: pl.Series, digits_too: bool = False) -> FloatArray:
    words = _TRUTHS | ({"1": 1.0, "0": 0.0} if digits_too else {})
    lower = cells.str.to_lowercase()
    return lower.replace_strict(words, default=None, return_dtype=pl.Float64).to_numpy()
