"""The default design: one row from each of many strata, swapped to lower the risk."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._core.linalg import squared_norms
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._core.threads import cores
from fewlabels._pools.sketch import Sketch, SketchRows
from fewlabels._spectral_sampling.guidance import Guidance, Offer
from fewlabels._spectral_sampling.picks import Allowance, Picks, SketchTooShort, chances
from fewlabels._spectral_sampling.risk import Risk, WeightedSketch

_MOST_CANDIDATES = 24

# In standard deviations of all the columns together.
_STRATA_APART = 10

_POWER_STEPS = 16

# Far above rounding and far below any real distance, so the seed alone settles ties.
_JITTER = 1e-3

# Off the half, so that equal masses never put a cut exactly between two choices.
_ROUND_UP_AT = 0.4973

# Groups of like size are cut together, as many as stay in cache.
_BATCH_CELLS = 100_000

# Past this width, forming a covariance costs more than the power steps that it shortens.
_WIDEST_COVARIANCE = 512

# Sweeps after the third gain a few percent, and are made while the candidates are this few.
_SWEEPS, _MORE_SWEEPS, _FEW_VALUES = 3, 6, 200_000

# A weight may move by this factor from its cell's own, either way.
_LEEWAY = 1.6

# Candidates this close in merit are tied, and the one drawn first wins whatever the rounding.
_TIE = 1e-5

# Districts worth one label are too noisy a gauge; much larger ones hide clumps.
_LABELS_PER_DISTRICT = 3

# Every row keeps some chance, so that any budget can be met.
_LEAST_UNCOVERED = 1e-3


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
            uncovered, known = _coverage(rated, count, guidance.fills_gaps, seed)
            cells = _cells(rated, allowance, uncovered, known, is_open, count, seed)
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
            picks = balance(Risk.of(pool, spread), cells, known, allowance.total)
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

    def expected_price(count: int) -> float:
        return float((chances(rates, counts, count) * counts) @ prices)

    return bisect(range(1, len(rates) + 1), allowance.total * (1 + 1e-9), key=expected_price)


def _cells(
    pool: WeightedSketch,
    allowance: Allowance,
    uncovered: FloatArray,
    known: FloatArray,
    is_open: BoolArray,
    count: int,
    seed: int,
) -> CellCandidates:
    """One cell for each pick. A row that is certain to be picked is a cell of its own."""
    candidates = np.flatnonzero(is_open)
    rows, counts = pool.rows[candidates], pool.counts[candidates]
    uncovered = uncovered[candidates]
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
    taken = known @ leverage[: pool.known] + carried[included == 1].sum()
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


@dataclass(frozen=True, eq=False)
class CellCandidates:
    """A row for each cell: its candidates in the order drawn, and the weight each would get."""

    indices: IntArray
    weights: FloatArray
    prices: FloatArray

    def first_draws(self, money: float) -> Picks:
        """A probability sample, if money allows."""
        at = np.arange(len(self.prices)), _first_affordable(self.prices, money)
        return Picks(self.indices[at], self.weights[at], len(self.prices))


def balance(risk: Risk, cells: CellCandidates, known: FloatArray, money: float) -> Picks:
    """Lower the risk a few cells at a time, never spending over ``money``.

    ``known`` holds the weights of the rows in hand, which come first in ``risk``.
    """
    count, own = len(cells.prices), 1 / risk.pool_size
    every, chosen = np.arange(count), _first_affordable(cells.prices, money)
    spare = money - cells.prices[every, chosen].sum()
    # A row always stands for itself. What may move is its share of the others.
    offers = np.maximum(cells.weights - own, 0)
    extras, taken = offers[every, chosen], float(known @ risk.leverage[: len(known)])
    fixed = risk.total(np.arange(len(known)), known) - risk.target
    # Cells that swap together cannot see one another, which is harmless while they are few.
    together = max(min(risk.vectors.shape[1] // 2, count // 16, 32), 1)
    stretch = 1.0
    is_small = cells.indices.size * risk.vectors.shape[1] <= _FEW_VALUES
    for sweep in range(_MORE_SWEEPS if is_small else _SWEEPS):
        error = fixed + risk.total(cells.indices[every, chosen], own + extras)
        # Noise pulls every weight down alike. Aiming high leaves the leeway for better uses.
        error -= (stretch - 1) * risk.target
        leeway = _LEEWAY if sweep else 1.0
        for some in (every[at : at + together] for at in range(0, count, together)):
            rises = cells.prices[some] - cells.prices[some, chosen[some], None]
            chosen[some], extras[some] = _swap(
                risk,
                cells.indices[some],
                (offers[some] / leeway, offers[some] * leeway),
                (chosen[some], extras[some]),
                rises > max(spare, 0) / len(some),
                error,
            )
            spare -= rises[np.arange(len(some)), chosen[some]].sum()
        factor = risk.filling(cells.indices[every, chosen], extras, taken)
        extras *= factor
        stretch *= np.clip(factor, 1 / _LEEWAY, _LEEWAY)
    return Picks(cells.indices[every, chosen], own + extras, count)


def _swap(
    risk: Risk,
    indices: IntArray,
    bounds: tuple[FloatArray, FloatArray],
    held: tuple[IntArray, FloatArray],
    too_dear: BoolArray,
    error: FloatArray,
) -> tuple[IntArray, FloatArray]:
    """Each cell's best candidate and its weight beyond 1/n. Updates ``error``."""
    every, own = np.arange(len(indices)), 1 / risk.pool_size
    # With its cell's held row out, a candidate of weight u adds 2 u slope + u^2 curvature.
    slopes = risk.slopes(indices, error, held[0], own + held[1])
    curvatures = np.maximum(risk.curvature[indices], 1e-300)
    extras = np.minimum(np.maximum(-slopes / curvatures - own, bounds[0]), bounds[1])
    weights = own + extras
    costs = weights**2 * curvatures
    harms = 2 * weights * slopes + costs
    harms[too_dear] = np.inf
    best = (harms <= (harms.min(axis=1) + _TIE * costs.min(axis=1))[:, None]).argmax(axis=1)
    moved = np.concatenate([indices[every, best], indices[every, held[0]]])
    error += risk.total(moved, np.concatenate([weights[every, best], -own - held[1]]))
    return best, extras[every, best]


