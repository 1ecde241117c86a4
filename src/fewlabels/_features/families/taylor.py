"""The polynomials that a two-layer network's Taylor series spans."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError
from fewlabels._features.families.activations import MAX_COEFFICIENTS, Activation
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
        variables = Variables.of(sample, top)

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
    def width(self) -> int:
        return self.products.width

    @property
    def sizes(self) -> FloatArray:
        return self.products.sizes

    def __call__(self, points: FloatArray) -> FloatArray:
        return self.products(points)
