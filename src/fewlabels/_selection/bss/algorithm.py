"""Randomized BSS sampling: Algorithm 2 of the paper cited in docs/sampling.md."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fewlabels._core.randomness import Stream, generator
from fewlabels._pools.passes.sketch import Sketch
from fewlabels._selection.bss.barriers import Barriers
from fewlabels._selection.picks import Allowance, DrawnRows, Conditions, Picks, independent_draws

# The paper leaves its constant open. This value reproduces its tables.
_C0 = 3.0
_LARGEST_GAMMA = 0.6

# Measured: the barriers are 8d/gamma apart after this many times d(1 - gamma^2)/gamma^2 draws.
_DRAWS_FACTOR = 1.56

LARGEST_EPSILON = 3.0
MAX_DRAWS = 1_000_000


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


def gamma_for(epsilon: float) -> float:
    return float(np.sqrt(epsilon) / _C0)


def suited_gamma(rank: int, n_rows: float) -> float:
    """The gamma with which the algorithm would stop after about this many draws."""
    return min(float((1 + n_rows / (_DRAWS_FACTOR * rank)) ** -0.5), _LARGEST_GAMMA)


def bss_by_epsilon(sketch: Sketch, epsilon: float, seed: int, most_draws: float = np.inf) -> Picks:
    """Run the algorithm as the paper states it."""
    d = sketch.vectors.shape[1]
    gamma = gamma_for(epsilon)
    basket = DrawnRows(sketch, Allowance(np.inf))
    history = []
    for step in steps(sketch, gamma, seed):
        basket.add(step.index, step.s)
        history.append(step)
        if step.upper - step.lower >= 8 * d / gamma:
            break
        if basket.draws >= most_draws:
            raise Stalled
    mid = 2 * d * (1 - gamma**2) / gamma**2
    return basket.picks(mid, _conditions(history, gamma, mid))


def bss_by_allowance(
    sketch: Sketch, allowance: Allowance, seed: int, most_draws: float = np.inf
) -> Picks:
    """Run it with the gamma that suits the allowance, until that is spent."""
    d = sketch.vectors.shape[1]
    gamma = suited_gamma(d, allowance.expected_rows(sketch))
    basket = DrawnRows(sketch, allowance)
    history = []
    for step in steps(sketch, gamma, seed):
        if not basket.add(step.index, step.s):
            break
        history.append(step)
        if basket.is_full:
            break
        if basket.draws >= most_draws:
            raise Stalled
    if not history:
        return basket.picks(1.0)
    # The paper's mid stands for this sum, but only at its own stopping point.
    mid = sum(gamma / step.phi for step in history)
    return basket.picks(mid, _conditions(history, gamma, mid))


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


def _conditions(history: list[Step], gamma: float, mid: float) -> Conditions:
    beta_total = sum(gamma / (step.phi * mid) for step in history)
    # Phi over M's smallest eigenvalue bounds a draw's condition number without a pass. That
    # eigenvalue is at least 4 / (upper - lower), and the barriers only move apart.
    largest_beta_k = gamma / mid * (history[-1].upper - history[-1].lower) / 4
    return Conditions(float((_C0 * gamma) ** 2), beta_total, largest_beta_k)
