"""Least squares on a stream's narrow part, over the rows since the stream last changed.

Rows wait until there are enough to add at once. They gather in the RECENT moments, which join the
OLD from time to time, and the model is fitted on both. After a drift, the old rows are dropped.
"""

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._online.kernels import layout as at
from fewlabels._online.kernels.compiling import apart, helper
from fewlabels._online.kernels.least_squares.drift import N_ERRORS, add_error, has_drifted
from fewlabels._online.kernels.least_squares.moments import (
    COUNT,
    MASS,
    SUMS,
    add_rows,
    clear,
    keep_columns,
    pool,
    ridge_fit,
)

# WIDTH counts the label and the features with a place, and is 0 where there is no window.
# The label's mean and spread (its mean absolute deviation) are of all rows. NEW_MASS is since the
# last fit, and the state ends with the ``errors`` of the test for drift.
WIDTH, IS_CLOSED, LABELS, LABEL_MASS, LABEL_MEAN, LABEL_SPREAD = range(6)
NEW_MASS, N_WAITING, WAITING_MASS, RESTARTS, ERRORS = range(6, 11)
N_STATE = ERRORS + N_ERRORS

# The sets of moments. The first two are state, and the others workspace.
OLD, RECENT, BOTH, FACTOR = range(4)

# The vectors: each place's count of nonzero values, the waiting rows' importances, and workspace.
NONZERO, IMPORTANCES, WORK = range(3)

# The state, each feature's place (0 for none), each place's feature, the moments, the vectors, and
# the waiting rows, with two more to work in.
WindowArrays = tuple[FloatArray, IntArray, IntArray, FloatArray, FloatArray, FloatArray]
MOST_WAITING = 64

# A fit costs as much as a hundred rows, and misses little when only 1/64 of them are new.
_FRESH_SHARE = 1 / 64

# The recent rows, for each feature. Between these they are a third as many as the old.
_FEWEST_RECENT, _MOST_RECENT = 3, 32


@helper
def give_places(window: WindowArrays, where: IntArray) -> bool:
    """Give new features a place while there is room, and say whether there were any."""
    state, places, members = window[:3]
    width = before = int(state[WIDTH])
    for feature in where:
        if places[feature]:
            continue
        if width == len(members):
            state[IS_CLOSED] = 1
            break
        places[feature], members[width] = width, feature
        width += 1
    state[WIDTH] = width
    return width > before


@apart
def _add_waiting_rows(window: WindowArrays) -> None:
    state, _, _, moments, vectors, waiting = window
    count = int(state[N_WAITING])
    if count:
        add_rows(moments[RECENT], waiting, vectors[IMPORTANCES, :count], int(state[WIDTH]))
        waiting[: count + 2] = 0.0
        state[N_WAITING] = state[WAITING_MASS] = 0.0


@helper
def drop_rare_features(window: WindowArrays, slots: FloatArray, row_length: int) -> bool:
    """Rare features gain little from a place, and would make every row slow.

    All go if one row alone could fill the window. Return whether any went.
    """
    state, places, members, moments, vectors, _ = window
    width, kept, least = int(state[WIDTH]), 1, state[LABELS] / 2
    for place in range(1, width):
        feature = members[place]
        if vectors[NONZERO, place] > least and row_length <= len(members):
            places[feature], members[kept], vectors[WORK, kept] = kept, feature, place
            vectors[NONZERO, kept] = vectors[NONZERO, place]
            kept += 1
        else:
            places[feature], slots[feature, at.WEIGHT] = 0, 0.0
    if kept == width:
        return False
    _add_waiting_rows(window)
    vectors[WORK, 0] = 0
    for part in range(2):
        keep_columns(moments[part], vectors[WORK, :kept])
    state[WIDTH] = kept if kept > 1 else 0
    slots[-1, at.WEIGHT] = state[LABEL_MEAN]
    return True


@apart
def _fit(window: WindowArrays, slots: FloatArray, is_full: bool, has_intercept: bool) -> None:
    state, _, members, moments, vectors, _ = window
    width = int(state[WIDTH])
    old, recent, weights = moments[OLD], moments[RECENT], vectors[WORK, :width]
    if has_drifted(old, recent, state[ERRORS:], moments[FACTOR], weights, has_intercept):
        clear(old, width)
        state[RESTARTS] += 1
        is_full = True
    both = moments[OLD if is_full else BOTH]
    pool(old, recent, both, width)
    if is_full:
        clear(recent, width)
    state[NEW_MASS] = 0.0
    ridge_fit(both, moments[FACTOR], weights, has_intercept)
    slots[-1, at.WEIGHT] = weights[0]
    for place in range(1, width):
        slots[members[place], at.WEIGHT] = weights[place]


@helper
def learn_in_window(
    window: WindowArrays,
    slots: FloatArray,
    error: float,
    importance: float,
    must_fit: bool,
    has_intercept: bool,
) -> None:
    """Add the next waiting row, which the model missed by ``error``, and fit if that is due."""
    state, _, _, moments, vectors, _ = window
    width, old, recent = state[WIDTH], moments[OLD, SUMS], moments[RECENT, SUMS]
    vectors[IMPORTANCES, int(state[N_WAITING])] = importance
    state[N_WAITING] += 1
    state[WAITING_MASS] += importance
    state[NEW_MASS] += importance
    mass, count = recent[MASS] + state[WAITING_MASS], recent[COUNT] + state[N_WAITING]
    add_error(state[ERRORS:], error, importance / mass, state[LABEL_SPREAD])

    is_full = count >= _FEWEST_RECENT * width + 10 and 3 * count >= old[COUNT]
    is_full |= count >= _MOST_RECENT * width
    is_due = must_fit or is_full or state[NEW_MASS] >= _FRESH_SHARE * (old[MASS] + mass)
    if is_due or state[N_WAITING] == MOST_WAITING:
        _add_waiting_rows(window)
    if is_due:
        _fit(window, slots, is_full, has_intercept)
