"""``fewlabels fit`` and ``predict``: fit the labels so far, and apply the model to a table."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import fewlabels
from fewlabels._cli.options import (
    AS_BEFORE,
    AS_FOUND,
    FileOptions,
    GoalOptions,
    Json,
    LabelDecimal,
    Level,
    Limits,
    ModelName,
    Overwrite,
    Scheduler,
    SheetEncoding,
    Task,
    Vectors,
    by_target,
    number,
    numbers_by_target,
)
from fewlabels._cli.output import heading, print_json, say, table, warn
from fewlabels._core.errors import InputError, counted, shell_word
from fewlabels._core.files import FLAGS, MODEL, PREDICTIONS, REPORT

if TYPE_CHECKING:
    from fewlabels._study.results import Results


def fit(
    study: Path,
    /,
    *,
    model: ModelName | None = None,
    task: Task = None,
    scale: list[str] | None = None,
    bounds: Annotated[list[tuple[str, str]] | None, Parameter(allow_leading_hyphen=True)] = None,
    wanted_rmse: list[str] | None = None,
    wanted_margin: list[str] | None = None,
    wanted_total_margin: list[str] | None = None,
    level: Level = None,
    above: Limits = None,
    below: Limits = None,
    materiality: Limits = None,
    recall: float | None = None,
    precision: float | None = None,
    label: Annotated[str | None, Parameter(name="--class", allow_leading_hyphen=True)] = None,
    release_check: bool = False,
    confirm: list[int] | None = None,
    decimal: LabelDecimal = None,
    encoding: SheetEncoding = None,
    scheduler: Scheduler = None,
    json: Json = False,
    aim: GoalOptions = AS_BEFORE,
) -> None:
    """Fit the labels so far, predict every row and write a report.

    Parameters
    ----------
    study
        The study's folder.
    model
        Auto blends Gaussian processes (gp), and for classes also linear and trees. Linear is the
        plain weighted fit of the study's features, network a two-layer network, and online the
        learner of fewlabels learn. It is auto at first. The study remembers it, and every other
        setting.
    scale
        The scale on which numbers are modelled: auto, linear or log. Predictions are in the labels'
        own units whichever it is. For one of several targets, write TARGET=SCALE.
    bounds
        The lowest and the highest value that a label can have, such as 0 100. Write none for no
        bound. For one of several targets, write TARGET=0 100.
    wanted_rmse
        An error that you would like to reach, to be told how many more labels it takes.
        With several targets, write TARGET=ERROR. The word none takes it back.
    wanted_margin
        The same for the mean, or a class's share: how far its interval may reach either way.
    wanted_total_margin
        The same for the total, or a class's count.
    above
        A limit, to be told the share of the pool whose label is above it. With several targets,
        write TARGET=LIMIT. The word none takes it back.
    below
        The same for the share below a limit.
    materiality
        In an audit with --size, the total error that must not be passed. Its bound is one-sided,
        at 0.95 or else at --level.
    recall
        Set a threshold that finds this share of a class, such as 0.95. Predictions then follow
        it. The study remembers the demand, and 0 removes it.
    precision
        Instead, set one at which this share of the flagged rows has the class.
    label
        The class for either. By default it is the rarer of two. With several targets of classes,
        write TARGET=CLASS.
    release_check
        From now on, fit the labels of more --check too. They then judge the model no more.
    confirm
        The pool_row of a suspect label that you have checked. It is flagged no more. Repeat it for
        several.
    """
    from fewlabels._core.passes import connected

    with connected(scheduler) as executor:
        opened = fewlabels.Study.open(study, decimal=decimal, encoding=encoding, executor=executor)
        targets = opened.targets
        opened.fit(
            model,
            task=by_target(task, targets),
            scale=by_target(scale, targets),
            bounds=by_target(
                bounds, targets, lambda ends: [number("--bounds", each) for each in ends]
            ),
            recall=recall,
            precision=precision,
            label=label,
            release_check=release_check,
            confirm=[_position(row, opened.status.pool_size) for row in confirm or []],
            level=level,
            **numbers_by_target(
                targets,
                wanted_rmse=wanted_rmse,
                wanted_margin=wanted_margin,
                wanted_total_margin=wanted_total_margin,
                above=above,
                below=below,
                materiality=materiality,
            ),
            **asdict(aim),
        )
        assert opened.last_fit
        show_results(opened.last_fit, study, len(targets) > 1, json)


def _position(pool_row: int, size: int) -> int:
    if not 1 <= pool_row <= size:
        raise InputError(f"--confirm {pool_row} is no row. Give a pool_row from 1 to {size:,}.")
    return pool_row - 1


def show_results(
    results: Results, study: Path, has_several: bool, json: bool, **more: object
) -> None:
    """Print a fit's results. ``more`` are further keys for scripts."""
    warn(results.notes)
    for findings in results.findings:
        warn(findings.cautions, f"{findings.target}: " if has_several else "")
    if json:
        names = PREDICTIONS, REPORT, FLAGS, MODEL, *results.tables
        files = {Path(name).stem: study / name for name in names}
        targets = {findings.target: findings.summary for findings in results.findings}
        print_json({"targets": targets, "files": files, "notes": results.notes, **more})
        return
    for findings in results.findings:
        say(f"{findings.target}: {findings.progress}.")
        if findings.rests_on_model:
            say(findings.choice, indent=2)
        answers = [answer for answer in findings.answers if answer.is_shown]
        for answer in answers:
            say(f"{answer.question} {answer.text}", indent=2)
        if findings.rests_on_model:
            say(f"How good is the model? {findings.quality}", indent=2)
        say(f"Should you label more? {' '.join(findings.advice)}", indent=2)
        tables = [each for answer in answers for each in answer.tables]
        for details in filter(None, [*tables, findings.details]):
            heading(details.title)
            table(details.rows)
            if details.footnote:
                say(details.footnote, indent=2)
        say()
    kinds = (
        f"{each.interval}s" if each.model.task == "regression" else "probabilities"
        for each in results.findings
    )
    extra = " or ".join(dict.fromkeys(kinds))
    say(f"Predictions for every row, with {extra}: {study / PREDICTIONS}")
    for name in results.tables:
        say(f"{Path(name).stem.capitalize()} rows: {study / name}")
    say(f"Report: {study / REPORT}")
    say(f"To label more: fewlabels more {shell_word(study)} --budget N")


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
    from fewlabels._core.passes import connected

    with connected(scheduler) as executor:
        opened = fewlabels.Study(study, executor=executor)
        predicted = opened.predict(
            table, out, overwrite=overwrite, level=level, vectors=vectors, **asdict(file)
        )
    warn(notes := predicted.notes)
    if json:
        far = {target: rows + 1 for target, rows in predicted.far.items()}
        print_json({"out": out, "rows": predicted.n_rows, "far_pool_rows": far, "notes": notes})
    else:
        say(f"Wrote predictions for {counted(predicted.n_rows, 'row')} to {out}")
