"""``fewlabels learn`` and ``sift``: learn from a stream, and choose its rows to label."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from fewlabels._cli.options import AS_FOUND, FileOptions, Ignore, Json, Overwrite, Text
from fewlabels._cli.output import print_json, say, table, warn
from fewlabels._core.errors import InputError, counted, listed, quoted, shell_word
from fewlabels._core.files import check_output, check_plain_text, holding_lock
from fewlabels._core.progress import clear_progress, progress

if TYPE_CHECKING:
    from fewlabels._streams.minibatch import HashedLearner

_LOCK_SECONDS = 300

_TITLES = {
    "rows": "rows",
    "labels": "labels",
    "progressive_loss": "mean loss",
    "recent_loss": "since last",
    "progressive_error": "mistakes",
    "random_loss": "if random",
    "random_error": "if random",
}
_KINDS = {
    "number": "Numbers",
    "boolean": "Yes or no",
    "date": "Dates",
    "text": "Categories and words",
    None: "Empty",
}

_NEAREST = {
    "-d --data": "give the file itself, as in: fewlabels learn FILE",
    "-f --final_regressor": "use --save",
    "-i --initial_regressor": "use --load",
    "-p": "use --predictions",
    "-r --raw_predictions --link": "use --predictions, with --scores for raw scores",
    "-l --learning_rate": "use --learning-rate",
    "--loss_function": "use --loss",
    "--quantile_tau": "use --quantile",
    "--power_t --initial_t --decay_learning_rate": "use --rule plain with --decay",
    "--sgd --invariant": "use --rule plain",
    "--adaptive --normalized --ftrl --coin --pistol --bfgs": "use the default, --rule adaptive",
    "--binary --oaa --ect --log_multi --probabilities": "use --loss logistic, for any classes",
    "--bit_precision": "use -b",
    "--testonly": "use -t",
    "--readable_model --invert_hash -a --audit": "use --readable-model",
    "--cubic --interactions --lrq --nn": "use -q, which multiplies two namespaces",
    "--skips --affix --spelling": "use --ngram",
    "--active --simulation --mellowness": "use --label-rate, or fewlabels sift",
    "--random_seed": "use --seed",
    "--quiet -P --progress": "progress goes to standard error, and --json is for scripts",
    "-c --cache --cache_file -k --kill_cache --holdout_off": "--passes needs no cache or holdout",
    "--compressed": "a gzipped file is recognised without it",
    "--save_resume": "--save always stores enough to go on from",
    "--noconstant": "in Python, give fit_intercept=False",
    "--min_prediction --max_prediction": "predictions are never clipped",
    "--cb --cb_adf --cb_explore --cb_explore_adf --csoaa --csoaa_ldf --wap_ldf --multilabel_oaa": (
        "only amounts and classes are learned, and for classes use --loss logistic"
    ),
}

Loss = Literal["squared", "quantile", "poisson", "logistic", "hinge", "exponential"]

DataFile = Annotated[Path, Parameter(allow_leading_hyphen=True)]
Weighted = Annotated[
    bool | None,
    Parameter(
        negative="--unweighted",
        help="Learn chosen rows with importance 1 / probability. By default, amounts "
        "are so learned once labels are many, and classes never.",
    ),
]

STARTING = "Starting (the first run compiles its loops, which takes some seconds)"


@Parameter(name="*", group="How to learn")
@dataclass(frozen=True, kw_only=True)
class LearningOptions:
    """The settings of a new model. A saved one keeps its own.

    Parameters
    ----------
    loss
        By default squared, or logistic where a table's labels are words.
    learning_rate
        Amounts need none, in any unit. For classes it is 0.5, or 2 with the logistic loss.
    rule
        Adaptive, the default, is free of the features' units. Under plain, importance is
        exactly a number of copies.
    decay
        The power by which the plain rule's rate falls, 0.5 by default.
    l1
        The penalty on the weights' sizes.
    l2
        The penalty on half their squares.
    quantile
        What the quantile loss predicts, 0.5 by default.
    """

    loss: Loss | None = None
    learning_rate: float | None = None
    rule: Literal["adaptive", "plain"] | None = None
    decay: float | None = None
    l1: Annotated[float | None, Parameter(name="--l1")] = None
    l2: Annotated[float | None, Parameter(name="--l2")] = None
    quantile: float | None = None


AS_USUAL = LearningOptions()


def saved_learner(path: Path) -> HashedLearner:
    from fewlabels._storage.model_file import read_learner
    from fewlabels._streams.minibatch import HashedLearner

    learner = read_learner(path)
    if not isinstance(learner, HashedLearner):
        raise InputError(
            f"{path} was not made by fewlabels learn, so it cannot read this file's features. "
            "Give a model from learn --save."
        )
    return learner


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
    quadratic: Annotated[tuple[str, ...], Parameter(name=["--quadratic", "-q"])] = (),
    ngram: int = 1,
    test_only: Annotated[bool, Parameter(name=["--test-only", "-t"])] = False,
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
    from fewlabels._importance_updates.inputs import checked_passes
    from fewlabels._importance_updates.querying import checked_rate
    from fewlabels._streams.crosses import Crosses
    from fewlabels._streams.file_stream import FileStream
    from fewlabels._streams.learn_and_sift import growing_file, learn_file
    from fewlabels._streams.learn_and_sift import readable_model as readable_lines
    from fewlabels._streams.minibatch import StreamRoles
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
    settings = {name: value for name, value in asdict(learning).items() if value is not None}
    with _turn_at(save), growing_file(predictions) if predictions else nullcontext() as write:
        # While this run waited, another may have made the file.
        _check_outputs(data, load, outputs, overwrite)
        saved = saved_learner(load) if load else None
        reading = Reading(**asdict(file))
        stream = FileStream(data, reading, roles, settings, bits, saved, crosses)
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
    """Lock a model from loading to saving, or another run's learning would be lost."""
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


