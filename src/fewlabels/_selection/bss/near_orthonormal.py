"""Run ``bss`` on a nearly orthonormal basis as it stands, or say why that cannot work."""

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError
from fewlabels._pools.passes.sketch import Sketch
from fewlabels._selection.bss.algorithm import (
    Stalled,
    bss_by_allowance,
    bss_by_epsilon,
    expected_draws,
    gamma_for,
    suited_gamma,
)
from fewlabels._selection.picks import Allowance, Picks

_MOST_DRAWS_FACTOR = 10


def barrier_window(gamma: float) -> tuple[float, float]:
    """Where the barriers end, over ``mid``.

    Whatever is drawn, B grows on average along the basis's Gram matrix. So an eigenvalue of
    that outside the window ends up pressed against a barrier, and the run stalls.

    >>> barrier_window(0.0)
    (1.0, 1.0)
    """
    return (1 - 2 * gamma) / (1 - gamma**2), (1 + 2 * gamma) / (1 - gamma**2)


def bss_near_orthonormal(
    spectrum: FloatArray,
    rho: float,
    allowance: Allowance | None,
    epsilon: float | None,
    seed: int,
    sketch: Sketch,
) -> Picks:
    """``spectrum`` holds the eigenvalues of the basis's Gram matrix, ascending."""
    if allowance is None:
        assert epsilon is not None
        gamma, expected = gamma_for(epsilon), expected_draws(len(spectrum), epsilon)
    else:
        expected = allowance.expected_rows(sketch)
        gamma = suited_gamma(len(spectrum), expected)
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
    most = round(_MOST_DRAWS_FACTOR * expected)
    try:
        if allowance is not None:
            return bss_by_allowance(sketch, allowance, seed, most)
        assert epsilon is not None
        return bss_by_epsilon(sketch, epsilon, seed, most)
    except Stalled:
        raise InputError(f"{found}, so near the barriers that the run stalled. {remedy}.") from None
