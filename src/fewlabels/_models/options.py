"""The scales that numbers are modelled on, and what the user says of scale and bounds."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError, listed, quoted, row_names
from fewlabels._labels.labels import Labels

ScaleName = Literal["linear", "sqrt", "log"]

ScaleOption = Literal["auto", "linear", "log"]
Bounds = tuple[float | None, float | None]

LEVEL = 0.9


@dataclass(frozen=True)
class Scale:
    """A rising function of the labels.

    Attributes
    ----------
    shift : float
        It is added first, so that a label of zero has a logarithm.
    top : float
        Past this value on the scale it goes on as a straight line, since squares and powers
        would magnify an extrapolation.
    """

    name: ScaleName = "linear"
    shift: float = 0.0
    top: float = 0.0

    @classmethod
    def of(cls, name: ScaleName, labels: FloatArray) -> Scale:
        """A curved scale takes a negative label for zero."""
        if name == "linear" or not len(positive := labels[labels > 0]):
            return cls()
        shift = min(np.median(positive) / 50, np.quantile(positive, 0.02) / 2)
        if (labels == 0).any():
            shift = np.quantile(positive, 0.1)
        scale = cls(name, float(shift) if name == "log" else 0.0, np.inf)
        values = scale(labels)
        room = min(np.ptp(values) / 4, 1.0 if name == "log" else np.inf)
        return replace(scale, top=float(values.max() + room))

    def __call__(self, labels: FloatArray) -> FloatArray:
        if self.name == "linear":
            return labels
        labels = np.maximum(labels, 0) + self.shift
        if self.name == "sqrt":
            within = np.sqrt(np.minimum(labels, self.top**2))
            return within + np.maximum(labels - self.top**2, 0) / (2 * self.top)
        most = np.exp(self.top)
        return np.log(np.minimum(labels, most)) + np.maximum(labels / most - 1, 0)

    def back(self, values: FloatArray) -> FloatArray:
        if self.name == "linear":
            return values
        within = np.minimum(values, self.top)
        if self.name == "sqrt":
            return np.maximum(within, 0) * (2 * values - within)
        return np.maximum(np.exp(within) * (1 + values - within) - self.shift, 0)

    def stretch(self, values: FloatArray, spread: float) -> FloatArray:
        """How many of the labels' units one unit of the scale covers around these values."""
        return (self.back(values + spread) - self.back(values - spread)) / (2 * spread)

    @property
    def unbent(self) -> Scale:
        """The scale with its curve followed to about a hundred times as far."""
        return replace(self, top=self.top + 5 if self.name == "log" else self.top * 10)


LINEAR = Scale()


def spans_orders(labels: FloatArray) -> bool:
    """Whether the labels are positive, and differ so much that errors are best told as factors."""
    if labels.min() < 0 or np.mean(labels > 0) < 0.95:
        return False
    positive = labels[labels > 0]
    low, high = np.quantile(positive, [0.05, 0.95])
    return bool(high >= 20 * low and positive.max() >= 100 * positive.min())


def winsorised(errors: FloatArray) -> FloatArray:
    """The errors, cut off at four times the root mean square of the usual ones.

    >>> winsorised(np.r_[np.ones(19), -1e6])[-2:]
    array([ 1., -4.])
    """
    sizes = np.abs(errors)
    usual = np.sqrt(np.mean(np.minimum(sizes, np.quantile(sizes, 0.9, method="higher")) ** 2))
    return np.clip(errors, -4 * usual, 4 * usual) if usual else errors


def is_usual_value(labels: FloatArray) -> np.ndarray:
    """Marks a value that over a fifth of the labels share, as zero does among counts or claims."""
    values, counts = np.unique(labels, return_counts=True)
    return (labels == values[counts.argmax()]) & (counts.max() > max(len(labels) / 5, 2))


