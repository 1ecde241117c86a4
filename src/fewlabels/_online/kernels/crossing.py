"""Add n-grams and products of namespaces to parsed rows, hashed as Vowpal Wabbit hashes them."""

from fewlabels._core.arrays import LARGEST_VALUE, FloatArray, IntArray
from fewlabels._online.kernels.compiling import helper, kernel
from fewlabels._online.kernels.vw_parser import GROUP_SHIFT, N_GROUPS, put

_GRAM_FACTOR, _PRODUCT_FACTOR = 27942141, 16777619

# The rows of ``groups``: each group's count of features and its start in the workspace, and then
# the groups that the row has.
_COUNT, _START, _PRESENT = range(3)


@helper
def _with_grams(count: int, longest: int) -> int:
    longest = min(longest, count)
    return longest * count - longest * (longest - 1) // 2


@helper
def _count_groups(features: IntArray, groups: IntArray) -> int:
    n_groups = 0
    for feature in features:
        group = feature >> GROUP_SHIFT & N_GROUPS - 1
        if not groups[_COUNT, group]:
            groups[_PRESENT, n_groups] = group
            n_groups += 1
        groups[_COUNT, group] += 1
    return n_groups


@kernel
def cross_rows(
    parsed: tuple[IntArray, IntArray, FloatArray],
    pairs: IntArray,
    longest_gram: int,
    seen: IntArray,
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
        n_groups, size = _count_groups(features[starts[row] : starts[row + 1]], groups), 0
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

        for i in range(starts[row], starts[row + 1]):
            a = features[i] >> GROUP_SHIFT & N_GROUPS - 1
            at = groups[_START, a] + groups[_COUNT, a]
            hashes[at], own[at] = features[i] & mask, values[i]
            groups[_COUNT, a] += 1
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
            for i in range(start, at):
                count = put(seen, out, out_values, first, count, hashes[i], own[i])
        is_usable = True
        for a in present:
            for b in present:
                start, end = groups[_START, b], groups[_START, b] + groups[_COUNT, b]
                if not pairs[a, b]:
                    continue
                for i in range(groups[_START, a], groups[_START, a] + groups[_COUNT, a]):
                    half, factor = hashes[i] * _PRODUCT_FACTOR, own[i]
                    others, sizes = (
                        hashes[i if a == b else start : end],
                        own[i if a == b else start :],
                    )
                    for j in range(len(others)):
                        feature, value = (half ^ others[j]) & mask, factor * sizes[j]
                        is_usable &= abs(value) <= LARGEST_VALUE
                        count = put(seen, out, out_values, first, count, feature, value)
        for a in present:
            groups[_COUNT, a] = 0
        if not is_usable:
            return row, -1
        ends[row + 1] = count
    return len(starts) - 1, 0