class ProgressTable:
    """Prints a line at a time to standard error, so that a long run can be watched."""

    def __init__(self) -> None:
        self.has_begun = False

    def add(self, figures: dict[str, Any]) -> None:
        names = [name for name in _TITLES if name in figures]
        lines = [[_shown(name, figures[name]) for name in names]]
        if not self.has_begun:
            clear_progress()
            lines.insert(0, [_TITLES[name] for name in names])
            self.has_begun = True
        for cells in lines:
            print(*(f"{cell:>12}" for cell in cells), file=sys.stderr, flush=True)


def show_summary(summary: dict[str, Any]) -> None:
    def shown(name: str) -> str:
        return _shown(name, summary[name])

    passes = f", in {summary['passes']} passes" if summary["passes"] > 1 else ""
    learned = f"learned from {summary['labels']:,} with the {summary['loss']} loss{passes}"
    done = "predicted without learning" if summary["test_only"] else learned
    say(f"Read {counted(summary['rows'], 'row')}, and {done}.")
    for kind, title in _KINDS.items():
        if names := [name for name, own in (summary["columns"] or {}).items() if own == kind]:
            say(f"{title}: {listed(names)}")
    if summary["classes"]:
        say(f"Classes: {listed(summary['classes'], most=12)}")
    measure = "loss" if summary["classes"] is None else "error"
    if summary["labelled_rows"] and summary["label_rate"]:
        say("Judged on every labelled row, by predictions made before learning it:")
        rows = [("", "labels", "share", _TITLES[f"progressive_{measure}"])]
        for way, count, error in (
            ("chosen", "labels", "progressive"),
            ("random", "random_labels", "random"),
        ):
            share = f"{summary[count] / summary['labelled_rows']:.1%}"
            rows.append((way, shown(count), share, shown(f"{error}_{measure}")))
        table(rows)
        say(f"The chosen labels alone put their figure at {shown(f'estimated_{measure}')}.")
    elif summary["labelled_rows"]:
        mistakes = f", mistakes {shown('progressive_error')}" if measure == "error" else ""
        when = "On the labelled rows" if summary["test_only"] else "Before learning each row"
        say(f"{when}: mean loss {shown('progressive_loss')}{mistakes}")
    if summary["predictions"]:
        say(f"Wrote the predictions to {summary['predictions']}")
    if summary["readable_model"]:
        say(f"Wrote the weights to {summary['readable_model']}")
    if summary["model"]:
        say(f"Saved the model to {summary['model']}")


def _shown(name: str, value: float) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    if math.isnan(value):
        return "-"
    return f"{value:.2%}" if name.endswith("error") else f"{value:.6g}"


def nearest_flag(arguments: Sequence[str]) -> str | None:
    """The message for a ``learn`` command that could not be parsed, if it has such a flag."""
    remedies = {flag: remedy for flags, remedy in _NEAREST.items() for flag in flags.split()}
    flags = [word.partition("=")[0] for word in arguments] if "learn" in arguments[:1] else []
    said = [f"{flag} is Vowpal Wabbit's: {remedies[flag]}." for flag in flags if flag in remedies]
    return " ".join(said) or None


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
    from fewlabels._importance_updates.querying import checked_rate
    from fewlabels._streams.file_stream import FileStream
    from fewlabels._streams.learn_and_sift import sift_file
    from fewlabels._streams.minibatch import StreamRoles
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
