"""Polynomials of the columns, built from orthogonal ones so that a high degree is safe."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, groupby, pairwise
from math import comb

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError
from fewlabels._core.linalg import whitening
from fewlabels._features.families.family import MAX_TERMS, Family, Sample, check_whole

MAX_DEGREE = 60

# A variable with this little left after its lower powers has run out of distinct values.
_EXHAUSTED = 1e-9


@dataclass(frozen=True)
class Polynomial(Family):
    """Every product of the columns up to a total degree.

    Parameters
    ----------
    degree : int, default=2
    orthonormalize : bool, default=True
        False takes the products of one-column orthogonal polynomials as they stand, for
        ``bss``. They are nearly orthonormal where the columns are independent.
    """

    degree: int = 2
    orthonormalize: bool = True

    def __post_init__(self) -> None:
        check_whole(self.degree, "degree", 1, MAX_DEGREE)

    def _expansion(self, sample: Sample, count: int | None) -> Products | None:
        variables = Variables(sample, self.degree)
        check_size(variables.count, self.degree)
        return variables.products(self.degree) if self.degree > 1 else None


@dataclass(frozen=True, eq=False)
class Products:
    """Products of one-variable polynomials. The variables are ``point @ mix + shift``.

    Attributes
    ----------
    recurrence : ndarray of shape (n_variables, degree + 1, degree)
        Arnoldi's coefficients: x p_k is the sum over j of ``recurrence[:, j, k]`` p_j.
    factors : ndarray of shape (n_products, most_factors)
        Each product's polynomials, as ``degree * n_variables + variable``.
    linear : ndarray of shape (0,) or (encoder.width,)
        The sizes of the points themselves, where those come first.
    """

    mix: FloatArray
    shift: FloatArray
    recurrence: FloatArray
    factors: IntArray
    linear: FloatArray

    @property
    def sizes(self) -> FloatArray:
        """Each degree together counts half as much as the one before."""
        degrees = (self.factors // len(self.shift)).sum(axis=1)
        variances = len(self.mix) * 0.5 ** (degrees - 1.0) / np.bincount(degrees)[degrees]
        return np.append(self.linear, np.sqrt(variances))

    def __call__(self, points: FloatArray) -> FloatArray:
        values = (points @ self.mix + self.shift).T
        powers = np.ones((self.recurrence.shape[1], *values.shape))
        with np.errstate(over="ignore", invalid="ignore"):
            for k in range(self.recurrence.shape[2]):
                lower = np.einsum("vj,jvr->vr", self.recurrence[:, : k + 1, k], powers[: k + 1])
                powers[k + 1] = (values * powers[k] - lower) / self.recurrence[:, k + 1, k, None]
            table = powers.reshape(len(powers) * len(values), len(points))
            products = table[self.factors[:, 0]]
            for factor in self.factors.T[1:]:
                products *= table[factor]
        if not np.abs(products).max(initial=0.0) < 1e140:
            raise InputError(
                "A row lies so far out that its polynomial terms overflow. Correct its extreme "
                "values, or use a lower degree."
            )
        return np.hstack([points, products.T]) if len(self.linear) else products.T


class Variables:
    """What polynomials are built from. Variables of one group are a column's indicators."""

    def __init__(self, sample: Sample, degree: int) -> None:
        """Decorrelate the continuous columns, which leaves their polynomials' span the same."""
        encoder, width = sample.encoder, sample.points.shape[1]
        spans = [encoder.spans[column.name] for column in encoder.used if column.width > 1]
        groups = [list(range(span.start, span.stop)) for span in spans]
        single = sorted(set(range(width)).difference(*groups))
        continuous = [j for j in single if len(np.unique(sample.points[:, j])) > max(degree, 2)]
        groups += [[j] for j in single if j not in continuous]
        mix = np.eye(width)[:, [j for group in groups for j in group]]
        weighted = sample.points[:, continuous] * np.sqrt(sample.shares)[:, None]
        axes = whitening(weighted, encoder.rounding[continuous])
        if axes.shape[0] == axes.shape[1]:
            # The symmetric choice leaves columns that are already uncorrelated as they are.
            axes = axes @ (axes / np.linalg.norm(axes, axis=0)).T
        self.mix = np.hstack([mix, np.eye(width)[:, continuous] @ axes])
        ends = np.cumsum([*map(len, groups), *[1] * axes.shape[1]]).tolist()
        self.groups = [list(range(start, end)) for start, end in pairwise([0, *ends])]
        self.sample, self.degree = sample, degree

    def count(self, degree: int) -> int:
        """How many terms a degree has, the constant included, without listing them."""
        by_degree = [1] + [0] * degree
        for group in self.groups:
            top = self._top(group)
            by_degree = [
                count + len(group) * sum(by_degree[max(k - top, 0) : k])
                for k, count in enumerate(by_degree)
            ]
        return sum(by_degree)

    def products(self, degree: int) -> Products:
        """The points themselves, then the products of degree 2 and more."""
        terms = [term for term, total in self._terms(degree) if total > 1]
        recurrence = self._arnoldi[0][:, : degree + 1, :degree]
        shift, sizes = np.zeros(self.mix.shape[1]), self.sample.encoder.sizes
        return Products(self.mix, shift, recurrence, _padded(terms), sizes)

    def _top(self, group: list[int]) -> int:
        return 1 if len(group) > 1 else int(self._arnoldi[1][group[0]])

    def _terms(self, room: int, first: int = 0) -> Iterator[tuple[list[int], int]]:
        yield [], 0
        for number in range(first, len(self.groups) if room else 0):
            for power in range(1, min(self._top(self.groups[number]), room) + 1):
                for rest, total in self._terms(room - power, number + 1):
                    for variable in self.groups[number]:
                        yield [power * self.mix.shape[1] + variable, *rest], total + power

    @cached_property
    def _arnoldi(self) -> tuple[FloatArray, IntArray]:
        """Each variable's orthonormal polynomials over the sample, and the highest it has."""
        values, shares = (self.sample.points @ self.mix).T, self.sample.shares
        recurrence = np.zeros((len(values), self.degree + 1, self.degree))
        powers = np.ones((self.degree + 1, *values.shape))
        tops = np.zeros(len(values), dtype=np.int64)
        for k in range(self.degree):
            rest = values * powers[k]
            before = np.sqrt(rest**2 @ shares)
            for _ in range(2):  # Once more removes what rounding left.
                parts = np.einsum("jvr,vr->vj", powers[: k + 1], rest * shares)
                recurrence[:, : k + 1, k] += parts
                rest -= np.einsum("vj,jvr->vr", parts, powers[: k + 1])
            size = np.sqrt(rest**2 @ shares)
            alive = (tops == k) & (size > _EXHAUSTED * before)
            tops += alive
            recurrence[:, k + 1, k] = np.where(alive, size, np.inf)
            powers[k + 1] = rest / recurrence[:, k + 1, k, None]
        return recurrence, tops


