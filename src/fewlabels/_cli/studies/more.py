"""``fewlabels more``: add a batch to a study."""

from dataclasses import asdict
from pathlib import Path

from fewlabels._cli.options import (
    AS_BEFORE,
    GoalOptions,
    Json,
    LabelDecimal,
    Scheduler,
    SheetEncoding,
    Task,
    Verbose,
    by_target,
)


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
    from fewlabels._cli.studies.batch import show_batch
    from fewlabels._core.cluster import connected
    from fewlabels._study.study import Study

    with connected(scheduler) as executor:
        opened = Study.open(study, decimal=decimal, encoding=encoding, executor=executor)
        tasks = by_target(task, opened.targets)
        opened.ask(
            budget, epsilon=epsilon, max_cost=max_cost, task=tasks, check=check, **asdict(aim)
        )
        show_batch(opened, study, json, verbose)
