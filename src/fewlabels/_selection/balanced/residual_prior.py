"""What is expected of the residuals of the rows that are still open."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._selection.balanced.weighted_sketch import WeightedSketch


@dataclass(frozen=True, eq=False)
class ResidualPrior:
    """All ones, and no residuals, where there are no labels to go by.

    Attributes
    ----------
    spread : ndarray of shape (n_rows,)
        How large each row's residual is likely to be, against the usual assumption.
    emphasis : ndarray of shape (n_columns,)
        How much each column matters.
    residuals : ndarray of shape (n_targets, n_known)
        In units of their typical size, and NaN where there is no label.
    """

    spread: FloatArray
    emphasis: FloatArray
    residuals: FloatArray

    @classmethod
    def none(cls, pool: WeightedSketch) -> ResidualPrior:
        n_rows, width = pool.points.shape
        return cls(np.ones(n_rows), np.ones(width), np.empty((0, pool.known)))
