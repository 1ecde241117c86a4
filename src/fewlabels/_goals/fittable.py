"""The labels that a fit is given, and whether they are enough for one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from fewlabels._goals.goal import Aim
from fewlabels._labels.labels import Labels
from fewlabels._labels.targets import ClassTarget, distinct_classes

UNSEEN_CLASS = "(any other)"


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
    other = type(seen)(not seen) if seen in (0, 1) else UNSEEN_CLASS
    classes = distinct_classes([seen, other])
    return replace(labels, values=labels.values + classes.index(seen), target=ClassTarget(classes))
