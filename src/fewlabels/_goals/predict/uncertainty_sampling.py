"""Aim a later batch at the rows whose class the labels in hand leave uncertain."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.progress import progress
from fewlabels._goals.goal import Evidence
from fewlabels._models.fitting import fit_predictor
from fewlabels._models.kinds import SMOOTH_CLASSIFIER
from fewlabels._models.predictor import Predictor
from fewlabels._selection.balanced.guidance import Guidance
from fewlabels._tables.table import Table

AIMED = "These rows are aimed at the boundary between the classes labelled so far."

_POWER = 3

# This share of a batch goes anywhere, to catch what the model is wrongly sure of.
_EXPLORING = 0.1


def toward_the_boundary(evidence: Evidence) -> Guidance:
    """There is no score while no target shows a boundary."""
    prepared, plan = evidence.prepared, evidence.plan
    predictors, notes = [], []
    for labels in (each.for_fit() for each in evidence.targets.values()):
        if reason := labels.shortfall(plan.rank):
            notes.append(f"There are {reason}, so these rows are spread over the whole pool.")
            continue
        progress("Finding the boundary between the classes")
        excerpt = prepared.excerpt(plan, labels.rows, evidence.seed)
        predictors.append(fit_predictor(excerpt, labels, np.ones(len(labels)), SMOOTH_CLASSIFIER))
    if not predictors:
        return Guidance(notes=tuple(notes))
    margin = _Margin(predictors, 0.0)
    floor = margin(prepared.sample).mean() * _EXPLORING / (1 - _EXPLORING)
    return Guidance(replace(margin, floor=max(float(floor), 1e-12)), notes=(*notes, AIMED))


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
