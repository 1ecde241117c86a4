"""Query a stream's rows at a label rate, by importance-weighted active learning."""

from __future__ import annotations

import math
from dataclasses import dataclass
from math import exp, inf, log1p, sqrt
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._core.errors import InputError
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._importance_updates import layout as at
from fewlabels._importance_updates.balance import (
    IS_ON,
    Balance,
    BalanceArrays,
    LeverageArrays,
    balanced_chance,
    choose_row,
    give_places,
    has_enough,
    leverage,
    take_row,
)
from fewlabels._importance_updates.compiling import helper, kernel
from fewlabels._importance_updates.inputs import Rows, WritableState
from fewlabels._importance_updates.learner import Learner
from fewlabels._importance_updates.least_squares import EXACT_FEATURES
from fewlabels._importance_updates.losses import LOGISTIC, flipping_step, loss_slope
from fewlabels._importance_updates.sgd import gather, score_of

# The ``controller`` state. SPENT sums the probabilities, and START is log c before any feedback.
N_CONTROLLER = 7
LABEL_RATE, ROWS_BEFORE, ROWS, SPENT, START, N_EXACT, LEVERAGES = range(N_CONTROLLER)

StrategyArrays = tuple[FloatArray, LeverageArrays, BalanceArrays]

# The rows of ``shares``: a row's chance, and what its importance is divided by if it is weighted.
PROBABILITY, DIVISOR = range(2)

_GAIN = 0.1
_FLOOR = 0.1

# Spending may run ahead or behind by 10 labels and a tenth of the budget, up to 200.
_AHEAD, _AHEAD_SHARE, _MOST_AHEAD = 10.0, 0.1, 200.0

_FIRST_C0 = 1e-4

# The sums behind the error estimate. Weights are importance / probability.
N_SUMS = 6
QUERIES, LABELS, MASS, ASKED_WEIGHT, TOLD_WEIGHT, TOLD_ERROR = range(N_SUMS)


@kernel
def ask_rows(
    model: at.ModelArrays,
    rows: at.RowArrays,
    strategy: StrategyArrays,
    uniforms: FloatArray,
    scores: FloatArray,
    shares: FloatArray,
    first_row: int,
    stops: bool,
) -> int:
    """Fill in scores and shares, and return the next row to do.

    A row is asked for if its uniform number is below its probability. With ``stops`` this
    returns after the first such row, so that its label can be learned before the next.
    """
    slots, totals, settings = model
    _, _, _, offsets, where, scratch = rows
    controller, state, balance = strategy
    loss, rate = int(settings[at.LOSS_CODE]), controller[LABEL_RATE]
    for row in range(first_row, len(uniforms)):
        count = gather(model, rows, row)
        used, x = where[:count], scratch[0, :count]
        best, second = 0, min(1, len(slots) - 1)
        for k in range(len(slots)):
            score = offsets[row] + score_of(slots[k], totals[k, at.CLOCK], settings, used, x)
            scores[row, k] = score
            if score > scores[row, best]:
                best, second = k, best
            elif k and score > scores[row, second]:
                second = k

        ahead = controller[SPENT] - rate * controller[ROWS]
        c = exp(min(controller[START] - _GAIN * ahead, 600.0))
        k_rows = controller[ROWS_BEFORE] + controller[ROWS]
        is_balancing, n_exact = False, 0
        if loss < LOGISTIC:
            controller[N_EXACT] = n_exact = give_places(used, state, int(controller[N_EXACT]))
            # Leverage falls as 1 / rows. Against its own average, c can start at 1.
            size = (controller[ROWS] + 1) * leverage(used, x, state, n_exact)
            controller[LEVERAGES] += log1p(size)
            chance = c * rate * size / exp(controller[LEVERAGES] / (controller[ROWS] + 1))
            if balance[0][IS_ON]:
                is_balancing = take_row(used, x, state, balance)
                is_balancing &= not (n_exact and has_enough(balance, n_exact))
                balance[0][IS_ON] = is_balancing
            if is_balancing:
                chance = balanced_chance(balance, n_exact, controller[ROWS] + 1, rate, ahead)
        elif k_rows == 0:
            chance = 1.0
        else:
            # Two classes have opposite scores, so half the lead is their margin too.
            lead = scores[row, best] - scores[row, second]
            margin = abs(scores[row, 0]) if len(slots) == 1 else lead / 2
            speed = step_per_importance(model, best, used, x, margin)
            if second != best:
                speed = (speed + step_per_importance(model, second, used, x, margin)) / 2
            flip = flipping_step(loss, margin) / speed if speed > 0 else inf
            chance = query_probability(flip / k_rows, k_rows, c, 1.0, 1.0)

        slack = _AHEAD + min(_AHEAD_SHARE * rate * controller[ROWS], _MOST_AHEAD)
        # Along a trend, a long stretch of rows may have no gain at all.
        least = 2 * rate if is_balancing and ahead < -slack else _FLOOR * rate
        chance = chance if chance > least else least
        # A model that has had no labels is unsure of every row, whatever c is.
        chance = 1.0 if rate == 1 else min(chance, rate if ahead > slack else 1.0)
        shares[PROBABILITY, row], shares[DIVISOR, row] = chance, rate if is_balancing else chance
        controller[SPENT] += chance
        controller[ROWS] += 1
        if is_balancing and uniforms[row] < chance:
            choose_row(balance, n_exact)
        if stops and uniforms[row] < chance:
            return row + 1
    return len(uniforms)


