"""Choose a study's next batch, and find the design behind the labels that have come back."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

import fewlabels
from fewlabels._api.select import select_from
from fewlabels._api.selection import Selection
from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError, counted, listed, quoted
from fewlabels._core.progress import progress
from fewlabels._core.randomness import Stream, as_seed, generator
from fewlabels._goals.difference_estimator import LEAST_DRAWN
from fewlabels._goals.goal import SIGNS, Aim
from fewlabels._goals.population import Origin
from fewlabels._labels.labels import Labels, occurrences
from fewlabels._spectral_sampling.constraints import Constraints, Size, check_prices, if_unequal
from fewlabels._spectral_sampling.design import Design, cost_of
from fewlabels._spectral_sampling.guidance import Guidance
from fewlabels._spectral_sampling.methods import Request
from fewlabels._spectral_sampling.weighting import Weighting
from fewlabels._storage.snapshot import ASK, Snapshot
from fewlabels._storage.study_record import (
    POOL,
    Batch,
    Input,
    StoredDiagnostics,
    as_stored,
    timestamp,
)
from fewlabels._study.folder import shown
from fewlabels._study.inputs import content_digest
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._study.session import Session
from fewlabels._study.sheets import SHEET_SUFFIXES, sheet_bytes
from fewlabels._study.state import State
from fewlabels._study.updates.drift import LEAST_LABELS
from fewlabels._study.updates.update import refined

_FEW_ADDED = 0.02
_UNSAMPLED = {
    False: "the labelled rows were chosen. Errors, intervals and means take the new rows to be "
    "like the others, until you label another batch.",
    True: "the check was drawn, and it says nothing of them. Release it, and draw another.",
}


@dataclass(frozen=True, eq=False)
class NewBatch:
    """A batch with its sheet's content, and the study as it was before and is after."""

    before: State
    after: State
    selection: Selection
    sheet: bytes

    @property
    def batch(self) -> Batch:
        return self.after.stored.batches[-1]

    @property
    def n_repeats(self) -> int:
        stored = self.after.stored
        return int(np.count_nonzero(stored.asks["repeat"][stored.span(self.batch)]))


def ask_batch(
    session: Session,
    size: Size,
    task: Any = None,
    aim: dict[str, Any] | None = None,
    check: bool = False,
    is_hurried: bool = False,
) -> NewBatch:
    """Choose a batch, and commit it together with its sheet."""
    with session.step(task, aim, is_hurried) as state:
        state, made, guidance = (state, {}, None) if check else refined(state, size)
        new = next_batch(state, size, check, guidance)
        session.commit(new.after, made | {new.batch.sheet: new.sheet})
    return new


def next_batch(
    state: State, size: Size, check: bool = False, guidance: Guidance | None = None
) -> NewBatch:
    record, pool, labels = state.record, state.pool, state.labels
    labeled, closed = labels.for_next_batch
    if not state.stored.batches and len(closed) == len(pool) and not record.replicates:
        raise InputError(
            f"Every row of {pool.source.name} already has {listed(record.roles.targets)}, so "
            "there is nothing to ask for. To try the method on it, use fewlabels replay. "
            "To start a study from these labels, give --budget 0."
        )
    ruled_out = closed[:0] if check else state.ruled_out
    if (
        len(closed) < len(closed := np.union1d(closed, ruled_out)) == len(pool.prepared.pool)
        and not record.replicates
    ):
        raise InputError(
            f"Every row that meets {listed(record.require)} has been asked for or labelled. Loosen "
            'the requirements, or give --require "" for none.'
        )
    if (prices := pool.prices()) is not None:
        column = f"column {quoted(record.roles.cost)}"
        prices = check_prices(
            prices, closed, lambda row: f"{pool.source.name}, {pool.cells.row(row)}, {column}"
        )
    notes = [*pool.notes, *labels.notes]
    progress("Choosing rows")
    removed, groups = (
        labeled[(labeled >= len(pool)) | np.isin(labeled, ruled_out)],
        pool.prepared.groups,
    )
    constraints = Constraints(size, labeled, closed, prices, removed, groups, record.replicates)
    request = Request(record.method, constraints, record.seed, guidance=guidance or Guidance())
    targets = labels.targets if len(labeled) else {}
    if check:
        selection = _draw_check(state, request, notes)
    else:
        selection = select_from(pool.prepared, request, record.aim, targets, notes, state.options())
    selection, rows = replace(selection, notes=_fresh_notes(state, selection)), selection.rows
    if record.ranges:
        selection = replace(selection, _settings=pool.frame(rows).to_dicts())

    number = len(state.stored.batches) + 1
    batch = Batch(
        number=number,
        sheet=_next_sheet(state, number),
        goal="predict" if check else record.goal,
        is_check=bool(check),
        in_hand=len(labeled),
        planned=len(labeled) + len(selection) if check else selection._design.excerpt.plan.count,
        cost=cost_of(rows, constraints),
        diagnostics=None if check else _diagnostics(selection),
        rows_added=record.rows_added,
        seed=str(selection.seed),
        drawn_at=timestamp(),
        version=fewlabels.__version__,
        sized_by=() if check else record.sized_by,
    )
    stored, asks = pool.stored_in(state.stored, np.unique(rows)), np.empty(len(rows), ASK)
    asks["batch"], asks["key"], asks["printed_row"] = number, stored.keys_at(rows), rows + 1
    asks["repeat"], asks["weight"] = _repeats(rows, labeled, labels.everything), selection.weights
    stored = stored.changed(batches=(*stored.batches, batch), asks=np.append(stored.asks, asks))
    sheet = sheet_bytes(pool, stored, labels.everything)
    # Until somebody changes the sheet, there is nothing in it to import.
    unread = {batch.source: Input(digest=content_digest([(batch.sheet, sheet)]))}
    after = state.holding(stored.changed(inputs={**stored.inputs, **unread}))
    return NewBatch(state, after, selection, sheet)


