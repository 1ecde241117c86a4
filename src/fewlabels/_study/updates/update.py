"""Move a study to a new pool or to finer ranges. Its rows keep their keys.

The fixed candidates lie far apart once there are several inputs. So the goal is first offered
many nearby settings as well, and the pool gains just those that it takes. That leaves the pool
an even sample of the ranges but for a few rows.
"""

from __future__ import annotations

import re
import shutil
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from msgspec import structs

from fewlabels._api.select import select_from
from fewlabels._core.arrays import evenly_spaced
from fewlabels._core.errors import InputError, counted, listed, quoted
from fewlabels._core.files import BEST, CACHE_FOLDER, OLD_RESULTS, RESULTS
from fewlabels._core.progress import progress
from fewlabels._features.column_encoders import method_of
from fewlabels._features.columns import Column, treatments
from fewlabels._features.families.mapped import Mapped
from fewlabels._features.pretrained import Pictures
from fewlabels._goals.goal import SIGNS
from fewlabels._goals.objectives import Criteria, tasks_of, without_penalties
from fewlabels._goals.pareto_front import undominated
from fewlabels._labels.parser import read_cells
from fewlabels._pools.pool import Pool
from fewlabels._pools.prepared import Prepared
from fewlabels._pools.profile import with_profile
from fewlabels._pools.ranges import Ranges
from fewlabels._spectral_sampling.constraints import Constraints, Size
from fewlabels._spectral_sampling.guidance import Guidance
from fewlabels._spectral_sampling.methods import Request
from fewlabels._storage.snapshot import Removal, RowCells, Snapshot
from fewlabels._storage.study_record import POOL, Entry, Input, Record, StoredColumn, as_stored
from fewlabels._study.creation import GivenPool
from fewlabels._study.folder import pool_path, restrict
from fewlabels._study.inputs import has_pool_changed, import_inputs
from fewlabels._study.pool.fingerprint import change_between
from fewlabels._study.pool.row_hashes import row_hashes, tolerance_of, unchanged_start
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._study.session import Session
from fewlabels._study.settings import aimed
from fewlabels._study.sheets import shown
from fewlabels._study.state import State
from fewlabels._study.updates.changes import Changes, Correction, check_settled, counts_of
from fewlabels._study.updates.pairing import OldPool, Pairing
from fewlabels._study.updates.revision import Revision, appended, new_pool, reading_for
from fewlabels._tables.formats.pictures import picture_path, read_picture
from fewlabels._tables.frames import Cell, holds, table_of
from fewlabels._tables.in_memory import as_table
from fewlabels._tables.table import Table, vector_of

MAX_REMOVED_CELLS = 2_000_000
# Fewer changed cells than this are corrections, whatever share of the compared rows they are.
_LEAST_WHOLESALE = 3

# How many settings are offered around the best row, the second best, and so on.
_COUNTS = (3000, 1000, 500, 500)
# In a trade-off, they are shared among so many rows of the front.
_MOST_CENTERS = 50


