"""Predictions for a table, written out a block at a time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from fewlabels._api.model import Model, warn_of_unseen
from fewlabels._api.training import Forecast, Training
from fewlabels._core.arrays import IntArray
from fewlabels._core.progress import progress
from fewlabels._pools.pool import Pool
from fewlabels._study.ids import Ids
from fewlabels._study.pool import POOL_ROW
from fewlabels._study.record import Roles
from fewlabels._tables.table import Table
from fewlabels._tables.writing import Dialect, distinct_names, write_frames

LEVEL = 0.9

# A row is unsure while its likeliest class has less probability than this.
SURE = 0.8


@dataclass(frozen=True, eq=False)
class Predictions:
    """By target, the rows far from any label, and how many unlabelled ones are of unsure class."""

    n_rows: int
    far: dict[str, IntArray]
    unsure: dict[str, int]


def write_predictions(
    models: dict[str, Model],
    roles: Roles,
    rows: Pool,
    ids: Ids | None,
    file: IO[bytes],
    path: Path,
    dialect: Dialect,
) -> Predictions:
    """``path`` only names the format."""
    progress("Predicting")
    trainings = {target: model._training for target, model in models.items()}
    rows = rows.widened(max(len(training.features.sizes) for training in trainings.values()))
    far: dict[str, list[IntArray]] = {target: [] for target in models}
    unsure = dict.fromkeys(models, 0)
    unseen: dict[str, set[str]] = {}

    def frame(positions: IntArray, forecasts: dict[str, Forecast]) -> pl.DataFrame:
        columns = [pl.Series(POOL_ROW, positions + 1)]
        for target, forecast in forecasts.items():
            suffix = f"_{target}" if len(roles.targets) > 1 else ""
            columns += [c.rename(c.name + suffix) for c in _columns(models[target], forecast)]
            far[target].append(positions[forecast.far])
            if trainings[target].classification:
                doubted = positions[forecast.values.max(axis=1) < SURE]
                unsure[target] += len(np.setdiff1d(doubted, trainings[target].rows))
            for name, values in forecast.unseen.items():
                unseen.setdefault(name, set()).update(values)
        return pl.DataFrame(columns)

    with closing(rows.each(partial(_forecasts, trainings))) as blocks:
        frames = (frame(*block) for block in blocks)
        write_frames(_with_ids(frames, ids) if ids else frames, file, path, dialect)
    warn_of_unseen({name: sorted(values) for name, values in unseen.items()})
    return Predictions(len(rows), {t: np.concatenate(found) for t, found in far.items()}, unsure)


def _forecasts(
    trainings: dict[str, Training], block: Table, positions: IntArray
) -> tuple[IntArray, dict[str, Forecast]]:
    return positions, {
        target: training.forecast(block, level=None if training.classification else LEVEL, far=True)
        for target, training in trainings.items()
    }


def _with_ids(frames: Iterator[pl.DataFrame], ids: Ids) -> Iterator[pl.DataFrame]:
    pieces, waiting = ids.in_order(), pl.Series(dtype=pl.String)
    for frame in frames:
        while len(waiting) < len(frame):
            waiting = pl.concat([waiting, next(pieces)])
        name = distinct_names([*frame.columns, ids.name])[-1]
        yield frame.insert_column(1, waiting[: len(frame)].rename(name))
        waiting = waiting[len(frame) :]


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
