"""Choose rows whose least-squares fit, with equal weights, is like that of the whole stream.

A fit to a few rows errs through the labels' noise, which extreme rows reduce, and through their
curvature, which misleads it unless the rows are spread as the stream is. The labels are unknown,
so random waves over the features stand in for the curvature. Their fit to all rows is known, and a
row's *gain* is how far it would bring down the expected excess error from both causes.
"""

from math import asinh, exp, floor, inf, isfinite, log, sqrt

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._online.kernels.compiling import helper, summing_helper
from fewlabels._online.kernels.querying.leverage import LeverageArrays
from fewlabels._online.kernels.querying.triangular import (
    back_substitute,
    rotate_in,
    whiten,
)
from fewlabels._online.kernels.vectors import add_multiple, inner

N_WAVES = 64

# EARLIER counts the model's labels from before. RESIDUAL sums the waves' squared residuals.
N_STATE = 5
IS_ON, EARLIER, N_CHOSEN, RESIDUAL, USUAL_SIZE = range(N_STATE)

# The factors, and the waves' fits, are of every row and of the chosen ones.
STREAM, CHOSEN = range(2)

# Vectors with an entry for each place, or each wave. The first two are state.
N_VECTORS = 11
MEANS, SPREADS, ROW, ROUNDING, WHITE, PULL, BACK, WAVES, ERRORS, LAG, SPARE = range(N_VECTORS)

# The state, the factors, the fits, the vectors, and each place's frequencies and then the phases.
BalanceArrays = tuple[FloatArray, FloatArray, FloatArray, FloatArray, FloatArray]

# Equal weights leave a small bias. After this many labels a feature, 1 / P does as well, with none.
_LABELS_A_FEATURE = 100

# The share of a residual's variance that is taken for noise, and the waves' turns in a deviation.
_NOISE, _FREQUENCY = 0.45, 0.24

# Row t also counts as this many chosen rows, over t, so that no direction is wholly unknown.
_PRIOR = 0.03

# The odds of a query grow as this power of the size, the root of the gain. The usual size is the
# mean over the rows of the last few queries, and each label spent ahead lowers the odds.
_SHARPNESS, _MEMORY, _FEEDBACK, _HASTE = 8.0, 5.0, 0.5, 20.0


@summing_helper
def _draw_waves(balance: BalanceArrays, n: int, n_rows: float) -> None:
    """The standardisation moves as rows come, which only adds a little noise to the waves."""
    vectors, frequencies = balance[3], balance[4]
    row, means, spreads = vectors[ROW], vectors[MEANS], vectors[SPREADS]
    waves, n_varying = vectors[WAVES, :N_WAVES], 0
    waves[:] = 0.0
    for j in range(n):
        means[j] += (row[j] - means[j]) / n_rows
        spreads[j] += (abs(row[j] - means[j]) - spreads[j]) / n_rows
        if spreads[j] > 0:
            # A normal variable's mean absolute deviation is 0.8 of its standard deviation.
            add_multiple(waves, asinh(0.8 * (row[j] - means[j]) / spreads[j]), frequencies[j])
            n_varying += 1
    turns = _FREQUENCY / sqrt(max(n_varying, 1))
    for k in range(N_WAVES):
        # Two parabolas are as good as a sine, and far quicker.
        phase = waves[k] * turns + frequencies[-1, k]
        phase -= floor(phase) + 0.5
        waves[k] = phase * (1 - 2 * abs(phase))


@summing_helper
def _add_row(balance: BalanceArrays, part: int, n: int, weight: float) -> None:
    _, factors, fits, vectors, _ = balance
    row, labels = vectors[SPARE, :n], vectors[ERRORS, :N_WAVES]
    row[:], labels[:] = 0.0, 0.0
    add_multiple(row, sqrt(weight), vectors[ROW])
    add_multiple(labels, sqrt(weight), vectors[WAVES])
    rotate_in(factors[part], row, vectors[ROUNDING], fits[part], labels)


