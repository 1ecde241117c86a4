"""Write a study's predictions, at the thresholds that it remembers."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from fewlabels._api.model import Model
from fewlabels._api.save_load import load
from fewlabels._core.arrays import BoolArray, IntArray
from fewlabels._core.errors import POOL_ROW, InputError, in_pool, listed, quoted
from fewlabels._core.files import MODEL, OLD_RESULTS, check_output, replacing
from fewlabels._core.progress import progress
from fewlabels._goals.pool_predictions import BlockPredictor, PoolPredictions
from fewlabels._goals.thresholds import Demand, GivenDemand, NoThreshold, class_index, meeting
from fewlabels._labels.labels import Class
from fewlabels._models.classification import Classification
from fewlabels._models.failures import FailurePattern
from fewlabels._models.options import check_level
from fewlabels._models.posterior import Forecast, Posterior, warn_of_unseen
from fewlabels._pools.misreadings import unreadable
from fewlabels._pools.pool import Pool
from fewlabels._pools.prepared import check_not_empty
from fewlabels._report.findings import far_caution
from fewlabels._storage.pool_cache import open_pool, typed_pool
from fewlabels._storage.study_record import Record, Roles
from fewlabels._study.folder import pool_places, shown
from fewlabels._study.pool.features import recall
from fewlabels._study.pool.roles import Ids
from fewlabels._tables.formats.parquet import is_parquet
from fewlabels._tables.pieces import Pieces
from fewlabels._tables.reader import open_table
from fewlabels._tables.source import Reading, find_name
from fewlabels._tables.table import Table
from fewlabels._tables.writing import (
    Dialect,
    check_room,
    distinct_frame,
    distinct_names,
    format_of,
    write_frames,
)

OUTSIDE = "outside_labelled_range"
UNSUPPORTED = "unsupported"


@dataclass(frozen=True, eq=False)
class Predictions:
    """What writing predictions found, by target: far rows, and counts of unsure ones.

    ``unsupported`` has the rows where measurements fail, for each target that shows such a region.
    """

    n_rows: int
    far: dict[str, IntArray]
    unsure: dict[str, int]
    pool_predictions: dict[str, PoolPredictions]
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
    enumerators: Mapping[str, BlockPredictor],
    settings: Callable[[IntArray], pl.DataFrame] | None = None,
) -> Predictions:
    """Write predictions in the format that ``path`` names, summarising the pool on the way.

    ``settings`` gives the cells of rows that the user has no table of.
    """
    posteriors = {target: model._posterior for target, model in models.items()}
    encoder = next(iter(posteriors.values())).training.features.encoder
    left_out, faults = unreadable(rows, encoder.used)
    progress("Predicting")
    rows = rows.widened(max(each.width for each in posteriors.values()))
    far: dict[str, list[IntArray]] = {target: [] for target in models}
    unsure = dict.fromkeys(models, 0)
    patterns = {target: model._failures for target, model in models.items() if model._failures}
    unsupported: dict[str, list[IntArray]] = {target: [] for target in patterns}
    unseen: dict[str, set[str]] = {}
    pool_predictions: dict[str, PoolPredictions] = {}

    def frame(
        positions: IntArray,
        forecasts: dict[str, Forecast],
        taken: dict[str, PoolPredictions],
        failing: dict[str, BoolArray],
    ) -> pl.DataFrame:
        for target, part in taken.items():
            earlier = pool_predictions.get(target)
            pool_predictions[target] = part if earlier is None else earlier.merged(part)
        columns, marks = [pl.Series(POOL_ROW, positions + 1)], []
        for target, forecast in forecasts.items():
            suffix = f"_{target}" if len(roles.targets) > 1 else ""
            own = posteriors[target].columns(forecast)
            columns += [pl.Series(name + suffix, values) for name, values in own.items()]
            marks.append(pl.Series(OUTSIDE + suffix, forecast.outside.astype(np.int8)))
            if target in failing:
                marks.append(pl.Series(UNSUPPORTED + suffix, failing[target].astype(np.int8)))
                unsupported[target].append(positions[failing[target]])
            far[target].append(positions[forecast.far])
            unclear = positions[posteriors[target].unsure(forecast.values)]
            unsure[target] += len(np.setdiff1d(unclear, posteriors[target].training.rows))
            for name, values in forecast.unseen.items():
                unseen.setdefault(name, set()).update(values)
        if len(unread := np.flatnonzero(np.isin(positions, left_out))):
            columns[1:] = [column.scatter(unread, None) for column in columns[1:]]
        columns += [*marks, *(settings(positions) if settings else ())]
        return distinct_frame(columns) if settings else pl.DataFrame(columns)

    with closing(rows.each(partial(_forecasts, posteriors, enumerators, patterns))) as blocks:
        frames = (frame(*block) for block in blocks)
        write_frames(_with_ids(frames, ids) if ids else frames, file, path, dialect)
    warn_of_unseen({name: sorted(values) for name, values in unseen.items()})
    far_rows = {target: np.concatenate(found) for target, found in far.items()}
    failing_rows = {target: np.concatenate(found) for target, found in unsupported.items()}
    return Predictions(len(rows), far_rows, unsure, pool_predictions, failing_rows, faults)


def _forecasts(
    posteriors: dict[str, Posterior],
    enumerators: Mapping[str, BlockPredictor],
    patterns: dict[str, FailurePattern],
    block: Table,
    positions: IntArray,
) -> tuple[IntArray, dict[str, Forecast], dict[str, PoolPredictions], dict[str, BoolArray]]:
    forecasts = {
        t: each.forecast(block, level=each.level, far=True) for t, each in posteriors.items()
    }
    taken = {t: each.of_forecast(block, positions, forecasts[t]) for t, each in enumerators.items()}
    forecasts = {t: replace(each, marginals=None) for t, each in forecasts.items()}
    return positions, forecasts, taken, {t: each.unsupported(block) for t, each in patterns.items()}


def _with_ids(frames: Iterator[pl.DataFrame], ids: Ids) -> Iterator[pl.DataFrame]:
    pieces, waiting = ids.in_order(), pl.Series(dtype=pl.String)
    for frame in frames:
        while len(waiting) < len(frame):
            waiting = pl.concat([waiting, next(pieces)])
        name = distinct_names([*frame.columns, ids.name])[-1]
        yield frame.insert_column(1, waiting[: len(frame)].rename(name))
        waiting = waiting[len(frame) :]


def predict_file(
    folder: Path,
    record: Record,
    path: Path,
    reading: Reading,
    out: Path,
    overwrite: bool,
    executor: Any,
    level: float | None = None,
) -> Predictions:
    """Apply the stored model, which needs no lock. ``out`` is no more readable than the table."""
    pool = pool_places(folder, record)
    check_output(out, overwrite, [path, *pool])
    format_of(out)
    if any(place.resolve() in out.resolve().parents for place in [path, *pool]) and is_parquet(out):
        raise InputError(f"{out} would become a part of the table in its folder. Write elsewhere.")
    if not (folder / MODEL).exists() and (folder / OLD_RESULTS).exists():
        raise InputError(
            f"{shown(folder)} has been updated since its last fit. Run fewlabels fit again."
        )
    if not (folder / MODEL).exists():
        raise InputError(
            f"{shown(folder)} has no model yet. Fill in its sheet, then run fewlabels fit."
        )
    recall(folder)
    stored = load(folder / MODEL)
    models = {record.roles.targets[0]: stored} if isinstance(stored, Model) else stored
    for model in models.values() if level is not None else ():
        model._posterior = replace(model._posterior, level=check_level(level))

    kept, is_pool = record.pool.reading, path.resolve() in [place.resolve() for place in pool]
    # The model knows columns by the names that the pool's layout gave them.
    rules = kept.rules if is_pool or not path.is_dir() else reading.rules
    reading = kept if reading == Reading() and is_pool else reading
    reading = replace(reading, rules=rules)
    cells = (
        open_pool(folder, path, reading, executor, record.hidden)
        if is_pool
        else open_table(path, reading)
    )
    kinds = next(iter(models.values()))._posterior.training.features.encoder.kinds
    cells = cells.under(record.pool.folder if is_pool else None).listed_as(kinds)
    source = replace(cells.head, reading=replace(reading, blank=(*kept.blank, *reading.blank)))
    if source.separator == record.dialect.separator:
        # A point is also what a pool without any decimals records, so it proves nothing.
        mark = kept.decimal or ("," if record.dialect.decimal == "," else None)
        source = replace(source, defaults=replace(kept, decimal=mark))
    cells = replace(cells, head=source, executor=executor)
    check_not_empty(source.name, len(cells), source.frame.width)
    check_room(out, len(cells))
    order = _order(cells, record)
    rows = typed_pool(cells, kinds, order)
    ids = None
    if source.is_listing:
        ids = Ids(cells, source.frame.columns[0], source.frame.columns[0])
    elif record.roles.id and not order and (name := source.find(record.roles.id)):
        ids = Ids(cells, name, record.roles.id)
    elif record.roles.id:
        source.notes.append(
            f"{source.name} has no {quoted(record.roles.id)}, so rows go by number."
        )
    source.notes.extend(threshold_notes(record, models))

    with replacing(out, like=path) as file:
        dialect = Dialect.of(source)
        predicted = write_predictions(models, record.roles, rows, ids, file, out, dialect, {})
    names = partial(
        in_pool,
        pool_size=len(rows),
        ids=(lambda own: ids.at(np.array(own)).to_list()) if ids else None,
    )
    notes = [far_caution(far, names) for far in predicted.far.values() if len(far)]
    notes += [
        f"Measurements of {quoted(target)} tend to fail on rows like {len(own):,} of these, so "
        "their predictions are marked as unsupported."
        for target, own in predicted.unsupported.items()
        if len(own)
    ]
    return replace(predicted, notes=[*source.notes, *predicted.notes, *notes])


def _order(cells: Pieces, record: Record) -> list[str] | None:
    """An array holds the feature columns in order, unless it is laid out as the pool was."""
    roles, features = record.roles, [column.name for column in record.schema]
    others = {*roles.targets, *roles.ignore, roles.id, roles.cost}
    names = set(cells.head.frame.columns)
    return None if cells.has_names or names - others == set(features) else features


def demanded(
    record: Record, wanted: GivenDemand | None, models: dict[str, Model]
) -> dict[str, Demand]:
    """The study's demands by target, with the new one. It keeps the class, unless it names one."""
    demands = record.demands
    if wanted is None:
        return demands
    if not wanted.share and wanted.label is None:
        return {}
    target, label = _target_and_class(wanted.label, models)
    earlier = demands.pop(target, None)
    if wanted.share:
        model = models[target]._classification("threshold")
        index = class_index(model, earlier.label if label is None and earlier else label)
        demands[target] = Demand(model.classes[index], wanted.measure, wanted.share)
    return demands


