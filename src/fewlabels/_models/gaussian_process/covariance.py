"""A Gaussian process's prior, and the uncertainty that it has left beside some labelled rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.linalg import matern, squared_norms
from fewlabels._models.gaussian_process.column_terms import ColumnTerms, Terms

_CHUNK_ROWS, _STRIP_ROWS = 1024, 128


class Covariance(Protocol):
    """A prior, in units of the labels' variance."""

    @property
    def terms(self) -> ColumnTerms: ...

    @property
    def noise(self) -> float: ...

    def between(self, first: Terms, second: Terms) -> FloatArray:
        """Without the noise."""

    def diagonal(self, terms: Terms) -> FloatArray:
        """Each row's own entry in ``between``."""


@dataclass(frozen=True, eq=False)
class MaternCovariance:
    """Independent terms, a Matérn 3/2 kernel in the places, a constant and noise.

    Attributes
    ----------
    variances : ndarray of shape (n_terms,)
    inverse_lengths : ndarray of shape (n_places,)
    """

    terms: ColumnTerms
    variances: FloatArray
    inverse_lengths: FloatArray
    curves: float
    noise: float

    def between(self, first: Terms, second: Terms) -> FloatArray:
        values = matern(first.places * self.inverse_lengths, second.places * self.inverse_lengths)
        values *= self.curves
        values += first.values @ (second.values * self.variances).T
        values += 1
        return values

    def diagonal(self, terms: Terms) -> FloatArray:
        return terms.values**2 @ self.variances + self.curves + 1


@dataclass(frozen=True, eq=False)
class Posterior:
    """What remains unknown once these ``points`` have labels, whatever those are."""

    prior: Covariance
    points: FloatArray

    def covariance(self, points: FloatArray) -> FloatArray:
        """Of the rows' expected labels."""
        terms = self.prior.terms(points)
        explained = self.explained(terms)
        result = np.empty((len(points), len(points)))
        # Strips of one triangle, which stay in cache.
        for at in range(0, len(points), _STRIP_ROWS):
            strip, rest = slice(at, at + _STRIP_ROWS), slice(at, None)
            values = self.prior.between(terms.take(rest), terms.take(strip))
            values -= explained[rest] @ explained[strip].T
            result[rest, strip], result[strip, rest] = values, values.T
        return result

    def variances(self, points: FloatArray) -> FloatArray:
        """Of the rows' labels, noise included."""
        prior, variances = self.prior, np.empty(len(points))
        for at in range(0, len(points), _CHUNK_ROWS):
            terms = prior.terms(points[at : at + _CHUNK_ROWS])
            before = prior.diagonal(terms)
            variances[at : at + _CHUNK_ROWS] = before - squared_norms(self.explained(terms))
        return np.maximum(variances, 0) + prior.noise

    @property
    def held_out_variances(self) -> FloatArray:
        """Of its own rows' labels, each given the others."""
        return 1 / squared_norms(self._inverse_root.T)

    def explained(self, terms: Terms) -> FloatArray:
        """Coordinates whose inner products are what the labels take from the prior covariance."""
        return self.prior.between(terms, self._terms) @ self._inverse_root.T

    @cached_property
    def _terms(self) -> Terms:
        return self.prior.terms(self.points)

    @cached_property
    def _inverse_root(self) -> FloatArray:
        identity = np.eye(len(self.points))
        matrix = self.prior.between(self._terms, self._terms) + self.prior.noise * identity
        # NumPy alone, since SciPy would take longer to import than a few rows take to predict.
        return np.tril(np.linalg.inv(np.linalg.cholesky(matrix)))