def update_to(session: Session, stored: Snapshot, data: Any, revision: Revision) -> Changes:
    """Match the rows, and commit the study with its new pool. Hold the lock."""
    folder, family, executor = session.folder, session.family, session.executor
    # The pool's decimal mark may settle a sheet for now, but is not that of later ones.
    mark = stored.record.sheet_decimal
    stored = stored.with_settings(sheet_decimal=mark or revision.reading.decimal)
    record = stored.record
    given = GivenPool.of(folder, data, reading_for(record, data, revision), record.roles, executor)
    if revision.append:
        if given.ranges:
            raise InputError(
                "Ranges cannot be appended. Update the study to them without --append."
            )
        sources = [*filter(None, [given.path]), pool_path(folder, record)]
        state = State(folder, stored, session.reopened(stored)).with_inputs()
        # The old rows keep their places, so their order settles any doubt.
        given, revision = appended(state, given), replace(revision, guess=True, changed="new")
        revision = replace(revision, ignore=[*filter(given.cells.head.find, revision.ignore)])
        before, notes = state.stored, [*state.notes]
    else:
        sources = []
        before, notes = _last_seen(session, stored, given, revision.id)
    known = dict(zip(before.rows.tolist(), before.cells_at(before.rows), strict=True))
    pool = new_pool(record, given, revision, family, [*known.values()])
    pool.encode_into(folder)

    progress("Matching the rows")
    is_same = _is_same(record, pool)
    changed = "new" if record.ranges else revision.changed
    old = _old_pool(before, known, pool, is_same)
    pairing = Pairing(old, pool, revision.guess, changed, _preferred(before, pool))
    pairing.find()
    check_settled(pairing, before.row_names)
    counts = counts_of(pairing)
    outdated = _wholesale(pairing, counts)

    uses_removed = record.uses_removed if revision.removed is None else revision.removed == "use"
    is_changed = not is_same or uses_removed != record.uses_removed
    stored, files = with_pool(folder, before, given, pool, counts.added if is_changed else None)
    stored = stored.with_settings(uses_removed=uses_removed, roles=pool.roles)
    if not is_same:
        schema = [as_stored(column, StoredColumn) for column in pool.columns]
        stored = stored.with_settings(schema=schema, ranges=given.stored_ranges or record.ranges)
    if is_changed:
        stored = stored.with_settings(renames=stored.record.renames | _old_results(folder, given))
    stored = _moved(before, stored, pairing, bool(outdated))
    if not is_same:
        stored = _with_arrivals(before, stored, pairing, counts, is_drawn=bool(given.ranges))
    state = State(folder, stored, pool.as_in(stored)).with_inputs(keeps_cleared=True)
    if record.by and not pool.source.find(record.by):
        notes.append(f"The means are no longer grouped, since {quoted(record.by)} is gone.")
    state = aimed(state, {"by": record.by and (record.by if pool.source.find(record.by) else "")})

    # Labels that the new pool contradicts must stop the update before anything is written.
    labelled = state.labels.measured
    stored, kept = state.stored, labelled[labelled >= len(pool)]
    if outdated and len(kept):
        notes.append(
            f"Most rows have changed in {outdated}, as with a new unit, and the removed rows have "
            f"not. So the labels of {counted(len(kept), 'removed row')} are set aside."
        )
    carried = {*stored.inputs[POOL].kept} - {*before.inputs.get(POOL, Input()).kept}
    changes = replace(
        counts,
        columns_gained=treatments(
            c for c in pool.columns if c.name not in record.pool.fingerprint.columns
        ),
        columns_lost=list(treatments(c for c in record.columns if c.name not in pool.kinds)),
        corrections=_corrections(pairing, before, stored),
        labels_kept=len(kept),
        labels_set_aside=int(np.isin(kept, stored.set_aside).sum()),
        labels_returned=sum(r >= old.n_rows and p in labelled for r, p in pairing.places.items()),
        labels_carried=sum(
            e.id in carried and stored.rows[e.key] < len(pool) for e in stored.standing
        ),
        is_changed=is_changed,
        notes=[*(state.pool.notes if is_changed else pool.source.notes), *notes],
    )
    for source in sources:
        restrict(folder, source)
    session.commit(state.changed(sheet_decimal=mark), files)
    session.hold(state)
    shutil.rmtree(folder / CACHE_FOLDER, ignore_errors=True)
    state.pool.keep_parsed(folder)
    return changes


def _with_arrivals(
    before: Snapshot, stored: Snapshot, pairing: Pairing, counts: Changes, is_drawn: bool
) -> Snapshot:
    """Note which update brought each row. The candidates of ranges are none newer than another."""
    record, whole = before.record, pairing.whole
    number = 1 + max((n for _, n in [*record.arrivals, *record.removed_arrivals]), default=0)
    known, runs = before.arrivals(before.rows), []
    if whole is not None and not is_drawn:
        numbers, is_there = np.full(counts.rows, number), stored.positions >= 0
        numbers[whole[whole >= 0]] = before.arrivals(np.flatnonzero(whole >= 0))
        numbers[stored.positions[is_there]] = known[is_there]
        runs = [(int(at), int(numbers[at])) for at in np.flatnonzero(np.diff(numbers, prepend=0))]
    elif not (is_drawn or counts.removed or counts.reordered):
        runs = record.arrivals + [(record.n_rows, number)] * bool(counts.added)
    gone = np.flatnonzero((stored.positions < 0) & (known > 0)).tolist()
    return stored.with_settings(
        arrivals=runs, removed_arrivals=[(key, int(known[key])) for key in gone]
    )


