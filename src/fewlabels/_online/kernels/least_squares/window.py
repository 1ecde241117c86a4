"""Least squares on a stream's narrow part, over the rows since the stream last changed.

Rows gather in the RECENT moments, which join the OLD from time to time. The model is fitted on
both, and a rival on the recent alone. When the rival clearly predicts better, the old rows are
dropped. That one test follows drift, and undoes a wild cell that no earlier row could expose.
"""

from math import hypot

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._online.kernels import layout as at
from fewlabels._online.kernels.compiling import helper
from fewlabels._online.kernels.least_squares.moments import (
    COUNT,
    MASS,
    SUMS,
    add_row,
    clear,
    inner,
    keep_columns,
    pool,
    ridge_fit,
)

# WIDTH counts the label and the features with a place, and is 0 where there is no window.
# The label's mean and spread (its mean absolute deviation) are of all rows.
N_STATE = 11
WIDTH, IS_CLOSED, LABELS, LABEL_MASS, LABEL_MEAN, LABEL_SPREAD = range(6)
NEW_LABELS, NEW_MASS, LEAD, LEAD_NORM, RESTARTS = range(6, N_STATE)

# The sets of moments and the vectors. The first two of each are state, and the others workspace.
OLD, RECENT, BOTH, FACTOR = range(4)
RIVAL, NONZERO, ROW, WORK = range(4)

# The state, each feature's place (0 for none), each place's feature, the moments and the vectors.
WindowArrays = tuple[FloatArray, IntArray, IntArray, FloatArray, FloatArray]

# A fit costs as much as some tens of rows, and misses little when only 1/64 of them are new.
_FRESH_SHARE = 1 / 64
_ROWS_PER_FIT, _ROWS_PER_RIVAL = 16, 32  # at most, for each feature

# The rival must have under this share of the loss, by this many standard errors. A smaller gain
# is also had by forgetting a heavy tail, which would come back.
_RIVAL_LOSS, _STANDARD_ERRORS = 0.6, 3.0


@helper
def give_places(window: WindowArrays, where: IntArray) -> bool:
    """Give new features a place while there is room, and say whether there were any."""
    state, places, members, _, _ = window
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


@helper
def drop_rare_features(window: WindowArrays, slots: FloatArray, row_length: int) -> bool:
    """Rare features gain little from a place, and would make every row slow.

    All go if one row alone could fill the window. Return whether any went.
    """
    state, places, members, moments, vectors = window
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
    vectors[WORK, 0] = 0
    for part in range(2):
        keep_columns(moments[part], vectors[WORK, :kept])
    state[WIDTH] = kept if kept > 1 else 0
    slots[-1, at.WEIGHT] = state[LABEL_MEAN]
    return True


@helper
def learn_in_window(
    window: WindowArrays,
    slots: FloatArray,
    error: float,
    importance: float,
    must_fit: bool,
    has_intercept: bool,
) -> None:
    """Add the vector ROW, which the model missed by ``error``, and fit again when that is due."""
    state, _, members, moments, vectors = window
    width = int(state[WIDTH])
    old, recent, row, rival = moments[OLD], moments[RECENT], vectors[ROW, :width], vectors[RIVAL]
    is_beaten = False
    if old[SUMS, COUNT] and recent[SUMS, COUNT] > width and not must_fit:
        miss = row[0] - rival[0] - inner(rival[1:width], row[1:])
        share = importance / (state[LABEL_MASS] / state[LABELS])
        gain = share * (_RIVAL_LOSS * error * error - miss * miss)
        # Page's cumulative sum, scaled by its own terms so that no single row can decide.
        if state[LEAD] + gain > 0:
            state[LEAD], state[LEAD_NORM] = state[LEAD] + gain, hypot(state[LEAD_NORM], gain)
        else:
            state[LEAD] = state[LEAD_NORM] = 0.0
        is_beaten = state[LEAD] > _STANDARD_ERRORS * state[LEAD_NORM]
    add_row(recent, row, vectors[WORK], importance)
    state[NEW_LABELS] += 1
    state[NEW_MASS] += importance

    if is_beaten:
        clear(old, width)
        state[RESTARTS] += 1
    is_full = recent[SUMS, COUNT] >= min(max(old[SUMS, COUNT], 4 * width), _ROWS_PER_RIVAL * width)
    is_stale = state[NEW_MASS] >= _FRESH_SHARE * (old[SUMS, MASS] + recent[SUMS, MASS])
    is_stale |= state[NEW_LABELS] >= _ROWS_PER_FIT * width
    if not (must_fit or is_beaten or is_full or is_stale):
        return
    both, weights = moments[OLD if is_beaten or is_full else BOTH], vectors[WORK, :width]
    pool(old, recent, both, width)
    if is_beaten or is_full:
        clear(recent, width)
        state[LEAD] = state[LEAD_NORM] = 0.0
    state[NEW_LABELS] = state[NEW_MASS] = 0.0
    for turn in range(2 if recent[SUMS, COUNT] and old[SUMS, COUNT] else 1):
        fitted = rival[:width] if turn else weights
        ridge_fit(recent if turn else both, moments[FACTOR], fitted, has_intercept)
    slots[-1, at.WEIGHT] = weights[0]
    for place in range(1, width):
        slots[members[place], at.WEIGHT] = weights[place]
    if not recent[SUMS, COUNT]:
        for place in range(width):
            rival[place] = weights[place]
