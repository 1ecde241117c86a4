"""Each row's chance of being asked for, steered to a label rate."""

from math import exp, inf, log1p, sqrt

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._online.kernels import layout as at
from fewlabels._online.kernels.compiling import helper, kernel
from fewlabels._online.kernels.learning import gather, score_of
from fewlabels._online.kernels.losses import LOGISTIC, flipping_step, loss_slope

# The ``steering`` state. SPENT sums the probabilities, and START is log c before any steering.
N_STEERING = 7
LABEL_RATE, ROWS_BEFORE, ROWS, SPENT, START, N_EXACT, LEVERAGES = range(N_STEERING)

_GAIN = 0.1
_FLOOR = 0.1

# Spending may run ahead by 10 labels and a tenth of the budget, up to 200.
_AHEAD, _AHEAD_SHARE, _MOST_AHEAD = 10.0, 0.1, 200.0

# What is left of a column after the others, below this share of its size, is rounding.
_ROUNDING = 1e-9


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
def pull(
    slots: FloatArray,
    totals: FloatArray,
    settings: FloatArray,
    where: IntArray,
    x: FloatArray,
    margin: float,
) -> float:
    """The step a for each unit of importance, were the row to bear the other label."""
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


@helper
def leverage(
    where: IntArray,
    x: FloatArray,
    steering: FloatArray,
    places: IntArray,
    norms: FloatArray,
    factor: FloatArray,
) -> float:
    """Add a row to A, the sum of x x' so far, and return x' A^-1 x.

    The first features to come get ``places`` (from 1) in A's triangular factor, and later ones
    count by A's diagonal. Rotating the row into the factor needs no ridge, whose size would
    depend on the units, and the product of the squared cosines is 1 - leverage.
    """
    rest, sizes = factor[-1], factor[-2]
    rest[:] = 0.0
    diagonal = 0.0
    for i in range(len(x) - 1, -1, -1):
        feature = where[i]
        norms[feature] += x[i] * x[i]
        if not places[feature] and steering[N_EXACT] < len(rest):
            steering[N_EXACT] += 1
            places[feature] = int(steering[N_EXACT])
        if places[feature]:
            rest[places[feature] - 1], sizes[places[feature] - 1] = x[i], norms[feature]
        else:
            diagonal += x[i] * x[i] / norms[feature]
    n_exact, unexplained = int(steering[N_EXACT]), 1.0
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
    slots: FloatArray,
    totals: FloatArray,
    settings: FloatArray,
    starts: IntArray,
    features: IntArray,
    values: FloatArray,
    offsets: FloatArray,
    steering: FloatArray,
    places: IntArray,
    norms: FloatArray,
    factor: FloatArray,
    uniforms: FloatArray,
    scores: FloatArray,
    probabilities: FloatArray,
    where: IntArray,
    scratch: FloatArray,
    first_row: int,
    stops: bool,
) -> int:
    """Fill in scores and probabilities, and return the next row to do.

    A row is asked for if its uniform number is below its probability. With ``stops`` this
    returns after the first such row, so that its label can be learned before the next.
    """
    loss, rate = int(settings[at.LOSS_CODE]), steering[LABEL_RATE]
    for row in range(first_row, len(uniforms)):
        count = gather(starts, features, values, row, slots, settings, where, scratch[0])
        used, x = where[:count], scratch[0, :count]
        best, second = 0, min(1, len(slots) - 1)
        for k in range(len(slots)):
            score = offsets[row] + score_of(slots[k], totals[k, at.CLOCK], settings, used, x)
            scores[row, k] = score
            if score > scores[row, best]:
                best, second = k, best
            elif k and score > scores[row, second]:
                second = k

        ahead = steering[SPENT] - rate * steering[ROWS]
        c = exp(min(steering[START] - _GAIN * ahead, 600.0))
        k_rows = steering[ROWS_BEFORE] + steering[ROWS]
        if loss < LOGISTIC:
            # Leverage falls as 1 / rows. Against its own average, c can start at 1.
            size = (steering[ROWS] + 1) * leverage(used, x, steering, places, norms, factor)
            steering[LEVERAGES] += log1p(size)
            chance = c * rate * size / exp(steering[LEVERAGES] / (steering[ROWS] + 1))
        elif k_rows == 0:
            chance = 1.0
        else:
            # Two classes have opposite scores, so half the lead is their margin too.
            lead = scores[row, best] - scores[row, second]
            margin = abs(scores[row, 0]) if len(slots) == 1 else lead / 2
            speed = pull(slots[best], totals[best], settings, used, x, margin)
            if second != best:
                speed = (speed + pull(slots[second], totals[second], settings, used, x, margin)) / 2
            flip = flipping_step(loss, margin) / speed if speed > 0 else inf
            chance = query_probability(flip / k_rows, k_rows, c, 1.0, 1.0)

        # A model that has had no labels is unsure of every row, whatever c is.
        is_overdrawn = ahead > _AHEAD + min(_AHEAD_SHARE * rate * steering[ROWS], _MOST_AHEAD)
        chance = chance if chance > _FLOOR * rate else _FLOOR * rate
        chance = 1.0 if rate == 1 else min(chance, rate if is_overdrawn else 1.0)
        probabilities[row] = chance
        steering[SPENT] += chance
        steering[ROWS] += 1
        if stops and uniforms[row] < chance:
            return row + 1
    return len(uniforms)
