"""``fewlabels sift``: write the rows of an unlabelled file that are worth labelling."""

from dataclasses import asdict
from pathlib import Path

from fewlabels._cli.online.stream_options import STARTING, DataFile, Weighted, saved_learner
from fewlabels._cli.options import AS_FOUND, FileOptions, Json, Overwrite
from fewlabels._cli.output import print_json, say, warn
from fewlabels._core.atomic import check_output
from fewlabels._core.errors import counted, quoted
from fewlabels._core.progress import progress
from fewlabels._core.shell import shell_word


def sift(
    model: Path,
    data: DataFile,
    /,
    *,
    label_rate: float,
    out: Path,
    id: str | None = None,
    weighted: Weighted = None,
    seed: int = 0,
    overwrite: Overwrite = False,
    json: Json = False,
    file: FileOptions = AS_FOUND,
) -> None:
    """Write the rows of an unlabelled file that an online model most needs labelled.

    Parameters
    ----------
    model
        A model from learn --save. It is not changed.
    data
        Rows in the form that the model learned from. It may be gzipped, or - for standard input.
    label_rate
        The share of the rows to choose, such as 0.05.
    out
        The file to fill in. For a table it is CSV, or by its ending TSV, xlsx or Parquet.
    id
        The table's column that names each row.
    seed
        The same seed gives the same rows.
    """
    progress(STARTING)
    from fewlabels._core.randomness import as_seed
    from fewlabels._online.learning.query_strategy import checked_rate
    from fewlabels._online.runs.sift_file import sift_file
    from fewlabels._online.streams.file_stream import FileStream
    from fewlabels._online.streams.roles import StreamRoles
    from fewlabels._tables.source import Reading

    rate, seed = checked_rate(label_rate), as_seed(seed)
    check_output(out, overwrite, [model, data])
    learner = saved_learner(model)
    stream = FileStream(data, Reading(**asdict(file)), StreamRoles(id=id), saved=learner)
    progress(f"Sifting {stream.name}")
    summary = sift_file(stream, out, rate, seed, weighted)
    warn(summary["notes"])
    if json:
        print_json({"out": out, "label_rate": rate, **summary})
        return
    unlabelled = summary["rows"] - summary["labelled_rows"]
    say(f"Wrote {summary['queries']:,} of {counted(unlabelled, 'unlabelled row')} to {out}")
    if not summary["queries"]:
        say("None was drawn. Give a higher --label-rate, or more rows.")
        return
    columns = learner.columns
    blank = (
        f"Fill in the column {quoted(columns.target)}" if columns else "Replace each ? by a label"
    )
    saved = shell_word(model)
    say(f"{blank}, then run: fewlabels learn {shell_word(out)} --load {saved} --save {saved}")
