"""Recognise and check a caller's arrays, without importing polars."""

from __future__ import annotations

from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from fewlabels._core.arrays import EPSILON, Sparse
from fewlabels._core.errors import InputError, counted, quoted
from fewlabels._tables.source import Source
from fewlabels._tables.table import Table, positional_names


def is_frame(data: Any) -> bool:
    return hasattr(type(data), "columns")


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def is_sparse(data: Any) -> bool:
    return hasattr(data, "tocsr")


def as_sparse(data: Any) -> Sparse:
    """Any matrix as rows of floats. Repeated entries are added up."""
    from scipy.sparse import csr_array

    if data.dtype.kind not in "biuf":
        raise TypeError(f"its type is {data.dtype}")
    matrix = csr_array(data, dtype=np.float32 if data.dtype == np.float32 else np.float64)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def named_as(source: Source, order: list[str] | None, has_names: bool) -> Source:
    """Give a source the pool's names by position, where either has none."""
    if order and (not has_names or order == positional_names(len(order))):
        check_count(source.name, source.frame.width, len(order))
        if set(source.frame.columns) != set(order):
            frame = source.frame.clone()
            frame.columns = order
            return replace(source, frame=frame)
    return source


def as_matrix(data: Any, name: str) -> np.ndarray:
    if isinstance(data, str | PathLike):
        raise InputError(
            f"{name} is the path {quoted(data)}, not a table. "
            "Give fewlabels.scan(path), or read the file into a data frame first."
        )
    if is_sparse(data):
        raise InputError(
            f"{name} is a sparse matrix, which a sheet cannot show. Use fewlabels.select and "
            "fewlabels.fit, or make it dense with .toarray()."
        )
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(np.ma.getmaskarray(data), np.nan, data.data)
    try:
        matrix = np.asarray(data)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths. Fill gaps with NaN.") from None
    if matrix.dtype.kind == "U" and not isinstance(data, np.ndarray):
        matrix = np.asarray(data, dtype=object)
    if matrix.shape == (0,):
        raise InputError(f"{name} is empty. Give a table with at least one row.")
    if matrix.ndim != 2:
        raise InputError(
            f"{name} has shape {matrix.shape}, but a table has rows and columns. Give a data "
            "frame or a 2-D array; .reshape(-1, 1) makes one column, .reshape(1, -1) one row."
        )
    if matrix.dtype.kind in "cV":
        raise InputError(f"{name} has cells of type {matrix.dtype}. Give real numbers or text.")
    return matrix


def check_count(name: str, count: int, expected: int) -> None:
    if count != expected:
        raise InputError(
            f"{name} has {counted(count, 'column')}, and the pool had {expected:,}. Without names "
            "to match them by, give the same columns in the same order."
        )


def place_in_array(name: str, names: list[str], row: int, column: str) -> str:
    return f"{name}, position {row}, column {names.index(column)}"


def numeric_table(matrix: np.ndarray, names: list[str]) -> Table:
    precision = float(np.finfo(matrix.dtype).eps) if matrix.dtype.kind == "f" else EPSILON
    if matrix.dtype.itemsize > 8:
        matrix, precision = matrix.astype(np.float64), EPSILON
    return Table(dict.fromkeys(names, "number"), matrix, np.full(len(names), precision), {})
