"""Check that the parts of one table have the same columns."""

from collections.abc import Mapping

import polars as pl

from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._tables.inference.column_types import kind_of_type
from fewlabels._tables.table import guarded

_HOLDS = {"number": "numbers", "boolean": "booleans", "date": "dates", "text": "text"}


def common_schema(name: str, schemas: Mapping[str, pl.Schema]) -> pl.Schema:
    """The first part's columns, in types that hold every part's cells.

    Their order may differ, and so may types of one kind, such as whole and other numbers.
    """
    (first, schema), *others = schemas.items()
    origins = dict.fromkeys(schema, first)
    for part, theirs in others:
        if theirs == schema:
            continue
        faults = [
            f"{verb} {listed(names)}"
            for verb, names in (
                ("lacks", [column for column in schema if column not in theirs]),
                ("adds", [column for column in theirs if column not in schema]),
            )
            if names
        ]
        if faults:
            raise InputError(
                f"{name}: {part} has other columns than {first}. It {' and '.join(faults)}. "
                "Give every part the same columns, or take that one out."
            )
        schema = pl.Schema(schema)
        for column, ours in schema.items():
            if (both := _holding_both(ours, theirs[column])) is None:
                raise InputError(
                    f"{name}: column {quoted(column)} holds {_holds(theirs[column])} in {part}, "
                    f"and {_holds(ours)} in {origins[column]}. Give it one type in every part."
                )
            schema[column], origins[column] = both, part if ours == pl.Null else origins[column]
    return schema


def cast_to(schema: pl.Schema, part: pl.DataFrame) -> pl.DataFrame:
    """Some of a part's columns, in the common types."""
    return pl.DataFrame({c.name: guarded(c).cast(schema[c.name]) for c in part})


def _holding_both(ours: pl.DataType, theirs: pl.DataType) -> pl.DataType | None:
    if ours == theirs or pl.Null in (ours, theirs):
        return theirs if ours == pl.Null else ours
    if _holds(ours) != _holds(theirs):
        return None
    if _holds(ours) == "text":
        return pl.String()
    try:
        empty = [pl.DataFrame(schema={"": dtype}) for dtype in (ours, theirs)]
        return pl.concat(empty, how="vertical_relaxed").dtypes[0]
    except pl.exceptions.PolarsError:
        return None


def _holds(dtype: pl.DataType) -> str:
    is_plain = dtype.is_numeric() or dtype in (pl.Boolean, pl.Date, pl.String, pl.Categorical)
    if is_plain or dtype == pl.Enum or (isinstance(dtype, pl.Datetime) and not dtype.time_zone):
        return _HOLDS[kind_of_type(dtype) or "text"]
    return f"values of type {dtype}"
