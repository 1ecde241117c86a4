"""How much of the pool the labels in hand already speak for."""

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._selection.balanced.cells import cut_into_cells
from fewlabels._selection.balanced.inclusion import chances
from fewlabels._selection.balanced.weighted_sketch import WeightedSketch

# Districts worth one label are too noisy a gauge; much larger ones hide clumps.
_LABELS_PER_DISTRICT = 3

# Every row keeps some chance, so that any budget can be met.
_LEAST_UNCOVERED = 1e-3


@dataclass(frozen=True, eq=False)
class Coverage:
    """The share of each row left to new labels, and the weights of the old ones."""

    uncovered: FloatArray
    weights: FloatArray

    @classmethod
    def none(cls, pool: WeightedSketch) -> "Coverage":
        """Each label in hand speaks only for itself."""
        return cls(np.ones(len(pool.rows)), np.full(pool.known, 1 / pool.size))


def coverage(pool: WeightedSketch, new_count: int, seed: int) -> Coverage:
    """Cut the pool into districts worth a few labels each, and count the labels there.

    A label speaks for one label's worth of its district. Where more crowd in than the
    district is worth they share it, so a clump cannot speak for the rest of the pool.
    """
    if not (known := pool.known):
        return Coverage.none(pool)
    included = chances(pool.rates, pool.counts, known + new_count)
    masses = included * pool.counts

    claims, left = np.ones(len(masses)), np.ones(len(masses))
    shared = np.flatnonzero(included < 1)
    if len(shared):
        count = min(len(shared), max(1, round(masses[shared].sum()) // _LABELS_PER_DISTRICT))
        points, rows = pool.points[shared], pool.rows[shared]
        for members in cut_into_cells(points, masses[shared], rows, count, seed):
            district = shared[members]
            worth, labels = masses[district].sum(), np.count_nonzero(district < known)
            claims[district] = min(1.0, worth / max(labels, 1))
            left[district] = max(1 - labels / worth, _LEAST_UNCOVERED)
    return Coverage(left, claims[:known] / (included[:known] * pool.size))
