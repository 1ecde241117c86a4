"""The n-grams and products of namespaces that --ngram and -q add to each row."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import LARGEST_VALUE, FloatArray, IntArray
from fewlabels._core.errors import InputError, quoted
from fewlabels._importance_updates.compiling import apart, helper, kernel
from fewlabels._importance_updates.inputs import Buffers, Rows
from fewlabels._importance_updates.sgd import inner
from fewlabels._labels.streamed import Place
from fewlabels._streams.hashing import Positions, merge_repeats
from fewlabels._streams.vw_parser import GROUP_SHIFT, N_GROUPS

MOST_FEATURES = 1_000_000
LONGEST_GRAM = 10

# Crossed rows are made this many features at a time, which stay in the processor's cache.
_BATCH = 1 << 19
_ANY = ":"

_GRAM_FACTOR, _PRODUCT_FACTOR = 27942141, 16777619

# The rows of ``groups``: each group's count of features and its start in the crossed rows, and then
# the groups that the row has.
_COUNT, _START, _PRESENT = range(3)


@dataclass(frozen=True)
class Crosses:
    """Pairs of namespaces to multiply, by their first letters, and the longest n-gram."""

    pairs: tuple[str, ...] = ()
    ngram: int = 1

    def __post_init__(self) -> None:
        for pair in self.pairs:
            if len(pair) != 2 or not pair.isascii():
                raise InputError(
                    f"-q cannot be {quoted(pair)}. Give the first letters of two namespaces, in "
                    "ASCII, such as -q ab. A colon stands for every namespace."
                )
        if not 1 <= self.ngram <= LONGEST_GRAM:
            raise InputError(f"--ngram cannot be {self.ngram}. Give from 1 to {LONGEST_GRAM}.")

    def __bool__(self) -> bool:
        return bool(self.pairs) or self.ngram > 1

    def __str__(self) -> str:
        flags = [f"-q {pair}" for pair in self.pairs] + [f"--ngram {self.ngram}"] * (self.ngram > 1)
        return " ".join(flags) or "neither -q nor --ngram"

    def matrix(self) -> IntArray:
        """1 for two groups that are multiplied. A pair that is named both ways counts once."""
        matrix = np.zeros((N_GROUPS, N_GROUPS), np.int64)
        for pair in self.pairs:
            first, second = (slice(None) if sign == _ANY else ord(sign) for sign in pair)
            matrix[first, second] = 1
        return matrix - np.tril(matrix & matrix.T, -1)

    def absent(self, letters: Iterable[str], rows: Rows) -> set[str]:
        """The letters that begin no namespace with a feature in these parsed rows."""
        groups = rows.features >> GROUP_SHIFT
        return {sign for sign in letters if sign != _ANY and not (groups == ord(sign)).any()}

    def crossed(
        self, rows: Rows, matrix: IntArray, seen: Positions, buffers: Buffers, place: Place
    ) -> Iterator[tuple[slice, Rows]]:
        """Yield consecutive spans of the parsed rows, each with all its features."""
        done, room, groups = 0, _BATCH, np.zeros((3, N_GROUPS), np.int64)
        while done < len(rows):
            ends = np.empty(len(rows) - done + 1, np.int64)
            features, values = buffers.take(room)
            parsed = rows.starts[done:], rows.features, rows.values
            crossed = ends, features, values
            count, size = cross_rows(parsed, matrix, self.ngram, seen, groups, crossed)
            if size < 0:
                raise InputError(
                    f"{place(done + count)}: a product of two values is over {LARGEST_VALUE:g}. "
                    "Scale the values down."
                )
            if size > MOST_FEATURES:
                raise InputError(
                    f"{place(done + count)}: with {self} this row has {size:,} features, and the "
                    f"limit is {MOST_FEATURES:,}. Multiply fewer or smaller namespaces."
                )
            if count:
                span, end = slice(done, done + count), ends[count]
                own = ends[: count + 1], features[:end], values[:end], rows.offsets[span]
                yield span, Rows.sparse(*own)
            done, room = done + count, max(_BATCH, size)


@helper
def _with_grams(count: int, longest: int) -> int:
    longest = min(longest, count)
    return longest * count - longest * (longest - 1) // 2


@helper
def _run(features: IntArray, start: int, end: int) -> tuple[int, int]:
    """A feature's group, and where the run of that group's features ends."""
    group, stop = features[np.uint64(start)] >> GROUP_SHIFT, start + 1
    while stop < end and features[np.uint64(stop)] >> GROUP_SHIFT == group:
        stop += 1
    return group, stop


@helper
def _count_groups(features: IntArray, start: int, end: int, groups: IntArray) -> int:
    n_groups = 0
    while start < end:
        group, stop = _run(features, start, end)
        if not groups[_COUNT, group]:
            groups[_PRESENT, n_groups] = group
            n_groups += 1
        groups[_COUNT, group] += stop - start
        start = stop
    return n_groups


@apart
def _add_products(
    out: IntArray, values: FloatArray, count: int, left: tuple[int, int], right: tuple[int, int],
    mask: int,
) -> int:  # fmt: skip
    """Multiply two spans of the row, and add to its end. Within one span, each pair counts once."""
    for i in range(left[0], left[1]):
        half, factor = out[i] * _PRODUCT_FACTOR & mask, values[i]
        start = i if left[0] == right[0] else right[0]
        for j in range(np.uint64(right[1] - start)):
            source, target = np.uint64(start) + j, np.uint64(count) + j
            out[target], values[target] = half ^ out[source], factor * values[source]
        count += right[1] - start
    return count


@kernel
def cross_rows(
    parsed: tuple[IntArray, IntArray, FloatArray],
    pairs: IntArray,
    longest_gram: int,
    seen: Positions,
    groups: IntArray,
    crossed: tuple[IntArray, IntArray, FloatArray],
) -> tuple[int, int]:
    """Fill ``crossed`` while there is room. Return the rows done, and the next one's size.

    A group is the namespaces that share a first letter, and ``pairs[a, b]`` says whether to
    multiply two. The size is -1 for a row with a product that is too large.
    """
    (starts, features, values), (ends, hashes, own) = parsed, crossed
    mask, count = len(seen) - 1, 0
    ends[0] = 0
    for row in range(len(starts) - 1):
        n_groups, size = _count_groups(features, starts[row], starts[row + 1], groups), 0
        present = groups[_PRESENT, :n_groups]
        for a in present:
            groups[_START, a] = count + size
            size += _with_grams(groups[_COUNT, a], longest_gram)
        first, count = count, count + size
        for a in present:
            for b in present:
                n = _with_grams(groups[_COUNT, a], longest_gram)
                m = _with_grams(groups[_COUNT, b], longest_gram)
                size += pairs[a, b] * (n * (n + 1) // 2 if a == b else n * m)
        for a in present:
            groups[_COUNT, a] = 0
        if first + size > len(hashes):
            return row, size

        start, end = starts[row], starts[row + 1]
        while start < end:
            a, stop = _run(features, start, end)
            at = np.uint64(groups[_START, a] + groups[_COUNT, a])
            for i in range(np.uint64(stop - start)):
                hashes[at + i] = features[np.uint64(start) + i] & mask
                own[at + i] = values[np.uint64(start) + i]
            groups[_COUNT, a] += stop - start
            start = stop
        for a in present:
            start, n = groups[_START, a], groups[_COUNT, a]
            shorter, at = start, start + n
            for more in range(1, min(longest_gram, n)):
                for i in range(n - more):
                    gram = hashes[shorter + i] * _GRAM_FACTOR + hashes[start + i + more]
                    hashes[at + i], own[at + i] = gram & mask, 1.0
                shorter, at = at, at + n - more
            groups[_COUNT, a] = at - start
        for a in present:
            for b in present:
                if pairs[a, b]:
                    left = groups[_START, a], groups[_START, a] + groups[_COUNT, a]
                    right = groups[_START, b], groups[_START, b] + groups[_COUNT, b]
                    count = _add_products(hashes, own, count, left, right, mask)
        last = hashes[ends[max(row - 1, 0)] : first]
        count = first + merge_repeats(seen, hashes[first:count], own[first:], last)
        for a in present:
            groups[_COUNT, a] = 0
        # No product exceeds the sum of the squares, which clears nearly every row.
        given = values[starts[row] : end]
        if not inner(given, given) <= LARGEST_VALUE:
            for value in own[first:count]:
                if not abs(value) <= LARGEST_VALUE:
                    return row, -1
        ends[row + 1] = count
    return len(starts) - 1, 0
