"""The scales that numbers are modelled on: as they are, as square roots or as logarithms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from fewlabels._core.arrays import FloatArray

ScaleName = Literal["linear", "sqrt", "log"]

_MOST_LOG_ROOM = 1.0
_NODES, _NODE_WEIGHTS = hermegauss(9)


@dataclass(frozen=True)
class Scale:
    """A rising function of the labels.

    Attributes
    ----------
    shift : float
        It is added first, so that a label of zero has a logarithm.
    top : float
        Past this value on the scale, the way back is a straight line, and cannot overflow.
    """

    name: ScaleName = "linear"
    shift: float = 0.0
    top: float = 0.0

    @classmethod
    def of(cls, name: ScaleName, labels: FloatArray) -> Scale:
        """The labels must not be negative, unless the scale is linear."""
        if name == "linear" or not len(positive := labels[labels > 0]):
            return cls()
        shift = min(np.median(positive) / 50, np.quantile(positive, 0.02) / 2)
        if (labels == 0).any():
            shift = np.quantile(positive, 0.1)
        scale = cls(name, float(shift) if name == "log" else 0.0)
        values = scale(labels)
        room = min(np.ptp(values) / 4, _MOST_LOG_ROOM if name == "log" else np.inf)
        return cls(name, scale.shift, float(values.max() + room))

    def __call__(self, labels: FloatArray) -> FloatArray:
        if self.name == "linear":
            return labels
        labels = np.maximum(labels, 0) + self.shift
        return np.sqrt(labels) if self.name == "sqrt" else np.log(labels)

    def back(self, values: FloatArray) -> FloatArray:
        if self.name == "linear":
            return values
        within, beyond = np.minimum(values, self.top), np.maximum(values - self.top, 0)
        if self.name == "sqrt":
            return np.maximum(within, 0) ** 2 + 2 * self.top * beyond
        return np.maximum(np.exp(within) * (1 + beyond) - self.shift, 0)

    def mean(self, values: FloatArray, spread: float) -> FloatArray:
        """The mean label, where its value on the scale is normal with this standard deviation."""
        return self.back(values[..., None] + spread * _NODES) @ _NODE_WEIGHTS / _NODE_WEIGHTS.sum()

    def stretch(self, values: FloatArray, spread: float) -> FloatArray:
        """How many of the labels' units one unit of the scale covers around these values."""
        return (self.back(values + spread) - self.back(values - spread)) / (2 * spread)


LINEAR = Scale()


def spans_orders(labels: FloatArray) -> bool:
    """Whether the labels are positive, and differ so much that errors are best told as factors."""
    if labels.min() < 0 or np.mean(labels > 0) < 0.95:
        return False
    positive = labels[labels > 0]
    low, high = np.quantile(positive, [0.05, 0.95])
    return bool(high >= 20 * low and positive.max() >= 100 * positive.min())
