"""Find the labels in a pool's target column, without holding the blank cells."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from fewlabels._core.errors import InputError, quoted
from fewlabels._tables.parsing.blanks import blanked
from fewlabels._tables.parsing.numbers import MISSING_WORDS
from fewlabels._tables.parsing.text import as_text
from fewlabels._tables.pieces import Pieces
from fewlabels._tables.source import Source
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
