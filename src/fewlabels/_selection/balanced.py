"""The default method: one row from each of many cells, swapped until they mirror the pool."""

import numpy as np

from fewlabels._core.arrays import BoolArray, IntArray
from fewlabels._core.linalg import squared_norms
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._pools.sketch import Rows, Sketch
from fewlabels._selection.cells import cut_into_cells
from fewlabels._selection.coverage import Coverage, coverage
from fewlabels._selection.inclusion import inclusion, inclusion_scale
from fewlabels._selection.picks import Allowance, Picks, SketchTooShort
from fewlabels._selection.swaps import Candidates, balance

CANDIDATES_PER_CELL = 24
_SWEEPS = 3


def balanced_sample(
    sketch: Sketch,
    allowance: Allowance,
    in_hand: Rows,
    closed: IntArray,
    seed: int,
    sweeps: int = _SWEEPS,
) -> Picks:
    """Choose among the rows that are not closed, around those that already have a label."""
    is_open = ~np.isin(sketch.rows, closed)
    count = _affordable_count(sketch, allowance, is_open)
    if not sketch.is_whole_pool and is_open.sum() < CANDIDATES_PER_CELL * max(count, 1):
        raise SketchTooShort
    while count:
        covered = coverage(sketch, in_hand, count, seed)
        cells = _cells(sketch, allowance, covered, is_open, count, seed)
        shortfall = cells.prices.min(axis=1).sum() - allowance.total
        if shortfall <= 0:
            return balance(sketch.vectors, cells, covered.gram, allowance.total, sweeps)
        count -= int(np.ceil(count * shortfall / (shortfall + allowance.total) / 2))
    return Picks(np.empty(0, dtype=np.int64), np.empty(0), 0)


def _affordable_count(sketch: Sketch, allowance: Allowance, is_open: BoolArray) -> int:
    """The most rows whose expected price is within the allowance."""
    if allowance.prices is None:
        return int(allowance.total)
    rates, chances = sketch.rates[is_open], sketch.chances[is_open]
    prices = allowance.prices[sketch.rows[is_open]]
    low, high = 0, len(rates)
    while low < high:
        count = (low + high + 1) // 2
        included = inclusion(rates, inclusion_scale(rates, (rates / chances).sum(), count))
        if included / chances @ prices <= allowance.total * (1 + 1e-9):
            low = count
        else:
            high = count - 1
    return low


def _cells(
    sketch: Sketch,
    allowance: Allowance,
    covered: Coverage,
    is_open: BoolArray,
    count: int,
    seed: int,
) -> Candidates:
    """One cell for each pick. A row that is certain to be picked is a cell of its own."""
    candidates = np.flatnonzero(is_open)
    rows, chances = sketch.rows[candidates], sketch.chances[candidates]
    uncovered = covered.uncovered[candidates]
    rates = sketch.rates[candidates] * uncovered
    included = inclusion(rates, inclusion_scale(rates, (rates / chances).sum(), count))
    masses = included / chances

    rest = np.flatnonzero(included < 1)
    groups = list(np.flatnonzero(included == 1)[:, None])
    if count > len(groups):
        waits = -np.log(row_uniforms(seed, Stream.CANDIDATE, rows[rest])) / masses[rest]
        rest = rest[np.argsort(waits)]
        points = sketch.points[candidates[rest]]
        cut = cut_into_cells(points, masses[rest], rows[rest], count - len(groups), seed)
        groups += [rest[members] for members in cut]

    # Scale the weights so that, with the rows in hand, they carry the pool's leverage.
    unit = uncovered / (included * sketch.pool_size)
    leverage = masses * unit * squared_norms(sketch.vectors)[candidates]
    wanted = len(covered.gram) - np.trace(covered.gram) - leverage[included == 1].sum()
    if len(rest) and wanted > 0:
        unit[rest] *= wanted / leverage[rest].sum()

    sizes = np.array([len(group) for group in groups])
    members, firsts = np.concatenate(groups), sizes.cumsum() - sizes
    # A cell with too few candidates repeats its last.
    draws = np.minimum(np.arange(min(CANDIDATES_PER_CELL, sizes.max())), sizes[:, None] - 1)
    drawn = members[firsts[:, None] + draws]
    weights = np.add.reduceat(masses[members], firsts)[:, None] * unit[drawn]
    return Candidates(candidates[drawn], weights, allowance.prices_of(rows)[drawn])
