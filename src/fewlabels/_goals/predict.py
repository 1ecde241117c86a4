"""Choose the rows that most lower the error of predictions over the pool."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._features.families.family import Linear
from fewlabels._goals.goal import Evidence
from fewlabels._goals.inquiry import MOST_PICKS, best_buys, inquiries_about, steering
from fewlabels._models.classification import Classification
from fewlabels._models.posterior import SAMPLE_ROWS, Posterior
from fewlabels._selection.balanced.guidance import Guidance, Offer
from fewlabels._tables.table import Table

# This share of the candidates for classes lies anywhere, for what the model is wrongly sure of.
_EXPLORING = 0.1


def for_predictions(evidence: Evidence) -> Guidance:
    reduction = _VarianceReduction(evidence)
    # Candidates along one target's boundary would serve a numeric one badly.
    if evidence.numeric:
        # Whoever names another family means to fit it, and its rows stay balanced for that.
        return Guidance(choose=reduction if isinstance(evidence.prepared.family, Linear) else None)
    reasons = (own.for_fit().shortfall(evidence.plan.rank) for own in evidence.targets.values())
    notes = [f"There are {r}, so these rows are spread over the whole pool." for r in reasons if r]
    if not reduction.boundary:
        return Guidance(notes=tuple(notes))
    notes.append("These rows are aimed at the boundary between the classes labelled so far.")
    return Guidance(reduction.boundary, choose=reduction, notes=tuple(notes), swaps=False)


@dataclass(frozen=True, eq=False)
class _VarianceReduction:
    """The candidates are a stratified sample, which keeps the batch from the pool's very edges."""

    evidence: Evidence

    def __call__(self, offer: Offer) -> IntArray | None:
        if offer.count > MOST_PICKS or not self._posteriors:
            return None
        offer = offer.first(2 * SAMPLE_ROWS)
        inquiries = inquiries_about(
            self.evidence, self._posteriors, offer.rows, offer.in_hand, score=self.boundary
        )
        if not inquiries:
            return None
        chosen = best_buys(inquiries, offer.prices, offer.money, offer.count, _once)
        return chosen if len(chosen) else None

    @cached_property
    def boundary(self) -> _Boundary | None:
        if self.evidence.numeric or not self._posteriors:
            return None
        models = [each for each in self._posteriors if isinstance(each, Classification)]
        usual = _Boundary(models, 0.0)(self.evidence.prepared.sample).mean()
        return _Boundary(models, float(usual) * _EXPLORING / (1 - _EXPLORING))

    @cached_property
    def _posteriors(self) -> list[Posterior]:
        return steering(self.evidence, self.evidence.targets)


def _once(gains: FloatArray, counts: IntArray) -> FloatArray:
    return np.where(counts, -1, gains)


@dataclass(frozen=True, eq=False)
class _Boundary:
    """The rate at which rows become candidates: the cube of their doubt, above a floor."""

    posteriors: list[Classification]
    floor: float

    def __call__(self, table: Table) -> FloatArray:
        each = [own.doubts(own.inputs(table)) ** 3 for own in self.posteriors]
        return np.asarray(self.floor + np.sum(each, axis=0))
