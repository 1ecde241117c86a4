"""Check what the user says of each input, in Python or in a TOML file."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping
from math import ceil, floor, log, log1p
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct, ValidationError, convert

from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._pools.ranges.factors import (
    Choices,
    Factor,
    LogSteps,
    Mixture,
    Normal,
    Steps,
    exact,
    round_step,
)

Number = Annotated[float, Meta(ge=-1e100, le=1e100)]
Positive = Annotated[float, Meta(ge=1e-100, le=1e100)]

_WORDS = {"log": "log", "whole": "whole", "int": "whole", "integer": "whole"}
_MOST_STEPS, _MOST_MIXTURE_STEPS, _MOST_PARTS = 10**15, 10_000, 50
_MOST_BYTES = 1_000_000
_FORMS = (
    "Give a range with low and high (and perhaps step, log or whole), a list of choices, a "
    "mixture with its parts (and perhaps total and step), or a distribution with mean and sd."
)


class _Interval(Struct, forbid_unknown_fields=True):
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
    """``entry`` is in full."""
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
    """As JSON would hold it."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple | range) else value
