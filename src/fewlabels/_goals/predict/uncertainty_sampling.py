"""Aim a later batch at the rows whose class the labels in hand leave uncertain."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._goals.goal import Evidence
from fewlabels._goals.steering import steering_predictors
from fewlabels._models.predictors.predictor import Predictor
from fewlabels._selection.balanced.guidance import Guidance
from fewlabels._tables.table import Table

_AIMED = "These rows are aimed at the boundary between the classes labelled so far."

_POWER = 3

# This share of a batch goes anywhere, to catch what the model is wrongly sure of.
_EXPLORING = 0.1


def toward_the_boundary(evidence: Evidence) -> Guidance:
    """There is no score while no target shows a boundary."""
    prepared, targets = evidence.prepared, list(evidence.targets.values())
    reasons = filter(None, (labels.for_fit().shortfall(evidence.plan.rank) for labels in targets))
    notes = [f"There are {each}, so these rows are spread over the whole pool." for each in reasons]
    predictors = steering_predictors(evidence, targets)
    if not predictors:
        return Guidance(notes=tuple(notes))
    margin = _Margin(predictors, 0.0)
    floor = margin(prepared.sample).mean() * _EXPLORING / (1 - _EXPLORING)
    return Guidance(replace(margin, floor=max(float(floor), 1e-12)), notes=(*notes, _AIMED))


@dataclass(frozen=True, eq=False)
class _Margin:
    """(4 p (1 - p))^3, where p is the likeliest class's probability against the next one's."""

    predictors: list[Predictor]
    floor: float

    def __call__(self, table: Table) -> FloatArray:
        rates = np.full(len(table), self.floor)
        for predictor in self.predictors:
            chances = predictor.predict(predictor.inputs(table))
            second, first = np.sort(chances, axis=1)[:, -2:].T
            rates += (4 * first * second / (first + second) ** 2) ** _POWER
        return rates
