"""Turn a table's chunks into batches."""

from __future__ import annotations

from functools import partial

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.row_names import POOL_ROW
from fewlabels._labels.stream_columns import chunk_numbers, chunk_spellings
from fewlabels._labels.stream_parser import batch_labels, typed_classes
from fewlabels._online.learning.input_checks import check_importances, check_numbers
from fewlabels._online.streams.feature_hashing import Columns
from fewlabels._online.streams.hashed_learner import HashedLearner
from fewlabels._online.streams.minibatch import Minibatch
from fewlabels._online.streams.table_schema import IMPORTANCE, is_sheet
from fewlabels._tables.inference.column_types import ColumnTypes
from fewlabels._tables.parsing.blanks import blanked
from fewlabels._tables.parsing.text import as_text
from fewlabels._tables.source import Source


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
