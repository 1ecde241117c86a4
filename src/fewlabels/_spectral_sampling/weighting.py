"""Calibrated weights for any set of labelled rows, however they were chosen.

Earlier batches, labels that came with the pool and the survivors of failed measurements
have no known probabilities. They get the weights with the least risk, none below 1/n.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.linalg import squared_norms
from fewlabels._core.threads import cores
from fewlabels._features.basis import Features
from fewlabels._pools.pool import Pool
from fewlabels._pools.prepared import Excerpt
from fewlabels._pools.sketch import Rate, Sketch, SketchRows, by_leverage, evenly, sketch_pool
from fewlabels._spectral_sampling.balanced import candidates_per_cell
from fewlabels._spectral_sampling.guidance import balanced_rate
from fewlabels._spectral_sampling.risk import Risk, WeightedSketch
from fewlabels._tables.table import Table

Method = Literal["balanced", "bss", "leverage", "uniform"]

# Twice as many gave the same excess error on six tables, and half as many did too.
_LEAST_SKETCH = 4096

# The dearest row's weight may grow against the cheapest's by the exponential of this.
_MOST_TILT = 1.5

# Prices tilt the sample once the basis explains this share of their logs, beyond chance.
_TILTING = 0.1

# It holds the sum of the weights at 1.
_MEAN_GRAM = 30.0


def usual_rate(method: Method, rank: int) -> Rate:
    """The rate at which a method draws rows where there are no prices and no labels."""
    if method == "balanced":
        return balanced_rate(rank, None)
    return evenly if method == "uniform" else by_leverage


def sketch_size(method: Method, rank: int, count: int) -> int:
    """How many rows stand for the pool when ``count`` are to be labelled."""
    return max(_LEAST_SKETCH, (candidates_per_cell(rank) if method == "balanced" else 3) * count)


@dataclass(frozen=True, eq=False)
class Weighting:
    """Calibrates weights against a ``reference`` sketch, so that it needs the pool no more.

    ``prices`` are given only where they differ.
    """

    basis: Features
    method: Method
    reference: Sketch
    prices: FloatArray | None

    @classmethod
    def of(
        cls,
        pool: Pool,
        basis: Features,
        method: Method,
        count: int,
        prices: FloatArray | None,
        seed: int,
    ) -> Weighting:
        rate, size = usual_rate(method, basis.rank), sketch_size(method, basis.rank, count)
        return cls(basis, method, sketch_pool(pool, basis, rate, size, seed), prices)

    def __call__(self, rows: IntArray, table: Table) -> FloatArray:
        """Weight the ascending ``rows``, whose cells are in ``table``."""
        if self.method == "uniform" or not len(rows):
            return np.ones(len(rows)) / max(len(rows), 1)
        rate = usual_rate(self.method, self.basis.rank)
        labelled = SketchRows.of(Pool.of(table), self.basis, rate, np.arange(len(rows)))
        return self.raked(rows, calibrated_weights(self.reference, replace(labelled, rows=rows)))

    def raked(self, rows: IntArray, weights: FloatArray) -> FloatArray:
        """Undo the preference for cheap rows, which only ``balanced`` has."""
        if self.prices is None or self.method != "balanced":
            return weights
        logs = np.log(self.prices + self.prices.mean() / 100)
        is_tilted = _follow_the_columns(logs, self.reference)
        return _raked_to_prices(weights, rows, logs) if is_tilted else weights


def calibrated_weights(sketch: Sketch, labelled: SketchRows) -> FloatArray:
    """One weight for each labelled row, at least that of a row standing for itself."""
    count, own = len(labelled.rows), 1 / sketch.pool_size
    if count == sketch.pool_size:
        return np.full(count, own)
    pool = WeightedSketch.joining(sketch, labelled)
    with cores():
        risk = Risk.of(pool)
        extras = _least_risky(risk, count)
    return own + extras * risk.filling(np.arange(count), extras)


def weights_for_means(labelled: Excerpt, weights: FloatArray) -> FloatArray:
    """Sampling weights, moved until the rows have the pool's mean of every shape, or nearly.

    This is calibration (Deville and Särndal, 1992) with a ridge. Each weight leaves out the row's
    own 1/n. The weights for a fit attend to its slopes, and so get a mean less right.
    """
    basis, count, size = labelled.plan.basis, len(weights), labelled.pool_size
    sample = labelled.sample.take(np.random.default_rng(0).permutation(len(labelled.sample)))
    points = basis.encoder.encode(labelled.table.stacked_on(sample))
    rows = SketchRows(
        np.arange(len(points)), basis.places(points), basis.vectors(points), np.ones(len(points))
    )
    counts = np.append(np.full(count, 1e-9), np.full(len(sample), size / len(sample)))
    pool = WeightedSketch(**vars(rows), counts=counts, size=size, known=count, in_sketch=rows.rows)
    with cores():
        lines = (pool.vectors - pool.shares @ pool.vectors)[:count] / np.sqrt(basis.rank)
        shapes = np.c_[lines, Risk.of(pool).shapes[:count]]
        # Under this noise alone, the best weights would lie halfway from even to those given.
        noise = np.sqrt(weights.mean() / np.maximum(weights, 1e-6 * weights.mean()))
        risk = Risk(np.ones((count, 1)), _MEAN_GRAM, shapes.astype(np.float32), noise, size)
        return np.maximum(_least_risky(risk, count), 1e-6 / size)


def _least_risky(risk: Risk, count: int) -> FloatArray:
    """The first rows' weights beyond 1/n. The risk's matrix is only applied, never formed."""
    from scipy.optimize import Bounds, minimize

    vectors, shapes = risk.factors(np.arange(count))
    noise = (risk.leverage * risk.noise)[:count]
    start = vectors.T @ shapes / risk.pool_size - risk.target
    units = np.maximum(risk.curvature[:count], 1e-12) ** -0.5

    def risk_and_slope(scaled: FloatArray) -> tuple[float, FloatArray]:
        extras = scaled * units
        error = start + (vectors.T * extras) @ shapes
        slope = np.einsum("ij,ij->i", vectors @ error, shapes) + noise * extras
        return float(np.sum(error**2) + noise @ extras**2), 2 * slope * units

    options = {"ftol": 1e-14, "gtol": 1e-10, "maxiter": 300}
    best = minimize(
        risk_and_slope,
        np.zeros(count),
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(0, np.inf),
        options=options,
    )
    return best.x * units


def _raked_to_prices(weights: FloatArray, rows: IntArray, logs: FloatArray) -> FloatArray:
    """Tilt the weights until the rows' mean log price is the pool's, as far as is safe.

    The least risky weights lean toward the many cheap rows. That would bias whatever goes
    with the price, such as the error of a fit that finds dear rows hard.
    """
    from scipy.optimize import brentq

    own = 1 / len(logs)
    gaps, extras = logs[rows] - logs.mean(), np.maximum(weights - own, 0)
    if not np.ptp(gaps) or not extras.any():
        return weights

    def tilted(tilt: float) -> FloatArray:
        raked = extras * np.exp(tilt * (gaps - gaps.mean()) / np.ptp(gaps))
        return own + raked * extras.sum() / raked.sum()

    if tilted(_MOST_TILT) @ gaps <= 0:
        return tilted(_MOST_TILT)
    if tilted(-_MOST_TILT) @ gaps >= 0:
        return tilted(-_MOST_TILT)
    return tilted(brentq(lambda tilt: tilted(tilt) @ gaps, -_MOST_TILT, _MOST_TILT))


def _follow_the_columns(logs: FloatArray, sketch: Sketch) -> bool:
    """Whether a preference for cheap rows tilts the sample. Log prices at random do not."""
    shares = sketch.shares
    gaps = logs[sketch.rows] - shares @ logs[sketch.rows]
    explained = np.sum(((shares * gaps) @ sketch.vectors) ** 2)
    by_chance = shares**2 @ squared_norms(sketch.vectors)
    return bool(explained > (_TILTING + by_chance) * (shares @ gaps**2))
