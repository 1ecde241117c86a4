"""Randomness keyed by (seed, row), so that splitting a pool cannot change a selection."""

import secrets
from enum import IntEnum
from numbers import Integral

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError

RandomState = int | np.integer | np.random.Generator | np.random.RandomState | None


class Stream(IntEnum):
    """Independent uses of one seed."""

    ARRIVAL = 0
    REPEAT = 1
    ACCEPT = 2
    AXIS = 3
    TIE = 4
    CANDIDATE = 5
    POOL_SAMPLE = 6
    WAVE = 7
    AVOID = 20
    GROUP = 21
    CHECK = 12
    TIER = 30
    OPINION = 40


def as_seed(random_state: RandomState) -> int:
    """Reduce any accepted source of randomness to one integer that can be recorded."""
    if random_state is None:
        return secrets.randbits(32)
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(4), "little")
    if not isinstance(random_state, Integral) or int(random_state) < 0:
        raise InputError(f"The seed {random_state!r} cannot be used. Give a whole number from 0.")
    return int(random_state)


def generator(seed: int, stream: Stream) -> np.random.Generator:
    """Randomness for steps that run in one place, in a fixed order."""
    return np.random.default_rng([int(stream), seed])


def row_uniforms(seed: int, stream: Stream, rows: IntArray) -> FloatArray:
    """One number in (0, 1) for each row, whatever other rows are asked for with it.

    This is SplitMix64 (Steele, Lea and Flood, 2014), read at the rows' positions.
    """
    start = np.random.SeedSequence([int(stream), seed]).generate_state(1, np.uint64)
    state = rows.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + start
    for shift, multiplier in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        state ^= state >> np.uint64(shift)
        state *= np.uint64(multiplier)
    state ^= state >> np.uint64(31)
    return ((state >> np.uint64(12)).astype(np.float64) + 0.5) * 2.0**-52
