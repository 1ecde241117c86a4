"""The posterior of classes: calibrated probabilities, and the share of the pool that is wrong."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._core.groups import design_effect
from fewlabels._core.linalg import log_softmax
from fewlabels._labels.targets import Class, ClassTarget, class_array
from fewlabels._models.accuracy import LEVEL, Estimate
from fewlabels._models.blend import Blend
from fewlabels._models.posterior import Forecast, Posterior
from fewlabels._models.problem import Inputs, Problem

# A row is unsure while its likeliest class has less probability than this.
SURE = 0.8

Cutoff = tuple[int, float] | None

# No member is sure: trees give exact zeros, and so does an estimator without probabilities.
_LEAST_CHANCE = 1e-3

# Of the power's logarithm. It takes less proof to make a model less sure than to make it surer.
_BLUNTING_DEVIATION, _SHARPENING_DEVIATION = 1.0, 0.3

# The model's own view of its error counts for as much as this many mistakes seen.
_PRIOR_MISTAKES = 5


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
class Classification(Posterior):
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


def sharpened(chances: FloatArray, sharpness: float) -> FloatArray:
    """Raise the probabilities to a power, and scale them to sum to 1."""
    return np.exp(_log_sharpened(chances, sharpness))


def best_sharpness(problem: Problem, held_out: FloatArray) -> float:
    """The power with the least held-out log loss, drawn toward 1."""
    from scipy.optimize import minimize_scalar

    def loss(log_power: float) -> float:
        scores = _log_sharpened(held_out, np.exp(log_power)) * problem.targets
        deviation = _SHARPENING_DEVIATION if log_power > 0 else _BLUNTING_DEVIATION
        return float((log_power / deviation) ** 2 / 2 - scores.sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 2), method="bounded").x))


def error_rate(problem: Problem, blend: Blend, pool: FloatArray, sharpness: float) -> Estimate:
    """Over the unlabelled rows. ``pool`` holds the blend's probabilities for the pool's sample.

    Batches aimed at the boundary hold far more mistakes than the pool does. So the rate is the
    model's mean doubt, times the mistakes that held-out labels show for each one expected.
    """
    from scipy.special import betaincinv

    # A surprising label draws later ones to it, which hides confident mistakes. Labels are
    # therefore trusted to make the model less sure, but not surer.
    doubts, pool_doubts, own_doubts = (
        1 - sharpened(chances, min(sharpness, 1)).max(axis=1)
        for chances in (blend.held_out, pool, blend.predict(problem.inputs))
    )
    doubt = doubts.mean()
    if others := problem.pool_size - len(problem):
        doubt = (problem.pool_size * pool_doubts.mean() - own_doubts.sum()) / others
        doubt = np.clip(doubt, pool_doubts.min(), pool_doubts.max())
    wrong = blend.held_out.argmax(axis=1) != problem.targets.argmax(axis=1)
    # Unequal weights are worth this many equal ones.
    count = 1 / (problem.shares @ problem.shares)
    count /= design_effect(wrong - wrong.mean(), problem.groups)
    found, expected = (count * problem.shares @ each + _PRIOR_MISTAKES for each in (wrong, doubts))
    rate = min(float(doubt * found / expected), 1.0)
    tails = (1 - LEVEL) / 2, (1 + LEVEL) / 2
    lower, upper = betaincinv(rate * count + 0.5, (1 - rate) * count + 0.5, tails).tolist()
    return Estimate(rate, lower if rate * count > 1 else 0.0, max(upper, rate))


def _log_sharpened(chances: FloatArray, sharpness: float) -> FloatArray:
    floor = _LEAST_CHANCE / chances.shape[1]
    return log_softmax(sharpness * np.log(np.maximum(chances, 0) + floor))
