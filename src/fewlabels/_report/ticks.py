"""Tick labels that are short, show whole values and never overlap, at any magnitude."""

from collections.abc import Sequence
from math import floor, log10

import numpy as np
from matplotlib import ticker
from matplotlib.axis import Axis

# In units of the font's size: a digit's width, a line's height, and the least gap between labels.
_DIGIT, _LINE, _GAP = 0.64, 1.2, 0.8

_STEPS = [1, 2, 2.5, 5, 10]
_MOST_BINS = 7


def make_legible(axis: Axis) -> None:
    """Ticks and labels that the plot chose for itself, such as names or percentages, stay."""
    locator, formatter = axis.get_major_locator(), axis.get_major_formatter()
    if not isinstance(locator, ticker.MaxNLocator | ticker.LogLocator):
        return
    if isinstance(formatter, ticker.ScalarFormatter | ticker.LogFormatter):
        axis.set_major_formatter(_Numbers())
    axis.set_major_locator(_Spaced(axis, is_whole=getattr(locator, "_integer", False)))
    axis.set_minor_locator(ticker.NullLocator())


def tick_labels(values: Sequence[float], is_log: bool = False) -> list[str]:
    """Each with just the digits that it needs, and all in one notation.

    >>> tick_labels([0, 2500, 5000]), tick_labels([1e-9, 1.5e-9]), tick_labels([0.5, 1])
    (['0', '2,500', '5,000'], ['1e-9', '1.5e-9'], ['0.5', '1.0'])
    """
    if not (sizes := [abs(value) for value in values if value]):
        return ["0"] * len(values)
    # What lies below a thousandth of the spacing is the arithmetic's rounding.
    spacing = np.diff(values).min() if len(values) > 1 else sizes[0] * 1e-9
    places = [3 - floor(log10(value if is_log else abs(spacing))) for value in values]
    values = [round(float(value), at) + 0.0 for value, at in zip(values, places, strict=True)]
    extremes = [min(sizes), max(sizes)] if is_log else [max(sizes)]
    if not all(1e-4 <= size < 1e7 for size in extremes):
        scientific = (np.format_float_scientific(v, trim="-", exp_digits=1) for v in values)
        return [text.replace("+", "").removesuffix("e0") for text in scientific]
    decimals = [len(np.format_float_positional(value).partition(".")[2]) for value in values]
    pairs = zip(values, decimals, strict=True)
    return [f"{value:,.{own if is_log else max(decimals)}f}" for value, own in pairs]


class _Numbers(ticker.Formatter):
    """Matplotlib's own puts a factor or an offset in a corner, where it is overlooked."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.format_ticks([x])[0]

    def format_ticks(self, values: list[float]) -> list[str]:
        is_log = isinstance(self.axis, Axis) and self.axis.get_scale() == "log"
        return [self.fix_minus(label) for label in tick_labels(values, is_log)]


class _Spaced(ticker.Locator):
    """The most round values whose labels fit along the axis, as it is laid out now."""

    def __init__(self, axis: Axis, is_whole: bool) -> None:
        self._axis, self._is_whole = axis, is_whole

    def __call__(self) -> list[float]:
        low, high = sorted(self._axis.get_view_interval())
        choices: list[ticker.Locator] = [
            ticker.MaxNLocator(bins, steps=_STEPS, integer=self._is_whole)
            for bins in range(_MOST_BINS, 0, -1)
        ]
        if self._axis.get_scale() == "log" and high > 8 * low:
            decades = np.ceil(np.log10(high) - np.log10(low))
            choices = [ticker.LogLocator(subs=(1, 2, 5), numticks=99)] if decades <= 3 else []
            choices += [ticker.LogLocator(numticks=count) for count in range(_MOST_BINS + 2, 1, -1)]
        within = [[t for t in each.tick_values(low, high) if low <= t <= high] for each in choices]
        ends = within[0][:: max(len(within[0]) - 1, 1)]
        return next(filter(self._fit, [*within, ends]), ends[:1])

    def _fit(self, ticks: list[float]) -> bool:
        if len(ticks) < 2:
            return False
        axis, box = self._axis, self._axis.axes.bbox
        is_across = axis.axis_name == "x"  # type: ignore[attr-defined]
        places = axis.get_transform().transform([*axis.get_view_interval(), *ticks])
        length = (box.width if is_across else box.height) * 72 / axis.axes.figure.dpi
        gaps = np.abs(np.diff(places[2:]) / (places[1] - places[0])) * length
        labels = axis.get_major_formatter().format_ticks(ticks)
        sizes = np.array([_DIGIT * len(label) if is_across else _LINE for label in labels])
        font = float(axis.majorTicks[0].label1.get_fontsize())
        return bool((gaps >= font * ((sizes[1:] + sizes[:-1]) / 2 + _GAP)).all())
