"""Activations, and the polynomials that a two-layer network's Taylor series spans."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.polynomial import polynomial

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._features.families.family import (
    LABELS_PER_TERM,
    MAX_TERMS,
    Expansion,
    Family,
    Sample,
    check_whole,
)
from fewlabels._features.families.kernel import Landmarks
from fewlabels._features.families.polynomial import (
    Products,
    Variables,
    check_size,
    monomial_count,
    monomials,
)

NAMES = ("quadratic", "sigmoid", "tanh", "swish", "relu")
MAX_COEFFICIENTS = 13

_MAX_DEGREE = MAX_COEFFICIENTS - 1
_USUAL_DEGREE = 2


@dataclass(frozen=True)
class Taylor(Family):
    """Features for a two-layer network, as the paper defines active deep learning.

    Parameters
    ----------
    activation : {"swish", "sigmoid", "tanh", "quadratic", "relu"} or sequence of float
        A sequence is a polynomial's coefficients, from the constant up. ReLU has no Taylor
        series, so it gets the leading directions of the network's gradients.
    degree : int, optional
        Where the series is cut. By default a polynomial is kept whole, and another series
        goes as far as leaves four labels for each term.
    bias : bool, default=True
        Whether the units have biases. The paper's have none, and span only the degrees
        that occur in the series.
    """

    activation: str | Sequence[float] = "swish"
    degree: int | None = None
    bias: bool = True

    _follows_budget: ClassVar[bool] = True

    def __post_init__(self) -> None:
        activation = Activation.of(self.activation)
        if activation.name == "polynomial":
            object.__setattr__(self, "activation", activation.coefficients)
        if self.degree is not None:
            check_whole(self.degree, "degree", 1, _MAX_DEGREE)
        if activation.name == "relu" and (self.degree is not None or not self.bias):
            raise InputError(
                "ReLU has no Taylor series, so its features are the gradients of a network with "
                "biases. Give it no degree and no bias option."
            )
        if self.degree and not self.bias and not activation.series(self.degree)[1:].any():
            raise InputError(
                f"This series has no term up to degree {self.degree}. Give a higher one."
            )

    def _expansion(self, sample: Sample, count: int | None) -> Expansion:
        activation = Activation.of(self.activation)
        if activation.name == "relu":
            return Landmarks.learn(sample, "relu", count)
        present = (np.flatnonzero(activation.series(_MAX_DEGREE)[1:]) + 1).tolist()
        top = self.degree or present[-1]
        variables = Variables(sample, top)

        def terms(degree: int) -> int:
            if self.bias:
                return variables.count(degree)
            return 1 + monomial_count(sample.points.shape[1], [d for d in present if d <= degree])

        degree = top
        if self.degree is None and not activation.coefficients:
            # Away from zero, where biases take a unit, a series has every degree.
            degrees = list(range(1, top + 1)) if self.bias else present
            room = terms(_USUAL_DEGREE) if count is None else count / LABELS_PER_TERM
            degree = max([1, *(d for d in degrees if terms(d) <= min(room, MAX_TERMS))])
        check_size(terms, degree)
        if self.bias:
            products = variables.products(degree)
        else:
            products = monomials(sample, [d for d in present if d <= degree])
        return Series(products, degree, activation.remainder(degree))


@dataclass(frozen=True, eq=False)
class Series:
    """The terms up to a degree, and the most that the activation's later ones add."""

    products: Products
    degree: int
    remainder: float

    @property
    def sizes(self) -> FloatArray:
        return self.products.sizes

    def __call__(self, points: FloatArray) -> FloatArray:
        return self.products(points)


@dataclass(frozen=True)
class Activation:
    """One of ``NAMES``, or "polynomial". A polynomial's coefficients start at the constant."""

    name: str
    coefficients: tuple[float, ...] = ()

    @classmethod
    def of(cls, given: Any) -> Activation:
        """Check a user's activation: a name, or a polynomial's coefficients."""
        if isinstance(given, str) and given in NAMES:
            return cls(given, (0.0, 0.0, 1.0) if given == "quadratic" else ())
        if isinstance(given, Sequence | np.ndarray) and not isinstance(given, str):
            values = np.asarray(given)
            usable = values.ndim == 1 and values.dtype.kind in "iuf" and np.isfinite(values).all()
            if usable and values[1:].any() and len(values) <= MAX_COEFFICIENTS:
                return cls("polynomial", tuple(np.trim_zeros(values, "b").astype(float).tolist()))
        raise InputError(
            f"The activation {quoted(given)} cannot be used. Give one of {listed(NAMES)}, or up to "
            f"{MAX_COEFFICIENTS} coefficients of a polynomial, such as (0, 1, 0.5) for z + z²/2."
        )

    def __call__(self, z: FloatArray) -> FloatArray:
        if self.coefficients:
            return _polynomial(z, self.coefficients)
        if self.name == "relu":
            return np.maximum(z, 0)
        if self.name == "tanh":
            return np.tanh(z)
        return _sigmoid(z) * z if self.name == "swish" else _sigmoid(z)

    def with_slope(self, z: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The values and the derivatives, which share most of their work."""
        if self.coefficients:
            return self(z), _polynomial(z, polynomial.polyder(self.coefficients))
        if self.name == "swish":
            gates = _sigmoid(z)
            values = gates * z
            return values, gates + values * (1 - gates)
        values = self(z)
        if self.name == "relu":
            return values, np.sign(values)
        return values, 1 - values**2 if self.name == "tanh" else values * (1 - values)

    def series(self, degree: int) -> FloatArray:
        """The Taylor coefficients about 0, up to a degree. ReLU has none.

        >>> Activation.of("tanh").series(3).round(4)
        array([ 0.    ,  1.    ,  0.    , -0.3333])
        """
        if self.coefficients:
            return np.append(self.coefficients, np.zeros(degree))[: degree + 1]
        tanh = np.zeros(degree + 1)
        for k in range(degree):  # From tanh' = 1 - tanh².
            tanh[k + 1] = ((k == 0) - tanh[: k + 1] @ tanh[k::-1]) / (k + 1)
        if self.name == "tanh":
            return tanh
        sigmoid = np.append(0.5, tanh[1:] / 2.0 ** np.arange(2, degree + 2))
        return np.append(0.0, sigmoid[:-1]) if self.name == "swish" else sigmoid

    def remainder(self, degree: int) -> float:
        """The most that the series misses for |z| <= 1: unit weights, and rows in the unit ball."""
        z = np.linspace(-1, 1, 201)
        return float(np.abs(self(z) - _polynomial(z, self.series(degree))).max())


def _polynomial(z: FloatArray, coefficients: Any) -> FloatArray:
    return np.asarray(polynomial.polyval(z, coefficients), np.float64)


def _sigmoid(z: FloatArray) -> FloatArray:
    return 0.5 + 0.5 * np.tanh(0.5 * z)
