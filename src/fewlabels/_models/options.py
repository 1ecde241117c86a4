"""What the user says of numeric labels: their scale, and the bounds that they cannot pass."""

from __future__ import annotations

from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._core.row_names import row_names
from fewlabels._labels.labels import Labels
from fewlabels._models.scales import Scale, ScaleName

ScaleOption = Literal["auto", "linear", "log"]
Bounds = tuple[float | None, float | None]

LEVEL = 0.9


@dataclass(frozen=True)
class Options:
    """Without ``bounds``, a model that adapts to its labels takes bounds from them.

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
            low, high = (
                sign * np.inf if e is None else e for sign, e in zip((-1, 1), ends, strict=True)
            )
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
    """With infinity where there is no bound."""
    low, high = bounds
    return -np.inf if low is None else low, np.inf if high is None else high


def check_level(level: Any) -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise InputError(f"A level of {level!r} cannot be used. Give a share, such as 0.95.")
    return float(level)


def tails(level: float) -> tuple[float, float]:
    """The quantiles at the ends of an interval."""
    return (1 - level) / 2, (1 + level) / 2
