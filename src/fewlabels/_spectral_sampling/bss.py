"""Randomized BSS sampling: Algorithm 2 of the paper cited in docs/sampling.md.

B is diagonalised now and then. On those axes it is L + W'W, with a row of W for each draw
since, and the Woodbury identity gives both inverses exactly, wherever the barriers now are:

    (upper I - B)^-1 = D + Z'(I - Z W')^-1 Z,    D = (upper I - L)^-1,  Z = W D,
    (B - lower I)^-1 = D - Z'(I + Z W')^-1 Z,    D = (L - lower I)^-1,  Z = W D.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError
from fewlabels._core.randomness import Stream, generator
from fewlabels._pools.sketch import Sketch
from fewlabels._spectral_sampling.picks import (
    Allowance,
    Conditions,
    DrawnRows,
    Picks,
    independent_draws,
)

# The paper leaves its constant open. This value reproduces its tables.
_C0 = 3.0
_LARGEST_GAMMA = 0.6

# Measured: the barriers are 8d/gamma apart after this many times d(1 - gamma^2)/gamma^2 draws.
_DRAWS_FACTOR = 1.56

LARGEST_EPSILON = 3.0
MAX_DRAWS = 1_000_000

# Measured: below this rank a decomposition is quicker than an update.
_LEAST_RANK = 16

_SIGNS = np.array([1.0, -1.0])[:, None]

_MOST_DRAWS_FACTOR = 10


class Stalled(Exception):
    """The draws passed their cap, as they do when an eigenvalue presses on a barrier."""


@dataclass(frozen=True, slots=True)
class Step:
    """One draw, in the paper's symbols, and the state that it leaves."""

    index: int
    s: float
    phi: float
    lower: float
    upper: float


def expected_draws(rank: int, epsilon: float) -> float:
    """About how many draws the algorithm makes.

    >>> round(expected_draws(rank=10, epsilon=1.0))
    125
    """
    return _DRAWS_FACTOR * rank * (_C0**2 / epsilon - 1)


def _pace(sketch: Sketch, stop: Allowance | float) -> tuple[float, float]:
    """An epsilon's gamma, or the one that suits an allowance, and about how many draws it makes."""
    rank = sketch.vectors.shape[1]
    if not isinstance(stop, Allowance):
        return float(np.sqrt(stop) / _C0), expected_draws(rank, stop)
    draws = stop.expected_rows(sketch)
    return min(float((1 + draws / (_DRAWS_FACTOR * rank)) ** -0.5), _LARGEST_GAMMA), draws


def bss_sample(
    sketch: Sketch, stop: Allowance | float, seed: int, most_draws: float = np.inf
) -> Picks:
    """Run the algorithm as the paper states it for an epsilon, or until an allowance is spent."""
    d, (gamma, _) = sketch.vectors.shape[1], _pace(sketch, stop)
    is_by_epsilon = not isinstance(stop, Allowance)
    basket = DrawnRows(sketch, stop if isinstance(stop, Allowance) else Allowance(np.inf))
    moved = width = 0.0
    for step in steps(sketch, gamma, seed):
        if not basket.add(step.index, step.s):
            break
        moved, width = moved + gamma / step.phi, step.upper - step.lower
        if basket.is_full or (is_by_epsilon and width >= 8 * d / gamma):
            break
        if basket.draws >= most_draws:
            raise Stalled
    if not basket.draws:
        return basket.picks(1.0)
    # The paper's mid stands for this sum, but only at its own stopping point.
    mid = 2 * d * (1 - gamma**2) / gamma**2 if is_by_epsilon else moved
    # Phi over M's smallest eigenvalue bounds a draw's condition number without a pass. That
    # eigenvalue is at least 4 / (upper - lower), and the barriers only move apart.
    beta_total, largest_beta_k = moved / mid, gamma / mid * width / 4
    epsilon = float((_C0 * gamma) ** 2)
    is_noise_controlling = beta_total <= 1.5 and largest_beta_k <= epsilon / 2
    return basket.picks(mid, Conditions(epsilon, is_noise_controlling))


def steps(sketch: Sketch, gamma: float, seed: int) -> Iterator[Step]:
    """Draw without end, each time in proportion to q = v'Mv, and move the barriers.

    A row proposed in proportion to its leverage |v|^2 (the sketch's rate) and accepted
    with probability q / (ceiling * |v|^2) has exactly that distribution, for any ceiling
    on M's eigenvalues, so no draw needs a pass over the pool.
    """
    d = sketch.vectors.shape[1]
    proposals = independent_draws(sketch, seed)
    random = generator(seed, Stream.ACCEPT)
    barriers = Barriers(d, -2 * d / gamma, 2 * d / gamma)
    while True:
        # Only a basis that is not orthonormal can press an eigenvalue this near a barrier.
        if not barriers.ceiling * (barriers.upper - barriers.lower) < 1e9:
            raise Stalled
        phi = barriers.phi
        for index in proposals:
            v = sketch.vectors[index] @ barriers.axes
            q = barriers.q(v)
            if random.random() * barriers.ceiling * sketch.rates[index] < q:
                break
        lower = barriers.lower + gamma / (phi * (1 + gamma))
        upper = barriers.upper + gamma / (phi * (1 - gamma))
        yield Step(index, gamma / q, phi, lower, upper)
        barriers.move(v * (gamma / q) ** 0.5, lower, upper)


