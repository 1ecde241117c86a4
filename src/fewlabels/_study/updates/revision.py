"""Read a study's new pool as the old one was read, or append new rows to the old one."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import polars as pl
from msgspec import structs

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._features.column_encoders import Encoders, method_of
from fewlabels._features.families.family import Family
from fewlabels._features.pretrained import Pictures
from fewlabels._labels.labels import LabelStatus
from fewlabels._labels.parser import read_cells
from fewlabels._labels.typed import TypedColumn
from fewlabels._pools.prepared import check_not_empty
from fewlabels._pools.ranges import Ranges
from fewlabels._storage.pool_cache import with_hidden
from fewlabels._storage.study_record import Record, Roles
from fewlabels._study.creation import GivenPool
from fewlabels._study.gathering import stated_task
from fewlabels._study.pool.roles import Ids, filled_cells
from fewlabels._study.pool.study_pool import StudyPool, columns_in
from fewlabels._study.state import State
from fewlabels._study.updates.pairing import Changed
from fewlabels._tables.column_types import typed_table
from fewlabels._tables.formats.header import MAX_CELLS
from fewlabels._tables.formats.pictures import picture_path
from fewlabels._tables.frames import Cell
from fewlabels._tables.numbers import unpadded
from fewlabels._tables.pieces import Pieces
from fewlabels._tables.source import Reading, Source
from fewlabels._tables.table import Kind, is_vector, vector_of
from fewlabels._tables.text import as_text, blanked, cell_text


@dataclass(frozen=True, eq=False)
class Revision:
    """What the user says of an update, as ``Study.update`` takes it."""

    reading: Reading = field(default_factory=Reading)
    id: str | None = None
    ignore: list[str] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    show: list[str] = field(default_factory=list)
    removed: Literal["use", "ignore"] | None = None
    changed: Changed | None = None
    guess: bool = False
    append: bool = False

    def __post_init__(self) -> None:
        for name, choices in ("removed", ("use", "ignore")), ("changed", get_args(Changed)):
            if (given := getattr(self, name)) not in (None, *choices):
                raise InputError(f"{name} cannot be {quoted(given)}. It takes {listed(choices)}.")


def reading_for(record: Record, data: Any, revision: Revision) -> Reading:
    """A file of the same type is read as the old one was, but for what the user says now."""
    kept = record.pool.reading
    said = {name: value for name, value in asdict(revision.reading).items() if value}
    is_alike = record.pool.is_copy
    if isinstance(data, str | os.PathLike):
        is_alike = Path(data).suffix.lower() == Path(record.pool.path).suffix.lower()
    # Codes for a blank belong to the data, whatever kind of file holds it.
    said["blank"] = tuple(dict.fromkeys(kept.blank + revision.reading.blank))
    return replace(kept if is_alike else Reading(), **said)


def new_pool(
    record: Record,
    given: GivenPool,
    revision: Revision,
    family: Family,
    known: list[dict[str, Cell]],
) -> StudyPool:
    """Read the new pool as the old one was. ``known`` has the cells of the study's rows."""
    source = given.cells.head
    roles = _roles(record, source, revision)
    excused = {*revision.ignore, roles.id}
    used = [c.name for c in record.schema if c.role != "unused" and c.name not in excused]
    lost = (vector_of(name) or name for name in used if source.find(name) is None)
    if gone := [name for name in dict.fromkeys(lost) if name not in excused]:
        raise InputError(
            f"{source.name} has no column {listed(gone)}, which the study uses. Put it back under "
            "that name, or go on without it by naming it with --ignore."
        )
    # A column that was blank throughout has yet to show its kind.
    kinds: dict[str, Kind | None] = {
        c.name: None
        if c.role == "unused" and all(own.get(c.name) is None for own in known)
        else c.kind
        for c in record.schema
    }
    # An ignored column stays ignored, even if only some later pool has it again.
    there = {
        name: [n for n in getattr(roles, name) if source.find(n)] for name in ("ignore", "show")
    }
    encoders = Encoders.behind(c for c in record.columns if c.name not in revision.ignore)
    pool = StudyPool.new(
        given.cells, structs.replace(roles, **there), family, record.rows_as, kinds, None, encoders
    )
    pool = replace(
        pool, roles=roles, hidden=roles.hidden(record.by), path=given.path, stamp=given.stamp
    )
    pool = replace(pool, spectrum=record.spectrum)
    if given.ranges or not record.ranges:
        return replace(pool, schema=given.ranges._schema if given.ranges else None)
    if pool.kinds.keys() != kinds.keys():
        raise InputError(
            f"The study's inputs are {listed(kinds)}, so its pool must have just those columns. "
            "To change the inputs, update it to new Ranges."
        )
    if record.ranges.constraints:
        ranges = Ranges(**structs.asdict(record.ranges))
        cells = pool.table.take(np.arange(len(pool)))
        meets = ranges._meets(dict(zip(cells.numeric_names, cells.numbers.T, strict=True)))
        for row in pool.frame(np.flatnonzero(~meets)[:1]).to_dicts():
            raise InputError(
                f"The settings {row} do not meet {listed(ranges._texts)}. Leave that row out, or "
                "update the study to new Ranges."
            )
    return replace(pool, schema=record.columns)


