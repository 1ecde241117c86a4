"""A row's cells, as a person who labels it should see them."""

from __future__ import annotations

import polars as pl

from fewlabels._core.arrays import IntArray
from fewlabels._study.labelling.worklist import Worklist
from fewlabels._study.pool.study_pool import StudyPool

# SVG is left out, since it can hold a script.
PICTURE_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".avif": "image/avif",
    ".bmp": "image/bmp",
}

_LONG_TEXT = 60


def shown_cells(pool: StudyPool, rows: IntArray) -> pl.DataFrame:
    """The ID comes first. The pool's own labels are left out, so that they sway nobody."""
    frame = pool.readable(rows)
    hidden = {pool.source.find(target) for target in pool.roles.targets}
    names = dict.fromkeys([*([pool.ids.column] if pool.ids else []), *frame.columns])
    return frame[[name for name in names if name not in hidden]]


def is_picture(cell: str) -> bool:
    return cell.lower().endswith(tuple(PICTURE_TYPES))


def long_columns(worklist: Worklist, cells: pl.DataFrame) -> list[str]:
    """The columns to read as prose."""
    prose = {column.name for column in worklist.state.record.schema if column.role == "words"}
    texts = (column for column in cells if column.dtype == pl.String)
    return [
        c.name
        for c in texts
        if c.name in prose or (c.rename("").str.len_chars() > _LONG_TEXT).any()
    ]


def with_numbers(worklist: Worklist, cells: pl.DataFrame) -> pl.DataFrame:
    """The waiting rows' cells, with a file's numbers read, whatever its decimal mark."""
    table = worklist.state.pool.table.take(pl.Series([s.row for s in worklist.waiting]).to_numpy())
    texts = {column.name for column in cells if column.dtype == pl.String}
    schema = worklist.state.record.schema
    names = [c.name for c in schema if (c.kind, c.role) == ("number", "value") and c.name in texts]
    numbers = {n: pl.Series(table.numeric([n])[:, 0], nan_to_null=True) for n in names}
    return pl.DataFrame(cells.to_dict() | numbers)
