"""Check the settings that a step is given, which the study then remembers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from math import isfinite
from numbers import Integral, Real
from typing import Any

from fewlabels._core.errors import InputError, listed, naming_rows, quoted
from fewlabels._goals.goal import BY, SIGNS, Aim
from fewlabels._goals.objectives import target_named, tasks_of
from fewlabels._goals.pool_predictions import check_few_groups
from fewlabels._goals.proportional import with_sizes
from fewlabels._goals.search import check_search
from fewlabels._goals.steering import goal_of
from fewlabels._labels.labels import Task, check_task
from fewlabels._models.options import Options, check_level
from fewlabels._pools.grouping import Grouping
from fewlabels._report.answer import FitRequest
from fewlabels._spectral_sampling.constraints import as_positions, check_not_both
from fewlabels._storage.study_record import Record
from fewlabels._study.state import State
from fewlabels._tables.source import find_name


def by_target(
    given: Any, targets: Sequence[str], name: str, is_shared: bool = True
) -> dict[str, Any]:
    """A setting by target, from a mapping or from one value, which may be shared by several."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        if len(targets) > 1 and not is_shared:
            raise InputError(f"Give the {name} by target. The study has {listed(targets)}.")
        return dict.fromkeys(targets, given)
    for target in (each for each in given if find_name(str(each), targets) is None):
        raise InputError(
            f"{quoted(target)} is no target, so it takes no {name}. "
            f"The study has {listed(targets)}."
        )
    return {find_name(str(target), targets) or target: own for target, own in given.items()}


def tasks_with(record: Record, task: Any) -> dict[str, Task]:
    given = by_target(task, record.roles.targets, "task")
    for each in given.values():
        check_task(each)
    return record.tasks | {target: own for target, own in given.items() if own}


def with_options(state: State, scale: Any, bounds: Any) -> State:
    """One value goes to every target of numbers. Classes take none."""
    record, labels = state.record, state.labels.targets
    numeric = [target for target, own in labels.items() if own.target.task == "regression"]
    scales, ends = (
        by_target(given, [*labels] if isinstance(given, Mapping) else numeric or [*labels], name)
        for name, given in (("scale", scale), ("bounds", bounds))
    )
    options = {t: Options.of(scales.get(t) or "auto", ends.get(t)) for t in [*scales, *ends]}
    for target in options.keys() - {*numeric}:
        options[target].check(labels[target])
    return state.changed(
        scales=record.scales | {t: options[t].scale for t, own in scales.items() if own},
        bounds=record.bounds | {t: own.bounds for t, own in options.items() if own.bounds},
    )


def with_confirmed(state: State, rows: Any) -> State:
    """Remember that these rows' numbers are as they should be."""
    confirmed = dict(state.record.confirmed)
    numeric = {t: own for t, own in state.labels.targets.items() if own.target.task == "regression"}
    for row in as_positions(rows, "confirm", len(state.pool), repeats=True).tolist():
        if not (given := {t: own for t, own in numeric.items() if row in own.measured}):
            raise InputError(
                f"{state.pool.row_name(row)} has no number to confirm. Name a labelled row."
            )
        key = int(state.stored.keys_at([row])[0])
        for target, own in given.items():
            new = [
                (key, value) for value in own.values[own.rows == row].tolist() if isfinite(value)
            ]
            confirmed[target] = sorted({*confirmed.get(target, []), *new})
    return state.changed(confirmed=confirmed)


def with_limits(state: State, level: Any, **limits: Any) -> State:
    """The level of intervals, and ``above``, ``below`` and ``materiality``. None takes one back."""
    record, tasks = state.record, tasks_of(state.labels.targets, state.record.tasks)
    for name, given in limits.items():
        own = by_target(given, record.roles.targets, f"limit {quoted(name)}", is_shared=False)
        for target, value in ((t, v) for t, v in own.items() if v is not None):
            least = 0 if name == "materiality" else -1e300
            if (
                isinstance(value, bool)
                or not isinstance(value, Real)
                or not least < float(value) < 1e300
            ):
                wanted = "a number" if least else "an amount above 0"
                raise InputError(f"--{name} {value!r} cannot be used. Give {wanted}.")
            if tasks[target] == "classification":
                raise InputError(
                    f"--{name} is for numbers, and the labels of {quoted(target)} are classes. "
                    "Leave it out. The goal 'mean' gives each class's share."
                )
        state = _with_amounts(state, name, own)
        if name == "materiality" and any(own.values()) and not record.size:
            raise InputError(
                "A verdict on materiality needs rows that were drawn in proportion to their book "
                "value. Draw a batch with --size COLUMN (size= in Python)."
            )
    return state if level is None else state.changed(level=check_level(level))


