"""``fewlabels learn``: learn from a file of any length, one row at a time."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fewlabels._cli.online.learn_report import ProgressTable, show_summary
from fewlabels._cli.online.stream_options import (
    AS_USUAL,
    STARTING,
    DataFile,
    LearningOptions,
    Weighted,
    saved_learner,
)
from fewlabels._cli.options import AS_FOUND, FileOptions, Ignore, Json, Overwrite, Text
from fewlabels._cli.output import print_json, warn
from fewlabels._core.atomic import check_output, check_plain_text
from fewlabels._core.errors import InputError
from fewlabels._core.locking import holding_lock
from fewlabels._core.progress import progress

_LOCK_SECONDS = 300


def learn(
    data: DataFile,
    /,
    *,
    target: str | None = None,
    importance: str | None = None,
    id: str | None = None,
    ignore: Ignore = (),
    text: Text = (),
    load: Path | None = None,
    save: Path | None = None,
    predictions: Path | None = None,
    scores: bool = False,
    passes: int = 1,
    bits: Annotated[int | None, Parameter(name=["--bits", "-b"])] = None,
    quadratic: Annotated[
        tuple[str, ...], Parameter(name=["--quadratic", "-q"], show_default=False)
    ] = (),
    ngram: int = 1,
    test_only: Annotated[bool, Parameter(name=["--test-only", "-t"], show_default=False)] = False,
    readable_model: Path | None = None,
    label_rate: float | None = None,
    weighted: Weighted = None,
    seed: int = 0,
    overwrite: Overwrite = False,
    json: Json = False,
    learning: LearningOptions = AS_USUAL,
    file: FileOptions = AS_FOUND,
) -> None:
    """Learn from a file of any length, row by row, with importances.

    Parameters
    ----------
    data
        Vowpal Wabbit text or, with --target, a table. It may be gzipped, or - for standard input.
    target
        The table's column of labels. A row without one is only predicted.
    importance
        The table's column that says how many rows each row counts as.
    id
        The table's column that tags each prediction.
    load
        A saved model to go on from.
    save
        Where to save the model. It may be the file given to --load.
    predictions
        A file for one line a row: the prediction made before learning it, then its tag.
    scores
        Write raw scores there, in place of classes or counts.
    passes
        How often to go through the file.
    bits
        Features are hashed into 2 to this power places, 18 by default.
    quadratic
        Add the products of two namespaces, named by their first letters, as in -q ab. A colon
        stands for every namespace. May be repeated.
    ngram
        Add each run of up to this many neighbouring features in a namespace.
    test_only
        Predict with the model given to --load, and judge it on any labels, without learning.
    readable_model
        A text file for the weights, one a line.
    label_rate
        Learn only this share of the labels, chosen as rows go by, and compare with random ones.
    seed
        The same seed chooses the same labels.
    """
    progress(STARTING)
    from fewlabels._core.randomness import as_seed
    from fewlabels._online.learning.query_strategy import checked_rate
    from fewlabels._online.learning.settings import checked_passes
    from fewlabels._online.runs.learn_file import learn_file
    from fewlabels._online.runs.output_files import growing_file
    from fewlabels._online.runs.output_files import readable_model as readable_lines
    from fewlabels._online.streams.crosses import Crosses
    from fewlabels._online.streams.file_stream import FileStream
    from fewlabels._online.streams.roles import StreamRoles
    from fewlabels._tables.source import Reading

    outputs = {"--save": save, "--predictions": predictions, "--readable-model": readable_model}
    _check_outputs(data, load, outputs, overwrite)
    if test_only and (not load or save or passes != 1 or label_rate is not None):
        raise InputError(
            "-t predicts with a saved model and learns nothing. Give --load, and leave out --save, "
            "--passes and --label-rate."
        )
    if checked_passes(passes) > 1 and (label_rate is not None or _is_pipe(data)):
        raise InputError(
            "--passes needs a file that can be read again, and no --label-rate. Leave it out."
        )
    for option, needed, is_idle in (
        ("--scores", "--predictions", scores and not predictions),
        ("Weighting", "--label-rate", weighted is not None and label_rate is None),
    ):
        if is_idle:
            raise InputError(f"{option} does nothing without {needed}. Give both, or neither.")
    replay = None if label_rate is None else (checked_rate(label_rate), as_seed(seed), weighted)
    roles, crosses = StreamRoles(target, importance, id, ignore, text), Crosses(quadratic, ngram)
    with _turn_at(save), growing_file(predictions) if predictions else nullcontext() as write:
        # While this run waited, another may have made the file.
        _check_outputs(data, load, outputs, overwrite)
        saved = saved_learner(load) if load else None
        reading = Reading(**asdict(file))
        stream = FileStream(data, reading, roles, learning.given(), bits, saved, crosses)
        learner, summary = learn_file(
            stream,
            passes=passes,
            replay=replay,
            write=write,
            raw=scores,
            test_only=test_only,
            report=ProgressTable().add,
        )
        if readable_model:
            with growing_file(readable_model) as append:
                for piece in readable_lines(learner):
                    append(piece)
        if save:
            from fewlabels._storage.model_file import write_model

            write_model(learner, save)
    summary |= {"label_rate": label_rate, "model": save, "predictions": predictions}
    summary |= {"test_only": test_only, "readable_model": readable_model}
    warn(summary["notes"])
    if json:
        print_json(summary)
    else:
        show_summary(summary)


@contextmanager
def _turn_at(model: Path | None) -> Iterator[None]:
    """From loading to saving no other run may save this model, or one's learning would be lost."""
    if not model:
        yield
        return
    lock_file = model.resolve().with_name(f".{model.resolve().name}.lock")
    with holding_lock(lock_file, model, _LOCK_SECONDS):
        try:
            yield
        finally:
            with suppress(OSError):
                lock_file.unlink()


def _is_pipe(path: Path) -> bool:
    return path == Path("-") or (path.exists() and not path.is_file())


def _check_outputs(
    data: Path, load: Path | None, outputs: dict[str, Path | None], overwrite: bool
) -> None:
    taken: dict[Path, str] = {}
    for flag, path in outputs.items():
        if not path:
            continue
        if flag == "--save":
            check_output(path, overwrite or bool(load and load.resolve() == path.resolve()), [data])
        else:
            check_output(path, overwrite, [data, load or data])
            check_plain_text(path)
        if (other := taken.setdefault(path.resolve(), flag)) != flag:
            raise InputError(f"{other} and {flag} both name {path}. Give each its own file.")
