"""The result of choosing rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fewlabels._api.row_sampler import RowSampler, row_sampler
from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.randomness import RandomState
from fewlabels._goals.goal import Aim
from fewlabels._labels.targets import Task
from fewlabels._pools.pool import Pool
from fewlabels._selection.design import Design
from fewlabels._selection.diagnostics import Diagnostics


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
        """For rows chosen from ``Ranges``, each one's values by name, in the order of ``rows``."""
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
        return row_sampler(
            rows, weights, length, self.seed if random_state is None else random_state
        )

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
