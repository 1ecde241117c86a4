"""Type a table's pieces alike, and as the whole table would be."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from fewlabels._core.passes import Part
from fewlabels._tables.inference.column_types import own_kind, typed_table
from fewlabels._tables.inference.survey import survey
from fewlabels._tables.matrices import check_count, numeric_table
from fewlabels._tables.pieces import Pieces
from fewlabels._tables.source import Reading, Source
from fewlabels._tables.table import Kind, Table, check_values, positional_names


@dataclass(frozen=True, eq=False)
class Typing:
    """How to turn any piece of one table into typed columns.

    Attributes
    ----------
    columns : dict
        The table's own name for each column that is wanted.
    readings : dict
        For those whose text is to be read as values, the decimal mark or the order of dates.
    """

    columns: dict[str, str]
    kinds: dict[str, Kind]
    readings: dict[str, Reading]

    @classmethod
    def of(
        cls, table: Pieces, wanted: Mapping[str, Kind | None], order: list[str] | None = None
    ) -> Typing:
        """Make any passes that its text needs. The arguments are those of ``as_table``."""
        head = table.head
        by_position = order and (not table.has_names or order == positional_names(len(order)))
        if order and by_position and set(head.frame.columns) != set(order):
            check_count(head.name, head.frame.width, len(order))
            aliases = dict(zip(order, head.frame.columns, strict=True))
            columns = {name: aliases[name] for name in wanted}
        else:
            columns = {name: head.column(name) for name in wanted}

        known: dict[str, Kind] = {}
        doubtful: dict[str, Kind | None] = {}
        for name, column in columns.items():
            own = own_kind(head, head.frame[column])
            kind = wanted[name] or own
            if kind and (kind in (own, "text") or (own, kind) == ("boolean", "number")):
                known[column] = kind
            else:
                doubtful[column] = kind
        found, readings = survey(table, doubtful)
        return cls(
            columns,
            {name: (known | found)[column] for name, column in columns.items()},
            {name: readings[column] for name, column in columns.items() if column in readings},
        )

    def parts(self, table: Pieces) -> list[Part[Table]]:
        head = table.head.frame
        is_numeric = all(dtype.is_numeric() for dtype in head.dtypes)
        if not table.has_names and is_numeric and set(self.kinds.values()) == {"number"}:
            places = [int(column.removeprefix("x")) for column in self.columns.values()]
            finish = partial(_from_array, table.head.name, list(self.kinds), places)
            return table.parts([], finish, arrays_too=True)
        return table.parts(list(self.columns.values()), self.table)

    def table(self, source: Source) -> Table:
        frame = pl.DataFrame({name: source.frame[column] for name, column in self.columns.items()})
        return typed_table(replace(source, frame=frame), self.kinds, self.readings)


def _from_array(name: str, names: list[str], places: list[int], piece: tuple[int, Any]) -> Table:
    offset, matrix = piece
    is_all = places == list(range(matrix.shape[1]))
    table = numeric_table(matrix if is_all else matrix[:, places], names)
    check_values(
        table,
        lambda row, column: (
            f"{name}, position {offset + row}, column {places[names.index(column)]}"
        ),
    )
    return table
