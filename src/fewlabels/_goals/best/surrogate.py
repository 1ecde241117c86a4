"""The model that steers a search: Gaussian processes and trees, with a process's uncertainty."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fewlabels._core.arrays import FloatArray, evenly_spaced
from fewlabels._goals.best.criteria import Criterion
from fewlabels._goals.goal import Evidence
from fewlabels._labels.targets import NumberTarget
from fewlabels._models.fitting import fit_predictor
from fewlabels._models.gaussian_process.additive import additive_processes
from fewlabels._models.gaussian_process.covariance import Posterior
from fewlabels._models.gaussian_process.process import processes
from fewlabels._models.gaussian_process.smooth import with_smooth
from fewlabels._models.kinds import Kind
from fewlabels._models.linear.linear_fit import LinearFit
from fewlabels._models.predictors.blend_regression import BlendRegression
from fewlabels._models.problem import Candidate, Problem
from fewlabels._models.scales import LINEAR, Scale, spans_orders
from fewlabels._models.scikit_learn.forest import forest
from fewlabels._tables.table import Table

LEAST_LABELS = 5
# A row's variance takes time as the square of the labels that it allows for.
_MOST_ANCHORS = 1000

# Trees predict nothing beyond their labels, which holds an early search back.
_LEAST_TO_BLEND = 20


def _members(problem: Problem, _linear: LinearFit | None) -> list[Candidate]:
    if len(problem) < _LEAST_TO_BLEND:
        return with_smooth(problem, additive_processes(problem, with_rough=False))
    return [*processes(problem), forest(problem)]


# It does not adapt, so no label is set aside as a slip.
_KIND = Kind("search", _members, "regression")


@dataclass(frozen=True)
class Warp:
    """A rising map from merits to values whose errors are about even.

    ``flip`` is the sign that makes every labelled merit positive, where there is one.
    """

    scale: Scale
    flip: int = 1
    level: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, merits: FloatArray) -> Warp:
        flip, scale = -1 if merits.max() <= 0 else 1, LINEAR
        if (sizes := flip * merits).min() >= 0:
            # A loss that falls toward zero differs by factors there. Among large labels, a
            # logarithm would spend the model on the poor rows.
            scale = Scale.of("log" if flip < 0 and spans_orders(sizes) else "sqrt", sizes)
        values = cls(scale, flip)(merits)
        return cls(scale, flip, float(values.mean()), float(values.std()) or 1.0)

    def __call__(self, merits: FloatArray | float) -> FloatArray:
        return (self.flip * self.scale(np.asarray(self.flip * merits)) - self.level) / self.spread


@dataclass(frozen=True, eq=False)
class Surrogate:
    """One criterion's merits, as ``warp`` maps them."""

    criterion: Criterion
    warp: Warp
    predictor: BlendRegression
    posterior: Posterior

    @classmethod
    def of(cls, criterion: Criterion, evidence: Evidence) -> Surrogate | None:
        """None while the labels are too few, or do not tell good rows from poor ones."""
        labels = evidence.targets[criterion.target].for_fit()
        merits, rows = criterion.sign * criterion.numbers(labels), labels.measured
        if len(rows) < LEAST_LABELS or not np.ptp(merits) or labels.shortfall(LEAST_LABELS):
            return None
        warp = Warp(LINEAR) if criterion.find else Warp.of(merits)
        sides = criterion.sign * labels.sides
        labels = replace(labels, values=warp(merits), target=NumberTarget(), sides=sides)
        excerpt = evidence.prepared.excerpt(evidence.plan, rows, evidence.seed)
        predictor = fit_predictor(excerpt, labels, np.ones(len(rows)), _KIND)
        assert isinstance(predictor, BlendRegression)
        assert predictor.covariance is not None
        points = predictor.training.points
        anchors = points[evenly_spaced(len(points), _MOST_ANCHORS)]
        return cls(criterion, warp, predictor, Posterior(predictor.covariance, anchors))

    @property
    def unit(self) -> float:
        """The standard deviation in which the process's covariance is given."""
        return float(self.predictor.training.labels.std())

    @property
    def noise(self) -> float:
        """The standard deviation of a label around its expected value."""
        return self.unit * self.posterior.prior.noise**0.5

    @property
    def error(self) -> float:
        """The typical miss of a held-out label."""
        misses = self.predictor.held_out[:, 0] - self.predictor.training.labels
        return max(float(np.sqrt(np.mean(misses**2))), 1e-6 * self.unit)

    def rough_means(self, table: Table) -> FloatArray:
        """By one member alone, which is several times as fast."""
        return self.predictor.blend.members[0].predict(self.predictor.inputs(table))[:, 0]


class Belief:
    """Some rows' means and variances. Believing that a row will match its mean lowers the latter.

    This is the kriging believer of Ginsbourger and others (2010), by a pivoted Cholesky factor.
    """

    def __init__(self, surrogate: Surrogate, table: Table) -> None:
        inputs, posterior = surrogate.predictor.inputs(table), surrogate.posterior
        self.means = surrogate.predictor.predict(inputs)[:, 0]
        self.points = inputs.points
        self._prior, self._unit = posterior.prior, surrogate.unit
        self._terms = self._prior.terms(inputs.points)
        self._explained = posterior.explained(self._terms)
        self._steps = np.empty((0, len(table)))
        self._variances = self._prior.diagonal(self._terms) - (self._explained**2).sum(axis=1)

    @property
    def deviations(self) -> FloatArray:
        """Of the expected labels, without their noise."""
        return self._unit * np.sqrt(np.maximum(self._variances, 0))

    def observe(self, row: int) -> None:
        step = self._prior.between(self._terms, self._terms.take(slice(row, row + 1)))[:, 0]
        step -= self._explained @ self._explained[row] + self._steps[:, row] @ self._steps
        step /= np.sqrt(max(step[row], 0) + self._prior.noise)
        self._steps = np.vstack([self._steps, step])
        self._variances = self._variances - step**2
