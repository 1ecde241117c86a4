"""Cut candidates into compact cells of equal mass."""

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.randomness import Stream, row_uniforms

_POWER_STEPS = 16

# Far above rounding and far below any real distance, so the seed alone settles ties.
_JITTER = 1e-3

# Off the half, so that equal masses never put a cut exactly between two choices.
_ROUND_UP_AT = 0.4973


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
    cells = []
    pending = [(np.arange(len(points)), count)]
    while pending:
        members, count = pending.pop()
        if count == 1:
            cells.append(np.sort(members))
            continue
        along = _along_widest_direction(points[members], masses[members], start[members])
        members = members[np.argsort(along + jitter[members])]
        mass = masses[members]
        left = count // 2
        cut = np.searchsorted(mass.cumsum() - _ROUND_UP_AT * mass, mass.sum() * left / count)
        cut = min(max(cut, left), len(members) - (count - left))
        pending += [(members[cut:], count - left), (members[:cut], left)]
    return cells


def _along_widest_direction(
    points: FloatArray, masses: FloatArray, start: FloatArray
) -> FloatArray:
    """Each point's place, in standard deviations, near the first principal axis.

    A fixed number of power steps changes smoothly with the data. An exact eigenvector
    would jump with rounding wherever two axes tie, as they do in every factorial design.
    Starting from a mix of the rows makes the columns' order and signs irrelevant.
    """
    shares = masses / masses.sum()
    centred = points - shares @ points
    along = start
    for _ in range(_POWER_STEPS):
        axis = (shares * along) @ centred
        along = centred @ axis
        spread = np.sqrt(shares @ along**2)
        if spread <= 1e-9 * np.sqrt(axis @ axis):
            return np.zeros(len(points))
        along /= spread
    return along