@helper
def query_probability(gap: float, k: float, c0: float, c1: float, c2: float) -> float:
    """The probability of Beygelzimer, Hsu, Langford and Zhang (2010), after k rows.

    ``gap`` is the extra average error of the best model that disagrees on this row.
    """
    epsilon = c0 * log1p(k) / k
    if gap <= sqrt(epsilon) + epsilon:
        return 1.0
    a = gap + (c1 - 1) * sqrt(epsilon) + (c2 - 1) * epsilon
    root = (c1 + sqrt(c1 * c1 + 4 * c2 * a)) / (2 * a) if a < 1e300 else 0.0
    return epsilon * root * root


@helper
def step_per_importance(
    model: at.ModelArrays, output: int, where: IntArray, x: FloatArray, margin: float
) -> float:
    """The step a for each unit of importance, were the row to bear the other label."""
    slots, totals, settings = model[0][output], model[1][output], model[2]
    q = 0.0
    if not settings[at.IS_ADAPTIVE]:
        for value in x:
            q += value * value
        return settings[at.RATE] * exp(-settings[at.DECAY] * log1p(totals[at.IMPORTANCE])) * q
    slope, norm = loss_slope(int(settings[at.LOSS_CODE]), margin, -1.0, 0.0), 0.0
    for i in range(len(x)):
        scale = max(slots[where[i], at.SCALE], abs(x[i]))
        unit, ratio = x[i] / scale, slots[where[i], at.SCALE] / scale
        squares = slots[where[i], at.SQUARES] * ratio * ratio + (slope * unit) * (slope * unit)
        q += unit * unit / sqrt(squares) if squares > 0 else 0.0
        norm += unit * unit
    if q == 0:
        return 0.0
    return settings[at.RATE] * sqrt((totals[at.IMPORTANCE] + 1) / (totals[at.NORMS] + norm)) * q


def checked_rate(rate: Any) -> float:
    if not isinstance(rate, Real) or not 1e-9 <= float(rate) <= 1:
        raise InputError(
            f"A label rate of {rate!r} cannot be used. Give the share of rows to label, above 0 "
            "and up to 1, such as 0.1 for one in ten."
        )
    return float(rate)


class Draws(NamedTuple):
    """Some rows' scores, their chances, what weighting divides them by, and which were drawn."""

    scores: FloatArray
    probabilities: FloatArray
    divisors: FloatArray
    drawn: BoolArray


@dataclass(eq=False)
class QueryStrategy(WritableState):
    """The state of the rule that asks for labels. Draws are keyed by a row's place."""

    seed: int
    controller: FloatArray
    places: np.ndarray
    norms: FloatArray
    factor: FloatArray
    sums: FloatArray
    balance: Balance

    @classmethod
    def start(cls, learner: Learner, rate: float, seed: int, may_balance: bool) -> QueryStrategy:
        """Balancing serves least squares, and cannot be had with importances of 1 / P."""
        has_classes = learner.settings.has_classes
        controller = np.zeros(N_CONTROLLER)
        controller[LABEL_RATE] = rate
        controller[ROWS_BEFORE] = learner.tally[at.ROWS]
        controller[START] = math.log(_FIRST_C0) if has_classes else 0.0
        width = 0 if has_classes else learner.n_features + 1
        exact = min(width, EXACT_FEATURES)
        # Two more rows give the kernel room to work in.
        factor = np.zeros((exact + 2, exact))
        places = np.zeros(width, np.int64)
        window = learner.window
        balance = Balance(0, seed)
        if may_balance and rate < 1 and window and window.is_open:
            balance = Balance(exact, seed, window.n_labels)
        return cls(seed, controller, places, np.zeros(width), factor, np.zeros(N_SUMS), balance)

    @property
    def rate(self) -> float:
        return float(self.controller[LABEL_RATE])

    @property
    def n_rows(self) -> int:
        return int(self.controller[ROWS])

    @property
    def n_exact(self) -> int:
        return int(self.controller[N_EXACT])

    @property
    def error(self) -> float:
        """Horvitz and Thompson's estimate. Labels still out count as those that came did."""
        mass, asked, told, error = self.sums[MASS:].tolist()
        return error / mass * (asked / told) if told else math.nan

    def uniforms(self, count: int, stream: Stream = Stream.ACCEPT) -> FloatArray:
        return row_uniforms(self.seed, stream, self.n_rows + np.arange(count))

    def ask(self, learner: Learner, rows: Rows) -> Draws:
        """Go through the rows with the model as it is."""
        uniforms = self.uniforms(len(rows))
        scores, shares = np.empty((len(rows), len(learner.slots))), np.empty((2, len(rows)))
        given = learner.arrays(), rows.arrays(), self.arrays()
        ask_rows(*given, uniforms, scores, shares, 0, False)
        probabilities, divisors = shares
        return Draws(scores, probabilities, divisors, uniforms < probabilities)

    def arrays(self) -> StrategyArrays:
        return self.controller, (self.places, self.norms, self.factor), self.balance.arrays()

    def record_queries(self, mass: float, weights: FloatArray) -> None:
        self.sums[[QUERIES, MASS, ASKED_WEIGHT]] += len(weights), mass, weights.sum()

    def record_labels(self, weights: FloatArray, errors: FloatArray) -> None:
        added = len(weights), float(weights.sum()), float(weights @ errors)
        self.sums[[LABELS, TOLD_WEIGHT, TOLD_ERROR]] += added


def learns_weighted(learner: Learner, weighted: bool | None) -> bool:
    """Classes learn better unweighted. Amounts need weights, to aim at the whole stream."""
    return not learner.settings.has_classes if weighted is None else weighted
