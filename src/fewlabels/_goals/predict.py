"""Choose the rows that most lower the error of predictions over the pool."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._features.families.family import Linear
from fewlabels._goals.goal import Evidence
from fewlabels._goals.inquiry import MOST_PICKS, best_buys, inquiries_about, steering
from fewlabels._models.posterior import SAMPLE_ROWS, Posterior
from fewlabels._selection.balanced.guidance import Guidance, Offer
from fewlabels._tables.table import Table

# This share of a batch of classes goes anywhere, to catch what the model is wrongly sure of.
_EXPLORING = 0.1


def for_predictions(evidence: Evidence) -> Guidance:
    # A batch aimed at one target's boundary would serve a numeric one badly.
    if not evidence.numeric:
        return _toward_the_boundary(evidence)
    # Whoever names another family means to fit it, and its rows stay balanced for that.
    is_default = isinstance(evidence.prepared.family, Linear)
    return Guidance(choose=_VarianceReduction(evidence) if is_default else None)


@dataclass(frozen=True, eq=False)
class _VarianceReduction:
    """The candidates are a stratified sample, which keeps the batch from the pool's very edges."""

    evidence: Evidence

    def __call__(self, offer: Offer) -> IntArray | None:
        if offer.count > MOST_PICKS or not self._posteriors:
            return None
        offer = offer.first(2 * SAMPLE_ROWS)
        inquiries = inquiries_about(self.evidence, self._posteriors, offer.rows, offer.in_hand)
        if not inquiries:
            return None
        chosen = best_buys(inquiries, offer.prices, offer.money, offer.count, _once)
        return chosen if len(chosen) else None

    @cached_property
    def _posteriors(self) -> list[Posterior]:
        return steering(self.evidence, self.evidence.numeric)


def _once(gains: FloatArray, counts: IntArray) -> FloatArray:
    return np.where(counts, -1, gains)


def _toward_the_boundary(evidence: Evidence) -> Guidance:
    """There is no score while no target shows a boundary."""
    prepared, targets = evidence.prepared, list(evidence.targets.values())
    reasons = filter(None, (labels.for_fit().shortfall(evidence.plan.rank) for labels in targets))
    notes = [f"There are {each}, so these rows are spread over the whole pool." for each in reasons]
    if not (posteriors := steering(evidence, evidence.targets)):
        return Guidance(notes=tuple(notes))
    margin = _Margin(posteriors, 0.0)
    floor = margin(prepared.sample).mean() * _EXPLORING / (1 - _EXPLORING)
    notes.append("These rows are aimed at the boundary between the classes labelled so far.")
    return Guidance(replace(margin, floor=max(float(floor), 1e-12)), notes=tuple(notes))


@dataclass(frozen=True, eq=False)
class _Margin:
    """(4 p (1 - p))^3, where p is the likeliest class's probability against the next one's."""

    posteriors: list[Posterior]
    floor: float

    def __call__(self, table: Table) -> FloatArray:
        rates = np.full(len(table), self.floor)
        for posterior in self.posteriors:
            chances = posterior.predict(posterior.inputs(table))
            second, first = np.sort(chances, axis=1)[:, -2:].T
            rates += (4 * first * second / (first + second) ** 2) ** 3
        return rates
