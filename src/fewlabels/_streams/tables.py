"""Read a table's chunks as minibatches, and write its queried rows as a sheet."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fewlabels._core.arrays import BoolArray, FloatArray
from fewlabels._core.errors import POOL_ROW, InputError, listed, quoted
from fewlabels._features.columns import ID_NAME, SAVED_INDEX, twin_notes
from fewlabels._importance_updates.inputs import check_importances, check_numbers
from fewlabels._labels.class_names import class_name
from fewlabels._labels.labels import Class, Labels
from fewlabels._labels.parser import FAILURE_WORDS
from fewlabels._labels.streamed import batch_labels, typed_classes
from fewlabels._labels.typed import says
from fewlabels._streams.feature_hashing import Columns, plain_text
from fewlabels._streams.minibatch import HashedLearner, Minibatch, QueriedRows, StreamRoles
from fewlabels._tables.column_types import ColumnTypes, kind_of_cells, typed_table
from fewlabels._tables.dates import MICROSECONDS_PER_DAY
from fewlabels._tables.numbers import is_missing, padded, read_numbers
from fewlabels._tables.source import Reading, Source
from fewlabels._tables.table import guarded
from fewlabels._tables.text import as_text, blanked
from fewlabels._tables.writing import Dialect, distinct_names, file_bytes, format_of, xlsx_bytes

# The columns that a sifted sheet has before the row's own.
PROBABILITY, IMPORTANCE = "query_probability", "query_importance"
SHEET_COLUMNS = POOL_ROW, PROBABILITY, IMPORTANCE

# Fewer rows could have different whole numbers by chance.
_ENOUGH_FOR_AN_ID = 10

# With more values a column is free text, where Ok and ok are no slip.
_MOST_CATEGORIES = 100


def table_batch(source: Source, columns: Columns, learner: HashedLearner) -> Minibatch:
    """Read the next chunk. Without the target's column, no row has a label."""
    table, target = columns.types.table(source), source.find(columns.target)

    def tags() -> list[str]:
        name = (columns.id and source.find(columns.id)) or (
            is_sheet(source) and source.find(POOL_ROW)
        )
        return as_text(source.frame[name]).fill_null("").to_list() if name else [""] * len(table)

    place = partial(source.place, column=target or columns.target)
    if not target:
        labels = batch_labels(np.full(len(table), np.nan))
    elif learner.settings.has_classes:
        texts, positions = chunk_spellings(blanked(source).frame[target], learner.classes)
        labels = typed_classes(texts, positions, place, learner.check_classes, learner.spellings)
    else:
        labels = chunk_numbers(source, target, columns.types.defaults)
        check_numbers(np.nan_to_num(labels.values), learner.settings.loss, place)
    importances = _importances(source, columns, ~np.isnan(labels.values))
    return Minibatch(columns.rows(table, learner.n_features), labels, importances, tags, source)


def _importances(source: Source, columns: Columns, is_labelled: np.ndarray) -> FloatArray:
    # A sheet's own column already includes the importance that the row came with.
    stated = IMPORTANCE if is_sheet(source) else columns.importance
    if not (name := stated and source.find(stated)):
        note = f"{source.name} has no column {stated!r}, so every row has importance 1."
        if stated and is_labelled.any() and note not in source.notes:
            source.notes.append(note)
        return np.ones(len(is_labelled))
    values = ColumnTypes({name: "number"}, columns.types.defaults).table(source).numbers[:, 0]
    importances = np.where(np.isnan(values) & ~is_labelled, 1.0, values)
    check_importances(importances, partial(source.place, column=name), "a blank")
    return importances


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
            source.notes.extend(twin_notes(name, texts.filter(texts.str.contains(r"\p{L}"))))


def _is_id(source: Source, name: str) -> bool:
    if not ID_NAME.fullmatch(name) or source.frame.height < _ENOUGH_FOR_AN_ID:
        return False
    cells = as_text(source.frame[name])
    return cells.str.contains("^[0-9]+$").all() and cells.n_unique() == len(cells)


def chunk_means_classes(source: Source, name: str) -> bool:
    """A column means classes if it would be categories as a feature.

    Unlike ``means_classes``, that takes in codes such as 007, and 1, 2, "3+".
    """
    column = source.frame[name]
    if column.dtype == pl.Categorical and as_text(column).str.contains(r"\d[.,]\d").any():
        # A JSON file's strings, which among labels may be amounts and words such as failed.
        source = replace(source, frame=pl.DataFrame({name: (column := as_text(column))}))
    if column.dtype == pl.String and kind_of_cells(as_text(column)) == "number":
        source, _ = _without_failures(source, name)
    table = typed_table(replace(source, notes=[]), {name: None})
    is_text = name in table.texts and table.texts[name].is_not_null().any()
    return is_text or table.kinds[name] == "boolean"


