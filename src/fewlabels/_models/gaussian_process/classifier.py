"""The Gaussian process for classes: straight lines, plus smooth curves around the labelled rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray, evenly_spaced
from fewlabels._core.linalg import matern
from fewlabels._models.gaussian_process.additive import NAME
from fewlabels._models.linear.logistic import Odds, tuned_logistic
from fewlabels._models.linear.span import Lines, Span, inverse_root
from fewlabels._models.problem import Candidate, Inputs, Problem

_MOST_CENTERS = 600
_KNOTS = 33

# Beside the curves. Nothing is tuned but the penalty.
_LINES_VARIANCE = 0.2


@dataclass(frozen=True, eq=False)
class Ranks:
    """Each plain feature's standardised rank in the pool, in which a long tail is no outlier."""

    knots: FloatArray
    values: FloatArray

    @classmethod
    def of(cls, sample: Inputs) -> Ranks:
        points = sample.points[:, : sample.features.encoder.plain_width]
        levels = np.linspace(0, 1, _KNOTS)
        knots = np.quantile(points, levels, axis=0, method="nearest").T
        tied = knots[:, :, None] == knots[:, None, :]
        values = tied @ levels / tied.sum(axis=2)
        ranks = cls(knots, values)(points)
        spread = np.maximum(ranks.std(axis=0), 1e-2)
        return cls(knots, (values - ranks.mean(axis=0)[:, None]) / spread[:, None])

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


def logistic_process(problem: Problem) -> Candidate:
    span, ranks = Span.of(problem.inputs), Ranks.of(problem.sample)
    sizes = problem.inputs.features.encoder.sizes
    spread = np.sqrt(ranks(problem.sample.points).var(axis=0) @ sizes**2) or 1.0
    scales = sizes / spread * np.sqrt(1.5)
    places = ranks(problem.inputs.points) * scales
    some = evenly_spaced(len(places), _MOST_CENTERS)
    inner = matern(places, places[some])
    to_duals, root = inverse_root(inner[some]), np.sqrt(_LINES_VARIANCE)
    design = np.hstack([span.design * root, inner @ to_duals])
    intercepts, slopes, held_out = tuned_logistic(problem, design)
    straight, curved = np.split(slopes, [span.design.shape[1]])
    lines = span.lines(intercepts, straight * root)
    process = Process(lines, ranks, scales, places[some], to_duals @ curved)
    return Candidate(NAME, Odds(process), held_out)
