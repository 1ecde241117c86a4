"""Run a method on a pool: sketch it, choose rows, and weight them with those in hand."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._features.basis import Features
from fewlabels._pools.factor import features_over, standing_basis
from fewlabels._pools.pool import Pool
from fewlabels._pools.sketch import Rate, Rows, Sketch, by_leverage, sketch_pool
from fewlabels._selection.balanced import Aim, balanced_sample, candidates_per_cell
from fewlabels._selection.baselines import leverage_sample, uniform_sample
from fewlabels._selection.bss import bss_by_allowance, bss_by_epsilon
from fewlabels._selection.calibration import calibrated_weights
from fewlabels._selection.diagnostics import Diagnostics, diagnose
from fewlabels._selection.picks import Allowance, Picks, SketchTooShort
from fewlabels._selection.rates import Doubt, balanced_rate, discounted, evenly
from fewlabels._selection.standing import bss_as_it_stands

Method = Literal["balanced", "bss", "leverage", "uniform"]

_LEAST_SKETCH = 8192


@dataclass(frozen=True, eq=False)
class Request:
    """A checked request. Without an allowance, ``bss`` stops by its own rule.

    Attributes
    ----------
    closed : ndarray
        Every position that may not be chosen, those in ``labeled`` included.
    thrift : float
        ``balanced`` divides a row's rate by this power of its price.
    doubt : callable, optional
        How unsure a model of classes is of each row. ``balanced`` then goes by that alone.
    labels : ndarray of shape (n_targets, n_labeled), optional
        Measured numbers, NaN where there is none. ``balanced`` takes hints from them.
    standing : {"centred", "raw"}, optional
        For ``bss``: take the terms as they stand, and not their orthonormal basis.
    """

    method: Method
    allowance: Allowance | None
    epsilon: float | None
    labeled: IntArray
    closed: IntArray
    prices: FloatArray | None
    seed: int
    thrift: float = 0.5
    doubt: Doubt | None = None
    labels: FloatArray | None = None
    standing: Literal["centred", "raw"] | None = None

    @property
    def is_priced(self) -> bool:
        return self.prices is not None and bool(np.ptp(self.prices))


@dataclass(frozen=True, eq=False)
class Design:
    """New rows in ascending order, and weights for the labelled rows followed by them."""

    rows: IntArray
    weights: FloatArray
    draws: int
    diagnostics: Diagnostics


def design(pool: Pool, features: Features, request: Request) -> Design:
    """Choose new rows. One method's own weights hold only if every row was open to it."""
    basis, sketch, picks = _choose(pool, features, request)
    order = np.argsort(sketch.rows[picks.indices])
    rows, weights = sketch.rows[picks.indices[order]], picks.weights[order]
    conditions, largest_leverage = picks.conditions, sketch.largest_leverage

    basis = features if len(request.closed) else basis
    labelled = Rows.of(pool, basis, by_leverage, np.concatenate([request.labeled, rows]))
    if len(request.closed):
        reference = _reference(pool, features, len(labelled.rows), request.seed)
        weights = _weights(reference, labelled, request.method, request.is_priced)
        conditions, largest_leverage = None, reference.largest_leverage
    diagnostics = diagnose(
        labelled.vectors, weights, basis.rho, largest_leverage, request.epsilon, conditions
    )
    return Design(rows, weights, picks.draws, diagnostics)


def reweigh(
    pool: Pool, features: Features, rows: IntArray, method: Method, seed: int, is_priced: bool
) -> FloatArray:
    """Weights for any set of labelled rows, however they came to be labelled."""
    labelled = Rows.of(pool, features, by_leverage, rows)
    return _weights(_reference(pool, features, len(rows), seed), labelled, method, is_priced)


def _reference(pool: Pool, features: Features, count: int, seed: int) -> Sketch:
    size = max(_LEAST_SKETCH, candidates_per_cell(features.rank) * count)
    return sketch_pool(pool, features, by_leverage, size, seed)


def _weights(reference: Sketch, labelled: Rows, method: Method, is_priced: bool) -> FloatArray:
    count = len(labelled.rows)
    if method == "uniform" or not count:
        return np.ones(count) / max(count, 1)
    return calibrated_weights(reference, labelled, firm=is_priced)


def _choose(pool: Pool, features: Features, request: Request) -> tuple[Features, Sketch, Picks]:
    allowance, seed = request.allowance, request.seed
    rate: Rate = by_leverage
    method: Callable[[Sketch], Picks]
    takes_all = allowance is not None and allowance.covers(len(pool), request.closed)
    if len(request.closed) and (takes_all or request.method != "balanced"):
        # These methods know nothing of closed rows, so the open ones are their whole pool.
        pool = pool.without(request.closed)
        features = features_over(pool, features.encoder, features.expansion)

    if request.standing and not takes_all:
        features, spectrum = standing_basis(pool, features, request.standing == "raw")
        method = partial(bss_as_it_stands, spectrum, features.rho, allowance, request.epsilon, seed)
    elif allowance is None:
        assert request.epsilon is not None
        method = partial(bss_by_epsilon, epsilon=request.epsilon, seed=seed)
    elif request.method == "uniform" or takes_all:
        rate, method = evenly, partial(uniform_sample, allowance=allowance)
    elif request.method == "bss":
        method = partial(bss_by_allowance, allowance=allowance, seed=seed)
    elif request.method == "leverage":
        method = partial(leverage_sample, allowance=allowance, seed=seed)
    else:
        rate = balanced_rate(features.rank, request.doubt)
        if (prices := request.prices if request.is_priced else None) is not None:
            rate = discounted(rate, prices, request.thrift)
        # Doubt already allows for the labels in hand, and its rows are not to mirror the pool.
        in_hand = Rows.of(pool, features, rate, request.labeled[: 0 if request.doubt else None])
        aim = Aim(False) if request.doubt else Aim(True, prices, request.labels)
        method = partial(
            balanced_sample,
            allowance=allowance,
            in_hand=in_hand,
            closed=request.closed,
            aim=aim,
            seed=seed,
        )

    size = _LEAST_SKETCH
    if allowance is not None and allowance.prices is None:
        per_row = candidates_per_cell(features.rank) if request.method == "balanced" else 3
        size = max(size, per_row * (int(allowance.total) + len(request.labeled)))
    while True:
        sketch = sketch_pool(pool, features, rate, size, seed)
        try:
            return features, sketch, method(sketch)
        except SketchTooShort:
            size *= 4
