"""The default for amounts: online least squares with a test for drift.

Features with a place in the window are fitted by least squares. The others take the adaptive
rule's steps on what is left, at a rate that is measured in the labels' spread.

Rows wait until there are enough to add at once. They gather in the RECENT moments, which join the
OLD from time to time, and the model is fitted on both. After a drift, the old rows are dropped.

A set of ``moments`` is one matrix: the covariances' lower triangle, then a row of means, then a
row with the sums. Column 0 is the label. Unlike sums of products, covariances lose no digits to
a large offset, and cannot overflow under a large importance.

The one test follows drift, and undoes a wild cell that no earlier row could expose.
"""

from __future__ import annotations

from math import exp, isnan, log, sqrt
from typing import Any

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._importance_updates import layout as at
from fewlabels._importance_updates.compiling import (
    TILE,
    add_tile,
    apart,
    helper,
    kernel,
    summing_helper,
)
from fewlabels._importance_updates.inputs import LearnerSettings, WritableState
from fewlabels._importance_updates.losses import POISSON
from fewlabels._importance_updates.sgd import add_multiple, gather, inner, score_of, validate
from fewlabels._importance_updates.updates import SPIKE, dot, learn_row

# A prediction this many spreads from the labels' mean comes from a wild cell, unless the label
# bears it out. The heavy tails of real tables reach some hundreds.
_ABSURD = 1000.0

# A stream that fills every place within this many labels is sparse, such as words.
_EARLY = 1000

MEANS, SUMS = -2, -1
MASS, COUNT = range(2)

# Below this share of a feature's variance, a direction is rounding.
_LEAST_RIDGE = 1e-11

# A smaller ridge is not worth a second fit to check it.
_SLIGHT_RIDGE = 1e-8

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

# So many features are treated exactly, which costs their number squared for each row.
EXACT_FEATURES = 128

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
def _origin(mean: float, loss: int) -> float:
    return mean if loss != POISSON else log(mean) if mean > 0 else 0.0


@helper
def _follow_labels(state: FloatArray, y: float, importance: float, settings: FloatArray) -> float:
    """Update the labels' mean and spread, and return how far that moves the score's origin."""
    loss, before = int(settings[at.LOSS_CODE]), state[LABEL_MEAN]
    state[LABELS] += 1
    state[LABEL_MASS] += importance
    share = importance / state[LABEL_MASS]
    state[LABEL_MEAN] += share * (y - before) * settings[at.HAS_INTERCEPT]
    state[LABEL_SPREAD] += share * (abs(y - state[LABEL_MEAN]) - state[LABEL_SPREAD])
    return _origin(state[LABEL_MEAN], loss) - _origin(before, loss)


@helper
def _lay_out(row: FloatArray, places: IntArray, where: IntArray, x: FloatArray, count: int) -> bool:
    """Say whether every feature has a place. The others go where the label will."""
    are_placed = True
    for i in range(count):
        place = places[where[i]]
        row[place] = x[i]
        are_placed &= place > 0
    return are_placed


