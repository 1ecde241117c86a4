import operator
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import fewlabels
from fewlabels._pools.inputs import as_pool
from fewlabels._pools.moments import Moments
from fewlabels._pools.prepared import Prepared
from fewlabels._pools.sketch import by_leverage, sketch_pool
from fewlabels._spectral_sampling import bss
from fewlabels._spectral_sampling.bss import Barriers
from tests.helpers import orthonormal_basis, skewed_pool


def sketch_of(pool, seed=0):
    prepared = Prepared.of(as_pool(pool, "pool")[0], "pool")
    return sketch_pool(prepared.pool, prepared.features, by_leverage, len(pool), seed)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("offset", [0, 1e3, 7e4, 1e9])
@pytest.mark.parametrize("gap", [1, 1e-3, 1e-6])
def test_leverages_are_those_of_a_qr_factorisation(offset, gap):
    pool = skewed_pool(7001, 4)
    pool[:, 1] = pool[:, 0] + gap * pool[:, 1]
    pool[:, 2] = pool[:, 2].round(3) * 1000
    expected = (orthonormal_basis(pool) ** 2).sum(axis=1)
    pool[:, 2] += offset

    sketch = sketch_of(pool)

    assert sketch.rates == pytest.approx(expected[sketch.rows], rel=1e-6)
    assert (sketch.vectors**2).sum(axis=1) == pytest.approx(sketch.rates)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("offset", [0, 50, 1e8])
def test_moments_are_numpys_whatever_the_layout(order, offset):
    pool = np.asarray(skewed_pool(20_000, 5) + offset, order=order)
    pool[777, 4] = np.nan
    moments = Moments.of(pool[:15_000]).merged(Moments.of(pool[15_000:]))

    assert moments.mean == pytest.approx(np.nanmean(pool, axis=0), rel=1e-12)
    assert moments.squares / moments.filled == pytest.approx(np.nanvar(pool, axis=0), rel=1e-9)
    assert moments.products[:4, :4] / 19_999 == pytest.approx(np.cov(pool[:, :4].T), rel=1e-8)
    assert np.isnan(pool[777, 4])


@pytest.mark.parametrize("gamma", [0.1, 0.6])
def test_updated_barriers_equal_the_inverses(gamma):
    random, d = np.random.default_rng(0), 40
    gram, lower, upper = np.zeros((d, d)), -2 * d / gamma, 2 * d / gamma
    barriers = Barriers(d, lower, upper)
    for draw in range(300):
        M = np.linalg.inv(upper * np.eye(d) - gram) + np.linalg.inv(gram - lower * np.eye(d))
        v = random.normal(size=d) * (0.9 ** np.arange(d) if draw % 4 == 0 else 1)
        assert barriers.phi == pytest.approx(np.trace(M), rel=1e-9)
        q = v @ M @ v
        assert barriers.q(v @ barriers.axes) == pytest.approx(q, rel=1e-9)
        assert 1 - 1e-9 <= barriers.ceiling / np.linalg.eigvalsh(M)[-1] < 3
        gram += gamma / q * np.outer(v, v)
        lower += gamma / (np.trace(M) * (1 + gamma))
        upper += gamma / (np.trace(M) * (1 - gamma))
        barriers.move(v @ barriers.axes * np.sqrt(gamma / q), lower, upper)


def test_bss_at_a_high_rank_takes_the_literal_steps():
    pool, gamma, d = skewed_pool(300, 29), 0.6, 30
    basis, sketch = orthonormal_basis(pool), sketch_of(pool)
    B, low, high = np.zeros((d, d)), -2 * d / gamma, 2 * d / gamma
    for step in islice(bss.steps(sketch, gamma, 0), 200):
        v = basis[sketch.rows[step.index]]
        M = np.linalg.inv(high * np.eye(d) - B) + np.linalg.inv(B - low * np.eye(d))
        B += gamma / (v @ M @ v) * np.outer(v, v)
        high += gamma / (np.trace(M) * (1 - gamma))
        low += gamma / (np.trace(M) * (1 + gamma))
        assert (step.s, step.lower, step.upper) == pytest.approx((gamma / (v @ M @ v), low, high))


@pytest.mark.parametrize("method", ["balanced", "bss"])
def test_at_a_high_rank_the_rows_do_not_depend_on_the_columns_order(method):
    pool = skewed_pool(2000, 30)
    rows = [
        fewlabels.select(p, 150, method=method, random_state=0).rows for p in (pool, pool[:, ::-1])
    ]
    assert rows[0].tolist() == rows[1].tolist()


@pytest.mark.usefixtures("small_pieces")
def test_threads_keep_to_the_users_limit_and_change_nothing():
    pool, selections = skewed_pool(20_000), []
    rows = as_pool(pool, "pool")[0]

    def names(_block, _rows):
        time.sleep(0.002)
        return {threading.current_thread().name}

    for limit in 1, 2:
        with threadpool_limits(limit):
            limits = threadpool_info()
            assert len(rows.summarise(names, operator.or_)) <= limit
            assert (rows.summarise(names, operator.or_) == {"MainThread"}) == (limit == 1)
            selections.append(fewlabels.select(pool, 40, random_state=0))
            assert threadpool_info() == limits

    assert selections[0].rows.tolist() == selections[1].rows.tolist()
    assert selections[0].weights == pytest.approx(selections[1].weights, rel=1e-12)


@pytest.mark.usefixtures("small_pieces")
def test_an_interruption_ends_a_pass_within_a_part():
    started = []
    held = as_pool(skewed_pool(200_000, 1), "pool")[0]
    two_long_parts = replace(held, parts=held.parts * 2, is_held=False)

    def slowly(_block, rows):
        started.append(rows[0])
        if len(started) == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.02)
        return 0

    with threadpool_limits(2), pytest.raises(KeyboardInterrupt):
        two_long_parts.summarise(slowly, operator.add)

    assert len(started) < 50  # Of 196 blocks.
    assert not [t for t in threading.enumerate() if t.name.startswith("fewlabels")]


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, pd.DataFrame])
def test_a_pool_of_float32_is_not_copied(form):
    pool = form(np.random.default_rng(0).random((1_000_000, 8), dtype=np.float32))
    fewlabels.select(pool[:100], 10)
    tracemalloc.start()
    try:
        fewlabels.select(pool, 10)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < np.asarray(pool).nbytes / 2


def test_selecting_from_an_array_needs_no_heavy_library():
    code = (
        "import sys, numpy, fewlabels; fewlabels.select(numpy.vander(numpy.arange(50.0), 3), 9);"
        "print(*{'sklearn', 'numba', 'polars', 'dask', 'distributed', 'rich'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
