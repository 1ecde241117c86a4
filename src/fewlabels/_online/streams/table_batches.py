"""Turn a table's chunks into batches."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from fewlabels._core.arrays import FloatArray, first_where
from fewlabels._core.errors import InputError
from fewlabels._online.streams.feature_hashing import Columns, plain_text
from fewlabels._online.streams.hashed_learner import HashedLearner
from fewlabels._online.streams.minibatch import Batch, check_amounts, class_labels
from fewlabels._online.streams.table_schema import IMPORTANCE, ROW, is_sheet
from fewlabels._tables.inference.column_types import ColumnTypes
from fewlabels._tables.parsing.numbers import is_missing, read_numbers
from fewlabels._tables.parsing.text import as_text
from fewlabels._tables.source import Source


def table_batch(source: Source, columns: Columns, learner: HashedLearner) -> Batch:
    """Read the next chunk. Without the target's column, no row has a label."""
    table, target = columns.types.table(source), source.find(columns.target)

    def place(row: int) -> str:
        return source.place(row, target or columns.target)

    def tags() -> list[str]:
        name = (columns.id and source.find(columns.id)) or (is_sheet(source) and source.find(ROW))
        return as_text(source.frame[name]).fill_null("").to_list() if name else [""] * len(table)

    labels = np.full(len(table), np.nan)
    classes: list[Any] = []
    if target and learner.settings.has_classes:
        labels, classes = class_labels(_class_texts(source.frame[target], learner), learner, place)
    elif target:
        labels = _numbers(source, target, columns)
        check_amounts(labels, learner.settings.loss, place)
    importances = _importances(source, columns, ~np.isnan(labels))
    return Batch(columns.rows(table, learner.n_features), labels, importances, tags, place, classes)


def _numbers(source: Source, name: str, columns: Columns) -> FloatArray:
    return ColumnTypes({name: "number"}, columns.types.habits).table(source).numbers[:, 0]


def _class_texts(column: pl.Series, learner: HashedLearner) -> list[str | None]:
    """Among words, NA or None may be a class. Among numbers they are blanks."""
    cells = plain_text(as_text(column).str.normalize("NFC"))
    distinct = cells.drop_nulls().unique()
    missing = is_missing(distinct)
    has_words = any(isinstance(name, str) for name in learner.classes)
    has_words |= bool((~missing & ~read_numbers(distinct).readable).any())
    blanks = distinct.filter(missing).to_list()
    if has_words:
        blanks = [text for text in blanks if text.lower() in ("?", "nan") or text[0] == "#"]
    return cells.replace(blanks, [None] * len(blanks)).to_list() if blanks else cells.to_list()


def _importances(source: Source, columns: Columns, is_labelled: np.ndarray) -> FloatArray:
    # A sheet's own column already includes the importance that the row came with.
    stated = IMPORTANCE if is_sheet(source) else columns.importance
    if not (name := stated and source.find(stated)):
        note = f"{source.name} has no column {stated!r}, so every row has importance 1."
        if stated and is_labelled.any() and note not in source.notes:
            source.notes.append(note)
        return np.ones(len(is_labelled))
    importances = _numbers(source, name, columns)
    if (row := first_where((importances < 0) | (np.isnan(importances) & is_labelled))) is not None:
        shown = "a blank" if np.isnan(importances[row]) else f"{importances[row]:g}"
        raise InputError(
            f"{source.place(row, name)}: {shown} cannot be an importance. Give a number from 0; "
            "an ordinary row has 1."
        )
    return np.where(np.isnan(importances), 1.0, importances)