@kernel
def learn_amounts(
    model: at.ModelArrays,
    rows: at.RowArrays,
    labels: FloatArray,
    importances: FloatArray,
    tally: FloatArray,
    scores: FloatArray,
    window: WindowArrays,
) -> None:
    """Score and learn rows as ``sgd.learn_rows`` does, for one output."""
    slots, totals, settings = model[0][0], model[1][0], model[2]
    _, _, _, offsets, where, scratch = rows
    state, places, _, _, vectors, waiting = window
    is_poisson, has_intercept = settings[at.LOSS_CODE] == POISSON, settings[at.HAS_INTERCEPT] > 0
    for row in range(len(labels)):
        count, x = gather(model, rows, row), scratch[0]
        label, importance, offset = labels[row], importances[row], offsets[row]
        own = score_of(slots, totals[at.CLOCK], settings, where[:count], x[:count])
        score = scores[row, 0] = own + offset
        validate(tally, settings, scores[row], label, importance)
        if importance == 0 or isnan(label):
            continue
        # An exposure would put a count's mean on another scale, so it leaves the origin alone.
        y = state[LABEL_MEAN] if is_poisson and offset else label - offset
        # Most rows have a place for every feature, and need only be laid out.
        is_placed = state[WIDTH] > 0 and state[LABELS] >= _EARLY
        if is_placed:
            is_placed = _lay_out(
                waiting[int(state[N_WAITING])], places, where, x, count - has_intercept
            )
        is_changed = False
        if state[WIDTH] and not (state[IS_CLOSED] or is_placed):
            is_changed = give_places(window, where[: count - has_intercept])
        if state[WIDTH] and state[IS_CLOSED] and state[LABELS] < _EARLY:
            is_changed |= drop_rare_features(window, slots, count)
        spread, reach = state[LABEL_SPREAD], abs(own - state[LABEL_MEAN])
        is_absurd = reach > max(_ABSURD * spread, 2 * abs(y - state[LABEL_MEAN])) and spread > 0
        shift = _follow_labels(state, y, importance, settings)

        if state[WIDTH]:
            placed, rest = waiting[int(state[N_WAITING])], 0
            for i in range(0 if is_placed else count - has_intercept):
                own_place = places[where[i]]
                if own_place:
                    placed[own_place] = x[i]
                    vectors[NONZERO, own_place] += 1
                else:
                    where[rest], x[rest] = where[i], x[i]
                    rest += 1
            count, stepped = rest, dot(slots, where[:rest], x[:rest])
            placed[0], offset = y - stepped, offset + own - stepped
            # So weighted, a wild row pulls as hard as an ordinary one, and a lasting change wins.
            weight = importance * (spread / reach) ** 2 if is_absurd else importance
            if weight > 0:
                learn_in_window(window, slots, y - own, weight, is_changed, has_intercept)
            else:
                placed[:] = 0.0
            # A step mends a wild cell among its own features, but would spread any other's error.
            if not count or is_changed or (is_absurd and abs(stepped) < reach / 2):
                continue
        else:
            # With its scale known, the intercept is not shrunk as a new feature's weight is.
            slots[-1, at.WEIGHT], slots[-1, at.SCALE] = slots[-1, at.WEIGHT] + shift, 1.0
            score = offset + (dot(slots, where[:count], x[:count]) if is_changed else own + shift)
        rate = settings[at.RATE] * (1.0 if is_poisson else 2 * state[LABEL_SPREAD])
        tally[at.OVERFLOWS] += not learn_row(
            slots, totals, settings, where[:count], x[:count], scratch,
            score, offset, label, importance, rate, SPIKE,
        )  # fmt: skip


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


# As a summing helper, its divisions would be moved into the inner loops.
@apart
def add_rows(moments: FloatArray, rows: FloatArray, importances: FloatArray, width: int) -> None:
    """Add the first ``rows``, one for each importance, and spoil them and the two rows after.

    Both matrices have room for whole tiles. About the new mean, the rows that were there before
    count as their covariances and one more row, so nothing is ever subtracted from a variance.
    """
    count, means, mass = len(importances), moments[MEANS, :width], moments[SUMS, MASS]
    for importance in importances:
        mass += importance
    kept, moves = moments[SUMS, MASS] / mass, rows[count + 1, :width]
    moves[:], rows[count] = 0.0, 0.0
    for j in range(width):
        rows[count, j] = means[j] = means[j] if kept else rows[0, j]
    for r in range(count):
        row, share = rows[r], importances[r] / mass
        for j in range(width):
            moves[j] += share * (row[j] - means[j])
    add_multiple(means, 1.0, moves)
    for r in range(count + 1):
        row, root = rows[r], sqrt(importances[r] / mass if r < count else kept)
        for j in range(width):
            row[j] = root * (row[j] - means[j])
    for top in range(0, width, TILE):
        for left in range(0, top + 1, TILE):
            add_tile(moments, rows, top, left, count + 1, kept)
    moments[SUMS, MASS] = mass
    moments[SUMS, COUNT] += count


