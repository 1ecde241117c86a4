"""What makes a row good: a target to optimise, and requirements on the others."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import isfinite

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError, counted, listed, quoted
from fewlabels._goals.goal import SIGNS, Aim
from fewlabels._labels.class_names import find_class
from fewlabels._labels.labels import Labels, Status
from fewlabels._labels.targets import ClassTarget, Target, Task
from fewlabels._models.posterior import Marginals, Posterior
from fewlabels._tables.source import find_name
from fewlabels._tables.table import Table

_REQUIREMENT = re.compile(r"(<=|>=|≤|≥|!=|==|<|>|=)")
_BOUNDS = {"<=": -1, "≤": -1, "<": -1, ">=": 1, "≥": 1, ">": 1}


@dataclass(frozen=True)
class Criterion:
    """A row's merit is its label times ``sign``. A class counts 1 if it is ``find``, or else 0.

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
        """That each row's merit passes this one, or that it has the class, or lacks it."""
        if isinstance(target, ClassTarget):
            index = self.index_in(target)
            chances = np.zeros(len(rows.mean)) if index is None else rows.mean[:, index]
            return chances if self.sign > 0 else 1 - chances
        return 1 - rows.cdf(merit) if self.sign > 0 else rows.cdf(np.nextafter(-merit, -np.inf))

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
    objective: Criterion
    requirements: tuple[Criterion, ...] = ()

    @classmethod
    def of(cls, aim: Aim, tasks: Mapping[str, Task | None]) -> Criteria:
        """Refuse an aim that cannot apply. ``tasks`` has every target, with None while unknown."""
        if aim.optimize is None and len(tasks) > 1:
            raise InputError(
                f"The goal {quoted(aim.goal)} needs one target to optimise, and the study has "
                f"{listed(tasks)}. Name it with --optimize (optimize= in Python)."
            )
        target = _target(aim.optimize, tasks) if aim.optimize else next(iter(tasks))
        objective = Criterion(target, SIGNS[aim.goal], aim.find)
        _check_objective(objective, tasks[target])
        requirements = tuple(_requirement(text, tasks) for text in aim.require)
        for text, requirement in zip(aim.require, requirements, strict=True):
            if requirement.target == target:
                raise InputError(
                    f"The requirement {quoted(text)} bounds the target that is being optimised. "
                    'Bound another target, or give --require "" for no requirement.'
                )
        _check_compatible(requirements)
        return cls(objective, requirements)

    def chances_of_meeting(self, judges: Mapping[str, Posterior], table: Table) -> FloatArray:
        """That each row meets the requirements on the ``judges``' targets, taken as independent."""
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
        is_kept = merits > -np.inf
        for requirement in self.requirements:
            own, values = requirement.merits(targets[requirement.target])
            is_kept &= np.isin(rows, own[values >= requirement.least])
        order = np.argsort(-merits[is_kept], kind="stable")
        return rows[is_kept][order], merits[is_kept][order]


def without_penalties(targets: Mapping[str, Labels], aim: Aim) -> dict[str, Labels]:
    """In a search, a stand-in such as 1e10 for a run that is not valid counts as a failure.

    It is the worst label, it is repeated or round, and it lies a thousand times as far from the
    others as they lie from one another.
    """
    found = dict(targets)
    for name, labels in targets.items():
        merits = np.unique(aim.sought(name) * labels.values[labels.status == Status.MEASURED])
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
                status=np.where(is_penalty, Status.FAILED, labels.status),
                notes=(*labels.notes, note),
            )
    return found


def tasks_of(
    targets: Mapping[str, Labels], declared: Mapping[str, Task] | None = None
) -> dict[str, Task | None]:
    """Without labels, a target is taken for numbers, which says nothing."""
    return {
        name: own.target.task
        if len(own.measured) or own.target.task != "regression"
        else (declared or {}).get(name)
        for name, own in targets.items()
    }


def _target(name: str, tasks: Mapping[str, Task | None]) -> str:
    if (found := find_name(name, tasks)) is None:
        raise InputError(
            f"{quoted(name)} is not a target of this study, which has {listed(tasks)}. Name one "
            "of those. To rule rows out by another column, leave them out of the pool."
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


def _requirement(text: str, tasks: Mapping[str, Task | None]) -> Criterion:
    # A target's own name may hold such a sign, as "yield (>99% ee)" does.
    own = max((name for name in tasks if text.startswith(name)), key=len, default="")
    name, *rest = (part.strip() for part in _REQUIREMENT.split(text[len(own) :], maxsplit=1))
    unusable = f"The requirement {quoted(text)} cannot be used."
    if not rest or not rest[1] or not own + name:
        raise InputError(f'{unusable} Write it like "impurity<=2" or, for a class, "passed=yes".')
    (operator, value), target = rest, _target(own + name, tasks)
    if tasks[target] == ("classification" if operator in _BOUNDS else "regression"):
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
