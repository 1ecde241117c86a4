"""``fewlabels run``: let a program give the labels, batch after batch."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import fewlabels
from fewlabels._cli.fit import show_results
from fewlabels._cli.options import (
    AS_BEFORE,
    GoalOptions,
    Json,
    LabelDecimal,
    Level,
    Task,
    by_target,
    numbers_by_target,
)
from fewlabels._cli.output import print_json, say, warn
from fewlabels._core.errors import counted
from fewlabels._core.files import RUNS

_ENDINGS = {
    "budget": "That is the budget.",
    "wanted error": "The wanted error has been reached.",
    "pool": "No row is left to ask for.",
}


def run(
    study: Path,
    /,
    *command: Annotated[str, Parameter(required=True)],
    budget: int,
    batch: int | None = None,
    jobs: int = 1,
    timeout: float | None = None,
    wanted_rmse: list[str] | None = None,
    wanted_margin: list[str] | None = None,
    retry_failed: bool = False,
    keep_going: bool = False,
    level: Level = None,
    task: Task = None,
    decimal: LabelDecimal = None,
    json: Json = False,
    aim: GoalOptions = AS_BEFORE,
) -> None:
    """Choose rows, run a program on each to get its label, and fit.

    Every result is stored as it arrives. After Ctrl-C, the same command goes on where it stopped.

    Parameters
    ----------
    study
        The study's folder.
    command
        After two hyphens, the program and its arguments. It gets one row as JSON on standard
        input, and prints the label as its last line. For several targets, it prints a JSON object.
    budget
        How many runs the study is to have in all, with earlier and failed ones.
    batch
        How many rows to choose at a time: 10, or as many as there are jobs if that is more.
    jobs
        How many copies of the program to run at once.
    timeout
        The seconds after which a run is stopped, and counts as failed.
    wanted_rmse
        Stop early once the error is surely below this. With several targets, write TARGET=ERROR.
    wanted_margin
        Stop early once the mean, or every class's share, is known to within this.
    retry_failed
        Run the rows again whose runs failed earlier.
    keep_going
        Do not stop when many runs in a row fail.
    """
    opened = fewlabels.Study.open(study, decimal=decimal)
    opened.run(
        command,
        budget,
        max(10, jobs) if batch is None else batch,
        jobs=jobs,
        timeout=timeout,
        retry_failed=retry_failed,
        keep_going=keep_going,
        task=by_target(task, opened.targets),
        level=level,
        **numbers_by_target(opened.targets, wanted_rmse=wanted_rmse, wanted_margin=wanted_margin),
        **asdict(aim),
    )
    outcome = opened.last_run
    assert outcome
    warn(outcome.notes)
    rows = outcome.stored.rows
    failures = [{"pool_row": rows[e.key] + 1, "message": e.remark} for e in outcome.failures]
    summary = {"runs": outcome.runs, "spent": outcome.spent, "stopped_by": outcome.stopped_by}
    more = {"run": summary | {"failures": failures}}
    if not json:
        say(
            f"Made {counted(outcome.runs, 'run')}, of which {len(failures):,} failed, so the study "
            f"has had {outcome.spent:,}. {_ENDINGS[outcome.stopped_by]}"
        )
        if (study / RUNS).exists():
            say(f"Each run with its result: {study / RUNS}")
    if outcome.results:
        show_results(outcome.results, study, len(opened.targets) > 1, json, **more)
    elif json:
        print_json(more)
