"""Choose the rows worth labelling."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fewlabels._api.selection import Selection
from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import InputError, counted
from fewlabels._core.randomness import RandomState, as_seed
from fewlabels._features.column_encoders import Encoders
from fewlabels._features.columns import treatments
from fewlabels._features.families.family import Family
from fewlabels._features.families.mapped import Mapped
from fewlabels._features.families.naming import as_family
from fewlabels._goals.goal import BY, SIGNS, Aim, Evidence
from fewlabels._goals.groups_and_repeats import (
    allowance_with_repeats,
    repeatable,
    whole_groups,
    with_repeats,
)
from fewlabels._goals.objectives import without_penalties
from fewlabels._goals.pool_predictions import check_few_groups
from fewlabels._goals.proportional import with_sizes
from fewlabels._goals.search import check_search
from fewlabels._goals.steering import Failures, goal_of
from fewlabels._labels.given import as_cells, as_numbers, declared_task, given_column
from fewlabels._labels.labels import Class, Labels, Task, check_task, measurement_keys, occurrences
from fewlabels._labels.parser import parse_labels
from fewlabels._models.options import Options
from fewlabels._pools.grouping import AS_GROUPS, Grouping, as_groups
from fewlabels._pools.inputs import as_pool, as_rows, mapped_pool
from fewlabels._pools.prepared import Prepared
from fewlabels._pools.ranges import Ranges
from fewlabels._spectral_sampling.constraints import Constraints, Size, as_positions, check_prices
from fewlabels._spectral_sampling.design import OpenGroups, design_batch, sized
from fewlabels._spectral_sampling.guidance import Guidance
from fewlabels._spectral_sampling.methods import Request, check_method
from fewlabels._spectral_sampling.picks import Allowance
from fewlabels._spectral_sampling.weighting import Method
from fewlabels._tables.matrices import is_dask, is_frame

_POOL = "The pool"


def select(
    pool: Any,
    budget: int | None = None,
    *,
    epsilon: float | None = None,
    goal: str = "predict",
    by: Any = None,
    size: str | None = None,
    compare: Sequence[str] | None = None,
    find: Class | None = None,
    groups: Any = None,
    replicates: bool = False,
    method: Method = "balanced",
    features: Family | None = None,
    embed: bool | str | PathLike[str] = False,
    molecules: str | Sequence[str] | None = None,
    spectrum: str | None = None,
    labeled: ArrayLike | None = None,
    exclude: ArrayLike | None = None,
    costs: ArrayLike | None = None,
    max_cost: float | None = None,
    known_labels: ArrayLike | None = None,
    task: Task | None = None,
    executor: Any = None,
    random_state: RandomState = None,
) -> Selection:
    """Choose the rows whose labels will tell the most about the whole pool.

    Parameters
    ----------
    pool : array or sparse matrix of shape (n_rows, n_columns), data frame, scan or Ranges
        Numbers, text, booleans and dates, with blanks or not. Leave the target out. Frames may
        be pandas, polars or Dask, arrays NumPy or Dask, and ``scan(path)`` streams a file.
    budget : int, optional
        How many distinct rows to label now. Below the rank, the selection is regularised.
    epsilon : float, optional
        Instead of a budget: the accuracy parameter, in (0, 3]. It asks for about
        ``14 * rank / epsilon`` labels, counting those in ``labeled``.
    goal : {"predict", "mean", "max", "min"}
        What the labels are for: predicting every row, the pool's mean or total, or finding the
        rows with the largest or the smallest labels. A search goes by ``known_labels``.
    by : str or array of shape (n_rows,), optional
        With the goal "mean": a column, or a value for each row, whose groups each need a good
        estimate.
    size : str, optional
        For a mean: a column that errors grow with, such as a ledger's book value. Rows are drawn
        in proportion to it, and the largest for certain.
    compare : pair of str, optional
        For a mean: two columns that predict the label. Rows go where the two differ.
    find : class, optional
        With the goal "max" and labels that are classes: the one to find the most rows of.
    groups : str or array of shape (n_rows,), optional
        A column, or a value for each row, whose groups are labelled whole. The budget then
        counts groups, and a fit states its error for groups that have no label.
    replicates : bool
        Lets a row be asked for again, where that teaches more than a new row. It may then occur
        several times in the selection's rows and in ``labeled``. The budget counts measurements.
    method : {"balanced", "bss", "leverage", "uniform"}
        ``balanced`` needs the fewest labels, ``bss`` carries the paper's guarantee,
        and the other two are baselines.
    features : Linear, Polynomial, Kernel, Taylor, Basis or Gradient, optional
        The family of functions to choose for, and later to fit. ``Linear()`` by default.
    embed : bool or path, default=False
        Embed the columns of free text with all-MiniLM-L6-v2, and those of pictures' paths with
        dinov2-small, which are downloaded if need be. Or give the folder of another encoder.
    molecules : str or list of str, optional
        The columns of SMILES, to use by RDKit's descriptors.
    spectrum : str, optional
        A column of vectors, or adjacent columns as "FIRST:LAST", to use by its first derivative.
    labeled : array of int, optional
        Positions that already have a label. New rows are chosen around them.
    exclude : array of int, optional
        Positions that cannot be labelled, such as failures. They still count as rows to predict.
        Where failures gather in one region, the batch keeps away from it.
    costs : array of shape (n_rows,), optional
        A price for each row. ``balanced`` then favours cheap rows.
    max_cost : float, optional
        Instead of a budget: the most to spend.
    known_labels : array of shape (n_labeled,), optional
        The labels of ``labeled``, blank where pending. ``balanced`` then goes where numbers
        are hardest to predict, or to the boundary between classes. Among numbers, "failed"
        marks a failure.
    task : {"regression", "classification"}, optional
        By default numbers mean regression, and text or booleans mean classes. ``fit``
        remembers it.
    executor : dask.distributed.Client, optional
        Runs the passes over the pool on a cluster. The rows chosen are the same.
    random_state : int or NumPy generator, optional

    Raises
    ------
    InputError
        If the pool or an argument cannot be used.

    Examples
    --------
    The one row of its kind is certain to be chosen, and stands only for itself.

    >>> pool = np.c_[np.arange(100.0), np.arange(100) == 99]
    >>> selection = select(pool, budget=10, random_state=0)
    >>> int(selection.rows[-1]), float(selection.weights[-1].round(6))
    (99, 0.01)
    """
    pair = (compare,) if isinstance(compare, str) else tuple(() if compare is None else compare)
    goal = "mean" if goal == "predict" and (size is not None or pair) else goal
    aim = Aim(goal, find=None if find is None else str(find), size=size, compare=pair)
    amount, family = Size(budget, epsilon, max_cost), as_family(features)
    goal_of(aim)
    check_method(method, family)
    check_task(task)
    check_search(aim, vars(aim), {"": task}, method)
    ranges, pool = pool if isinstance(pool, Ranges) else None, as_rows(pool, _POOL)
    schema = ranges._schema if ranges and not isinstance(family, Mapped) else None
    rows, notes = pool, list[str]()
    if isinstance(family, Mapped):
        family = family._ready_for(pool)
        rows, notes = mapped_pool(family, pool, _POOL)
    rows, more_notes = as_pool(rows, _POOL, executor=executor)
    notes += more_notes
    if isinstance(family, Mapped) and is_frame(pool) and not is_dask(pool):
        # The features have taken the place of the columns, which can still name groups.
        own = {str(n): partial(as_groups, pool[n], len(rows), AS_GROUPS) for n in pool.columns}
        rows = replace(rows, beside=own)
    if by is not None:
        grouping = Grouping.of(rows, by, BY)
        check_few_groups(grouping, rows)
        rows, aim = grouping.kept_with(rows), replace(aim, by=grouping.name)
    aim = with_sizes(aim, rows, [], method, groups is not None or bool(replicates))
    whole = None if groups is None else Grouping.of(rows, groups, AS_GROUPS)
    known = as_positions(labeled, "labeled", len(rows), repeats=bool(replicates))
    exclude = sorted(exclude) if isinstance(exclude, set | frozenset) else exclude
    excluded = as_positions(exclude, "exclude", len(rows), repeats=True)
    closed = np.union1d(known, excluded)
    targets, prices = {}, None
    if known_labels is not None:
        repeats = occurrences(known)
        column = given_column(known, known_labels, "known_labels", "of labeled", False, repeats)
        asked = measurement_keys(known, repeats)
        targets[""] = parse_labels([column], task or declared_task(known_labels), asked=asked)
        notes += targets[""].notes
    elif len(known) and goal in SIGNS:
        notes.append(
            "Without known_labels there is nothing to search by, so the rows are spread out."
        )
    if costs is not None:
        cells = as_cells(costs, "costs", len(rows), "row of the pool")
        place = "costs, position {}".format
        prices = check_prices(as_numbers(cells, place), closed, place)
    seed = as_seed(random_state)
    encoders = Encoders.asked(embed, molecules)
    prepared = Prepared.of(rows, _POOL, family, schema, seed, whole, encoders, spectrum)
    notes += prepared.notes("position {}".format)
    constraints = Constraints(
        amount, known, closed, prices, excluded, prepared.groups, bool(replicates)
    )
    request = Request(method, constraints, seed)
    selection = select_from(prepared, request, aim, targets, notes)
    settings = ranges.take(selection.rows).to_dicts() if ranges else None
    earlier = partial(_drawn_before, prepared, request, aim, targets)
    return replace(selection, _task=task, _settings=settings, _earlier=earlier)


def _drawn_before(
    prepared: Prepared, request: Request, aim: Aim, targets: Mapping[str, Labels]
) -> IntArray:
    """The rows at the end of ``labeled`` that this same call draws when given those before them.

    Rows that were picked for their labels look like any others, so nothing less proves that a
    batch may stand for the pool. A batch is in ascending order, which shows where it may start.
    """
    given = request.constraints
    labeled, size, end = given.labeled, given.size, len(given.labeled)

    def is_drawn(start: int) -> bool:
        before, rows = labeled[:start], labeled[start:end]
        count = len(rows if given.groups is None else np.unique(given.groups[rows]))
        own = replace(given, labeled=before, closed=np.union1d(before, given.excluded))
        own = replace(own, size=Size(count) if size.budget else size)
        known = {t: each.only(np.isin(each.rows, before)) for t, each in targets.items() if start}
        with suppress(InputError):
            again = select_from(prepared, replace(request, constraints=own), aim, known)
            return np.array_equal(again.rows, rows)
        return False

    # Each takes as long as it took to draw.
    for _ in range(30):
        first = int(np.flatnonzero(np.diff(labeled[:end], prepend=np.inf) < 0).max(initial=0))
        starts = dict.fromkeys([end - (size.budget or 0), first, first + 1])
        if (start := next((s for s in starts if first <= s < end and is_drawn(s)), None)) is None:
            break
        end = start
    return labeled[end:]


def select_from(
    prepared: Prepared,
    request: Request,
    aim: Aim,
    targets: Mapping[str, Labels] | None = None,
    earlier_notes: Sequence[str] = (),
    options: Mapping[str, Options] | None = None,
) -> Selection:
    """Select from a prepared pool, by each target's labels so far and its options."""
    check_method(request.method, prepared.family)
    request = replace(request, constraints=request.constraints.closing(prepared.left_out))
    given, targets = targets or {}, without_penalties(targets or {}, aim)
    added = (note for name, own in targets.items() for note in own.notes[len(given[name].notes) :])
    earlier_notes = [*earlier_notes, *added]
    if request.constraints.groups is not None or request.constraints.replicates:
        selection = _select_units(prepared, request, aim, targets, options or {})
        return replace(selection, notes=(*earlier_notes, *selection.notes))
    notes, labeled = list(earlier_notes), request.constraints.labeled
    request, count = sized(prepared, request, notes)
    plan = prepared.plan(count)
    if not prepared.family.orthonormalize:
        if plan.is_regularised:
            raise InputError(
                f"A basis taken as it stands needs a label for each of its {plan.rank:,} "
                "functions. Give a larger budget, or let it be orthonormalised, which is the "
                "default."
            )
        request = replace(request, terms="raw" if prepared.mapping else "centred")
    # Whoever audits must not keep away from the entries that cannot be examined.
    failures = Failures()
    if not aim.sized_by:
        failures = Failures.of(prepared, plan, request.constraints, targets, request.seed)
    feasible, request = failures.avoided(prepared, request)
    if request.method == "balanced" and not request.guidance.pick:
        evidence = Evidence(aim, feasible, plan, targets, options or {}, request.seed)
        request = replace(request, guidance=goal_of(aim)(evidence))
    design, draws, diagnostics = design_batch(prepared, plan, request)

    guidance = request.guidance
    notes += [*failures.notes, *guidance.notes, *([] if guidance.pick else plan.notes)]
    is_aimed = guidance.score or guidance.pick or aim.goal in SIGNS or failures.pattern
    if not is_aimed and (missed := np.count_nonzero(diagnostics.spectrum == 0)):
        notes.append(
            f"These rows say nothing about {counted(missed, 'direction')} of the pool, such as "
            "a category that none of them has. Choose more rows."
        )
    rows = np.setdiff1d(design.excerpt.rows, labeled)
    return Selection(
        rows=rows,
        weights=design.weights_of(rows),
        labeled=labeled,
        labeled_weights=design.weights_of(labeled),
        draws=draws,
        diagnostics=diagnostics,
        columns=treatments(prepared.features.encoder.columns),
        notes=tuple(notes),
        seed=request.seed,
        _design=replace(design, failed=prepared.excerpt(plan, failures.presumed, request.seed)),
        _aim=aim,
        _pool=prepared.pool,
        _is_aimed=bool(guidance.score),
    )


