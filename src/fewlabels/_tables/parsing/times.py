"""Read times of day and durations as seconds, which is what a frame's own types become."""

import numpy as np
import polars as pl

from fewlabels._core.arrays import FloatArray

_SECONDS = r"(?P<second>[0-5][0-9](?:[.,][0-9]+)?)"
_CLOCK = (
    r"^(?:(?P<days>[+-]?[0-9]+) days?,? \+?|(?P<minus>-))?"
    rf"(?P<hour>[0-9]+):(?P<minute>[0-5][0-9])(?::{_SECONDS})?(?: ?(?P<half>[ap])\.?m\.?)?$"
)
_ISO = (
    r"^(?P<minus>-)?p(?:(?P<days>[0-9]+)d)?t(?:(?P<hour>[0-9]+)h)?(?:(?P<minute>[0-9]+)m)?"
    r"(?:(?P<second>[0-9]+(?:\.[0-9]+)?)s)?$"
)


def read_times(cells: pl.Series) -> FloatArray:
    """Two parts are hours and minutes, as in spreadsheet programs.

    >>> read_times(pl.Series(["1:30", "12:00:05 AM", "1 day, 2:00:00", "PT2M", "7"])).tolist()
    [5400.0, 5.0, 93600.0, 120.0, nan]
    """
    if not cells.str.contains("[0-9]:[0-9]|^-?P[0-9D]*T[0-9]").any():
        return np.full(len(cells), np.nan)
    cells = cells.str.to_lowercase().str.replace_all(r"\s+", " ")
    return np.fmin(_seconds(cells, _CLOCK), _seconds(cells, _ISO))


def are_times(cells: pl.Series) -> bool:
    """Whether nearly all the cells are times, and not dilutions or mixtures: 1:20, 70:30."""
    times = cells.filter(~np.isnan(read_times(cells)))
    if len(times) < max(0.9 * len(cells), 1):
        return False
    if not times.str.contains("^[0-9]+:[0-9]+$").all():
        return True
    first, second = (times.str.split(":").list[at].cast(pl.Float64) for at in (0, 1))
    return not ((first == 1).all() or (first + second == 100).all())


def _seconds(cells: pl.Series, pattern: str) -> FloatArray:
    def number(part: str) -> pl.Expr:
        return pl.col(part).str.replace(",", ".").cast(pl.Float64).fill_null(0)

    parts, hour = cells.str.extract_groups(pattern).struct.unnest(), number("hour")
    if "half" in parts:
        hour = (hour % 12 + 12 * (pl.col("half") == "p").cast(pl.Int64)).fill_null(hour)
    sign = pl.when(pl.col("minus").is_null()).then(1).otherwise(-1)
    seconds = sign * (
        ((24 * number("days") + hour) * 60 + number("minute")) * 60 + number("second")
    )
    found = pl.any_horizontal(pl.col("hour", "minute", "second").is_not_null())
    return parts.select(pl.when(found).then(seconds)).to_series().to_numpy()
