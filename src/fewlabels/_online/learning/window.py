"""The state of ``kernels.least_squares``."""

from __future__ import annotations

from typing import Any

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._online.kernels import layout as at
from fewlabels._online.kernels.least_squares import window as of
from fewlabels._online.kernels.least_squares.moments import COUNT, MASS, MEANS, SUMS, pool
from fewlabels._online.kernels.machine import TILE
from fewlabels._online.learning.rows import WritableState
from fewlabels._online.learning.settings import LearnerSettings

# So many features are treated exactly, which costs their number squared for each row.
EXACT_FEATURES = 128


class Window(WritableState):
    def __init__(self, settings: LearnerSettings, n_features: int) -> None:
        is_least_squares = settings.loss == "squared" and not (settings.l1 or settings.l2)
        room = 1 + (min(n_features, EXACT_FEATURES) if is_least_squares else 1)
        self.state = np.zeros(of.N_STATE)
        self.state[of.WIDTH] = is_least_squares
        self.places, self.members = np.zeros(n_features + 1, np.uint8), np.zeros(room, np.int64)
        room += -room % TILE
        self.moments = np.zeros((4, room + 2, room))
        self.vectors = np.zeros((3, max(room, of.MOST_WAITING)))
        self.waiting = np.zeros((of.MOST_WAITING + 2, room))

    @property
    def is_open(self) -> bool:
        """Whether every feature so far is fitted by least squares."""
        return bool(self.state[of.WIDTH] and not self.state[of.IS_CLOSED])

    @property
    def n_labels(self) -> float:
        """Those that the fit rests on."""
        return float(self.moments[:2, SUMS, COUNT].sum() + self.state[of.N_WAITING])

    def arrays(self) -> Any:
        return self.state, self.places, self.members, self.moments, self.vectors, self.waiting

    def parts(self) -> dict[str, np.ndarray]:
        """Views of all that must be stored. The ``places`` follow from the members."""
        width, n_waiting = int(self.state[of.WIDTH]), int(self.state[of.N_WAITING])
        return {
            "state": self.state,
            "members": self.members[1 : max(width, 1)],
            "covariances": self.moments[:2, :width, :width],
            "means": self.moments[:2, MEANS:, : max(width, 2)],
            "nonzero": self.vectors[of.NONZERO, :width],
            "waiting": self.waiting[:n_waiting, :width],
            "importances": self.vectors[of.IMPORTANCES, :n_waiting],
        }

    def hand_over(self, slots: FloatArray, totals: FloatArray) -> None:
        """Give the adaptive rule the history that it would have, so that it keeps the weights."""
        width = int(self.state[of.WIDTH])
        if not width or not self.state[of.LABELS]:
            return
        both = self.moments[of.BOTH]
        pool(self.moments[of.OLD], self.moments[of.RECENT], both, width)
        # Python's floats overflow without a warning, and an infinite history only holds a weight.
        mass, variance = float(both[SUMS, MASS]), float(both[0, 0])
        sizes = np.hypot(both[MEANS, 1:width], np.sqrt(both.diagonal()[1:width]))
        # Few values exceed four times the root mean square, and a new largest shrinks its weight.
        own = self.members[1:width]
        slots[own, at.SCALE], slots[own, at.SQUARES] = 4 * sizes, mass * variance / 16
        slots[-1, at.SCALE], slots[-1, at.SQUARES] = 1.0, mass * variance
        totals[at.IMPORTANCE] += mass
        totals[at.NORMS] += mass * (1 + (width - 1) / 16)
