"""Cut candidates into compact cells of equal mass."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.randomness import Stream, row_uniforms

_POWER_STEPS = 16

# Far above rounding and far below any real distance, so the seed alone settles ties.
_JITTER = 1e-3

# Off the half, so that equal masses never put a cut exactly between two choices.
_ROUND_UP_AT = 0.4973

# Groups of like size are cut together, as many as stay in cache.
_BATCH_CELLS = 100_000

# Past this width, forming a covariance costs more than the power steps that it shortens.
_WIDEST_COVARIANCE = 512


def cut_into_cells(
    points: FloatArray, masses: FloatArray, rows: IntArray, count: int, seed: int
) -> list[IntArray]:
    """Halve the points again and again across their widest direction.

    Parameters
    ----------
    points : ndarray of shape (n_candidates, width)
    masses : ndarray of shape (n_candidates,)
    rows : ndarray of shape (n_candidates,)
        Positions in the pool, which key the randomness.
    count : int
        The number of cells, from 1 to ``n_candidates``.

    Returns
    -------
    list of ndarray
        Ascending indices into ``points`` for each cell. No cell is empty.
    """
    start = row_uniforms(seed, Stream.AXIS, rows) - 0.5
    jitter = row_uniforms(seed, Stream.TIE, rows) * _JITTER
    # Each group is a run of ``order``, and is still to be cut into its count of cells.
    order, bounds, counts = np.arange(len(points)), np.array([0, len(points)]), np.array([count])
    while len(groups := np.flatnonzero(counts > 1)):
        sizes, cuts = np.diff(bounds), np.zeros(len(counts), dtype=np.int64)
        for batch in _batches(groups, sizes, points.shape[1]):
            size, left = sizes[batch], counts[batch] // 2
            is_real = np.arange(size.max()) < size[:, None]
            slots = bounds[batch, None] + np.arange(size.max()) * is_real
            members = order[slots]
            mass = masses[members] * is_real
            along = _along_widest_direction(points.take(members, axis=0), mass, start[members])
            ranks = np.argsort(np.where(is_real, along + jitter[members], np.inf))
            order[slots[is_real]] = np.take_along_axis(members, ranks, 1)[is_real]
            mass = np.take_along_axis(mass, ranks, 1)
            wanted = mass.sum(axis=1) * left / counts[batch]
            cut = (mass.cumsum(axis=1) - _ROUND_UP_AT * mass < wanted[:, None]).sum(axis=1)
            cuts[batch] = np.clip(cut, left, size - (counts[batch] - left))
        bounds = np.insert(bounds, groups + 1, (bounds[:-1] + cuts)[groups])
        lefts = counts[groups] // 2
        counts[groups] -= lefts
        counts = np.insert(counts, groups, lefts)
    return [np.sort(order[first:end]) for first, end in pairwise(bounds.tolist())]


def _batches(groups: IntArray, sizes: IntArray, width: int) -> Iterator[IntArray]:
    """Groups that need little padding to be of one size, the largest first."""
    groups = groups[np.argsort(-sizes[groups])]
    while len(groups):
        largest = sizes[groups[0]]
        fitting = groups[: max(_BATCH_CELLS // (largest * max(width, 1)), 1)]
        batch = fitting[(2 * sizes[fitting] > largest) | (largest * width < _BATCH_CELLS // 100)]
        yield batch
        groups = groups[len(batch) :]


def _along_widest_direction(
    points: FloatArray, masses: FloatArray, start: FloatArray
) -> FloatArray:
    """Each point's place, in standard deviations, near its group's first principal axis.

    A fixed number of power steps changes smoothly with the data. An exact eigenvector
    would jump with rounding wherever two axes tie, as they do in every factorial design.
    Starting from a mix of the rows makes the columns' order and signs irrelevant.
    ``points``, of shape (n_groups, size, width), is overwritten.
    """
    shares = (masses / masses.sum(axis=1, keepdims=True))[:, None, :]
    points -= shares @ points
    across = points.transpose(0, 2, 1)
    # Dividing by the total variance keeps the steps from overflowing.
    variance = np.maximum(shares @ np.einsum("gij,gij->gi", points, points)[..., None], 1e-100)
    axis = (shares * start[:, None, :]) @ points
    if points.shape[2] <= min(points.shape[1], _WIDEST_COVARIANCE):
        covariance = across @ (points * (shares / variance).transpose(0, 2, 1))
        for _ in range(_POWER_STEPS - 1):
            axis = axis @ covariance
    else:
        pull = shares / variance
        for _ in range(_POWER_STEPS - 1):
            axis = ((axis @ across) * pull) @ points
    along = (axis @ across)[:, 0]
    spread = np.sqrt((shares[:, 0] * along**2).sum(axis=1))
    is_spread = spread > 1e-9 * np.linalg.norm(axis[:, 0], axis=1)
    return along / np.where(is_spread, spread, np.inf)[:, None]
