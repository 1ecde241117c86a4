"""A long file of numbers is read once, and gives the rows of two passes."""

import numpy as np
import polars as pl
import pytest

import fewlabels
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._pools import leverage as shortlist
from fewlabels._pools.inputs import as_pool
from fewlabels._pools.prepared import Prepared
from fewlabels._spectral_sampling import weighting
from fewlabels._tables import pieces
from fewlabels._tables.formats import parquet
from tests.helpers import orthonormal_basis, skewed_pool

N_ROWS, PIECES = 24_000, 6


def pool_that_is(form):
    random = np.random.default_rng(0)
    pool, part = random.normal(size=(N_ROWS, 4)), np.arange(N_ROWS) // (N_ROWS // PIECES)
    if form == "skewed":
        pool = skewed_pool(N_ROWS, 4)
    elif form == "sorted by time":
        pool[:, 0], pool[:, 1] = 1e7 + np.arange(N_ROWS), part % 2
    elif form == "collinear":
        pool[:, 2], pool[:, 3] = pool[:, 0] - pool[:, 1], 5
    elif form == "drifting":
        pool += 3 * random.normal(size=(PIECES, 4))[part]
    elif form == "wild in one part":
        pool[part == 4, 1] *= 1000
    elif form == "blank at the end":
        pool[-1, 0] = np.nan
    return pool


@pytest.fixture
def scanned(monkeypatch, tmp_path):
    monkeypatch.setattr(pieces, "PIECE_CELLS", 4 * N_ROWS // PIECES)
    monkeypatch.setattr(shortlist, "KEPT_ROWS", 3000)
    monkeypatch.setattr(weighting, "_LEAST_SKETCH", 500)
    reads, read = [], parquet._read
    monkeypatch.setattr(parquet, "_read", lambda *given: reads.append(1) or read(*given))

    def scanned(pool):
        pl.DataFrame(pool).write_parquet(tmp_path / "pool")
        table = fewlabels.scan(tmp_path / "pool")
        reads.clear()
        return table, reads

    return scanned


@pytest.mark.parametrize("method", ["balanced", "bss"])
@pytest.mark.parametrize(
    ("form", "is_one_pass"),
    [
        *((form, True) for form in ("even", "skewed", "sorted by time")),
        *((form, False) for form in ("collinear", "wild in one part", "blank at the end")),
    ],
)
def test_the_rows_are_those_of_the_table_in_memory(scanned, form, is_one_pass, method):
    table, reads = scanned(pool := pool_that_is(form))
    ours, theirs = (fewlabels.select(p, 20, method=method, random_state=3) for p in (table, pool))

    assert (len(reads) == PIECES) == is_one_pass
    assert ours.rows.tolist() == theirs.rows.tolist()
    np.testing.assert_allclose(ours.weights, theirs.weights, rtol=1e-4)
    np.testing.assert_allclose(ours.diagnostics.K, theirs.diagnostics.K, rtol=1e-6)


@pytest.mark.parametrize("floor", [0, 2])
@pytest.mark.parametrize(
    "form", ["even", "skewed", "sorted by time", "drifting", "wild in one part"]
)
def test_no_dropped_row_passes_the_bounds(scanned, form, floor):
    table, _ = scanned(pool := pool_that_is(form))
    prepared = Prepared.of(as_pool(table, "The pool")[0], "The pool", seed=7)
    kept = prepared.pool.profile.shortlist
    earliest, largest = kept.bounds(prepared.features, floor)

    dropped = np.setdiff1d(np.arange(N_ROWS), kept.rows)
    leverage = (orthonormal_basis(pool - pool.mean(axis=0))[dropped] ** 2).sum(axis=1)
    times = -np.log(row_uniforms(7, Stream.ARRIVAL, dropped)) / (leverage + floor)
    assert len(kept.rows) < 3300
    assert 0 < earliest <= times.min()
    assert leverage.max() <= largest < np.inf
