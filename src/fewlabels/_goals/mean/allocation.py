"""Choose the rows that most lower the error of a mean: a stratified sample, balanced."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray, evenly_spaced
from fewlabels._core.linalg import squared_norms
from fewlabels._goals.census import Predicted
from fewlabels._goals.goal import BY, Evidence
from fewlabels._goals.mean.quadrature import Quadrature, one_from_each_cell
from fewlabels._models.predictors.predictor import Predictor
from fewlabels._pools.grouping import Grouping
from fewlabels._selection.balanced.guidance import Guidance, Offer
from fewlabels._selection.balanced.residual_prior import ResidualPrior
from fewlabels._selection.balanced.weighted_sketch import WeightedSketch
from fewlabels._selection.rates import balanced_rate
from fewlabels._tables.table import Table

# Neyman's rule draws rows in proportion to the size of their errors. That size is learnt from the
# same labels, so a region that looks low by chance is seldom looked at again, and the mean comes
# out low. Half the power keeps most of the gain, and leaves little of that bias.
_POWER = 0.5
_SIZES = 0.2, 5.0
# Before any label, unusual rows are taken to have slightly larger errors.
_LEVERAGE_POWER = 0.15

# The work grows as the fourth power of the picks. Past them, rows are balanced without a model.
_MOST_PICKS, _CANDIDATES_PER_CELL, _MOST_CANDIDATES, _TARGETS = 200, 12, 1500, 1200


class Mean:
    mirrors_pool = True

    def guidance(self, evidence: Evidence) -> Guidance:
        allocation = _Allocation(evidence)
        strata = allocation.strata if evidence.aim.by else None
        return Guidance(prior=allocation.prior, choose=allocation.choose, strata=strata)


@dataclass(frozen=True, eq=False)
class _Allocation:
    """Targets count equally."""

    evidence: Evidence

    def strata(self, rows: IntArray) -> IntArray:
        if self._grouping is None:
            return np.zeros(len(rows), dtype=np.int64)
        return self._grouping.split(self.evidence.prepared.pool.take(rows), rows)[1]

    def prior(self, pool: WeightedSketch) -> ResidualPrior:
        table, leverage = self.evidence.prepared.pool.take(pool.rows), squared_norms(pool.vectors)
        usual = balanced_rate(pool.vectors.shape[1], None)(table, leverage, pool.rows)
        sizes = [_error_sizes(each, table) for each in self._predictors]
        rates = np.mean(np.square(sizes), axis=0) ** 0.5 if sizes else usual**_LEVERAGE_POWER
        groups = self.strata(pool.rows)
        shares = np.bincount(groups, pool.shares)
        # This minimises the variance of the whole mean plus the average of the groups'.
        rates *= np.sqrt(1 + 1 / (len(shares) * shares**2))[groups]
        spread = rates / usual
        return replace(ResidualPrior.none(pool), spread=spread / (pool.shares @ spread))

    def choose(self, offer: Offer) -> IntArray | None:
        each = self.evidence.targets.values()
        pending = np.setdiff1d(offer.in_hand, [row for own in each for row in own.measured])
        if offer.count + len(pending) > _MOST_PICKS or not self._predictors:
            return None
        offer = offer.first(min(_CANDIDATES_PER_CELL * offer.count, _MOST_CANDIDATES))
        prepared = self.evidence.prepared
        sample = prepared.sample.take(evenly_spaced(len(prepared.sample), _TARGETS))
        table = prepared.pool.take(np.append(offer.rows, pending)).stacked_on(sample)
        count, beliefs = len(offer.rows) + len(pending), []
        for predictor in self._predictors:
            if joint := predictor.joint(predictor.inputs(table)):
                sizes = _error_sizes(predictor, table)
                beliefs.append(Quadrature.of(joint, sizes, count, self._means_of(sample)))
        return one_from_each_cell(beliefs, offer) if beliefs else None

    def _means_of(self, sample: Table) -> FloatArray:
        """The sample's weights in each mean that is wanted, of shape (n_rows, n_means)."""
        whole, by = np.full((len(sample), 1), 1 / len(sample)), self.evidence.aim.by
        # A process knows nothing of groups that are not among its columns.
        if by not in sample.kinds:
            return whole
        names, codes = Grouping(str(by)).split(sample, np.arange(len(sample)))
        members = np.eye(len(names))[codes]
        return np.c_[whole, members / members.sum(axis=0) / np.sqrt(len(names))]

    @cached_property
    def _grouping(self) -> Grouping | None:
        """A column that is no feature takes a pass over the pool to load."""
        by = self.evidence.aim.by
        return Grouping.of(self.evidence.prepared.pool, by, BY) if by else None

    @cached_property
    def _predictors(self) -> list[Predictor]:
        if not self.evidence.targets:
            return []
        # The models bring much of SciPy, which a first batch need not wait for.
        from fewlabels._goals.steering import steering_predictors

        return steering_predictors(self.evidence, list(self.evidence.targets.values()))


def _error_sizes(predictor: Predictor, table: Table) -> FloatArray:
    """How much each row's error counts, against the average."""
    rows = Predicted.of(np.arange(len(table)), predictor.forecast(table, level=0.8))
    sizes = np.sqrt(rows.variances.sum(axis=1))
    return np.clip(sizes / (sizes.mean() or 1.0), *_SIZES) ** _POWER