def _roles(record: Record, source: Source, revision: Revision) -> Roles:
    old = record.roles
    had = {source.find(c.name): vector_of(c.name) or c.name for c in record.schema}

    def spelt(name: str, purpose: str) -> str:
        return had.get(found := source.column(name, purpose), found)

    id_name = (
        old.id if revision.id is None else revision.id and spelt(revision.id, "given as the ID")
    )
    had_names = [vector_of(column.name) or column.name for column in record.schema]
    ignore = [n if n in had_names else spelt(n, "given to be ignored") for n in revision.ignore]
    old = structs.replace(old, show=[name for name in old.show if name not in ignore])
    ignore = [*old.ignore, *ignore]
    show = [*old.show, *(spelt(name, "given to be shown") for name in revision.show)]
    if old.id and old.id != id_name and old.id not in ignore:
        ignore, show = [*ignore, old.id], [*show, old.id]
    text = [*old.text, *(spelt(name, "given to be read as text") for name in revision.text)]
    return structs.replace(
        old,
        id=id_name or None,
        ignore=[name for name in dict.fromkeys(ignore) if name != id_name],
        show=list(dict.fromkeys(show)),
        text=[name for name in dict.fromkeys(text) if source.find(name)],
    )


def appended(state: State, new: GivenPool) -> GivenPool:
    """The study's pool and then these rows, as one table in memory.

    The two files may spell numbers and dates differently, so each is read by itself first.
    """
    record, old = state.record, state.pool
    if (len(old) + len(new.cells)) * old.source.frame.width > MAX_CELLS:
        raise InputError(
            f"With {new.cells.head.name}, the pool has over {MAX_CELLS:,} cells, too many to copy. "
            "Keep it as a folder of Parquet files, add a file there, and update without --append."
        )
    check_not_empty(new.cells.head.name, len(new.cells), new.cells.head.frame.width)
    pieces = with_hidden(old.cells), new.cells
    first, last = (blanked(each.take(np.arange(len(each)))) for each in pieces)
    last, roles = replace(last, defaults=record.pool.reading), record.roles
    unused = {c.name for c in record.schema if c.role == "unused" and c.kind == "text"}
    kinds: dict[Any, Kind] = {first.find(n): k for n, k in old.kinds.items() if n not in unused}
    kinds |= {first.find(roles.cost): "number"} if roles.cost else {}
    needed = {*kinds, first.find(roles.id or ""), first.find(roles.group or "")}
    needed |= columns_in(record.aim, first.frame.columns)
    needed -= {*map(first.find, roles.targets)}
    pictures = {c.name for c in record.columns if method_of(c.embedding) is Pictures}
    columns, blanks = {}, pl.Series([None] * len(new.cells))
    for name in (n for n in first.frame.columns if n in needed or n not in old._hidden_columns):
        found = last.column(name, "which the study uses") if name in needed else last.find(name)
        ours, theirs = first.frame[name], last.frame[found] if found else blanks
        if name in kinds and is_vector(ours.dtype):
            typed_table(last, {n: kind for n, kind in old.kinds.items() if vector_of(n) == name})
            theirs = theirs.cast(ours.dtype)
        elif name in pictures and first.folder != last.folder:
            theirs = pl.Series([cell and str(picture_path(cell, last.folder)) for cell in theirs])
        elif ours.dtype != theirs.dtype or ours.dtype == pl.String:
            ours, theirs = _as_text(ours, first), _as_text(theirs, last)
            if (kind := kinds.get(name, "text")) != "text":
                values = [typed_table(each, {name: kind}).numbers[:, 0] for each in (first, last)]
                ours, theirs = _as_cells(np.concatenate(values), kind), blanks[:0]
        columns[name] = ours.clone().append(theirs)
    for target in (each for each in roles.targets if first.find(each) or last.find(each)):
        labels = [*_labels_in(first, target, state), *_labels_in(last, target, state)]
        columns[first.find(target) or target] = pl.Series(labels, dtype=pl.String)
    _check_new(frame := pl.DataFrame(columns), len(old), last, first.find(roles.id or ""))
    blank = tuple(each for each in new.reading.blank if each.rpartition("=")[0] in ("", *columns))
    whole = GivenPool.of(state.folder, frame, Reading(blank=blank), roles, None)
    (notes := whole.cells.head.notes).extend(last.notes)
    if extra := sorted({*last.frame.columns} - {*map(last.find, [*columns, *roles.ignore])}):
        notes.append(f"{last.name} has {listed(extra)}, which the pool lacks. It is left out.")
    if not record.pool.is_copy:
        notes.append(f"The study now has its own copy of the rows, and reads {first.name} no more.")
    return replace(whole, cells=whole.cells.under(first.folder))


