"""The chance that a measurement fails, learnt only where the failures so far show a pattern."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray, evenly_spaced
from fewlabels._labels.labels import Labels, LabelStatus
from fewlabels._labels.targets import ClassTarget
from fewlabels._models.failures.region import (
    INSIDE,
    OUTSIDE,
    Box,
    best_region,
    chance_inside,
    in_words,
)
from fewlabels._models.posterior import SAMPLE_ROWS, Posterior
from fewlabels._pools.excerpt import Excerpt
from fewlabels._tables.table import Table

LEAST_FAILURES, _LEAST_SUCCESSES = 4, 3

# The log Bayes factor at which a pattern is believed.
_CONVINCING = 3.0
# A gain in held-out log likelihood overstates a Bayes factor. This share of it counts.
_HELD_OUT_SHARE = 0.7


@dataclass(frozen=True, eq=False)
class FailurePattern:
    """Boxes with sharp edges and a smooth classifier, mixed by the evidence for each.

    Attributes
    ----------
    rates : pair of float
        The chance of failure outside the boxes and inside them.
    usual, worst : float
        The rates of failure among the rows that seem safest, and in the heart of the region.
    share : float
        The share of the pool whose rows are likelier to fail than not.
    where : str
        The region and its record, in words.
    """

    boxes: tuple[Box, ...]
    rates: tuple[float, float]
    smooth: Posterior | None
    smooth_share: float
    usual: float
    worst: float
    share: float
    where: str

    def chance(self, table: Table) -> FloatArray:
        chances = np.interp(chance_inside(self.boxes, table), [0, 1], self.rates)
        if self.smooth is None or not len(table):
            return chances
        smooth = self.smooth.predict(self.smooth.inputs(table))[:, 1]
        return chances + self.smooth_share * (smooth - chances)

    def unsupported(self, table: Table) -> BoolArray:
        """Where failure is likelier than not, and clearly likelier than elsewhere."""
        return self.chance(table) > 0.5 + self.usual / 4

    def unsupported_among(self, block: Table, rows: IntArray) -> IntArray:
        return rows[self.unsupported(block)]

    @property
    def note(self) -> str:
        return (
            f"Failures gather {self.where}. Predictions there, for about {self.share:.0%} of the "
            "pool, are marked as unsupported, and the stated error does not hold for them."
        )


def failure_pattern(measured: Excerpt, lost: Excerpt) -> FailurePattern | None:
    """From the rows that gave a label, and those that did not."""
    tried = measured.joined(lost)
    failed = ~np.isin(tried.rows, measured.rows)
    kept, noun = _evidence(tried.groups, failed)
    tried, failed = tried.at(tried.rows[kept]), failed[kept]
    if failed.sum() < LEAST_FAILURES or (~failed).sum() < _LEAST_SUCCESSES:
        return None
    boxes, sharp = best_region(tried.plan.features.encoder.used, tried.table, failed)
    classifier, smooth = _classifier(tried, failed)
    if np.logaddexp(sharp, smooth) < _CONVINCING:
        return None
    held_out, inside = classifier.held_out[:, 1], chance_inside(boxes, tried.table) > 0.5
    inside = inside if boxes else held_out > 0.5
    rates = _rate(failed[~inside], OUTSIDE), _rate(failed[inside], INSIDE)
    weight = round(float(np.exp(smooth - np.logaddexp(sharp, smooth))), 1)
    chances = weight * held_out + (1 - weight) * np.take(rates, inside)
    safest, worst = np.quantile(chances, [(1 - failed.mean()) / 2, 1 - failed.mean() / 3])
    ends = _rate(failed[chances <= safest], OUTSIDE), _rate(failed[chances >= worst], INSIDE)
    # Where the classifier prevails, the boxes are not the region that is avoided and marked.
    named = boxes if weight < 0.5 else ()
    is_there = inside if named else chances > 0.5
    within, without = failed[is_there], failed[~is_there]
    where = (
        f"{in_words(named) or 'among rows that are alike'}: {within.sum():,} of {len(within):,} "
        f"{noun} tried there, against {without.sum():,} of {len(without):,} elsewhere"
    )
    pattern = FailurePattern(
        boxes, rates, classifier if weight else None, weight, *ends, 0.0, where
    )
    return replace(pattern, share=float(pattern.unsupported(tried.sample).mean()))


def _rate(failed: BoolArray, prior: tuple[float, float]) -> float:
    return float((failed.sum() + prior[0]) / (len(failed) + sum(prior)))


def _evidence(groups: IntArray | None, failed: BoolArray) -> tuple[IntArray, str]:
    """The rows to go by, and what each stands for. A group that is lost whole is one failure."""
    kept, noun = np.arange(len(failed)), "rows"
    if groups is not None:
        is_lost = ~np.isin(groups, groups[~failed])
        kept = np.flatnonzero(~is_lost)
        if 2 * is_lost.sum() > failed.sum():
            kept, noun = np.flatnonzero(is_lost | ~failed), "groups"
            kept = kept[np.unique(groups[kept], return_index=True)[1]]
    # Evenly spaced among the failures and among the others, so that their shares hold.
    kept = kept[np.argsort(failed[kept], kind="stable")]
    return np.sort(kept[evenly_spaced(len(kept), SAMPLE_ROWS)]), noun


def _classifier(tried: Excerpt, failed: BoolArray) -> tuple[Posterior, float]:
    """It follows slanted and round edges. Its evidence comes from its held-out chances."""
    from fewlabels._models.fitting import fit_posterior
    from fewlabels._models.kinds import KINDS

    count, status = len(failed), np.full(len(failed), LabelStatus.MEASURED)
    labels = Labels(tried.rows, failed.astype(np.float64), status, ClassTarget((False, True)))
    classifier = fit_posterior(tried, labels, np.ones(count), KINDS["gp"])
    alike = np.where(failed, failed.mean(), 1 - failed.mean())
    gain = np.log(classifier.held_out[np.arange(count), failed * 1] / alike).sum()
    return classifier, _HELD_OUT_SHARE * float(gain)