def _select_units(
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
            proposal = select_from(prepared, new, aim, targets, options=options)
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
    selection = _spread_over(select_from(prepared, request, aim, {}), given.labeled, rows)
    notes = tuple(dict.fromkeys([*notes, *selection.notes]))
    design = replace(selection._design, failed=prepared.excerpt(plan, failures.presumed, seed))
    return replace(selection, notes=notes, draws=len(rows), _design=design, _is_aimed=is_aimed)


def _size_for_new_rows(constraints: Constraints, pool_size: int) -> Size | None:
    size, n_open = constraints.size, pool_size - len(constraints.closed)
    if size.budget is not None:
        return Size(min(size.budget, n_open)) if n_open else None
    assert constraints.prices is not None
    assert size.max_cost is not None
    prices = np.delete(constraints.prices, constraints.closed)
    return size if (prices <= size.max_cost).any() else None


def _spread_over(selection: Selection, labeled: IntArray, rows: IntArray) -> Selection:
    """The measurements of one row share its weight."""
    _, at, counts = np.unique(both := np.r_[labeled, rows], return_inverse=True, return_counts=True)
    old, new = np.split(selection._design.weights_of(both) / counts[at], [len(labeled)])
    return replace(selection, rows=rows, weights=new, labeled=labeled, labeled_weights=old)
