"""What every kind of model is given and gives back, and the design effect of groups."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray, Wide
from fewlabels._features.basis import Features
from fewlabels._models.options import LINEAR, Options, Scale, is_usual_value, winsorised
from fewlabels._pools.prepared import Excerpt
from fewlabels._tables.table import Table

# With fewer distinct rows than this, new rows are taken to be more of the same.
_FEW_KINDS = 30
_FEW_LEFT = 0.1
_CHUNK_ROWS = 1024

_MOST_FOLDS = 30

# Work that grows as the cube of the labels takes this many of them at most.
MOST_LABELS = 2000


@dataclass(frozen=True, eq=False)
class Inputs:
    """Rows as models see them: their points and, where there is one, their wide block."""

    features: Features
    points: FloatArray
    wide: Wide = None
    worked_out: dict[bytes, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, features: Features, table: Table) -> Inputs:
        encoder = features.encoder
        wide = encoder.wide(table) * encoder.projection.gain if encoder.projection else None
        return cls(features, encoder.encode(table), wide)

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def terms(self) -> FloatArray:
        """The family's terms, in the units in which a penalty compares them."""
        return self.features.terms(self.points) * self.features.sizes

    @cached_property
    def vectors(self) -> FloatArray:
        return self.features.vectors(self.points)

    def in_chunks(self, work: Callable[[Inputs], NDArray[Any]]) -> NDArray[Any]:
        """Stack the results for a few rows at a time, whose kernels and trees stay in cache."""
        if len(self) <= _CHUNK_ROWS:
            return work(self)
        starts = range(0, len(self), _CHUNK_ROWS)
        return np.concatenate([work(self.take(slice(at, at + _CHUNK_ROWS))) for at in starts])

    def take(self, rows: IntArray | slice) -> Inputs:
        wide = None if self.wide is None else self.wide[rows]
        return Inputs(self.features, self.points[rows], wide)


def copies_among(points: FloatArray) -> IntArray:
    """A number for each row, which rows with the same features share.

    >>> copies_among(np.array([[5.0], [3.0], [5.0]]))
    array([0, 1, 0])
    """
    numbers: dict[bytes, int] = {}
    return np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in points], np.int64)


def is_remeasuring(labelled: Excerpt) -> bool:
    """Whether nearly the whole pool has labels, some of them replicates.

    What is left to predict is then the next measurement of a labelled row. So each measurement
    counts alike and is held out alone, which shows up a model that follows the noise.
    """
    count, distinct = len(labelled.rows), len(np.unique(labelled.rows))
    return count > distinct and labelled.pool_size - count <= _FEW_LEFT * distinct


class Member(Protocol):
    """A fitted model, alone or in a blend."""

    def predict(self, inputs: Inputs) -> FloatArray:
        """One column of predictions, or one of probabilities for each class."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A member with its record on the labels.

    Attributes
    ----------
    held_out : ndarray of shape (n_labels, n_outputs)
        Each label as the member predicts it when fitted without it.
    covariance : Covariance, optional
        A Gaussian process's prior, on the scale.
    scale : Scale
        The one that it was fitted on. Its predictions are in the labels' own units.
    density : float
        How well it foretold the labels on that scale. See ``log_density``.
    """

    name: str
    member: Member
    held_out: FloatArray
    covariance: Any = None
    scale: Scale = LINEAR
    density: float = 0.0


