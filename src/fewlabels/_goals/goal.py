"""What the labels are for, and so what a batch should improve."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from fewlabels._labels.labels import Labels
from fewlabels._pools.plan import Plan
from fewlabels._pools.prepared import Prepared
from fewlabels._selection.balanced.guidance import Guidance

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
    """

    goal: str = "predict"
    by: str | None = None
    find: str | None = None
    optimize: str | None = None
    require: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a goal may go by: the pool, its features, and each target's labels so far, by name."""

    aim: Aim
    prepared: Prepared
    plan: Plan
    targets: dict[str, Labels]
    seed: int


class Goal(Protocol):
    @property
    def mirrors_pool(self) -> bool:
        """Whether its rows, with their weights, can speak for the whole pool."""

    def guidance(self, evidence: Evidence) -> Guidance:
        """Steer the next batch, or refuse an aim that cannot apply. ``targets`` may be empty."""
