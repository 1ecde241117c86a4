"""Query a stream's rows by online leverage, so that their fit is like that of all.

A fit to a few rows errs through the labels' noise, which extreme rows reduce, and through their
curvature, which misleads it unless the rows are spread as the stream is. The labels are unknown,
so random waves over the features stand in for the curvature. Their fit to all rows is known, and a
row's *gain* is how far it would bring down the expected excess error from both causes.

They need no ridge, whose size would depend on the units. A column that the earlier ones explain
has a row of zeros.
"""

from __future__ import annotations

from math import asinh, exp, floor, inf, isfinite, log, sqrt
from typing import Any

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._importance_updates.compiling import helper, summing_helper
from fewlabels._importance_updates.inputs import WritableState
from fewlabels._importance_updates.sgd import add_multiple, inner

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

# Each feature's place in the factor (from 1, or 0 for none), its squared norm, and the factor,
# whose last two rows are workspace.
LeverageArrays = tuple[IntArray, FloatArray, FloatArray]

# What is left of a column after the others, below this share of its size, is rounding.
_ROUNDING = 1e-9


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
    """How much choosing a row would bring the chosen rows' fit nearer to that of all.

    With G and A the Gram matrices of the chosen rows and of all, the fit moves along G^-1 x.
    """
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


class Balance(WritableState):
    """The state of balanced querying, for ``n_places`` features. With none, it is off for good."""

    def __init__(self, n_places: int, seed: int, earlier_labels: float = 0.0) -> None:
        self.state = np.zeros(N_STATE)
        self.state[[IS_ON, EARLIER]] = n_places > 0, earlier_labels
        self.factors = np.zeros((2, n_places, n_places))
        self.fits = np.zeros((2, n_places, N_WAVES))
        self.vectors = np.zeros((N_VECTORS, max(n_places, N_WAVES)))
        uniforms = row_uniforms(seed, Stream.WAVE, np.arange((n_places + 1) * N_WAVES))
        # The phases come first among the draws, so that the room changes no wave.
        phases, slopes = np.split(uniforms.reshape(-1, N_WAVES), [1])
        self.frequencies = np.vstack([(slopes - 0.5) * 12**0.5, phases])

    @property
    def is_on(self) -> bool:
        return bool(self.state[IS_ON])

    def end(self) -> None:
        self.state[IS_ON] = 0

    def arrays(self) -> Any:
        return self.state, self.factors, self.fits, self.vectors, self.frequencies

    def parts(self, n_places: int) -> dict[str, np.ndarray]:
        """Views of all that must be stored, when so many places are in use."""
        return {
            "state": self.state,
            "factors": self.factors[:, :n_places, :n_places],
            "fits": self.fits[:, :n_places],
            "vectors": self.vectors[:2, :n_places],
        }


@helper
def _turn(upper: FloatArray, lower: FloatArray, cosine: float, sine: float) -> None:
    for m in range(len(lower)):
        above, below = upper[m], lower[m]
        upper[m], lower[m] = cosine * above + sine * below, cosine * below - sine * above


@summing_helper
def rotate_in(
    factor: FloatArray, row: FloatArray, rounding: FloatArray, fits: FloatArray, labels: FloatArray
) -> float:
    """Add a row and any labels, which is left with their residuals. Return 1 - leverage.

    A column opens once the square of what is left of it exceeds its ``rounding``. The labels'
    least-squares weights are R^-1 ``fits``.
    """
    unexplained = 1.0
    for j in range(len(row)):
        if row[j] * row[j] > (0.0 if factor[j, j] else rounding[j]):
            length = sqrt(factor[j, j] * factor[j, j] + row[j] * row[j])
            cosine, sine = factor[j, j] / length, row[j] / length
            unexplained *= cosine * cosine
            _turn(factor[j, j:], row[j:], cosine, sine)
            _turn(fits[j], labels, cosine, sine)
    return unexplained


@summing_helper
def whiten(factor: FloatArray, vector: FloatArray) -> None:
    """Multiply by the inverse of R'."""
    for j in range(len(vector)):
        vector[j] = vector[j] / factor[j, j] if factor[j, j] else 0.0
        add_multiple(vector[j + 1 :], -vector[j], factor[j, j + 1 :])


@helper
def back_substitute(factor: FloatArray, vector: FloatArray, solution: FloatArray) -> None:
    """Solve R ``solution`` = ``vector``."""
    for j in range(len(vector) - 1, -1, -1):
        rest = vector[j] - inner(solution[j + 1 :], factor[j, j + 1 :])
        solution[j] = rest / factor[j, j] if factor[j, j] else 0.0


@helper
def give_places(where: IntArray, state: LeverageArrays, n_exact: int) -> int:
    """Give new features a place while there is room, and return how many have one."""
    places, _, factor = state
    for i in range(len(where) - 1, -1, -1):
        if not places[where[i]] and n_exact < factor.shape[1]:
            n_exact += 1
            places[where[i]] = n_exact
    return n_exact


@helper
def leverage(where: IntArray, x: FloatArray, state: LeverageArrays, n_exact: int) -> float:
    """Add a row to A, the sum of x x' so far, and return x' A^-1 x.

    Features without a place count by A's diagonal.
    """
    places, norms, factor = state
    row, rounding = factor[-1, :n_exact], factor[-2]
    row[:] = 0.0
    diagonal = 0.0
    for i in range(len(x) - 1, -1, -1):
        feature, place = where[i], places[where[i]]
        norms[feature] += x[i] * x[i]
        if place:
            row[place - 1], rounding[place - 1] = x[i], _ROUNDING**2 * norms[feature]
        else:
            diagonal += x[i] * x[i] / norms[feature]
    return 1 - rotate_in(factor, row, rounding, factor, row[:0]) / (1 + diagonal)
