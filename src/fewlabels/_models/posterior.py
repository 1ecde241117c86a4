"""The one interface of a fitted model: a distribution for the labels of any rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray, evenly_spaced
from fewlabels._core.errors import listed, quoted, warn_user
from fewlabels._features.basis import Features
from fewlabels._labels.labels import Target
from fewlabels._models.flags import corrected, far_distance, farther_than
from fewlabels._models.joint import Conditioned, Covariance, Joint
from fewlabels._models.options import LEVEL, tails
from fewlabels._models.problem import MOST_LABELS, Inputs
from fewlabels._pools.misreadings import Outlier
from fewlabels._pools.pool import Pool
from fewlabels._tables.table import Table

# So many random rows stand for the pool wherever each needs a covariance or a distribution.
SAMPLE_ROWS = 1000


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The labelled rows. ``labels`` are numbers, or indices among the classes.

    Each replicate is a row of its own, and adds one to ``pool_size``. ``groups`` numbers the
    groups that were held out whole, if there were any.
    """

    features: Features
    typos: list[Outlier]
    rows: IntArray
    points: FloatArray
    labels: FloatArray
    weights: FloatArray
    pool_size: int
    groups: IntArray | None = None

    @property
    def shares(self) -> FloatArray:
        return self.weights / self.weights.sum()


@dataclass(frozen=True)
class Suspect:
    """A label that the others contradict, with the value that they suggest."""

    row: int
    label: float
    expected: float


@dataclass(frozen=True, eq=False)
class Marginals:
    """Each row's own distribution. All that is said of one row comes from here.

    Attributes
    ----------
    mean : ndarray of shape (n_rows, n_outputs)
        One column of predictions, or the classes' probabilities.
    quantile : callable, optional
        Takes levels from 0 to 1, and gives a column for each. Classes have none.
    """

    mean: FloatArray
    quantile: Callable[[FloatArray], FloatArray] | None = None

    def interval(self, level: float) -> FloatArray:
        """Each row's interval. That of a skewed label is stretched to reach its mean."""
        if self.quantile is None:
            return np.empty((0, 2))
        lower, upper = self.quantile(np.array(tails(level))).T
        return np.c_[np.minimum(lower, self.mean[:, 0]), np.maximum(upper, self.mean[:, 0])]

    @property
    def variance(self) -> FloatArray:
        """Each row's variance, by Gauss and Hermite's rule. It is 1 where unknown."""
        if self.quantile is None:
            return self.mean * (1 - self.mean)
        scores, weights = np.polynomial.hermite_e.hermegauss(4)
        squares = (self.quantile(_below(scores)) - self.mean) ** 2
        return np.nan_to_num(squares @ weights / weights.sum(), nan=1, posinf=1)[:, None]

    def beyond(self, limit: float, sign: int) -> FloatArray:
        """The chance that each label is above the limit or, with a ``sign`` of -1, below it."""
        return 1 - self.cdf(limit) if sign > 0 else self.cdf(np.nextafter(limit, -np.inf))

    def cdf(self, value: float) -> FloatArray:
        """The chance that each label is at most the value. NaN where the error is unknown."""
        from scipy.special import ndtr

        assert self.quantile is not None
        scores = np.linspace(-4, 4, 33)
        ends = self.quantile(_below(scores))
        is_known, counts = np.isfinite(ends).all(axis=1), (ends <= value).sum(axis=1)
        at = np.clip(counts - 1, 0, len(scores) - 2)
        low, high = np.where(is_known, [ends[np.arange(len(at)), at + step] for step in (0, 1)], 0)
        step = np.clip(value - low, 0, high - low) / np.maximum(high - low, 1e-300)
        chances = ndtr(scores[at] + step * (scores[1] - scores[0]))
        return np.select([~is_known, counts == 0, counts == len(scores)], [np.nan, 0, 1], chances)


def _below(scores: FloatArray) -> FloatArray:
    return np.array([NormalDist().cdf(each) for each in scores])


@dataclass(frozen=True, eq=False)
class Forecast:
    """What a model says of some rows. What was not asked for, or does not apply, is empty.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_outputs)
        One column of predictions, or the classes' probabilities.
    intervals : ndarray of shape (n_rows, 2)
    unseen : dict
        The categories, by column, that the pool never had.
    marginals : Marginals, optional
        Those behind the intervals. They hold the model, so they stay with their block.
    """

    values: FloatArray
    intervals: FloatArray
    far: BoolArray
    outside: BoolArray
    unseen: dict[str, list[str]]
    marginals: Marginals | None = None

    @classmethod
    def joined(cls, blocks: list[Forecast]) -> Forecast:
        names = dict.fromkeys(name for block in blocks for name in block.unseen)
        return cls(
            np.vstack([block.values for block in blocks]),
            np.vstack([block.intervals for block in blocks]),
            np.concatenate([block.far for block in blocks]),
            np.concatenate([block.outside for block in blocks]),
            {n: sorted({v for block in blocks for v in block.unseen.get(n, [])}) for n in names},
        )


