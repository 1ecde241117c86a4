"""Aim a later batch at the rows whose class the labels in hand leave in doubt."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fewlabels._api.fit import as_problem, shortfall
from fewlabels._api.in_hand import InHand
from fewlabels._api.plan import Plan
from fewlabels._api.prepared import Prepared
from fewlabels._core.arrays import FloatArray
from fewlabels._core.progress import progress
from fewlabels._core.threads import cores
from fewlabels._features.basis import Features
from fewlabels._models.problem import Inputs, Member
from fewlabels._selection.rates import Doubt
from fewlabels._tables.table import Table

AIMED = "These rows are aimed at the boundary between the classes labelled so far."

_POWER = 3

# This share of a batch goes anywhere, to catch what the model is wrongly sure of.
_EXPLORING = 0.1


def doubt_about(
    prepared: Prepared, plan: Plan, classes: InHand, seed: int, notes: list[str]
) -> Doubt | None:
    """Each row's rate of being chosen, or None while no target shows a boundary."""
    from fewlabels._models.choice import blended
    from fewlabels._models.logistic import logistic
    from fewlabels._models.process import processes

    models: list[Member] = []
    for rows, target in classes:
        if reason := shortfall(target, plan.rank):
            notes.append(f"There are {reason}, so these rows are spread over the whole pool.")
            continue
        progress("Finding the boundary between the classes")
        problem = as_problem(prepared.chosen(plan, rows, seed), target, np.ones(len(rows)))
        with cores():
            models.append(blended(problem, [logistic(problem), *processes(problem)], None))
    if not models:
        return None
    notes.append(AIMED)
    doubt = _Doubt(plan.features, models, 0.0)
    floor = doubt(prepared.sample).mean() * _EXPLORING / (1 - _EXPLORING)
    return replace(doubt, floor=max(float(floor), 1e-12))


@dataclass(frozen=True, eq=False)
class _Doubt:
    """(4 p (1 - p))^3, where p is the likeliest class's probability against the next one's."""

    features: Features
    models: list[Member]
    floor: float

    def __call__(self, table: Table) -> FloatArray:
        inputs, rates = Inputs.of(self.features, table), np.full(len(table), self.floor)
        for model in self.models:
            second, first = np.sort(model.predict(inputs), axis=1)[:, -2:].T
            rates += (4 * first * second / (first + second) ** 2) ** _POWER
        return rates
