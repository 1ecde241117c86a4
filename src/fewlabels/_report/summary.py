"""A target's findings as plain data, for a page that shows them beside the work."""

from __future__ import annotations

from dataclasses import astuple, dataclass, field
from hashlib import sha256

import numpy as np

from fewlabels._core.errors import quoted
from fewlabels._report import plots
from fewlabels._report.answer import Answer, Details
from fewlabels._report.findings import Findings
from fewlabels._report.wording import figure, in_percent, percentage

# A class is suspect where the other labels leave it less chance than this.
_UNLIKELY = 0.1

WITHHELD = "This may be about a row for your second opinion, so it is hidden until you give that."

Point = tuple[int, float, float, float]


@dataclass(frozen=True)
class Card:
    """An answer to show. Each plot has a title, a caption and the digest of its picture."""

    question: str
    headline: str
    text: str
    tables: list[Details] = field(default_factory=list)
    plots: list[tuple[str, str, str]] = field(default_factory=list)

    def blinded(self, is_search: bool) -> Card:
        """The card without all that may show a row's label, as a search's headline does."""
        return Card(self.question, "Hidden for now" if is_search else self.headline, WITHHELD)


@dataclass(frozen=True)
class FitSummary:
    """What one fit found.

    Attributes
    ----------
    cards : list
        The first answers the study's goal.
    pictures, files
        The plots as PNG, by digest, and the names of the answers' own files.
    slips : list of str
        On the suspect numbers, any one of which can move the headline.
    measure, interval : str
        What the curve follows. Its points hold a number of labels, a value and an interval.
    now, forecast
        Today's point, unless it is unknown, and those to expect from more labels.
    suspects, guesses : dict
        By position: why a label deserves a look, the worst first, and what the model expects of
        a pending row. The rows of a check are in neither.
    """

    target: str
    n_labels: int
    cards: list[Card]
    pictures: dict[str, bytes]
    files: list[str]
    advice: tuple[str, str]
    cautions: list[str]
    slips: list[str]
    measure: str
    interval: str
    now: Point | None
    forecast: list[Point]
    suspects: dict[int, str]
    guesses: dict[int, str]


def summarise_fit(findings: Findings) -> FitSummary:
    model, goal = findings.model, findings.goal_answer
    pictures: dict[str, bytes] = {}
    cards = [_card(answer, pictures) for answer in findings.reported]
    if findings.rests_on_model:
        own = Card("How good is the model?", findings.headline, findings.quality)
        cards.insert(bool(goal), own)
    forecast: list[Point] = []
    if goal and goal.tracked:
        measure, tracked = goal.tracked
    elif model.task == "classification":
        measure, tracked = "The error rate (%)", in_percent(model.error_rate)
    else:
        measure, tracked = "The error (RMSE)", model.rmse
        steps = np.linspace(0, min(model.n_labels, findings.unlabelled), 6).astype(int).tolist()
        forecast = [(model.n_labels + n, *astuple(model.projected_rmse(n))) for n in steps]
    now = (model.n_labels, float(tracked.value), float(tracked.lower), float(tracked.upper))
    is_known = bool(np.isfinite(now).all())
    return FitSummary(
        findings.target,
        model.n_labels,
        cards,
        pictures,
        [name for answer in findings.answers for name in answer.files],
        findings.advice,
        findings.cautions,
        _slips(findings),
        measure,
        findings.interval,
        now if is_known else None,
        forecast if is_known and np.isfinite(forecast).all() else [],
        _suspects(findings),
        _guesses(findings),
    )


def _card(answer: Answer, pictures: dict[str, bytes]) -> Card:
    """Turn an answer into a card, and add its plots to ``pictures``."""
    drawn = []
    for plot in answer.plots:
        picture = plots.png(plot.draw())
        pictures[digest := sha256(picture).hexdigest()[:16]] = picture
        drawn.append((plot.title, plot.caption, digest))
    # The cautions of an answer that is shown are among those of the fit.
    text = " ".join([answer.text, *([] if answer.is_shown else answer.cautions)])
    return Card(answer.question, answer.headline, text, answer.tables, drawn)


def _slips(findings: Findings) -> list[str]:
    is_numbers = findings.model.task == "regression"
    return [
        f"The label of {findings.pool.row_name(each.row)} is {each.label:,.10g}, and the others "
        f"suggest {figure(each.expected)}."
        for each in (findings.model._posterior.suspects if is_numbers else ())
    ]


def _suspects(findings: Findings) -> dict[int, str]:
    fitted = findings.model._posterior
    if findings.model.task == "regression":
        return {s.row: f"The other labels suggest {figure(s.expected)}." for s in fitted.suspects}
    rows, given, chances = fitted.training.rows, fitted.training.labels, fitted.held_out
    own, likeliest = (
        chances[np.arange(len(rows)), given.astype(int)],
        fitted.target.likeliest(chances),
    )
    worst = own.argsort()[: np.count_nonzero(own < _UNLIKELY)]
    return {int(rows[at]): f"The other labels suggest {quoted(likeliest[at])}." for at in worst}


def _guesses(findings: Findings) -> dict[int, str]:
    fitted, rows = findings.model._posterior, np.unique(findings.labels.pending)
    if not len(rows):
        return {}
    forecast = fitted.forecast(findings.pool.prepared.pool.take(rows), level=fitted.level)
    if findings.model.task == "regression":
        details = [f"{figure(low)} to {figure(high)}" for low, high in forecast.intervals]
        names = list(map(figure, forecast.values[:, 0]))
    else:
        details = [f"{percentage(chance)} likely" for chance in forecast.values.max(axis=1)]
        names = fitted.target.likeliest(forecast.values).tolist()
    return {r: f"{n} ({d})" for r, n, d in zip(rows.tolist(), names, details, strict=True)}