class Barriers:
    """The two barriers' potential matrix.

    Vectors given to it are on ``axes``, which any ``move`` may turn.

    Attributes
    ----------
    phi : float
        The trace of M.
    ceiling : float
        At least M's largest eigenvalue, and the same in every orthonormal basis.
    """

    def __init__(self, rank: int, lower: float, upper: float) -> None:
        self.lower, self.upper = lower, upper
        self.axes = np.eye(rank)
        self._spectrum = np.zeros(rank)
        # An update costs rank * draws^2, and a decomposition rank^3 shared among the draws.
        most = round(rank ** (2 / 3)) if rank >= _LEAST_RANK else 1
        self._draws, self._count = np.empty((most, rank)), 0
        self._lowest = lower
        self._measure()

    def q(self, v: FloatArray) -> float:
        """v'Mv."""
        q = self._diagonal @ (v * v)
        if self._count:
            pulls = self._z @ v
            q += np.vdot(pulls, self._inverses @ pulls[..., None])
        return float(q)

    def move(self, term: FloatArray, lower: float, upper: float) -> None:
        """Add the term's outer product to B, and move the barriers."""
        self._draws[self._count] = term
        self._count += 1
        self.lower, self.upper = lower, upper
        # L lags behind B, and D would blow up as the lower barrier neared it.
        if self._count == len(self._draws) or 2 * lower > self._lowest + self._spectrum[0]:
            draws = self._draws[: self._count]
            self._spectrum, turn = np.linalg.eigh(np.diag(self._spectrum) + draws.T @ draws)
            self.axes, self._count, self._lowest = self.axes @ turn, 0, lower
        self._measure()

    def _measure(self) -> None:
        above, below = 1 / (self.upper - self._spectrum), 1 / (self._spectrum - self.lower)
        self._diagonal = above + below
        self.phi = float(self._diagonal.sum())
        # Each eigenvalue of M is a convex function of one of B, so the largest is at an end.
        self.ceiling = float(max(self._diagonal[0], self._diagonal[-1]))
        if not self._count:
            return
        draws = self._draws[: self._count]
        self._z = z = draws * np.array([above, below])[:, None, :]
        middles = -(z @ draws.T)
        middles.reshape(2, -1)[:, :: self._count + 1] += _SIGNS
        self._inverses = np.linalg.inv(middles)
        # These have the eigenvalues of the two corrections: positive, then negative.
        corrections = self._inverses @ (z @ z.transpose(0, 2, 1))
        self.phi += float(np.einsum("kii->", corrections))
        # The trace of the fourth power bounds the fourth power of the largest.
        square = corrections[0] @ corrections[0]
        self.ceiling += float(np.vdot(square, square.T)) ** 0.25


def barrier_window(gamma: float) -> tuple[float, float]:
    """The interval in which the barriers end, divided by ``mid``.

    Whatever is drawn, B grows on average along the basis's Gram matrix. So an eigenvalue of
    that outside the window ends up pressed against a barrier, and the run stalls.

    >>> barrier_window(0.0)
    (1.0, 1.0)
    """
    return (1 - 2 * gamma) / (1 - gamma**2), (1 + 2 * gamma) / (1 - gamma**2)


def bss_near_orthonormal(
    sketch: Sketch, stop: Allowance | float, seed: int, spectrum: FloatArray, rho: float
) -> Picks:
    """Run ``bss`` on a basis as it stands, given its Gram matrix's ascending ``spectrum``."""
    gamma, expected = _pace(sketch, stop)
    low, high = barrier_window(gamma)
    low = max(low, 1e-6)
    found = (
        f"Taken as it stands, the basis has rho {rho:.3g} and Gram eigenvalues from "
        f"{max(spectrum[0], 0):.3g} to {spectrum[-1]:.3g}"
    )
    remedy = "Let it be orthonormalised, which is the default"
    if not low < spectrum[0] <= spectrum[-1] < high:
        raise InputError(
            f"{found}, but at this accuracy the barriers hold only from {low:.3g} to {high:.3g}. "
            f"{remedy}, or ask for less: a larger epsilon or a smaller budget."
        )
    try:
        return bss_sample(sketch, stop, seed, round(_MOST_DRAWS_FACTOR * expected))
    except Stalled:
        raise InputError(f"{found}, so near the barriers that the run stalled. {remedy}.") from None
