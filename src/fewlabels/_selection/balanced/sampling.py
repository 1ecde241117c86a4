"""The default method: one row from each of many cells, swapped until they mirror the pool."""

from dataclasses import replace

import numpy as np

from fewlabels._core.arrays import BoolArray, IntArray
from fewlabels._core.linalg import squared_norms
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._core.threads import cores
from fewlabels._pools.passes.sketch import SketchRows, Sketch
from fewlabels._selection.balanced.cells import cut_into_cells
from fewlabels._selection.balanced.coverage import Coverage, coverage
from fewlabels._selection.balanced.guidance import Guidance, Offer
from fewlabels._selection.balanced.inclusion import chances
from fewlabels._selection.balanced.risk import Risk
from fewlabels._selection.balanced.swaps import CellCandidates, balance
from fewlabels._selection.balanced.weighted_sketch import WeightedSketch
from fewlabels._selection.picks import Allowance, Picks, SketchTooShort

_MOST_CANDIDATES = 24

# In standard deviations of all the columns together.
_STRATA_APART = 10


def candidates_per_cell(rank: int) -> int:
    """The least that a cell should have. With many directions, a choice is worth less."""
    return min(max(512 // rank, 8), _MOST_CANDIDATES)


def balanced_sample(
    sketch: Sketch,
    allowance: Allowance,
    in_hand: SketchRows,
    closed: IntArray,
    guidance: Guidance,
    seed: int,
) -> Picks:
    """Choose among the rows that are not closed, around those that already have a label."""
    pool = WeightedSketch.joining(sketch, in_hand)
    is_open = ~np.isin(pool.rows, closed)
    with cores():
        spread = guidance.spread(pool) if guidance.spread else 1.0
        rated = replace(pool, rates=pool.rates * spread)
        if guidance.strata:
            places = guidance.strata(pool.rows) * _STRATA_APART * np.sqrt(pool.points.shape[1])
            rated = replace(rated, points=np.c_[pool.points, places])
        count = _affordable_count(rated, allowance, is_open)
        wanted = candidates_per_cell(pool.vectors.shape[1]) * max(count, 1)
        if not sketch.is_whole_pool and is_open.sum() < wanted:
            raise SketchTooShort
        while count:
            covered = coverage(rated, count, seed) if guidance.fills_gaps else Coverage.none(pool)
            cells = _cells(rated, allowance, covered, is_open, count, seed)
            shortfall = cells.prices.min(axis=1).sum() - allowance.total
            if shortfall <= 0:
                break
            count -= int(np.ceil(count * shortfall / (shortfall + allowance.total) / 2))
        else:
            return Picks(np.empty(0, dtype=np.int64), np.empty(0), 0)
        picks = _chosen_by(guidance, pool, cells, allowance.total)
        if picks is None and not guidance.swaps:
            picks = cells.first_draws(allowance.total)
        if picks is None:
            picks = balance(Risk.of(pool, spread), cells, covered.weights, allowance.total)
    return replace(picks, indices=pool.in_sketch[picks.indices - pool.known])


def _chosen_by(
    guidance: Guidance, pool: WeightedSketch, cells: CellCandidates, money: float
) -> Picks | None:
    if guidance.choose is None:
        return None
    # Every cell's first candidate, then every cell's second, and so on.
    firsts = np.sort(np.unique(cells.indices.T, return_index=True)[1])
    indices = cells.indices.T.ravel()[firsts]
    weights, prices = (a.T.ravel()[firsts] for a in (cells.weights, cells.prices))
    in_hand, count = pool.rows[: pool.known], len(cells.indices)
    offer = Offer(pool.rows[indices], prices, count, money, in_hand, firsts % count)
    chosen = guidance.choose(offer)
    return None if chosen is None else Picks(indices[chosen], weights[chosen], len(chosen))


def _affordable_count(pool: WeightedSketch, allowance: Allowance, is_open: BoolArray) -> int:
    """The most rows whose expected price is within the allowance."""
    if allowance.prices is None:
        return int(allowance.total)
    rates, counts = pool.rates[is_open], pool.counts[is_open]
    prices = allowance.prices[pool.rows[is_open]]
    low, high = 0, len(rates)
    while low < high:
        count = (low + high + 1) // 2
        included = chances(rates, counts, count)
        if (included * counts) @ prices <= allowance.total * (1 + 1e-9):
            low = count
        else:
            high = count - 1
    return low


def _cells(
    pool: WeightedSketch,
    allowance: Allowance,
    covered: Coverage,
    is_open: BoolArray,
    count: int,
    seed: int,
) -> CellCandidates:
    """One cell for each pick. A row that is certain to be picked is a cell of its own."""
    candidates = np.flatnonzero(is_open)
    rows, counts = pool.rows[candidates], pool.counts[candidates]
    uncovered = covered.uncovered[candidates]
    rates = pool.rates[candidates] * uncovered
    included = chances(rates, counts, count)
    masses = included * counts

    rest = np.flatnonzero(included < 1)
    groups = list(np.flatnonzero(included == 1)[:, None])
    if count > len(groups):
        waits = -np.log(row_uniforms(seed, Stream.CANDIDATE, rows[rest])) / masses[rest]
        rest = rest[np.argsort(waits)]
        points = pool.points[candidates[rest]]
        cut = cut_into_cells(points, masses[rest], rows[rest], count - len(groups), seed)
        groups += [rest[members] for members in cut]

    # Scale the weights so that, with the rows in hand, they carry the pool's leverage.
    leverage, unit = squared_norms(pool.vectors), uncovered / (included * pool.size)
    carried = masses * unit * leverage[candidates]
    taken = covered.weights @ leverage[: pool.known] + carried[included == 1].sum()
    if len(rest) and (wanted := pool.vectors.shape[1] - taken) > 0:
        unit[rest] *= wanted / carried[rest].sum()

    sizes = np.array([len(group) for group in groups])
    members, firsts = np.concatenate(groups), sizes.cumsum() - sizes
    # A cell with too few candidates repeats its last.
    most = max(candidates_per_cell(pool.vectors.shape[1]), len(members) // len(groups))
    draws = np.minimum(np.arange(min(most, _MOST_CANDIDATES, sizes.max())), sizes[:, None] - 1)
    drawn = members[firsts[:, None] + draws]
    weights = np.add.reduceat(masses[members], firsts)[:, None] * unit[drawn]
    return CellCandidates(candidates[drawn], weights, allowance.prices_of(rows)[drawn])
