"""Apply a study's stored model to a file. Neither the pool nor the lock is needed."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fewlabels._api.model import Model
from fewlabels._api.save_load import load
from fewlabels._core.atomic import check_output, replacing
from fewlabels._core.errors import InputError, quoted
from fewlabels._core.row_names import in_pool
from fewlabels._core.study_files import MODEL, OLD_RESULTS
from fewlabels._pools.prepared import check_not_empty
from fewlabels._report.findings import far_caution
from fewlabels._storage.pool_cache import open_pool, typed_pool
from fewlabels._storage.study_record import Record
from fewlabels._study.folder import shown
from fewlabels._study.outputs.demands import threshold_notes
from fewlabels._study.outputs.predictions import Predictions, write_predictions
from fewlabels._study.pool.embeddings import recall
from fewlabels._study.pool.ids import Ids
from fewlabels._study.pool.location import pool_places
from fewlabels._tables.formats.parquet import is_parquet
from fewlabels._tables.pieces import Pieces
from fewlabels._tables.reader import open_table
from fewlabels._tables.source import Reading
from fewlabels._tables.writing import Dialect, check_room, format_of


def predict_file(
    folder: Path,
    record: Record,
    path: Path,
    reading: Reading,
    out: Path,
    overwrite: bool,
    executor: Any,
) -> Predictions:
    """Write the predictions to ``out``, which is no more readable than the table."""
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
    recall(folder, record.embedding)
    stored = load(folder / MODEL)
    models = {record.roles.targets[0]: stored} if isinstance(stored, Model) else stored

    kept, is_pool = record.pool.reading, path.resolve() in [place.resolve() for place in pool]
    # The model knows columns by the names that the pool's layout gave them.
    is_plain = kept.plain_layout and (is_pool or not path.is_dir())
    reading = kept if reading == Reading() and is_pool else reading
    reading = replace(reading, plain_layout=is_plain)
    cells = (
        open_pool(folder, path, reading, executor, record.hidden)
        if is_pool
        else open_table(path, reading)
    )
    source = replace(cells.head, reading=replace(reading, blank=(*kept.blank, *reading.blank)))
    if source.separator == record.dialect.separator:
        # A point is also what a pool without any decimals records, so it proves nothing.
        mark = kept.decimal or ("," if record.dialect.decimal == "," else None)
        source = replace(source, defaults=replace(kept, decimal=mark))
    cells = replace(cells, head=source, executor=executor)
    check_not_empty(source.name, len(cells), source.frame.width)
    check_room(out, len(cells))
    kinds = next(iter(models.values()))._predictor.training.features.encoder.kinds
    order = _order(cells, record)
    rows = typed_pool(cells, kinds, order)
    ids = None
    if record.roles.id and not order and (name := source.find(record.roles.id)):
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
    return replace(predicted, notes=[*source.notes, *notes])


def _order(cells: Pieces, record: Record) -> list[str] | None:
    """An array holds the feature columns in order, unless it is laid out as the pool was."""
    roles, features = record.roles, [column.name for column in record.schema]
    others = {*roles.targets, *roles.ignore, roles.id, roles.cost}
    names = set(cells.head.frame.columns)
    return None if cells.has_names or names - others == set(features) else features