def _labels_in(source: Source, target: str, state: State) -> list[str | None]:
    """Each row's label, as the study would write it."""
    cells, mark = list[str | None]([None] * source.frame.height), state.record.sheet_decimal
    if (name := source.find(target)) and (own := filled_cells(Pieces.held(source), name)):
        known = state.labels.everything[target]
        task = known.target.task if len(known.measured) else stated_task(state.stored, target)
        read = read_cells([TypedColumn(own, name, own.positions, mark)], task, target).labels
        mark = mark if read.target.task == "regression" else None
        for at in np.flatnonzero(read.status != LabelStatus.PENDING).tolist():
            text = read.target.failure_mark if (label := read.as_typed(at)) is None else label
            cells[read.rows[at]] = cell_text(text).replace(".", mark or ".")
    return cells


def _as_text(cells: pl.Series, source: Source) -> pl.Series:
    return unpadded(as_text(cells)) if source.is_padded else as_text(cells)


def _as_cells(values: FloatArray, kind: Kind) -> pl.Series:
    cells = pl.Series(values, nan_to_null=True)
    if kind == "date":
        return (cells * 86_400_000).round().cast(pl.Int64).cast(pl.Datetime("ms"))
    is_whole = not (np.nan_to_num(values) % 1).any() and not (np.abs(values) > 1e15).any()
    return cells.cast(pl.Boolean if kind == "boolean" else pl.Int64 if is_whole else pl.Float64)


def _check_new(frame: pl.DataFrame, n_old: int, new: Source, id_name: str | None) -> None:
    """Refuse rows that the pool has already."""
    old, added = frame[:n_old], frame[n_old:]
    if id_name:
        Ids(Pieces.held(new), new.column(id_name), id_name).check()
        if len(again := (~frame[id_name].is_first_distinct()[n_old:]).arg_true()):
            raise InputError(
                f"{new.origin(again[0])}: the pool already has the ID "
                f"{quoted(added[id_name][again[0]])}. Append only new rows. To correct rows, give "
                "the whole table without --append."
            )
    elif (len(added) > 1 and old.tail(len(added)).equals(added)) or added[:n_old].equals(old):
        raise InputError(
            f"The pool already has the rows of {new.name}, in the same order. Append only new "
            "rows. If these really are new, give the study a column of IDs, with --id."
        )