def _draw_check(state: State, usual: Request, notes: list[str]) -> Selection:
    """A simple random sample of the rows that the ``usual`` batch could have been drawn from."""
    if usual.constraints.size.budget is None:
        raise InputError(
            "A check takes a number of rows, since a limit on spending would favour cheap rows "
            "and an epsilon describes a fit. Give a budget, such as 50."
        )
    # Under the study's own seed, the first rows to arrive are those that earlier batches refused.
    record, prepared = state.record, state.pool.prepared
    seed = as_seed(generator(record.seed + (len(state.stored.batches) << 64), Stream.CHECK))
    if not prepared.family.orthonormalize:
        prepared = replace(prepared, family=replace(prepared.family, orthonormalize=True))  # type: ignore[type-var]
    constraints = replace(usual.constraints, labeled=np.empty(0, dtype=np.int64), replicates=False)
    selection = select_from(prepared, Request("uniform", constraints, seed), Aim())
    # Its own notes say how well the rows would serve a fit.
    return replace(selection, notes=tuple(notes))


def released(state: State) -> State:
    """The study with its checks as ordinary batches."""
    if not len(state.stored.held_out):
        raise InputError(
            f"{shown(state.folder)} has no check to release. To draw one, run fewlabels more with "
            "--check."
        )
    return state.changed(released=len(state.stored.batches), checked_fits=[])


def _repeats(rows: IntArray, in_hand: IntArray, targets: dict[str, Labels]) -> IntArray:
    """How often each row has been asked for before. One in hand goes on from its latest asking."""
    repeats = occurrences(rows)
    for at in np.flatnonzero(np.isin(rows, in_hand)):
        each = (own.repeats[own.rows == rows[at]].max(initial=0) for own in targets.values())
        repeats[at] += 1 + max(each)
    return repeats


def _fresh_notes(state: State, selection: Selection) -> tuple[str, ...]:
    """What holds for every batch, and asks nothing of the user, is said with the first."""
    plan, batches = selection._design.excerpt.plan, state.stored.batches
    said = state.pool.prepared.ranges_notes if batches else []
    # An update may have brought the free text.
    if plan.features.encoder.projection and any(
        not b.is_check for b in batches[state.record.outdated :]
    ):
        said += plan.notes
    return tuple(note for note in dict.fromkeys(selection.notes) if note not in said)


def for_caller(new: NewBatch) -> Selection:
    """The selection without removed rows, whose positions a caller's table does not have."""
    selection, pool = new.selection, new.before.pool
    if not pool.n_used:
        return selection
    design, is_there = selection._design, selection.labeled < len(pool)
    present = design.narrowed(design.excerpt.rows[design.excerpt.rows < len(pool)])
    return replace(
        selection,
        labeled=selection.labeled[is_there],
        labeled_weights=selection.labeled_weights[is_there],
        _design=replace(present, failed=design.failed),
        _pool=pool.present,
    )


def _diagnostics(selection: Selection) -> StoredDiagnostics | None:
    """Rows that are aimed at a boundary or at the best are not meant to mirror the pool."""
    if selection._is_aimed or selection._aim.goal in SIGNS or selection._aim.sized_by:
        return None
    found = selection.diagnostics
    fields = {name: np.asarray(value).tolist() for name, value in asdict(found).items()}
    fields["spectrum"] = found.spectrum[[0, -1]].tolist()
    fields["noise_gain"] = found.noise_gain if found.noise_gain < 1e300 else None
    return as_stored(fields, StoredDiagnostics)