@dataclass(frozen=True)
class Options:
    """The user's options for a fit. Without ``bounds``, the default takes them from the labels.

    ``sought`` is 1 in a search for the largest labels, and -1 in one for the smallest.
    ``level`` is that of the fit's intervals, for classes too.
    """

    scale: ScaleOption = "auto"
    bounds: Bounds | None = None
    sought: int = field(default=0, compare=False)
    level: float = field(default=LEVEL, compare=False)

    @classmethod
    def of(cls, scale: Any, bounds: Any) -> Options:
        if not isinstance(scale, str) or scale not in get_args(ScaleOption):
            raise InputError(
                f"There is no scale {quoted(scale)}. The scales are "
                f"{listed(get_args(ScaleOption))}."
            )
        if bounds is None:
            return cls(scale)  # type: ignore[arg-type]
        ends = list(bounds) if isinstance(bounds, tuple | list | np.ndarray) else []
        if len(ends) == 2 and all(end is None or isinstance(end, Real) for end in ends):
            low, high = open_ended((ends[0], ends[1]))
            if low < high:
                return cls(scale, (_finite(low), _finite(high)))  # type: ignore[arg-type]
        raise InputError(
            f"The bounds {bounds!r} cannot be used. Give the lowest value that a label can have, "
            "then the highest, such as 0 and 100. Either may be None."
        )

    def check(self, labels: Labels) -> None:
        if labels.target.task != "regression":
            if self != Options():
                raise InputError(
                    "These labels are classes, which have no scale and no bounds. Leave those out."
                )
            return
        values = labels.inner_values
        is_outside = clipped(values, self.bounds or (None, None)) != values
        rules = [(is_outside, "is outside the bounds", "widen them")]
        if self.scale == "log":
            rules.append((values < 0, "has no logarithm", "give the scale 'auto'"))
        for wrong, problem, remedy in rules:
            if wrong.any():
                row, value = labels.rows[wrong][0], labels.values[wrong][0]
                raise InputError(
                    f"The label {value:,.10g} of {row_names(row)} {problem}. "
                    f"Correct it, or {remedy}."
                )

    def bounds_for(self, labels: FloatArray, adapts: bool) -> Bounds:
        """Labels that are never negative have a floor. Shares and percentages pile up on top."""
        if self.bounds or not adapts or labels.min() < 0:
            return self.bounds or (0.0 if self.scale == "log" else None, None)
        values, counts = np.unique(labels, return_counts=True)
        is_piled = len(values) > 1 and values[-1] in (1, 100) and counts[-1] > counts[-2]
        is_binary = values[-1] == 1 and np.isin(values, (0, 1)).all()
        return 0.0, float(values[-1]) if is_piled or is_binary else None

    def scales_for(self, labels: Labels, adapts: bool) -> tuple[Scale, ...]:
        """The scales to try. The first serves where one must do."""
        names: tuple[ScaleName, ...] = ("log",) if self.scale == "log" else ("linear",)
        values, floor = labels.values, open_ended(self.bounds or (0, None))[0]
        # A few negative labels, such as refunds, are noise to the curved scales.
        is_positive = floor >= 0 and np.mean(labels.inner_values < 0) <= 0.1
        # Over a narrow range, or with two values, the scales hardly differ.
        is_varied = values.max() > 1.5 * values.min() and len(np.unique(values)) > 2
        if self.scale == "auto" and adapts and is_positive and is_varied:
            names = "sqrt", "log", "linear"
        return tuple(dict.fromkeys(Scale.of(name, values) for name in names))


def clipped(values: FloatArray, bounds: Bounds) -> FloatArray:
    return values if bounds == (None, None) else np.clip(values, *bounds)


def _finite(end: Any) -> float | None:
    return float(end) if np.isfinite(end) else None


def open_ended(bounds: Bounds) -> tuple[float, float]:
    """The bounds, with infinity where there is none."""
    low, high = bounds
    return -np.inf if low is None else low, np.inf if high is None else high


def check_level(level: Any) -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise InputError(f"A level of {level!r} cannot be used. Give a share, such as 0.95.")
    return float(level)


def tails(level: float) -> tuple[float, float]:
    """The quantiles at the ends of an interval."""
    return (1 - level) / 2, (1 + level) / 2
