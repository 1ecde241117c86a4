"""The scales that numbers are modelled on: as they are, as square roots or as logarithms."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fewlabels._core.arrays import FloatArray

ScaleName = Literal["linear", "sqrt", "log"]


@dataclass(frozen=True)
class Scale:
    """A rising function of the labels.

    Attributes
    ----------
    shift : float
        It is added first, so that a label of zero has a logarithm.
    top : float
        Past this value on the scale it goes on as a straight line, since squares and powers
        would magnify an extrapolation.
    """

    name: ScaleName = "linear"
    shift: float = 0.0
    top: float = 0.0

    @classmethod
    def of(cls, name: ScaleName, labels: FloatArray) -> Scale:
        """A curved scale takes a negative label for zero."""
        if name == "linear" or not len(positive := labels[labels > 0]):
            return cls()
        shift = min(np.median(positive) / 50, np.quantile(positive, 0.02) / 2)
        if (labels == 0).any():
            shift = np.quantile(positive, 0.1)
        scale = cls(name, float(shift) if name == "log" else 0.0, np.inf)
        values = scale(labels)
        room = min(np.ptp(values) / 4, 1.0 if name == "log" else np.inf)
        return replace(scale, top=float(values.max() + room))

    def __call__(self, labels: FloatArray) -> FloatArray:
        if self.name == "linear":
            return labels
        labels = np.maximum(labels, 0) + self.shift
        if self.name == "sqrt":
            within = np.sqrt(np.minimum(labels, self.top**2))
            return within + np.maximum(labels - self.top**2, 0) / (2 * self.top)
        most = np.exp(self.top)
        return np.log(np.minimum(labels, most)) + np.maximum(labels / most - 1, 0)

    def back(self, values: FloatArray) -> FloatArray:
        if self.name == "linear":
            return values
        within = np.minimum(values, self.top)
        if self.name == "sqrt":
            return np.maximum(within, 0) * (2 * values - within)
        return np.maximum(np.exp(within) * (1 + values - within) - self.shift, 0)

    def stretch(self, values: FloatArray, spread: float) -> FloatArray:
        """How many of the labels' units one unit of the scale covers around these values."""
        return (self.back(values + spread) - self.back(values - spread)) / (2 * spread)

    @property
    def unbent(self) -> Scale:
        """With its curve followed to about a hundred times as far."""
        return replace(self, top=self.top + 5 if self.name == "log" else self.top * 10)


LINEAR = Scale()


def spans_orders(labels: FloatArray) -> bool:
    """Whether the labels are positive, and differ so much that errors are best told as factors."""
    if labels.min() < 0 or np.mean(labels > 0) < 0.95:
        return False
    positive = labels[labels > 0]
    low, high = np.quantile(positive, [0.05, 0.95])
    return bool(high >= 20 * low and positive.max() >= 100 * positive.min())


def winsorised(errors: FloatArray) -> FloatArray:
    """With each error cut off at four times the root mean square of the usual ones.

    >>> winsorised(np.r_[np.ones(19), -1e6])[-2:]
    array([ 1., -4.])
    """
    sizes = np.abs(errors)
    usual = np.sqrt(np.mean(np.minimum(sizes, np.quantile(sizes, 0.9, method="higher")) ** 2))
    return np.clip(errors, -4 * usual, 4 * usual) if usual else errors


def is_usual_value(labels: FloatArray) -> np.ndarray:
    """Marks a value that over a fifth of the labels share, as zero does among counts or claims."""
    values, counts = np.unique(labels, return_counts=True)
    return (labels == values[counts.argmax()]) & (counts.max() > max(len(labels) / 5, 2))
