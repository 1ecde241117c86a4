"""Two targets on the same rows, as one target of their differences."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._labels.class_names import is_success
from fewlabels._labels.labels import Labels, LabelStatus
from fewlabels._labels.targets import ClassTarget, NumberTarget


def paired_differences(targets: Mapping[str, Labels], names: tuple[str, ...]) -> Labels:
    """The first less the second. A row has a label once it has both, and fails with either."""
    both = [targets[name] for name in names]
    rows = np.union1d(both[0].rows, both[1].rows)
    first, second = (_means(targets[name], name, rows) for name in names)
    is_lost = np.isin(rows, np.union1d(both[0].lost, both[1].lost))
    status = np.select(
        [~np.isnan(first - second), is_lost], [LabelStatus.MEASURED, LabelStatus.FAILED], LabelStatus.PENDING
    )
    return Labels(rows, first - second, status, NumberTarget())


def is_binary(labels: Labels) -> bool:
    """Whether each says right or wrong, as a class or as 1 or 0."""
    return bool(np.isin(labels.for_fit().values, (0, 1)).all())


def _success(labels: Labels, name: str) -> int | None:
    """The index of the class that counts as 1. None for numbers, or while none has it."""
    if not isinstance(labels.target, ClassTarget):
        return None
    classes = labels.target.classes
    found = [index for index, each in enumerate(classes) if is_success(each)]
    if len(classes) > 2 or len(found) > 1 or (len(classes) == 2 and not found):
        raise InputError(
            f"The target {quoted(name)} has the classes {listed(classes, most=5)}, which do not "
            "say when it is right. To compare targets, label them yes and no, or with numbers."
        )
    return found[0] if found else None


def _means(labels: Labels, name: str, rows: IntArray) -> FloatArray:
    """Of each row's replicates, and NaN where it has none."""
    labels = labels.for_fit()
    values = labels.values
    if isinstance(labels.target, ClassTarget):
        values = (values == _success(labels, name)).astype(np.float64)
    at = rows.searchsorted(labels.rows)
    counts = np.bincount(at, minlength=len(rows))
    return np.bincount(at, values, len(rows)) / np.where(counts, counts, np.nan)
