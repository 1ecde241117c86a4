"""Tokens and numbers in a line of bytes.

Every scan stops at a line feed, and the buffer ends in one, so none can leave the buffer.
"""

from math import nan

import numpy as np

from fewlabels._online.kernels.compiling import helper
from fewlabels._online.kernels.machine import SPAN, bytes_between, lowest_bit, word_at
from fewlabels._online.kernels.text.murmur import WORD, Bytes, byte, finished, mixed, name_hash

TAB, LINE_FEED, SPACE, QUOTE, PLUS, MINUS, POINT, COLON, UNKNOWN, BAR = b"\t\n '+-.:?|"

_POWERS = np.array([float(f"1e{power}") for power in range(309)])
_WHOLE_POWERS = 10 ** np.arange(9)
_MOST_DIGITS = 10**17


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
    """As ``read_number``, but quick for a decimal such as -1.25. The bits begin at ``start``."""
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
