"""The two Parquet types that polars does not read by itself."""

from __future__ import annotations

import base64
import io
import os
import re
from contextlib import suppress
from pathlib import Path

import polars as pl

from fewlabels._core.errors import InputError, quoted

_MOST_DIGITS = 38
_SWITCH = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
_ODD_OFFSET = r"[+-][0-9]{2}:?(?!00)[0-9]{2}"


def allow_odd_zones(source: Path | bytes) -> None:
    """Keep polars from panicking on a zone such as +05:30. The values are in UTC all the same."""
    stored = pl.read_parquet_metadata(_file(source)).get("ARROW:schema", "")
    # Strings in that schema have their length before them and NUL after.
    with suppress(ValueError):
        if re.search(f"\0{_ODD_OFFSET}\0".encode(), base64.b64decode(stored)):
            os.environ.setdefault(_SWITCH, "1")


def readable_type(dtype: pl.DataType) -> pl.DataType:
    """The type that a column is read as. Long whole numbers may be IDs, so they become text."""
    if isinstance(dtype, pl.Datetime) and re.fullmatch(_ODD_OFFSET, dtype.time_zone or ""):
        return pl.Datetime(dtype.time_unit, "UTC")
    if isinstance(dtype, pl.Decimal) and is_long_decimal(dtype):
        return pl.Float64() if dtype.scale else pl.String()
    return dtype


def is_long_decimal(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Decimal) and (dtype.precision or 0) > _MOST_DIGITS


def long_decimals(source: Path | bytes, name: str, column: str, rows: range) -> pl.Series:
    """Some rows of a decimal256 column, as text."""
    try:
        from pyarrow.parquet import ParquetFile  # type: ignore[import-untyped, unused-ignore]
    except ImportError:
        raise InputError(
            f"{name}, column {quoted(column)}: decimals of over {_MOST_DIGITS} digits (decimal256) "
            "need pyarrow. Install it with: pip install pyarrow"
        ) from None
    with ParquetFile(_file(source)) as file:
        groups, start, skipped = [], 0, 0
        for group in range(file.num_row_groups):
            end = start + file.metadata.row_group(group).num_rows
            skipped = end if end <= rows.start else skipped
            groups += [group] if end > rows.start and start < rows.stop else []
            start = end
        cells = file.read_row_groups(groups, [column])[column]
    texts = cells.slice(rows.start - skipped, len(rows)).cast("string")
    return pl.Series(column, texts.to_pylist(), pl.String)


def _file(source: Path | bytes) -> Path | io.BytesIO:
    return io.BytesIO(source) if isinstance(source, bytes) else source
