"""The columns that are no features: their names as the user gave them, and the labels in them."""

from __future__ import annotations

from dataclasses import replace
from difflib import get_close_matches
from functools import partial

import numpy as np

from fewlabels._core.errors import InputError, quoted
from fewlabels._core.row_names import POOL_ROW
from fewlabels._pools.grouping import AS_GROUPS
from fewlabels._storage.study_record import Roles
from fewlabels._tables.formats.pictures import PICTURE
from fewlabels._tables.parsing.blanks import blanked
from fewlabels._tables.parsing.numbers import MISSING_WORDS
from fewlabels._tables.parsing.text import as_text
from fewlabels._tables.pieces import Pieces
from fewlabels._tables.source import Source
from fewlabels._tables.table import guarded

WEIGHT = "sampling_weight"

MAX_POOL_LABELS = 1_000_000


def resolved(source: Source, roles: Roles) -> Roles:
    """Check the names that the user gave, and spell them as the pool does."""
    targets = [source.find(name) or name.strip() for name in roles.targets]
    if not targets or not all(targets):
        raise InputError("The target has no name. Name what will be measured, such as 'yield'.")
    id_name = roles.id or PICTURE * source.is_listing
    roles = Roles(
        targets=targets,
        id=source.column(id_name, "given as the ID") if id_name else roles.id,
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


def filled_cells(table: Pieces, column: str) -> Source:
    """Words such as "none" may be classes, unless they are too many to be labels."""
    for blanks in (), MISSING_WORDS:
        if found := table.summarise([column], partial(_filled_only, blanks), _joined):
            return replace(found, notes=table.head.notes, top=table.head.frame)
    raise InputError(
        f"{table.head.name} already has over {MAX_POOL_LABELS:,} labels in {quoted(column)}, "
        "which is the limit. To ask for new labels, name a new target and --ignore this column. "
        "To learn from these, use fewlabels learn."
    )


def _filled_only(blanks: tuple[str, ...], excerpt: Source) -> Source | None:
    excerpt = blanked(excerpt)
    cells = guarded(excerpt.frame.to_series())
    if cells.dtype.is_numeric():
        filled = (cells.fill_nan(None) if cells.dtype.is_float() else cells).is_not_null()
    else:
        texts = as_text(cells)
        filled = texts.str.to_lowercase().is_in(blanks).not_() if blanks else texts.is_not_null()
    rows = np.flatnonzero(filled.fill_null(False).to_numpy())
    return excerpt.take(rows) if len(rows) <= MAX_POOL_LABELS else None


def _joined(first: Source | None, second: Source | None) -> Source | None:
    if first and second and len(first.positions) + len(second.positions) <= MAX_POOL_LABELS:
        return first.stacked_on(second)
    return None
