"""Select whole groups, or rows that may be measured again, on top of selecting single new rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from fewlabels._api.selection import Selection
from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import counted
from fewlabels._goals.avoiding import Failures
from fewlabels._goals.goal import Aim, Evidence
from fewlabels._goals.goals import goal_of
from fewlabels._goals.groups import whole_groups
from fewlabels._goals.replicates import allowance_with_repeats, repeatable, with_repeats
from fewlabels._labels.labels import Labels
from fewlabels._models.options import Options
from fewlabels._pools.prepared import Prepared
from fewlabels._selection.balanced.guidance import Guidance
from fewlabels._selection.constraints import Constraints, Size
from fewlabels._selection.groups import OpenGroups
from fewlabels._selection.methods import Request
from fewlabels._selection.picks import Allowance


def select_units(
    select_rows: Callable[..., Selection],
    prepared: Prepared,
    request: Request,
    aim: Aim,
    targets: dict[str, Labels],
    options: Mapping[str, Options],
) -> Selection:
    given, seed = request.constraints, request.seed
    labeled = np.unique(given.labeled) if given.replicates else given.labeled
    single = replace(given, labeled=labeled, groups=None, replicates=False)
    if given.replicates:
        allowance = allowance_with_repeats(given)
    else:
        groups = OpenGroups.of(given)
        allowance = groups.allowance(given, request.method)
    plan = prepared.plan(max(len(labeled), 1))
    failures = Failures.of(prepared, plan, single, targets, seed)
    feasible, safe = failures.avoided(prepared, Request("balanced", single, seed, Allowance(0)))
    avoided = np.setdiff1d(safe.constraints.closed, given.closed)
    evidence = Evidence(aim, feasible, plan, targets, options, seed)
    is_guided = request.method == "balanced"

    if not given.replicates:
        guidance = goal_of(aim)(evidence) if is_guided else None
        rows = whole_groups(evidence, guidance, given, allowance, avoided)
        notes = (*failures.notes, *groups.notes, *(guidance.notes if guidance else ()))
        is_aimed = bool(guidance and guidance.score)
        # A group's rows were not chosen one by one, so none stands for more than another.
        request = replace(request, method="uniform")
    else:
        rows, notes, is_aimed = np.empty(0, dtype=np.int64), failures.notes, False
        if size := _size_for_new_rows(safe.constraints, len(prepared.pool)):
            new = replace(request, constraints=replace(single, size=size))
            proposal = select_rows(prepared, new, aim, targets, options=options)
            rows, notes, is_aimed = proposal.rows, proposal.notes, proposal._is_aimed
        in_hand = repeatable(given, targets)
        rows = with_repeats(evidence if is_guided else None, allowance, in_hand, rows)
        if size and np.array_equal(rows, proposal.rows):
            return _spread_over(proposal, given.labeled, rows)
        if again := len(rows) - len(np.setdiff1d(rows, labeled)):
            notes += (f"This batch has {counted(again, 'repeat')}. Measure a row anew for each.",)

    distinct = np.unique(rows)
    others, closed = (np.setdiff1d(each, distinct) for each in (labeled, given.closed))
    fixed = Constraints(Size(len(distinct)), others, closed, given.prices)
    request = replace(request, constraints=fixed, guidance=Guidance(pick=lambda *_: distinct))
    selection = _spread_over(select_rows(prepared, request, aim, {}), given.labeled, rows)
    notes = tuple(dict.fromkeys([*notes, *selection.notes]))
    design = replace(selection._design, failed=prepared.excerpt(plan, failures.presumed, seed))
    return replace(selection, notes=notes, draws=len(rows), _design=design, _is_aimed=is_aimed)


def _size_for_new_rows(constraints: Constraints, pool_size: int) -> Size | None:
    size, n_open = constraints.size, pool_size - len(constraints.closed)
    if size.budget is not None:
        return Size(min(size.budget, n_open)) if n_open else None
    assert constraints.prices is not None
    assert size.max_cost is not None
    return (
        size if (np.delete(constraints.prices, constraints.closed) <= size.max_cost).any() else None
    )


def _spread_over(selection: Selection, labeled: IntArray, rows: IntArray) -> Selection:
    """The measurements of one row share its weight."""
    _, at, counts = np.unique(both := np.r_[labeled, rows], return_inverse=True, return_counts=True)
    old, new = np.split(selection._design.weights_of(both) / counts[at], [len(labeled)])
    return replace(selection, rows=rows, weights=new, labeled=labeled, labeled_weights=old)
