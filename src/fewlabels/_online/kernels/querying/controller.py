"""Each row's chance of being asked for, held to a label rate by feedback."""

from math import exp, inf, log1p

from fewlabels._core.arrays import FloatArray
from fewlabels._online.kernels import layout as at
from fewlabels._online.kernels.compiling import kernel
from fewlabels._online.kernels.losses import LOGISTIC, flipping_step
from fewlabels._online.kernels.querying.balance import (
    IS_ON,
    BalanceArrays,
    balanced_chance,
    choose_row,
    has_enough,
    take_row,
)
from fewlabels._online.kernels.querying.iwal import query_probability, step_per_importance
from fewlabels._online.kernels.querying.leverage import LeverageArrays, give_places, leverage
from fewlabels._online.kernels.sparse_sgd import gather, score_of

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
