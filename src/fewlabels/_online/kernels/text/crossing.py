"""Add n-grams and products of namespaces to parsed rows, hashed as Vowpal Wabbit hashes them."""

import numpy as np

from fewlabels._core.arrays import LARGEST_VALUE, FloatArray, IntArray
from fewlabels._online.kernels.compiling import apart, helper, kernel
from fewlabels._online.kernels.text.vw_parser import GROUP_SHIFT, Positions, put
from fewlabels._online.kernels.vectors import inner

_GRAM_FACTOR, _PRODUCT_FACTOR = 27942141, 16777619

# The rows of ``groups``: each group's count of features and its start in the workspace, and then
# the groups that the row has.
_COUNT, _START, _PRESENT = range(3)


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
def _put_products(
    seen: Positions, out: IntArray, out_values: FloatArray, first: int, count: int,
    hashes: IntArray, own: FloatArray, left: tuple[int, int], right: tuple[int, int],
) -> int:  # fmt: skip
    """Multiply two spans of the workspace. Within one span, each pair counts once."""
    mask = len(seen) - 1
    for i in range(np.uint64(left[0]), np.uint64(left[1])):
        half, factor = hashes[i] * _PRODUCT_FACTOR & mask, own[i]
        for j in range(i if left[0] == right[0] else np.uint64(right[0]), np.uint64(right[1])):
            count = put(seen, out, out_values, first, count, half ^ hashes[j], factor * own[j])
    return count


@kernel
def cross_rows(
    parsed: tuple[IntArray, IntArray, FloatArray],
    pairs: IntArray,
    longest_gram: int,
    seen: Positions,
    groups: IntArray,
    workspace: tuple[IntArray, FloatArray],
    crossed: tuple[IntArray, IntArray, FloatArray],
) -> tuple[int, int]:
    """Fill ``crossed`` while there is room. Return the rows done, and the next one's size.

    A group is the namespaces that share a first letter, and ``pairs[a, b]`` says whether to
    multiply two. The size is -1 for a row with a product that is too large.
    """
    (starts, features, values), (hashes, own), (ends, out, out_values) = parsed, workspace, crossed
    mask, count = len(seen) - 1, 0
    ends[0] = 0
    for row in range(len(starts) - 1):
        n_groups, size = _count_groups(features, starts[row], starts[row + 1], groups), 0
        present = groups[_PRESENT, :n_groups]
        for a in present:
            groups[_START, a] = size
            size += _with_grams(groups[_COUNT, a], longest_gram)
        for a in present:
            for b in present:
                n = _with_grams(groups[_COUNT, a], longest_gram)
                m = _with_grams(groups[_COUNT, b], longest_gram)
                size += pairs[a, b] * (n * (n + 1) // 2 if a == b else n * m)
        for a in present:
            groups[_COUNT, a] = 0
        if count + size > len(out):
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
        first = count
        for a in present:
            start, n = groups[_START, a], groups[_COUNT, a]
            shorter, at = start, start + n
            for more in range(1, min(longest_gram, n)):
                for i in range(n - more):
                    gram = hashes[shorter + i] * _GRAM_FACTOR + hashes[start + i + more]
                    hashes[at + i], own[at + i] = gram & mask, 1.0
                shorter, at = at, at + n - more
            groups[_COUNT, a] = at - start
            for i in range(np.uint64(start), np.uint64(at)):
                count = put(seen, out, out_values, first, count, hashes[i], own[i])
        for a in present:
            for b in present:
                if pairs[a, b]:
                    left = groups[_START, a], groups[_START, a] + groups[_COUNT, a]
                    right = groups[_START, b], groups[_START, b] + groups[_COUNT, b]
                    count = _put_products(
                        seen, out, out_values, first, count, hashes, own, left, right
                    )
        for a in present:
            groups[_COUNT, a] = 0
        # No product exceeds the sum of the squares, which clears nearly every row.
        given = values[starts[row] : end]
        if not inner(given, given) <= LARGEST_VALUE:
            for value in out_values[first:count]:
                if not abs(value) <= LARGEST_VALUE:
                    return row, -1
        ends[row + 1] = count
    return len(starts) - 1, 0
