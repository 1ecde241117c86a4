"""The posterior of classes: calibrated probabilities, and the pool's error rate.

Later batches are aimed at the boundary, so the labels are no random sample. But they are chosen
by their features, and so the share of a class at each score is about what it is in the pool.

    rate(s) = floor + (1 - floor - gap) * expit(pivot + shift + slope * (s - pivot))

Here s is the model's log odds. A penalised fit draws them toward the pivot, which is the log odds
of the class among the labels. Each side of it has its own slope. The floor and the gap below the
ceiling are the confident mistakes, on which a high recall or precision depends.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._core.linalg import log_softmax
from fewlabels._labels.labels import Class, ClassTarget, class_array
from fewlabels._models.accuracy import Estimate
from fewlabels._models.blend import Blend
from fewlabels._models.joint import Covariance, Joint
from fewlabels._models.options import tails
from fewlabels._models.posterior import Forecast, Posterior, TrainingSet
from fewlabels._models.problem import Candidate, Inputs, Member, Problem, design_effect

# A row is unsure while its likeliest class has less probability than this.
SURE = 0.8

Cutoff = tuple[int, float] | None

# No member is sure: trees give exact zeros, and so does an estimator without probabilities.
_LEAST_CHANCE = 1e-3

# The prior is normal in the shift, the slopes' logarithms, and the log odds of floor and gap.
_SHIFT, _SLOPE, _BEND, _FLOOR = 0.7, 0.35, 0.25, 1.2
_STEEPER = 0.1
# Confident mistakes are usually this share of the rows, or this share of the model's own doubt
# if that is more. They are not taken to hide more than a tenth of a rare class.
_OF_ROWS, _OF_DOUBT, _OF_CLASS = 0.0015, 0.08, 0.1
# Held-out scores of chosen rows are not quite the pool's scores. So a label counts for less than
# one, and the shift and the slopes stray from what the labels show: more where a class has few.
_LABEL_WORTH, _STRAY, _SHIFT_STRAY, _SLOPE_STRAY = 0.7, 0.1, 1.2, 0.5
# Rows of free text are chosen by its leading directions, so they are unusually clear cases.
_WIDE_STRAY = 5.0

_STEP, _REACH = 0.25, 16.0
_ROUNDS, _TRIALS, _LEADERS = 5, 600, 40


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
    """A member that gives every row the same ``values``."""

    values: FloatArray

    def predict(self, inputs: Inputs) -> FloatArray:
        return self.values[None].repeat(len(inputs), axis=0)


@dataclass(frozen=True, eq=False)
class Classification(Posterior):
    """The classes in order, with estimates over the pool of their shares and of the error.

    Attributes
    ----------
    blend : Blend
        It gives each class a score.
    sharpness : float
        The factor that takes scores to log odds.
    covariance : Covariance, optional
        It says which rows' labels tell about one another.
    cutoff : pair of int and float, optional
        A class's index, and the threshold from which it is predicted.
    """

    blend: Blend
    classes: tuple[Class, ...]
    prevalence: FloatArray
    sharpness: float
    error_rate: Estimate
    cutoff: Cutoff = None
    covariance: Covariance | None = None

    @classmethod
    def of(
        cls,
        training: TrainingSet,
        target: ClassTarget,
        problem: Problem,
        candidates: list[Candidate],
    ) -> Classification:
        """The ``candidates`` give scores."""
        blend, sharpness = _stacked(problem, candidates)
        held_out = others = np.exp(log_softmax(sharpness * blend.held_out))
        if len(problem.unlabelled):
            others = np.exp(log_softmax(sharpness * blend.predict(problem.unlabelled)))
        counts = problem.targets.sum(axis=0) + (problem.pool_size - len(problem)) * others.mean(
            axis=0
        )
        parts = counts / problem.pool_size, sharpness, _error_rate(problem, held_out, others)
        return cls(training, (), blend, target.classes, *parts, None, candidates[0].covariance)

    @property
    def target(self) -> ClassTarget:
        return ClassTarget(self.classes)

    @property
    def members(self) -> dict[str, float]:
        return self.blend.by_name

    @cached_property
    def held_out(self) -> FloatArray:
        return self._chances(self.blend.held_out)

    @property
    def stated_error(self) -> str:
        return f"error rate {self.error_rate.value:.1%}"

    def predict(self, inputs: Inputs) -> FloatArray:
        return self._chances(self.blend.predict(inputs))

    def _chances(self, scores: FloatArray) -> FloatArray:
        return np.exp(log_softmax(self.sharpness * scores))

    def joint(self, inputs: Inputs, on_scale: bool = False) -> Joint | None:
        """The joint distribution of whether the rows have their likeliest classes."""
        if self.covariance is None:
            return None
        joint = self._given_labels(self.covariance, inputs)
        return joint if on_scale else joint.scaled(np.sqrt(self.doubts(inputs)))

    def doubts(self, inputs: Inputs) -> FloatArray:
        """One less the margin between the two likeliest classes.

        A row beyond all the labelled ones, as in a category that none has, may be wrong however
        sure the model is. It gets the rate that so many labels cannot rule out.
        """
        second, first = np.sort(self.predict(inputs), axis=1)[:, -2:].T
        return np.maximum(1 - (first - second), 1e-6) + 3 / self.n_labels * self._outside(inputs)

    def decided(self, values: FloatArray) -> NDArray[Any]:
        return class_array(self.classes)[chosen(values, self.cutoff)]

    def unsure(self, values: FloatArray) -> BoolArray:
        return values.max(axis=1) < SURE

    def columns(self, forecast: Forecast) -> dict[str, NDArray[Any]]:
        classes, chances = class_array(self.classes), forecast.values
        names = classes.astype(str) if classes.dtype == object else classes
        each = {f"probability_{name}": own for name, own in zip(classes, chances.T, strict=True)}
        return {"prediction": names[chosen(chances, self.cutoff)], **each}


def log_chances(chances: FloatArray) -> FloatArray:
    return np.log(np.maximum(chances, 0) + _LEAST_CHANCE / chances.shape[1])


@dataclass(frozen=True, eq=False)
class LogChances:
    """Scores from a member that gives probabilities."""

    member: Member

    def predict(self, inputs: Inputs) -> FloatArray:
        return log_chances(self.member.predict(inputs))


def _stacked(problem: Problem, candidates: list[Candidate]) -> tuple[Blend, float]:
    """The blend and the sharpness with the least held-out log loss, drawn toward even shares."""
    from scipy.optimize import minimize

    scores, count = np.array([each.held_out for each in candidates]), len(candidates)
    # Of the weights' logarithms, which share most of their uncertainty.
    precision = np.linalg.inv(1 + 0.4**2 * np.eye(count))

    def loss(logs: FloatArray) -> tuple[float, FloatArray]:
        weights = np.exp(logs) / count
        fitted = log_softmax(np.tensordot(weights, scores, 1))
        slopes = weights * np.tensordot(scores, np.exp(fitted) - problem.targets, 2)
        value = logs @ precision @ logs / 2 - np.vdot(fitted, problem.targets)
        return float(value), slopes + precision @ logs

    weights = np.exp(minimize(loss, np.zeros(count), jac=True, bounds=[(-6, 3)] * count).x) / count
    names, members = zip(*((each.name, each.member) for each in candidates), strict=True)
    shares = weights / weights.sum()
    return Blend(names, members, shares, np.tensordot(shares, scores, 1)), float(weights.sum())


def _error_rate(problem: Problem, held_out: FloatArray, others: FloatArray) -> Estimate:
    """Over the unlabelled rows, of which ``others`` are the probabilities of some.

    Batches aimed at the boundary hold far more mistakes than the pool does. So the labels only
    show how the chance of a mistake rises with the model's doubt, and each draw of that curve
    gives one plausible pool.
    """
    is_wrong, own = held_out.argmax(axis=1) != problem.targets.argmax(axis=1), 1 - held_out.max(1)
    pool = np.quantile(1 - others.max(axis=1), (np.arange(400) + 0.5) / 400)
    curves = CalibrationCurves.drawn(
        own, is_wrong, pool, False, design_effect(is_wrong - own, problem.groups), 1000
    )
    count = problem.pool_size - len(problem) or len(problem)
    rates = curves(log_odds(pool)).mean(axis=1)
    pools = np.random.default_rng(0).binomial(count, rates) / count
    lower, upper = np.quantile(pools, tails(problem.options.level))
    value = float(np.median(rates))
    return Estimate(value, min(float(lower), value), max(float(upper), value))


@dataclass(frozen=True, eq=False)
class CalibrationCurves:
    """Posterior draws of a calibration curve: a shift, two slopes, a floor and a gap each."""

    pivot: float
    parameters: FloatArray

    def __call__(self, scores: FloatArray) -> FloatArray:
        """Each curve at each score, of shape (n_curves, n_scores).

        >>> CalibrationCurves(0.0, np.array([[0.0, 0, 0, -50, -50]]))(np.log([3.0])).round(6)
        array([[0.75]])
        """
        shift, low, high, floor, gap = np.clip(self.parameters, -50, 50).T[:, :, None]
        slope = np.where(scores < self.pivot, np.exp(low), np.exp(high))
        floor, gap = _expit(floor) / 2, _expit(gap) / 2
        return floor + (1 - floor - gap) * _expit(
            self.pivot + shift + slope * (scores - self.pivot)
        )

    @classmethod
    def drawn(
        cls,
        held_out: FloatArray,
        has_class: BoolArray,
        pool: FloatArray,
        is_wide: bool,
        alike: float,
        count: int,
    ) -> CalibrationCurves:
        """Draw curves from the labels' and pool's probabilities. ``alike`` labels count once."""
        random = np.random.default_rng(0)
        pivot = float(np.log((has_class.sum() + 0.5) / ((~has_class).sum() + 0.5)))
        found = posterior(
            log_odds(held_out), has_class, pivot, _LABEL_WORTH / alike, *prior(pool), count, random
        )
        with_few = np.array([_WIDE_STRAY if is_wide else _SHIFT_STRAY, _SLOPE_STRAY, _SLOPE_STRAY])
        fewest = max(min(has_class.sum(), (~has_class).sum()), 1) / alike
        found[:, :3] += random.normal(0, np.sqrt(_STRAY**2 + with_few**2 / fewest), (count, 3))
        return cls(pivot, found)


def log_odds(chances: FloatArray) -> FloatArray:
    tiny = np.exp(-_REACH)
    return np.log(np.maximum(chances, tiny) / np.maximum(1 - chances, tiny))


def prior(pool: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The mean and the covariance of a curve's parameters."""
    floors = [
        min(max(_OF_ROWS, _OF_DOUBT * doubts.sum() / max(len(doubts), 1)), _OF_CLASS * own.mean())
        for own in (pool, 1 - pool)
        for doubts in [own[own < 0.5]]
    ]
    covariance = np.diag([_SHIFT, _BEND, _BEND, _FLOOR, _FLOOR]) ** 2
    covariance[1:3, 1:3] += _SLOPE**2
    return np.append([0, _STEEPER, _STEEPER], log_odds(2 * np.array(floors))), covariance


