"""``fewlabels demo``: three jobs with the default settings, offline, beside random rows."""

import warnings
from pathlib import Path
from tempfile import mkdtemp

from fewlabels._cli.label import label
from fewlabels._cli.options import Json, Level
from fewlabels._cli.output import heading, print_json, say, table
from fewlabels._core.errors import InputError, Note
from fewlabels._core.progress import as_one_stage

_SEEDS = 6
_BUDGETS = range(20, 201)


def demo(
    *,
    budget: int = 44,
    seed: int = 0,
    study: Path | None = None,
    page: bool = False,
    level: Level = None,
    json: Json = False,
) -> None:
    """Sort pictures, estimate a total and find the best rows of real data, beside random rows.

    Parameters
    ----------
    budget
        How many rows to label in each job.
    seed
        The first of the seeds.
    study
        A new folder for the studies and their reports. By default it is a temporary one.
    page
        Instead, open the labelling page, and label pictures of handwritten digits yourself.
    """
    # The reports and the page's labels must outlast the command.
    folder = study or Path(mkdtemp(prefix="fewlabels-"))
    if page:
        _open_page(study or folder / "digits", budget, seed, json)
    else:
        _compare(folder, budget, seed, level, json)


def _compare(folder: Path, budget: int, seed: int, level: float | None, json: bool) -> None:
    import numpy as np

    from fewlabels._study.demo import count_tumours, find_patients, sort_pictures
    from fewlabels._study.folder import check_unused

    if budget not in _BUDGETS:
        raise InputError(
            f"The demo cannot use a budget of {budget}. "
            f"Give one from {_BUDGETS[0]} to {_BUDGETS[-1]}."
        )
    check_unused(folder)
    jobs = sort_pictures(), count_tumours(), (search := find_patients())
    seeds, counts = range(seed, seed + _SEEDS), (budget, 2 * budget)
    models, chosen, random = {}, {}, {}
    for job in jobs:
        # Nobody can act on notes about these tables.
        with as_one_stage(job.title), warnings.catch_warnings(action="ignore", category=Note):
            models[job.name] = job.keep_study(folder / job.name, budget, seed, level)
            chosen[job.name] = np.mean([job.chosen_loss(budget, each) for each in seeds])
            random[job.name] = {
                count: np.mean([job.random_loss(count, each) for each in seeds]) for count in counts
            }
    wins = [sum(chosen[name] < random[name][count] for name in chosen) for count in counts]
    verdict = (
        f"The {budget} chosen rows beat as many random rows in {wins[0]} of the {len(jobs)} jobs, "
        f"and twice as many in {wins[1]}."
    )
    if json:
        misses = models[search.name].predict(search.pool) - search.truth
        summary = {
            "rows": sum(len(job.pool) for job in jobs),
            "budget": budget,
            "seeds": _SEEDS,
            "run": {"folder": folder, "rmse": np.sqrt(np.mean(misses**2))},
        }
        print_json(summary | {"chosen": chosen, "random": random, "verdict": verdict})
        return

    say(f"Here are three real jobs. Suppose that you can pay for {budget} labels in each.")
    for number, job in enumerate(jobs, 1):
        heading(f"{number}. {job.title} ({job.source}).")
        say(f"Report: {folder / job.name / 'report.html'}", indent=3)
    heading(f"The true results, as means of {_SEEDS} seeds. Random rows get the same model.")
    rows = [["", f"{budget} chosen", *(f"{count} random" for count in counts)]]
    for job in jobs:
        losses = chosen[job.name], *random[job.name].values()
        rows.append([job.measure, *(f"{loss:.1f}" for loss in losses)])
    table(rows)
    heading(verdict)
    say("To label rows yourself, on a page in your browser: fewlabels demo --page")


def _open_page(folder: Path, budget: int, seed: int, json: bool) -> None:
    from fewlabels._study.demo import digits_to_label

    pictures = digits_to_label(folder, budget, seed)
    if not json:
        say("These are handwritten digits (Alpaydin and Kaynak, 1998). Press each one's key.")
    label(folder, port=0, images=pictures, json=json)
