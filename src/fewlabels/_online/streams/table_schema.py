"""Settle what each column of a table is for, from its first chunk or from a saved model."""

from __future__ import annotations

from dataclasses import replace

from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._core.row_names import POOL_ROW
from fewlabels._features.encoding.columns import _ID_NAME, SAVED_INDEX, Column, spelling_notes
from fewlabels._online.streams.feature_hashing import Columns, plain_text
from fewlabels._online.streams.roles import StreamRoles
from fewlabels._tables.inference.column_types import ColumnTypes
from fewlabels._tables.parsing.text import as_text
from fewlabels._tables.source import Source
from fewlabels._tables.table import guarded

# The columns that a sifted sheet has before the row's own.
PROBABILITY, IMPORTANCE = "query_probability", "query_importance"
SHEET_COLUMNS = POOL_ROW, PROBABILITY, IMPORTANCE

# Fewer rows could have different whole numbers by chance.
_ENOUGH_FOR_AN_ID = 10

# With more values a column is free text, where Ok and ok are no slip.
_MOST_CATEGORIES = 100


def new_columns(source: Source, roles: StreamRoles) -> Columns:
    assert roles.target
    target = source.column(roles.target, "given as --target")
    importance = roles.importance and source.column(roles.importance, "given as --importance")
    tag = roles.id and source.column(roles.id, "given as --id")
    _check_apart([target, importance, tag])
    ignored = [source.column(name, "given as --ignore") for name in roles.ignore]
    texts = [source.column(name, "given as --text") for name in roles.text]
    own = [found for name in SHEET_COLUMNS if (found := source.find(name))]
    if target in own:
        raise InputError(f"Sheets have a column {quoted(target)} of their own. Rename the target.")
    if not is_sheet(source) and (taken := set(own) - {importance, tag, *ignored}):
        source.notes.append(
            f"{source.name}: left out {listed(sorted(taken))}, since sheets have a column of that "
            "name. Rename it to learn from it."
        )
    left_out = {target, importance, tag, *ignored, *own}
    left_out |= {name for name in source.frame.columns if SAVED_INDEX.fullmatch(name)}
    names = [name for name in source.frame.columns if name not in left_out]
    if ids := [name for name in names if name not in texts and _is_id(source, name)]:
        source.notes.append(
            f"{source.name}: left out {listed(ids)}, which looks like an ID (by its name, and no "
            "number repeats)."
        )
    types = ColumnTypes({n: "text" if n in texts else None for n in names if n not in ids})
    if not types.kinds:
        raise InputError(
            f"{source.name} has no column to learn from besides {quoted(target)}. Add some or, "
            "if the columns were not told apart, give --separator."
        )
    _note_spellings(source, [target, *types.kinds])
    return Columns(target, importance, tag, types)


def continued_columns(source: Source, roles: StreamRoles, saved: Columns) -> Columns:
    """The saved model's features, with any other roles that the user names now."""
    if not any(map(source.find, [saved.target, *saved.types.kinds])):
        raise InputError(
            f"{source.name} has no header that names the model's columns: the row taken for one "
            f"holds {listed(source.frame.columns)}. Add a first row that names "
            f"{listed(saved.types.kinds)}, or say which row does with --header-row."
        )
    features = {source.column(name): kind for name, kind in saved.types.kinds.items()}
    given = {"target": roles.target, "importance": roles.importance, "id": roles.id}
    named = {role: source.column(n, f"given as --{role}") for role, n in given.items() if n}
    retyped = [
        name for name in map(source.find, roles.text) if name and features.get(name) != "text"
    ]
    changed = [*named.values(), *map(source.find, roles.ignore), *retyped]
    if changed := [name for name in changed if name in features]:
        raise InputError(
            f"The saved model has learned from {listed(changed)}, and cannot read it in another "
            "way. Leave out the option, or start a new model."
        )
    columns = replace(saved, **named)  # type: ignore[arg-type]
    others = [
        name and source.find(name) for name in (columns.target, columns.importance, columns.id)
    ]
    _check_apart(others)
    known = {*features, *others, *map(source.find, (*SHEET_COLUMNS, *roles.ignore))}
    if extra := [name for name in source.frame.columns if name not in known]:
        source.notes.append(f"{source.name}: the model does not use {listed(extra)}.")
    _note_spellings(source, [name for name in (others[0], *features) if name])
    return columns


def is_sheet(source: Source) -> bool:
    return bool(source.find(PROBABILITY) and source.find(IMPORTANCE))


def _check_apart(names: list[str | None]) -> None:
    given = [name for name in names if name]
    if len(set(given)) < len(given):
        raise InputError("--target, --importance and --id need different columns. Correct them.")


def _note_spellings(source: Source, names: list[str]) -> None:
    for name in names:
        if (cells := guarded(source.frame[name])).n_unique() <= _MOST_CATEGORIES:
            texts = plain_text(as_text(cells.unique())).drop_nulls().unique()
            words = tuple(texts.filter(texts.str.contains(r"\p{L}")))
            column = Column(name, "text", "category", "", levels=words, shares=(1.0,) * len(words))
            source.notes.extend(spelling_notes(column, n_rows=2))


def _is_id(source: Source, name: str) -> bool:
    if not _ID_NAME.fullmatch(name) or source.frame.height < _ENOUGH_FOR_AN_ID:
        return False
    cells = as_text(source.frame[name])
    return cells.str.contains("^[0-9]+$").all() and cells.n_unique() == len(cells)