@dataclass(frozen=True, eq=False)
class Posterior(ABC):
    """What the labels say of any rows. ``notes`` say what the fit had to work around.

    ``level`` is how often each interval that it states should hold the truth.
    """

    training: TrainingSet
    notes: tuple[str, ...]
    level: float = field(default=LEVEL, kw_only=True)

    @property
    @abstractmethod
    def target(self) -> Target:
        """What its labels are."""

    @property
    @abstractmethod
    def members(self) -> dict[str, float]:
        """Each kind of model in it, with its share of a prediction."""

    @property
    @abstractmethod
    def held_out(self) -> FloatArray:
        """Each label as the others predict it, of shape (n_labels, n_outputs), or NaN."""

    @property
    @abstractmethod
    def stated_error(self) -> str:
        """The model's estimate of its own error, in a few words."""

    @abstractmethod
    def predict(self, inputs: Inputs) -> FloatArray:
        """Each row's mean, or its probability of each class."""

    @abstractmethod
    def columns(self, forecast: Forecast) -> dict[str, NDArray[Any]]:
        """A forecast as the columns of a file."""

    @property
    def n_labels(self) -> int:
        return len(self.training.labels)

    @property
    def suspects(self) -> list[Suspect]:
        return []

    def marginals(self, table: Table, inputs: Inputs) -> Marginals:
        """Each row's predictive distribution. ``inputs`` are those of the table."""
        return Marginals(self.predict(inputs))

    @property
    def held_out_marginals(self) -> Marginals:
        """Each label's distribution, given the others."""
        return Marginals(self.held_out)

    def joint(self, inputs: Inputs, on_scale: bool = False) -> Joint | None:
        """The rows' joint distribution, if there is one, in labels' units or on the main scale."""
        return None

    def _given_labels(self, prior: Covariance, inputs: Inputs) -> Joint:
        points = self.training.points[evenly_spaced(len(self.training.points), MOST_LABELS)]
        return Conditioned(prior, points).joint(prior.terms.of(inputs))

    def _outside(self, inputs: Inputs) -> BoolArray:
        """Which rows have a column beyond the range of the labelled rows, or another category."""
        width = self.training.features.encoder.plain_width
        points, labelled = inputs.points[:, :width], self.training.points[:, :width]
        low, high = labelled.min(axis=0) - 1e-9, labelled.max(axis=0) + 1e-9
        return np.asarray(((points < low) | (points > high)).any(axis=1))

    @property
    def width(self) -> int:
        """The terms of an encoded row, by which a pass sizes its blocks."""
        return len(self.training.features.sizes)

    def decided(self, values: FloatArray) -> NDArray[Any]:
        """The labels that these predictions stand for."""
        return self.target.likeliest(values)

    def unsure(self, values: FloatArray) -> BoolArray:
        """Which of these predictions name no clear answer."""
        return np.zeros(len(values), dtype=bool)

    def inputs(self, table: Table) -> Inputs:
        return Inputs.of(self.training.features, corrected(table, self.training.typos))

    def forecast(
        self, table: Table, *, values: bool = True, level: float | None = None, far: bool = False
    ) -> Forecast:
        """Predictions, the intervals that hold this ``level`` of labels, and the far rows."""
        inputs, unseen = self.inputs(table), self.training.features.encoder.unseen(table)
        is_far = is_outside = np.empty(0, dtype=bool)
        if far:
            is_unseen = np.zeros(len(table), dtype=bool)
            for name, categories in unseen.items():
                is_unseen |= table.texts[name].is_in(categories).fill_null(False).to_numpy()
            is_far = inputs.in_chunks(self._far) | is_unseen
            is_outside = self._outside(inputs) | is_unseen
        if level:
            own = self.marginals(table, inputs)
            return Forecast(own.mean, own.interval(level), is_far, is_outside, unseen, own)
        means = self.predict(inputs) if values else np.empty((0, 1))
        return Forecast(means, np.empty((0, 2)), is_far, is_outside, unseen)

    def _far(self, inputs: Inputs) -> BoolArray:
        labelled, distance = self._reach
        return farther_than(distance, self._places(inputs), labelled)

    @cached_property
    def _reach(self) -> tuple[FloatArray, float]:
        labelled = self._places(Inputs(self.training.features, self.training.points))
        return labelled, far_distance(labelled, self.training.groups)

    def _places(self, inputs: Inputs) -> FloatArray:
        """The coordinates in which a row is near or far."""
        return inputs.points * self.training.features.encoder.sizes


def forecast_pool(posterior: Posterior, pool: Pool, **wanted: Any) -> Forecast:
    """Forecast a pool a block at a time, with a warning of any unseen category."""
    if not len(pool):
        return posterior.forecast(pool.take(np.empty(0, dtype=np.int64)), **wanted)
    pool = pool.widened(posterior.width)
    forecast = Forecast.joined(list(pool.each(partial(_of_block, posterior, wanted))))
    if len(forecast.values):
        warn_of_unseen(forecast.unseen, stacklevel=5)
    return forecast


def warn_of_unseen(unseen: dict[str, list[str]], stacklevel: int = 4) -> None:
    for name, values in unseen.items():
        warn_user(
            f"Column {quoted(name)} has {listed(values, most=5)}, which the pool did not. "
            "Those rows get the average over the known categories.",
            stacklevel=stacklevel,
        )


def _of_block(
    posterior: Posterior, wanted: dict[str, Any], block: Table, _rows: IntArray
) -> Forecast:
    return replace(posterior.forecast(block, **wanted), marginals=None)