def with_pool(
    folder: Path, stored: Snapshot, given: GivenPool, pool: StudyPool, added: int | None
) -> tuple[Snapshot, dict[str, bytes]]:
    """The study with this pool, and any copy of it. ``added`` is None if it is as it was."""
    record = stored.record
    start = int(re.sub(r"\D", "", record.pool.path) or 1) + 1 if record.pool.is_copy else 2
    names = (f"pool-{number}.parquet" for number in count(start))
    place, files = given.stored(
        pool, next(n for n in names if not (folder / n).exists()), record.aim
    )
    if record.pool.is_copy and (folder / record.pool.path).resolve() != given.path:
        stored = stored.with_settings(renames={record.pool.path: None})
    if added is not None:
        stored = stored.with_settings(
            outdated=len(stored.batches), rows_added=record.rows_added + added
        )
    stored = stored.with_settings(pool=place, tolerance=tolerance_of(pool))
    return stored.changed(new_hashes=row_hashes(pool)), files


def _last_seen(
    session: Session, stored: Snapshot, given: GivenPool, id_name: str | None
) -> tuple[Snapshot, list[str]]:
    """An old pool that is still there may have gained labels, or have the new column of IDs."""
    folder, record, old = session.folder, stored.record, None
    with suppress(InputError):
        is_overwritten = pool_path(folder, record).resolve() == given.path
        if id_name or (has_pool_changed(folder, stored) and not is_overwritten):
            roles = structs.replace(record.roles, show=[*record.roles.show, id_name or ""])
            old = session.reopened(stored.with_settings(roles=roles))
    stored, notes = import_inputs(folder, stored, old, keeps_cleared=True)
    if old and id_name:
        stored = old.stored_in(stored, stored.positions[stored.positions >= 0])
    return stored, notes


def _is_same(record: Record, pool: StudyPool) -> bool:
    kinds = {column.name: column.kind for column in record.schema}
    if (len(pool), pool.kinds, pool.roles.id) != (record.n_rows, kinds, record.roles.id):
        return False
    return not change_between(record.pool.fingerprint, pool.fingerprint, str)


def _old_pool(
    stored: Snapshot, cells: dict[int, dict[str, Cell]], pool: StudyPool, is_same: bool
) -> OldPool:
    record, tolerance = stored.record, tolerance_of(pool)
    columns = [c.name for c in record.schema if pool.kinds.get(c.name) == c.kind]
    is_comparable = tolerance == record.tolerance and len(columns) == len(record.schema)
    stored_hashes = (stored.new_hashes or stored.read_hashes()) if is_comparable else {}
    hashes, ids = (np.frombuffer(stored_hashes.get(kind, b""), "<u8") for kind in ("cells", "ids"))
    unchanged = np.full(record.n_rows, is_same)
    if not is_same and not len(hashes):
        unchanged = unchanged_start(pool, record)[0]
    ids = ids if pool.roles.id == record.roles.id else ids[:0]
    tolerance = max(tolerance, record.tolerance)
    return OldPool(record.n_rows, cells, columns, hashes, ids, unchanged, tolerance)


def _preferred(stored: Snapshot, pool: StudyPool) -> dict[int, set[int]]:
    """For each row with a label in the old pool, the rows with that label in the new one."""
    own, places = [e for e in stored.current if e.source == POOL], dict[tuple[str, str], set[int]]()
    for target, column in pool.label_columns(stored.record.sheet_decimal) if own else ():
        labels = read_cells([column], stored.record.tasks.get(target), target).labels
        for at, row in enumerate(labels.rows.tolist()):
            places.setdefault((target, str(labels.as_typed(at))), set()).add(row)
    return {int(stored.rows[e.key]): places.get((e.target, str(e.label)), set()) for e in own}


def _wholesale(pairing: Pairing, counts: Changes) -> str:
    """Names the columns that have changed in most rows. Zero and blank are alike in any unit."""
    changed = [
        name
        for name, n in Counter(chain(*pairing.differing.values())).items()
        if n >= _LEAST_WHOLESALE
        and 2 * n > sum(bool(pairing.old.cells[row].get(name)) for row in pairing.places)
    ]
    is_most = 2 * counts.corrected > counts.rows_before - counts.removed
    return listed(changed) or "some column" * (is_most and counts.corrected >= _LEAST_WHOLESALE)