def chunk_numbers(source: Source, name: str, defaults: Reading) -> Labels:
    """Read numbers with the decimal mark that earlier chunks have shown."""
    source, failed = _without_failures(source, name)
    return batch_labels(ColumnTypes({name: "number"}, defaults).table(source).numbers[:, 0], failed)


def chunk_spellings(
    column: pl.Series, known: Iterable[Class]
) -> tuple[list[str | None], NDArray[np.integer[Any]]]:
    """The distinct labels, with None for a blank, and each row's position among them.

    Among words, NA or None may be a class. Among numbers they are blanks.
    """
    cells = as_text(column).fill_null("")
    distinct = cells.unique(maintain_order=True)
    texts = pl.Series([_spelling(cell) or None for cell in distinct], dtype=pl.String)
    blank = is_missing(texts)
    has_words = any(isinstance(name, str) for name in known)
    if has_words or (~blank & ~read_numbers(texts).readable).any():
        blank = blank & texts.str.contains(r"(?i)^(\?$|nan$|#)").fill_null(True).to_numpy()
    positions = cells.cast(pl.Enum(distinct)).to_physical().to_numpy()
    return texts.set(pl.Series(blank), None).to_list(), positions


def _without_failures(source: Source, name: str) -> tuple[Source, BoolArray]:
    """The chunk with a blank for each failed measurement, and which those are."""
    column, failed = source.frame[name], np.zeros(source.frame.height, bool)
    if not column.dtype.is_numeric() and (failed := says(as_text(column), FAILURE_WORDS)).any():
        blanked = as_text(column).set(pl.Series(failed), None)
        source = replace(source, frame=pl.DataFrame(source.frame.to_dict() | {name: blanked}))
    return source, failed


def _spelling(cell: str) -> str:
    """A whole number stays as it was typed, so that +1 is reported as +1."""
    name = class_name(" ".join(cell.split()))
    return name if isinstance(name, str) else cell


def sheet_pieces(parts: Iterator[QueriedRows], columns: Columns, out: Path) -> Iterator[bytes]:
    """The file's bytes, before any gzip. Only xlsx and Parquet hold all chosen rows at once."""
    path = out.with_suffix("") if out.suffix.lower() == ".gz" else out
    kind = format_of(path)
    if kind == "jsonl":
        yield from (file_bytes(_frame(part, columns, None), path, Dialect()) for part in parts)
        return
    if kind in ("xlsx", "parquet"):
        frame = pl.concat([_frame(part, columns, None) for part in parts], how="vertical_relaxed")
        if kind == "xlsx":
            yield xlsx_bytes(frame, [columns.target])
        else:
            yield file_bytes(frame, path, Dialect())
        return
    dialect = None
    for part in parts:
        is_first, dialect = not dialect, dialect or Dialect.of(part.part)
        frame = _frame(part, columns, dialect)
        header = b"" if is_first else file_bytes(frame.clear(), path, dialect)
        yield file_bytes(frame, path, dialect)[len(header) :]


def _frame(queried: QueriedRows, columns: Columns, dialect: Dialect | None) -> pl.DataFrame:
    """Numbers and dates are written so that a short sheet cannot be read in another way."""
    source: Source = queried.part
    table = columns.types.table(source).take(queried.rows)
    settled = {source.find(n): n for n, kind in table.kinds.items() if kind in ("number", "date")}
    tag = columns.id and source.find(columns.id)
    own = [
        pl.Series(POOL_ROW, queried.before + queried.rows + 1),
        pl.Series(columns.target, [None] * len(table), pl.String),
        _numbers(pl.Series(PROBABILITY, queried.probabilities).round_sig_figs(8), dialect),
        _numbers(pl.Series(IMPORTANCE, queried.importances).round_sig_figs(8), dialect),
    ]
    for column in source.frame[queried.rows]:
        if name := settled.get(column.name):
            values = guarded(pl.Series(column.name, table.numeric([name])[:, 0], nan_to_null=True))
            own.append(_dates(values) if table.kinds[name] == "date" else _numbers(values, dialect))
        elif column.name != source.find(columns.target):
            own.append(as_text(column))
    named = dict(zip(distinct_names(column.name for column in own), own, strict=True))
    order = dict.fromkeys([POOL_ROW, tag if tag in named else POOL_ROW, *named])
    return pl.DataFrame({name: named[name] for name in order})


def _numbers(values: pl.Series, dialect: Dialect | None) -> pl.Series:
    if dialect is None:
        return values
    texts = [text and padded(text).replace(".", dialect.decimal) for text in as_text(values)]
    return pl.Series(values.name, texts, pl.String)


def _dates(days: pl.Series) -> pl.Series:
    return as_text((days * MICROSECONDS_PER_DAY).round().cast(pl.Int64).cast(pl.Datetime("us")))