def posterior(
    scores: FloatArray,
    has_class: BoolArray,
    pivot: float,
    worth: float,
    usual: FloatArray,
    spread: FloatArray,
    count: int,
    random: np.random.Generator,
) -> FloatArray:
    """Draw parameters, under a prior with the mean ``usual`` and the covariance ``spread``.

    This is population Monte Carlo with clipped weights (Koblents and Míguez, 2015): each round
    fits a proposal to the last one's weighted trials, and the last round's weights are exact.
    """
    steps, at = np.unique(np.round(scores / _STEP), return_inverse=True)
    hits, totals = np.bincount(at, has_class), np.bincount(at)
    center, covariance, inverse = usual, spread, np.linalg.inv(spread)
    for left in range(_ROUNDS, -1, -1):
        size = _TRIALS if left else 3 * count
        # Student's t with 5 degrees of freedom, since the floors' posteriors have long tails.
        units = random.normal(size=(size, 5)) / np.sqrt(random.chisquare(5, (size, 1)) / 5)
        trials = center + units @ np.linalg.cholesky(covariance).T
        chances = np.clip(CalibrationCurves(pivot, trials)(steps * _STEP), 1e-12, 1 - 1e-12)
        logs = worth * (np.log(chances) @ hits + np.log1p(-chances) @ (totals - hits))
        logs -= ((trials - usual) @ inverse * (trials - usual)).sum(axis=1) / 2
        logs += 5 * np.log1p((units**2).sum(axis=1) / 5)
        weights = np.exp(np.minimum(logs - np.sort(logs)[-_LEADERS if left else -1], 0))
        weights /= weights.sum()
        center, covariance = weights @ trials, np.cov(trials.T, aweights=weights, ddof=0)
    return random.choice(trials, count, p=weights)


def _expit(values: FloatArray) -> FloatArray:
    return (1 + np.tanh(values / 2)) / 2