def monomial_count(width: int, degrees: Collection[int]) -> int:
    """How many monomials have exactly one of these degrees.

    >>> monomial_count(3, [2])
    6
    """
    return sum(comb(width + degree - 1, degree) for degree in degrees)


def monomials(sample: Sample, degrees: Collection[int]) -> Products:
    """The monomials of just these degrees, about the table's own zero."""
    width, top = sample.points.shape[1], max(degrees)
    origin = sample.encoder.origin
    scales = np.sqrt(sample.shares @ (sample.points - origin) ** 2)
    recurrence = np.tile(np.eye(top + 1, top, -1), (width, 1, 1))
    terms = [
        [len(list(repeats)) * width + variable for variable, repeats in groupby(variables)]
        for degree in degrees
        for variables in combinations_with_replacement(range(width), degree)
    ]
    return Products(np.diag(1 / scales), -origin / scales, recurrence, _padded(terms), np.empty(0))


def check_size(count: Callable[[int], int], degree: int) -> None:
    """Refuse too many terms before any is built. ``count`` gives them for a degree."""
    if (terms := count(degree)) <= MAX_TERMS:
        return
    lower = next((d for d in range(degree - 1, 1, -1) if count(d) <= MAX_TERMS), None)
    choice = f"degree {lower} ({count(lower):,} terms)" if lower else "fewer columns"
    raise InputError(
        f"Degree {degree} makes {terms:,} terms of these columns, and the limit is {MAX_TERMS:,}: "
        f"their Gram matrix alone would take {8 * terms**2 / 10**9:,.1f} GB of memory. "
        f"Use {choice}, or kernel features, which are sized from the budget."
    )


def _padded(terms: list[list[int]]) -> IntArray:
    """Factor 0 is the constant 1."""
    most = max(map(len, terms), default=1)
    return np.array([t + [0] * (most - len(t)) for t in terms], dtype=np.int64).reshape(-1, most)
