"""Give a search over ranges finer candidates around its best rows.

The fixed candidates lie far apart once there are several inputs. So the goal is first offered
many nearby settings as well, and the pool gains just those that it takes. That leaves the pool
an even sample of the ranges but for a few rows.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import polars as pl
from msgspec import structs

from fewlabels._api.select_rows import select_from
from fewlabels._core.arrays import evenly_spaced
from fewlabels._features.families.mapped import Mapped
from fewlabels._goals.best.criteria import Criteria, tasks_of, without_penalties
from fewlabels._goals.best.front import undominated
from fewlabels._goals.goal import SIGNS
from fewlabels._pools.pool import Pool
from fewlabels._pools.prepared import Prepared
from fewlabels._pools.ranges.ranges import Ranges
from fewlabels._selection.balanced.guidance import Guidance
from fewlabels._selection.constraints import Constraints, Size
from fewlabels._selection.methods import Request
from fewlabels._study.creation import GivenPool
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._study.state import State
from fewlabels._study.updates.update import with_pool
from fewlabels._tables.in_memory import as_table

# How many settings are offered around the best row, the second best, and so on.
_COUNTS = (3000, 1000, 500, 500)
# In a trade-off, they are shared among so many rows of the front.
_MOST_CENTERS = 50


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
