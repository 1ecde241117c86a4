"""Read a study's new pool as the old one was read, but for what the user says now."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

from msgspec import structs

from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._features.encoding.column_encoders import Encoders
from fewlabels._features.families.family import Family
from fewlabels._storage.study_record import Record, Roles
from fewlabels._study.creation import GivenPool
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._study.updates.pairing import Changed
from fewlabels._tables.cells import Cell
from fewlabels._tables.source import Reading, Source
from fewlabels._tables.table import Kind, vector_of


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
    """``known`` has the cells of the rows that the study knows."""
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
