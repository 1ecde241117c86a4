"""What the check's rows show beside the model's claims, with plots."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial
from math import isnan

from fewlabels._core.errors import counted, quoted
from fewlabels._goals.check import LEAST_ROWS, Check, CheckedRows
from fewlabels._labels.labels import Class, Labels
from fewlabels._models.classification import Classification
from fewlabels._report import plots
from fewlabels._report.answer import Answer, Details, FitRequest, Plot
from fewlabels._report.findings import Findings
from fewlabels._report.wording import figure, level_name, percentage, with_interval

_QUESTION = "Does it pass the check?"
_HEADLINES = {
    "holds": "Its claims hold",
    "better": "Better than it claims",
    "worse": "Worse than it claims",
    "too few": "Too few labels to tell",
    "no claim": "It makes no claim",
}
_OPENINGS = {"holds": "Yes. ", "better": "Yes, and it beats its claim. ", "worse": "No. "}
# The best of this many fits on one check is flattered by about one standard error.
_MANY_FITS = 4


def check_answer(findings: Findings, _request: FitRequest) -> Answer | None:
    if not (held := findings.check):
        return None
    labels, counts = held.for_fit(), {"pending": len(held.pending), "failed": len(held.failed)}
    if not len(labels):
        text = "It has no label yet: {pending:,} still empty, {failed:,} failed.".format(**counts)
        nothing = {"check": {"labels": 0, **counts, "verdict": "too few"}}
        return Answer(_QUESTION, _HEADLINES["too few"], text, nothing, is_card=True)

    posterior, rows = findings.model._posterior, labels.measured
    prepared = findings.pool.prepared
    forecast = posterior.forecast(prepared.pool.take(rows), level=findings.level)
    groups = None if prepared.groups is None else prepared.groups[labels.rows]
    trial = CheckedRows.of(posterior, labels, forecast, rows.searchsorted(labels.rows), groups)
    drawn = counted(len(rows), "random row")
    if groups is not None:
        drawn = f"{counted(trial.sample.size, 'random group')} ({counted(len(rows), 'row')})"
    check = trial.judged()
    fields = {name: value for name, value in asdict(check).items() if value is not None}
    for measure in fields.keys() & {"precision", "recall"}:
        fields[measure] = {str(name): own for name, own in fields[measure].items()}
    summary = {"labels": fields.pop("n_labels"), **counts, "fits_judged": findings.checked_fits}
    return Answer(
        _QUESTION,
        _HEADLINES[check.verdict],
        _OPENINGS.get(check.verdict, "") + _in_words(check, drawn, findings.interval),
        {"check": summary | fields},
        [_beside_the_claims(findings, check)],
        [_plot(trial)],
        [*check.notes, *_cautions(findings, held, check)],
        is_card=True,
    )


def _in_words(check: Check, drawn: str, interval: str) -> str:
    shown = figure if check.bias else percentage
    claim = check.claimed_error.value
    claimed = "made no claim" if isnan(claim) else f"claimed {shown(claim)}"
    text = (
        f"On {drawn} that no fit has used, the error "
        f"{'(RMSE)' if check.bias else 'rate'} is {shown(check.error.value)}, and the model "
        f"{claimed}."
    )
    if check.verdict == "too few":
        return f"{text} A verdict takes at least {LEAST_ROWS} of them."
    if "bias" in check.faults and check.bias:
        side = "high" if check.bias.value > 0 else "low"
        text += f" Its predictions are too {side}, by {figure(abs(check.bias.value))} on average."
    if "coverage" in check.faults and check.coverage:
        text += f" Its {interval}s hold only {percentage(check.coverage.value)} of the labels."
    if "calibration" in check.faults:
        text += " Its probabilities are too sure."
    if check.verdict == "worse":
        return f"{text} Go by the check's figures, and label more rows."
    return f"{text} A check of this size cannot rule out {shown(check.error.upper)}."


def _beside_the_claims(findings: Findings, check: Check) -> Details:
    shown = partial(with_interval, shown=figure) if check.bias else with_interval
    rows: list[tuple[str, ...]] = [
        (
            "Error (RMSE)" if check.bias else "Error rate",
            shown(check.error),
            shown(check.claimed_error),
        )
    ]
    if check.bias and check.coverage:
        rows.append(("Bias (prediction less label)", shown(check.bias), "0"))
        coverage = with_interval(check.coverage), level_name(findings.level)
        rows.append((f"Labels inside their {findings.interval}", *coverage))
    if check.calibration:
        excess = with_interval(check.calibration, "{:+.1%}".format)
        rows.append(("Stated probability less share right", excess, "0%"))
    if (name := _cut_class(findings)) is not None:
        for measure in "recall", "precision":
            both = (with_interval(getattr(own, measure)[name]) for own in (check, findings.model))
            rows.append((f"{measure.title()} of {quoted(name)} at the threshold", *both))
    title = f"The check beside the model's claims, with {findings.interval}s"
    return Details(title, [("", "check", "claimed"), *rows])


def _cut_class(findings: Findings) -> Class | None:
    """The class that is predicted by a threshold, if any is."""
    fitted = findings.model._posterior
    if isinstance(fitted, Classification) and fitted.cutoff:
        return fitted.classes[fitted.cutoff[0]]
    return None


def _cautions(findings: Findings, held: Labels, check: Check) -> list[str]:
    cautions, demand = [], findings.demand
    if demand and (cut := _cut_class(findings)) is not None:
        found = getattr(check, demand.measure)[cut]
        if found.upper < demand.share:
            cautions.append(
                f"The threshold was set for {demand}, but the check finds only "
                f"{with_interval(found)}. Release the check, label more rows, and fit again."
            )
    if len(held.pending):
        cautions.append(
            f"The check has {counted(len(held.pending), 'row')} still empty. Its sheet is in "
            "random order, so fill it in from the top: skipping hard rows flatters the model."
        )
    if len(held.failed):
        cautions.append(
            f"The check has {counted(len(held.failed), 'failed measurement')}, so it speaks only "
            "for rows that can be measured."
        )
    if findings.checked_fits >= _MANY_FITS:
        cautions.append(
            f"This check has judged {findings.checked_fits} different fits. If you chose among "
            "them by its figures, they flatter your choice: release it, and draw a new one."
        )
    return cautions


def _plot(trial: CheckedRows) -> Plot:
    if isinstance(trial.posterior, Classification):
        caption = "The check's rows, by how sure the model is. Below the line, it is too sure."
        return Plot("Stated against found", caption, partial(plots.reliability, trial))
    level = level_name(trial.posterior.level)
    caption = f"Each of the check's rows with its interval. About {level} should cross the line."
    measured, predicted = trial.labels.values, trial.values[:, 0]
    low, high = measured.min(), measured.max()
    is_log = min(low, predicted.min()) > max(high / 1e9, 0) and high > 100 * low
    points = measured, predicted, ~trial.is_inside, is_log, trial.intervals
    draw = partial(plots.predicted_against_measured, *points)
    return Plot("Predicted against measured, on the check", caption, draw)
