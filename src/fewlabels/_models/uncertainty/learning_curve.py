"""A flexible model's error over the unlabelled rows, and how it will fall with more labels.

The constants were fitted to campaigns on real and simulated tables. See docs/models.md.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.groups import design_effect
from fewlabels._models.uncertainty.accuracy import Accuracy

_USUAL_HALVING_RATIO = 1.15


def optimism(n_labels: float) -> float:
    """By how much a tuned blend's held-out errors fall short of its errors on new rows."""
    return float(np.exp(min(0.85 / n_labels**0.5, 0.11)))


def mean_squared_error(
    errors: FloatArray,
    shares: FloatArray,
    expected: FloatArray,
    expected_in_pool: FloatArray,
    groups: IntArray | None = None,
) -> tuple[float, tuple[float, float]]:
    """The estimate, and the factors that give its 90% interval.

    Labelled rows are more unusual than the others. So their held-out ``errors`` only set the level
    of the squares that the error model expects, which are known for every row of the pool.
    """
    squares = errors**2
    if not (plain := shares @ squares):
        return 0.0, (1.0, 1.0)
    # A row at a bound may be expected to have no error at all.
    least = max(shares @ expected / 20, plain * 1e-9)
    expected, in_pool = expected + least, expected_in_pool + least
    level = np.sqrt(plain / (shares @ expected) * (shares @ (squares / expected)))
    chance = shares**2 @ (squares / plain - 1) ** 2
    chance *= design_effect(shares * (squares / plain - 1), groups)
    count = len(errors) / design_effect(errors, groups)
    # A few groups may agree by chance, which makes their labels look independent.
    count = count if groups is None else min(count, 3 * (groups.max() + 1))
    deviation = np.sqrt(0.6 * chance + 3.6 / count + 0.1**2)
    # Where a few rows carry most of the error, the labels may well have missed the worst.
    upper = 1.8 + 0.2 * min(in_pool.std() / in_pool.mean(), 4)
    factors = np.exp(np.array([-1.7, upper]) * deviation).tolist()
    return float(level * in_pool.mean()), (factors[0], factors[1])


def pace_of(halving_ratio: float, unknowns_per_label: float, unexplained: float) -> float:
    """What halving the labels cost, and more where the model may have patterns left to find.

    Those are likeliest with many unknowns, and when it explains some of the labels but not most.
    """
    doublings = np.log2(_USUAL_HALVING_RATIO if np.isnan(halving_ratio) else max(halving_ratio, 1))
    partly = max(4 * unexplained * (1 - unexplained), 0)
    return float(min(0.08 + 0.3 * doublings + 0.3 * np.log1p(unknowns_per_label) + 0.2 * partly, 2))


@dataclass(frozen=True)
class LearningCurve(Accuracy):
    """The squared error falls as the labels to the power of ``-pace``, which slowly eases.

    ``floor`` is the noise of the measurements, where replicates have shown it.
    """

    pace: float

    def _errors(self, n_labels: int) -> tuple[float, float, float]:
        growth = np.log(n_labels / self.n_labels)
        eased = -4.4 * np.expm1(-growth / 4)
        # More labels may uncover a pattern that these gave no sign of, or bring half the gain.
        falls = np.array(
            [self.pace * eased, (1.5 * self.pace + 0.3) * growth, 0.5 * self.pace * eased]
        )
        errors = np.maximum(self.now * np.exp(-falls), min(self.floor, self.now))
        value, lower, upper = (errors * [1, *self.factors]).tolist()
        return value, lower, upper
