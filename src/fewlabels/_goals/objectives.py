"""What makes a row good: the targets to optimise, and requirements on targets and columns."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from math import isfinite

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._core.errors import InputError, counted, listed, quoted
from fewlabels._goals.goal import SIGNS, Aim
from fewlabels._labels.class_names import find_class
from fewlabels._labels.labels import ClassTarget, Labels, LabelStatus, Target, Task
from fewlabels._models.posterior import Marginals, Posterior
from fewlabels._pools.grouping import Grouping
from fewlabels._pools.pool import Pool
from fewlabels._tables.source import Source, find_name, folded
from fewlabels._tables.table import Table

_REQUIREMENT = re.compile(r"(<=|>=|≤|≥|!=|==|<|>|=)")
_BOUNDS = {"<=": -1, "≤": -1, "<": -1, ">=": 1, "≥": 1, ">": 1}


@dataclass(frozen=True)
class Criterion:
    """One objective or requirement.

    A row's merit is its label times ``sign``. A class counts 1 if it is ``find``, or else 0.

    Attributes
    ----------
    least : float
        For a requirement, the merit that meets it.
    """

    target: str
    sign: int
    find: str | None = None
    least: float = 0.0

    def index_in(self, target: Target) -> int | None:
        """Which of a model's outputs it goes by. None for a class that no label has."""
        if not isinstance(target, ClassTarget):
            return 0
        return None if self.find is None else find_class(self.find, target.classes)

    def numbers(self, labels: Labels) -> FloatArray:
        """Measured labels as numbers."""
        if not isinstance(labels.target, ClassTarget):
            return labels.values
        return (labels.values == self.index_in(labels.target)).astype(np.float64)

    def chances_above(self, merit: float, target: Target, rows: Marginals) -> FloatArray:
        """The chance that each row's merit passes this one, or that it has or lacks the class."""
        if isinstance(target, ClassTarget):
            index = self.index_in(target)
            chances = np.zeros(len(rows.mean)) if index is None else rows.mean[:, index]
            return chances if self.sign > 0 else 1 - chances
        return rows.beyond(self.sign * merit, self.sign)

    def merits(self, labels: Labels) -> tuple[IntArray, FloatArray]:
        """The measured rows, with the merit that each is known to have. Replicates are averaged.

        A limit counts as its value where the label is better still, and proves nothing otherwise.
        """
        labels = labels.for_fit()
        merits = np.where(labels.sides == -self.sign, -np.inf, self.sign * self.numbers(labels))
        merits = np.where(labels.sides == self.sign, np.nextafter(merits, np.inf), merits)
        rows, at, counts = np.unique(labels.rows, return_inverse=True, return_counts=True)
        return rows, np.bincount(at, merits, len(rows)) / counts


