"""Apply a study's stored model to a file. Neither the pool nor the lock is needed."""

from dataclasses import replace
from pathlib import Path

from fewlabels._api.model import Model
from fewlabels._api.prepared import check_not_empty
from fewlabels._api.storage import load
from fewlabels._core.atomic import check_output, write_atomically
from fewlabels._core.errors import InputError, quoted
from fewlabels._pools.pool import Pool
from fewlabels._study.predictions import Predictions, predictions
from fewlabels._study.record import RECORD, Record
from fewlabels._study.results import MODEL
from fewlabels._tables.cells import as_text
from fewlabels._tables.files import read_file
from fewlabels._tables.source import Reading
from fewlabels._tables.typed import typed_table
from fewlabels._tables.writing import Dialect, file_bytes


def predict_file(
    folder: Path, path: Path, reading: Reading, out: Path, overwrite: bool
) -> tuple[Predictions, list[str]]:
    """Write the predictions to ``out``, and return them with notes."""
    record = Record.read(folder)
    pool = [folder / record.pool.path, Path(record.pool.absolute_path)]
    sheets = list(folder.glob("batch-*"))
    check_output(out, overwrite, [path, *pool, *sheets, folder / RECORD, folder / MODEL])
    if not (folder / MODEL).exists():
        raise InputError(f"{folder} has no model yet. Fill in its sheet, then run fewlabels fit.")
    stored = load(folder / MODEL)
    models = {record.roles.targets[0]: stored} if isinstance(stored, Model) else stored

    if reading == Reading() and path.resolve() in [place.resolve() for place in pool]:
        reading = record.pool.reading
    source = read_file(path, reading)
    if source.separator == record.dialect.separator:
        # A point is also what a pool without any decimals records, so it proves nothing.
        mark = record.pool.reading.decimal or ("," if record.dialect.decimal == "," else None)
        source = replace(source, habits=replace(record.pool.reading, decimal=mark))
    check_not_empty(source.name, source.frame.height, source.frame.width)
    table = typed_table(source, next(iter(models.values()))._training.features.encoder.kinds)
    ids = None
    if record.roles.id and (name := source.find(record.roles.id)):
        ids = as_text(source.frame[name]).rename(record.roles.id)
    elif record.roles.id:
        source.notes.append(
            f"{source.name} has no {quoted(record.roles.id)}, so rows go by number."
        )
    fitted = (folder / MODEL).stat().st_mtime_ns
    if any(sheet.stat().st_mtime_ns > fitted for sheet in sheets):
        source.notes.append("A sheet is newer than the model. To use its labels, run fit again.")

    predicted = predictions(models, record.roles, Pool.of(table), ids)
    write_atomically(out, file_bytes(predicted.frame, out, Dialect.of(source)))
    return predicted, source.notes
