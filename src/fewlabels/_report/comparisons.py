"""The share of the pool beyond a limit, and which of two systems is better."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import isfinite
from typing import Any

from fewlabels._api.model import Model
from fewlabels._core.errors import counted, quoted
from fewlabels._goals.comparisons import Beyond, mean_scores, score_of
from fewlabels._goals.totals import ENOUGH_LABELS, PoolEstimate, pool_totals
from fewlabels._labels.class_names import is_success
from fewlabels._pools.grouping import GroupName
from fewlabels._report import plots
from fewlabels._report.answer import Answer, Details, FitRequest, Plot
from fewlabels._report.findings import Findings
from fewlabels._report.wording import figure, in_sentence, with_interval

# The whole pool comes first, and then any groups.
Lines = list[tuple[GroupName, PoolEstimate]]

_MOST_LINES = 30
_PERCENT = "{:.1%}".format


def share_answer(findings: Findings, request: FitRequest) -> Answer | None:
    limits = {side: getattr(request, side).get(findings.target) for side in ("above", "below")}
    shares = {
        (side, limit): _lines(findings, Beyond(limit, 1 if side == "above" else -1))
        for side, limit in limits.items()
        if limit is not None
    }
    if not shares or findings.model.task != "regression":
        return None
    names = [f"{side} {limit:,.10g}" for side, limit in shares]
    wholes = [lines[0][1] for lines in shares.values()]
    rows = "candidate settings" if findings.is_over_ranges else "rows"
    text = " ".join(
        f"The share of the {rows} {name} is {in_sentence(whole, findings.level, _PERCENT)}."
        for name, whole in zip(names, wholes, strict=True)
    )
    columns = dict(zip(names, shares.values(), strict=True))
    return Answer(
        "How much lies beyond the limit?",
        " and ".join(f"{_PERCENT(w.value)} {name}" for name, w in zip(names, wholes, strict=True)),
        text,
        {side: {"limit": limit, **_summary(own)} for (side, limit), own in shares.items()},
        [_table(findings, columns, _PERCENT)] * bool(findings.aim.by),
        [_plot(findings, f"The share {name}", own, "share") for name, own in columns.items()],
        is_card=True,
    )


def comparison_answer(findings: Findings, _request: FitRequest) -> Answer | None:
    """Compare two columns that predict the target."""
    names, model = findings.aim.compare, findings.model
    if not names or findings.compares_targets:
        return None
    pool = model._population.live_pool(model._posterior)
    each = [[names[0]], [names[1]], names]
    lines = [_lines(findings, score_of(model._posterior, pool, *own)) for own in each]
    if model.task == "classification":
        return _comparison(findings, lines, "accuracy", "better", 1)
    return _comparison(findings, lines, "mean squared error", "better", -1)


def paired_answer(findings: Findings, models: list[Model]) -> Answer:
    """Compare two targets, from their ``models`` and that of their differences."""
    measure, adjective = (
        ("accuracy", "better") if models[2].bounds == (-1, 1) else ("mean", "higher")
    )
    if findings.target == findings.aim.compare[0]:
        return _comparison(findings, [_means(findings, m) for m in models], measure, adjective, 1)
    text = f"It is compared with {quoted(findings.aim.compare[0])}, where the verdict stands."
    advice = "Go by the comparison.", "The next batch is chosen for that."
    advised = advice if findings.aim.goal == "mean" else None
    return Answer(
        "What is its part?", "The second side", text, {}, advice=advised, title="Measuring"
    )


def _comparison(
    findings: Findings, lines: list[Lines], measure: str, adjective: str, sign: int
) -> Answer:
    """Word a comparison from each side's ``lines`` and their gap's. -1 means less is better."""
    names, level = findings.aim.compare, findings.level
    shown = figure if measure.startswith("mean") else _PERCENT
    first, second, gap = (own[0][1] for own in lines)

    def winner(own: PoolEstimate) -> str | None:
        return None if own.lower <= 0 <= own.upper else names[sign * own.value < 0]

    ahead = winner(gap)
    headline = f"{quoted(ahead)} is {adjective}" if ahead else "No difference is established"
    text = (
        f"{headline}. The {measure} is {in_sentence(first, level, shown)} for {quoted(names[0])}, "
        f"and {in_sentence(second, level, shown)} for {quoted(names[1])}. The first less the "
        f"second, on the same rows, is {in_sentence(gap, level, shown)}."
    )
    columns = dict(zip([*names, "difference"], lines, strict=True))
    verdicts = [winner(own) for _, own in lines[2]]
    table = _table(findings, columns, shown)
    cells = [adjective, *(name or "undecided" for name in verdicts)]
    rows = [(*row, cell) for row, cell in zip(table.rows, cells, strict=False)]
    summary = {
        "measure": measure,
        "sides": {name: _summary(own) for name, own in zip(names, lines, strict=False)},
        "difference": _summary(lines[2]),
        "winner": ahead,
        "winners": [{"group": g, "winner": winner(own)} for g, own in lines[2][1:]],
    }
    return Answer(
        f"Which is {adjective}?",
        headline,
        text,
        {"comparison": summary},
        [Details(table.title, rows, table.footnote)] * bool(findings.aim.by),
        [_plot(findings, f"{names[0]} less {names[1]}", lines[2], "difference", 0)],
        advice=_advice(gap, ahead) if findings.aim.goal == "mean" else None,
        title="Comparing" if findings.compares_targets else "Comparing predictions of",
        is_card=findings.aim.goal != "mean",
        tracked=("The difference", gap),
    )


def _advice(gap: PoolEstimate, winner: str | None) -> tuple[str, str]:
    if winner or not gap.margin:
        return "No.", "The question is decided. More labels would only narrow the interval."
    if not isfinite(gap.margin):
        return "Yes.", "These labels cannot close the interval yet."
    return "Yes, if a difference within that interval matters.", (
        f"At most {counted(gap.labels_needed(gap.margin / 2), 'more label')} would halve its "
        "width. Draw them in one batch: looking again and again finds winners by chance."
    )


def _lines(findings: Findings, score: Any) -> Lines:
    model, by = findings.model, findings.aim.by
    of = partial(mean_scores, model._posterior, model._population, score, level=findings.level)
    return [*of(None).items(), *(of(by).items() if by else ())]


def _means(findings: Findings, model: Model) -> Lines:
    """A model's means by group. For classes, they are shares of the one that means right."""
    of, by = partial(pool_totals, model._posterior, model._population), findings.aim.by
    groups = [*of(None, findings.level).items(), *(of(by, findings.level).items() if by else ())]
    return [
        (name, own[max(own, key=lambda each: each is not None and is_success(each))].per_row())
        for name, own in groups
    ]


