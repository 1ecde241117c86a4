"""L1 and L2 penalties, applied to a weight only when it is next needed."""

from math import copysign, expm1, sqrt

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._online.kernels import layout as at
from fewlabels._online.kernels.compiling import helper

# Past this penalty times clock, rounding would begin to swallow a row's time.
_LATEST = 1e3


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
