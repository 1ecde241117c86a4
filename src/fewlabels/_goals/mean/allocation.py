"""Choose the rows that most lower the error of a mean: one from each cell of the pool."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.linalg import squared_norms
from fewlabels._goals.goal import BY, Evidence
from fewlabels._goals.inquiry import MOST_PICKS, best_buys, inquiries_about, steering
from fewlabels._goals.mean.pairs import paired_differences
from fewlabels._goals.proportional import draw, sized_by, sizes_of
from fewlabels._models.joint import Joint
from fewlabels._models.posterior import SAMPLE_ROWS, Posterior
from fewlabels._pools.grouping import Grouping
from fewlabels._selection.balanced.guidance import Guidance, Offer
from fewlabels._selection.balanced.weighted_sketch import WeightedSketch
from fewlabels._selection.rates import balanced_rate
from fewlabels._tables.table import Table


def for_a_mean(evidence: Evidence) -> Guidance:
    if columns := sized_by(evidence.aim, evidence.targets):
        return Guidance(
            pick=partial(draw, sizes_of(evidence.prepared.pool, columns), evidence.seed)
        )
    if evidence.aim.compare:
        gaps = paired_differences(evidence.targets, evidence.aim.compare)
        evidence = replace(evidence, targets={"": gaps}, options={})
    allocation = _Allocation(evidence)
    strata = allocation.strata if evidence.aim.by else None
    return Guidance(
        spread=allocation.spread, choose=allocation.choose, strata=strata, fills_gaps=False
    )


@dataclass(frozen=True, eq=False)
class _Allocation:
    """Targets count equally."""

    evidence: Evidence

    def strata(self, rows: IntArray) -> IntArray:
        if self._grouping is None:
            return np.zeros(len(rows), dtype=np.int64)
        return self._grouping.split(self.evidence.prepared.pool.take(rows), rows)[1]

    def spread(self, pool: WeightedSketch) -> FloatArray:
        table, leverage = self.evidence.prepared.pool.take(pool.rows), squared_norms(pool.vectors)
        usual = balanced_rate(pool.vectors.shape[1], None)(table, leverage, pool.rows)
        sizes = [_error_sizes(each, table) for each in self._posteriors]
        # Before any label, unusual rows are taken to have slightly larger errors.
        rates = np.mean(np.square(sizes), axis=0) ** 0.5 if sizes else usual**0.15
        groups = self.strata(pool.rows)
        shares = np.bincount(groups, pool.shares)
        # This minimises the variance of the whole mean plus the average of the groups'.
        rates *= np.sqrt(1 + 1 / (len(shares) * shares**2))[groups]
        return np.asarray(rates / usual / (pool.shares @ (rates / usual)))

    def choose(self, offer: Offer) -> IntArray | None:
        """The cells keep the batch a stratified sample, whatever the process believes."""
        firsts = offer.prices[: offer.count]
        if offer.count > MOST_PICKS or firsts.sum() > offer.money or not self._posteriors:
            return None
        offer = offer.first(min(12 * offer.count, 2 * SAMPLE_ROWS))
        found = inquiries_about(self.evidence, self._posteriors, offer.rows, offer.in_hand, _sized)

        def offered(gains: FloatArray, counts: IntArray) -> FloatArray:
            is_open = np.bincount(offer.cells, counts) == 0
            # Money is kept back for the first row of each cell that is still open.
            spare = max(offer.money - counts @ offer.prices - firsts @ is_open, 0)
            is_affordable = offer.prices <= firsts[offer.cells] + spare
            return np.where(is_open[offer.cells] & is_affordable, gains, -1)

        return best_buys(found, 0 * offer.prices, 0, offer.count, offered) if found else None

    @cached_property
    def _grouping(self) -> Grouping | None:
        """A column that is no feature takes a pass over the pool to load."""
        by = self.evidence.aim.by
        return Grouping.of(self.evidence.prepared.pool, by, BY) if by else None

    @cached_property
    def _posteriors(self) -> list[Posterior]:
        return steering(self.evidence, self.evidence.targets)


def _sized(joint: Joint, posterior: Posterior, table: Table) -> Joint:
    return joint.scaled(_error_sizes(posterior, table) / np.sqrt(joint.variances + joint.noises))


def _error_sizes(posterior: Posterior, table: Table) -> FloatArray:
    """How much each row's error counts, against the average.

    Neyman's rule draws rows in proportion to the size of their errors. That size is learnt from the
    same labels, so a region that looks low by chance is seldom looked at again, and the mean comes
    out low. Half the power keeps most of the gain, and leaves little of that bias.
    """
    sizes = np.sqrt(posterior.marginals(table, posterior.inputs(table)).variance.sum(axis=1))
    return np.sqrt(np.clip(sizes / (sizes.mean() or 1.0), 0.2, 5))
