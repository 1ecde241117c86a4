from itertools import pairwise, product

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fewlabels
from fewlabels._api.select import select_from
from fewlabels._goals.goal import Aim
from fewlabels._pools.pool import Pool
from fewlabels._pools.prepared import Prepared
from fewlabels._spectral_sampling.constraints import Constraints, Size
from fewlabels._spectral_sampling.methods import Request
from fewlabels._tables.in_memory import as_table
from tests.helpers import METHODS, lab_table, skewed_pool


def with_blanks():
    pool = skewed_pool(500)
    pool[np.random.default_rng(0).random(pool.shape) < 0.05] = np.nan
    return pool


POOLS = {
    "skewed": skewed_pool(500),
    "larger than the sketch": skewed_pool(12_000, 3),
    "factorial, full of ties": np.array(list(product([0.1, 0.2, 0.3], repeat=4)) * 3),
    "collinear": skewed_pool(300, 3) @ np.c_[np.eye(3), [1, 1, 0], [2, 0, 0]],
    "with blanks": with_blanks(),
}


def forms_of(pool):
    shifted = pool.copy()
    shifted[:, 0] += 1.7e9
    return {
        "pandas": pd.DataFrame(pool),
        "polars": pl.DataFrame(pool),
        "column-major": np.asfortranarray(pool),
        "offset": shifted,
        "other units": pool * np.geomspace(1e-6, 1e6, pool.shape[1]) * -1,
        "reversed columns": pool[:, ::-1],
    }


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", POOLS)
def test_a_seed_gives_the_same_rows_in_any_form(name, method):
    for seed in range(3):
        expected = fewlabels.select(POOLS[name], 30, method=method, random_state=seed)
        for form, pool in forms_of(POOLS[name]).items():
            chosen = fewlabels.select(pool, 30, method=method, random_state=seed)
            assert chosen.rows.tolist() == expected.rows.tolist(), form
            assert chosen.weights == pytest.approx(expected.weights, rel=1e-3), form


@pytest.mark.parametrize("goal", ["predict", "mean"])
def test_rounding_does_not_choose_among_neighbours_in_a_single_column(goal):
    for seed in range(4):
        random = np.random.default_rng(seed)
        pool = random.lognormal(6, 1.3, (5000, 1))
        nudged = pool * (1 + 1e-11 * random.normal(size=pool.shape))
        first, second = (
            fewlabels.select(p, 120, goal=goal, random_state=0) for p in (pool, nudged)
        )
        assert first.rows.tolist() == second.rows.tolist()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("in_hand", [0, 15])
def test_uneven_parts_give_the_same_rows_as_one(method, in_hand):
    frame, _ = lab_table(11_000)
    frame.loc[:2000:3, "mass"] = np.nan
    frame.loc[10_990:, "solvent"] = "only in the last part"
    table = as_table(frame, "pool")[0]
    parts = [table.take(slice(*ends)) for ends in pairwise([0, 1, 1, 700, 9000, 11_000])]
    known = np.arange(in_hand) * 700

    request = Request(method, Constraints(Size(40), known, known), 5)
    whole, split = (
        select_from(Prepared.of(pool, "pool"), request, Aim())
        for pool in (Pool.of(table), Pool.of(*parts))
    )

    assert split.rows.tolist() == whole.rows.tolist()
    assert split.weights == pytest.approx(whole.weights, rel=1e-4)
    assert split.columns == whole.columns


@pytest.mark.parametrize("method", METHODS)
def test_other_seeds_give_other_rows_and_an_unseeded_run_can_be_repeated(method):
    pool = skewed_pool()
    first, second = (fewlabels.select(pool, 30, method=method) for _ in range(2))
    again = fewlabels.select(pool, 30, method=method, random_state=first.seed)
    assert again.rows.tolist() == first.rows.tolist() != second.rows.tolist()


@pytest.mark.parametrize("source", [np.random.default_rng, np.random.RandomState])
def test_numpy_generators_serve_as_seeds(source):
    rows = [fewlabels.select(skewed_pool(), 9, random_state=source(s)).rows for s in (1, 1, 2)]
    assert rows[0].tolist() == rows[1].tolist() != rows[2].tolist()