def _summary(lines: Lines) -> dict[str, Any]:
    groups = [{"group": name, **vars(own)} for name, own in lines[1:]]
    return {**vars(lines[0][1]), "groups": groups}


def _named(lines: Lines) -> list[tuple[str, PoolEstimate]]:
    groups = [("(blank)" if n is None else str(n), own) for n, own in lines[1:_MOST_LINES]]
    return [("all rows", lines[0][1]), *groups]


def _table(findings: Findings, columns: dict[str, Lines], shown: Callable[[float], str]) -> Details:
    *_, last = columns.values()
    rows = [
        (
            name,
            f"{last[at][1].n_labels:,}{'*' * last[at][1].too_few_labels}",
            *(with_interval(own[at][1], shown) for own in columns.values()),
        )
        for at, (name, _) in enumerate(_named(last))
    ]
    notes = [f"* Under {ENOUGH_LABELS} labels bear on it."] * any("*" in row[1] for row in rows)
    if hidden := len(last) - len(rows):
        notes.append(f"There are {hidden:,} more, which --json lists.")
    title = f"By {findings.aim.by}, with {findings.interval}s"
    return Details(title, [("", "labels", *columns), *rows], " ".join(notes))


def _plot(
    findings: Findings, title: str, lines: Lines, axis: str, mark: float | None = None
) -> Plot:
    draw = partial(plots.side_by_side, _named(lines), axis, mark)
    return Plot(title, f"The estimate, with its {findings.interval}.", draw)
