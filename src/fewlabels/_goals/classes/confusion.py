"""The pool's confusion table, and each class's precision and recall."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import IntArray
from fewlabels._goals.classes.scored import Scored, binned, ratio, summarised
from fewlabels._models.accuracy import Estimate
from fewlabels._models.classification import Cutoff, chosen

# The scores' view of how often one class is taken for another counts as this many labels do.
_PRIOR_MISTAKES = 1.0


@dataclass(frozen=True, eq=False)
class Confusion:
    """``counts`` are rows of the pool, by true class and then by predicted class."""

    counts: list[list[Estimate]]
    precision: list[Estimate]
    recall: list[Estimate]

    @classmethod
    def of(cls, scored: Scored, cutoff: Cutoff = None) -> Confusion:
        tables, classes = _draw_tables(scored, cutoff), range(scored.n_classes)
        right = np.diagonal(tables, axis1=1, axis2=2)
        return cls(
            [[summarised(tables[:, true, said]) for said in classes] for true in classes],
            [summarised(each) for each in ratio(right, tables.sum(axis=1)).T],
            [summarised(each) for each in ratio(right, tables.sum(axis=2)).T],
        )


def _draw_tables(scored: Scored, cutoff: Cutoff) -> IntArray:
    """Labelled rows count as they are, and the others get classes from the calibration curves."""
    count, random = scored.n_classes, np.random.default_rng(0)
    tables = np.zeros((scored.n_draws, count, count), dtype=np.int64)
    tables += _crossed(scored.known, chosen(scored.fitted, cutoff), (count, count))
    if not scored.n_unlabelled:
        return tables

    said, expected = chosen(scored.sample, cutoff), np.empty(tables.shape)
    for true in range(count):
        _, at, chances = binned(scored.sample[:, true])
        expected[:, true] = scored.rates(true, chances) @ _crossed(at, said, (len(chances), count))
    sizes = np.bincount(said, minlength=count)
    totals = scored.unlabelled(sizes, random)
    held_out = chosen(scored.held_out, cutoff)
    seen = _crossed(scored.labels, held_out, (count, count))
    foreseen = scored.held_out.T @ np.eye(count)[held_out]
    for own in np.flatnonzero(sizes):
        right = random.binomial(totals[:, own], np.minimum(expected[:, own, own] / sizes[own], 1))
        # Some pairs of classes are confused more often than the scores foresee.
        excess = random.gamma(_PRIOR_MISTAKES + seen[:, own], size=(scored.n_draws, count))
        shares = (expected[:, :, own] + 1e-12) * excess / (_PRIOR_MISTAKES + foreseen[:, own])
        shares[:, own] = 0
        shares /= shares.sum(axis=1, keepdims=True)
        tables[:, :, own] += random.multinomial(totals[:, own] - right, shares)
        tables[:, own, own] += right
    return tables


def _crossed(down: IntArray, across: IntArray, shape: tuple[int, int]) -> IntArray:
    return np.bincount(down * shape[1] + across, minlength=shape[0] * shape[1]).reshape(shape)
