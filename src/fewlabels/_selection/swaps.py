"""Choose one candidate from each cell, so that together they mirror the pool."""

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.linalg import squared_norms, weighted_gram
from fewlabels._selection.picks import Picks

# Candidates this close in merit are tied, and the one drawn first wins whatever the rounding.
_TIE = 1e-5

# Cells are scored against the error in one product, and then corrected for each swap.
_CELLS_AT_ONCE = 16


@dataclass(frozen=True, eq=False)
class Candidates:
    """A row for each cell: its candidates in the order drawn, and the weight each would get."""

    indices: IntArray
    weights: FloatArray
    prices: FloatArray


def balance(
    vectors: FloatArray, cells: Candidates, fixed: FloatArray, money: float, sweeps: int
) -> Picks:
    """Lower |fixed + sum of u vv' - I|^2 one cell at a time, never spending over ``money``."""
    every, chosen = np.arange(len(cells.prices)), _first_affordable(cells.prices, money)
    spare = money - cells.prices[every, chosen].sum()
    error = weighted_gram(vectors[cells.indices[every, chosen]], cells.weights[every, chosen])
    error += fixed - np.eye(len(fixed))
    for _ in range(sweeps):
        for first in range(0, len(every), _CELLS_AT_ONCE):
            some = slice(first, first + _CELLS_AT_ONCE)
            terms = vectors[cells.indices[some]] * np.sqrt(cells.weights[some])[..., None]
            spare = _swap(terms, cells.prices[some], chosen[some], error, spare)
    return Picks(cells.indices[every, chosen], cells.weights[every, chosen], len(every))


def _swap(
    terms: FloatArray, prices: FloatArray, chosen: IntArray, error: FloatArray, spare: float
) -> float:
    """Visit some cells in turn, updating ``chosen`` and ``error``. Returns the money left."""
    every, flat = np.arange(len(terms)), terms.reshape(-1, terms.shape[2])
    before = terms[every, chosen]
    # Half of what a term t adds to the squared error E, once its cell's held term h is out:
    # t'Et - (t.h)^2 + |t|^4 / 2.
    halves = squared_norms(flat).reshape(prices.shape) ** 2 / 2
    harms = np.einsum("ij,ij->i", flat @ error, flat).reshape(prices.shape) + halves
    harms -= (terms @ before[..., None])[..., 0] ** 2
    ties, is_priced = (_TIE * halves.min(axis=1)).tolist(), np.ptp(prices) > 0
    for cell, held in enumerate(chosen.tolist()):
        harm = harms[cell]
        if is_priced:
            harm[prices[cell] > prices[cell, held] + max(spare, 0)] = np.inf
        best = (harm <= harm[harm.argmin()] + ties[cell]).argmax()
        if best != held:
            chosen[cell] = best
            spare -= prices[cell, best] - prices[cell, held]
            harms += ((flat @ terms[cell, best]) ** 2 - (flat @ terms[cell, held]) ** 2).reshape(
                prices.shape
            )
    after = terms[every, chosen]
    error += np.vstack([after, -before]).T @ np.vstack([after, before])
    return spare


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
