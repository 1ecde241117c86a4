"""The joint distribution of some rows' labels under a Gaussian process."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.linalg import squared_norms
from fewlabels._models.gaussian_process.column_terms import ColumnTerms, Terms
from fewlabels._models.ridge import inverse_root


class Covariance(Protocol):
    """A prior, in units of the labels' variance."""

    @property
    def terms(self) -> ColumnTerms: ...

    @property
    def noise(self) -> float: ...

    def between(self, first: Terms, second: Terms) -> FloatArray:
        """The covariance between two sets of rows, without the noise."""

    def diagonal(self, terms: Terms) -> FloatArray:
        """Each row's own entry in ``between``."""

    def mixed(self, known: Terms, mixing: FloatArray) -> Callable[[Terms], FloatArray]:
        """A quick way to ``between(rows, known) @ mixing``, for many rows."""


@dataclass(eq=False)
class Joint:
    """Some rows' expected labels, with the prior's covariance less ``steps.T @ steps``.

    Each measurement that is made or planned adds one of the ``steps``, as in a Cholesky factor.
    What a measurement turns out to be does not matter to them. All is multiplied by the rows'
    ``sizes``. Covariances are worked out as they are asked for, so the rows may be many.
    """

    prior: Covariance
    terms: Terms
    steps: FloatArray
    sizes: FloatArray
    variances: FloatArray = field(init=False)

    def __post_init__(self) -> None:
        left = self.prior.diagonal(self.terms) - squared_norms(self.steps.T)
        self.variances, self._count = np.maximum(left, 0) * self.sizes**2, len(self.steps)

    @property
    def noises(self) -> FloatArray:
        """The variance of each label around its expected value."""
        return self.prior.noise * self.sizes**2

    def scaled(self, factors: FloatArray | float) -> Joint:
        return Joint(self.prior, self.terms, self.steps[: self._count], self.sizes * factors)

    def covariance(self, rows: IntArray | slice, others: IntArray | slice) -> FloatArray:
        values = self.prior.between(self.terms.take(rows), self.terms.take(others))
        values -= self.steps[: self._count, rows].T @ self.steps[: self._count, others]
        values *= self.sizes[others]
        values *= self.sizes[rows, None]
        return values

    def condition(self, rows: IntArray, whitening: FloatArray | None = None) -> FloatArray:
        """Take these rows as measured. The covariance falls by the inner products of the result.

        ``whitening`` mixes their labels into measurements whose noises are independent, with
        variance 1. By default each has its own noise.
        """
        whitening = np.diag(self.noises[rows] ** -0.5) if whitening is None else whitening
        across = whitening @ self.covariance(rows, slice(None))
        variances, axes = np.linalg.eigh(across[:, rows] @ whitening.T)
        steps = (axes / np.sqrt(1 + np.maximum(variances, 0))).T @ across
        if (end := self._count + len(steps)) > len(self.steps):
            self.steps = np.vstack([self.steps, np.empty((end // 2 + len(steps), steps.shape[1]))])
        self.steps[self._count : end], self._count = steps / self.sizes, end
        self.variances = np.maximum(self.variances - squared_norms(steps.T), 0)
        return steps

    def sample(self, rows: IntArray, count: int, random: np.random.Generator) -> FloatArray:
        """Draws of how far the rows' expected labels lie from their means, one in each column."""
        among = self.covariance(rows, rows)
        root = among @ inverse_root(among)
        return root @ random.normal(size=(root.shape[1], count))


@dataclass(frozen=True, eq=False)
class Conditioned:
    """What a process leaves unknown once these ``points`` have labels, whatever those are."""

    prior: Covariance
    points: FloatArray

    def joint(self, terms: Terms) -> Joint:
        steps = self._inverse_root @ self.prior.between(self._terms, terms)
        return Joint(self.prior, terms, steps, np.ones(steps.shape[1]))

    def variances(self, terms: Terms) -> FloatArray:
        """The variances of the rows' labels, noise included."""
        left = self.prior.diagonal(terms) - squared_norms(self._explained(terms))
        return np.maximum(left, 0) + self.prior.noise

    @cached_property
    def _explained(self) -> Callable[[Terms], FloatArray]:
        return self.prior.mixed(self._terms, self._inverse_root.T)

    @property
    def held_out_variances(self) -> FloatArray:
        """The variance of each of its own rows' labels, given the others."""
        return 1 / squared_norms(self._inverse_root.T)

    @cached_property
    def _terms(self) -> Terms:
        return self.prior.terms(self.points)

    @cached_property
    def _inverse_root(self) -> FloatArray:
        identity = np.eye(len(self.points))
        matrix = self.prior.between(self._terms, self._terms) + self.prior.noise * identity
        # NumPy alone, since SciPy would take longer to import than a few rows take to predict.
        return np.tril(np.linalg.inv(np.linalg.cholesky(matrix)))