@dataclass(frozen=True)
class Criteria:
    """A search's objectives and requirements.

    ``against`` are a trade-off's other objectives. Rows are ``ruled_out`` by their columns.
    """

    objective: Criterion
    requirements: tuple[Criterion, ...] = ()
    against: tuple[Criterion, ...] = ()
    ruled_out: IntArray = field(default_factory=lambda: np.empty(0, np.int64), compare=False)

    @classmethod
    def of(cls, aim: Aim, tasks: Mapping[str, Task | None], pool: Pool | None = None) -> Criteria:
        """Refuse an aim that cannot apply. ``tasks`` has every target, with None while unknown."""
        if aim.optimize is None and len(tasks) > 1:
            raise InputError(
                f"The goal {quoted(aim.goal)} needs one target to optimise, and the study has "
                f"{listed(tasks)}. Name it with --optimize (optimize= in Python)."
            )
        target = target_named(aim.optimize, tasks) if aim.optimize else next(iter(tasks))
        objective = Criterion(target, SIGNS[aim.goal], aim.find)
        against = tuple(Criterion(name, SIGNS[goal]) for name, goal in aim.against)
        has_class = aim.find or "classification" in map(tasks.get, [target, *dict(aim.against)])
        if against and has_class:
            raise InputError(
                f"The trade-off {aim.in_words} needs numbers, and has a class. Demand the class "
                'with --require "TARGET=CLASS" instead, and give --find "" if one is being sought.'
            )
        _check_objective(objective, tasks[target])
        requirements, is_allowed = [], np.ones(len(pool) if pool and aim.require else 0, bool)
        columns = [*pool.beside, *pool.take(np.empty(0, np.int64)).kinds] if pool else []
        names = [*tasks, *(each for each in columns if each not in tasks)]
        for text in aim.require:
            name, operator, value = parts_of(text, names)
            if name is None:
                raise InputError(
                    f"The requirement {quoted(text)} names no target or column. The study "
                    f'has {listed([*tasks, *columns])}. Name one, or give --require "" for none.'
                )
            if name == target and not against:
                raise InputError(
                    f"The requirement {quoted(text)} bounds the target that is being optimised. "
                    'Bound another target, or give --require "" for no requirement.'
                )
            if name in tasks:
                requirements.append(_requirement(text, name, operator, value, tasks[name]))
            elif pool:
                is_allowed &= _meets(pool, name, operator, value)
                if not is_allowed.any():
                    raise InputError(
                        f"No row of the pool meets {listed(aim.require)}. Correct the requirements."
                    )
        _check_compatible(tuple(requirements))
        return cls(objective, tuple(requirements), against, np.flatnonzero(~is_allowed))

    @property
    def objectives(self) -> tuple[Criterion, ...]:
        return self.objective, *self.against

    def chances_of_meeting(self, judges: Mapping[str, Posterior], table: Table) -> FloatArray:
        """The chance that each row meets the requirements, if the targets are independent."""
        chances = np.ones(len(table))
        for target, judge in judges.items():
            rows = judge.marginals(table, judge.inputs(table))
            misses = [
                1 - each.chances_above(np.nextafter(each.least, -np.inf), judge.target, rows)
                for each in self.requirements
                if each.target == target
            ]
            # A label cannot miss both ends of a range.
            chances *= np.maximum(1 - np.sum(misses, axis=0), 0)
        return chances

    def standings(self, targets: Mapping[str, Labels]) -> tuple[IntArray, FloatArray]:
        """The rows that are measured to meet every requirement, and their merits, best first."""
        rows, merits = self.objective.merits(targets[self.objective.target])
        is_kept = (merits > -np.inf) & ~np.isin(rows, self.ruled_out)
        for requirement in self.requirements:
            own, values = requirement.merits(targets[requirement.target])
            is_kept &= np.isin(rows, own[values >= requirement.least])
        order = np.argsort(-merits[is_kept], kind="stable")
        return rows[is_kept][order], merits[is_kept][order]

    def outcomes(self, targets: Mapping[str, Labels]) -> tuple[IntArray, FloatArray]:
        """The qualifying rows that have every objective, with a column of merits for each."""
        pairs = [replace(self, objective=each).standings(targets) for each in self.objectives]
        rows = reduce(np.intersect1d, (own for own, _ in pairs))
        return rows, np.transpose([m[np.intersect1d(r, rows, True, True)[1]] for r, m in pairs])


def without_penalties(targets: Mapping[str, Labels], aim: Aim) -> dict[str, Labels]:
    """Turn a search's stand-ins for runs that are not valid, such as 1e10, into failures.

    It is the worst label, it is repeated or round, and it lies a thousand times as far from the
    others as they lie from one another.
    """
    found = dict(targets)
    for name, labels in targets.items():
        merits = np.unique(aim.sought(name) * labels.values[labels.status == LabelStatus.MEASURED])
        if len(merits) < 4 or merits[1] - merits[0] < 1000 * (merits[-1] - merits[1]):
            continue
        is_penalty = labels.values == (value := aim.sought(name) * merits[0])
        if is_penalty.sum() > 1 or float(f"{value:.0e}") == value:
            note = (
                f"The value {value:g} lies far beyond all the others, so the search takes it for a "
                f"failed measurement ({counted(is_penalty.sum(), 'row')}). Mark such rows so."
            )
            found[name] = replace(
                labels,
                values=np.where(is_penalty, np.nan, labels.values),
                status=np.where(is_penalty, LabelStatus.FAILED, labels.status),
                notes=(*labels.notes, note),
            )
    return found


def tasks_of(
    targets: Mapping[str, Labels], declared: Mapping[str, Task] | None = None
) -> dict[str, Task | None]:
    """Each target's task, or None where neither the user nor a label has said."""
    return {
        name: own.target.task
        if len(own.measured) or own.target.task != "regression"
        else (declared or {}).get(name)
        for name, own in targets.items()
    }


def target_named(name: str, tasks: Mapping[str, Task | None]) -> str:
    if (found := find_name(name, tasks)) is None:
        raise InputError(
            f"{quoted(name)} is not a target of this study, which has {listed(tasks)}. Name one "
            "of those. A column of the pool can be bounded with --require."
        )
    return found