@dataclass(frozen=True, eq=False)
class Problem:
    """Labelled rows, and the excerpt of the pool that they come from.

    Attributes
    ----------
    targets : ndarray of shape (n_labels, n_outputs)
        One column of numbers, or one indicator for each of two or more classes.
    shares : ndarray of shape (n_labels,)
        The sampling weights, scaled to sum to 1.
    scales : tuple of Scale
        Those that a model of numbers may try.
    hidden : float
        The share of the targets that stand in for limits.
    """

    inputs: Inputs
    targets: FloatArray
    shares: FloatArray
    excerpt: Excerpt
    scales: tuple[Scale, ...] = (LINEAR,)
    hidden: float = 0.0
    options: Options = field(default_factory=Options)

    def __len__(self) -> int:
        return len(self.targets)

    @cached_property
    def sample(self) -> Inputs:
        """Random rows of the pool."""
        return Inputs.of(self.inputs.features, self.excerpt.sample)

    @cached_property
    def unlabelled(self) -> Inputs:
        """The sampled rows that are no copies of labelled ones."""
        copies = copies_among(np.vstack([self.inputs.points, self.sample.points]))
        return self.sample.take(np.flatnonzero(copies[len(self) :] > copies[: len(self)].max()))

    @cached_property
    def copies(self) -> IntArray:
        """Numbers the rows from 0, with one number for those that must be held out together.

        Those are a row's replicates, and rows that no column tells apart. But where most of the
        rows to predict are twins of labelled ones, predicting from a twin is the very task.
        """
        by_row = np.unique(self.excerpt.rows, return_inverse=True)[1]
        if is_remeasuring(self.excerpt):
            return np.arange(len(self))
        twins = copies_among(self.inputs.points)
        if twins.max() == by_row.max():
            return twins
        count, sample = by_row.max() + 1, self.sample.points
        if len(sample) <= count:
            return by_row if twins.max() < _FEW_KINDS else twins
        known = copies_among(np.vstack([self.inputs.points, sample]))[len(self) :] <= twins.max()
        return by_row if known.mean() * self.pool_size > (self.pool_size + count) / 2 else twins

    @cached_property
    def groups(self) -> IntArray | None:
        """Numbers the groups that were labelled whole. A model is judged on groups new to it.

        None if there is only one, or each row is its own.
        """
        if self.excerpt.groups is None:
            return None
        numbers = np.unique(self.excerpt.groups, return_inverse=True)[1]
        return numbers if 1 <= numbers.max() < len(numbers) - 1 else None

    @property
    def units(self) -> IntArray:
        """Numbers what is held out together."""
        return self.copies if self.groups is None else self.groups

    def on(self, scale: Scale) -> Problem:
        return replace(self, targets=scale(self.targets), scales=(LINEAR,))

    @property
    def pool_size(self) -> int:
        return self.excerpt.pool_size

    @property
    def seed(self) -> int:
        return self.excerpt.seed

    @property
    def has_classes(self) -> bool:
        return self.targets.shape[1] > 1

    @property
    def weights(self) -> FloatArray:
        """What each label counts for in a fit, with a mean of 1. See ``logistic`` for classes."""
        return np.ones(len(self)) if self.has_classes else self.shares * len(self)

    def loss(self, predicted: FloatArray) -> float:
        errors = self.bounded(predicted - self.targets)
        return float(self.weights @ (errors**2).sum(axis=1)) / len(self)

    @cached_property
    def is_lumpy(self) -> bool:
        """Whether many labels share a value. The others are then the signal, and none is gross."""
        return self.has_classes or bool(is_usual_value(self.targets[:, 0]).any())

    def bounded(self, errors: FloatArray) -> FloatArray:
        """The errors, cut off so that one gross label counts only so much."""
        return errors if self.is_lumpy else winsorised(errors)

    def splits(self, folds: int, repeats: int = 1) -> Iterator[BoolArray]:
        """Mark each fold's rows. Classes, and high and low labels, are dealt out evenly.

        Groups and copies of a row stay together, or each would be predicted from its own twin.
        """
        random = np.random.default_rng([folds, self.seed])
        groups = self.units if self.units.any() else np.arange(len(self))
        values = self.targets @ np.arange(1, self.targets.shape[1] + 1)
        values = np.bincount(groups, values) / np.bincount(groups)
        for _ in range(repeats):
            order = np.lexsort([random.random(len(values)), values])
            hands = np.tile(np.arange(folds), (-(-len(values) // folds), 1))
            dealt = np.empty(len(values), dtype=np.int64)
            dealt[order] = random.permuted(hands, axis=1).ravel()[: len(values)]
            yield from (dealt[groups] == fold for fold in np.unique(dealt))


def group_folds(groups: IntArray) -> list[BoolArray]:
    """Each group's rows or, if the groups are many, those of several together."""
    return [groups % _MOST_FOLDS == fold for fold in range(min(groups.max() + 1, _MOST_FOLDS))]


def held_out_shifts(factor: FloatArray, residuals: FloatArray, groups: IntArray) -> FloatArray:
    """What each residual gains when a smoother with the hat matrix F F' does without its group.

    Examples
    --------
    The mean of 0, 2 and 7 is 3. Without the first two it is 7, and without the last it is 1.

    >>> held_out_shifts(np.full((3, 1), 3**-0.5), np.array([-3.0, -1, 4]), np.array([0, 0, 1]))
    array([-4., -4.,  2.])
    """
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    shifts, starts = np.empty(residuals.shape), sizes.cumsum() - sizes
    for size in np.unique(sizes):
        rows = order[starts[sizes == size, None] + np.arange(size)]
        own, across = factor[rows], factor[rows].transpose(0, 2, 1)
        shape, own_residuals = shifts[rows].shape, residuals[rows].reshape(*rows.shape, -1)
        # The two are equal by Woodbury's identity, and the smaller system is solved.
        if size <= factor.shape[1]:
            found = np.linalg.solve(_kept(hats := own @ across), hats @ own_residuals)
        else:
            found = own @ np.linalg.solve(_kept(across @ own), across @ own_residuals)
        shifts[rows] = found.reshape(shape)
    return shifts


def design_effect(errors: FloatArray, groups: IntArray | None) -> float:
    """How many labels are worth one independent label, from 1 to the size of a group (Kish, 1965).

    >>> design_effect(np.array([1.0, 1, -1, -1]), np.array([0, 0, 1, 1]))
    2.0
    """
    if groups is None or not errors.any():
        return 1.0
    return max(float(np.sum(np.bincount(groups, errors) ** 2) / (errors @ errors)), 1.0)


def _kept(hats: FloatArray) -> FloatArray:
    return (1 + 1e-13) * np.eye(hats.shape[-1]) - hats
