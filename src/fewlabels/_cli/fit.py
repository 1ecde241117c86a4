"""``fewlabels fit``: fit the labels so far, and say how good the model is."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from fewlabels._cli.options import Json, LabelDecimal, Scheduler, Task
from fewlabels._cli.output import print_json, say, shell_word, warn
from fewlabels._core.errors import InputError, listed, quoted

if TYPE_CHECKING:
    from fewlabels._study.results import Results


def fit(
    study: Path,
    /,
    *,
    model: Literal["auto", "linear", "gp", "trees", "network", "online"] = "auto",
    task: Task = None,
    wanted_rmse: list[str] | None = None,
    decimal: LabelDecimal = None,
    scheduler: Scheduler = None,
    json: Json = False,
) -> None:
    """Fit the labels so far, predict every row and write a report.

    Parameters
    ----------
    study
        The study's folder.
    model
        Auto blends linear, gp (a Gaussian process) and trees by cross-validation. Linear is the
        plain weighted fit of the study's features, network a two-layer network, and online the
        learner of fewlabels learn.
    wanted_rmse
        An error that you would like to reach, to be told how many more labels it takes.
        With several targets, write TARGET=ERROR.
    """
    from fewlabels._api.kinds import Kind
    from fewlabels._core.cluster import connected
    from fewlabels._study.campaign import opened
    from fewlabels._study.results import fit_study

    with connected(scheduler) as executor, opened(study, decimal, executor) as campaign:
        wanted = _by_target(wanted_rmse or [], campaign.record.roles.targets)
        results = fit_study(campaign, Kind.of(model), task, wanted)
        _show(results, study, len(campaign.record.roles.targets) > 1, json)


def _show(results: "Results", study: Path, has_several: bool, json: bool) -> None:
    from fewlabels._cli.findings import show, summary
    from fewlabels._study.results import FLAGS, MODEL, PREDICTIONS, REPORT

    warn(results.notes)
    for findings in results.findings:
        prefix = f"{findings.target}: " if has_several else ""
        warn(prefix + caution for caution in findings.cautions)
    if json:
        files = {Path(name).stem: study / name for name in (PREDICTIONS, REPORT, FLAGS, MODEL)}
        targets = {findings.target: summary(findings) for findings in results.findings}
        print_json({"targets": targets, "files": files, "notes": results.notes})
        return
    for findings in results.findings:
        show(findings)
    extras = {"regression": "90% intervals", "classification": "probabilities"}
    extra = " or ".join(dict.fromkeys(extras[each.task] for each in results.models.values()))
    say(f"Predictions for every row, with {extra}: {study / PREDICTIONS}")
    say(f"Report: {study / REPORT}")
    say(f"To label more: fewlabels more {shell_word(study)} --budget N")


def _by_target(options: list[str], targets: list[str]) -> dict[str, float]:
    wanted = {}
    for option in options:
        target, _, number = option.rpartition("=")
        if not target and len(targets) == 1:
            target = targets[0]
        try:
            wanted[targets[targets.index(target)]] = float(number)
        except ValueError:
            raise InputError(
                f"--wanted-rmse {quoted(option)} cannot be used. Give a number such as 1.5 or, "
                f"for one of several targets, TARGET=1.5. The study has {listed(targets)}."
            ) from None
    return wanted