def _check_objective(objective: Criterion, task: Task | None) -> None:
    labels = f"The labels of {quoted(objective.target)}" if objective.target else "The labels"
    if objective.sign < 0 and (task == "classification" or objective.find):
        raise InputError(
            "The goal 'min' is for numbers. To find the most rows of a class, give the goal 'max' "
            'and --find CLASS (find= in Python). For numbers, --find "" forgets the class.'
        )
    if task == "classification" and not objective.find:
        raise InputError(
            f"{labels} are classes, so the goal 'max' needs the class to find the most rows of. "
            "Name it with --find (find= in Python)."
        )
    if task == "regression" and objective.find:
        raise InputError(
            f"{labels} are numbers, so there is no class {quoted(objective.find)} to find. If they "
            "are codes for classes, give the task 'classification'. If not, give --find \"\"."
        )


def parts_of(text: str, names: Collection[str]) -> tuple[str | None, str, str]:
    """A requirement's name, if it is among these, with its operator and its value."""
    # A name may itself hold such a sign, as "yield (>99% ee)" does.
    own = max((name for name in names if text.startswith(name)), key=len, default="")
    name, *rest = (part.strip() for part in _REQUIREMENT.split(text[len(own) :], maxsplit=1))
    if not rest or not rest[1] or not own + name:
        raise InputError(
            f'The requirement {quoted(text)} cannot be used. Write it like "impurity<=2" or, for a '
            'class, "passed=yes".'
        )
    return find_name(own + name, names), rest[0], rest[1]


def _meets(pool: Pool, name: str, operator: str, value: str) -> BoolArray:
    """Which rows meet a requirement on a column. A blank cell meets only one with !=."""
    import polars as pl

    from fewlabels._tables.column_types import typed_table

    cells = Grouping.of(pool, name, "given with --require").column(pool)
    kind = pool.take(np.empty(0, np.int64)).kinds.get(name, "text")
    if name in pool.beside and operator in _BOUNDS:
        typed = typed_table(Source("The pool", pl.DataFrame({name: cells})), {name: None})
        if (kind := typed.kinds[name]) != "text":
            cells = pl.Series(typed.numbers[:, 0])
    try:
        bound = typed_table(Source("", pl.DataFrame({name: [value]})), {name: kind}).numbers
    except InputError:
        bound = np.array([np.nan])
    if np.isnan(bound).any() or (kind == "text" and operator in _BOUNDS):
        raise InputError(
            f"The requirement {quoted(name + operator + value)} cannot be used, since that column "
            f"is of the kind {quoted(kind)}. Give a value of that kind, and for text write = or !=."
        )
    if kind == "text":
        alike = [each for each in cells.drop_nulls().unique() if folded(each) == folded(value)]
        return np.asarray(cells.is_in(alike).fill_null(False).to_numpy() != (operator == "!="))
    # Single precision must not put 0.1 above 0.1.
    values, end = cells.to_numpy(), bound.item()
    is_single = abs(end) < 1e7 and np.array_equal(values, np.float32(values), equal_nan=True)
    is_equal = values == (float(np.float32(end)) if is_single else end)
    is_beyond = (_BOUNDS.get(operator, 0) * (values - end) > 0) & ~is_equal
    return np.asarray(
        ~is_equal if operator == "!=" else is_beyond | is_equal & (operator not in "<>")
    )


def _requirement(text: str, target: str, operator: str, value: str, task: Task | None) -> Criterion:
    unusable = f"The requirement {quoted(text)} cannot be used."
    if task == ("classification" if operator in _BOUNDS else "regression"):
        remedy = (
            "classes, so write = or !=" if operator in _BOUNDS else "numbers, so write <= or >="
        )
        raise InputError(f"{unusable} The labels of {quoted(target)} are {remedy}.")
    if operator not in _BOUNDS:
        sign = -1 if operator == "!=" else 1
        return Criterion(target, sign, value, sign / 2)
    try:
        least = _BOUNDS[operator] * float(value)
    except ValueError:
        least = np.nan
    if not isfinite(least):
        raise InputError(f"{unusable} Give its bound as a plain number, such as 2.5.")
    least = float(np.nextafter(least, np.inf)) if operator in "<>" else least
    return Criterion(target, _BOUNDS[operator], None, least)


def _check_compatible(requirements: tuple[Criterion, ...]) -> None:
    for low in (each for each in requirements if each.sign > 0 and not each.find):
        for high in (each for each in requirements if each.sign < 0 and each.target == low.target):
            if low.least > -high.least:
                raise InputError(
                    f"No value of {quoted(low.target)} can be both above {low.least:,.10g} and "
                    f"below {-high.least:,.10g}. Correct the requirements."
                )
