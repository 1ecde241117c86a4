"""The state of ``kernels.querying.balance``."""

from __future__ import annotations

from typing import Any

import numpy as np

from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._online.kernels.querying import balance as of
from fewlabels._online.learning.rows import WritableState


class Balance(WritableState):
    """With room for ``n_places`` features. One with no room is off, and stays so."""

    def __init__(self, n_places: int, seed: int, earlier_labels: float = 0.0) -> None:
        self.state = np.zeros(of.N_STATE)
        self.state[[of.IS_ON, of.EARLIER]] = n_places > 0, earlier_labels
        self.factors = np.zeros((2, n_places, n_places))
        self.fits = np.zeros((2, n_places, of.N_WAVES))
        self.vectors = np.zeros((of.N_VECTORS, max(n_places, of.N_WAVES)))
        uniforms = row_uniforms(seed, Stream.WAVE, np.arange((n_places + 1) * of.N_WAVES))
        # The phases come first among the draws, so that the room changes no wave.
        phases, slopes = np.split(uniforms.reshape(-1, of.N_WAVES), [1])
        self.frequencies = np.vstack([(slopes - 0.5) * 12**0.5, phases])

    @property
    def is_on(self) -> bool:
        return bool(self.state[of.IS_ON])

    def end(self) -> None:
        self.state[of.IS_ON] = 0

    def arrays(self) -> Any:
        return self.state, self.factors, self.fits, self.vectors, self.frequencies

    def parts(self, n_places: int) -> dict[str, np.ndarray]:
        """Views of all that must be stored, when so many places are in use."""
        return {
            "state": self.state,
            "factors": self.factors[:, :n_places, :n_places],
            "fits": self.fits[:, :n_places],
            "vectors": self.vectors[:2, :n_places],
        }
