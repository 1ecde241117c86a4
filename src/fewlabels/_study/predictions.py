"""Predictions for a table, as the columns that are written out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from fewlabels._api.model import Model
from fewlabels._api.training import Forecast
from fewlabels._core.arrays import IntArray
from fewlabels._core.progress import progress
from fewlabels._pools.pool import Pool
from fewlabels._study.pool import POOL_ROW
from fewlabels._study.record import Roles
from fewlabels._tables.writing import distinct_names

LEVEL = 0.9

# A row is unsure while its likeliest class has less probability than this.
SURE = 0.8


@dataclass(frozen=True, eq=False)
class Predictions:
    """The output table and, by target, the rows far from any label and those of unsure class."""

    frame: pl.DataFrame
    far: dict[str, IntArray]
    unsure: dict[str, IntArray]


def predictions(
    models: dict[str, Model], roles: Roles, rows: Pool, ids: pl.Series | None
) -> Predictions:
    progress("Predicting")
    columns = [pl.Series(POOL_ROW, np.arange(1, len(rows) + 1))]
    far, unsure = {}, {}
    for target, model in models.items():
        has_classes = model.task == "classification"
        forecast = model._forecast(rows, level=None if has_classes else LEVEL, far=True)
        suffix = f"_{target}" if len(roles.targets) > 1 else ""
        columns += [column.rename(column.name + suffix) for column in _columns(model, forecast)]
        far[target] = np.flatnonzero(forecast.far)
        if has_classes:
            unsure[target] = np.flatnonzero(forecast.values.max(axis=1) < SURE)
    names = [column.name for column in columns]
    if ids is not None:
        columns.insert(1, ids.rename(distinct_names([*names, ids.name])[-1]))
    return Predictions(pl.DataFrame(columns), far, unsure)


def _columns(model: Model, forecast: Forecast) -> list[pl.Series]:
    values = forecast.values
    if model.task == "regression":
        sides = {"prediction": 0, "lower": -1, "upper": 1}
        shifts = {name: side * forecast.half_widths if side else 0 for name, side in sides.items()}
        return [pl.Series(name, values[:, 0] + shift) for name, shift in shifts.items()]
    classes = model.classes_
    names = pl.Series("prediction", classes.astype(str) if classes.dtype == object else classes)
    chances = [
        pl.Series(f"probability_{name}", each) for name, each in zip(classes, values.T, strict=True)
    ]
    return [names.gather(values.argmax(axis=1)), *chances]
