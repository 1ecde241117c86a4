"""Tokens and numbers in a line of bytes.

Every scan stops at a line feed, and the buffer ends in one, so none can leave the buffer.
"""

from math import nan

import numpy as np

from fewlabels._online.kernels.compiling import helper
from fewlabels._online.kernels.murmur import Bytes, byte, finished, mixed, name_hash

TAB, LINE_FEED, SPACE, QUOTE, PLUS, MINUS, POINT, COLON, UNKNOWN, BAR = b"\t\n '+-.:?|"

_POWERS = np.array([float(f"1e{power}") for power in range(309)])
_ENDS_NAME = np.array([sign <= SPACE or sign in (BAR, COLON) for sign in range(256)])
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
def read_name(data: Bytes, start: int, seed: int) -> tuple[int, int]:
    """A name's ``name_hash`` and its end. A word is hashed as it is scanned."""
    at, state, word, shift = start, seed, 0, 0
    if 48 <= byte(data, at) <= 57 or _ENDS_NAME[byte(data, at)]:
        while not _ENDS_NAME[byte(data, at)]:
            at += 1
        return name_hash(data, start, at, seed), at
    while not _ENDS_NAME[byte(data, at)]:
        word, shift, at = word | byte(data, at) << shift, shift + 8, at + 1
        if shift == 32:
            state, word, shift = mixed(state, word), 0, 0
    return finished(state, word, at - start), at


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
def read_value(data: Bytes, start: int) -> tuple[float, int]:
    """As ``read_number``, with fewer tests on the way for a short decimal such as -1.25."""
    is_negative = byte(data, start) == MINUS
    first = at = start + is_negative
    digits = places = 0
    while 48 <= byte(data, at) <= 57:
        digits, at = digits * 10 + byte(data, at) - 48, at + 1
    if at > first and byte(data, at) == POINT:
        places = at = at + 1
        while 48 <= byte(data, at) <= 57:
            digits, at = digits * 10 + byte(data, at) - 48, at + 1
        places = at - places
    if not 0 < at - first <= 17 or byte(data, at) > SPACE:
        return read_number(data, start)
    return digits * (1 - 2 * is_negative) / _POWERS[np.uint64(places)], at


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
