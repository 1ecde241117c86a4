"""Apply a study's stored model to a file. Neither the pool nor the lock is needed."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from fewlabels._api.model import Model
from fewlabels._api.save_load import load
from fewlabels._core.atomic import check_output, replacing
from fewlabels._core.errors import InputError, quoted
from fewlabels._pools.prepared import check_not_empty
from fewlabels._storage.journal import JOURNAL
from fewlabels._storage.pool_cache import open_pool, typed_pool
from fewlabels._storage.study_file import RECORD, read_record
from fewlabels._storage.study_record import Record
from fewlabels._study.folder import MODEL, OLD_RESULTS, stopped_fit_notes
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
    folder: Path, path: Path, reading: Reading, out: Path, overwrite: bool, executor: Any
) -> tuple[Predictions, list[str]]:
    """Write the predictions to ``out``, and return them with notes."""
    if folder.suffix == ".npz":
        raise InputError(
            f"{folder} is a model, and predict takes a study's folder. For a model from learn, "
            "use learn --load with --predictions. For any other, use fewlabels.load in Python."
        )
    record = read_record(folder)
    pool = pool_places(folder, record)
    sheets = list(folder.glob("batch-*"))
    check_output(out, overwrite, [path, *pool, *sheets, folder / RECORD, folder / MODEL])
    format_of(out)
    if any(place.resolve() in out.resolve().parents for place in [path, *pool]) and is_parquet(out):
        raise InputError(f"{out} would become a part of the table in its folder. Write elsewhere.")
    if not (folder / MODEL).exists() and (folder / OLD_RESULTS).exists():
        raise InputError(f"{folder} has been updated since its last fit. Run fewlabels fit again.")
    if not (folder / MODEL).exists():
        raise InputError(f"{folder} has no model yet. Fill in its sheet, then run fewlabels fit.")
    recall(folder, record.embedding)
    stored = load(folder / MODEL)
    models = {record.roles.targets[0]: stored} if isinstance(stored, Model) else stored

    kept, is_pool = record.pool.reading, path.resolve() in [place.resolve() for place in pool]
    # A model of the first release knows tables as that read them. Deleted rows are no part of it.
    as_first = kept.as_first_release and (is_pool or not path.is_dir())
    reading = kept if reading == Reading() and is_pool else reading
    reading = replace(reading, as_first_release=as_first)
    cells = open_pool(folder, path, reading, executor) if is_pool else open_table(path, reading)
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
    source.notes.extend(stopped_fit_notes(folder) or _outdated_notes(folder, record, sheets))
    source.notes.extend(threshold_notes(record, models))

    with replacing(out) as file:
        dialect = Dialect.of(source)
        predicted = write_predictions(models, record.roles, rows, ids, file, out, dialect, {})
    return predicted, source.notes


def _outdated_notes(folder: Path, record: Record, sheets: list[Path]) -> list[str]:
    """A newer file need not mean a new label: ``more`` writes a sheet too."""
    fitted, sources = (folder / MODEL).stat().st_mtime_ns, [folder / RECORD, folder / JOURNAL]
    if all(path.stat().st_mtime_ns <= fitted for path in [*sheets, *sources] if path.exists()):
        return []
    from fewlabels._study.living.status import is_outdated

    try:
        changed = is_outdated(folder, record)
    except InputError as error:
        return [f"The model could not be compared with the study's labels. {error}"]
    return [
        "The labels or the goal have changed since the fit. To use them, run fit again."
    ] * changed


def _order(cells: Pieces, record: Record) -> list[str] | None:
    """An array holds the feature columns in order, unless it is laid out as the pool was."""
    roles, features = record.roles, [column.name for column in record.schema]
    others = {*roles.targets, *roles.ignore, roles.id, roles.cost}
    names = set(cells.head.frame.columns)
    return None if cells.has_names or names - others == set(features) else features
