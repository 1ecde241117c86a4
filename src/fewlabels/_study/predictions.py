"""Predictions for a table, as the columns that are written out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from fewlabels._api.model import Model
from fewlabels._core.arrays import IntArray
from fewlabels._core.progress import progress
from fewlabels._study.pool import POOL_ROW
from fewlabels._study.record import Roles
from fewlabels._tables.table import Table
from fewlabels._tables.writing import distinct_names


@dataclass(frozen=True, eq=False)
class Predictions:
    """The output table and, by target, the rows that are far from every labelled one."""

    frame: pl.DataFrame
    far: dict[str, IntArray]


def predictions(
    models: dict[str, Model], roles: Roles, table: Table, ids: pl.Series | None
) -> Predictions:
    progress("Predicting")
    columns = {POOL_ROW: pl.Series(np.arange(1, len(table) + 1))}
    for target, model in models.items():
        suffix = f"_{target}" if len(roles.targets) > 1 else ""
        values = model.predict(table), *model.predict_interval(table)
        for name, column in zip(("prediction", "lower", "upper"), values, strict=True):
            columns[name + suffix] = pl.Series(column)
    frame = pl.DataFrame(columns)
    if ids is not None:
        frame.insert_column(1, ids.rename(distinct_names([*columns, ids.name])[-1]))
    return Predictions(frame, {target: model.far_rows(table) for target, model in models.items()})
