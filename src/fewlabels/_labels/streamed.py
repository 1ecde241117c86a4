"""Read labels that come a batch at a time, at the cost of their distinct values.

A pool's classes are named once all its labels are in. A stream's are learned before the rest
have come, so here a label's class cannot depend on the others: spellings are not merged, and
"failed" is a class like any other.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import BoolArray, FloatArray
from fewlabels._core.errors import InputError, quoted
from fewlabels._labels.labels import Class, ClassTarget, Labels, LabelStatus, NumberTarget, Target

# Names a row for a message.
Place = Callable[[int], str]


def batch_labels(
    values: FloatArray, failed: BoolArray | bool = False, target: Target | None = None
) -> Labels:
    """A label for every row of a batch, with NaN for none. They are numbers by default."""
    status = np.where(np.isnan(values), failed * LabelStatus.FAILED, LabelStatus.MEASURED)
    return Labels(np.arange(len(values)), values, status, target or NumberTarget())


def typed_classes(
    texts: Sequence[str | None],
    positions: NDArray[np.integer[Any]],
    place: Place,
    check: Callable[[Iterable[Class]], object],
    spellings: dict[Class, str],
) -> Labels:
    """Read rows whose labels are ``texts[positions]``. Classes are in order of arrival.

    ``check`` may refuse the classes so far, and ``spellings`` gains each one's first text.
    """
    classes: dict[Class, int] = {}
    indices: dict[str | None, int] = {}
    for text in filter(None, dict.fromkeys(texts)):
        try:
            name = _class_named(text)
            indices[text] = classes.setdefault(name, len(classes))
            check(classes)
        except InputError as error:
            row, cause = int(np.argmax(positions == texts.index(text))), str(error)
            raise InputError(f"{place(row)}: {cause[0].lower()}{cause[1:]}") from None
        spellings.setdefault(name, text)
    values = np.array([indices.get(text, np.nan) for text in texts], dtype=np.float64)
    return batch_labels(values[positions], target=ClassTarget(tuple(classes)))


def given_classes(labels: NDArray[Any], place: Place) -> tuple[list[Any], NDArray[np.intp]]:
    """An array's classes as Python's own values, and each label's position among them."""
    if labels.dtype == object:
        indices: dict[Any, int] = {}
        positions = np.array([indices.setdefault(each, len(indices)) for each in labels], np.intp)
        found = [name.item() if isinstance(name, np.generic) else name for name in indices]
    else:
        # Counting makes NumPy sort, which for few classes is ten times as fast as its hashing.
        values, _ = np.unique(labels, return_counts=True)
        found, positions = values.tolist(), np.searchsorted(values, labels)
    for index, name in enumerate(found):
        if not isinstance(name, str) and not (isinstance(name, Real) and float(name).is_integer()):
            raise InputError(
                f"Unknown label type in {place(int(np.argmax(positions == index)))}: "
                f"{quoted(name)} is not a class. Give whole numbers or text, with no NaN or inf; "
                "for continuous labels, use OnlineRegressor."
            )
    return found, positions


def _class_named(text: str) -> Class:
    """The class that a text names. Any spelling of a whole number is that number.

    >>> [_class_named(text) for text in ("+1", "1,0", "007", "TRUE", "Spam")]
    [1, 1, 7, True, 'Spam']
    """
    try:
        number = float(text.replace("\u2212", "-").replace(",", ".").replace("_", "x"))
    except ValueError:
        # Spreadsheet programs change the case of these two.
        return {"true": True, "false": False}.get(text.lower(), text)
    if not number.is_integer():
        raise InputError(
            f"the label {quoted(text)} is not a class. Give whole numbers or words or, "
            "for amounts, learn with --loss squared."
        )
    return int(number)
