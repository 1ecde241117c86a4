"""Families as text: what ``--features`` takes, and what a study records."""

from __future__ import annotations

from typing import Any

from fewlabels._core.errors import InputError, quoted
from fewlabels._features.families.family import Family, Linear
from fewlabels._features.families.kernel import Kernel
from fewlabels._features.families.polynomial import Polynomial
from fewlabels._features.families.taylor import NAMES, Taylor

_AS_IS = "as-is"
_NO_BIAS = "no-bias"
_LENGTH = "length="


def as_family(given: Any) -> Family:
    """Check the ``features`` argument, which may also be spelt as on the command line."""
    if given is None:
        return Linear()
    if isinstance(given, str):
        return _parsed(given)
    if isinstance(given, Family):
        return given
    remedy = "Give Linear(), Polynomial(), Kernel() or Taylor(), or wrap your own in Basis(...)."
    raise InputError(f"The features {quoted(given)} cannot be used. {remedy}")


def family_name(family: Family) -> str:
    """Spell a built-in family so that ``as_family`` gives it back.

    >>> family_name(Taylor("tanh", 3, bias=False)), family_name(Kernel())
    ('taylor:tanh:3:no-bias', 'kernel')
    """
    parts: list[object] = [type(family).__name__.lower()]
    if isinstance(family, Polynomial):
        parts.append(family.degree)
    elif isinstance(family, Kernel):
        parts += [family.size, family.length_scale and f"{_LENGTH}{float(family.length_scale)!r}"]
    elif isinstance(family, Taylor):
        named = family.activation
        parts.append(named if isinstance(named, str) else ",".join(map(repr, named)))
        parts += [family.degree, None if family.bias else _NO_BIAS]
    parts.append(None if family.orthonormalize else _AS_IS)
    return ":".join(str(part) for part in parts if part)


def _parsed(text: str) -> Family:
    name, *options = (part.strip() for part in text.lower().split(":"))
    found: dict[str, Any] = {}
    try:
        for option in options:
            key, value = _option(name, option)
            if key in found:
                raise KeyError(key)
            found[key] = value
        families = {"linear": Linear, "polynomial": Polynomial, "kernel": Kernel, "taylor": Taylor}
        return families[name](**found)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError):
        raise InputError(
            f"The features {quoted(text)} cannot be used. Give linear, polynomial, "
            "polynomial:DEGREE, kernel, kernel:SIZE or taylor:ACTIVATION, where the activation "
            f"is one of {', '.join(NAMES)}."
        ) from None


def _option(name: str, option: str) -> tuple[str, Any]:
    if option == _AS_IS:
        return "orthonormalize", False
    if option == _NO_BIAS:
        return "bias", False
    if option.startswith(_LENGTH):
        return "length_scale", float(option.removeprefix(_LENGTH))
    if "," in option:
        return "activation", tuple(map(float, option.split(",")))
    if option in NAMES:
        return "activation", option
    return "size" if name == "kernel" else "degree", int(option)