@helper
def pool(first: FloatArray, second: FloatArray, both: FloatArray, width: int) -> None:
    """Chan's update. ``both`` may be ``first``."""
    mass = first[SUMS, MASS] + second[SUMS, MASS]
    kept, share = first[SUMS, MASS] / mass, second[SUMS, MASS] / mass
    for i in range(width):
        gap = kept * share * (second[MEANS, i] - first[MEANS, i])
        for j in range(i + 1):
            between = gap * (second[MEANS, j] - first[MEANS, j])
            both[i, j] = kept * first[i, j] + share * second[i, j] + between
    for i in range(width):
        gap = second[MEANS, i] - first[MEANS, i]
        both[MEANS, i] = first[MEANS, i] + share * gap if kept else second[MEANS, i]
    both[SUMS, MASS], both[SUMS, COUNT] = mass, first[SUMS, COUNT] + second[SUMS, COUNT]


@helper
def clear(moments: FloatArray, width: int) -> None:
    for i in range(len(moments)):
        for j in range(width):
            moments[i, j] = 0.0
    moments[SUMS, COUNT] = 0.0


@helper
def keep_columns(moments: FloatArray, columns: FloatArray) -> None:
    """Move some columns, given in rising order, to the front."""
    for i in range(len(columns)):
        moments[MEANS, i] = moments[MEANS, int(columns[i])]
        for j in range(i + 1):
            moments[i, j] = moments[int(columns[i]), int(columns[j])]


@summing_helper
def _solve(
    moments: FloatArray, factor: FloatArray, weights: FloatArray, has_intercept: bool, ridge: float
) -> tuple[float, float]:
    """Solve by Cholesky's method. Return the mean squared residual, and the weights' square."""
    width, means, uncentred = len(weights), moments[MEANS], 0.0 if has_intercept else 1.0
    # A column at a time, since its entries do not wait for one another.
    for j in range(1, width):
        own, mean = factor[j, 1:j], uncentred * means[j]
        entry = moments[j, j] + mean * means[j]
        rest = max(entry - inner(own, own), 0.0)
        # The diagonal holds reciprocals, and zero for a constant feature.
        inverse = factor[j, j] = 1 / sqrt(rest + ridge * entry) if entry > 1e-290 else 0.0
        for i in range(j + 1, width):
            factor[i, j] = (moments[i, j] + mean * means[i] - inner(own, factor[i, 1:])) * inverse
        weights[j] = (moments[j, 0] + mean * means[0] - inner(own, weights[1:])) * inverse
    residual = moments[0, 0] + uncentred * means[0] * means[0] - inner(weights[1:], weights[1:])
    size = 0.0
    for i in range(width - 1, 0, -1):
        weights[i] *= factor[i, i]
        size += weights[i] * (moments[i, i] + uncentred * means[i] * means[i]) * weights[i]
        add_multiple(weights[1:i], -weights[i], factor[i, 1:])
    weights[0] = means[0] - inner(weights[1:], means[1:]) if has_intercept else 0.0
    return max(residual - ridge * size, 0.0), size


@helper
def plain_fit(
    moments: FloatArray, factor: FloatArray, weights: FloatArray, has_intercept: bool
) -> tuple[float, float]:
    """Fill ``weights``, with the intercept first. Return their loss and their squared size."""
    return _solve(moments, factor, weights, has_intercept, _LEAST_RIDGE)


@helper
def ridge_fit(
    moments: FloatArray, factor: FloatArray, weights: FloatArray, has_intercept: bool
) -> None:
    """Fit with a ridge that is a share of each feature's variance, and so has no unit.

    It steadies the fit while rows are few, and fades fast. If it clearly hides a signal, as between
    nearly collinear features, the smaller one of Hoerl, Kennard and Baldwin (1975) takes its place.
    """
    width, count = len(weights), moments[SUMS, COUNT]
    crowding = (width - 1) / count
    ridge = max(crowding * crowding * crowding, _LEAST_RIDGE)
    least = size = 0.0
    if ridge > _SLIGHT_RIDGE and 2 * width <= count:
        least, size = plain_fit(moments, factor, weights, has_intercept)
    residual, _ = _solve(moments, factor, weights, has_intercept, ridge)
    # Noise alone explains this much of the labels.
    chance = least * (width - 1) / (count - width)
    if size and residual - least > 2 * chance and chance < ridge * size:
        _solve(moments, factor, weights, has_intercept, max(chance / size, _LEAST_RIDGE))


