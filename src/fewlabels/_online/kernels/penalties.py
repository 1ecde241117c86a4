"""L1 and L2 penalties, applied to a weight only when it is next needed."""

from math import copysign, expm1, sqrt

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._online.kernels.compiling import helper
from fewlabels._online.kernels.layout import (
    CLOCK,
    IS_ADAPTIVE,
    L1,
    L2,
    SCALE,
    SHRUNK_AT,
    SQUARES,
    WEIGHT,
)

# Past this penalty times clock, rounding would begin to swallow a row's time.
_LATEST = 1e3


@helper
def is_penalised(settings: FloatArray) -> bool:
    return settings[L1] > 0 or settings[L2] > 0


@helper
def current_weight(slots: FloatArray, feature: int, clock: float, settings: FloatArray) -> float:
    """The weight after dw/dt = -l2 w - l1 sign(w) has run since it was last shrunk.

    This is the exact solution, so catching up late equals shrinking at every row.
    """
    weight, elapsed = slots[feature, WEIGHT], clock - slots[feature, SHRUNK_AT]
    if weight == 0 or elapsed == 0 or feature == len(slots) - 1:
        return weight
    if settings[IS_ADAPTIVE]:
        # The penalty goes at the feature's own rate, as the loss does.
        elapsed /= slots[feature, SCALE] * slots[feature, SCALE] * sqrt(slots[feature, SQUARES])
    l1, l2 = settings[L1], settings[L2]
    lost = -expm1(-l2 * elapsed) if l2 > 0 else 0.0
    size = abs(weight) * (1 - lost) - l1 * (lost / l2 if l2 > 0 else elapsed)
    return copysign(size, weight) if size > 0 else 0.0


@helper
def advance_clock(
    slots: FloatArray, totals: FloatArray, where: IntArray, time: float, settings: FloatArray
) -> None:
    """Let time pass, and bring the row's own weights up to date."""
    totals[CLOCK] += time
    clock = totals[CLOCK]
    if max(settings[L1], settings[L2]) * clock > _LATEST:
        for feature in range(len(slots)):
            if slots[feature, WEIGHT] != 0:
                slots[feature, WEIGHT] = current_weight(slots, feature, clock, settings)
                slots[feature, SHRUNK_AT] = 0.0
        clock = totals[CLOCK] = 0.0
    for feature in where:
        slots[feature, WEIGHT] = current_weight(slots, feature, clock, settings)
        slots[feature, SHRUNK_AT] = clock
