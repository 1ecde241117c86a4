"""Hash feature names as Vowpal Wabbit does, and sum a row's values that share a hash."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._importance_updates.compiling import apart, helper, kernel, lowest_bit
from fewlabels._importance_updates.sgd import are_equal

Bytes = NDArray[np.uint8]

WORD = 0xFFFFFFFF

# Where in the row each hash last comes. Half the usual width keeps more of it in the cache.
Positions = NDArray[np.uint32]

# A mask of this many bits stays positive.
_BITS = 62


@helper
def byte(data: Bytes, position: int) -> int:
    # An unsigned position spares numba's test for counting from the end.
    return np.int64(data[np.uint64(position)])  # type: ignore[return-value]


@helper
def _scrambled(word: int) -> int:
    word = (word * 0xCC9E2D51) & WORD
    return ((word << 15 | word >> 17) * 0x1B873593) & WORD


@helper
def mixed(state: int, word: int) -> int:
    state ^= _scrambled(word)
    return ((state << 13 | state >> 19) * 5 + 0xE6546B64) & WORD


@helper
def finished(state: int, tail: int, length: int) -> int:
    state ^= _scrambled(tail) ^ length
    state = ((state ^ state >> 16) * 0x85EBCA6B) & WORD
    state = ((state ^ state >> 13) * 0xC2B2AE35) & WORD
    return state ^ state >> 16


@helper
def murmur(data: Bytes, start: int, end: int, seed: int) -> int:
    """Austin Appleby's MurmurHash3 (x86, 32 bits) of ``data[start:end]``."""
    state, word, shift = seed, 0, 0
    for position in range(start, end):
        word |= byte(data, position) << shift
        shift += 8
        if shift == 32:
            state, word, shift = mixed(state, word), 0, 0
    return finished(state, word, end - start)


@helper
def name_hash(data: Bytes, start: int, end: int, seed: int) -> int:
    """A name of digits alone stands for that number, counted from the seed."""
    number = 0
    for position in range(start, end):
        digit = byte(data, position) - 48
        if not 0 <= digit <= 9:
            return murmur(data, start, end, seed)
        number = (number * 10 + digit) & WORD
    return (number + seed) & WORD


@kernel
def hash_texts(data: Bytes, ends: IntArray, seed: int, hashes: IntArray) -> None:
    """Hash texts that lie end to end in ``data``."""
    for index in range(len(ends)):
        hashes[index] = murmur(data, ends[index - 1] if index else 0, ends[index], seed)


@apart
def merge_repeats(seen: Positions, features: IntArray, values: FloatArray, last: IntArray) -> int:
    """Shorten the row in place, and return its length. ``last`` is the merged row before it."""
    if are_equal(features, last):
        return len(features)
    # Unsigned positions spare numba's test for counting from the end.
    for i in range(len(features)):
        seen[np.uint64(features[i])] = i
    count = 0
    for start in range(0, len(features), _BITS):
        # A branch at each feature would be mispredicted, so a mask says which come again.
        own, again = features[start : start + _BITS], 0
        for i in range(len(own)):
            again |= int(seen[np.uint64(own[i])] != start + i) << i
        kept = again ^ (1 << len(own)) - 1
        while again:
            at, again = np.uint64(start + lowest_bit(again)), again & again - 1
            values[seen[np.uint64(features[at])]] += values[at]
        while kept:
            at, kept = np.uint64(start + lowest_bit(kept)), kept & kept - 1
            features[np.uint64(count)], values[np.uint64(count)] = features[at], values[at]
            count += 1
    return count
