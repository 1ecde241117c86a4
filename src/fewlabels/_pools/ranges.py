"""Ranges of settings with linear constraints, as a fixed pool of candidates."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import ceil, log, log2, prod
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fewlabels._core.arrays import EPSILON, BoolArray, FloatArray
from fewlabels._core.errors import InputError, counted, listed, quoted
from fewlabels._features.columns import Column, unused
from fewlabels._features.families.family import check_whole
from fewlabels._pools.pool import checked_rows
from fewlabels._pools.range_inputs import Columns, Factor, Steps, factor_of, in_full, read_entries
from fewlabels._tables.source import folded

if TYPE_CHECKING:
    import polars as pl
    from numpy.typing import ArrayLike

CANDIDATES = 2**14
_MOST_CANDIDATES, _MOST_INPUTS = 2**20, 200
# Typical steps from a good row go from this share of a range up to all of it.
_NEAREST = 0.005

_SIGNS: dict[type, int] = {ast.LtE: 1, ast.Lt: 1, ast.Eq: 1, ast.GtE: -1, ast.Gt: -1}
_FORM = 'Compare sums of inputs and numbers with <=, >= or =, as in "wax + 2 * surf <= 40".'


class Ranges:
    """The settings that an experiment or a simulator can be given, in place of a pool.

    It stands for a table of ``candidates`` rows that are spread evenly over the ranges, or of all
    the combinations if those are fewer. Rows are positions in that table, and ``len`` counts them.

    Parameters
    ----------
    inputs : mapping, or the path of a TOML file
        By name: a range as ``(low, high)``, which a step, "log" or "whole" may follow; a list of
        choices; or ``{"mixture": [names]}``, whose parts add up to 1. A mixture also takes
        ``{name: (low, high)}`` for its parts, a "total" and a "step". An uncertain input is
        ``(mean, sd, "normal")`` or ``(mean, sd, "lognormal")``.
    constraints : list of str, optional
        Linear comparisons that every candidate meets, such as "wax + surf <= 40".
    candidates : int, default=16384
    seed : int, default=0
        The same inputs and seed give the same candidates, whatever seed chooses among them.

    Examples
    --------
    >>> ranges = Ranges({"layers": (1, 3, "whole"), "solvent": ["water", "ethanol"]})
    >>> len(ranges), ranges.take([5]).to_dicts()
    (6, [{'layers': 3, 'solvent': 'ethanol'}])
    """

    def __init__(
        self,
        inputs: Mapping[str, Any] | str | PathLike[str],
        *,
        constraints: str | Sequence[str] = (),
        candidates: int = CANDIDATES,
        seed: int = 0,
    ) -> None:
        place = "Ranges"
        if isinstance(inputs, str | PathLike):
            place, inputs = str(inputs), read_entries(Path(inputs))
        self._texts = _as_texts(constraints, place)
        if isinstance(inputs, Mapping) and not isinstance(inputs.get("constraints", {}), Mapping):
            inputs = dict(inputs)
            self._texts += _as_texts(inputs.pop("constraints"), place)
        if not isinstance(inputs, Mapping) or not 0 < len(inputs) <= _MOST_INPUTS:
            raise InputError(
                f"{place} must have 1 to {_MOST_INPUTS} inputs. Give each by name, with its range "
                "or its choices."
            )
        check_whole(candidates, "number of candidates", 2, _MOST_CANDIDATES)
        check_whole(seed, "seed", 0, 2**63)
        self._entries = {name: in_full(entry) for name, entry in inputs.items()}
        self._factors = [factor_of(name, entry, place) for name, entry in self._entries.items()]
        self._count, self._seed = int(candidates), int(seed)
        if not all(isinstance(name, str) and name.strip() for name in [*inputs, *self.columns]):
            raise InputError(f"{place} has an input without a name. Name each with some text.")
        name, count = Counter(map(folded, self.columns)).most_common(1)[0]
        if count > 1:
            raise InputError(f"{place} has {count} inputs called {quoted(name)}. Rename one.")
        if self._size < 2:
            raise InputError(f"{place} allows only one setting. Give a range, or more choices.")
        self._numbers = [name for f in self._factors if not f.is_text for name in f.names]
        self._constraints = [c for text in self._texts for c in parse(text, self._numbers, place)]
        if self._constraints and len(self) < 2:
            raise InputError(
                f"{place}: {'only one' if len(self) else 'no'} setting was found that meets "
                f"{listed(self._texts)}. Loosen the constraints, or narrow the ranges toward what "
                "they allow. Give many amounts that share a total as a mixture."
            )

    def __len__(self) -> int:
        return len(self._frame)

    def __repr__(self) -> str:
        return f"<Ranges of {counted(len(self.columns), 'input')}: {len(self):,} candidates>"

    @property
    def columns(self) -> list[str]:
        """The inputs' names, with a mixture's parts in its place."""
        return [name for factor in self._factors for name in factor.names]

    def take(self, rows: ArrayLike) -> pl.DataFrame:
        """The candidates at these 0-based positions, such as a selection's rows."""
        return self._frame[checked_rows(rows, len(self))]

    @property
    def _size(self) -> float:
        return prod(float(factor.size) for factor in self._factors)

    @property
    def _is_whole_grid(self) -> bool:
        return self._size <= self._count

    @cached_property
    def _frame(self) -> pl.DataFrame:
        if not self._is_whole_grid:
            random = np.random.default_rng(self._seed)
            frame = self._at(self._units(random)).unique(maintain_order=True)
            # Further draws make up for those that break a constraint, and keep the spread even.
            for _ in range(_MOST_CANDIDATES // self._count if self._constraints else 0)[:64]:
                if len(frame) < self._count:
                    frame = frame.vstack(self._at(self._units(random))).unique(maintain_order=True)
            return frame[: self._count]
        grids = [factor.grid() for factor in self._factors]
        places = np.indices([int(factor.size) for factor in self._factors]).reshape(len(grids), -1)
        pairs = zip(grids, places, strict=True)
        columns = {name: values[at] for grid, at in pairs for name, values in grid.items()}
        return self._allowed(columns).unique(maintain_order=True)

    def _units(self, random: np.random.Generator) -> FloatArray:
        """Scrambled Sobol points, shuffled because evenly spaced ones of them share a corner."""
        from scipy.stats import qmc

        sequence = qmc.Sobol(sum(factor.dimensions for factor in self._factors), seed=random)
        return random.permutation(sequence.random_base2(ceil(log2(self._count)))[: self._count])

    def _at(self, units: FloatArray) -> pl.DataFrame:
        ends = np.cumsum([factor.dimensions for factor in self._factors])
        pairs = zip(self._factors, np.hsplit(units, ends[:-1]), strict=True)
        columns = {k: v for factor, own in pairs for k, v in factor.at(own).items()}
        # Chance would seldom meet an equality, so each settles an input with the finest steps.
        weights = np.array([each.weights for each in self._constraints if each.is_equality])
        steps = (each for each in self._factors if isinstance(each, Steps) and len(weights))
        settled: dict[int, Steps] = {}
        for factor in sorted(steps, key=lambda each: (each._step, -each.size)):
            at = self._numbers.index(factor.name)
            if np.linalg.matrix_rank(weights[:, [*settled, at]]) > len(settled):
                settled[at] = factor
        if settled:
            values = self._values(columns)
            values = (
                values[:, [*settled]].T
                - np.linalg.pinv(weights[:, [*settled]]) @ weights @ values.T
            )
            columns |= {f.name: f.nearest(v) for f, v in zip(settled.values(), values, strict=True)}
        return self._allowed(columns)

    def _values(self, columns: Columns) -> FloatArray:
        ones = np.ones(len(next(iter(columns.values()))))
        return np.column_stack([*(columns[name] for name in self._numbers), ones])

    def _meets(self, columns: Columns) -> BoolArray:
        """Whether each row meets every constraint."""
        values = self._values(columns)
        return np.all([values[:, -1] > 0, *(c.holds(values) for c in self._constraints)], axis=0)

    def _allowed(self, columns: Columns) -> pl.DataFrame:
        import polars as pl

        # Plain text could be read as numbers, dates or blanks.
        frame = pl.DataFrame(columns).with_columns(pl.col(pl.String).cast(pl.Categorical))
        return frame.filter(self._meets(columns))

    def _around(
        self, row: Mapping[str, Any], count: int, random: np.random.Generator
    ) -> pl.DataFrame:
        """Settings at all distances from a row's, along a few inputs or along many."""
        center = np.concatenate([factor.units(row) for factor in self._factors])
        shape = count, len(center)
        steps = random.normal(size=shape) * np.exp(random.uniform(log(_NEAREST), 0, (count, 1)))
        steps *= random.random(shape) < random.uniform(0.2, 1.5, (count, 1))
        # Clipping puts many at the ends of their ranges, where the best settings often are.
        return self._at(np.clip(center + steps, 0, 1))

    @cached_property
    def _schema(self) -> tuple[Column, ...]:
        """The columns' parts. None is left to guessing, which could take a range for an ID."""
        frame = self._frame
        return tuple(_column(frame[name], each) for each in self._factors for name in each.names)


def _as_texts(given: Any, place: str) -> list[str]:
    texts = [*given] if isinstance(given, list | tuple) else [] if given is None else [given]
    if not all(isinstance(each, str) for each in texts):
        raise InputError(f'{place}: constraints are a list of texts, such as ["a + b <= 40"].')
    return texts


def _column(cells: pl.Series, factor: Factor) -> Column:
    values, name = cells.to_numpy(), cells.name
    kind: Any = {"O": "text", "b": "boolean"}.get(values.dtype.kind, "number")
    if (values == values[0]).all():
        return unused(name, kind, "it is constant")
    if kind == "text":
        levels, counts = zip(
            *Counter(cells.cast(str).str.normalize("NFC")).most_common(), strict=True
        )
        shares = tuple(count / len(values) for count in counts)
        return Column(
            name, kind, "category", factor.treatment, levels=levels, shares=shares, spacing="linear"
        )
    values = np.log(values) if factor.is_log else values.astype(np.float64)
    # The squares of tiny values would be zero.
    scale = float(np.ptp(values) * (values / np.ptp(values)).std())
    rounding, extent = EPSILON * float(np.abs(values).max()) / scale, float(np.ptp(values)) / scale
    shape = float(values.mean()), scale, rounding
    spacing: Any = "log" if factor.is_log else "linear"
    return Column(name, kind, "value", factor.treatment, *shape, extent=extent, spacing=spacing)


@dataclass(frozen=True, eq=False)
class Constraint:
    """A constraint that ``weights @ (*inputs, 1)`` is at most 0, is below it, or equals it."""

    weights: FloatArray
    is_strict: bool
    is_equality: bool

    def holds(self, values: FloatArray) -> BoolArray:
        """Which rows of the inputs and a 1 meet it. Rounding must not make 0.1 + 0.2 exceed 0.3."""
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
            yield Constraint(_SIGNS[op] * (left - right), op in (ast.Lt, ast.Gt), op is ast.Eq)
    except InputError as error:
        raise InputError(f"{place}: the constraint {quoted(text)} {error}") from None
    except (SyntaxError, ValueError, ArithmeticError, RecursionError, MemoryError):
        raise InputError(
            f"{place}: the constraint {quoted(text)} cannot be read. {_FORM}"
        ) from None


def _weights(node: Any, names: list[str]) -> FloatArray:
    """An expression's weight for each input, and then its constant."""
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