def design_behind(state: State, labels: Labels) -> Design:
    """The design of the measured rows, as ``fit`` would have it from the latest selection.

    While that batch is incomplete, or if labels have come from elsewhere or the pool has been
    updated since, the features are sized for the labels that there are.
    """
    record = state.record
    stored = state.stored
    prepared = state.pool.prepared
    rows = labels.measured
    numbers = stored.asks["batch"][~np.isin(stored.asked, np.r_[labels.pending, stored.held_out])]
    last = stored.batches[numbers[-1] - 1] if numbers.max(initial=0) > record.outdated else None
    span = stored.span(last) if last else slice(0)
    count = last.in_hand + len(stored.asked[span]) if last else 0
    if last and len(rows) <= count and not np.isin(stored.asked[span], labels.pending).any():
        plan = prepared.plan(last.planned)
    else:
        plan, count = prepared.plan(len(rows)), len(rows)
    excerpt, failed = (prepared.excerpt(plan, each, record.seed) for each in (rows, labels.lost))
    if last and not last.in_hand and np.array_equal(rows, stored.asked[span]):
        return Design(excerpt, stored.asks["weight"][span].copy(), failed=failed)
    prices = _prices_to_weight_by(state.pool)
    method = "uniform" if record.roles.group else record.method
    weighting = Weighting.of(prepared.pool, plan.basis, method, count, prices, record.seed)
    return Design(excerpt, weighting(rows, excerpt.table), failed=failed)


def origin_of(state: State, target: str, labels: Labels) -> Origin:
    """Batches that were drawn by different sizes make no one sample, so those of one kind count."""
    stored, record = state.stored, state.record
    counts = Counter[tuple[str, ...]]()
    for batch in stored.batches:
        counts[batch.sized_by] += np.isin(stored.asked[stored.span(batch)], labels.measured).sum()
    kinds = [kind for kind, _ in counts.most_common() if all(map(state.pool.source.find, kind))]
    sized_by = record.sized_by if counts[record.sized_by] >= LEAST_DRAWN else next(iter(kinds), ())
    # Rows that came later had no chance in a batch, and exact weights cannot make up for that.
    is_drawn = [
        each.sized_by == sized_by and (not sized_by or each.rows_added == record.rows_added)
        for each in stored.batches
    ]
    drawn = np.setdiff1d(stored.asked_in(is_drawn), searched_rows(stored))
    confirmed = record.confirmed.get(target, [])
    # A label that has changed since is a new one.
    rows = [(int(stored.rows[key]), value) for key, value in confirmed]
    same = tuple(row for row, value in rows if value in labels.values[labels.rows == row])
    return Origin(record.aim, state.pool.present, drawn.copy, same, sized_by)


def searched_rows(stored: Snapshot) -> IntArray:
    """A search's first batch is spread over the pool."""
    return stored.asked_in([each.goal in SIGNS and each.in_hand > 0 for each in stored.batches])


def unsampled_notes(state: State) -> list[str]:
    """Say if many rows have joined the pool since the labelled rows, or a check's, were drawn."""
    record, stored, notes = state.record, state.stored, []
    measured = state.labels.measured
    begun = [stored.batches[n - 1] for n in stored.asks["batch"][np.isin(stored.asked, measured)]]
    is_tested = (
        np.count_nonzero(
            stored.arrivals(measured) == max((n for _, n in record.arrivals), default=-1)
        )
        >= LEAST_LABELS
    )
    for is_check, ending in _UNSAMPLED.items():
        own = [batch.rows_added for batch in begun if stored.is_held(batch) == is_check]
        if not is_check:
            # Labels that came with the pool were chosen before any update.
            own = [] if is_tested else own or [0] * any(e.source == POOL for e in stored.standing)
        if own and (added := record.rows_added - own[-1]) > _FEW_ADDED * record.n_rows:
            notes.append(f"The pool has gained {counted(added, 'row')} since {ending}")
    return notes


def _prices_to_weight_by(pool: StudyPool) -> FloatArray | None:
    """A fit buys nothing, so no price need be filled in."""
    prices = pool.prices() if pool.source.find(pool.roles.cost or "") else None
    if prices is not None:
        prices = check_prices(prices, np.arange(len(prices)), str)
    return if_unequal(prices)


def _next_sheet(state: State, number: int) -> str:
    stem = f"batch-{number}"
    for suffix in SHEET_SUFFIXES:
        if (path := state.folder / f"{stem}{suffix}").exists():
            raise InputError(
                f"{shown(path)} already exists, but the study did not write it. "
                "Move it out of the folder, then try again."
            )
    return stem + (".xlsx" if state.record.xlsx else ".csv")
