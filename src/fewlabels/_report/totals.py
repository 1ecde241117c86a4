"""The pool's mean and total, or its classes' shares and counts, with tables and plots."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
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
from fewlabels._report.answer import Answer, Details, FitRequest, Plot, Tracked
from fewlabels._report.findings import Findings
from fewlabels._report.wording import figure

_MOST_LINES = 60


def mean_answer(findings: Findings, request: FitRequest) -> Answer:
    margins = request.margin.get(findings.target), request.total_margin.get(findings.target)
    totals, aim = _Totals(findings, *margins), findings.aim
    has_classes, audit = findings.model.task == "classification", findings.audit
    is_audit = audit is not None and (audit.is_evident or findings.target in request.materiality)
    is_compared = findings.target in aim.compare if findings.compares_targets else bool(aim.compare)
    is_goal = aim.goal == "mean" and not is_compared and not is_audit
    plan = [] if is_goal or not totals.has_wish else [totals.advice[1]]
    return Answer(
        "How common is each class?" if has_classes else "What are the mean and the total?",
        totals.headline,
        " ".join([totals.text, *_finding(findings) * is_goal, *plan]),
        totals.summary,
        [totals.table] if has_classes or totals.groups else [],
        totals.plots if is_goal or totals.groups else [],
        totals.cautions,
        totals.advice if is_goal else None,
        "Counting" if has_classes else "Mean and total of",
        is_shown=is_goal or bool(aim.by and not is_compared) or totals.has_wish,
        tracked=totals.tracked,
    )


def _finding(findings: Findings) -> list[str]:
    model = findings.model._posterior
    return [
        f"The most unusual finding is {each.label:,.10g} at {findings.pool.row_name(each.row)}, "
        f"where {figure(each.expected)} was expected."
        for each in (model.outliers[:1] if isinstance(model, Regression) else [])
    ]


@dataclass(frozen=True, eq=False)
class _Totals:
    """Words, tabulates and plots the pool's totals."""

    findings: Findings
    wanted_margin: float | None
    wanted_total_margin: float | None

    @cached_property
    def whole(self) -> dict[Class | None, PoolEstimate]:
        return self._estimated(None)[None]

    @cached_property
    def groups(self) -> Estimates:
        return self._estimated(self._by) if self._by else {}

    @property
    def has_wish(self) -> bool:
        return (self.wanted_margin, self.wanted_total_margin) != (None, None)

    @property
    def headline(self) -> str:
        name, total = self._main
        mean, amount = self._ends(total.per_row(), True)[0], self._ends(total, False)[0]
        if self.findings.is_over_ranges:
            return f"Mean {mean}" if name is None else f"About {mean} are {quoted(name)}"
        if name is None:
            return f"Mean {mean}, total {amount}"
        return f"About {amount} rows are {quoted(name)} ({mean})"

    @property
    def tracked(self) -> Tracked:
        name, mean = self._main[0], self._main[1].per_row()
        title, scale = (
            ("The mean", 1) if name is None else (f"The share of {quoted(name)} (%)", 100)
        )
        return Tracked(title, scale * mean.value, scale * mean.lower, scale * mean.upper)

    @property
    def text(self) -> str:
        name, total = self._main
        mean, amount = self._phrase(total.per_row(), True), self._phrase(total, False)
        rows = counted(total.n_rows, "row")
        if self.findings.is_over_ranges:
            what = "the mean" if name is None else f"the share of {quoted(name)}"
            return f"Over all {total.n_rows:,} candidate settings, {what} is {mean}."
        if name is None:
            return f"Over all {rows}, the mean is {mean}, and the total is {amount}."
        return f"Of all {rows}, the count of {quoted(name)} is {amount}, and its share is {mean}."

    @property
    def advice(self) -> tuple[str, str]:
        total, flagged = self._main[1], self._flagged
        if total.n_labels == total.n_rows:
            return "No.", "Every row has a label."
        if total.n_labels + self._n_closed >= total.n_rows:
            return "No.", "No row is left that could be measured."
        if not isfinite(total.margin):
            return "Yes.", "These labels cannot close the interval yet."
        thin = f" {counted(len(flagged), 'group')} still had too few labels." if flagged else ""
        if self.has_wish:
            wanted = "The wanted margin"
            if not (count := self._needed(self.whole)):
                return "Not for the whole pool." if thin else "No.", f"{wanted} is reached.{thin}"
            return "Yes.", (
                f"{wanted} takes about {counted(count, 'more label')}, or fewer if the model "
                f"improves.{thin}"
            )
        if total.margin <= 1e-9 * abs(total.value):
            return "Probably not.", "The model predicts every label exactly."
        halved = counted(total.labels_needed(total.margin / 2), "more label")
        return "Yes." if flagged else "Only if the interval is too wide for you.", (
            f"About {halved} would halve its width.{thin} To plan for a margin, give "
            "--wanted-margin or --wanted-total-margin."
        )

    @property
    def cautions(self) -> list[str]:
        thin = (
            f"Under {ENOUGH_LABELS} labels, so the estimate rests mostly on the model: "
            f"{quoted(self._by)} {listed(map(_shown, self._flagged))}."
        )
        notes = [*cautions_of({None: self.whole}), *([thin] if self._flagged else [])]
        if self.findings.check and len(self.findings.check.measured):
            notes.append("The check's rows count as not yet measured until fit --release-check.")
        return notes

    @property
    def summary(self) -> dict[str, Any]:
        def both(by_class: dict[Class | None, PoolEstimate]) -> dict[str, Any]:
            return {
                "mean": shaped({None: by_class}, False, is_mean=True),
                "total": shaped({None: by_class}, False, is_mean=False),
                "labels_for_margin": self._needed(by_class),
            }

        groups = [{"group": name, **both(own)} for name, own in self.groups.items()]
        return {**both(self.whole), "by": self._by, "groups": groups}

    @property
    def table(self) -> Details:
        has_classes = None not in self.whole
        kinds = ("share", "count") if has_classes else ("mean", "total")
        interval = self.findings.interval
        header = ["", "rows", "labels", kinds[0], interval, kinds[1], interval]
        rows = [(*header, *["more labels"] * self.has_wish)]
        for name, total in self._lines[:_MOST_LINES]:
            cells = [name, f"{total.n_rows:,}"]
            cells.append(f"{total.n_labels:,}{'*' * total.too_few_labels}")
            for estimate, is_mean in (total.per_row(), True), (total, False):
                value, lower, upper = self._ends(estimate, is_mean)
                cells += [value, f"{lower} to {upper}"]
            needed = self._needed({None: total})
            rows.append((*cells, *["?" if needed is None else f"{needed:,}"] * self.has_wish))
        notes = [f"* Under {ENOUGH_LABELS} labels."] if any("*" in row[2] for row in rows) else []
        if hidden := len(self._lines) - len(rows) + 1:
            notes.append(f"There are {hidden:,} more, which --json lists.")
        return Details(f"By {self._by or 'class'}", rows, " ".join(notes))

    @property
    def plots(self) -> list[Plot]:
        total, found = self._main[1], []
        if len(lines := [(name, own.per_row()) for name, own in self._lines[:_MOST_LINES]]) > 1:
            caption = f"Each estimate, with its {self.findings.interval}."
            draw = partial(plots.side_by_side, lines, "mean" if None in self.whole else "share")
            found.append(Plot("The estimates side by side", caption, draw))
        if 0 < total.margin < np.inf and total.n_labels < total.n_rows:
            caption = "How the interval of the total would narrow, if the model got no better."
            found.append(Plot("What more labels would buy", caption, partial(plots.funnel, total)))
        return found

    @property
    def _n_closed(self) -> int:
        """The rows that have failed, or whose labels a check holds."""
        labels, check = self.findings.labels, self.findings.check
        rows = np.concatenate([labels.lost, *([check.lost, check.measured] if check else [])])
        return int(np.count_nonzero(rows < len(self.findings.pool)))

    @property
    def _by(self) -> str | None:
        return self.findings.aim.by

    @property
    def _main(self) -> tuple[Class | None, PoolEstimate]:
        """The total to lead with. Of several classes, the rarest is most often the one to count."""
        return min(self.whole.items(), key=lambda item: item[1].value)

    @property
    def _flagged(self) -> list[GroupName]:
        return [name for name, own in self.groups.items() if own[self._main[0]].too_few_labels]

    @cached_property
    def _lines(self) -> list[tuple[str, PoolEstimate]]:
        if not self.groups:
            return [(str(name), total) for name, total in self.whole.items()]
        # With two classes, one says it all.
        names = [self._main[0]] if len(self.whole) <= 2 else list(self.whole)
        return [
            (f"{_shown(group)}{'' if name is None else f': {name}'}", own[name])
            for group, own in self.groups.items()
            for name in names
        ]

    def _estimated(self, by: str | None) -> Estimates:
        model = self.findings.model
        return pool_totals(model._posterior, model._population, by, self.findings.level)

    def _needed(self, by_class: dict[Class | None, PoolEstimate]) -> int | None:
        totals = by_class.values()
        if not self.has_wish or not all(isfinite(total.margin) for total in totals):
            return None
        asked = [(each.per_row(), self.wanted_margin) for each in totals]
        asked += [(each, self.wanted_total_margin) for each in totals]
        return max(each.labels_needed(margin) for each, margin in asked if margin is not None)

    def _phrase(self, estimate: PoolEstimate, is_mean: bool) -> str:
        value, lower, upper = self._ends(estimate, is_mean)
        return value + f" ({self.findings.interval} {lower} to {upper})" * bool(estimate.margin)

    def _ends(self, estimate: PoolEstimate, is_mean: bool) -> list[str]:
        """An estimate and its ends, with enough digits to show how wide the interval is."""
        ends = estimate.value, estimate.lower, estimate.upper
        if None not in self.whole:
            decimals = 1 if estimate.margin > 0.002 or not estimate.margin else 3
            return [f"{end:.{decimals}%}" if is_mean else f"{end:,.0f}" for end in ends]
        if not estimate.margin:
            return [f"{end:,.12g}" for end in ends]
        ratio = abs(estimate.value) / estimate.margin if isfinite(estimate.margin) else 1
        digits = min(max(ceil(log10(max(ratio, 1))) + 2, 3), 10)
        return [figure(end, digits) if isfinite(end) else "no limit" for end in ends]


def _shown(name: GroupName) -> GroupName:
    return "(blank)" if name is None else name
