"""Vectors drawn toward their neighbours in the pool, so that unlabelled rows shape the classes.

Rows of one class tend to be one another's neighbours. Averaging over those keeps what they share,
and cancels much of the rest (Zhou and others, 2004).
"""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import FloatArray, evenly_spaced
from fewlabels._models.gaussian_process.column_terms import ColumnTerms, Terms
from fewlabels._models.problem import Inputs

_NEIGHBOURS, _MOST_ANCHORS = 20, 4000
_OWN_SHARE = 0.35


@dataclass(frozen=True, eq=False)
class Neighbourhoods(ColumnTerms):
    """Its places end with the wide block's leading directions once more, smoothed.

    Attributes
    ----------
    anchors, smoothed : ndarray of shape (n_anchors, n_directions)
        Rows of the pool at unit length, and the same after two rounds of averaging.
    """

    anchors: NDArray[np.float32]
    smoothed: NDArray[np.float32]

    def __call__(self, points: FloatArray) -> Terms:
        plain, own = super().__call__(points), _unit(points[:, -self.anchors.shape[1] :])
        blocks = np.array_split(own, len(own) // 500 + 1)
        around = np.vstack([self.smoothed[_nearest(b, self.anchors)].mean(axis=1) for b in blocks])
        # They count twice as long as the directions themselves.
        return Terms(plain.values, np.hstack([plain.places, 2.4 * _toward(own, around)]))


def with_neighbours(columns: ColumnTerms, sample: Inputs) -> ColumnTerms:
    """Without lines and waves, and with smoothed places where there is a wide block."""
    columns, projection = (
        columns.bare(columns.warps, sample.points),
        sample.features.encoder.projection,
    )
    if not projection or not projection.width:
        return columns
    smoothed = anchors = _unit(
        sample.points[evenly_spaced(len(sample), _MOST_ANCHORS), -projection.width :]
    )
    nearest = _nearest(anchors, anchors)
    for _ in range(2):
        smoothed = _toward(smoothed, smoothed[nearest].mean(axis=1))
    own = {each.name: getattr(columns, each.name) for each in fields(columns)}
    return Neighbourhoods(**own, anchors=anchors, smoothed=smoothed)


def _nearest(rows: NDArray[np.float32], anchors: NDArray[np.float32]) -> NDArray[np.intp]:
    # In a small pool, so many rows would reach across the classes.
    count = min(_NEIGHBOURS, len(anchors) // 50 + 1)
    return np.argpartition(rows @ -anchors.T, count - 1, axis=1)[:, :count]


def _toward(own: NDArray[np.float32], around: NDArray[np.float32]) -> NDArray[np.float32]:
    return _unit(_OWN_SHARE * own + (1 - _OWN_SHARE) * around)


def _unit(rows: NDArray[np.floating]) -> NDArray[np.float32]:
    return np.asarray(
        rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30), np.float32
    )