def fit_request(targets: Sequence[str], *given: Any) -> FitRequest:
    """Check the wanted RMSE, margin and total margin. None for a target takes it back."""
    wanted = [by_target(each, targets, "wanted error", is_shared=False) for each in given]
    for value in (value for own in wanted for value in own.values() if value is not None):
        if not (isinstance(value, Real) and 0 < float(value) < 1e300):
            raise InputError(f"A wanted error of {value!r} cannot be used. Give a number above 0.")
    return FitRequest(*wanted)  # type: ignore[arg-type]


def with_request(state: State, request: FitRequest) -> State:
    for name in "rmse", "margin", "total_margin":
        state = _with_amounts(state, f"wanted_{name}", getattr(request, name))
    return state


def _with_amounts(state: State, name: str, given: dict[str, Any]) -> State:
    merged = getattr(state.record, name) | given
    return state.changed(**{name: {t: float(v) for t, v in merged.items() if v is not None}})


def aimed(state: State, changes: dict[str, Any]) -> State:
    """The study with these fields of its ``Aim``. Those that are None stay as they are.

    Whether it allows "replicates" may be among them.
    """
    given = {name: value for name, value in changes.items() if value is not None}
    if "replicates" in given:
        state = state.changed(replicates=bool(given.pop("replicates")))
        check_not_both(bool(state.record.roles.group), state.record.replicates)
    if not given and not (state.record.replicates and state.record.sized_by):
        return state
    if not isinstance(by := given.get("by", ""), str | Integral):
        raise InputError(
            "A study that has begun groups its means by one of its columns. Add the groups to the "
            'pool as a column, with update, and name it, as in by="region".'
        )
    if "size" in given:
        given["size"] = str(given["size"]) or None
    for name in given.keys() & {"compare", "require"}:
        given[name] = tuple(filter(None, _texts(given[name])))
    # Labels in hand may be compared under any goal. Before the first, that is what they are for.
    if given.get("size") or (given.get("compare") and not state.stored.batches):
        given.setdefault("goal", "mean")
    if "by" in given:
        given["by"] = None if by == "" else _groups_column(state, by)
    if "optimize" in given or given.get("goal") not in (None, state.record.goal):
        given |= _objectives(given, dict.fromkeys(state.record.roles.targets))
    given |= {name: str(given[name]) or None for name in ("find", "optimize") if name in given}
    aim = Aim(**asdict(state.record.aim) | given)
    goal_of(aim)
    tasks = tasks_of(state.labels.targets, state.record.tasks)
    check_search(aim, given, tasks, state.record.method, state.pool.present)
    record = state.record
    if aim != record.aim or record.replicates:
        has_units = bool(record.roles.group) or record.replicates
        with naming_rows(state.pool.row_names):
            aim = with_sizes(
                aim, state.pool.present, record.roles.targets, record.method, has_units
            )
    return state.changed(**asdict(aim))


def _texts(given: Any) -> list[str]:
    is_one = isinstance(given, str) or not isinstance(given, Iterable)
    return [str(given)] if is_one else list(map(str, given))


def _objectives(given: dict[str, Any], targets: dict[str, Any]) -> dict[str, Any]:
    """The aim's fields for a target's name, or for directions as a mapping or as TARGET:max."""
    own = given.get("optimize", "")
    own = [f"{name}:{goal}" for name, goal in own.items()] if isinstance(own, Mapping) else own
    texts = _texts(own) or [""]
    if len(texts) == 1 and (":" not in texts[0] or find_name(texts[0], targets)):
        return {"against": ()} | ({"optimize": texts[0]} if "optimize" in given else {})
    parts = [text.rpartition(":") for text in texts]
    goals = {target_named(n or g, targets): n and g.strip().lower() for n, _, g in parts}
    (first, goal), *against = goals.items()
    if len(goals) < len(texts) or {*goals.values()} - {*SIGNS} or given.get("goal", goal) != goal:
        raise InputError(
            f"--optimize {listed(texts)} cannot be used. Name each target once with max or min, as "
            'in --optimize yield:max (optimize={"yield": "max"} in Python), and give no goal.'
        )
    return {"goal": goal, "optimize": first, "against": tuple(against)}


def _groups_column(state: State, by: Any) -> str:
    grouping = Grouping.of(pool := state.pool.present, by, BY)
    if grouping.name != state.record.by:
        check_few_groups(grouping, pool)
    return grouping.name
