"""The predictor of classes: a blend whose probabilities are calibrated."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._labels.targets import Class, ClassTarget, class_array
from fewlabels._models.blend import Blend
from fewlabels._models.predictors.predictor import Forecast, Predictor
from fewlabels._models.problem import Inputs
from fewlabels._models.uncertainty.accuracy import Estimate
from fewlabels._models.uncertainty.error_rate import sharpened

# A row is unsure while its likeliest class has less probability than this.
SURE = 0.8

Cutoff = tuple[int, float] | None


def chosen(chances: FloatArray, cutoff: Cutoff) -> IntArray:
    """The cutoff's class where it reaches the threshold, and elsewhere the likeliest other one.

    >>> chosen(np.array([[0.7, 0.3], [0.9, 0.1]]), (1, 0.3))
    array([1, 0])
    """
    if cutoff:
        (index, threshold), chances = cutoff, chances.copy()
        chances[:, index] = np.where(chances[:, index] >= threshold, 2, -1)
    return chances.argmax(axis=1)


@dataclass(frozen=True, eq=False)
class Constant:
    """A member that gives every row the same ``chances``."""

    chances: FloatArray

    def predict(self, inputs: Inputs) -> FloatArray:
        return self.chances[None].repeat(len(inputs), axis=0)


@dataclass(frozen=True, eq=False)
class Classification(Predictor):
    """The classes in order, with estimates over the pool of their shares and of the error.

    Attributes
    ----------
    sharpness : float
        The power that calibrates the blend's probabilities.
    cutoff : pair of int and float, optional
        A class's index, and the threshold from which it is predicted.
    """

    blend: Blend
    classes: tuple[Class, ...]
    prevalence: FloatArray
    sharpness: float
    error_rate: Estimate
    cutoff: Cutoff = None

    @property
    def target(self) -> ClassTarget:
        return ClassTarget(self.classes)

    @property
    def members(self) -> dict[str, float]:
        return self.blend.by_name

    @cached_property
    def held_out(self) -> FloatArray:
        return sharpened(self.blend.held_out, self.sharpness)

    @property
    def stated_error(self) -> str:
        return f"error rate {self.error_rate.value:.1%}"

    def predict(self, inputs: Inputs) -> FloatArray:
        return sharpened(self.blend.predict(inputs), self.sharpness)

    def decided(self, values: FloatArray) -> NDArray[Any]:
        return class_array(self.classes)[chosen(values, self.cutoff)]

    def unsure(self, values: FloatArray) -> BoolArray:
        return values.max(axis=1) < SURE

    def columns(self, forecast: Forecast) -> dict[str, NDArray[Any]]:
        classes, chances = class_array(self.classes), forecast.values
        names = classes.astype(str) if classes.dtype == object else classes
        each = {f"probability_{name}": own for name, own in zip(classes, chances.T, strict=True)}
        return {"prediction": names[chosen(chances, self.cutoff)], **each}
