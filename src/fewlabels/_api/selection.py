"""The result of choosing rows, and its sampler for a torch ``DataLoader``."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError
from fewlabels._core.randomness import RandomState, as_seed
from fewlabels._features.families.family import check_whole
from fewlabels._goals.goal import Aim
from fewlabels._labels.labels import Task
from fewlabels._pools.pool import Pool
from fewlabels._spectral_sampling.design import Design
from fewlabels._spectral_sampling.diagnostics import Diagnostics

MAX_LENGTH = 10**9

_DRAWS_AT_ONCE = 65_536


@dataclass(frozen=True, eq=False)
class Selection:
    """The rows to label, as ``select`` returns them and ``fit`` takes them.

    Where an array is wanted it stands for its rows, so ``X[selection]`` works.

    Attributes
    ----------
    rows : ndarray of shape (n_chosen,)
        0-based positions to label now, ascending. Never a frame's index. They are distinct,
        but with replicates a row occurs once for each measurement, and those share its weight.
    weights : ndarray of shape (n_chosen,)
        Sampling weights: about the share of the pool that each row stands for.
    labeled, labeled_weights : ndarray of shape (n_labeled,)
        The positions given as ``labeled``, in their order, and their weights now.
    draws : int
        The random draws made. A row drawn twice is labelled once, its weights added.
    diagnostics : Diagnostics
        How well all these rows together stand for the pool.
    columns : dict
        What was done with each column, by name.
    notes : tuple of str
        Anything else that deserves a look, such as a possible typing error.
    seed : int
        Passed as ``random_state``, it gives this selection again.
    """

    rows: IntArray
    weights: FloatArray = field(repr=False)
    labeled: IntArray = field(repr=False)
    labeled_weights: FloatArray = field(repr=False)
    draws: int
    diagnostics: Diagnostics
    columns: dict[str, str]
    notes: tuple[str, ...]
    seed: int
    _design: Design = field(repr=False)
    _aim: Aim = field(repr=False)
    _pool: Pool | None = field(repr=False)
    # Whether the rows are aimed at the boundary between classes, and so do not mirror the pool.
    _is_aimed: bool = field(default=False, repr=False)
    # Finds the rows of ``labeled`` that earlier calls of select drew.
    _earlier: Callable[[], IntArray] | None = field(default=None, repr=False)
    _task: Task | None = field(default=None, repr=False)
    _settings: list[dict[str, Any]] | None = field(default=None, repr=False)

    @property
    def settings(self) -> list[dict[str, Any]]:
        """Each chosen row's values by name, in the order of ``rows``. It needs ``Ranges``."""
        if self._settings is None:
            raise AttributeError(
                "Only rows that were chosen from Ranges have settings. Index your table by rows."
            )
        return self._settings

    def sampler(self, length: int | None = None, *, random_state: RandomState = None) -> RowSampler:
        """Draw the labelled and new rows in proportion to their weights, with replacement.

        Give it to a torch ``DataLoader`` as ``sampler``, with a dataset that is indexed as the
        pool is. The plain mean loss of a batch then stands for the weighted loss.

        Parameters
        ----------
        length : int, optional
            The draws in one epoch. By default, as many as there are rows.
        random_state : int or NumPy generator, optional
            Fixes the whole series of epochs. By default, the selection's seed.
        """
        rows = np.concatenate([self.labeled, self.rows])
        weights = np.concatenate([self.labeled_weights, self.weights])
        if length is not None:
            check_whole(length, "length", 1, MAX_LENGTH)
        if not weights.any():
            raise InputError("This selection has no row to draw. Select at least one.")
        seed = as_seed(self.seed if random_state is None else random_state)
        return RowSampler(rows, weights / weights.sum(), int(length or len(rows)), seed)

    def _drawn(self) -> IntArray:
        """The rows that are known to be from batches that mirror the pool."""
        if self._aim.sought() and len(self.labeled):
            return self.rows[:0]
        return np.append(self._earlier(), self.rows) if self._earlier else self.rows

    def __getstate__(self) -> dict[str, Any]:
        # Open files and clusters cannot travel to another process.
        is_held = self._pool and self._pool.is_held
        return vars(self) | ({} if is_held else {"_pool": None, "_earlier": None})

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[int]:
        return iter(self.rows.tolist())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.rows, dtype=dtype, copy=copy)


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
