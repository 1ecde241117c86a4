"""The predictor of classes: a blend whose probabilities are calibrated."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from fewlabels._core.arrays import BoolArray, FloatArray
from fewlabels._labels.targets import Class, ClassTarget, class_array
from fewlabels._models.blend import Blend
from fewlabels._models.predictor import Forecast, Predictor
from fewlabels._models.problem import Inputs
from fewlabels._models.uncertainty.accuracy import Estimate
from fewlabels._models.uncertainty.error_rate import sharpened

# A row is unsure while its likeliest class has less probability than this.
SURE = 0.8


@dataclass(frozen=True, eq=False)
class Classification(Predictor):
    """The classes in order, with estimates over the pool of their shares and of the error.

    Attributes
    ----------
    sharpness : float
        The power that calibrates the blend's probabilities.
    """

    blend: Blend
    classes: tuple[Class, ...]
    prevalence: FloatArray
    sharpness: float
    error_rate: Estimate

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

    def unsure(self, values: FloatArray) -> BoolArray:
        return values.max(axis=1) < SURE

    def columns(self, forecast: Forecast) -> dict[str, NDArray[Any]]:
        classes, chances = class_array(self.classes), forecast.values
        names = classes.astype(str) if classes.dtype == object else classes
        each = {f"probability_{name}": own for name, own in zip(classes, chances.T, strict=True)}
        return {"prediction": names[chances.argmax(axis=1)], **each}
