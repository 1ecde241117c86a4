"""Whether the recent rows follow another rule than the old: Chow's test, made safe for outliers.

The one test follows drift, and undoes a wild cell that no earlier row could expose.
"""

from math import exp, sqrt

from fewlabels._core.arrays import FloatArray
from fewlabels._online.kernels.compiling import helper
from fewlabels._online.kernels.least_squares.moments import COUNT, SUMS, loss_of, plain_fit

# The model's capped mean loss on the recent rows, the cap, the sum of their squared shares, and
# whether a wild label has been dropped.
N_ERRORS = 4
LOSS, CAP, UNEVENNESS, HAD_WILD_LABEL = range(N_ERRORS)

# A loss below this share of the labels' squared spread is as good as none.
_SLIGHT = 1e-12

# A rival, fitted to the recent rows alone, must have under this share of the model's loss, and a
# lead of this many standard errors, with this many rows to spare.
_RIVAL_LOSS, _STANDARD_ERRORS, _LEAST_FREEDOM = 0.6, 6.0, 9.5

# After a drift, each fit is about as wrong on the other's rows. A rival that is this many times as
# wrong may only have missed a heavy tail or another region, and needs this many rows a feature.
_LOPSIDED, _ROWS_TO_BE_SURE = 3.0, 16

# If no fit to the old rows has under this many times the recent loss, they hold rare, large labels.
_CALM = 4.0


@helper
def add_error(errors: FloatArray, error: float, share: float, spread: float) -> None:
    """``share`` is this row's part of the recent mass.

    The cap settles at four times the upper quintile of the losses, so that no few rows can decide.
    """
    loss, cap = error * error, max(errors[CAP], _SLIGHT * spread * spread)
    errors[LOSS] += share * (min(loss, cap) - errors[LOSS])
    errors[CAP] = max(cap * (0.85 + 1.15 * (4 * loss > cap)), 1e-6 * min(loss, spread * spread))
    errors[UNEVENNESS] = errors[UNEVENNESS] * (1 - share) * (1 - share) + share * share


@helper
def has_drifted(
    old: FloatArray,
    recent: FloatArray,
    errors: FloatArray,
    factor: FloatArray,
    rival: FloatArray,
    has_intercept: bool,
) -> bool:
    # Kish's count of equal rows that would tell as much.
    count, width, loss = 1 / errors[UNEVENNESS], len(rival), errors[LOSS]
    freedom = count - width
    if not old[SUMS, COUNT] or freedom < _LEAST_FREEDOM or loss <= _SLIGHT * recent[0, 0]:
        return False
    share = plain_fit(recent, factor, rival, has_intercept)[0] * count / freedom / loss
    if not share < min(_RIVAL_LOSS, exp(-_STANDARD_ERRORS * sqrt(2 / freedom - 2 / count))):
        return False
    if loss_of(old, rival) < _LOPSIDED * loss:
        return True
    if recent[SUMS, COUNT] < _ROWS_TO_BE_SURE * width:
        return False
    if plain_fit(old, factor, rival, has_intercept)[0] < _CALM * loss:
        return True
    # The first may be a slip. More show that they are real, as in sales that are mostly zero.
    is_first, errors[HAD_WILD_LABEL] = not errors[HAD_WILD_LABEL], 1.0
    return is_first
