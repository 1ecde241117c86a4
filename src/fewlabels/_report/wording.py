"""Numbers, intervals and a batch's diagnostics as people read them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import floor, isfinite, isnan, log10

from fewlabels._core.errors import counted
from fewlabels._models.accuracy import Estimate
from fewlabels._storage.study_record import StoredDiagnostics

TITLE = "How well the rows stand for the pool"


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
    """A share in percent, with a decimal near 0 and 100.

    >>> percentage(0.1234), percentage(0.0123), percentage(1e-5)
    ('12%', '1.2%', '0.0%')
    """
    return f"{share:.0%}" if 0.0995 <= share < 0.99 or share == 1 else f"{share:.1%}"


def in_percent(share: Estimate) -> Estimate:
    return Estimate(100 * share.value, 100 * share.lower, 100 * share.upper)


def level_name(level: float) -> str:
    """A level in percent.

    >>> level_name(0.9), level_name(0.975)
    ('90%', '97.5%')
    """
    return f"{100 * level:g}%"


def in_sentence(estimate: Estimate, level: float, shown: Callable[[float], str] = figure) -> str:
    """An estimate with its interval, for a sentence.

    >>> in_sentence(Estimate(2, 1.5, 3), 0.9)
    '2.00 (90% interval 1.50 to 3.00)'
    """
    ends = f"{shown(estimate.lower)} to {shown(estimate.upper)}"
    return f"{shown(estimate.value)} ({level_name(level)} interval {ends})"


def with_interval(estimate: Estimate, shown: Callable[[float], str] = "{:.1%}".format) -> str:
    """An estimate with its interval, for a table whose title names the level.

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


def explained(diagnostics: StoredDiagnostics, pool_size: int) -> list[str]:
    """Each diagnostic, with its meaning."""
    gain, (low, high) = diagnostics.noise_gain, diagnostics.spectrum
    preserved = low >= 0.5 and high <= 1.5
    fit = "a linear fit on those directions" if diagnostics.regularized else "the linear fit"
    noise = (
        "Noise gain infinite: the rows miss a pattern altogether, so label more."
        if gain is None
        else f"Noise gain {figure(gain, 2)}: for {fit}, expect an error (RMSE) about "
        f"{(1 + gain) ** 0.5 - 1:.1%} above that of labelling every row."
    )
    lines = [
        f"Rank {diagnostics.rank:,}: too many unknowns to fit one by one, so the rows are chosen "
        f"for {counted(diagnostics.directions, 'direction')}, of which one is the pool's average. "
        "The figures below describe those."
        if diagnostics.regularized
        else f"Rank {diagnostics.rank:,}: the model has {counted(diagnostics.rank, 'unknown')}.",
        *([] if diagnostics.remainder is None else [series_remark(diagnostics)]),
        noise,
        f"Spectrum {low:.2f} to {high:.2f}: how strongly the weighted rows show each pattern of "
        "the pool, where 1 is exact. "
        + ("That is a faithful picture." if preserved else "More labels would even that out."),
        f"Condition number K {figure(diagnostics.K)}: the most unusual row sways a fit "
        f"{figure(diagnostics.K / diagnostics.directions, 2)} times as much as an average one. "
        "The higher, the worse random rows do.",
        f"Pool size that K calls for, {diagnostics.pool_size_needed:,}: "
        + (
            "this pool is large enough to stand for future rows from the same source."
            if pool_size >= diagnostics.pool_size_needed
            else "this pool is smaller, so results hold for its own rows but are not guaranteed "
            "for future ones."
        ),
        f"Rho {diagnostics.rho:.2g}: how much the model's patterns overlap, where 0 is not at all.",
    ]
    if diagnostics.bound is not None:
        conditions = {
            "Norm preserving (spectrum within 0.5 to 1.5)": diagnostics.norm_preserving,
            "Noise controlling (no draw weighs too much)": diagnostics.noise_controlling,
        }
        lines += [
            f"{name}: {'held' if held else 'did not hold'}." for name, held in conditions.items()
        ]
        lines.append(
            f"So the paper's bound applies: the error's excess is at most a multiple of "
            f"{diagnostics.bound:.3g}, which is epsilon (1 + rho d²)."
            if all(conditions.values())
            else "So the paper's bound does not apply, though the fit is often good all the same."
        )
    return lines


def series_remark(diagnostics: StoredDiagnostics) -> str:
    return (
        f"Taylor series of degree {diagnostics.degree}: it misses the activation by at most "
        f"{diagnostics.remainder:.2g}, for inputs from -1 to 1."
    )
