"""Vowpal Wabbit's text format: ``label importance offset 'tag|namespace:scale name:value``."""

from math import isnan, nan

import numpy as np

from fewlabels._core.arrays import LARGEST_VALUE, FloatArray, IntArray
from fewlabels._online.kernels.compiling import helper, kernel
from fewlabels._online.kernels.machine import SPAN
from fewlabels._online.kernels.text.murmur import Bytes, byte, name_hash
from fewlabels._online.kernels.text.repeats import Positions, merge_repeats
from fewlabels._online.kernels.text.vw_tokens import (
    BAR,
    LINE_FEED,
    QUOTE,
    SPACE,
    TAB,
    UNKNOWN,
    after_blanks,
    ends_token,
    is_word,
    look_ahead,
    read_name,
    read_number,
    read_value,
)

FINE, NO_BAR, LONG_HEADER, BAD_IMPORTANCE, BAD_OFFSET, BAD_SCALE, BAD_VALUE = range(7)

# The rows of ``marks``: a row's line in the block, and positions in the bytes.
N_MARKS = 7
LINE, LABEL_START, LABEL_END, TAG_START, TAG_END, FIRST_BAR, LINE_END = range(N_MARKS)

# The rows of ``numbers``. A label that is absent, or is not a number, is NaN.
# The last four are 1 where a line is allowed, but may not mean what its writer thinks.
N_NUMBERS = 7
LABEL, IMPORTANCE, OFFSET = range(3)
LABEL_AT_BAR, NUMBER_AT_BAR, TEXT_BEFORE_TAB, EMPTY_NAMESPACE = range(3, N_NUMBERS)

# A feature that is still to be crossed has its namespace's first byte above its hash.
GROUP_SHIFT, N_GROUPS = 32, 256


@helper
def _read_header(
    data: Bytes, at: int, row: int, marks: IntArray, numbers: FloatArray
) -> tuple[int, int]:
    """Read up to the first bar. Return what is wrong, and the position of that or of the bar."""
    bar, has_tab = at, False
    while byte(data, bar) != BAR:
        if byte(data, bar) == LINE_FEED:
            return NO_BAR, at
        if byte(data, bar) == TAB and not has_tab:
            at, has_tab = after_blanks(data, bar), True
        bar += 1
    numbers[TEXT_BEFORE_TAB, row] = has_tab
    marks[FIRST_BAR, row] = bar
    marks[LABEL_START, row] = marks[LABEL_END, row] = marks[TAG_START, row] = bar
    marks[TAG_END, row] = bar
    numbers[LABEL, row], numbers[IMPORTANCE, row] = nan, 1.0
    numbers[OFFSET, row] = numbers[LABEL_AT_BAR, row] = numbers[NUMBER_AT_BAR, row] = 0.0
    numbers[EMPTY_NAMESPACE, row] = 0.0
    field = 0
    while at < bar:
        value, end = read_number(data, at)
        following = after_blanks(data, end)
        is_unknown = end == at + 1 and byte(data, at) == UNKNOWN
        is_quoted = byte(data, at) == QUOTE
        if following == bar and (is_quoted or end == bar):
            marks[TAG_START, row], marks[TAG_END, row] = at + is_quoted, end
            numbers[NUMBER_AT_BAR if field else LABEL_AT_BAR, row] = not isnan(value)
        elif field == 0:
            if not is_unknown:
                marks[LABEL_START, row], marks[LABEL_END, row], numbers[LABEL, row] = at, end, value
        elif field == 1 and is_unknown:
            # The label was typed before the question mark, not over it.
            field -= 1
        elif field == 1:
            if not 0 <= value <= LARGEST_VALUE:
                return BAD_IMPORTANCE, at
            numbers[IMPORTANCE, row] = value
        elif field == 2:
            if not abs(value) <= LARGEST_VALUE:
                return BAD_OFFSET, at
            numbers[OFFSET, row] = value
        else:
            return LONG_HEADER, at
        field, at = field + 1, following
    return FINE, bar


@kernel
def parse_lines(
    data: Bytes,
    is_for_crossing: bool,
    seen: Positions,
    starts: IntArray,
    features: IntArray,
    values: FloatArray,
    marks: IntArray,
    numbers: FloatArray,
) -> tuple[int, int, int, int]:
    """Parse lines into sparse rows. Return the rows read, the fault, its line and its position.

    ``data`` must end in a line feed. There must be room for a row in each line, and for a
    feature in every two bytes. ``seen`` has a place for each hash, and may hold anything from 0.
    """
    mask, at, row, line, count = len(seen) - 1, 0, 0, 0, 0
    starts[0] = 0
    while at < len(data):
        at = after_blanks(data, at)
        if byte(data, at) != LINE_FEED:
            fault, at = _read_header(data, at, row, marks, numbers)
            if fault:
                return row, fault, line, at
            first, seed, scale, unnamed, mark = count, 0, 1.0, 0, 0
            while byte(data, at) != LINE_FEED:
                token = at
                if byte(data, at) == BAR:
                    colon, at, others = look_ahead(data, token + 1)
                    seed, scale, unnamed = read_name(data, token + 1, colon, others, 0), 1.0, 0
                    group = byte(data, token + 1) if colon > token + 1 else SPACE
                    mark = group << GROUP_SHIFT if is_for_crossing else 0
                    if colon < at:
                        scale = read_number(data, colon + 1)[0]
                        if not abs(scale) <= LARGEST_VALUE:
                            return row, BAD_SCALE, line, token + 1
                    at = after_blanks(data, at)
                    if group != SPACE and ends_token(byte(data, at)):
                        numbers[EMPTY_NAMESPACE, row] = 1.0
                    continue
                colon, at, others = look_ahead(data, token)
                feature, value = read_name(data, token, colon, others, seed), scale
                if colon < at:
                    value = read_value(data, colon + 1, at, others >> min(colon + 1 - token, SPAN))
                    if isnan(value) and is_word(data, colon + 1, at):
                        feature, value = name_hash(data, colon + 1, at, feature), 1.0
                    else:
                        value *= scale
                        if colon == token:
                            feature, unnamed = seed + unnamed, unnamed + 1
                if not abs(value) <= LARGEST_VALUE:
                    return row, BAD_VALUE, line, token
                if value != 0:
                    place, count = np.uint64(count), count + 1
                    features[place], values[place] = feature & mask | mark, value
                at = after_blanks(data, at)
            if not is_for_crossing:
                last = features[starts[max(row - 1, 0)] : first]
                count = first + merge_repeats(seen, features[first:count], values[first:], last)
            marks[LINE, row], marks[LINE_END, row] = line, at
            row += 1
            starts[row] = count
        at, line = at + 1, line + 1
    return row, FINE, line, at
