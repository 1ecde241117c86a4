"""Turn a user's array or data frame into a source, and a typed table into plain cells."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from fewlabels._core.arrays import EPSILON
from fewlabels._core.errors import InputError, quoted
from fewlabels._tables.source import Source, check_width, other_names, told_apart
from fewlabels._tables.table import Kind, Table, positional_names
from fewlabels._tables.text import cell_text

if TYPE_CHECKING:
    import narwhals as nw

Cell = float | str | None


def frame_source(data: Any, name: str) -> Source:
    """Wrap a data frame or a two-dimensional array. A frame's index plays no part."""
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    notes: list[str] = []
    if isinstance(data, np.ndarray):
        names = titles = positional_names(data.shape[1])
        columns = [_from_array(data[:, index]) for index in range(data.shape[1])]
    else:
        import narwhals as nw

        labels = data.column_names if hasattr(data, "column_names") else data.columns
        check_width(name, len(labels))
        names = told_apart(titles := [str(label) for label in labels], name, notes)
        if notes:
            data = (
                data.set_axis(names, axis=1)
                if hasattr(data, "iloc")
                else data.rename_columns(names)
            )
        frame = nw.from_native(data, eager_only=True)
        columns = [_from_series(column, name) for column in frame.iter_columns()]
    cells = pl.DataFrame(dict(zip(names, columns, strict=True)))
    return Source(name, cells, notes=notes, other_names=other_names(titles, names))


def _from_series(column: nw.Series[Any], table: str) -> pl.Series:
    import narwhals as nw

    native, dtype = column.to_native(), column.dtype
    if dtype in (nw.List, nw.Array) and getattr(dtype, "inner", dtype).is_numeric():
        is_polars = isinstance(native, pl.Series)
        return native if is_polars else _vectors(column.to_list())
    if dtype.is_nested() or str(getattr(native, "dtype", "")).startswith("complex"):
        raise InputError(
            f"{table}, column {quoted(column.name)}: its cells are not plain values. "
            "Split it into columns of real numbers, text, booleans or dates."
        )
    if isinstance(native, pl.Series) and dtype != nw.Object:
        return native
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if dtype.is_numeric() or dtype in (nw.Datetime, nw.Duration, nw.Boolean):
        values = column.to_numpy()
        if values.dtype != object:
            return _from_array(values)
    blank = column.is_null().to_numpy()
    cells = [None if b else cell for cell, b in zip(column.to_list(), blank, strict=True)]
    if dtype in (nw.Categorical, nw.Enum):
        return _texts(cells).cast(pl.Categorical)
    return _from_objects(cells)


def _from_array(values: np.ndarray) -> pl.Series:
    if values.dtype.kind in "mM":
        return pl.Series(values.astype(f"{values.dtype.kind}8[us]"))
    if values.dtype.kind == "f":
        kind = np.float32 if values.dtype.itemsize <= 4 else np.float64
        return pl.Series(values.astype(kind), nan_to_null=True)
    if values.dtype.kind in "biu":
        return pl.Series(values)
    return _from_objects(values.tolist())


def _from_objects(cells: list[Any]) -> pl.Series:
    """Keep numbers and booleans. Anything else becomes text, to be read as a file's is."""
    cells = [None if _is_blank(cell) else cell for cell in cells]
    types = set(map(type, cells)) - {type(None)}
    if types and all(issubclass(kind, bool | np.bool_) for kind in types):
        return pl.Series([None if cell is None else bool(cell) for cell in cells])
    if types and all(issubclass(kind, Real | Decimal) for kind in types):
        return pl.Series([None if cell is None else float(cell) for cell in cells])
    if types and types <= {list, np.ndarray} and _are_vectors(cells):
        return _vectors(cells)
    return _texts(cells)


def _are_vectors(cells: list[Any]) -> bool:
    try:
        arrays = [np.asarray(cell) for cell in cells if cell is not None]
    except ValueError:
        return False
    return all(each.ndim == 1 and each.dtype.kind in "iuf" for each in arrays)


def _vectors(cells: list[Any]) -> pl.Series:
    rows = [None if _is_blank(cell) else pl.Series(np.asarray(cell, np.float64)) for cell in cells]
    return pl.Series(rows, dtype=pl.List(pl.Float64))


def _texts(cells: list[Any]) -> pl.Series:
    return pl.Series([None if cell is None else cell_text(cell) for cell in cells], dtype=pl.String)


def _is_blank(cell: Any) -> bool:
    is_nan = isinstance(cell, float | np.floating) and cell != cell
    return is_nan or type(cell).__name__ in ("NAType", "NaTType")


def table_of(
    rows: Sequence[Mapping[str, Cell]], kinds: Mapping[str, Kind], folder: Path | None = None
) -> Table:
    """A cell that is absent, or of another kind than its column, is blank.

    >>> table_of([{"a": 1.0}, {"a": "one"}, {}], {"a": "number"}).numbers.ravel()
    array([ 1., nan, nan])
    """

    def column(name: str) -> list[Cell]:
        return [row[name] if holds(row, name, kinds[name]) else None for row in rows]

    numeric = [column(name) for name, kind in kinds.items() if kind != "text"]
    numbers = np.array(numeric, dtype=np.float64).reshape(len(numeric), len(rows)).T
    texts = {n: pl.Series(n, column(n), pl.String) for n, kind in kinds.items() if kind == "text"}
    return Table(dict(kinds), numbers, np.full(len(numeric), EPSILON), texts, folder=folder)


def holds(row: Mapping[str, Cell], name: str, kind: Kind) -> bool:
    """Whether the row has a cell, blank or not, that fits this column."""
    return name in row and (row[name] is None or isinstance(row[name], str) == (kind == "text"))


def only(table: Table, names: Iterable[str]) -> Table:
    """The table with just these columns."""
    kinds = {name: table.kinds[name] for name in names}
    numeric = [name for name, kind in kinds.items() if kind != "text"]
    precision = dict(zip(table.numeric_names, table.precision, strict=True))
    return Table(
        kinds,
        table.numeric(numeric),
        np.array([precision[name] for name in numeric]),
        {name: table.texts[name] for name in kinds if name in table.texts},
        folder=table.folder,
    )


def with_texts(table: Table, texts: Mapping[str, pl.Series]) -> Table:
    kinds: dict[str, Kind] = dict.fromkeys(texts, "text")
    return replace(table, kinds=table.kinds | kinds, texts=table.texts | dict(texts))
