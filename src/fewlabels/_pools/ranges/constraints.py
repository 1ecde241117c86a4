"""Linear constraints between the inputs of ranges. Their text is parsed, and never evaluated."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray
from fewlabels._core.errors import InputError, listed, quoted

_SIGNS: dict[type, int] = {ast.LtE: 1, ast.Lt: 1, ast.Eq: 1, ast.GtE: -1, ast.Gt: -1}
_FORM = 'Compare sums of inputs and numbers with <=, >= or =, as in "wax + 2 * surf <= 40".'


@dataclass(frozen=True, eq=False)
class Constraint:
    """``weights @ (*inputs, 1)`` is at most 0, is below it if strict, or equals it."""

    text: str
    weights: FloatArray
    is_strict: bool
    is_equality: bool

    def holds(self, values: FloatArray) -> BoolArray:
        """For rows of the inputs and a 1. Rounding must not make 0.1 + 0.2 exceed 0.3."""
        used = np.flatnonzero(self.weights)
        terms = values[:, used] * self.weights[used]
        excess, slack = terms.sum(axis=1), 1e-13 * np.abs(terms).sum(axis=1)
        excess = np.abs(excess) if self.is_equality else excess
        return np.asarray(excess < -slack if self.is_strict else excess <= slack)


def parse(text: str, names: list[str], place: str) -> Iterator[Constraint]:
    """One for each comparison. ``names`` are the inputs that hold numbers."""
    # Names may hold spaces and signs, so each gives way to a plain one first.
    longest = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    plain = re.sub(rf"(?<![\w.])({longest})(?![\w.])", lambda m: f"_{names.index(m[0])}", text)
    plain = re.sub("(?<![<>=!])=(?![<>=])", "==", plain.replace("≤", "<=").replace("≥", ">="))
    try:
        tree = ast.parse(" ".join(plain.replace("#", "?").split()), mode="eval").body
        if not isinstance(tree, ast.Compare) or {*map(type, tree.ops)} - {*_SIGNS}:
            raise SyntaxError
        with np.errstate(all="raise"):
            sides = [_weights(side, names) for side in (tree.left, *tree.comparators)]
        for op, (left, right) in zip(map(type, tree.ops), pairwise(sides), strict=True):
            if not (left - right)[:-1].any():
                raise InputError(f"depends on no input. {_FORM}")
            yield Constraint(
                text, _SIGNS[op] * (left - right), op in (ast.Lt, ast.Gt), op is ast.Eq
            )
    except InputError as error:
        raise InputError(f"{place}: the constraint {quoted(text)} {error}") from None
    except (SyntaxError, ValueError, ArithmeticError, RecursionError, MemoryError):
        raise InputError(
            f"{place}: the constraint {quoted(text)} cannot be read. {_FORM}"
        ) from None


def _weights(node: Any, names: list[str]) -> FloatArray:
    """Of each input, and then the constant."""
    units = {f"_{at}": np.arange(len(names) + 1) == at for at in range(len(names))}
    match node:
        case ast.Constant(int() | float() as value):
            return np.append(np.zeros(len(names)), float(value))
        case ast.Name(name) if name in units:
            return 1.0 * units[name]
        case ast.Name(name):
            raise InputError(
                f"names {quoted(name)}, which is no input of numbers. Use {listed(names)}."
            )
        case ast.UnaryOp(ast.USub(), operand):
            return -_weights(operand, names)
        case ast.BinOp(first, op, second):
            left, right = _weights(first, names), _weights(second, names)
            if isinstance(op, ast.Add | ast.Sub):
                return left + right if isinstance(op, ast.Add) else left - right
            if isinstance(op, ast.Mult | ast.Div) and not right[:-1].any():
                return np.asarray(
                    left * right[-1] if isinstance(op, ast.Mult) else left / right[-1]
                )
            if isinstance(op, ast.Mult) and not left[:-1].any():
                return np.asarray(left[-1] * right)
        case ast.Tuple():
            raise SyntaxError
    raise InputError(f"is not linear. {_FORM}")
