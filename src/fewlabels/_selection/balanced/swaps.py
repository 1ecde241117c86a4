"""Choose one candidate from each cell, and its weight, so that together they mirror the pool."""

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._selection.balanced.risk import Risk
from fewlabels._selection.picks import Picks

# Sweeps after the third gain a few percent, and are made while the candidates are this few.
_SWEEPS, _MORE_SWEEPS, _FEW_VALUES = 3, 6, 200_000

# A weight may move by this factor from its cell's own, either way.
_LEEWAY = 1.6

# Candidates this close in merit are tied, and the one drawn first wins whatever the rounding.
_TIE = 1e-5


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
