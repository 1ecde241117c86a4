"""The importance-aware update on one row, with adaptive rates and lazy penalties.

Both rules move the weights along a ``direction`` that scales each x by its own rate, so far
that the score changes by the loss's invariant step.
"""

from __future__ import annotations

from math import ceil, copysign, exp, expm1, inf, isfinite, log1p, sqrt

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._importance_updates import layout as at
from fewlabels._importance_updates.compiling import helper, summing_helper
from fewlabels._importance_updates.losses import LONGEST_STEP, invariant_step, loss_slope

# Taking loss and penalty in turns errs by about penalty * time, so heavy rows are cut up.
_PIECE = 0.01
_MOST_PIECES = 1000

# A value this many times the others is taken for a glitch, once this many others have come.
# Under a rate that the user set, the rule departs from Vowpal Wabbit's only in the extreme.
SPIKE, EXTREME_SPIKE = 30.0, 1e6
_WITNESSES = 16

# A smaller sum has underflowed.
_LEAST_SQUARES = 1e-307

# Past this penalty times clock, rounding would begin to swallow a row's time.
_LATEST = 1e3


@helper
def integrated_rate(before: float, importance: float, decay: float) -> float:
    """The integral of (1 + t)^-decay over a row, from t = ``before`` on."""
    start = 1 + before
    if decay == 0:
        return importance
    if decay == 0.5:
        return 2 * importance / (sqrt(start + importance) + sqrt(start))
    growth, power = log1p(importance / start), 1 - decay
    return growth if power == 0 else exp(power * log1p(before)) * expm1(power * growth) / power


@summing_helper
def dot(slots: FloatArray, where: IntArray, x: FloatArray) -> float:
    total = 0.0
    for i in range(len(x)):
        total += slots[where[i], at.WEIGHT] * x[i]
    return total


@helper
def track_scales(slots: FloatArray, where: IntArray, x: FloatArray, spike: float) -> bool:
    """Keep each feature's largest size, and say whether one leapt by the factor ``spike``.

    A lone glitch would otherwise set the scale, and stop the feature's learning, for good. So a
    scale is unconfirmed (positive) until a like value confirms it (zero), and is dropped when only
    far smaller ones come. That happens once (negative): a second spike shows they are real.
    """
    leapt = False
    for i in range(len(x)):
        feature, size = where[i], abs(x[i])
        scale, unconfirmed = slots[feature, at.SCALE], slots[feature, at.UNCONFIRMED]
        if unconfirmed > 0:
            unconfirmed = unconfirmed + 1 if size * spike < scale else 0.0
            if unconfirmed > _WITNESSES:
                scale, unconfirmed = 0.0, -1.0
            slots[feature, at.UNCONFIRMED] = unconfirmed
        if size > scale:
            if size > scale * spike:
                leapt |= scale > 0
                slots[feature, at.UNCONFIRMED] = -1.0 if unconfirmed < 0 else 1.0
            ratio = scale / size
            slots[feature, at.WEIGHT] *= ratio
            slots[feature, at.SQUARES] *= ratio * ratio
            slots[feature, at.SCALE] = size
    return leapt


@helper
def _fetch(slots: FloatArray, where: IntArray, x: FloatArray, work: FloatArray) -> bool:
    """Lay the row's scales and squares side by side, and say whether a scale needs tracking."""
    scales, squares, needs_tracking = work[2], work[3], False
    for i in range(len(x)):
        own = slots[where[i]]
        scale, square, unconfirmed = own[at.SCALE], own[at.SQUARES], own[at.UNCONFIRMED]
        scales[i], squares[i] = scale, square
        needs_tracking |= (abs(x[i]) > scale) | (unconfirmed > 0)
    return needs_tracking


@summing_helper
def _aim(x: FloatArray, work: FloatArray, slope: float, importance: float) -> tuple[float, float]:
    """Add to the squares, fill the direction, and return |x / scale|^2 and x . direction."""
    direction, scales, squares = work[1], work[2], work[3]
    norm = q = 0.0
    for i in range(len(x)):
        inverse = 1 / scales[i]
        unit = x[i] * inverse
        pull = slope * unit
        total = squares[i] + importance * pull * pull
        own = unit * inverse / sqrt(total) if _LEAST_SQUARES < total < inf else 0.0
        squares[i], direction[i] = total, own
        norm += unit * unit
        q += own * x[i]
    return norm, q