@summing_helper
def _gain(balance: BalanceArrays, n: int, curvature: float) -> float:
    """With G and A the Gram matrices of the chosen rows and of all, the fit moves along G^-1 x."""
    _, factors, fits, vectors, _ = balance
    stream, chosen = factors[STREAM], factors[CHOSEN]
    white, pull, back = vectors[WHITE, :n], vectors[PULL, :n], vectors[BACK, :n]
    errors, lag = vectors[ERRORS, :N_WAVES], vectors[LAG, :N_WAVES]
    white[:], back[:], errors[:], lag[:] = 0.0, 0.0, 0.0, 0.0
    add_multiple(white, 1.0, vectors[ROW])
    whiten(chosen, white)
    back_substitute(chosen, white, pull)
    for j in range(n):
        pull[j] = inner(pull[j:], stream[j, j:])
        add_multiple(back[j:], pull[j], stream[j, j:])
    whiten(chosen, back)
    # ``errors`` are the chosen rows' fits' on this row, and ``lag`` is how far those fits trail
    # the stream's along the move.
    add_multiple(errors, 1.0, vectors[WAVES])
    for j in range(n):
        add_multiple(errors, -white[j], fits[CHOSEN, j])
        add_multiple(lag, pull[j], fits[STREAM, j])
        add_multiple(lag, -back[j], fits[CHOSEN, j])
    step, reach = 1 / (1 + inner(white, white)), inner(pull, pull)
    closer = 2 * inner(lag, errors) - step * reach * inner(errors, errors)
    return step * (_NOISE * reach + curvature * closer)


@helper
def take_row(where: IntArray, x: FloatArray, state: LeverageArrays, balance: BalanceArrays) -> bool:
    """Lay out a row whose leverage has been taken. False: it has a feature with no place."""
    (places, _, factor), vectors = state, balance[3]
    vectors[ROW] = 0.0
    for j in range(factor.shape[1]):
        vectors[ROUNDING, j] = 0.0 if factor[j, j] else inf
    for i in range(len(x)):
        if not places[where[i]]:
            return False
        vectors[ROW, places[where[i]] - 1] = x[i]
    return True


@summing_helper
def balanced_chance(
    balance: BalanceArrays, n: int, n_rows: float, rate: float, ahead: float
) -> float:
    """Add the row that was taken, the last of ``n_rows``, to the stream, and return its chance."""
    state, factors, _, vectors, _ = balance
    _draw_waves(balance, n, n_rows)
    _add_row(balance, STREAM, n, 1.0)
    state[RESIDUAL] += inner(vectors[ERRORS, :N_WAVES], vectors[ERRORS])
    _add_row(balance, CHOSEN, n, _PRIOR / n_rows)
    freedom = n_rows
    for j in range(n):
        freedom -= factors[STREAM, j, j] != 0
    curvature = (1 - _NOISE) * freedom / state[RESIDUAL] if state[RESIDUAL] > 1e-12 else 0.0
    gain = _gain(balance, n, curvature) / n_rows
    # Gains fall as the square of the number chosen.
    size = sqrt(gain) * (state[N_CHOSEN] + 1) if gain > 0 and isfinite(gain) else 0.0
    usual = state[USUAL_SIZE]
    usual += ((min(size, 10 * usual) if usual else size) - usual) / min(n_rows, _MEMORY / rate)
    state[USUAL_SIZE] = usual
    if not size:
        return 0.0
    # About the share ``rate`` of sizes exceed this bar.
    bar = -0.65 * log(rate) * usual
    # The first rows are all alike in gain, and a small budget cannot wait long for better ones.
    feedback = _FEEDBACK + (ahead < 0) * _HASTE / (1 + rate * n_rows)
    return 1 / (1 + exp(min(_SHARPNESS * log(bar / size) + feedback * ahead, 700.0)))


@helper
def choose_row(balance: BalanceArrays, n: int) -> None:
    _add_row(balance, CHOSEN, n, 1.0)
    balance[0][N_CHOSEN] += 1


@helper
def has_enough(balance: BalanceArrays, n: int) -> bool:
    return balance[0][EARLIER] + balance[0][N_CHOSEN] >= _LABELS_A_FEATURE * n
