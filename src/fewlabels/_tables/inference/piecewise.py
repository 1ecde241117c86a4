"""Type a table's pieces alike, and as the whole table would be."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from fewlabels._core.passes import Part
from fewlabels._tables.inference.clear_numbers import clear_numbers
from fewlabels._tables.inference.column_types import (
    needs_parsing,
    own_kind,
    typed_table,
)
from fewlabels._tables.inference.survey import survey
from fewlabels._tables.inference.vectors import with_entries
from fewlabels._tables.matrices import named_as, numeric_table
from fewlabels._tables.parsing.blanks import blanked
from fewlabels._tables.pieces import Pieces
from fewlabels._tables.source import Reading, Source
from fewlabels._tables.table import Kind, Table, check_values


def typed_parts(
    table: Pieces, wanted: Mapping[str, Kind | None], order: list[str] | None = None
) -> list[Part[Table]]:
    """Make any passes that its text needs. The arguments are those of ``as_table``."""
    head, renamed = table.head, named_as(table.head, order, table.has_names)
    wanted = with_entries(renamed, wanted)
    own_names = dict(zip(renamed.frame.columns, head.frame.columns, strict=True))
    names = {name: own_names[renamed.column(name)] for name in wanted}
    own = {name: own_kind(head, head.frame[column]) for name, column in names.items()}
    kinds = {name: stated or own[name] for name, stated in wanted.items()}

    is_plain = all(dtype.is_numeric() for dtype in head.frame.dtypes) and not head.reading.blank
    if not table.has_names and is_plain and set(kinds.values()) == {"number"}:
        places = {name: int(column.removeprefix("x")) for name, column in names.items()}
        return table.array_parts(partial(_typed_array, head.name, places))
    doubtful = {names[name]: kind for name, kind in kinds.items() if needs_parsing(own[name], kind)}
    marks = clear_numbers(table, doubtful)
    found, readings = survey(table, {n: kind for n, kind in doubtful.items() if n not in marks})
    found |= dict.fromkeys(marks, "number")
    readings |= {name: Reading(decimal=mark) for name, mark in marks.items()}
    kinds = {name: found.get(names[name], kind) for name, kind in kinds.items()}
    settled = {name: readings[column] for name, column in names.items() if column in readings}
    columns = list(dict.fromkeys(names.values()))
    return table.parts(columns, partial(_typed_piece, names, kinds, settled))


def _typed_piece(
    names: dict[str, str], kinds: dict[str, Kind | None], settled: dict[str, Reading], piece: Source
) -> Table:
    """``names`` gives the table's own name for each column that is wanted."""
    piece = blanked(piece)
    frame = pl.DataFrame({name: piece.frame[column] for name, column in names.items()})
    return typed_table(replace(piece, frame=frame), kinds, settled)


def _typed_array(name: str, places: dict[str, int], offset: int, matrix: np.ndarray) -> Table:
    is_all = (wanted := list(places.values())) == list(range(matrix.shape[1]))
    table = numeric_table(matrix if is_all else matrix[:, wanted], list(places))
    check_values(table, lambda row, key: f"{name}, position {offset + row}, column {places[key]}")
    return table