@helper
def learn_row(
    slots: FloatArray,
    totals: FloatArray,
    settings: FloatArray,
    where: IntArray,
    x: FloatArray,
    work: FloatArray,
    score: float,
    offset: float,
    y: float,
    importance: float,
    rate: float,
    spike: float,
) -> bool:
    """Update one output, whose ``score`` includes the offset. False: the step overflowed."""
    loss, tau, penalised = int(settings[at.LOSS_CODE]), settings[at.TAU], is_penalised(settings)
    if penalised:
        advance_clock(slots, totals, where, 0.0, settings)
    # q is x . direction, and ``fastest`` the largest rate of a feature.
    q, fastest, direction, squares, has_squares = 0.0, 1.0, work[1], work[3], False
    if settings[at.IS_ADAPTIVE]:
        slope = loss_slope(loss, score, y, tau)
        if slope != 0:
            if _fetch(slots, where, x, work):
                # After a leap the old score is absurd, and its slope would freeze every feature.
                if track_scales(slots, where, x, spike):
                    score = offset + dot(slots, where, x)
                    slope = loss_slope(loss, score, y, tau)
                _fetch(slots, where, x, work)
            (norm, q), has_squares = _aim(x, work, slope, importance), True
            if penalised:
                fastest = 0.0
                for i in range(len(x)):
                    fastest = max(fastest, direction[i] / x[i])
            totals[at.NORMS] += importance * norm
            totals[at.IMPORTANCE] += importance
        time = (
            importance * sqrt(totals[at.IMPORTANCE] / totals[at.NORMS]) if totals[at.NORMS] else 0.0
        )
    else:
        direction = x
        for value in x:
            q += value * value
        time = integrated_rate(totals[at.IMPORTANCE], importance, settings[at.DECAY])
        totals[at.IMPORTANCE] += importance
    time = min(time * rate, LONGEST_STEP)

    pieces = 1
    if penalised:
        needed = max(settings[at.L1], settings[at.L2]) * time * fastest / _PIECE
        if settings[at.IS_ADAPTIVE]:
            # One tiny feature has a huge rate, and must not make every ordinary row slow.
            needed = min(needed, importance)
        elif needed > _MOST_PIECES:
            # So long a row forgets how it began: only its last stretch needs the loss.
            advance_clock(slots, totals, where, time * (1 - _MOST_PIECES / needed), settings)
            time *= _MOST_PIECES / needed
            score = offset + dot(slots, where, x)
        pieces = max(1, ceil(min(needed, _MOST_PIECES)))
        time /= pieces

    a = min(time * q, LONGEST_STEP)
    for _ in range(pieces):
        step = invariant_step(loss, score, y, a, tau) / q if a > 0 else 0.0
        is_finite = isfinite(step)
        step = step if is_finite else 0.0
        if has_squares:
            for i in range(len(x)):
                own = slots[where[i]]
                own[at.WEIGHT], own[at.SQUARES] = own[at.WEIGHT] + step * direction[i], squares[i]
        elif step:
            for i in range(len(x)):
                slots[where[i], at.WEIGHT] += step * direction[i]
        if not is_finite:
            return False
        if penalised:
            advance_clock(slots, totals, where, time, settings)
            score = offset + dot(slots, where, x)
    return True


@helper
def is_penalised(settings: FloatArray) -> bool:
    return settings[at.L1] > 0 or settings[at.L2] > 0


@helper
def current_weight(slots: FloatArray, feature: int, clock: float, settings: FloatArray) -> float:
    """The weight after dw/dt = -l2 w - l1 sign(w) has run since it was last shrunk.

    This is the exact solution, so catching up late equals shrinking at every row.
    """
    weight, elapsed = slots[feature, at.WEIGHT], clock - slots[feature, at.SHRUNK_AT]
    if weight == 0 or elapsed == 0 or feature == len(slots) - 1:
        return weight
    if settings[at.IS_ADAPTIVE]:
        # The penalty goes at the feature's own rate, as the loss does.
        elapsed /= (
            slots[feature, at.SCALE] * slots[feature, at.SCALE] * sqrt(slots[feature, at.SQUARES])
        )
    l1, l2 = settings[at.L1], settings[at.L2]
    lost = -expm1(-l2 * elapsed) if l2 > 0 else 0.0
    size = abs(weight) * (1 - lost) - l1 * (lost / l2 if l2 > 0 else elapsed)
    return copysign(size, weight) if size > 0 else 0.0


@helper
def advance_clock(
    slots: FloatArray, totals: FloatArray, where: IntArray, time: float, settings: FloatArray
) -> None:
    """Let time pass, and bring the row's own weights up to date."""
    totals[at.CLOCK] += time
    clock = totals[at.CLOCK]
    if max(settings[at.L1], settings[at.L2]) * clock > _LATEST:
        for feature in range(len(slots)):
            if slots[feature, at.WEIGHT] != 0:
                slots[feature, at.WEIGHT] = current_weight(slots, feature, clock, settings)
                slots[feature, at.SHRUNK_AT] = 0.0
        clock = totals[at.CLOCK] = 0.0
    for feature in where:
        slots[feature, at.WEIGHT] = current_weight(slots, feature, clock, settings)
        slots[feature, at.SHRUNK_AT] = clock
