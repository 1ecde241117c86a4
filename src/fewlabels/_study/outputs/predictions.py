"""Predictions for a table, written out a block at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from fewlabels._api.model import Model
from fewlabels._core.arrays import BoolArray, IntArray
from fewlabels._core.progress import progress
from fewlabels._core.row_names import POOL_ROW
from fewlabels._goals.census import Census, Enumerator
from fewlabels._models.failures.pattern import FailurePattern
from fewlabels._models.predictors.predictor import Forecast, Predictor, warn_of_unseen
from fewlabels._models.uncertainty.accuracy import LEVEL
from fewlabels._pools.pool import Pool
from fewlabels._storage.study_record import Roles
from fewlabels._study.pool.ids import Ids
from fewlabels._tables.table import Table
from fewlabels._tables.writing import Dialect, distinct_frame, distinct_names, write_frames

OUTSIDE = "outside_labelled_range"
UNSUPPORTED = "unsupported"


@dataclass(frozen=True, eq=False)
class Predictions:
    """By target, the rows far from any label, and how many unlabelled ones are of unsure class.

    ``unsupported`` has the rows where measurements fail, for each target that shows such a region.
    """

    n_rows: int
    far: dict[str, IntArray]
    unsure: dict[str, int]
    censuses: dict[str, Census]
    unsupported: dict[str, IntArray]
    notes: Sequence[str] = ()


def write_predictions(
    models: dict[str, Model],
    roles: Roles,
    rows: Pool,
    ids: Ids | None,
    file: IO[bytes],
    path: Path,
    dialect: Dialect,
    enumerators: Mapping[str, Enumerator],
    settings: Callable[[IntArray], pl.DataFrame] | None = None,
) -> Predictions:
    """``path`` only names the format. The targets with ``enumerators`` get a census on the way.

    ``settings`` gives the cells of rows that the user has no table of.
    """
    progress("Predicting")
    predictors = {target: model._predictor for target, model in models.items()}
    rows = rows.widened(max(each.width for each in predictors.values()))
    far: dict[str, list[IntArray]] = {target: [] for target in models}
    unsure = dict.fromkeys(models, 0)
    patterns = {target: model._failures for target, model in models.items() if model._failures}
    unsupported: dict[str, list[IntArray]] = {target: [] for target in patterns}
    unseen: dict[str, set[str]] = {}
    censuses: dict[str, Census] = {}

    def frame(
        positions: IntArray,
        forecasts: dict[str, Forecast],
        taken: dict[str, Census],
        failing: dict[str, BoolArray],
    ) -> pl.DataFrame:
        for target, census in taken.items():
            censuses[target] = censuses[target].merged(census) if target in censuses else census
        columns, marks = [pl.Series(POOL_ROW, positions + 1)], []
        for target, forecast in forecasts.items():
            suffix = f"_{target}" if len(roles.targets) > 1 else ""
            own = predictors[target].columns(forecast)
            columns += [pl.Series(name + suffix, values) for name, values in own.items()]
            marks.append(pl.Series(OUTSIDE + suffix, forecast.outside.astype(np.int8)))
            if target in failing:
                marks.append(pl.Series(UNSUPPORTED + suffix, failing[target].astype(np.int8)))
                unsupported[target].append(positions[failing[target]])
            far[target].append(positions[forecast.far])
            unclear = positions[predictors[target].unsure(forecast.values)]
            unsure[target] += len(np.setdiff1d(unclear, predictors[target].training.rows))
            for name, values in forecast.unseen.items():
                unseen.setdefault(name, set()).update(values)
        columns += [*marks, *(settings(positions) if settings else ())]
        return distinct_frame(columns) if settings else pl.DataFrame(columns)

    with closing(rows.each(partial(_forecasts, predictors, enumerators, patterns))) as blocks:
        frames = (frame(*block) for block in blocks)
        write_frames(_with_ids(frames, ids) if ids else frames, file, path, dialect)
    warn_of_unseen({name: sorted(values) for name, values in unseen.items()})
    far_rows = {target: np.concatenate(found) for target, found in far.items()}
    failing_rows = {target: np.concatenate(found) for target, found in unsupported.items()}
    return Predictions(len(rows), far_rows, unsure, censuses, failing_rows)


def _forecasts(
    predictors: dict[str, Predictor],
    enumerators: Mapping[str, Enumerator],
    patterns: dict[str, FailurePattern],
    block: Table,
    positions: IntArray,
) -> tuple[IntArray, dict[str, Forecast], dict[str, Census], dict[str, BoolArray]]:
    forecasts = {t: each.forecast(block, level=LEVEL, far=True) for t, each in predictors.items()}
    taken = {t: each.of_forecast(block, positions, forecasts[t]) for t, each in enumerators.items()}
    return positions, forecasts, taken, {t: each.unsupported(block) for t, each in patterns.items()}


def _with_ids(frames: Iterator[pl.DataFrame], ids: Ids) -> Iterator[pl.DataFrame]:
    pieces, waiting = ids.in_order(), pl.Series(dtype=pl.String)
    for frame in frames:
        while len(waiting) < len(frame):
            waiting = pl.concat([waiting, next(pieces)])
        name = distinct_names([*frame.columns, ids.name])[-1]
        yield frame.insert_column(1, waiting[: len(frame)].rename(name))
        waiting = waiting[len(frame) :]
