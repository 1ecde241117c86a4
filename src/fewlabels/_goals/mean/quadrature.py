"""Bayesian quadrature: the rows whose labels leave a Gaussian process surest of some means."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray, first_largest
from fewlabels._models.predictors.predictor import Joint
from fewlabels._selection.balanced.guidance import Offer

_SWEEPS = 2


@dataclass(frozen=True, eq=False)
class Quadrature:
    """The covariances of some rows' labels ``among`` themselves, and with some ``means``."""

    among: FloatArray
    means: FloatArray

    @classmethod
    def of(cls, joint: Joint, sizes: FloatArray, count: int, weights: FloatArray) -> Quadrature:
        """The first ``count`` rows may be labelled, and the means are ``weights`` on the others.

        Each row's standard deviation is taken to be its entry in ``sizes``.
        """
        labels = joint.covariance + np.diag(joint.noises)
        units = sizes / np.sqrt(np.maximum(labels.diagonal(), 1e-300))
        labels = labels[:count] * units * units[:count, None]
        return cls(labels[:, :count] + 1e-9 * np.eye(count), labels[:, count:] @ weights)

    def gains(self, candidates: IntArray, others: IntArray) -> FloatArray:
        """How far each candidate's label would lower the means' variances, given the others'."""
        across = self.among[np.ix_(others, candidates)]
        slopes = np.linalg.solve(self.among[np.ix_(others, others)], across)
        variances = self.among.diagonal()[candidates] - (across * slopes).sum(axis=0)
        pulls = self.means[candidates] - slopes.T @ self.means[others]
        return (pulls**2).sum(axis=1) / np.maximum(variances, 1e-9)


def one_from_each_cell(beliefs: list[Quadrature], offer: Offer) -> IntArray | None:
    """Start from each cell's random first row, and swap it for the cell's best, in turn.

    The cells keep the batch a stratified sample, whatever the process believes. Rows of the
    beliefs that come after the offer's are pending.
    """
    chosen, pending = np.arange(offer.count), np.arange(len(offer.rows), len(beliefs[0].among))
    if offer.prices[chosen].sum() > offer.money:
        return None
    for cell in np.tile(np.arange(offer.count), _SWEEPS):
        others = np.delete(chosen, cell)
        is_affordable = offer.prices <= offer.money - offer.prices[others].sum()
        is_affordable[chosen[cell]] = True
        members = np.flatnonzero((offer.cells == cell) & is_affordable)
        gains = np.sum([each.gains(members, np.append(others, pending)) for each in beliefs], 0)
        chosen[cell] = members[first_largest(gains)]
    return chosen
