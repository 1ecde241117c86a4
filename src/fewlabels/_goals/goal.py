"""What the labels are for, and so what a batch should improve and a fit be given."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from fewlabels._labels.labels import ClassTarget, Labels, distinct_classes
from fewlabels._models.options import Options
from fewlabels._pools.prepared import Plan, Prepared
from fewlabels._tables.source import find_name

SIGNS = {"max": 1, "min": -1}
BY = "given to group the means by"


@dataclass(frozen=True)
class Aim:
    """A goal by name, with what the user said of it. Studies and models store it.

    Attributes
    ----------
    by : str, optional
        A column whose groups each need an estimate.
    find, optimize, require
        In a search for the best rows: the class to find, the one of several targets to go by,
        and bounds on the others, such as "impurity<=2".
    against : tuple of pairs
        The further targets of a trade-off, each with "max" or "min".
    size, compare
        For a mean: the column that errors grow with, and the two columns or targets to compare.
    sized_by : tuple of str
        The one column, or the two, by whose sizes rows are drawn for those.
    """

    goal: str = "predict"
    by: str | None = None
    find: str | None = None
    optimize: str | None = None
    require: tuple[str, ...] = ()
    size: str | None = None
    compare: tuple[str, ...] = ()
    against: tuple[tuple[str, str], ...] = ()
    sized_by: tuple[str, ...] = ()

    def sought(self, target: str = "") -> int:
        """1 where a search is after this target's largest labels, -1 its smallest, or else 0."""
        is_named = self.optimize is None or find_name(self.optimize, [target]) is not None
        return SIGNS.get(self.goal if is_named else dict(self.against).get(target, ""), 0)

    @property
    def in_words(self) -> str:
        pairs = (self.optimize, self.goal), *self.against
        return " against ".join(f"{n}:{goal}" for n, goal in pairs) if self.against else self.goal


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a goal may go by: the pool, its features, and each target's labels and options."""

    aim: Aim
    prepared: Prepared
    plan: Plan
    targets: dict[str, Labels]
    options: Mapping[str, Options]
    seed: int

    @property
    def numeric(self) -> list[str]:
        return [name for name, own in self.targets.items() if own.target.task == "regression"]


def fittable(labels: Labels, aim: Aim) -> Labels:
    """The measured labels. A count is worth giving even while they show one class alone."""
    labels = labels.for_fit()
    return _with_second_class(labels) if aim.goal == "mean" else labels


def can_fit(targets: Iterable[Labels], aim: Aim, rank: int) -> bool:
    return any(not fittable(own, aim).shortfall(rank) for own in targets)


def _with_second_class(labels: Labels) -> Labels:
    """Where all the labels are of one class, add the class that none of them has."""
    if not isinstance(labels.target, ClassTarget) or len(labels.target.classes) != 1:
        return labels
    (seen,) = labels.target.classes
    other = type(seen)(not seen) if seen in (0, 1) else "(any other)"
    classes = distinct_classes([seen, other])
    return replace(labels, values=labels.values + classes.index(seen), target=ClassTarget(classes))
