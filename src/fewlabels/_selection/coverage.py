"""How much of the pool the labels in hand already speak for."""

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.linalg import weighted_gram
from fewlabels._pools.sketch import Rows, Sketch
from fewlabels._selection.cells import cut_into_cells
from fewlabels._selection.inclusion import inclusion, inclusion_scale

# Districts worth one label are too noisy a gauge; much larger ones hide clumps.
_LABELS_PER_DISTRICT = 3

# Every row keeps some chance, so that any budget can be met.
_LEAST_UNCOVERED = 1e-3


@dataclass(frozen=True, eq=False)
class Coverage:
    """The share of each sketch row left to new labels, and the Gram matrix of the old ones."""

    uncovered: FloatArray
    gram: FloatArray


def coverage(sketch: Sketch, in_hand: Rows, new_count: int, seed: int) -> Coverage:
    """Cut the pool into districts worth a few labels each, and count the labels there.

    A label speaks for one label's worth of its district. Where more crowd in than the
    district is worth they share it, so a clump cannot speak for the rest of the pool.
    """
    known, rank = in_hand.vectors.shape
    uncovered = np.ones(len(sketch.rows))
    if not known:
        return Coverage(uncovered, np.zeros((rank, rank)))
    pool, standing_for, others = sketch.joined(in_hand)
    total_rate = float(pool.rates @ standing_for)
    included = inclusion(pool.rates, inclusion_scale(pool.rates, total_rate, known + new_count))
    masses = included * standing_for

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
    uncovered[others] = left[known:]
    weights = claims[:known] / (included[:known] * sketch.pool_size)
    return Coverage(uncovered, weighted_gram(in_hand.vectors, weights))
