"""The kinds of input. Each has a finite list of settings, and maps a unit cube evenly onto it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from functools import cached_property
from math import ceil, floor, inf, log, log10
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import FloatArray, IntArray

Columns = dict[str, NDArray[Any]]

# A range without a step gets at least this many, and a logarithmic one as many for each decade.
_STEPS = 200


def exact(number: float) -> Decimal:
    """The number as it was typed, so that three steps of 0.1 make 0.3."""
    return Decimal(str(number))


def round_step(width: float, steps: int = _STEPS) -> Decimal:
    """The largest power of ten that cuts a width into at least so many steps.

    >>> round_step(70), round_step(0.1)
    (Decimal('0.1'), Decimal('0.0001'))
    """
    return Decimal(10) ** floor(log10(width / steps) + 1e-9)


class Factor:
    """An input with ``size`` settings. A mixture is one input with several columns."""

    name: str
    size: float
    treatment: str
    dimensions = 1
    is_log = is_text = False
    # Where settings stand for all the values between them, each end stands for half as many.
    is_continuous = False

    @property
    def names(self) -> list[str]:
        return [self.name]

    def at(self, units: FloatArray) -> Columns:
        """The settings at points of the unit cube, of shape (n_points, dimensions)."""
        last = self.size - 1
        places = units[:, 0] * last + 0.5 if self.is_continuous else units[:, 0] * self.size
        indices, where = np.unique(np.minimum(places, last).astype(np.int64), return_inverse=True)
        return {self.name: self._values(indices)[where]}

    def units(self, row: Mapping[str, Any]) -> list[float]:
        """A point of the unit cube that ``at`` takes to these settings."""
        index = self._index(row[self.name])
        return [index / (self.size - 1) if self.is_continuous else (index + 0.5) / self.size]

    def grid(self) -> Columns:
        """Every setting."""
        return {self.name: self._values(np.arange(int(self.size)))}

    def _values(self, indices: IntArray) -> NDArray[Any]:
        raise NotImplementedError

    def _index(self, value: Any) -> float:
        raise NotImplementedError


class Choices(Factor):
    def __init__(self, name: str, values: list[Any]) -> None:
        self.name, self.size, self._listed = name, len(values), np.array(values)
        self.is_text = isinstance(values[0], str)
        self.treatment = f"one of {len(values):,} {'categories' if self.is_text else 'values'}"

    def _values(self, indices: IntArray) -> NDArray[Any]:
        return self._listed[indices]

    def _index(self, value: Any) -> float:
        return int(np.argmax(self._listed == value))


class Steps(Factor):
    """Evenly spaced numbers: from ``low`` on, or without a ``step`` the round ones in the range."""

    def __init__(self, name: str, low: float, high: float, step: float | None) -> None:
        self.name, self.is_continuous = name, step is None
        self._step = exact(step) if step else round_step(high - low)
        self._first = exact(low) if step else ceil(exact(low) / self._step) * self._step
        self.size = floor((exact(high) - self._first) / self._step) + 1
        self.treatment = f"from {low:.10g} to {high:.10g}, in steps of {float(self._step):.10g}"

    def _values(self, indices: IntArray) -> NDArray[Any]:
        values = np.array([float(self._first + i * self._step) for i in indices.tolist()])
        is_whole = not self.is_continuous and all(x == int(x) for x in (self._first, self._step))
        return values.astype(np.int64) if is_whole else values

    def _index(self, value: Any) -> float:
        return (value - float(self._first)) / float(self._step)

    def nearest(self, values: FloatArray) -> NDArray[Any]:
        return self.at(np.clip(self.units({self.name: values}), 0, 1).T)[self.name]


class LogSteps(Factor):
    """Numbers in even ratios, with just enough digits to tell them apart."""

    is_log = is_continuous = True

    def __init__(self, name: str, low: float, high: float, is_whole: bool) -> None:
        self.name, self._ends, self._is_whole = name, (low, high), is_whole
        self.size = ceil(_STEPS * max(log10(high) - log10(low), 1)) + 1
        self._rise = (log(high) - log(low)) / (self.size - 1)
        self._digits = 1 - floor(log10(self._rise))
        rounding = "as whole numbers" if is_whole else f"with {self._digits} digits"
        self.treatment = f"from {low:.10g} to {high:.10g} on a log scale, {rounding}"

    def _values(self, indices: IntArray) -> NDArray[Any]:
        low, high = self._ends
        values = np.exp(log(low) + self._rise * indices)
        if self._is_whole:
            return values.round().clip(low, high).astype(np.int64)
        first, last = [
            float(Context(self._digits, inward).create_decimal(exact(end)))
            for end, inward in [(low, ROUND_CEILING), (high, ROUND_FLOOR)]
        ]
        return np.array([float(f"{value:.{self._digits}g}") for value in values]).clip(first, last)

    def _index(self, value: Any) -> float:
        return (log(value) - log(self._ends[0])) / self._rise


@dataclass(eq=False)
class Normal(Factor):
    """Numbers that are normal, or whose logarithms are, to four standard deviations either way."""

    name: str
    center: float
    spread: float
    treatment: str
    is_log: bool
    size = inf

    def at(self, units: FloatArray) -> Columns:
        from scipy.special import ndtri

        values = self.center + self.spread * ndtri(units[:, 0]).clip(-4, 4)
        # Coarser steps would merge the candidates where they are densest.
        digits = 5 - floor(log10(self.spread))
        if self.is_log:
            return {self.name: np.array([float(f"{value:.{digits}e}") for value in np.exp(values)])}
        return {self.name: values.round(digits)}

    def units(self, row: Mapping[str, Any]) -> list[float]:
        value = log(row[self.name]) if self.is_log else row[self.name]
        return [NormalDist(self.center, self.spread).cdf(value)]


@dataclass(eq=False)
class Mixture(Factor):
    """Amounts that add up to ``total`` steps, each within its ``bounds``, also in steps.

    Counting the ways to finish a mixture makes all of them equally likely, however tight the
    bounds are, where drawing and rejecting could go on for ever.
    """

    name: str
    bounds: dict[str, tuple[int, int]]
    total: int
    step: Decimal

    def __post_init__(self) -> None:
        self.dimensions, self.size = len(self.bounds) - 1, float(self._ways[0][self.total])
        total, step = float(self.total * self.step), float(self.step)
        self.treatment = f"part of a mixture that adds up to {total:.10g}, in steps of {step:.10g}"

    @property
    def names(self) -> list[str]:
        return list(self.bounds)

    def at(self, units: FloatArray) -> Columns:
        left = [np.full(len(units), self.total)]
        for shares, (low, high), ways in zip(
            units.T, self.bounds.values(), self._ways[1:], strict=False
        ):
            fewest, most = self._leaving(left[-1], low, high, ways)
            below = np.r_[0, ways.cumsum()]
            wanted = below[fewest] + shares * (below[most + 1] - below[fewest])
            left.append((below.searchsorted(wanted, "right") - 1).clip(fewest, most))
        return self._amounts(np.array(left))

    def units(self, row: Mapping[str, Any]) -> list[float]:
        left, units = self.total, []
        for (name, (low, high)), ways in zip(self.bounds.items(), self._ways[1:-1], strict=False):
            fewest, most = self._leaving(left, low, high, ways)
            left = min(max(left - round(row[name] / float(self.step)), fewest), most)
            units.append((ways[fewest:left].sum() + ways[left] / 2) / ways[fewest : most + 1].sum())
        return units

    def grid(self) -> Columns:
        left = np.array([[self.total]])
        for (low, high), ways in zip(self.bounds.values(), self._ways[1:-1], strict=False):
            fewest, most = self._leaving(left[-1], low, high, ways)
            following = np.concatenate(list(map(np.arange, fewest, most + 1)))
            left = np.vstack([left.repeat(most + 1 - fewest, axis=1), following])
        return self._amounts(left)

    @staticmethod
    def _leaving(left: Any, low: int, high: int, ways: FloatArray) -> tuple[Any, Any]:
        """The fewest and the most steps that one part may leave for the parts after it."""
        fewest, most = np.flatnonzero(ways)[[0, -1]]
        return np.maximum(left - high, fewest), np.minimum(left - low, most)

    def _amounts(self, left: IntArray) -> Columns:
        amounts = np.array([float(steps * self.step) for steps in range(self.total + 1)])
        return dict(zip(self.bounds, amounts[-np.diff(left, axis=0, append=0)], strict=True))

    @cached_property
    def _ways(self) -> list[FloatArray]:
        """For each part, in how many ways it and those after it can make each number of steps."""
        steps = np.arange(self.total + 1)
        ways = [1.0 * (steps == 0)]
        for low, high in reversed(self.bounds.values()):
            allowed = (low <= steps) & (steps <= high)
            ways.insert(0, np.convolve(ways[0], 1.0 * allowed)[: len(steps)])
        return ways