def _first_affordable(prices: FloatArray, money: float) -> IntArray:
    """Each cell's first draw, or where those cost too much together, later and cheaper ones."""
    chosen = np.zeros(len(prices), dtype=np.int64)
    over = prices[:, 0].sum() - money
    for later in range(1, prices.shape[1]):
        for cell, offers in enumerate(prices):
            if over <= 0:
                return chosen
            if offers[later] < offers[chosen[cell]]:
                over -= offers[chosen[cell]] - offers[later]
                chosen[cell] = later
    return chosen


def _coverage(
    pool: WeightedSketch, new_count: int, fills_gaps: bool, seed: int
) -> tuple[FloatArray, FloatArray]:
    """The share of each row that is left to new labels, and the weights of the old ones.

    The pool is cut into districts worth a few labels each. A label speaks for one label's worth
    of its district. Where more crowd in than the district is worth they share it, so a clump
    cannot speak for the rest of the pool. Without ``fills_gaps``, each speaks only for itself.
    """
    if not (known := pool.known) or not fills_gaps:
        return np.ones(len(pool.rows)), np.full(known, 1 / pool.size)
    included = chances(pool.rates, pool.counts, known + new_count)
    masses = included * pool.counts

    claims, left = np.ones(len(masses)), np.ones(len(masses))
    shared = np.flatnonzero(included < 1)
    if len(shared):
        count = min(len(shared), max(1, round(masses[shared].sum()) // _LABELS_PER_DISTRICT))
        points, rows = pool.points[shared], pool.rows[shared]
        for members in cut_into_cells(points, masses[shared], rows, count, seed):
            district = shared[members]
            worth, labels = masses[district].sum(), np.count_nonzero(district < known)
            claims[district] = min(1.0, worth / max(labels, 1))
            left[district] = max(1 - labels / worth, _LEAST_UNCOVERED)
    return left, claims[:known] / (included[:known] * pool.size)
