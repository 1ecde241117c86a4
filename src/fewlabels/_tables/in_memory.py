"""Type a table that a Python caller holds in memory."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fewlabels._core.errors import quoted
from fewlabels._tables.matrices import (
    as_matrix,
    check_count,
    is_frame,
    named_as,
    numeric_table,
    place_in_array,
)
from fewlabels._tables.source import Reading, check_width
from fewlabels._tables.table import Kind, Table, check_values, positional_names


def as_table(
    data: Any,
    name: str,
    kinds: Mapping[str, Kind] | None = None,
    order: list[str] | None = None,
    checked: bool = True,
    blank: tuple[str, ...] = (),
) -> tuple[Table, list[str]]:
    """Type a table, and return it with notes on how it was read.

    Parameters
    ----------
    kinds
        The columns to read, as a pool had them. By default, all.
    order
        That pool's columns. Columns without names are taken to be these, in this order.
    checked
        False leaves it to the caller to look for infinite values in an array of numbers.
    blank
        As in ``Reading``.
    """
    if isinstance(data, Table):
        return data, []
    if not is_frame(data):
        data = as_matrix(data, name)
        names = order or positional_names(data.shape[1])
        check_count(name, data.shape[1], len(names))
        is_plain = not blank and all(kind == "number" for kind in (kinds or {}).values())
        if data.dtype.kind in "biuf" and is_plain:
            table = numeric_table(data, names)
            if checked:
                check_values(table, partial(place_in_array, name, names))
            return table, []
    elif not blank and (floats := _float_frame(data, name, kinds)) is not None:
        return floats, []

    # Polars is imported here, so that numeric arrays do not wait for it.
    from fewlabels._tables.column_types import typed_table
    from fewlabels._tables.reader import read_table

    source = named_as(read_table(data, name=name), order, is_frame(data))
    source = replace(source, reading=Reading(blank=blank))
    return typed_table(source, kinds or dict.fromkeys(source.frame.columns)), source.notes


def _float_frame(data: Any, name: str, kinds: Mapping[str, Kind] | None) -> Table | None:
    """A pandas frame of one type of float is an array with names, and needs no copy."""
    if not hasattr(data, "iloc") or set(map(str, data.dtypes)) not in ({"float64"}, {"float32"}):
        return None
    names = [str(label) for label in data.columns]
    if len(set(names)) < len(names):
        return None
    if kinds is not None and list(kinds.items()) != [(column, "number") for column in names]:
        return None
    check_width(name, len(names))
    table = numeric_table(np.asarray(data), names)
    check_values(table, lambda row, column: f"{name}, position {row}, column {quoted(column)}")
    return table
