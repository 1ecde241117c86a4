"""``fewlabels predict``: apply a study's model to any table."""

from dataclasses import asdict
from pathlib import Path

from fewlabels._cli.options import AS_FOUND, FileOptions, Json, Level, Overwrite, Scheduler, Vectors
from fewlabels._cli.output import print_json, say, warn
from fewlabels._core.errors import counted


def predict(
    study: Path,
    table: Path,
    /,
    *,
    out: Path,
    overwrite: Overwrite = False,
    level: Level = None,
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
        The rows to predict, or a folder of pictures. The order of its columns does not matter.
    out
        The file to write: its ending is .csv, .tsv, .xlsx, .parquet or .jsonl.
    """
    from fewlabels._core.cluster import connected
    from fewlabels._study.study import Study

    with connected(scheduler) as executor:
        opened = Study(study, executor=executor)
        predicted = opened.predict(
            table, out, overwrite=overwrite, level=level, vectors=vectors, **asdict(file)
        )
    warn(notes := predicted.notes)
    if json:
        far = {target: rows + 1 for target, rows in predicted.far.items()}
        print_json({"out": out, "rows": predicted.n_rows, "far_pool_rows": far, "notes": notes})
    else:
        say(f"Wrote predictions for {counted(predicted.n_rows, 'row')} to {out}")
