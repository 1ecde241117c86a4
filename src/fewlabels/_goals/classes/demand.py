"""A recall or a precision that the user asks of a class."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Any

from fewlabels._core.errors import InputError, quoted
from fewlabels._labels.targets import Class


@dataclass(frozen=True)
class Demand:
    """A share that the ``measure``, "recall" or "precision", must reach for a class."""

    label: Class
    measure: str
    share: float

    def __str__(self) -> str:
        return f"a {self.measure} of {100 * self.share:.10g}% for {quoted(self.label)}"


@dataclass(frozen=True)
class GivenDemand:
    """A demand as the user gave it. A share of 0 withdraws the one that a target has."""

    label: Class | None
    measure: str
    share: float

    @classmethod
    def of(cls, label: Class | None, recall: Any, precision: Any) -> GivenDemand | None:
        if (label, recall, precision) == (None, None, None):
            return None
        if (recall, precision) in ((0, None), (None, 0)):
            return cls(label, "recall", 0.0)
        return cls(label, *measure_of(recall, precision))


def measure_of(recall: Any, precision: Any) -> tuple[str, float]:
    if (recall is None) == (precision is None):
        raise InputError(
            "A threshold needs either a recall or a precision, since raising one lowers the "
            "other. Give just one of them, such as a recall of 0.95."
        )
    measure, share = ("precision", precision) if recall is None else ("recall", recall)
    if not isinstance(share, Real) or not 0 < float(share) < 1:
        raise InputError(
            f"A {measure} of {share!r} cannot be used. Give a share above 0 and below 1, such as "
            "0.95 for 95%."
        )
    return measure, float(share)
