"""Find the labels in a pool's target column, without holding the blank cells, and keep them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from fewlabels._core.errors import InputError, quoted
from fewlabels._labels.class_names import ClassNames
from fewlabels._labels.labels import LIMIT_SIGNS
from fewlabels._labels.parser import means_classes
from fewlabels._labels.targets import Task
from fewlabels._labels.typed import TypedColumn
from fewlabels._tables.parsing.blanks import blanked
from fewlabels._tables.parsing.numbers import MISSING_WORDS
from fewlabels._tables.parsing.text import as_text
from fewlabels._tables.pieces import Pieces
from fewlabels._tables.source import Reading, Source
from fewlabels._tables.table import guarded

MAX_POOL_LABELS = 1_000_000


def filled_cells(table: Pieces, column: str) -> Source:
    """Words such as "none" may be classes, unless they are too many to be labels."""
    for blanks in (), MISSING_WORDS:
        if found := table.summarise([column], partial(_filled, blanks), _joined):
            return replace(found, notes=table.head.notes, top=table.head.frame)
    raise InputError(
        f"{table.head.name} already has over {MAX_POOL_LABELS:,} labels in {quoted(column)}, "
        "which is the limit. To ask for new labels, name a new target and --ignore this column. "
        "To learn from these, use fewlabels learn."
    )


def plain_labels(column: TypedColumn, task: Task | None) -> dict[int, str | bool]:
    """By position, labels that read the same without their file: numbers have a decimal point."""
    cells = guarded(column.source.frame[column.name])
    labels = (cells if cells.dtype == pl.Boolean else as_text(cells)).to_list()
    if task == "classification" or (task is None and means_classes([column])):
        values, failed = column.classes(ClassNames.of(column.filled(), ()))
    else:
        values, failed, sides = column.numbers()
        for at in np.flatnonzero(~np.isnan(values)).tolist():
            labels[at] = f"{LIMIT_SIGNS[sides[at]]}{float(values[at])!r}"
    return {int(column.rows[at]): labels[at] for at in np.flatnonzero(failed | ~np.isnan(values))}


def kept_column(name: str, target: str, labels: Mapping[int, str | bool]) -> TypedColumn:
    """Make a column of ``plain_labels`` again."""
    is_boolean = all(isinstance(label, bool) for label in labels.values())
    cells = pl.Series(target, [each if is_boolean else str(each) for each in labels.values()])
    rows = np.array(list(labels), np.int64)
    source = Source(name, cells.to_frame(), reading=Reading(decimal="."), positions=rows)
    return TypedColumn(source, target, rows)


def _filled(blanks: tuple[str, ...], excerpt: Source) -> Source | None:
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
