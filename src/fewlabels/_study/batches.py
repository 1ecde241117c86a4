"""Choose a study's next batch, and find the design behind the labels that have come back."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace

import numpy as np

from fewlabels._api.select_rows import select_from
from fewlabels._api.selection import Selection
from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError, counted, listed, quoted
from fewlabels._core.progress import progress
from fewlabels._goals.goals import GOALS
from fewlabels._goals.population import Origin
from fewlabels._labels.labels import Labels
from fewlabels._report.findings import searched_rows
from fewlabels._selection.constraints import Constraints, Size, check_prices, if_unequal
from fewlabels._selection.design import Design
from fewlabels._selection.groups import cost_of
from fewlabels._selection.methods import Request
from fewlabels._selection.weighting import Weighting
from fewlabels._storage.study_file import as_stored
from fewlabels._storage.study_record import Batch, StoredDiagnostics
from fewlabels._study.checks import draw_check
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._study.repeats import batch_repeats
from fewlabels._study.sheets.files import SHEET_SUFFIXES, sheet_bytes
from fewlabels._study.state import State

_FEW_ADDED = 0.02
_UNSAMPLED = {
    False: "the labelled rows were chosen. Errors, intervals and means take the new rows to be "
    "like the others, until you label another batch.",
    True: "the check was drawn, and it says nothing of them. Release it, and draw another.",
}


@dataclass(frozen=True, eq=False)
class NewBatch:
    """A batch with its sheet's content, and the study as it was before."""

    before: State
    batch: Batch
    selection: Selection
    sheet: bytes


def next_batch(state: State, size: Size, check: bool = False) -> NewBatch:
    record, pool, labels = state.record, state.pool, state.labels
    labeled, closed = labels.for_next_batch(record.asked)
    if not record.batches and len(closed) == len(pool) and not record.replicates:
        raise InputError(
            f"Every row of {pool.source.name} already has {listed(record.roles.targets)}, so "
            "there is nothing to ask for. To try the method on it, use fewlabels replay."
        )
    if (prices := pool.prices()) is not None:
        column = f"column {quoted(record.roles.cost)}"
        prices = check_prices(
            prices, closed, lambda row: f"{pool.source.name}, {pool.cells.row(row)}, {column}"
        )
    notes = [*pool.notes, *labels.notes]
    progress("Choosing rows")
    removed, groups = labeled[labeled >= len(pool)], pool.prepared.groups
    constraints = Constraints(size, labeled, closed, prices, removed, groups, record.replicates)
    request = Request(record.method, constraints, record.seed)
    targets = labels.targets if len(labeled) else {}
    if check:
        selection = draw_check(state, request, notes)
    else:
        selection = select_from(pool.prepared, request, record.aim, targets, notes)
    selection = replace(selection, notes=_fresh_notes(state, selection))
    if record.ranges:
        selection = replace(selection, _settings=pool.frame(selection.rows).to_dicts())
    batch = Batch(
        sheet=_next_sheet(state),
        rows=selection.rows.tolist(),
        weights=selection.weights.tolist(),
        in_hand=len(labeled),
        cost=cost_of(selection.rows, constraints),
        planned=len(labeled) + len(selection) if check else selection._design.excerpt.plan.count,
        goal="predict" if check else record.goal,
        check="held" if check else None,
        repeats=batch_repeats(selection.rows, labeled, labels.everything),
        diagnostics=None if check else _diagnostics(selection),
    )
    return NewBatch(state, batch, selection, sheet_bytes(pool, record, batch, labels.everything))


def _fresh_notes(state: State, selection: Selection) -> tuple[str, ...]:
    """What holds for every batch, and asks nothing of the user, is said with the first."""
    plan, batches = selection._design.excerpt.plan, state.record.batches
    said = state.pool.prepared.ranges_notes if batches else []
    # An update may have brought the free text.
    if plan.features.encoder.projection and any(b.edition is None and not b.check for b in batches):
        said += plan.notes
    return tuple(note for note in selection.notes if note not in said)


def for_caller(new: NewBatch) -> Selection:
    """The selection without removed rows, whose positions a caller's table does not have."""
    selection, pool = new.selection, new.before.pool
    if not pool.removed:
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
    if selection._is_aimed or not GOALS[selection._aim.goal].mirrors_pool:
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
    record, prepared, rows = state.record, state.pool.prepared, labels.measured
    batches = [batch for batch in record.batches if batch.check != "held"]
    begun = [batch for batch in batches if not np.isin(batch.rows, labels.pending).all()]
    last = begun[-1] if begun and begun[-1].edition is None else None
    count = last.in_hand + len(last.rows) if last else 0
    if last and len(rows) <= count and not np.isin(last.rows, labels.pending).any():
        plan = prepared.plan(last.planned)
    else:
        plan, count = prepared.plan(len(rows)), len(rows)
    excerpt, failed = (prepared.excerpt(plan, each, record.seed) for each in (rows, labels.lost))
    if last and not last.in_hand and rows.tolist() == last.rows:
        return Design(excerpt, np.array(last.weights), failed=failed)
    prices = _prices_to_weight_by(state.pool)
    method = "uniform" if record.roles.group else record.method
    weighting = Weighting.of(prepared.pool, plan.basis, method, count, prices, record.seed)
    return Design(excerpt, weighting(rows, excerpt.table), failed=failed)


def origin_of(state: State, labels: Labels) -> Origin:
    record = state.record
    drawn = [row for each in record.batches if GOALS[each.goal].mirrors_pool for row in each.rows]
    searched = np.isin(labels.measured, searched_rows(record.batches)).mean()
    not_drawn = len(np.setdiff1d(labels.measured, drawn))
    return Origin(
        record.aim, state.pool.present, np.array(drawn, np.int64), not_drawn, float(searched)
    )


def unsampled_notes(state: State) -> list[str]:
    """Say if many rows have joined the pool since the labelled rows, or a check's, were drawn."""
    record, labels = state.record, state.labels
    measured = np.concatenate([own.measured for own in labels.everything.values()])
    begun = [batch for batch in record.batches if np.isin(batch.rows, measured).any()]
    notes = []
    for is_check, ending in _UNSAMPLED.items():
        own = [batch.edition for batch in begun if (batch.check == "held") == is_check]
        added = 0 if not own or own[-1] is None else sum(record.added[own[-1] :])
        if added > _FEW_ADDED * record.pool.fingerprint.n_rows:
            notes.append(f"The pool has gained {counted(added, 'row')} since {ending}")
    return notes


def _prices_to_weight_by(pool: StudyPool) -> FloatArray | None:
    """A fit buys nothing, so no price need be filled in."""
    prices = pool.prices() if pool.source.find(pool.roles.cost or "") else None
    if prices is not None:
        prices = check_prices(prices, np.arange(len(prices)), str)
    return if_unequal(prices)


def _next_sheet(state: State) -> str:
    stem = f"batch-{len(state.record.batches) + 1}"
    for suffix in SHEET_SUFFIXES:
        if (path := state.folder / f"{stem}{suffix}").exists():
            raise InputError(
                f"{path} already exists, but the study did not write it. "
                "Move it out of the folder, then try again."
            )
    return stem + (".xlsx" if state.record.xlsx else ".csv")
