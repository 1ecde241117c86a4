"""A two-layer network, its weighted loss and its training."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.linalg import squared_norms
from fewlabels._features.families.taylor import Activation

_CHUNK_CELLS = 500_000

_BATCH_ROWS = 64
_LEARNING_RATE = 0.05

# Beyond this many rows, the hat matrix's trace is estimated without forming it.
_EXACT_ROWS = 600
_TRACE_STEPS = 150

# The level is free. Beside gradients of about unit length, this variance is as good as that.
_LEVEL_VARIANCE = 100.0


@dataclass(frozen=True, eq=False)
class TwoLayerNetwork:
    """A fitted two-layer network.

    ``level + gain * sum_r signs_r activation(weights_r . x + biases_r) / sqrt(width)``.

    Here ``x = (row - center) * shrink``, which puts every training row in the unit ball.
    Without biases, ``center``, ``biases`` and ``level`` are zero.

    Attributes
    ----------
    center, shrink : ndarray of shape (n_features,)
    weights : ndarray of shape (n_features, width)
    biases, signs : ndarray of shape (width,)
    alpha : float
        The penalty that it was trained with.
    """

    activation: Activation
    center: FloatArray
    shrink: FloatArray
    weights: FloatArray
    biases: FloatArray
    signs: FloatArray
    level: float
    gain: float
    alpha: float

    def predict(self, X: FloatArray) -> FloatArray:
        """One value for each row of ``X``, which has shape (n_rows, n_features)."""
        sums = np.empty(len(X))
        step = max(_CHUNK_CELLS // max(self.weights.shape), 1)
        for start in range(0, len(X), step):
            inputs = (X[start : start + step] - self.center) * self.shrink
            units = self.activation(inputs @ self.weights + self.biases)
            sums[start : start + step] = units @ self.signs
        return self.level + self.gain / np.sqrt(len(self.signs)) * sums


@dataclass(frozen=True, eq=False)
class Loss:
    """The network's weighted and penalised loss.

    ``sum_i u_i (f(W, x_i) - y_i)^2 + alpha |W - anchor|^2``, with shares u that sum to 1.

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
        """The share of the labels' weight that the fit has not used up.

        ``sum_i u_i (1 - h_ii)``, where ``I - H = alpha (K + alpha I)^-1``.
        """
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


Descent = Callable[[Loss, FloatArray, int, np.random.Generator], FloatArray]

# Each solver, with its usual number of steps.
SOLVERS: dict[str, tuple[Descent, int]] = {"lbfgs": (by_lbfgs, 600), "sgd": (by_sgd, 3600)}

_PENALTIES = (*np.geomspace(3e-2, 1e-5, 8), 1e-6, 1e-7, 1e-8, 1e-9)

# How many penalties in a row may fail to improve before the search ends.
_PATIENCE = 2

# A penalty drives spare units to zero, where they would stay when it is eased.
_NUDGE = 0.02


@dataclass(frozen=True)
class NetworkSettings:
    """Checked settings. Without an ``alpha``, one is chosen."""

    activation: Activation
    bias: bool
    width: int
    solver: str
    steps: int | None
    alpha: float | None
    seed: int


