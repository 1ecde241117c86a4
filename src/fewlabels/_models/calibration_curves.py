"""How often a row has a class, given the model's score for it: a Bayesian calibration curve.

Later batches are aimed at the boundary, so the labels are no random sample. But they are chosen
by their features, and so the share of a class at each score is about what it is in the pool.

    rate(s) = floor + (1 - floor - gap) * expit(pivot + shift + slope * (s - pivot))

Here s is the model's log odds. A penalised fit draws them toward the pivot, which is the log odds
of the class among the labels. Each side of it has its own slope. The floor and the gap below the
ceiling are the confident mistakes, on which a high recall or precision depends.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray

# The prior is normal in the shift, the slopes' logarithms, and the log odds of floor and gap.
_SHIFT, _SLOPE, _BEND, _FLOOR = 0.7, 0.35, 0.25, 1.2
_STEEPER = 0.1
# Confident mistakes are usually this share of the rows, or this share of the model's own doubt
# if that is more. They are not taken to hide more than a tenth of a rare class.
_OF_ROWS, _OF_DOUBT, _OF_CLASS = 0.0015, 0.08, 0.1
# Held-out scores of chosen rows are not quite the pool's scores. So a label counts for less than
# one, and the shift and the slopes stray from what the labels show: more where a class has few.
_LABEL_WORTH, _STRAY, _SHIFT_STRAY, _SLOPE_STRAY = 0.7, 0.1, 1.2, 0.5
# Rows of free text are chosen by its leading directions, so they are unusually clear cases.
_WIDE_STRAY = 5.0

_STEP, _REACH = 0.25, 16.0
_ROUNDS, _TRIALS, _LEADERS = 5, 600, 40


@dataclass(frozen=True, eq=False)
class CalibrationCurves:
    """Each row of ``parameters`` has a shift, two slopes, a floor and a gap, as the prior does."""

    pivot: float
    parameters: FloatArray

    def __call__(self, scores: FloatArray) -> FloatArray:
        """Each curve at each score, of shape (n_curves, n_scores).

        >>> CalibrationCurves(0.0, np.array([[0.0, 0, 0, -50, -50]]))(np.log([3.0])).round(6)
        array([[0.75]])
        """
        shift, low, high, floor, gap = np.clip(self.parameters, -50, 50).T[:, :, None]
        slope = np.where(scores < self.pivot, np.exp(low), np.exp(high))
        floor, gap = _expit(floor) / 2, _expit(gap) / 2
        return floor + (1 - floor - gap) * _expit(
            self.pivot + shift + slope * (scores - self.pivot)
        )

    @classmethod
    def drawn(
        cls,
        held_out: FloatArray,
        has_class: BoolArray,
        pool: FloatArray,
        is_wide: bool,
        alike: float,
        count: int,
    ) -> CalibrationCurves:
        """From the labels' and the pool's probabilities. ``alike`` labels count as one."""
        random = np.random.default_rng(0)
        pivot = float(np.log((has_class.sum() + 0.5) / ((~has_class).sum() + 0.5)))
        found = posterior(
            log_odds(held_out), has_class, pivot, _LABEL_WORTH / alike, *prior(pool), count, random
        )
        with_few = np.array([_WIDE_STRAY if is_wide else _SHIFT_STRAY, _SLOPE_STRAY, _SLOPE_STRAY])
        fewest = max(min(has_class.sum(), (~has_class).sum()), 1) / alike
        found[:, :3] += random.normal(0, np.sqrt(_STRAY**2 + with_few**2 / fewest), (count, 3))
        return cls(pivot, found)


def log_odds(chances: FloatArray) -> FloatArray:
    tiny = np.exp(-_REACH)
    return np.log(np.maximum(chances, tiny) / np.maximum(1 - chances, tiny))


def prior(pool: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The mean and the covariance of a curve's parameters."""
    floors = [
        min(max(_OF_ROWS, _OF_DOUBT * doubts.sum() / max(len(doubts), 1)), _OF_CLASS * own.mean())
        for own in (pool, 1 - pool)
        for doubts in [own[own < 0.5]]
    ]
    covariance = np.diag([_SHIFT, _BEND, _BEND, _FLOOR, _FLOOR]) ** 2
    covariance[1:3, 1:3] += _SLOPE**2
    return np.append([0, _STEEPER, _STEEPER], log_odds(2 * np.array(floors))), covariance


def posterior(
    scores: FloatArray,
    has_class: BoolArray,
    pivot: float,
    worth: float,
    usual: FloatArray,
    spread: FloatArray,
    count: int,
    random: np.random.Generator,
) -> FloatArray:
    """Draw parameters, under a prior with the mean ``usual`` and the covariance ``spread``.

    This is population Monte Carlo with clipped weights (Koblents and Míguez, 2015): each round
    fits a proposal to the last one's weighted trials, and the last round's weights are exact.
    """
    steps, at = np.unique(np.round(scores / _STEP), return_inverse=True)
    hits, totals = np.bincount(at, has_class), np.bincount(at)
    center, covariance, inverse = usual, spread, np.linalg.inv(spread)
    for left in range(_ROUNDS, -1, -1):
        size = _TRIALS if left else 3 * count
        # Student's t with 5 degrees of freedom, since the floors' posteriors have long tails.
        units = random.normal(size=(size, 5)) / np.sqrt(random.chisquare(5, (size, 1)) / 5)
        trials = center + units @ np.linalg.cholesky(covariance).T
        chances = np.clip(CalibrationCurves(pivot, trials)(steps * _STEP), 1e-12, 1 - 1e-12)
        logs = worth * (np.log(chances) @ hits + np.log1p(-chances) @ (totals - hits))
        logs -= ((trials - usual) @ inverse * (trials - usual)).sum(axis=1) / 2
        logs += 5 * np.log1p((units**2).sum(axis=1) / 5)
        weights = np.exp(np.minimum(logs - np.sort(logs)[-_LEADERS if left else -1], 0))
        weights /= weights.sum()
        center, covariance = weights @ trials, np.cov(trials.T, aweights=weights, ddof=0)
    return random.choice(trials, count, p=weights)


def _expit(values: FloatArray) -> FloatArray:
    return (1 + np.tanh(values / 2)) / 2
