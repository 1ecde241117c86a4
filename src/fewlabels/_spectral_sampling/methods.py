"""Run one method on a sketch of the pool, and the two plain baselines."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, get_args

import numpy as np

from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._features.basis import Features
from fewlabels._features.families.family import Family
from fewlabels._pools.orthonormalize import features_over, unit_norm_basis
from fewlabels._pools.pool import Pool
from fewlabels._pools.sketch import Sketch, SketchRows, evenly, sketch_pool
from fewlabels._spectral_sampling.balanced import balanced_sample
from fewlabels._spectral_sampling.bss import bss_near_orthonormal, bss_sample
from fewlabels._spectral_sampling.constraints import Constraints
from fewlabels._spectral_sampling.guidance import Guidance, balanced_rate, discounted
from fewlabels._spectral_sampling.picks import (
    Allowance,
    DrawnRows,
    Picks,
    SketchTooShort,
    independent_draws,
)
from fewlabels._spectral_sampling.weighting import Method, sketch_size, usual_rate


@dataclass(frozen=True, eq=False)
class Request:
    """A checked request. Without an allowance, ``bss`` stops by its own rule.

    Attributes
    ----------
    price_power : float
        ``balanced`` divides a row's rate by this power of its price.
    terms : {"centred", "raw"}, optional
        For ``bss``: take these terms as they stand, and not their orthonormal basis.
    """

    method: Method
    constraints: Constraints
    seed: int
    allowance: Allowance | None = None
    guidance: Guidance = field(default_factory=Guidance)
    price_power: float = 0.5
    terms: Literal["centred", "raw"] | None = None


@dataclass(frozen=True, eq=False)
class Run:
    """A method's picks. ``is_usual`` marks a sketch of the whole pool at the usual rate."""

    basis: Features
    sketch: Sketch
    picks: Picks
    is_usual: bool


def check_method(method: str, family: Family) -> None:
    if method not in get_args(Method):
        raise InputError(
            f"There is no method {quoted(method)}. The methods are {listed(get_args(Method))}."
        )
    if not family.orthonormalize and method != "bss":
        raise InputError(
            f"The method {quoted(method)} needs an orthonormal basis. To take the basis as it "
            "stands, give the method 'bss'."
        )


def run_method(pool: Pool, features: Features, request: Request) -> Run:
    constraints, allowance, seed = request.constraints, request.allowance, request.seed
    closed, basis = constraints.closed, features
    stop = allowance or constraints.size.epsilon
    assert stop is not None
    takes_all = allowance is not None and allowance.covers(len(pool), closed)
    if len(closed) and (takes_all or request.method != "balanced"):
        # These methods know nothing of closed rows, so the open ones are their whole pool.
        pool = pool.without(closed)
        basis = features_over(pool, basis.encoder, basis.expansion)

    rate = usual = usual_rate(request.method, basis.rank)
    method: Callable[[Sketch], Picks]
    if request.terms and not takes_all:
        basis, spectrum = unit_norm_basis(pool, basis, request.terms == "raw")
        method = partial(
            bss_near_orthonormal, stop=stop, seed=seed, spectrum=spectrum, rho=basis.rho
        )
    elif allowance is None or (request.method == "bss" and not takes_all):
        method = partial(bss_sample, stop=stop, seed=seed)
    elif request.method == "uniform" or takes_all:
        rate, method = evenly, partial(uniform_sample, allowance=allowance)
    elif request.method == "leverage":
        method = partial(leverage_sample, allowance=allowance, seed=seed)
    else:
        if score := request.guidance.score:
            rate = balanced_rate(basis.rank, score)
        if (prices := constraints.unequal_prices) is not None:
            rate = discounted(rate, prices, request.price_power)
        in_hand = SketchRows.of(pool, basis, rate, constraints.labeled[: 0 if score else None])
        # A text's leading directions hold little of it, and swaps would favour the few texts that
        # they hold well. Those are the clear cases, which flatter every estimate.
        guidance = request.guidance
        if basis.encoder.vocabularies and not basis.encoder.plain_width:
            guidance = replace(guidance, swaps=False)
        method = partial(
            balanced_sample,
            allowance=allowance,
            in_hand=in_hand,
            closed=closed,
            guidance=guidance,
            seed=seed,
        )

    is_counted = allowance is not None and allowance.prices is None
    count = int(allowance.total) + len(constraints.labeled) if allowance and is_counted else 0
    size = sketch_size(request.method, basis.rank, count)
    while True:
        sketch = sketch_pool(pool, basis, rate, size, seed)
        try:
            return Run(basis, sketch, method(sketch), basis is features and rate is usual)
        except SketchTooShort:
            size *= 4


def leverage_sample(sketch: Sketch, allowance: Allowance, seed: int) -> Picks:
    """Draw independently by leverage, and weight each draw by its inverse probability."""
    basket = DrawnRows(sketch, allowance)
    mean_rate = sketch.total_rate / sketch.pool_size
    for index in independent_draws(sketch, seed):
        if not basket.add(index, mean_rate / sketch.rates[index]) or basket.is_full:
            break
    return basket.picks(max(basket.draws, 1))


def uniform_sample(sketch: Sketch, allowance: Allowance) -> Picks:
    """Take rows in order of arrival, which is a random order when all rates are equal."""
    spent = allowance.prices_of(sketch.rows).cumsum()
    count = int(spent.searchsorted(allowance.total, side="right"))
    if count == len(spent) and not sketch.is_whole_pool:
        raise SketchTooShort
    return Picks(np.arange(count), np.ones(count) / max(count, 1), count)
