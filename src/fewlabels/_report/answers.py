"""Which findings describe a model, and which further questions they answer."""

from collections.abc import Callable, Sequence

from fewlabels._labels.labels import Task
from fewlabels._report.answer import Answer, FitRequest
from fewlabels._report.audit import audit_answer
from fewlabels._report.best_rows import best_answer
from fewlabels._report.check import check_answer
from fewlabels._report.class_findings import ClassFindings, classes_answer, threshold_answer
from fewlabels._report.comparisons import comparison_answer, share_answer
from fewlabels._report.drivers import drivers_answer
from fewlabels._report.findings import Findings
from fewlabels._report.number_findings import NumberFindings
from fewlabels._report.totals import mean_answer

FINDINGS: dict[Task, type[Findings]] = {
    "regression": NumberFindings,
    "classification": ClassFindings,
}

# Each gives None where its question does not arise.
_QUESTIONS: list[Callable[[Findings, FitRequest], Answer | None]] = [
    best_answer,
    check_answer,
    threshold_answer,
    audit_answer,
    comparison_answer,
    share_answer,
    mean_answer,
    classes_answer,
    drivers_answer,
]


def answers_for(
    findings: Findings, request: FitRequest, more: Sequence[Answer | None] = ()
) -> tuple[Answer, ...]:
    """The answer to the study's goal comes first. ``more`` are those that need the whole study."""
    answers = filter(None, [*more, *(answer(findings, request) for answer in _QUESTIONS)])
    return tuple(sorted(answers, key=lambda answer: answer.advice is None))
