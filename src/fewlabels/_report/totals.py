"""The pool's mean and total, or its classes' shares and counts, with tables and plots."""

from collections.abc import Collection, Iterator
from functools import partial
from math import ceil, isfinite, log10
from typing import Any

import numpy as np

from fewlabels._core.errors import counted, listed, quoted
from fewlabels._goals.totals import (
    ENOUGH_LABELS,
    Estimates,
    PoolEstimate,
    cautions_of,
    pool_totals,
    shaped,
)
from fewlabels._labels.labels import Class
from fewlabels._models.regression import Regression
from fewlabels._pools.grouping import GroupName
from fewlabels._report import plots
from fewlabels._report.answer import Answer, Details, FitRequest, Plot
from fewlabels._report.findings import Findings
from fewlabels._report.wording import figure, in_percent

_MOST_LINES = 60

# What the user wants the margins of the mean and of the total to be.
_Margins = tuple[float | None, float | None]
_NO_WISH = None, None


def mean_answer(findings: Findings, request: FitRequest) -> Answer:
    model, aim, audit = findings.model, findings.aim, findings.audit
    wanted = request.margin.get(findings.target), request.total_margin.get(findings.target)
    has_classes, has_wish = model.task == "classification", wanted != _NO_WISH
    is_audit = audit is not None and (audit.is_evident or findings.target in request.materiality)
    is_compared = findings.target in aim.compare if findings.compares_targets else bool(aim.compare)
    is_goal = aim.goal == "mean" and not is_compared and not is_audit

    estimated = partial(pool_totals, model._posterior, model._population, level=findings.level)
    whole, groups = estimated(None)[None], estimated(aim.by) if aim.by else {}
    # Of several classes, the rarest is most often the one to count, so it leads.
    name, total = min(whole.items(), key=lambda item: item[1].value)
    thin = [_shown(group) for group, own in groups.items() if own[name].too_few_labels]
    lines, mean = _lines(whole, groups, name), total.per_row()

    headline, text = _in_words(findings, name, total)
    advice = _advice(findings, total, _needed(whole.values(), wanted), len(thin))
    remarks = _finding(findings) if is_goal else [advice[1]] * has_wish
    cautions = cautions_of({None: whole})
    if thin:
        cautions.append(
            f"Under {ENOUGH_LABELS} labels, so the estimate rests mostly on the model: "
            f"{quoted(aim.by)} {listed(thin)}."
        )
    by_group = [{"group": group, **_summary(own, wanted)} for group, own in groups.items()]
    share = f"The share of {quoted(name)} (%)", in_percent(mean)
    return Answer(
        "How common is each class?" if has_classes else "What are the mean and the total?",
        headline,
        " ".join([text, *remarks]),
        {**_summary(whole, wanted), "by": aim.by, "groups": by_group},
        [_table(findings, lines, wanted)] if has_classes or groups else [],
        _plots(findings, lines, total) if is_goal or groups else [],
        [*cautions, *findings.check_cautions],
        advice if is_goal else None,
        "Counting" if has_classes else "Mean and total of",
        is_shown=is_goal or bool(aim.by and not is_compared) or has_wish,
        tracked=share if has_classes else ("The mean", mean),
    )


def _in_words(findings: Findings, name: Class | None, total: PoolEstimate) -> tuple[str, str]:
    """The headline and the text, for the numbers' total or for the count of the class ``name``."""
    (mean, of_mean), (amount, of_amount) = (
        (value, f"{value} ({findings.interval} {ends})" if total.margin else value)
        for value, ends in _figures(findings, total)
    )
    settings, rows = f"{total.n_rows:,} candidate settings", counted(total.n_rows, "row")
    if findings.is_over_ranges and name is None:
        return f"Mean {mean}", f"Over all {settings}, the mean is {of_mean}."
    if findings.is_over_ranges:
        text = f"Over all {settings}, the share of {quoted(name)} is {of_mean}."
        return f"About {mean} are {quoted(name)}", text
    if name is None:
        text = f"Over all {rows}, the mean is {of_mean}, and the total is {of_amount}."
        return f"Mean {mean}, total {amount}", text
    text = f"Of all {rows}, the count of {quoted(name)} is {of_amount}, and its share is {of_mean}."
    return f"About {amount} rows are {quoted(name)} ({mean})", text


def _finding(findings: Findings) -> list[str]:
    model = findings.model._posterior
    return [
        f"The most unusual finding is {each.label:,.10g} at {findings.pool.row_name(each.row)}, "
        f"where {figure(each.expected)} was expected."
        for each in (model.outliers[:1] if isinstance(model, Regression) else [])
    ]


