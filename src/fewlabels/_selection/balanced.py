"""The default method: one row from each of many cells, swapped until they mirror the pool."""

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._core.linalg import squared_norms, weighted_gram
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._pools.sketch import Rows, Sketch
from fewlabels._selection.cells import cut_into_cells
from fewlabels._selection.coverage import Coverage, coverage
from fewlabels._selection.inclusion import inclusion, inclusion_scale
from fewlabels._selection.picks import Allowance, Picks, SketchTooShort

CANDIDATES_PER_CELL = 24
_SWEEPS = 3

# Candidates this close in merit are tied, and the one drawn first wins whatever the rounding.
_TIE = 1e-5


@dataclass(frozen=True, eq=False)
class _Cell:
    """Candidates in the order drawn, each with the weight that it would get."""

    indices: IntArray
    weights: FloatArray
    prices: FloatArray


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
        shortfall = sum(cell.prices.min() for cell in cells) - allowance.total
        if shortfall <= 0:
            return _balance(sketch.vectors, cells, covered.gram, allowance.total, sweeps)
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
) -> list[_Cell]:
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
    leverage = masses * unit * squared_norms(sketch.vectors[candidates])
    wanted = len(covered.gram) - np.trace(covered.gram) - leverage[included == 1].sum()
    if len(rest) and wanted > 0:
        unit[rest] *= wanted / leverage[rest].sum()

    prices = allowance.prices_of(rows)
    drawn = [group[:CANDIDATES_PER_CELL] for group in groups]
    return [
        _Cell(candidates[some], masses[group].sum() * unit[some], prices[some])
        for group, some in zip(groups, drawn, strict=True)
    ]


def _balance(
    vectors: FloatArray, cells: list[_Cell], fixed: FloatArray, money: float, sweeps: int
) -> Picks:
    """Lower |fixed + sum of u vv' - I|^2 one cell at a time, never spending over ``money``."""
    chosen = _first_affordable(cells, money)
    spare = money - sum(cell.prices[pick] for cell, pick in zip(cells, chosen, strict=True))
    start = _picks(cells, chosen)
    error = fixed + weighted_gram(vectors[start.indices], start.weights) - np.eye(len(fixed))
    for _ in range(sweeps):
        for number, cell in enumerate(cells):
            terms = vectors[cell.indices] * np.sqrt(cell.weights)[:, None]
            held = chosen[number]
            error -= np.outer(terms[held], terms[held])
            sizes = squared_norms(terms) ** 2
            harm = 2 * np.einsum("ij,ij->i", terms @ error, terms) + sizes
            harm[cell.prices > cell.prices[held] + max(spare, 0)] = np.inf
            chosen[number] = best = int(np.argmax(harm <= harm.min() + _TIE * sizes.min()))
            spare -= cell.prices[best] - cell.prices[held]
            error += np.outer(terms[best], terms[best])
    return _picks(cells, chosen)


def _picks(cells: list[_Cell], chosen: list[int]) -> Picks:
    indices = [cell.indices[pick] for cell, pick in zip(cells, chosen, strict=True)]
    weights = [cell.weights[pick] for cell, pick in zip(cells, chosen, strict=True)]
    return Picks(np.array(indices), np.array(weights), len(cells))


def _first_affordable(cells: list[_Cell], money: float) -> list[int]:
    """Each cell's first draw, or where those cost too much together, later and cheaper ones."""
    chosen = [0] * len(cells)
    over = sum(cell.prices[0] for cell in cells) - money
    for later in range(1, CANDIDATES_PER_CELL):
        for number, cell in enumerate(cells):
            if over <= 0:
                return chosen
            if later < len(cell.prices) and cell.prices[later] < cell.prices[chosen[number]]:
                over -= cell.prices[chosen[number]] - cell.prices[later]
                chosen[number] = later
    return chosen
