"""Models of classes from versions 1 and 2, whose members gave probabilities."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.linalg import log_softmax, matern
from fewlabels._models.classification import Classification, log_chances
from fewlabels._models.linear.span import Lines
from fewlabels._models.problem import Inputs, Member


class SecondClassification(Classification):
    """Its blend is an average of probabilities, which are then raised to a power."""

    def _chances(self, scores: FloatArray) -> FloatArray:
        return super()._chances(log_chances(scores))


@dataclass(frozen=True, eq=False)
class Ranks:
    """Each plain feature's standardised rank in the pool, in which a long tail is no outlier."""

    knots: FloatArray
    values: FloatArray

    def __call__(self, points: FloatArray) -> FloatArray:
        ranked = points.copy()
        for column, (knots, values) in enumerate(zip(self.knots, self.values, strict=True)):
            ranked[:, column] = np.interp(points[:, column], knots, values)
        return ranked


@dataclass(frozen=True, eq=False)
class Process:
    """Lines, plus ``matern(place * scales, centers) @ duals``."""

    lines: Lines
    ranks: Ranks | None
    scales: FloatArray
    centers: FloatArray
    duals: FloatArray

    def predict(self, inputs: Inputs) -> FloatArray:
        places = (self.ranks(inputs.points) if self.ranks else inputs.points) * self.scales
        return self.lines.predict(inputs) + matern(places, self.centers) @ self.duals


@dataclass(frozen=True, eq=False)
class Odds:
    """Probabilities from each class's log odds against the rest. Two need only the second's."""

    scores: Member

    def predict(self, inputs: Inputs) -> FloatArray:
        if (log_odds := self.scores.predict(inputs)).shape[1] == 1:
            log_odds = np.hstack([-log_odds, log_odds])
        return np.exp(log_softmax(-np.logaddexp(0, -log_odds)))
