"""A two-layer network's activations: values, slopes and Taylor series."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError, listed, quoted

NAMES = ("quadratic", "sigmoid", "tanh", "swish", "relu")
MAX_COEFFICIENTS = 13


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