def train_network(
    values: FloatArray, labels: FloatArray, shares: FloatArray, settings: NetworkSettings
) -> TwoLayerNetwork:
    """Fit to rows of shape (n_rows, n_features), with positive shares that sum to 1."""
    activation, bias, width = settings.activation, settings.bias, settings.width
    # Descent magnifies rounding, so the last digits that rescaled weights differ in must go.
    fractions, powers = np.frexp(shares / shares.max())
    shares = np.ldexp(fractions.astype(np.float32).astype(np.float64), powers)
    shares /= shares.sum()

    center, shrink = _standardising(values, shares, bias)
    shrink /= _typical_length((values - center) * shrink, shares, activation)
    inputs = (values - center) * shrink
    radius = float(np.sqrt(squared_norms(inputs).max())) or 1.0
    (middle,), (per_label,) = _standardising(labels[:, None], shares, bias)
    # Whatever the activation's own size, units then vary as much as the labels do.
    gain = 1 / float(activation(np.linspace(-1.7, 1.7, 101)).std())

    random = np.random.default_rng(settings.seed)
    signs = np.resize([1.0, -1.0], width)
    # Twin units of opposite sign cancel, so training starts from the zero function.
    start = random.normal(size=(len(center) + bias, (width + 1) // 2)).repeat(2, axis=1)[:, :width]
    # Weights decay to zero, and biases to where they began, which keeps the units varied.
    anchor = start * (np.arange(len(start)) == len(center))[:, None]
    inputs = np.c_[inputs, np.ones((len(inputs), int(bias)))]
    outputs = signs * gain / np.sqrt(width)
    loss = Loss(activation, inputs, (labels - middle) * per_label, shares, outputs, anchor, bias)

    descend, usual_steps = SOLVERS[settings.solver]
    steps, alpha = settings.steps or usual_steps, settings.alpha
    if alpha is None:
        weights, alpha = _best_on_path(loss, start, descend, -(-steps // len(_PENALTIES)), random)
    else:
        weights = descend(replace(loss, alpha=alpha), start, steps, random)

    spread = 1 / per_label if per_label else 0.0
    return TwoLayerNetwork(
        activation=activation,
        center=center,
        shrink=shrink / radius,
        weights=weights[: len(center)] * radius,
        biases=weights[-1] if bias else np.zeros(width),
        signs=signs,
        level=float(middle + spread * loss.level(weights)),
        gain=float(gain * spread),
        alpha=alpha,
    )


def _best_on_path(
    loss: Loss, start: FloatArray, descend: Descent, steps: int, random: np.random.Generator
) -> tuple[FloatArray, float]:
    """Ease the penalty, each fit starting from the last, while the expected error falls."""
    weights = start
    fits: list[tuple[FloatArray, float]] = []
    errors: list[float] = []
    for alpha in _PENALTIES:
        penalised = replace(loss, alpha=alpha)
        weights = descend(penalised, weights + _NUDGE * (start - loss.anchor), steps, random)
        fits.append((weights, float(alpha)))
        errors.append(penalised.expected_error(weights, random))
        # Under the first penalties a weak signal may not show at all.
        if len(errors) > max(int(np.argmin(errors)), 1) + _PATIENCE:
            break
    return fits[np.argmin(errors)]


def _standardising(
    values: FloatArray, shares: FloatArray, centred: bool
) -> tuple[FloatArray, FloatArray]:
    """Each column's centre, and one over its spread, which is 0 for a constant."""
    # Averaging distances from one row keeps a constant column exactly constant.
    center = values[0] + shares @ (values - values[0]) if centred else np.zeros(values.shape[1])
    distances = np.abs(values - center)
    reach = distances.max(axis=0)
    varies = reach > np.maximum(1e-14 * np.abs(center), 1e-290)
    spread = reach * np.sqrt(shares @ (distances / np.where(varies, reach, 1)) ** 2)
    # Standardising would blow up a rare category.
    low, high = values.min(axis=0), values.max(axis=0)
    two_valued = ((values == low) | (values == high)).all(axis=0)
    spread = np.where(two_valued, np.maximum(spread, high - low), spread)
    return center, np.divide(1, spread, out=np.zeros_like(spread), where=varies & (spread > 0))


def _typical_length(inputs: FloatArray, shares: FloatArray, activation: Activation) -> float:
    """What to divide the inputs by, so that standard normal weights suit them."""
    squares = squared_norms(inputs)
    if len(activation.coefficients) > 3:  # High powers of a far row would swamp the rest.
        return float(np.sqrt(squares.max())) or 1.0
    # Other activations bend only over a range of a few units.
    return float(np.sqrt(shares @ squares)) / (1 if activation.coefficients else 2) or 1.0
