"""The quick model of a target's labels so far, by which a goal steers its next batch."""

from __future__ import annotations

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.progress import progress
from fewlabels._goals.goal import Evidence
from fewlabels._labels.labels import Labels
from fewlabels._models.fitting import fit_predictor
from fewlabels._models.kinds import ONE_PROCESS, SMOOTH_CLASSIFIER
from fewlabels._models.options import Options
from fewlabels._models.predictors.predictor import Predictor
from fewlabels._models.scales import spans_orders

# A process's work grows as the cube of its labels.
_LEAST_LABELS, _MOST_LABELS = 12, 2000


def steering_predictor(evidence: Evidence, labels: Labels) -> Predictor | None:
    """None where the labels are too few, too many or all alike."""
    labels, kind, options = labels.for_fit(), SMOOTH_CLASSIFIER, Options()
    rows = labels.measured
    if labels.shortfall(_LEAST_LABELS) or not np.ptp(labels.values):
        return None
    if labels.target.task == "regression":
        if len(rows) < _LEAST_LABELS or len(labels) > _MOST_LABELS:
            return None
        kind, options = ONE_PROCESS, Options("log" if _spans_many_orders(labels.values) else "auto")
    progress("Learning which columns matter")
    excerpt = evidence.prepared.excerpt(evidence.plan, rows, evidence.seed)
    return fit_predictor(excerpt, labels, np.ones(len(rows)), kind, options)


def steering_predictors(evidence: Evidence, targets: list[Labels]) -> list[Predictor]:
    return [found for labels in targets if (found := steering_predictor(evidence, labels))]


def _spans_many_orders(values: FloatArray) -> bool:
    return spans_orders(values) and bool(np.quantile(values, 0.9) > 300 * np.quantile(values, 0.1))