def _moved(before: Snapshot, stored: Snapshot, pairing: Pairing, is_outdated: bool) -> Snapshot:
    """The snapshot with each known row's new position and cells, or marked as removed."""
    pool, rows, record = pairing.pool, before.rows.tolist(), stored.record
    positions = np.array([pairing.places.get(row, Removal.UNLIKE) for row in rows], np.int64)
    gone = {key: pairing.old.cells[rows[key]] for key in np.flatnonzero(positions < 0).tolist()}
    if sum(map(len, gone.values())) > MAX_REMOVED_CELLS:
        raise InputError(
            f"{pool.source.name} lacks {len(gone):,} rows that have labels, and a study keeps "
            f"{MAX_REMOVED_CELLS:,} cells of removed rows. Leave them in the pool."
        )
    sample, columns = with_profile(pool.table, None).profile.sample, record.columns
    may_use = record.uses_removed and not isinstance(pool.family, Mapped)
    cells = {}
    hidden = {*pool.hidden}
    for key, own in gone.items():
        if is_outdated or before.positions[key] == Removal.OUTDATED:
            positions[key] = Removal.OUTDATED
        elif may_use and all(_is_like_the_pool(own, column, sample) for column in columns):
            positions[key] = Removal.USED
        cells[key] = RowCells.of_dict(
            {n: c for n, c in own.items() if (vector_of(n) or n) not in hidden}
        )
    # Sheets cannot be compared with a column that is now read as another kind.
    is_retyped = any(pool.kinds.get(c.name, c.kind) != c.kind for c in before.record.schema)
    corrected = np.where(
        np.isin(rows, [*pairing.differing]) | is_retyped, len(stored.batches), before.corrected
    )
    # A note may say that a sheet differs from the pool, and the pool's labels have other rows.
    inputs = {
        s: Input(kept=own.kept) if own.notes or s == POOL else own
        for s, own in stored.inputs.items()
    }
    stored = stored.changed(
        positions=positions,
        corrected=corrected,
        inputs=inputs,
        new_cells={**stored.new_cells, **cells},
    )
    return pool.stored_in(stored, positions[positions >= 0])


def _is_like_the_pool(cells: dict[str, Cell], column: Column, sample: Table) -> bool:
    """Whether a removed row is of a kind that the pool still has, as far as this column goes.

    Otherwise its label would be fitted to guessed cells, or sway the fit from far outside.
    """
    name, cell = column.name, cells.get(column.name)
    if column.role == "unused":
        own = sample.texts[name] if name in sample.texts else sample.numeric([name])[:, 0]
        values = {each for each in own if each is not None and each == each}
        return len(values) != 1 or cell is None or cell in values
    if not holds(cells, name, column.kind):
        return False
    if isinstance(cell, str) and method_of(column.embedding) is Pictures:
        return not isinstance(read_picture(picture_path(cell, sample.folder)), str)
    if column.role == "category":
        return cell is None or cell in column.levels or None in column.levels
    if column.role != "value" or not isinstance(cell, int | float):
        return True
    if column.spacing == "log":
        cell = float(np.log(cell)) if cell > 0 else np.inf
    return abs(cell - column.center) <= 2 * column.extent * column.scale


def _old_results(folder: Path, given: GivenPool) -> dict[str, str | None]:
    """Results from before an update name rows by positions that no longer hold."""
    # The report's code is slow to import, and few commands get here.
    from fewlabels._report.best_rows import is_best_file

    names = [*RESULTS, *[BEST] * is_best_file(folder / BEST)]
    return {
        name: f"{OLD_RESULTS}/{name}" for name in names if (folder / name).resolve() != given.path
    }


def _corrections(pairing: Pairing, before: Snapshot, after: Snapshot) -> list[Correction]:
    """The corrected cells: of the features, and then of the labels in the pool's own columns."""
    rows, pool = sorted(pairing.differing, key=pairing.places.__getitem__), pairing.pool
    places = np.array([pairing.places[row] for row in rows], np.int64)
    old, new = table_of([pairing.old.cells[r] for r in rows], pool.kinds), pool.table.take(places)
    found = [
        (int(places[at]), name, shown(old, name, at), shown(new, name, at))
        for at, row in enumerate(rows)
        for name in pairing.differing[row]
    ]
    earlier = {e.id: _in_words(e) for e in before.current if e.source == POOL}
    for entry in after.entries[len(before.entries) :]:
        for was in {earlier[each] for each in entry.replaces if each in earlier} - {
            _in_words(entry)
        }:
            found.append((int(after.rows[entry.key]), entry.target, was, _in_words(entry)))
    rows = [each[0] for each in found]
    ids = pool.ids.at(np.array(rows, np.int64)).to_list() if pool.ids else [None] * len(rows)
    return [
        Correction(row + 1, name, was, now, id)
        for (row, name, was, now), id in zip(found, ids, strict=True)
    ]


