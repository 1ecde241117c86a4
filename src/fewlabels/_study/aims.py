"""Set or change what a study's labels are for."""

from __future__ import annotations

from dataclasses import asdict
from numbers import Integral
from typing import Any

from fewlabels._core.errors import InputError
from fewlabels._goals.best.criteria import tasks_of
from fewlabels._goals.best.search import check_search
from fewlabels._goals.census import check_few_groups
from fewlabels._goals.goal import BY, Aim
from fewlabels._goals.goals import goal_of
from fewlabels._pools.grouping import Grouping
from fewlabels._selection.constraints import check_not_both
from fewlabels._study.state import State


def aimed(state: State, changes: dict[str, Any]) -> State:
    """The study with these fields of its ``Aim``. Those that are None stay as they are.

    Whether it allows "replicates" may be among them.
    """
    given = {name: value for name, value in changes.items() if value is not None}
    if "replicates" in given:
        state = state.changed(replicates=bool(given.pop("replicates")))
        check_not_both(bool(state.record.roles.group), state.record.replicates)
    if not given:
        return state
    if not isinstance(by := given.get("by", ""), str | Integral):
        raise InputError(
            "A study that has begun groups its means by one of its columns. Add the groups to the "
            'pool as a column, with update, and name it, as in by="region".'
        )
    if "by" in given:
        given["by"] = None if by == "" else _groups_column(state, by)
    given |= {name: str(given[name]) or None for name in ("find", "optimize") if name in given}
    if "require" in given:
        texts = (
            given["require"] if isinstance(given["require"], list | tuple) else [given["require"]]
        )
        given["require"] = tuple(filter(None, map(str, texts)))
    aim = Aim(**asdict(state.record.aim) | given)
    goal_of(aim)
    check_search(aim, given, tasks_of(state.labels.targets, state.record.task), state.record.method)
    return state.changed(**asdict(aim))


def _groups_column(state: State, by: Any) -> str:
    grouping = Grouping.of(pool := state.pool.present, by, BY)
    if grouping.name != state.record.by:
        check_few_groups(grouping, pool)
    return grouping.name
