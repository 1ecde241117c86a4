"""Tell the user, or a script, how good a target's model is."""

from typing import Any

from fewlabels._cli.output import heading, say, table
from fewlabels._study.class_findings import ClassFindings
from fewlabels._study.findings import Findings, figure
from fewlabels._study.number_findings import NumberFindings

_MOST_COEFFICIENTS = 30
_MOST_CLASSES = 8


def show(findings: Findings) -> None:
    say(f"{findings.target}: {findings.progress}.")
    say(findings.choice, indent=2)
    say(f"How good is the model? {findings.quality}", indent=2)
    say(f"Should you label more? {' '.join(findings.advice)}", indent=2)
    if isinstance(findings, NumberFindings) and findings.model.coefficients:
        _show_coefficients(findings)
    elif isinstance(findings, ClassFindings) and len(findings.classes) <= _MOST_CLASSES:
        heading("The labels (down), by the class that the other labels predict (across)")
        counts = zip(findings.classes, findings.confusion.tolist(), strict=True)
        table([("", *findings.classes), *((name, *map(str, row)) for name, row in counts)])
    say()


def summary(findings: Findings) -> dict[str, Any]:
    model = findings.model
    fields = {
        "task": model.task,
        "model": model.members,
        "labels": model.n_labels,
        "pending": len(findings.pending),
        "failed": len(findings.failed),
        "advice": " ".join(findings.advice),
        "far_pool_rows": findings.far + 1,
        "notes": findings.cautions,
    }
    if isinstance(findings, ClassFindings):
        return fields | {
            "classes": model.classes_,
            "error_rate": model.error_rate,
            "confusion": findings.confusion,
            "unsure": findings.unsure,
        }
    assert isinstance(findings, NumberFindings)
    more = {min(model.n_labels * times, findings.unlabelled) for times in (0, 1, 3, 7)}
    return fields | {
        "rmse": model.rmse,
        "learning_curve": [
            {"labels": model.n_labels + count, "rmse": model.projected_rmse(count)}
            for count in sorted(more | {findings.unlabelled})
        ],
        "wanted_rmse": findings.wanted,
        "labels_needed": findings.needed,
        "coefficients": model.coefficients,
        "suspect_pool_rows": model.suspect_rows + 1,
    }


def _show_coefficients(findings: NumberFindings) -> None:
    terms = findings.model.coefficients
    heading(f"{findings.coefficients_title}, in each column's own units")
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
