"""``fewlabels fit``: fit the labels so far, and say how good the model is."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from fewlabels._cli.options import Json, LabelDecimal
from fewlabels._cli.output import heading, print_json, say, shell_word, table, warn
from fewlabels._core.errors import InputError, listed, quoted

if TYPE_CHECKING:
    from fewlabels._study.findings import Findings

_MOST_COEFFICIENTS = 30


def fit(
    study: Path,
    /,
    *,
    model: Literal["linear", "auto"] = "linear",
    wanted_rmse: list[str] | None = None,
    decimal: LabelDecimal = None,
    json: Json = False,
) -> None:
    """Fit the labels so far, predict every row and write a report.

    Parameters
    ----------
    study
        The study's folder.
    model
        The kind of model. Auto chooses among the built-in kinds, of which linear is the only one.
    wanted_rmse
        An error that you would like to reach, to be told how many more labels it takes.
        With several targets, write TARGET=ERROR.
    """
    from fewlabels._api.fit import ridge_of
    from fewlabels._study.campaign import opened
    from fewlabels._study.results import FLAGS, MODEL, PREDICTIONS, REPORT, fit_study

    with opened(study, decimal) as campaign:
        wanted = _by_target(wanted_rmse or [], campaign.record.roles.targets)
        results = fit_study(campaign, ridge_of(model), wanted)
    warn(results.notes)
    for findings in results.findings:
        prefix = f"{findings.target}: " if len(campaign.record.roles.targets) > 1 else ""
        warn(prefix + caution for caution in findings.cautions)
    if json:
        files = {Path(name).stem: study / name for name in (PREDICTIONS, REPORT, FLAGS, MODEL)}
        targets = {findings.target: _summary(findings) for findings in results.findings}
        print_json({"targets": targets, "files": files, "notes": results.notes})
        return
    for findings in results.findings:
        _show(findings)
    say(f"Predictions for every row, with 90% intervals: {study / PREDICTIONS}")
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


def _show(findings: "Findings") -> None:
    from fewlabels._study.findings import figure

    say(f"{findings.target}: {findings.progress}.")
    say(f"How good is the model? {findings.quality}", indent=2)
    say(f"Should you label more? {' '.join(findings.advice)}", indent=2)
    terms = findings.model.coefficients
    heading("Coefficients, in each column's own units")
    rows = [
        (
            term.name + ("" if term.separable else " (not separable)"),
            figure(term.value),
            f"{figure(term.lower)} to {figure(term.upper)}",
        )
        for term in terms[:_MOST_COEFFICIENTS]
    ]
    table([("", "value", "95% interval"), *rows])
    if len(terms) > len(rows):
        say(f"and {len(terms) - len(rows):,} more, which --json lists", indent=2)
    say()


def _summary(findings: "Findings") -> dict[str, Any]:
    model = findings.model
    return {
        "labels": model.n_labels,
        "pending": len(findings.pending),
        "failed": len(findings.failed),
        "rmse": model.rmse,
        "learning_curve": [
            {"labels": model.n_labels + more, "rmse": model.projected_rmse(more)}
            for more in sorted(
                {min(model.n_labels * times, findings.unlabelled) for times in (0, 1, 3, 7)}
                | {findings.unlabelled}
            )
        ],
        "wanted_rmse": findings.wanted,
        "labels_needed": findings.needed,
        "advice": " ".join(findings.advice),
        "coefficients": model.coefficients,
        "suspect_pool_rows": model.suspect_rows + 1,
        "far_pool_rows": findings.far + 1,
        "notes": findings.cautions,
    }