def _in_words(entry: Entry) -> str:
    return quoted("failed" if entry.label is None else entry.label)


def refined(state: State, size: Size) -> tuple[State, dict[str, bytes], Guidance | None]:
    """The study to ask for this batch, any files to store with it, and any rows now chosen."""
    record, pool = state.record, state.pool
    if (nearby := _nearby(state)) is None:
        return state, {}, None
    known = pool.prepared.pool
    table = as_table(nearby, "The ranges", pool.kinds)[0]
    both = Pool.of(known.take(np.arange(len(known))), table)
    prepared = Prepared.of(both, pool.source.name, pool.family, pool.schema)
    labeled, closed = state.labels.for_next_batch
    closed = np.union1d(
        closed, Criteria.of(record.aim, tasks_of(state.labels.targets), both).ruled_out
    )
    # The rest of the batch comes from the fixed candidates, or it would crowd into one spot.
    # A trade-off's rows spread along its front by themselves.
    is_whole = record.against and not record.replicates
    size = replace(size, budget=-(-size.budget // 2)) if size.budget and not is_whole else size
    request = Request(record.method, Constraints(size, labeled, closed, None), record.seed)
    chosen = select_from(prepared, request, record.aim, state.labels.targets, (), state.options())
    taken = nearby[chosen.rows[chosen.rows >= len(known)] - len(known)]
    rows = np.append(chosen.rows[chosen.rows < len(known)], len(pool) + np.arange(len(taken)))
    guidance = Guidance(pick=lambda *_: rows, notes=chosen.notes) if is_whole else None
    if not len(taken):
        return state, {}, guidance
    frame = pl.concat([pool.frame(np.arange(len(pool))), taken], how="vertical_relaxed")
    # The rows are added at the end, so every position and the last fit still hold.
    given = GivenPool.of(state.folder, frame, record.pool.reading, record.roles, None)
    grown = StudyPool.new(given.cells, record.roles, pool.family, record.rows_as, pool.kinds)
    stored, files = with_pool(state.folder, state.stored, given, grown, len(taken))
    return replace(state, stored=stored, pool=grown.as_in(stored)), files, guidance


def _nearby(state: State) -> pl.DataFrame | None:
    """New settings, or None where the study is no such search."""
    record, pool, targets = state.record, state.pool, state.labels.targets
    stored = record.ranges
    if not stored or record.goal not in SIGNS or record.find or isinstance(pool.family, Mapped):
        return None
    ranges = Ranges(**structs.asdict(stored))
    # A table that the user has put in the candidates' place is theirs to keep.
    if ranges._is_whole_grid or len(pool) < len(ranges) or not record.pool.is_copy:
        return None
    if not all(len(own.measured) for own in targets.values()):
        return None
    criteria = state.criteria
    assert criteria
    best, counts = criteria.standings(targets)[0], list(_COUNTS)
    if criteria.against:
        best, merits = criteria.outcomes(without_penalties(targets, record.aim))
        best = best[undominated(merits)]
        best = best[evenly_spaced(len(best), _MOST_CENTERS)]
        counts = [sum(counts) // len(best) for _ in best]
    if not len(best := best[best < len(pool)][: len(counts)]):
        return None
    frame = pool.frame(np.arange(len(pool)))
    random = np.random.default_rng([record.seed, len(state.stored.batches)])
    pairs = zip(frame[best].to_dicts(), counts, strict=False)
    nearby = pl.concat(ranges._around(row, count, random) for row, count in pairs)
    both = pl.concat([frame, nearby], how="vertical_relaxed")
    nearby = nearby.filter(both.to_struct().is_first_distinct()[len(frame) :])
    return nearby if len(nearby) else None
