"""Estimate blank numbers from the rest of their row.

A blank filled with its column's mean breaks the correlations that other rows obey, so
its row looks unusual and attracts a label. Its expected value given the row does not.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._core.linalg import triangular_factor

_ROUNDS = 8
_ROWS_PER_COLUMN = 3
_CHUNK_CELLS = 2_000_000

# Small enough that exactly collinear columns stay so, to within the rank's tolerance.
_RIDGE = 1e-13


@dataclass(frozen=True, eq=False)
class Imputer:
    """Conditional means under a normal model of the standardised columns.

    Parameters
    ----------
    mean : ndarray of shape (n_columns,)
    covariance : ndarray of shape (n_columns, n_columns), or None
        None where the rows are too few to show how the columns go together.
    """

    mean: FloatArray
    covariance: FloatArray | None

    @classmethod
    def learn(cls, sample: FloatArray) -> Imputer:
        """Fit the model to rows that may have blanks, by alternately filling and refitting."""
        width = sample.shape[1]
        blank = np.isnan(sample)
        enough = _ROWS_PER_COLUMN * width + 5
        # A column seen in too few rows would be predicted from chance correlations.
        known = np.flatnonzero((~blank).sum(axis=0) >= enough)
        if not len(known):
            return cls(np.zeros(width), None)
        mean, covariance = np.zeros(width), np.eye(width)
        sample, blank = sample[:, known], blank[:, known]
        complete = sample[~blank.any(axis=1)]
        if len(complete) >= enough:
            model = cls._of(complete)
        else:
            model = cls._of(np.where(blank, 0.0, sample))
            for _ in range(_ROUNDS):
                model = cls._of(model.impute(sample))
        mean[known] = model.mean
        covariance[np.ix_(known, known)] = model.covariance
        return cls(mean, covariance)

    @classmethod
    def _of(cls, rows: FloatArray) -> Imputer:
        centred = rows - rows.mean(axis=0)
        return cls(rows.mean(axis=0), centred.T @ centred / len(rows))

    def impute(self, values: FloatArray) -> FloatArray:
        """Return the values with every NaN replaced."""
        blank = np.isnan(values)
        if not blank.any():
            return values
        if self.covariance is None:
            return np.where(blank, self.mean, values)
        root = self._root
        values = values.copy()
        for rows, columns in _equally_blank(blank):
            known = np.where(blank[rows], 0.0, values[rows] - self.mean)
            basis, triangle = np.linalg.qr(root[columns].transpose(0, 2, 1))
            pull = np.einsum("rji,rj->ri", basis, known @ root)
            shifts = np.linalg.solve(triangle, pull[..., None])[..., 0]
            values[rows[:, None], columns] = self.mean[columns] - shifts
        return values

    def variance(self, values: FloatArray, slopes: FloatArray) -> FloatArray:
        """The variance that each row's blanks leave in ``row @ slopes``."""
        if self.covariance is None:
            return np.isnan(values) @ slopes**2
        variances = np.zeros(len(values))
        for rows, columns in _equally_blank(np.isnan(values)):
            triangle = triangular_factor(self._root[columns].transpose(0, 2, 1))
            spread = np.linalg.solve(triangle.transpose(0, 2, 1), slopes[columns][..., None])
            variances[rows] = (spread**2).sum(axis=(1, 2))
        return variances

    @cached_property
    def _root(self) -> FloatArray:
        """A square root of the precision matrix, whose own condition would be too poor."""
        assert self.covariance is not None
        sizes, directions = np.linalg.eigh(self.covariance)
        return directions / np.sqrt(np.maximum(sizes, 0) + _RIDGE)


def _equally_blank(blank: BoolArray) -> Iterator[tuple[IntArray, IntArray]]:
    """Group rows by their number of blanks, so that each group is one batched solve."""
    counts = blank.sum(axis=1)
    for count in np.unique(counts[counts > 0]):
        rows = np.flatnonzero(counts == count)
        step = max(1, _CHUNK_CELLS // (count * blank.shape[1]))
        for start in range(0, len(rows), step):
            chunk = rows[start : start + step]
            yield chunk, np.nonzero(blank[chunk])[1].reshape(len(chunk), count)