def with_threshold(model: Model, demand: Demand | None) -> Model:
    """The model that predicts by the threshold, if there is one. The findings say why not."""
    if not demand or not isinstance(fitted := model._posterior, Classification):
        return model
    try:
        index, threshold = meeting(demand, fitted, model._scored)
        fitted = replace(fitted, cutoff=(index, float(threshold)))
    except NoThreshold:
        fitted = replace(fitted, notes=(*fitted.notes, _unmet(demand)))
    return Model(fitted, model._mapping, model._population)


def threshold_notes(record: Record, models: dict[str, Model]) -> list[str]:
    """How each target with a demand is predicted."""
    return [
        f"A row is predicted as {quoted(demand.label)} from a probability of "
        f"{fitted.cutoff[1]:.9g}. That was set for {demand} on the pool."
        if fitted.cutoff
        else _unmet(demand)
        for target, demand in record.demands.items()
        if target in models and isinstance(fitted := models[target]._posterior, Classification)
    ]


def _unmet(demand: Demand) -> str:
    return f"No threshold could be set for {demand}, so each row gets its likeliest class."


def _target_and_class(label: Class | None, models: dict[str, Model]) -> tuple[str, Class | None]:
    targets = [target for target, model in models.items() if model.task == "classification"]
    if not targets:
        raise InputError(
            "A recall or a precision needs a target of classes, and only numbers were fitted. If "
            "they are codes for classes, fit with the task 'classification'."
        )
    for sign in re.finditer("=", label) if isinstance(label, str) else ():
        if target := find_name(sign.string[: sign.start()], targets):
            return target, sign.string[sign.end() :] or None
    if len(targets) > 1:
        raise InputError(
            f"The targets {listed(targets)} all have classes. Name the class as TARGET=CLASS, "
            f"such as {quoted(f'{targets[0]}={models[targets[0]].classes_[0]}')}."
        )
    return targets[0], label
