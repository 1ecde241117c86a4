"""Numbers, shares and intervals as people read them."""

from collections.abc import Callable, Sequence
from math import floor, isfinite, isnan, log10

from fewlabels._models.accuracy import Estimate


def figure(value: float, digits: int = 3) -> str:
    """Round for reading.

    >>> figure(68123.4), figure(0.012345), figure(1.2e-11), figure(float("nan"))
    ('68,100', '0.0123', '1.2e-11', 'unknown')
    """
    if not isfinite(value):
        return "unknown"
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.{digits}g}"
    decimals = digits - 1 - floor(log10(abs(value)))
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def shortened(texts: Sequence[str], end: int) -> list[str]:
    """Keep ``end`` characters at either end of each text, or more until no two look alike.

    >>> shortened(["a long name of one thing", "a long name of two thing"], 4)
    ['a long ...e thing', 'a long ...o thing']
    """
    while True:
        cut = [t if len(t) <= 2 * end + 3 else f"{t[:end]}...{t[-end:]}" for t in texts]
        if len({*cut}) == len({*texts}):
            return cut
        end += 1 + end // 8


def percentage(share: float) -> str:
    """
    >>> percentage(0.1234), percentage(0.0123), percentage(1e-5)
    ('12%', '1.2%', '0.0%')
    """
    return f"{share:.0%}" if 0.0995 <= share < 0.99 or share == 1 else f"{share:.1%}"


def level_name(level: float) -> str:
    """
    >>> level_name(0.9), level_name(0.975)
    ('90%', '97.5%')
    """
    return f"{100 * level:g}%"


def in_sentence(estimate: Estimate, level: float, shown: Callable[[float], str] = figure) -> str:
    """
    >>> in_sentence(Estimate(2, 1.5, 3), 0.9)
    '2.00 (90% interval 1.50 to 3.00)'
    """
    ends = f"{shown(estimate.lower)} to {shown(estimate.upper)}"
    return f"{shown(estimate.value)} ({level_name(level)} interval {ends})"


def with_interval(estimate: Estimate, shown: Callable[[float], str] = "{:.1%}".format) -> str:
    """For a table, whose title names the level.

    >>> with_interval(Estimate(0.5, 0.25, 0.75)), with_interval(Estimate(float("nan"), 0, 1))
    ('50.0% (25.0% to 75.0%)', 'unknown')
    """
    if isnan(estimate.value):
        return "unknown"
    return f"{shown(estimate.value)} ({shown(estimate.lower)} to {shown(estimate.upper)})"


def chance_in_words(chance: float) -> str:
    if isnan(chance):
        return "unknown"
    return "under 1%" if 0 < chance < 0.01 else "over 99%" if chance > 0.99 else f"{chance:.0%}"
