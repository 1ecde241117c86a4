"""Move a study to a new edition of its pool. Nothing here writes."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from fewlabels._core.errors import InputError, quoted
from fewlabels._core.progress import progress
from fewlabels._features.encoding.columns import treatments
from fewlabels._features.families.family import Family
from fewlabels._storage.known_rows import KnownRows, PoolLabels, RowKeys, read_keys, read_known
from fewlabels._storage.study_file import as_stored
from fewlabels._storage.study_record import Record, StoredColumn
from fewlabels._study.aims import aimed
from fewlabels._study.creation import GivenPool
from fewlabels._study.folder import superseding
from fewlabels._study.living.changes import Changes, Correction, check_settled, counts_of
from fewlabels._study.living.pairing import OldPool, Pairing
from fewlabels._study.living.recovering import (
    SHEET_TOLERANCE,
    Start,
    cells_in_sheets,
    is_only_resaved,
    reopened,
    rows_in_model,
)
from fewlabels._study.living.remembering import is_keyed, known_rows, named_rows, pool_labels
from fewlabels._study.living.renumbering import moved_to
from fewlabels._study.living.revision import Revision as Revision
from fewlabels._study.living.revision import new_pool, reading_for
from fewlabels._study.living.row_keys import row_keys
from fewlabels._study.pool.embeddings import recall
from fewlabels._study.pool.fingerprint import change_between
from fewlabels._study.pool.location import pool_path, pool_stamp
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._study.sheets.edited_cells import shown
from fewlabels._study.state import State
from fewlabels._tables.cells import Cell, row_cells, table_of
from fewlabels._tables.source import DecimalMark

_TOLERANCE = 1e-13


@dataclass(frozen=True, eq=False)
class Update:
    """The study as it is to be stored, with the files that it is the first to mention."""

    state: State
    files: dict[str, bytes]
    changes: Changes


def update_to(
    folder: Path,
    record: Record,
    data: Any,
    revision: Revision,
    family: Family,
    executor: Any,
    decimal: DecimalMark | None,
) -> Update:
    known, keys = _last_seen(folder, record, data, family, executor, decimal)
    given = GivenPool.of(folder, data, reading_for(record, data, revision), record.roles, executor)
    recall(folder, record.embedding)
    pool = new_pool(record, given, revision, family)
    pool = replace(pool, embedding=record.embedding, spectrum=record.spectrum)
    names = (f"pool-{number}.parquet" for number in count(record.edition + 2))
    place, files = given.stored(pool, next(n for n in names if not (folder / n).exists()))
    uses_removed = record.uses_removed if revision.removed is None else revision.removed == "use"
    new = structs.replace(record, pool=place, roles=pool.roles, uses_removed=uses_removed)
    cells, before = _known_cells(folder, record, known)
    after = pool_labels(pool, record, decimal)

    is_same = _is_same(folder, record, pool)
    if (
        is_same
        and uses_removed == record.uses_removed
        and _changes_nothing_else(folder, record, files, before, after)
    ):
        new = structs.replace(new, pool=record.pool) if files else new
        state = State(folder, new, replace(pool, removed=new.removed), decimal, given.stamp)
        return Update(state, {}, Changes(len(pool), len(pool), notes=pool.source.notes))

    progress("Matching the rows")
    old = _old_pool(record, cells, known, keys, pool, is_same)
    pairing = Pairing(old, pool, revision.guess, not record.ranges, _preferred(before, after))
    pairing.find()
    check_settled(pairing)
    differing = pairing.differing()
    schema = [as_stored(column, StoredColumn) for column in pool.columns]
    counts = counts_of(pairing, differing)
    added = [*record.added, counts.added]
    new = structs.replace(
        new, added=added, schema=schema, ranges=given.stored_ranges or record.ranges
    )
    # Sheets cannot be compared with a column that is now read as another kind.
    is_retyped = any(pool.kinds.get(c.name, c.kind) != c.kind for c in record.schema)
    changed = old.cells.keys() if is_retyped else differing.keys()
    new, move = moved_to(new, pairing, changed, before, after, named_rows(folder, record))
    state = State(folder, new, replace(pool, removed=new.removed, schema=new.columns), decimal)
    lost_by = [] if not new.by or pool.source.find(new.by) else [new.by]
    state = replace(aimed(state, {"by": "" if lost_by else new.by}), stamp=given.stamp)

    # Labels that the new pool contradicts must stop the update before anything is written.
    labelled = np.unique(np.concatenate([own.measured for own in state.labels.everything.values()]))
    kept, lacking = labelled[labelled >= len(pool)], record.pool.fingerprint.columns
    changes = replace(
        counts,
        columns_gained=treatments(c for c in new.columns if c.name not in lacking),
        columns_lost=list(treatments(c for c in record.columns if c.name not in pool.kinds)),
        corrections=_corrections(pairing, differing) + _relabelled(pairing, before, after),
        labels_kept=len(kept),
        labels_set_aside=int(np.isin(kept, new.set_aside).sum()),
        labels_returned=sum(r >= old.n_rows and p in labelled for r, p in pairing.places.items()),
        labels_carried=sum(
            move[row] < len(pool) and move[row] in new.carried.get(target, ())
            for target, own in before.items()
            for row in own
        ),
        is_new_edition=True,
        notes=[
            *state.pool.notes,
            *([] if known else _unseen_labels(record, before, after)),
            *(f"The means are no longer grouped, since {quoted(by)} is gone." for by in lost_by),
        ],
    )
    return Update(state, files | superseding(record, new, bool(files)), changes)


def _last_seen(
    folder: Path,
    record: Record,
    data: Any,
    family: Family,
    executor: Any,
    decimal: DecimalMark | None,
) -> tuple[KnownRows | None, RowKeys | None]:
    """An old pool that is still there may have gained labels since the study last changed."""
    known, keys = read_known(folder, record), read_keys(folder, record)
    try:
        path = pool_path(folder, record)
        stamp = pool_stamp(path, folder, record.pool.reading)
        is_overwritten = (
            isinstance(data, str | os.PathLike) and Path(data).resolve() == path.resolve()
        )
        if known and (is_overwritten or known.stamp == stamp):
            return known, keys
        state = State(folder, record, reopened(folder, record, family, executor), decimal, stamp)
    except InputError:
        return known, keys
    return known_rows(state, known), keys or (
        row_keys(state.pool) if is_keyed(state.pool) else None
    )


def _is_same(folder: Path, record: Record, pool: StudyPool) -> bool:
    then, kinds = record.pool.fingerprint, {column.name: column.kind for column in record.schema}
    if (len(pool), pool.kinds, pool.roles.id) != (then.n_rows, kinds, record.roles.id):
        return False
    return not change_between(then, pool.fingerprint, str) or is_only_resaved(folder, record, pool)


def _changes_nothing_else(
    folder: Path, record: Record, files: dict[str, bytes], before: PoolLabels, after: PoolLabels
) -> bool:
    """No label would have to be carried, and a table from memory is the copy that is there."""
    with suppress(OSError):
        is_held = all(own == (folder / record.pool.path).read_bytes() for own in files.values())
        return is_held and all(own.keys() <= after.get(t, {}).keys() for t, own in before.items())
    return False


def _known_cells(
    folder: Path, record: Record, known: KnownRows | None
) -> tuple[dict[int, dict[str, Cell]], PoolLabels]:
    """Each known row's cells, if any, and the labels in the old pool's own columns."""
    cells: dict[int, dict[str, Cell]] = {row: {} for row in named_rows(folder, record).tolist()}
    if known:
        labels = known.labels
        cells |= {row: row_cells(known.table, at) for at, row in enumerate(known.rows.tolist())}
    else:
        fitted, labels = rows_in_model(folder, record)
        cells |= fitted | cells_in_sheets(folder, record)
    removed = zip(record.removed_rows.tolist(), record.removed, strict=True)
    return cells | {row: each.cells for row, each in removed}, labels


def _old_pool(
    record: Record,
    cells: dict[int, dict[str, Cell]],
    known: KnownRows | None,
    keys: RowKeys | None,
    pool: StudyPool,
    is_same: bool,
) -> OldPool:
    n_rows = record.pool.fingerprint.n_rows
    columns = [c.name for c in record.schema if pool.kinds.get(c.name) == c.kind]

    # The same number has other digits as a float32.
    tables = [known.table, pool.table.take(np.arange(0))] if known else []
    is_exact = len({bool((table.precision > 1e-10).any()) for table in tables}) == 1
    tolerance = _TOLERANCE if is_exact else SHEET_TOLERANCE
    if keys and is_exact and len(columns) == len(record.schema):
        if pool.roles.id != record.roles.id:
            keys = replace(keys, ids=keys.ids[:0])
        return OldPool(n_rows, cells, columns, keys, np.full(n_rows, is_same), is_same, tolerance)
    start = Start.of(pool, record)
    witnesses = start.exact | (start.resaved if record.batches else set())
    is_in_order = not record.roles.id and 2 * len(witnesses) > len(record.schema)
    unchanged = start.unchanged | (is_same or record.roles.id in start.exact)
    return OldPool(n_rows, cells, columns, None, unchanged, is_in_order, tolerance)


def _preferred(before: PoolLabels, after: PoolLabels) -> dict[int, set[int]]:
    """For each row with a label in the old pool, the rows with that label in the new one."""
    preferred: dict[int, set[int]] = {}
    for target, own in before.items():
        places: dict[str | bool, set[int]] = {}
        for place, label in after.get(target, {}).items():
            places.setdefault(label, set()).add(place)
        preferred |= {row: places[label] for row, label in own.items() if label in places}
    return preferred


def _corrections(pairing: Pairing, differing: dict[int, list[str]]) -> list[Correction]:
    rows, pool = sorted(differing, key=pairing.places.__getitem__), pairing.pool
    places = np.array([pairing.places[row] for row in rows], np.int64)
    old, new = table_of([pairing.old.cells[r] for r in rows], pool.kinds), pool.table.take(places)
    return [
        Correction(int(places[at]) + 1, name, shown(old, name, at), shown(new, name, at))
        for at, row in enumerate(rows)
        for name in differing[row]
    ]


def _relabelled(pairing: Pairing, before: PoolLabels, after: PoolLabels) -> list[Correction]:
    return [
        Correction(place + 1, target, quoted(label), quoted(after[target][place]))
        for target, own in before.items()
        for row, label in own.items()
        if after.get(target, {}).get(place := pairing.places.get(row, -1), label) != label
    ]


def _unseen_labels(record: Record, before: PoolLabels, after: PoolLabels) -> list[str]:
    """The first release noted only how many labels were in hand for the first batch."""
    told, found = (
        max(map(len, own), default=0)
        for own in (record.told.values(), [*before.values(), *after.values()])
    )
    if not record.batches or record.batches[0].in_hand <= told + found:
        return []
    return [
        "The old pool seems to have had more labels in its target column than the new one, and "
        "this study kept no copy of them. If you have them, type them into the new pool."
    ]
