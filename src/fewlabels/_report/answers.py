"""Which findings answer each goal, for numbers and for classes."""

from fewlabels._labels.targets import Task
from fewlabels._report.class_findings import ClassFindings
from fewlabels._report.findings import Findings
from fewlabels._report.number_findings import NumberFindings

FINDINGS: dict[tuple[str, Task], type[Findings]] = {
    ("predict", "regression"): NumberFindings,
    ("predict", "classification"): ClassFindings,
}