@helper
def loss_of(moments: FloatArray, weights: FloatArray) -> float:
    """The mean squared error of a fit on these rows."""
    means = moments[MEANS]
    bias = means[0] - weights[0] - inner(weights[1:], means[1:])
    loss = moments[0, 0] + bias * bias
    for i in range(1, len(weights)):
        others = inner(weights[1:i], moments[i, 1:]) - moments[i, 0]
        loss += weights[i] * (2 * others + weights[i] * moments[i, i])
    return loss


@helper
def add_error(errors: FloatArray, error: float, share: float, spread: float) -> None:
    """Add an error to the running ones. ``share`` is this row's part of the recent mass.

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


class Window(WritableState):
    """The state of online least squares: the moments of the rows since the stream last drifted."""

    def __init__(self, settings: LearnerSettings, n_features: int) -> None:
        is_least_squares = settings.loss == "squared" and not (settings.l1 or settings.l2)
        room = 1 + (min(n_features, EXACT_FEATURES) if is_least_squares else 1)
        self.state = np.zeros(N_STATE)
        self.state[WIDTH] = is_least_squares
        self.places, self.members = np.zeros(n_features + 1, np.uint8), np.zeros(room, np.int64)
        room += -room % TILE
        self.moments = np.zeros((4, room + 2, room))
        self.vectors = np.zeros((3, max(room, MOST_WAITING)))
        self.waiting = np.zeros((MOST_WAITING + 2, room))

    @property
    def is_open(self) -> bool:
        """Whether every feature so far is fitted by least squares."""
        return bool(self.state[WIDTH] and not self.state[IS_CLOSED])

    @property
    def n_labels(self) -> float:
        """The number of labels that the fit rests on."""
        return float(self.moments[:2, SUMS, COUNT].sum() + self.state[N_WAITING])

    def arrays(self) -> Any:
        return self.state, self.places, self.members, self.moments, self.vectors, self.waiting

    def parts(self) -> dict[str, np.ndarray]:
        """Views of all that must be stored. The ``places`` follow from the members."""
        width, n_waiting = int(self.state[WIDTH]), int(self.state[N_WAITING])
        return {
            "state": self.state,
            "members": self.members[1 : max(width, 1)],
            "covariances": self.moments[:2, :width, :width],
            "means": self.moments[:2, MEANS:, : max(width, 2)],
            "nonzero": self.vectors[NONZERO, :width],
            "waiting": self.waiting[:n_waiting, :width],
            "importances": self.vectors[IMPORTANCES, :n_waiting],
        }

    def hand_over(self, slots: FloatArray, totals: FloatArray) -> None:
        """Give the adaptive rule the history that it would have, so that it keeps the weights."""
        width = int(self.state[WIDTH])
        if not width or not self.state[LABELS]:
            return
        both = self.moments[BOTH]
        pool(self.moments[OLD], self.moments[RECENT], both, width)
        # Python's floats overflow without a warning, and an infinite history only holds a weight.
        mass, variance = float(both[SUMS, MASS]), float(both[0, 0])
        sizes = np.hypot(both[MEANS, 1:width], np.sqrt(both.diagonal()[1:width]))
        # Few values exceed four times the root mean square, and a new largest shrinks its weight.
        own = self.members[1:width]
        slots[own, at.SCALE], slots[own, at.SQUARES] = 4 * sizes, mass * variance / 16
        slots[-1, at.SCALE], slots[-1, at.SQUARES] = 1.0, mass * variance
        totals[at.IMPORTANCE] += mass
        totals[at.NORMS] += mass * (1 + (width - 1) / 16)
