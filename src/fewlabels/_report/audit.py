"""An audit's bound, its verdict, and the record of how its sample was drawn."""

from dataclasses import asdict
from functools import partial

import numpy as np

from fewlabels._core.errors import counted, quoted
from fewlabels._goals.audit import Audit
from fewlabels._models.accuracy import Estimate
from fewlabels._report import plots
from fewlabels._report.answer import Answer, Details, FitRequest, Plot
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
    materiality, confidence = request.materiality.get(findings.target), request.confidence
    if not (audit := findings.audit) or not (audit.is_evident or materiality):
        return None
    # For audited values, an error is book value less label.
    sign = -1 if audit.is_of_values else 1
    ends = audit.value, audit.bound(-sign, confidence), audit.bound(sign, confidence)
    error, verdict, needed = Estimate(*(sign * end + 0.0 for end in ends)), None, None
    if materiality:
        verdict = "incomplete" if len(findings.labels.pending) else _verdict(error, materiality)
        needed = audit.growth_needed(materiality, confidence, findings.unlabelled)

    n_wrong = np.count_nonzero(np.nan_to_num(audit.errors))
    n_examined = len(findings.labels.measured)
    subject = "The book values' total excess" if audit.is_of_values else "The total error"
    text = (
        f"{counted(n_wrong, 'error')} turned up in {counted(n_examined, 'examined row')}. "
        f"{subject} is estimated at {figure(error.value)}. It is at most {figure(error.upper)} and "
        f"at least {figure(error.lower)}, each with {level_name(confidence)} confidence."
    )
    missing = np.isnan(audit.errors).sum()
    caution = f"The bounds count {counted(missing, 'drawn row')} without a label as wholly wrong."

    reach = min(max(3 * n_examined, 1.2 * (needed or 0)), findings.unlabelled)
    more, drawn = np.linspace(0, reach, 15), np.count_nonzero(audit.weights) or 1
    bounds = [sign * audit.bound(sign, confidence, 1 + each / drawn) for each in more]
    plot = Plot(
        "What more entries would buy",
        "The bound that a larger sample would give, if its errors were like these.",
        partial(plots.audit_bound, n_examined + more, bounds, error.value, materiality),
    )
    record, keys = _record(findings, audit), ("sheet", "rows", "drawn_at", "seed", "version")
    summary = {
        "size": audit.column,
        "error": asdict(error),
        "confidence": confidence,
        "errors_found": n_wrong,
        "materiality": materiality,
        "verdict": verdict,
        "labels_needed": needed,
        "interval": audit.interval,
        "batches": [dict(zip(keys, line, strict=True)) for line in record.rows[1:]],
    }
    return Answer(
        "How large can the total error be?",
        _HEADLINES[verdict] if verdict else f"At most {figure(error.upper)}",
        f"{text} Materiality is {materiality:,.10g}." if materiality else text,
        {"audit": summary},
        [table for table in (_errors(findings, audit, sign), record) if len(table.rows) > 1],
        [plot] if findings.unlabelled else [],
        [caution] if missing else [],
        _advice(findings, verdict, needed),
        "Auditing",
        tracked=("The total error", error),
    )


def _verdict(error: Estimate, materiality: float) -> str:
    if max(error.upper, -error.lower) <= materiality:
        return "within"
    return "beyond" if max(error.lower, -error.upper) > materiality else "undecided"


def _advice(findings: Findings, verdict: str | None, needed: int | None) -> tuple[str, str]:
    if pending := len(findings.labels.pending):
        return "Yes.", (
            f"Fill in the {counted(pending, 'row')} still empty. Until then the bounds hold "
            "only if nothing about those rows kept them back."
        )
    if not findings.unlabelled:
        return "No.", "Every row has a label."
    if verdict is None:
        return "Only if the bound is too high for you.", (
            "For a verdict, and the rows that it takes, give --materiality."
        )
    if verdict == "within":
        return "No.", "Both bounds lie within materiality."
    if needed is None:
        return "Probably not.", (
            "With errors like these, no sample would bring the bound within materiality. Have "
            "the ledger corrected, or find the cause of the errors."
        )
    return "Yes.", (
        f"About {counted(needed, 'more row')} would bring the bound within materiality, "
        "if their errors are like these. Draw them in one batch: trying again and again until "
        "the bound passes makes it hold less often."
    )


def _errors(findings: Findings, audit: Audit, sign: int) -> Details:
    """The largest errors first."""
    rows, errors = findings.labels.measured, sign * np.nan_to_num(audit.errors)
    wrong = [at for at in np.argsort(-np.abs(errors), kind="stable") if errors[at]]
    lines = [
        (findings.pool.row_name(rows[at]), f"{audit.sizes[at]:,.2f}", f"{errors[at]:,.2f}")
        for at in wrong[:_MOST_LISTED]
    ]
    hidden = len(wrong) - len(lines)
    footnote = f"There are {hidden:,} smaller ones." if hidden else ""
    return Details("The errors found", [("", "size", "error"), *lines], footnote)


def _record(findings: Findings, audit: Audit) -> Details:
    lines = [
        (batch.sheet, f"{len(rows):,}", batch.drawn_at, batch.seed, batch.version)
        for batch, rows in zip(findings.records, findings.batches, strict=True)
        if batch.sized_by == (audit.column,)
    ]
    whole = np.count_nonzero(audit.weights[: len(findings.labels.measured)] == 0)
    footnote = (
        f"Rows were drawn at random in proportion to the size of {quoted(audit.column)}, "
        f"one for about every {figure(audit.interval)}. The largest were taken for "
        f"certain. Examined rows that stand only for themselves: {whole:,}. The bounds are "
        "Gaffke's, and take no row to be wrong by more than its size, or than any found."
    )
    header = "", "rows", "drawn at (UTC)", "seed", "fewlabels"
    return Details("How the sample was drawn", [header, *lines], footnote)
