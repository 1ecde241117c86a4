"""Gaussian processes: the family's straight lines, plus smooth curves around the labelled rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.linalg import matern, squared_norms
from fewlabels._features.encoder import Encoder
from fewlabels._models.gaussian_process.likelihood import Likelihood
from fewlabels._models.linear.logistic import Odds, tuned_logistic
from fewlabels._models.linear.ridge import ridge_at, ridge_halving_ratio
from fewlabels._models.linear.span import Lines, Span, evenly_spaced, inverse_root
from fewlabels._models.problem import Candidate, Inputs, Problem

NAME = "Gaussian process"

# Tuning is cubic in the labels that it sees, and predicting is linear in the centres.
_MOST_TUNED = 300
_MOST_CENTERS = 600
_MOST_LENGTHS = 48
_KNOTS = 33
_CHUNK_ROWS = 256

# Beside the curves, for classes, where nothing is tuned but the penalty.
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
        values = self.lines.predict(inputs)
        for start in range(0, len(places), _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            values[chunk] += matern(places[chunk], self.centers) @ self.duals
        return values


@dataclass(frozen=True, eq=False)
class _Layout:
    """Where the labelled rows lie, before any weight or label is looked at."""

    span: Span
    ranks: Ranks | None
    points: FloatArray
    scales: FloatArray

    @classmethod
    def of(cls, problem: Problem, span: Span, ranks: Ranks | None) -> _Layout:
        points, sample = problem.inputs.points, problem.sample.points
        if ranks:
            points, sample = ranks(points), ranks(sample)
        sizes = problem.inputs.features.encoder.sizes
        spread = np.sqrt(sample.var(axis=0) @ sizes**2) or 1.0
        return cls(span, ranks, points, sizes / spread * np.sqrt(1.5))

    def design(self, lines: float, curves: float) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Coordinates whose inner products are the kernel's; the centres; the map to duals."""
        places = self.points * self.scales
        some = evenly_spaced(len(places), _MOST_CENTERS)
        inner = matern(places, places[some])
        root = inverse_root(inner[some]) * np.sqrt(curves)
        return np.hstack([self.span.design * np.sqrt(lines), inner @ root]), places[some], root

    def process(
        self,
        lines: float,
        centers: FloatArray,
        root: FloatArray,
        fit: tuple[FloatArray, FloatArray],
    ) -> Process:
        intercepts, slopes = fit
        straight, curved = np.split(slopes, [self.span.design.shape[1]])
        own = self.span.lines(intercepts, straight * np.sqrt(lines))
        return Process(own, self.ranks, self.scales, centers, root @ curved)


def processes(problem: Problem) -> list[Candidate]:
    """One on the columns' ranks and, for numbers, one on their values."""
    span = Span.of(problem.inputs)
    ranked = _Layout.of(problem, span, Ranks.of(problem.sample))
    if not problem.has_classes:
        plain = _Layout.of(problem, span, None)
        return [_regression(problem, ranked, 1.0), _regression(problem, plain, 0.5)]
    design, centers, root = ranked.design(_LINES_VARIANCE, 1.0)
    intercepts, slopes, held_out = tuned_logistic(problem, design)
    process = ranked.process(_LINES_VARIANCE, centers, root, (intercepts, slopes))
    return [Candidate(NAME, Odds(process), held_out)]


def _regression(problem: Problem, layout: _Layout, power: float) -> Candidate:
    """A label's noise is taken to fall with this power of its weight."""
    labels, shares = problem.targets[:, 0], problem.shares
    level = shares @ labels
    spread = np.sqrt(shares @ (labels - level) ** 2) or 1.0
    noises = shares**-power / (shares @ shares**-power)
    some = evenly_spaced(len(labels), _MOST_TUNED)
    terms = layout.span.design - shares @ layout.span.design
    size = float(shares @ squared_norms(terms)) or 1.0
    tuning = Likelihood(
        terms[some] @ terms[some].T / size,
        layout.points[some] * layout.scales,
        _groups(problem.inputs.features.encoder),
        (labels[some] - level) / spread,
        noises[some],
    ).tuned()

    layout = replace(layout, scales=layout.scales * tuning.scales)
    design, centers, root = layout.design(tuning.lines / size, tuning.curves)
    intercepts, slopes, held_out = ridge_at(design, labels, 1 / noises, tuning.noise)
    halving_ratio = ridge_halving_ratio(problem, design, 1 / noises, tuning.noise, held_out)
    held_out[some, 0] -= spread * tuning.optimism
    process = layout.process(tuning.lines / size, centers, root, (intercepts, slopes))
    return Candidate(NAME, process, held_out, halving_ratio)


def _groups(encoder: Encoder) -> IntArray:
    """A length for each column and one for the wide block, unless those are too many to tune."""
    widths = [column.width for column in encoder.used if column.width and encoder.plain_width]
    widths.append(encoder.width - encoder.plain_width)
    if len(widths) > _MOST_LENGTHS:
        return np.zeros(encoder.width, dtype=np.int64)
    return np.repeat(np.arange(len(widths)), widths)