def _advice(
    findings: Findings, total: PoolEstimate, needed: int | None, n_thin: int
) -> tuple[str, str]:
    """``needed`` is for a wanted margin, and ``n_thin`` counts the groups with too few labels."""
    if total.n_labels == total.n_rows:
        return "No.", "Every row has a label."
    labels, check = findings.labels, findings.check
    closed = np.concatenate([labels.lost, *([check.lost, check.measured] if check else [])])
    if total.n_labels + np.count_nonzero(closed < len(findings.pool)) >= total.n_rows:
        return "No.", "No row is left that could be measured."
    if not isfinite(total.margin):
        return "Yes.", "These labels cannot close the interval yet."
    thin = f" {counted(n_thin, 'group')} still had too few labels." if n_thin else ""
    if needed == 0:
        return "Not for the whole pool." if thin else "No.", f"The wanted margin is reached.{thin}"
    if needed:
        return "Yes.", (
            f"The wanted margin takes about {counted(needed, 'more label')}, or fewer if the model "
            f"improves.{thin}"
        )
    if total.margin <= 1e-9 * abs(total.value):
        return "Probably not.", "The model predicts every label exactly."
    halved = counted(total.labels_needed(total.margin / 2), "more label")
    return "Yes." if thin else "Only if the interval is too wide for you.", (
        f"About {halved} would halve its width.{thin} To plan for a margin, give "
        "--wanted-margin or --wanted-total-margin."
    )


def _needed(totals: Collection[PoolEstimate], wanted: _Margins) -> int | None:
    """The labels that bring every one of these within the wanted margins, if that is known."""
    if wanted == _NO_WISH or not all(isfinite(total.margin) for total in totals):
        return None
    asked = [(each.per_row(), wanted[0]) for each in totals]
    asked += [(each, wanted[1]) for each in totals]
    return max(each.labels_needed(margin) for each, margin in asked if margin is not None)


def _summary(by_class: dict[Class | None, PoolEstimate], wanted: _Margins) -> dict[str, Any]:
    return {
        "mean": shaped({None: by_class}, False, is_mean=True),
        "total": shaped({None: by_class}, False, is_mean=False),
        "labels_for_margin": _needed(by_class.values(), wanted),
    }


def _lines(
    whole: dict[Class | None, PoolEstimate], groups: Estimates, leading: Class | None
) -> list[tuple[str, PoolEstimate]]:
    if not groups:
        return [(str(name), total) for name, total in whole.items()]
    # With two classes, one says it all.
    names = [leading] if len(whole) <= 2 else list(whole)
    return [
        (f"{_shown(group)}{'' if name is None else f': {name}'}", own[name])
        for group, own in groups.items()
        for name in names
    ]


def _table(findings: Findings, lines: list[tuple[str, PoolEstimate]], wanted: _Margins) -> Details:
    kinds = ("share", "count") if findings.model.task == "classification" else ("mean", "total")
    interval, has_wish = findings.interval, wanted != _NO_WISH
    header = "", "rows", "labels", kinds[0], interval, kinds[1], interval
    rows = [(*header, *["more labels"] * has_wish)]
    for name, total in lines[:_MOST_LINES]:
        sizes = f"{total.n_rows:,}", f"{total.n_labels:,}{'*' * total.too_few_labels}"
        (mean, amount), needed = _figures(findings, total), _needed([total], wanted)
        more = ["?" if needed is None else f"{needed:,}"] * has_wish
        rows.append((name, *sizes, *mean, *amount, *more))
    notes = [f"* Under {ENOUGH_LABELS} labels."] if any("*" in row[2] for row in rows) else []
    if hidden := len(lines) - len(rows) + 1:
        notes.append(f"There are {hidden:,} more, which --json lists.")
    return Details(f"By {findings.aim.by or 'class'}", rows, " ".join(notes))


def _plots(
    findings: Findings, lines: list[tuple[str, PoolEstimate]], total: PoolEstimate
) -> list[Plot]:
    found = []
    if len(means := [(name, own.per_row()) for name, own in lines[:_MOST_LINES]]) > 1:
        axis = "share" if findings.model.task == "classification" else "mean"
        caption = f"Each estimate, with its {findings.interval}."
        draw = partial(plots.side_by_side, means, axis)
        found.append(Plot("The estimates side by side", caption, draw))
    if 0 < total.margin < np.inf and total.n_labels < total.n_rows:
        caption = "How the interval of the total would narrow, if the model got no better."
        found.append(Plot("What more labels would buy", caption, partial(plots.funnel, total)))
    return found


def _figures(findings: Findings, total: PoolEstimate) -> Iterator[tuple[str, str]]:
    """The mean and then the total, each with its interval, in digits that show how wide that is."""
    for estimate in total.per_row(), total:
        ends = estimate.value, estimate.lower, estimate.upper
        if findings.model.task == "classification":
            decimals = 1 if estimate.margin > 0.002 or not estimate.margin else 3
            texts = [f"{end:,.0f}" if estimate is total else f"{end:.{decimals}%}" for end in ends]
        elif not estimate.margin:
            texts = [f"{end:,.12g}" for end in ends]
        else:
            ratio = abs(estimate.value) / estimate.margin if isfinite(estimate.margin) else 1
            digits = min(max(ceil(log10(max(ratio, 1))) + 2, 3), 10)
            texts = [figure(end, digits) if isfinite(end) else "no limit" for end in ends]
        yield texts[0], f"{texts[1]} to {texts[2]}"


def _shown(name: GroupName) -> GroupName:
    return "(blank)" if name is None else name
