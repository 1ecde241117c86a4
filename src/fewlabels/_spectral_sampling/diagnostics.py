"""What a selection achieved, measured without any label."""

from dataclasses import dataclass
from math import ceil, log

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.linalg import weighted_gram
from fewlabels._spectral_sampling.picks import Conditions

# The accuracy that the pool size is stated for, unless the selection was made by epsilon.
USUAL_EPSILON = 0.1


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """How well the weighted rows stand for the pool.

    Attributes
    ----------
    rank : int
        The number of independent basis functions, intercept included.
    directions : int
        How many of them the rows were chosen for: fewer where the selection is regularised.
        The figures below describe those.
    regularized : bool
        Whether the features are too many for the labels, so that a fit needs a penalty.
    rho : float
        How far the basis is from orthonormal over the pool.
    K : float
        The condition number: the largest leverage, whose mean is ``directions``.
    pool_size_needed : int
        How many random rows stand in for the population behind the pool.
    spectrum : ndarray of shape (directions,)
        The weighted Gram matrix's eigenvalues, ascending. All are 1 for the whole pool.
    noise_gain : float
        The expected excess squared error, as a share of the residual's, when residuals
        are even, independent noise. Infinite when the rows miss a direction.
    norm_preserving, noise_controlling : bool or None
        The paper's two conditions. None unless one run of ``bss`` gave all the weights.
    bound : float or None
        For such a run, the paper's bound on the excess error, but for a constant factor:
        epsilon (1 + rho d^2).
    degree : int or None
    remainder : float or None
        For ``Taylor`` features, where the series was cut, and the most that a unit's output
        then misses for an input from -1 to 1.
    """

    rank: int
    directions: int
    regularized: bool
    rho: float
    K: float
    pool_size_needed: int
    spectrum: FloatArray
    noise_gain: float
    norm_preserving: bool | None
    noise_controlling: bool | None
    bound: float | None
    degree: int | None = None
    remainder: float | None = None


def pool_size_needed(largest_leverage: float, rank: int, epsilon: float) -> int:
    """K log d + K / epsilon, with constants that give both of the paper's conditions.

    Matrix Chernoff bounds put the spectrum outside [1/2, 3/2] with probability at most
    2d exp(-0.108 n / K), which is set to 0.1. Noise control asks for K / n <= epsilon / 2.

    >>> pool_size_needed(largest_leverage=1.0, rank=1, epsilon=0.1)
    28
    """
    exponent = 1.5 * log(1.5) - 0.5
    return ceil(largest_leverage * max(log(20 * rank) / exponent, 2 / epsilon) - 1e-6)


def diagnose(
    vectors: FloatArray,
    weights: FloatArray,
    rho: float,
    largest_leverage: float,
    epsilon: float | None,
    conditions: Conditions | None,
) -> Diagnostics:
    rank = vectors.shape[1]
    spectrum, axes = np.linalg.eigh(weighted_gram(vectors, weights))
    spectrum[spectrum < 1e-12 * spectrum[-1]] = 0.0
    if spectrum[0] > 0:
        noise_gain = float(np.sum((weights[:, None] * (vectors @ axes) / spectrum) ** 2))
    else:
        noise_gain = np.inf
    return Diagnostics(
        rank=rank,
        directions=rank,
        regularized=False,
        rho=rho,
        K=float(largest_leverage),
        pool_size_needed=pool_size_needed(
            largest_leverage * (1 + rho * rank), rank, epsilon or USUAL_EPSILON
        ),
        spectrum=spectrum,
        noise_gain=noise_gain,
        norm_preserving=bool(spectrum[0] >= 0.5 and spectrum[-1] <= 1.5) if conditions else None,
        noise_controlling=conditions.noise_controlling if conditions else None,
        bound=conditions.epsilon * (1 + rho * rank**2) if conditions else None,
    )
