"""A pool's probabilities, with what its labels say of the classes behind them."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.groups import design_effect
from fewlabels._goals.census import PoolPredictions
from fewlabels._models.accuracy import Estimate
from fewlabels._models.calibration_curves import CalibrationCurves, log_odds
from fewlabels._models.classification import Cutoff, chosen
from fewlabels._models.options import LEVEL, tails
from fewlabels._models.posterior import Posterior

# The scores' view of how often one class is taken for another counts as this many labels do.
_PRIOR_MISTAKES = 1.0


def _cuts() -> FloatArray:
    small = [float(f"{1 / (1 + np.exp(score)):.2g}") for score in np.arange(0, 14, 0.05)]
    return np.unique(np.round([0, *small, *(1 - np.array(small))], 9))


# The thresholds on offer: evenly spaced in log odds, and short enough to be printed exactly.
CUTS = _cuts()


@dataclass(frozen=True, eq=False)
class ScoredPool:
    """Each array of probabilities has a column for each class.

    Attributes
    ----------
    labels : ndarray of shape (n_labels,)
        Indices among the classes.
    held_out, fitted : ndarray
        The labelled rows as the other labels predict them, and as the model does. Rows that have
        left the pool come last, and are not in ``fitted``.
    sample : ndarray
        The unlabelled rows, or a random sample of the ``n_unlabelled``.
    is_wide : bool
        Whether the features hold free text, or another block of very many columns.
    groups : ndarray of shape (n_labels,), optional
        Where groups were labelled whole.
    """

    labels: IntArray
    held_out: FloatArray
    fitted: FloatArray
    sample: FloatArray
    n_unlabelled: int
    is_wide: bool = False
    groups: IntArray | None = None
    level: float = LEVEL
    _curves: dict[int, CalibrationCurves] = field(default_factory=dict)

    @classmethod
    def of(cls, posterior: Posterior, census: PoolPredictions) -> ScoredPool:
        training = posterior.training
        first = np.unique(training.rows, return_index=True)[1]
        labels, held_out = training.labels[first].astype(np.int64), posterior.held_out[first]
        return cls(
            labels,
            held_out,
            census.labelled.values,
            census.sample.values,
            census.n_unlabelled,
            training.features.encoder.projection is not None,
            None if training.groups is None else training.groups[first],
            posterior.level,
        )

    @property
    def known(self) -> IntArray:
        """The labels of the rows in ``fitted``."""
        return self.labels[: len(self.fitted)]

    @property
    def n_classes(self) -> int:
        return self.fitted.shape[1]

    @property
    def n_draws(self) -> int:
        """Each draw of the posterior is a whole confusion table."""
        return int(np.clip(200_000 // self.n_classes**2, 200, 2000))

    def rates(self, index: int, chances: FloatArray) -> FloatArray:
        """For each draw, the share of this class among rows with these probabilities of it."""
        if self.n_classes == 2 and index == 0:
            return 1 - self.rates(1, 1 - chances)
        if not np.ptp(self.labels):
            # One class alone gives no curve to calibrate, so Jeffreys' prior takes its place.
            count = len(self.labels if self.groups is None else np.unique(self.groups))
            hits = count * (self.labels[0] == index)
            shares = np.random.default_rng(0).beta(hits + 0.5, count - hits + 0.5, self.n_draws)
            return np.outer(shares, np.ones(len(chances)))
        if index not in self._curves:
            pool = np.append(self.sample[:, index], self.fitted[:, index])
            held_out, has_class = self.held_out[:, index], self.labels == index
            alike = design_effect(has_class - held_out, self.groups)
            self._curves[index] = CalibrationCurves.drawn(
                held_out, has_class, pool, self.is_wide, alike, self.n_draws
            )
        return self._curves[index](log_odds(chances))

    def unlabelled(self, counts: IntArray, random: np.random.Generator) -> IntArray:
        """For each draw, the pool's unlabelled rows that these counts of the sample stand for."""
        unseen = self.n_unlabelled / max(len(self.sample), 1) - 1
        shape = (self.n_draws, len(counts))
        if not unseen:
            return np.broadcast_to(counts, shape)
        return counts + random.poisson(random.gamma(counts, max(unseen, 0), shape))


def binned(chances: FloatArray) -> tuple[IntArray, IntArray, FloatArray]:
    """The occupied bins as indices of ``CUTS``, each value's place among them, and their means."""
    bins, at = np.unique(CUTS.searchsorted(chances, side="right") - 1, return_inverse=True)
    return bins, at, np.bincount(at, chances) / np.bincount(at)


def summarised(draws: FloatArray | IntArray, level: float) -> Estimate:
    """The median and the interval, which are NaN for the share of no rows."""
    if not len(known := draws[~np.isnan(draws)]):
        return Estimate(np.nan, np.nan, np.nan)
    return Estimate(*np.quantile(known, [0.5, *tails(level)]).tolist())


def ratio(part: IntArray, whole: IntArray) -> FloatArray:
    return part / np.where(whole > 0, whole, np.nan)


@dataclass(frozen=True, eq=False)
class Confusion:
    """``counts`` are rows of the pool, by true class and then by predicted class."""

    counts: list[list[Estimate]]
    precision: list[Estimate]
    recall: list[Estimate]

    @classmethod
    def of(cls, scored: ScoredPool, cutoff: Cutoff = None) -> Confusion:
        tables, classes = _draw_tables(scored, cutoff), range(scored.n_classes)
        right = np.diagonal(tables, axis1=1, axis2=2)
        estimate = partial(summarised, level=scored.level)
        return cls(
            [[estimate(tables[:, true, said]) for said in classes] for true in classes],
            [estimate(each) for each in ratio(right, tables.sum(axis=1)).T],
            [estimate(each) for each in ratio(right, tables.sum(axis=2)).T],
        )


def _draw_tables(scored: ScoredPool, cutoff: Cutoff) -> IntArray:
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
