"""A two-layer network's weighted loss, and the two ways to lower it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._features.families.activations import Activation

_BATCH_ROWS = 64
_LEARNING_RATE = 0.05

# Beyond this many rows, the hat matrix's trace is estimated without forming it.
_EXACT_ROWS = 600
_TRACE_STEPS = 150

# The level is free. Beside gradients of about unit length, this variance is as good as that.
_LEVEL_VARIANCE = 100.0


@dataclass(frozen=True, eq=False)
class Loss:
    """``sum_i u_i (f(W, x_i) - y_i)^2 + alpha |W - anchor|^2``, with shares u that sum to 1.

    ``f(W, x) = activation(x @ W) @ outputs``, plus the best constant where ``has_level``.
    """

    activation: Activation
    inputs: FloatArray
    labels: FloatArray
    shares: FloatArray
    outputs: FloatArray
    anchor: FloatArray
    has_level: bool
    alpha: float = 0.0

    def __call__(self, weights: FloatArray) -> tuple[float, FloatArray]:
        """The value and the gradient."""
        residuals, slopes = self._residuals_and_slopes(weights)
        pulls, moved = self.shares * residuals, weights - self.anchor
        gradient = ((self.inputs.T * pulls) @ slopes) * self.outputs + self.alpha * moved
        return float(pulls @ residuals + self.alpha * np.vdot(moved, moved)), 2 * gradient

    def level(self, weights: FloatArray) -> float:
        fitted = self.activation(self.inputs @ weights) @ self.outputs
        return float(self.shares @ (self.labels - fitted)) if self.has_level else 0.0

    def expected_error(self, weights: FloatArray, random: np.random.Generator) -> float:
        """Generalised cross-validation, with the network linearised about these weights."""
        residuals, slopes = self._residuals_and_slopes(weights)
        unspent = self._unspent_share(slopes * self.outputs, random)
        return float(self.shares @ residuals**2 / unspent**2)

    def _residuals_and_slopes(self, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        units, slopes = self.activation.with_slope(self.inputs @ weights)
        residuals = units @ self.outputs - self.labels
        return residuals - self.has_level * (self.shares @ residuals), slopes

    def _unspent_share(self, slopes: FloatArray, random: np.random.Generator) -> float:
        """``sum_i u_i (1 - h_ii)``, where ``I - H = alpha (K + alpha I)^-1``."""
        from scipy.sparse.linalg import LinearOperator, cg

        root, count = np.sqrt(self.shares), len(self.shares)
        inputs, level = self.inputs * root[:, None], self.has_level * _LEVEL_VARIANCE
        if count <= _EXACT_ROWS:
            kernel = (inputs @ inputs.T) * (slopes @ slopes.T) + level * np.outer(root, root)
            inverse = np.linalg.inv(kernel + self.alpha * np.eye(count))
            return float(self.alpha * self.shares @ inverse.diagonal())

        def times(vector: FloatArray) -> FloatArray:
            spread = np.einsum("ij,ij->i", inputs @ ((inputs.T * vector) @ slopes), slopes)
            return spread + level * (root @ vector) * root + self.alpha * vector

        # Girard's estimate. Stopping early understates it, which errs toward more penalty.
        probe = root * random.choice([-1.0, 1.0], count)
        solved = cg(LinearOperator((count, count), times), probe, rtol=1e-2, maxiter=_TRACE_STEPS)
        return float(self.alpha * probe @ solved[0])


def by_lbfgs(loss: Loss, start: FloatArray, steps: int, _random: np.random.Generator) -> FloatArray:
    """Lower the weighted loss over all the rows at once."""
    from scipy.optimize import minimize

    def flat(weights: FloatArray) -> tuple[float, FloatArray]:
        value, gradient = loss(weights.reshape(start.shape))
        return value, gradient.ravel()

    options = {"maxiter": steps, "maxfun": 20 * steps, "ftol": 1e-14, "gtol": 1e-9}
    found = minimize(flat, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(start.shape)


def by_sgd(loss: Loss, start: FloatArray, steps: int, random: np.random.Generator) -> FloatArray:
    """Theorem 5.6: draw rows in proportion to weight, and follow their unweighted gradient.

    The steps are sized as in Adam (Kingma and Ba, 2015), and shrink to nothing.
    """
    ends = loss.shares.cumsum()
    # Taking the level from the batch itself costs one of its rows.
    even = np.full(_BATCH_ROWS, 1 / _BATCH_ROWS)
    kept = 1 - loss.has_level / _BATCH_ROWS
    batches = replace(loss, shares=even, alpha=loss.alpha * kept)
    weights, mean, square = start.copy(), np.zeros_like(start), np.zeros_like(start)
    for step in range(1, steps + 1):
        rows = ends.searchsorted(random.random(_BATCH_ROWS) * ends[-1])
        _, gradient = replace(batches, inputs=loss.inputs[rows], labels=loss.labels[rows])(weights)
        mean += max(0.1, 1 / step) * (gradient - mean)
        square += max(0.01, 1 / step) * (gradient**2 - square)
        weights -= _LEARNING_RATE * (1 - (step - 1) / steps) * mean / (np.sqrt(square) + 1e-12)
    return weights
