"""``fewlabels predict``: apply a study's model to any table."""

from dataclasses import asdict
from pathlib import Path

from fewlabels._cli.options import AS_FOUND, FileOptions, Json, Overwrite, Scheduler, Vectors
from fewlabels._cli.output import print_json, say, warn
from fewlabels._core.errors import counted, quoted


def predict(
    study: Path,
    table: Path,
    /,
    *,
    out: Path,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
    vectors: Vectors = None,
    json: Json = False,
    file: FileOptions = AS_FOUND,
) -> None:
    """Predict the rows of any table that has the pool's columns.

    Parameters
    ----------
    study
        The folder of a study that has been fitted.
    table
        The rows to predict. The order of its columns does not matter.
    out
        The file to write: its ending is .csv, .tsv, .xlsx, .parquet or .jsonl.
    """
    from fewlabels._core.cluster import connected
    from fewlabels._report.findings import far_caution
    from fewlabels._study.outputs.new_rows import predict_file
    from fewlabels._tables.source import Reading

    reading = Reading(**asdict(file), vectors=vectors)
    with connected(scheduler) as executor:
        predicted, notes = predict_file(study, table, reading, out, overwrite, executor)
    notes += [far_caution(far) for far in predicted.far.values() if len(far)]
    notes += [
        f"Measurements of {quoted(target)} tend to fail on rows like {len(rows):,} of these, so "
        "their predictions are marked as unsupported."
        for target, rows in predicted.unsupported.items()
        if len(rows)
    ]
    warn(notes)
    if json:
        far = {target: rows + 1 for target, rows in predicted.far.items()}
        print_json({"out": out, "rows": predicted.n_rows, "far_pool_rows": far, "notes": notes})
    else:
        say(f"Wrote predictions for {counted(predicted.n_rows, 'row')} to {out}")
