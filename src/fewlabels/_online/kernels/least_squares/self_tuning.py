"""Learn amounts in any unit and from any origin, with no rate to choose.

Features with a place in the window are fitted by least squares. The others take the adaptive
rule's steps on what is left, at a rate that is measured in the labels' spread.
"""

from math import isnan, log

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._online.kernels import layout as at
from fewlabels._online.kernels.compiling import helper, kernel
from fewlabels._online.kernels.least_squares import window as of
from fewlabels._online.kernels.least_squares.window import (
    drop_rare_features,
    give_places,
    learn_in_window,
)
from fewlabels._online.kernels.losses import POISSON
from fewlabels._online.kernels.sparse_sgd import gather, score_of, validate
from fewlabels._online.kernels.updates import SPIKE, dot, learn_row

# A prediction this many spreads from the labels' mean comes from a wild cell, unless the label
# bears it out. The heavy tails of real tables reach some hundreds.
_ABSURD = 1000.0

# A stream that fills every place within this many labels is sparse, such as words.
_EARLY = 1000


@helper
def _origin(mean: float, loss: int) -> float:
    return mean if loss != POISSON else log(mean) if mean > 0 else 0.0


@helper
def _follow_labels(state: FloatArray, y: float, importance: float, settings: FloatArray) -> float:
    """Update the labels' mean and spread, and return how far that moves the score's origin."""
    loss, before = int(settings[at.LOSS_CODE]), state[of.LABEL_MEAN]
    state[of.LABELS] += 1
    state[of.LABEL_MASS] += importance
    share = importance / state[of.LABEL_MASS]
    state[of.LABEL_MEAN] += share * (y - before) * settings[at.HAS_INTERCEPT]
    state[of.LABEL_SPREAD] += share * (abs(y - state[of.LABEL_MEAN]) - state[of.LABEL_SPREAD])
    return _origin(state[of.LABEL_MEAN], loss) - _origin(before, loss)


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
    window: of.WindowArrays,
) -> None:
    """As ``sparse_sgd.learn_rows``, for one output."""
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
        y = state[of.LABEL_MEAN] if is_poisson and offset else label - offset
        # Most rows have a place for every feature, and need only be laid out.
        is_placed = state[of.WIDTH] > 0 and state[of.LABELS] >= _EARLY
        if is_placed:
            is_placed = _lay_out(
                waiting[int(state[of.N_WAITING])], places, where, x, count - has_intercept
            )
        is_changed = False
        if state[of.WIDTH] and not (state[of.IS_CLOSED] or is_placed):
            is_changed = give_places(window, where[: count - has_intercept])
        if state[of.WIDTH] and state[of.IS_CLOSED] and state[of.LABELS] < _EARLY:
            is_changed |= drop_rare_features(window, slots, count)
        spread, reach = state[of.LABEL_SPREAD], abs(own - state[of.LABEL_MEAN])
        is_absurd = reach > max(_ABSURD * spread, 2 * abs(y - state[of.LABEL_MEAN])) and spread > 0
        shift = _follow_labels(state, y, importance, settings)

        if state[of.WIDTH]:
            placed, rest = waiting[int(state[of.N_WAITING])], 0
            for i in range(0 if is_placed else count - has_intercept):
                own_place = places[where[i]]
                if own_place:
                    placed[own_place] = x[i]
                    vectors[of.NONZERO, own_place] += 1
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
        rate = settings[at.RATE] * (1.0 if is_poisson else 2 * state[of.LABEL_SPREAD])
        tally[at.OVERFLOWS] += not learn_row(
            slots, totals, settings, where[:count], x[:count], scratch,
            score, offset, label, importance, rate, SPIKE,
        )  # fmt: skip
