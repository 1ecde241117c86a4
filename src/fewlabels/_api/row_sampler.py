"""Theorem 5.6's data sampler, for a torch ``DataLoader``."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError
from fewlabels._core.randomness import RandomState, as_seed
from fewlabels._features.families.family import check_whole

MAX_LENGTH = 10**9

_DRAWS_AT_ONCE = 65_536


class RowSampler:
    """Pool positions drawn in proportion to their weights, anew on each pass.

    A ``DataLoader`` takes any sized iterable as its sampler, so this needs no torch.
    """

    def __init__(self, rows: IntArray, shares: FloatArray, length: int, seed: int) -> None:
        self._rows, self._shares, self._length = rows, shares, length
        self._seeds = np.random.SeedSequence(seed)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[int]:
        # A pass that is cut short must not change the later ones.
        random = np.random.default_rng(self._seeds.spawn(1)[0])
        for start in range(0, self._length, _DRAWS_AT_ONCE):
            count = min(_DRAWS_AT_ONCE, self._length - start)
            yield from random.choice(self._rows, count, p=self._shares).tolist()


def row_sampler(
    rows: IntArray, weights: FloatArray, length: int | None, random_state: RandomState
) -> RowSampler:
    if length is not None:
        check_whole(length, "length", 1, MAX_LENGTH)
    if not weights.any():
        raise InputError("This selection has no row to draw. Select at least one.")
    length = len(rows) if length is None else int(length)
    return RowSampler(rows, weights / weights.sum(), length, as_seed(random_state))
