"""An audit's bound, its verdict, and the record of how its sample was drawn."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fewlabels._core.errors import counted, quoted
from fewlabels._goals.audit import Audit
from fewlabels._report import plots
from fewlabels._report.answer import Answer, Details, FitRequest, Plot, Tracked
from fewlabels._report.findings import Findings
from fewlabels._report.wording import figure, level_name

_MOST_LISTED = 20
_HEADLINES = {
    "within": "Within materiality",
    "beyond": "Materially wrong",
    "undecided": "Not shown to be within materiality",
    "incomplete": "The sample is not complete",
}


def audit_answer(findings: Findings, request: FitRequest) -> Answer | None:
    materiality = request.materiality.get(findings.target)
    if not (audit := findings.audit) or not (audit.is_evident or materiality):
        return None
    own = _Opinion(findings, audit, materiality, request.confidence)
    return Answer(
        "How large can the total error be?",
        _HEADLINES[own.verdict] if own.verdict else f"At most {figure(own.upper)}",
        own.text,
        {"audit": own.summary},
        [table for table in (own.errors, own.record) if len(table.rows) > 1],
        [own.plot()] if findings.unlabelled else [],
        own.cautions,
        own.advice,
        "Auditing",
        tracked=Tracked("The total error", own.value, own.lower, own.upper),
    )


@dataclass(frozen=True, eq=False)
class _Opinion:
    """An audit's verdict in words. For audited values, an error is book value less label."""

    findings: Findings
    audit: Audit
    materiality: float | None
    confidence: float

    @property
    def value(self) -> float:
        return self._sign * self.audit.value + 0.0

    @cached_property
    def lower(self) -> float:
        return self._sign * self.audit.bound(-self._sign, self.confidence) + 0.0

    @cached_property
    def upper(self) -> float:
        return self._sign * self.audit.bound(self._sign, self.confidence) + 0.0

    @property
    def verdict(self) -> str | None:
        if self.materiality is None:
            return None
        if len(self.findings.labels.pending):
            return "incomplete"
        if max(self.upper, -self.lower) <= self.materiality:
            return "within"
        return "beyond" if max(self.lower, -self.upper) > self.materiality else "undecided"

    @cached_property
    def needed(self) -> int | None:
        if self.materiality is None:
            return None
        return self.audit.growth_needed(self.materiality, self.confidence, self.findings.unlabelled)

    @property
    def text(self) -> str:
        examined = counted(len(self.findings.labels.measured), "examined row")
        error = "The book values' total excess" if self.audit.is_of_values else "The total error"
        text = (
            f"{counted(len(self._wrong), 'error')} turned up in {examined}. {error} is estimated "
            f"at {figure(self.value)}. It is at most {figure(self.upper)} and at least "
            f"{figure(self.lower)}, each with {level_name(self.confidence)} confidence."
        )
        return text + (f" Materiality is {self.materiality:,.10g}." if self.materiality else "")

    @property
    def advice(self) -> tuple[str, str]:
        if pending := len(self.findings.labels.pending):
            return "Yes.", (
                f"Fill in the {counted(pending, 'row')} still empty. Until then the bounds hold "
                "only if nothing about those rows kept them back."
            )
        if not self.findings.unlabelled:
            return "No.", "Every row has a label."
        if self.verdict is None:
            return "Only if the bound is too high for you.", (
                "For a verdict, and the rows that it takes, give --materiality."
            )
        if self.verdict == "within":
            return "No.", "Both bounds lie within materiality."
        if self.needed is None:
            return "Probably not.", (
                "With errors like these, no sample would bring the bound within materiality. Have "
                "the ledger corrected, or find the cause of the errors."
            )
        return "Yes.", (
            f"About {counted(self.needed, 'more row')} would bring the bound within materiality, "
            "if their errors are like these. Draw them in one batch: trying again and again until "
            "the bound passes makes it hold less often."
        )

    @property
    def cautions(self) -> list[str]:
        missing = int(np.isnan(self.audit.errors).sum())
        return [
            f"The bounds count {counted(missing, 'drawn row')} without a label as wholly wrong."
        ] * bool(missing)

    @property
    def errors(self) -> Details:
        rows, errors = self.findings.labels.measured, self._sign * self.audit.errors
        lines = [
            (self.findings.pool.row_name(rows[at]), f"{size:,.2f}", f"{errors[at]:,.2f}")
            for at in self._wrong[:_MOST_LISTED]
            for size in [self.audit.sizes[at]]
        ]
        more = f"There are {len(self._wrong) - len(lines):,} smaller ones."
        header = "", "size", "error"
        return Details("The errors found", [header, *lines], more * (len(self._wrong) > len(lines)))

    @property
    def record(self) -> Details:
        lines = [
            (batch.sheet, f"{len(rows):,}", batch.drawn_at, batch.seed, batch.version)
            for batch, rows in zip(self.findings.records, self.findings.batches, strict=True)
            if batch.sized_by == (self.audit.column,)
        ]
        whole = np.count_nonzero(self.audit.weights[: len(self.findings.labels.measured)] == 0)
        footnote = (
            f"Rows were drawn at random in proportion to the size of {quoted(self.audit.column)}, "
            f"one for about every {figure(self.audit.interval)}. The largest were taken for "
            f"certain. Examined rows that stand only for themselves: {whole:,}. The bounds are "
            "Gaffke's, and take no row to be wrong by more than its size, or than any found."
        )
        header = "", "rows", "drawn at (UTC)", "seed", "fewlabels"
        return Details("How the sample was drawn", [header, *lines], footnote)

    @property
    def summary(self) -> dict[str, Any]:
        keys = "sheet", "rows", "drawn_at", "seed", "version"
        return {
            "size": self.audit.column,
            "error": {"value": self.value, "lower": self.lower, "upper": self.upper},
            "confidence": self.confidence,
            "errors_found": len(self._wrong),
            "materiality": self.materiality,
            "verdict": self.verdict,
            "labels_needed": self.needed,
            "interval": self.audit.interval,
            "batches": [dict(zip(keys, line, strict=True)) for line in self.record.rows[1:]],
        }

    def plot(self) -> Plot:
        count, drawn = len(self.findings.labels.measured), np.count_nonzero(self.audit.weights) or 1
        reach = min(max(3 * count, 1.2 * (self.needed or 0)), self.findings.unlabelled)
        more, sign = np.linspace(0, reach, 15), self._sign
        bounds = [sign * self.audit.bound(sign, self.confidence, 1 + each / drawn) for each in more]
        caption = "The bound that a larger sample would give, if its errors were like these."
        return Plot(
            "What more entries would buy",
            caption,
            lambda: plots.audit_bound(count + more, bounds, self.value, self.materiality),
        )

    @property
    def _sign(self) -> int:
        return -1 if self.audit.is_of_values else 1

    @cached_property
    def _wrong(self) -> list[int]:
        """The largest errors first."""
        sizes = np.abs(np.nan_to_num(self.audit.errors))
        return [int(at) for at in np.argsort(-sizes, kind="stable") if sizes[at]]
