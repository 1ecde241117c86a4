"""Parse dates, times of day and durations."""

from __future__ import annotations

import numpy as np
import polars as pl

from fewlabels._core.arrays import FloatArray
from fewlabels._tables.numbers import Parses
from fewlabels._tables.source import DateOrder

_NAME = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?"
    "|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = "(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_YEAR = "(?P<year>[0-9]{4}|[0-9]{2})"
_TIME = (
    r"(?:(?:t|,? )(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}(?:\.[0-9]+)?))?"
    r" ?(?P<half>am|pm)? ?(?:z|utc|gmt)?(?:(?P<zone>[+-][0-9]{2}):?(?P<zone_minute>[0-9]{2})?)?)?"
)
_CLEAR = (
    "(?P<year>[0-9]{4})[-/.](?P<month>[0-9]{1,2})[-/.](?P<day>[0-9]{1,2})",
    rf"{_WEEKDAY}{_DAY}\.?[-/ ]?(?P<month>{_NAME})\.?,?[-/ ]?{_YEAR}",
    rf"{_WEEKDAY}(?P<month>{_NAME})\.?[-/ ]{_DAY},?[-/ ]{_YEAR}",
)
_DAY_FIRST = f"(?P<day>[0-9]{{1,2}})[-/.](?P<month>[0-9]{{1,2}})[-/.]{_YEAR}"
_MONTH_FIRST = f"(?P<month>[0-9]{{1,2}})[-/](?P<day>[0-9]{{1,2}})[-/]{_YEAR}"

MICROSECONDS_PER_DAY = 86_400_000_000

# Two-digit years from here on are 19xx, as in spreadsheet programs.
_PIVOT_YEAR = 30

_FEW_CELLS = 2000


Dates = Parses[DateOrder]

_SECONDS = r"(?P<second>[0-5][0-9](?:[.,][0-9]+)?)"
_CLOCK = (
    r"^(?:(?P<days>[+-]?[0-9]+) days?,? \+?|(?P<minus>-))?"
    rf"(?P<hour>[0-9]+):(?P<minute>[0-5][0-9])(?::{_SECONDS})?(?: ?(?P<half>[ap])\.?m\.?)?$"
)
_ISO = (
    r"^(?P<minus>-)?p(?:(?P<days>[0-9]+)d)?t(?:(?P<hour>[0-9]+)h)?(?:(?P<minute>[0-9]+)m)?"
    r"(?:(?P<second>[0-9]+(?:\.[0-9]+)?)s)?$"
)


def read_dates(cells: pl.Series) -> Dates:
    """Read trimmed text cells. Times with a zone become UTC.

    >>> read_dates(pl.Series(["1970-01-03T12:00", "2 Jan 1970", "01/02/70"])).values("dmy")
    array([ 2.5,  1. , 31. ])
    """
    if len(cells) > _FEW_CELLS and 2 * len(distinct := cells.unique().drop_nulls()) < len(cells):
        # Long columns repeat their dates. The last place stands for a blank.
        places = cells.replace_strict(distinct, pl.Series(np.arange(len(distinct))), default=-1)
        under = read_dates(distinct).under.items()
        return Parses({order: np.append(days, np.nan)[places.to_numpy()] for order, days in under})
    cells = cells.str.to_lowercase().str.replace_all(r"\s+", " ")
    clear = np.full(len(cells), np.nan)
    for pattern in _CLEAR:
        clear = np.fmin(clear, _days(cells, pattern))
    day_first, month_first = _days(cells, _DAY_FIRST), _days(cells, _MONTH_FIRST)
    return Parses({"dmy": np.fmin(clear, day_first), "mdy": np.fmin(clear, month_first)})


def _days(cells: pl.Series, pattern: str) -> FloatArray:
    """Polars reads the date, once the pattern has found its parts among people's spellings."""
    pattern = f"^{pattern}{_TIME}$"
    if not cells.str.contains(pattern).any():
        return np.full(len(cells), np.nan)

    def number(part: str) -> pl.Expr:
        return pl.col(part).cast(pl.Float64).fill_null(0)

    year = pl.col("year").cast(pl.Int64)
    century = pl.when(year >= 100).then(0).when(year >= _PIVOT_YEAR).then(1900).otherwise(2000)
    date = pl.format("{}-{}-{}", year + century, pl.col("month").str.head(3), "day")
    date = date.str.to_date("%Y-%b-%d" if _NAME in pattern else "%Y-%m-%d", strict=False)
    # Polars would refuse 24:00, and cut a fraction of a microsecond where this rounds it.
    afternoon = 12 * (pl.col("half") == "pm").cast(pl.Int64)
    hour = (number("hour") % 12 + afternoon).fill_null(number("hour"))
    sign = pl.when(pl.col("zone").str.starts_with("-")).then(-1).otherwise(1)
    minutes = (hour - number("zone")) * 60 + number("minute") - sign * number("zone_minute")
    # Whole microseconds give the same days, to the last bit, as a typed date column does.
    microseconds = ((minutes * 60 + number("second")) * 1e6).round().cast(pl.Int64)
    instant = date.cast(pl.Int64) * MICROSECONDS_PER_DAY + microseconds
    parts = cells.str.extract_groups(pattern).struct.unnest()
    return parts.select(instant).to_series().to_numpy() / MICROSECONDS_PER_DAY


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
