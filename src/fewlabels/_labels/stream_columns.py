"""The labels in one chunk of a table that is read as a stream."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fewlabels._core.arrays import BoolArray
from fewlabels._labels.class_names import class_name
from fewlabels._labels.labels import Labels
from fewlabels._labels.parser import FAILURE_WORDS
from fewlabels._labels.stream_parser import batch_labels
from fewlabels._labels.targets import Class
from fewlabels._labels.typed import says
from fewlabels._tables.inference.column_types import ColumnTypes, typed_table
from fewlabels._tables.inference.guessing import kind_of_cells
from fewlabels._tables.parsing.numbers import is_missing, read_numbers
from fewlabels._tables.parsing.text import as_text
from fewlabels._tables.source import Reading, Source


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
