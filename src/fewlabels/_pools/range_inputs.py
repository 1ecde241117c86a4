"""The kinds of input that ranges have, and how users describe them."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from functools import cached_property
from math import ceil, floor, inf, log, log1p, log10
from pathlib import Path
from statistics import NormalDist
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct, ValidationError, convert
from numpy.typing import NDArray

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError, listed, quoted

Columns = dict[str, NDArray[Any]]

# A range without a step gets at least this many, and a logarithmic one as many for each decade.
_STEPS = 200

Number = Annotated[float, Meta(ge=-1e100, le=1e100)]
Positive = Annotated[float, Meta(ge=1e-100, le=1e100)]

_WORDS = {"log": "log", "whole": "whole", "int": "whole", "integer": "whole"}
_MOST_STEPS, _MOST_MIXTURE_STEPS, _MOST_PARTS = 10**15, 10_000, 50
_MOST_BYTES = 1_000_000
_FORMS = (
    "Give a range with low and high (and perhaps step, log or whole), a list of choices, a "
    "mixture with its parts (and perhaps total and step), or a distribution with mean and sd."
)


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
    """An input with listed values."""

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


class _Interval(Struct, forbid_unknown_fields=True):
    """A range of numbers, as the user gives it in full."""

    low: Number
    high: Number
    step: Positive | None = None
    log: bool = False
    whole: bool = False

    def factor(self, name: str) -> Factor:
        low, high = self.low, self.high
        if not low < high:
            raise InputError(f"{low:g} is not below {high:g}. Give the lowest value first.")
        if self.whole and (low % 1 or high % 1 or (self.step or 1) % 1):
            raise InputError("its values are whole numbers. Give whole ends, and a whole step.")
        step = self.step or (1 if self.whole else None)
        if max(-low, high) > _MOST_STEPS * (step or (high - low) / 2000) and not (
            self.log and not self.whole and high > 2 * low
        ):
            raise InputError(
                "its values would need over 15 digits. Give a wider range, or a larger step."
            )
        if not self.log:
            if step and exact(step) > exact(high) - exact(low):
                raise InputError(f"a step of {step:g} is wider than the range. Give a smaller one.")
            return Steps(name, low, high, step)
        if low <= 0:
            raise InputError(f"{low:g} has no logarithm. Start a logarithmic range above 0.")
        if self.step:
            raise InputError("a logarithmic range has no step. Leave it out, or list the values.")
        return LogSteps(name, low, high, self.whole)


class _Distribution(Struct, forbid_unknown_fields=True):
    """A normal or lognormal input, as the user gives it in full."""

    distribution: Literal["normal", "lognormal"]
    mean: Number
    sd: Positive

    def factor(self, name: str) -> Factor:
        mean, sd, is_log = self.mean, self.sd, self.distribution == "lognormal"
        if abs(mean) > 1e9 * sd or (is_log and mean < 1e-9 * sd):
            raise InputError(
                f"a mean of {mean:g} with an sd of {sd:g} cannot be used. Give a larger sd or, if "
                "it is lognormal, the mean and the sd of the values and not of their logarithms."
            )
        spread = log1p((sd / mean) ** 2) ** 0.5 if is_log else sd
        treatment = f"{self.distribution}, with mean {mean:.10g} and standard deviation {sd:.10g}"
        return Normal(
            name, log(mean) - spread**2 / 2 if is_log else mean, spread, treatment, is_log
        )


class _Listed(Struct, forbid_unknown_fields=True):
    """A list of values, as the user gives it in full."""

    values: list[bool | int | Number | str]

    def factor(self, name: str) -> Factor:
        values = [each.strip() if isinstance(each, str) else each for each in self.values]
        if not values or "" in values:
            raise InputError("a choice is missing or blank. Give each a name, such as 'none'.")
        if len({float if type(each) is int else type(each) for each in values}) > 1:
            raise InputError(
                f"the choices {listed(values)} are of different kinds. Give all as text, or all "
                'as numbers. In Python, a range is a tuple, such as (0.01, 1, "log").'
            )
        if len(set(values)) < len(values):
            twice = next(each for each in values if values.count(each) > 1)
            raise InputError(f"the choice {quoted(twice)} is listed twice. List it once.")
        if any(type(each) is int and abs(each) > _MOST_STEPS for each in values):
            raise InputError("a number has over 15 digits. Give it as text.")
        return Choices(name, values)


class _Parts(Struct, forbid_unknown_fields=True):
    """A mixture, as the user gives it in full."""

    mixture: list[str] | dict[str, tuple[Number, Number]]
    total: Positive = 1.0
    step: Positive | None = None

    def factor(self, name: str) -> Factor:
        given, total = self.mixture, self.total
        bounds = given if isinstance(given, dict) else dict.fromkeys(given, (0.0, total))
        if not 2 <= len(given) <= _MOST_PARTS or len(bounds) < len(given):
            raise InputError(f"a mixture has 2 to {_MOST_PARTS} parts. Name each of them once.")
        for part, (low, high) in bounds.items():
            if not 0 <= low < high <= total:
                raise InputError(
                    f"{quoted(part)} cannot go from {low:g} to {high:g}. Give its lowest amount, "
                    f"then its highest, between 0 and the total, which is {total:g}."
                )
        narrowest = min(high - low for low, high in bounds.values())
        usual = max(round_step(narrowest, 20), 10 * round_step(total, _MOST_MIXTURE_STEPS + 1))
        step = exact(self.step) if self.step else usual
        count = exact(total) / step
        if count > _MOST_MIXTURE_STEPS or count % 1:
            raise InputError(
                f"steps of {float(step):g} cannot make a total of {total:g}. Give a step that "
                f"goes into it a whole number of times, and at most {_MOST_MIXTURE_STEPS:,}."
            )
        steps = {p: (ceil(exact(a) / step), floor(exact(b) / step)) for p, (a, b) in bounds.items()}
        mixture = Mixture(name, steps, int(count), step)
        if not mixture.size:
            raise InputError(
                f"no amounts within these bounds add up to {total:g} in steps of {float(step):g}. "
                "Widen the bounds, or give another total or step."
            )
        return mixture


def in_full(entry: Any) -> Any:
    """An entry in the one form that a study stores.

    >>> in_full((1, 64, "log", "whole")), in_full(["a", "b"])
    ({'low': 1, 'high': 64, 'log': True, 'whole': True}, {'values': ['a', 'b']})
    """
    plain = _plain(entry)
    if isinstance(entry, tuple) and not all(isinstance(each, str) for each in entry):
        if plain[2:] in (["normal"], ["lognormal"]):
            return dict(zip(["mean", "sd", "distribution"], plain, strict=True))
        words = [(_WORDS.get(w, w), True) if isinstance(w, str) else ("step", w) for w in plain[2:]]
        if len(dict(words)) == len(words):
            return dict([*zip(["low", "high"], plain, strict=False), *words])
        return None
    if isinstance(plain, dict):
        return plain
    return {"values": plain if isinstance(plain, list) else [plain]}


def factor_of(name: str, entry: Any, place: str) -> Factor:
    """Make an input from its description in full."""
    keys = entry or {}
    kind: Any = _Parts if "mixture" in keys else _Listed if "values" in keys else _Interval
    kind = _Distribution if "distribution" in keys else kind
    try:
        return convert(entry, kind).factor(name)
    except ValidationError as error:
        cause = str(error).replace("Object", "it").replace(" - at `$.", " for `")
        problem = f"this cannot be read{f' ({cause})' if entry else ''}. {_FORMS}"
    except InputError as error:
        problem = str(error)
    raise InputError(f"{place}, input {quoted(name)}: {problem}")


def read_entries(path: Path) -> dict[str, Any]:
    """TOML has no tuples, so two numbers in brackets, and any words after them, are a range."""
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise ValueError(f"it has over {_MOST_BYTES:,} bytes")
        is_wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))
        entries = tomllib.loads(content.decode("utf-16" if is_wide else "utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} cannot be read as TOML: {error}. Save it as UTF-8 text with a line for each "
            'input, such as temp = [20, 90] or solvent = ["water", "ethanol"].'
        ) from None
    for name, entry in entries.items():
        numbers = [type(each) in (int, float) for each in entry] if isinstance(entry, list) else []
        if numbers[:2] == [True, True] and not any(numbers[2:]):
            entries[name] = tuple(entry)
        elif numbers == [True] * 3 and entry[2] < entry[1] - entry[0] > 0:
            raise InputError(
                f"{path}, input {quoted(name)}: {entry} may be three values or a range with a "
                "step. List values in ascending order, or write {low = L, high = H, step = S}."
            )
    return entries


def _plain(value: Any) -> Any:
    """The value as JSON would hold it."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple | range) else value
