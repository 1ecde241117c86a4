"""The columns that a user names as targets, IDs, prices and groups."""

from __future__ import annotations

from difflib import get_close_matches

from fewlabels._core.errors import InputError, quoted
from fewlabels._core.row_names import POOL_ROW
from fewlabels._pools.grouping import AS_GROUPS
from fewlabels._storage.study_record import Roles
from fewlabels._tables.source import Source

WEIGHT = "sampling_weight"


def resolved(source: Source, roles: Roles) -> Roles:
    """Check the names that the user gave, and spell them as the pool does."""
    targets = [source.find(name) or name.strip() for name in roles.targets]
    if not targets or not all(targets):
        raise InputError("The target has no name. Name what will be measured, such as 'yield'.")
    roles = Roles(
        targets=targets,
        id=roles.id and source.column(roles.id, "given as the ID"),
        cost=roles.cost and source.column(roles.cost, "given as the price"),
        ignore=[source.column(name, "given to be ignored") for name in roles.ignore],
        text=[source.column(name, "given to be read as text") for name in roles.text],
        show=[source.column(name, "given to be shown") for name in roles.show],
        group=roles.group and source.column(roles.group, AS_GROUPS),
    )
    taken = {
        POOL_ROW,
        WEIGHT,
        *(name.casefold() for name in (roles.id, roles.cost, roles.group) if name),
    }
    for target in targets:
        if target.casefold() in taken:
            raise InputError(
                f"The target cannot be called {quoted(target)}: another column of the sheet "
                "has that name. Give each target a name of its own."
            )
        taken.add(target.casefold())
        others = [name for name in source.frame.columns if name not in (*targets, *roles.ignore)]
        if source.find(target) is None and (close := get_close_matches(target, others, 1, 0.8)):
            source.notes.append(
                f"{source.name} has no column {quoted(target)}, so it is a new target. If "
                f"{quoted(close[0])} was meant, start again: it is now being used as a feature."
            )
    return roles
