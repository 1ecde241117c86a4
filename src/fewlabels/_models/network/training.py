"""Train a two-layer network: scale the data, start the weights, and choose the penalty."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.linalg import squared_norms
from fewlabels._features.families.activations import Activation
from fewlabels._models.network.loss import Loss, by_lbfgs, by_sgd
from fewlabels._models.network.two_layer import TwoLayerNetwork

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
