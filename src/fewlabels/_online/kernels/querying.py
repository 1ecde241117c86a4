"""Each row's chance of being asked for, held to a label rate by feedback."""

from math import exp, inf, log1p, sqrt

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._online.kernels import layout as at
from fewlabels._online.kernels.compiling import helper, kernel
from fewlabels._online.kernels.iwal import query_probability, step_per_importance
from fewlabels._online.kernels.losses import LOGISTIC, flipping_step
from fewlabels._online.kernels.sparse_sgd import gather, score_of

# The ``controller`` state. SPENT sums the probabilities, and START is log c before any feedback.
N_CONTROLLER = 7
LABEL_RATE, ROWS_BEFORE, ROWS, SPENT, START, N_EXACT, LEVERAGES = range(N_CONTROLLER)

# The controller, and for ``leverage`` the features' places, their squared norms and the factor.
StrategyArrays = tuple[FloatArray, IntArray, FloatArray, FloatArray]

_GAIN = 0.1
_FLOOR = 0.1

# Spending may run ahead by 10 labels and a tenth of the budget, up to 200.
_AHEAD, _AHEAD_SHARE, _MOST_AHEAD = 10.0, 0.1, 200.0

# What is left of a column after the others, below this share of its size, is rounding.
_ROUNDING = 1e-9


@helper
def leverage(where: IntArray, x: FloatArray, strategy: StrategyArrays) -> float:
    """Add a row to A, the sum of x x' so far, and return x' A^-1 x.

    The first features to come get ``places`` (from 1) in A's triangular factor, and later ones
    count by A's diagonal. Rotating the row into the factor needs no ridge, whose size would
    depend on the units, and the product of the squared cosines is 1 - leverage.
    """
    controller, places, norms, factor = strategy
    rest, sizes = factor[-1], factor[-2]
    rest[:] = 0.0
    diagonal = 0.0
    for i in range(len(x) - 1, -1, -1):
        feature = where[i]
        norms[feature] += x[i] * x[i]
        if not places[feature] and controller[N_EXACT] < len(rest):
            controller[N_EXACT] += 1
            places[feature] = int(controller[N_EXACT])
        if places[feature]:
            rest[places[feature] - 1], sizes[places[feature] - 1] = x[i], norms[feature]
        else:
            diagonal += x[i] * x[i] / norms[feature]
    n_exact, unexplained = int(controller[N_EXACT]), 1.0
    for j in range(n_exact):
        if rest[j] * rest[j] > _ROUNDING**2 * sizes[j] * (factor[j, j] == 0):
            length = sqrt(factor[j, j] * factor[j, j] + rest[j] * rest[j])
            cosine, sine = factor[j, j] / length, rest[j] / length
            unexplained *= cosine * cosine
            upper, lower = factor[j, j:n_exact], rest[j:n_exact]
            for m in range(len(upper)):
                above, below = upper[m], lower[m]
                upper[m], lower[m] = cosine * above + sine * below, cosine * below - sine * above
    return 1 - unexplained / (1 + diagonal)


@kernel
def ask_rows(
    model: at.ModelArrays,
    rows: at.RowArrays,
    strategy: StrategyArrays,
    uniforms: FloatArray,
    scores: FloatArray,
    probabilities: FloatArray,
    first_row: int,
    stops: bool,
) -> int:
    """Fill in scores and probabilities, and return the next row to do.

    A row is asked for if its uniform number is below its probability. With ``stops`` this
    returns after the first such row, so that its label can be learned before the next.
    """
    slots, totals, settings = model
    _, _, _, offsets, where, scratch = rows
    controller = strategy[0]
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
        if loss < LOGISTIC:
            # Leverage falls as 1 / rows. Against its own average, c can start at 1.
            size = (controller[ROWS] + 1) * leverage(used, x, strategy)
            controller[LEVERAGES] += log1p(size)
            chance = c * rate * size / exp(controller[LEVERAGES] / (controller[ROWS] + 1))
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

        # A model that has had no labels is unsure of every row, whatever c is.
        is_overdrawn = ahead > _AHEAD + min(_AHEAD_SHARE * rate * controller[ROWS], _MOST_AHEAD)
        chance = chance if chance > _FLOOR * rate else _FLOOR * rate
        chance = 1.0 if rate == 1 else min(chance, rate if is_overdrawn else 1.0)
        probabilities[row] = chance
        controller[SPENT] += chance
        controller[ROWS] += 1
        if stops and uniforms[row] < chance:
            return row + 1
    return len(uniforms)
