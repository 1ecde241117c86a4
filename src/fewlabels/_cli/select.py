"""``fewlabels select`` and ``more``: start a study, and add batches to it."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import fewlabels
from fewlabels._cli.options import (
    AS_BEFORE,
    AS_FOUND,
    BALANCED,
    ChoosingOptions,
    FileOptions,
    GoalOptions,
    Ignore,
    Json,
    LabelDecimal,
    Scheduler,
    SheetEncoding,
    Show,
    Task,
    Text,
    Vectors,
    Verbose,
    by_target,
)
from fewlabels._cli.output import warn
from fewlabels._cli.update import status
from fewlabels._core.errors import InputError


def select(
    pool: Path | None = None,
    /,
    *,
    target: list[str],
    study: Path,
    ranges: Path | None = None,
    budget: int | None = None,
    epsilon: float | None = None,
    cost: str | None = None,
    max_cost: float | None = None,
    id: str | None = None,
    group: str | None = None,
    ignore: Ignore = (),
    show: Show = (),
    text: Text = (),
    choosing: ChoosingOptions = BALANCED,
    task: Task = None,
    seed: int = 0,
    xlsx: bool = False,
    scheduler: Scheduler = None,
    vectors: Vectors = None,
    json: Json = False,
    verbose: Verbose = False,
    aim: GoalOptions = AS_BEFORE,
    file: FileOptions = AS_FOUND,
    # For the page, whose uploads do not last.
    copy: Annotated[bool, Parameter(parse=False)] = False,
) -> None:
    """Choose the rows worth labelling, and write a sheet to fill in.

    Parameters
    ----------
    pool
        The table of all rows: CSV, TSV, xlsx, JSON Lines, .npy, Parquet, or a folder of Parquet
        files or of pictures.
    target
        What you will measure. If the pool has this column, its filled cells are labels in
        hand. Repeat it for several targets.
    study
        A new folder for the sheets and the results.
    ranges
        Instead of a pool, a TOML file with a line for each input, such as temp = [20, 90].
    budget
        How many rows to label. With 0, the study starts from the labels in the pool.
    epsilon
        Instead of a budget, an accuracy: 1 for a rough fit, 0.1 for a close one.
    cost
        The column with each row's price.
    max_cost
        Instead of a budget, the most to spend.
    id
        The column that names each row.
    group
        A column, such as a plate or a patient, whose groups are labelled whole. The budget and
        the prices then count groups.
    seed
        The same seed gives the same rows.
    xlsx
        Write the sheets as Excel workbooks.
    """
    from fewlabels._cli.batch import show_batch
    from fewlabels._core.passes import connected
    from fewlabels._spectral_sampling.constraints import Size

    Size(budget, epsilon, max_cost)  # The command must be told a size, which a study need not.
    if (pool is None) == (ranges is None):
        raise InputError("Give either a table to choose from, or --ranges with a TOML file.")
    with connected(scheduler) as executor:
        opened = fewlabels.Study.create(
            study,
            fewlabels.Ranges(ranges) if ranges else pool,
            target,
            budget=budget,
            epsilon=epsilon,
            max_cost=max_cost,
            id=id,
            cost=cost,
            group=group,
            ignore=ignore,
            show=show,
            text=text,
            method=choosing.method,
            features=choosing.features,
            embed=choosing.encoder or choosing.embed,
            molecules=choosing.molecules,
            spectrum=choosing.spectrum,
            task=by_target(task, target),
            xlsx=xlsx,
            copy=copy,
            random_state=seed,
            executor=executor,
            vectors=vectors,
            **asdict(aim),
            **asdict(file),
        )
        if opened.last_batch:
            show_batch(opened, study, json, verbose)
        else:
            warn(opened._session.look().pool.notes)
            status(study, json=json)


def more(
    study: Path,
    /,
    *,
    budget: int | None = None,
    epsilon: float | None = None,
    max_cost: float | None = None,
    check: bool = False,
    task: Task = None,
    decimal: LabelDecimal = None,
    encoding: SheetEncoding = None,
    scheduler: Scheduler = None,
    json: Json = False,
    verbose: Verbose = False,
    aim: GoalOptions = AS_BEFORE,
) -> None:
    """Choose more rows, around those already labelled or asked for.

    For a target of classes, the rows are aimed at the boundary between them.

    Parameters
    ----------
    study
        The study's folder.
    budget
        How many more rows to label.
    epsilon
        Instead of a budget, the accuracy that all the batches together should reach.
    max_cost
        Instead of a budget, the most to spend on this batch.
    check
        Draw random rows that no fit uses, so that fit can say how good the model really is.
    """
    from fewlabels._cli.batch import show_batch
    from fewlabels._core.passes import connected

    with connected(scheduler) as executor:
        opened = fewlabels.Study.open(study, decimal=decimal, encoding=encoding, executor=executor)
        tasks = by_target(task, opened.targets)
        opened.ask(
            budget, epsilon=epsilon, max_cost=max_cost, task=tasks, check=check, **asdict(aim)
        )
        show_batch(opened, study, json, verbose)
