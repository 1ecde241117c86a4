"""Parse Vowpal Wabbit's lines: ``label importance offset 'tag|namespace:scale name:value``.

Every scan stops at a line feed, and the buffer ends in one, so none can leave the buffer.
"""

from __future__ import annotations

from math import isnan, nan

import numpy as np

from fewlabels._core.arrays import LARGEST_VALUE, FloatArray, IntArray
from fewlabels._importance_updates.compiling import (
    SPAN,
    bytes_between,
    helper,
    kernel,
    lowest_bit,
    word_at,
)
from fewlabels._streams.hashing import (
    WORD,
    Bytes,
    Positions,
    byte,
    finished,
    merge_repeats,
    mixed,
    name_hash,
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

TAB, LINE_FEED, SPACE, QUOTE, PLUS, MINUS, POINT, COLON, UNKNOWN, BAR = b"\t\n '+-.:?|"

_POWERS = np.array([float(f"1e{power}") for power in range(309)])
_WHOLE_POWERS = 10 ** np.arange(9)
_MOST_DIGITS = 10**17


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


@helper
def after_blanks(data: Bytes, at: int) -> int:
    while byte(data, at) <= SPACE and byte(data, at) != LINE_FEED:
        at += 1
    return at


@helper
def ends_token(sign: int) -> bool:
    return sign <= SPACE or sign == BAR


@helper
def token_end(data: Bytes, at: int) -> int:
    while not ends_token(byte(data, at)):
        at += 1
    return at


@helper
def look_ahead(data: Bytes, at: int) -> tuple[int, int, int]:
    """Where a token's name ends, where the token does, and a bit for each byte that is no digit.

    Finding these at once spares the branches that a scan would mispredict. For a long token, or
    one too near the buffer's end to be read a word at a time, the bits are all zero.
    """
    if at + SPAN + 8 <= len(data):
        ends = bytes_between(data, at, 0, SPACE) | bytes_between(data, at, BAR, BAR)
        if ends:
            name_end = at + lowest_bit(ends | bytes_between(data, at, COLON, COLON))
            return name_end, at + lowest_bit(ends), ~bytes_between(data, at, 48, 57)
    while not ends_token(byte(data, at)) and byte(data, at) != COLON:
        at += 1
    return at, token_end(data, at), 0


@helper
def _whole_number(data: Bytes, at: int, n_digits: int) -> int:
    """Up to eight digits, joined in pairs, fours and then eights by one product each."""
    half = np.uint64(32 - 4 * n_digits)
    word = word_at(data, at) << half << half
    word = (word & np.uint64(0x0F0F0F0F0F0F0F0F)) * np.uint64(1 + (10 << 8)) >> np.uint64(8)
    word = (word & np.uint64(0x00FF00FF00FF00FF)) * np.uint64(1 + (100 << 16)) >> np.uint64(16)
    word = (word & np.uint64(0x0000FFFF0000FFFF)) * np.uint64(1 + (10000 << 32)) >> np.uint64(32)
    return np.int64(word)  # type: ignore[return-value]


@helper
def read_name(data: Bytes, start: int, end: int, others: int, seed: int) -> int:
    """A name's ``name_hash``. ``others`` are the bits from ``look_ahead``."""
    length = end - start
    if others and lowest_bit(others) < length:
        state, last = seed, end - (length & 3)
        while start < last:
            state, start = mixed(state, np.int64(word_at(data, start)) & WORD), start + 4  # type: ignore[arg-type]
        tail = np.int64(word_at(data, last)) & (1 << 8 * (length & 3)) - 1
        return finished(state, tail, length)  # type: ignore[arg-type]
    if others and length <= 8:
        return (_whole_number(data, start, length) + seed) & WORD
    return name_hash(data, start, end, seed)


@helper
def _is_sign(sign: int) -> bool:
    return (sign == MINUS) | (sign == PLUS)


@helper
def read_number(data: Bytes, at: int) -> tuple[float, int]:
    """The token's value, or NaN if it is no plain number, and where the token ends.

    Up to 15 digits with an exponent up to 22 are rounded exactly, and others within 1e-15.
    """
    first = byte(data, at)
    at += _is_sign(first)
    digits, power, start = 0, 0, at
    while 48 <= byte(data, at) <= 57:
        if digits < _MOST_DIGITS:
            digits = digits * 10 + byte(data, at) - 48
        else:
            power += 1
        at += 1
    if byte(data, at) == POINT:
        at, start = at + 1, start + 1
        while 48 <= byte(data, at) <= 57:
            if digits < _MOST_DIGITS:
                digits, power = digits * 10 + byte(data, at) - 48, power - 1
            at += 1
    is_number = at > start
    if is_number and byte(data, at) | 32 == 101:
        sign = byte(data, at + 1)
        at += 1 + _is_sign(sign)
        exponent, start = 0, at
        while 48 <= byte(data, at) <= 57:
            exponent = min(exponent * 10 + byte(data, at) - 48, 10**9)
            at += 1
        power += -exponent if sign == MINUS else exponent
        is_number = at > start
    if not is_number or not ends_token(byte(data, at)):
        return nan, token_end(data, at)
    if power >= 0:
        value = digits * _POWERS[min(power, 308)]
    else:
        value = digits / _POWERS[-power] if power >= -308 else 0.0
    return value * (1 - 2 * (first == MINUS)), at


@helper
def read_value(data: Bytes, start: int, end: int, others: int) -> float:
    """Read a number, quickly for a decimal such as -1.25. The bits begin at ``start``."""
    is_negative = byte(data, start) == MINUS
    first, others = start + is_negative, others >> is_negative
    whole = lowest_bit(others)
    if 0 < whole <= 8:
        has_point = byte(data, first + whole) == POINT
        places = lowest_bit(others >> whole + 1) * has_point
        if places <= 8 and first + whole + has_point + places == end:
            digits = _whole_number(data, first, whole) * _WHOLE_POWERS[np.uint64(places)]
            digits += _whole_number(data, first + whole + 1, places)
            return digits * (1 - 2 * is_negative) / _POWERS[np.uint64(places)]
    return read_number(data, start)[0]


@helper
def is_word(data: Bytes, start: int, end: int) -> bool:
    """Whether a token is text, and not a spoilt number such as 1,5, nan or -inf."""
    first = byte(data, start)
    if start == end or 48 <= first <= 57 or PLUS <= first <= POINT:
        return False
    letters = 0
    for at in range(start, min(end, start + 7)):
        letters = letters << 8 | byte(data, at) | 32
    is_infinity = end - start == 8 and letters == 0x696E66696E6974
    # The others spell nan and inf, and the last begins a typographic minus sign.
    return not (
        is_infinity
        or letters == 0x6E616E
        or letters == 0x696E66
        or (end - start > 3 and letters >> 8 * (min(end - start, 7) - 3) == 0xE2A8B2)
    )
