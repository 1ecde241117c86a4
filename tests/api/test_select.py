import numpy as np
import pandas as pd
import pytest

import fewlabels
from fewlabels import InputError
from fewlabels._spectral_sampling import weighting
from tests.helpers import METHODS, curved_labels, excess_error, orthonormal_basis, skewed_pool


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("budget", [5, 6, 37, 199, 200])
def test_a_budget_gets_exactly_that_many_distinct_rows(method, budget):
    for seed in range(4):
        chosen = fewlabels.select(skewed_pool(200), budget, method=method, random_state=seed)
        assert len(set(chosen.rows)) == len(chosen.rows) == len(chosen.weights) == budget
        assert set(chosen.rows) <= set(range(200))
        assert chosen.draws >= budget
        assert (chosen.weights > 0).all()


@pytest.mark.parametrize("method", METHODS)
def test_the_whole_pool_gets_equal_weights(method):
    assert fewlabels.select(skewed_pool(50), 50, method=method).weights == pytest.approx(
        [0.02] * 50
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("sketch", [8192, 100])
def test_weights_estimate_the_pools_mean(method, sketch, monkeypatch):
    monkeypatch.setattr(weighting, "_LEAST_SKETCH", sketch)
    pool = skewed_pool(3000, 2)
    values = 1 + np.abs(pool[:, 0])
    seeds = range(15 if method == "balanced" else 100)
    selections = (fewlabels.select(pool, 40, method=method, random_state=s) for s in seeds)
    # The standard error is about 1%. Unweighted, leverage overshoots by half.
    assert np.mean([s.weights @ values[s.rows] for s in selections]) == pytest.approx(
        values.mean(), rel=0.04
    )


def test_each_draw_by_leverage_weighs_the_inverse_of_its_probability():
    pool = skewed_pool(200)
    probabilities = (orthonormal_basis(pool) ** 2).sum(axis=1) / (200 * 5)
    chosen = fewlabels.select(pool, 60, method="leverage", random_state=0)
    times_drawn = chosen.weights * 200 * probabilities[chosen] * chosen.draws
    assert times_drawn == pytest.approx(times_drawn.round())
    assert times_drawn.round().sum() == chosen.draws > 60


def test_balanced_beats_leverage_which_beats_uniform():
    pool = skewed_pool(2000, 4)
    draws = [curved_labels(pool, seed) + np.abs(pool[:, 2]) for seed in range(6)]

    def typical_excess(method):
        selections = (fewlabels.select(pool, 25, method=method, random_state=s) for s in range(30))
        excesses = [excess_error(pool, y, s.rows, s.weights) for s in selections for y in draws]
        return np.median(excesses)

    assert (
        typical_excess("balanced")
        < 0.85 * typical_excess("leverage")
        < 0.85 * typical_excess("uniform")
    )


@pytest.mark.parametrize("method", METHODS)
def test_halving_epsilon_about_doubles_the_labels(method):
    pool = skewed_pool(20_000, 3)
    rough, close = (
        fewlabels.select(pool, epsilon=epsilon, method=method, random_state=0).draws
        for epsilon in (0.4, 0.2)
    )
    assert rough == pytest.approx(14 * 4 / 0.4, rel=0.15)
    assert close / rough == pytest.approx(2, rel=0.1)


def test_an_epsilon_beyond_the_pool_takes_every_row_and_says_so():
    chosen = fewlabels.select(skewed_pool(100), epsilon=0.01)
    assert len(chosen.rows) == 100
    assert "all were chosen" in chosen.notes[0]


def test_repeated_vectors_give_distinct_rows_of_every_kind():
    pool = np.tile([[0.0, 1.0], [2.0, 0.0], [5.0, 5.0]], (10, 1))
    for seed in range(50):
        rows = fewlabels.select(pool, 8, random_state=seed).rows
        assert len(set(rows)) == 8
        assert set(rows % 3) == {0, 1, 2}


def test_every_cluster_is_represented():
    for seed in range(50):
        centres = np.repeat([[0, 0], [20, 0], [0, 20]], 100, axis=0)
        pool = centres + np.random.default_rng(seed).normal(size=(300, 2))
        assert set(fewlabels.select(pool, 6, random_state=seed).rows // 100) == {0, 1, 2}


def test_rows_are_positions_whatever_a_frames_index():
    pool = skewed_pool(100)
    frame = pd.DataFrame(pool, index=np.arange(100)[::-1] + 500)
    chosen = fewlabels.select(frame, 20, random_state=1)
    assert list(chosen) == fewlabels.select(pool, 20, random_state=1).rows.tolist()
    assert (pool[chosen] == pool[chosen.rows]).all()


def test_the_pool_is_left_as_it_was():
    pool = skewed_pool(100)
    pool[3, 1] = np.nan
    before = pool.copy()
    fewlabels.select(pool, 20)
    np.testing.assert_array_equal(pool, before)


def test_diagnostics_match_their_definitions():
    pool = skewed_pool(500, 4)
    basis = orthonormal_basis(pool)
    chosen = fewlabels.select(np.c_[pool, pool[:, 0] - pool[:, 1]], 30, random_state=0)
    picked, found = basis[chosen.rows], chosen.diagnostics

    assert found.rank == 5
    assert found.rho < 1e-10
    assert pytest.approx((basis**2).sum(axis=1).max()) == found.K
    assert found.spectrum == pytest.approx(np.linalg.eigvalsh((picked.T * chosen.weights) @ picked))
    assert found.norm_preserving is found.noise_controlling is None

    root = np.sqrt(chosen.weights)[:, None]
    noise = np.random.default_rng(0).normal(size=(30, 20_000))
    excess = (np.linalg.lstsq(picked * root, noise * root)[0] ** 2).sum(axis=0)
    assert found.noise_gain == pytest.approx(excess.mean(), rel=0.02)


def test_a_pool_of_the_size_that_k_calls_for_preserves_norms():
    """Appendix E of the paper. The population has a rare kind of row, so K is large."""
    random = np.random.default_rng(0)
    population = np.c_[random.uniform(size=(5000, 2)), np.arange(5000) < 50]
    basis = orthonormal_basis(population)
    size = fewlabels.select(population, 10).diagnostics.pool_size_needed

    def share_preserved(n_rows):
        pools = (basis[random.integers(5000, size=n_rows)] for _ in range(300))
        spectra = np.array([np.linalg.eigvalsh(pool.T @ pool / n_rows) for pool in pools])
        return np.mean((np.abs(spectra - 1) <= 0.5).all(axis=1))

    assert share_preserved(size) >= 0.9
    assert share_preserved(size // 20) < 0.7


def test_rows_that_miss_a_direction_say_so():
    pool = np.c_[skewed_pool(1000, 2), np.arange(1000) == 0]
    chosen = fewlabels.select(pool, 10, method="uniform", random_state=0)
    assert chosen.diagnostics.noise_gain == np.inf
    assert "nothing about 1 direction" in chosen.notes[0]


def test_ill_conditioned_columns_keep_all_their_directions():
    monomials = np.vander(np.random.default_rng(0).uniform(size=2000), 13)
    assert fewlabels.select(monomials, 40).diagnostics.rank == 13


def test_a_large_pool_needs_no_square_matrix():
    # Such a matrix would take 720 GB.
    pool = np.random.default_rng(0).normal(size=(300_000, 4)).astype(np.float32)
    chosen = fewlabels.select(pool, 1000, random_state=0)
    assert len(set(chosen.rows)) == 1000
    assert chosen.diagnostics.spectrum == pytest.approx(np.ones(5), abs=0.02)


@pytest.mark.parametrize("budget", [0, -3, 101])
def test_an_impossible_budget_gives_the_allowed_range(budget):
    with pytest.raises(InputError, match="from 1 to 100"):
        fewlabels.select(skewed_pool(100), budget)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "just one of"),
        ({"budget": 10, "epsilon": 1}, "both budget and epsilon"),
        ({"budget": 10.5}, "whole number"),
        ({"budget": True}, "whole number"),
        ({"epsilon": 0}, "above 0"),
        ({"epsilon": np.nan}, "above 0"),
        ({"epsilon": 1e-9, "method": "bss"}, "limit is 1,000,000"),
        ({"budget": 10, "method": "best"}, "'balanced', 'bss'"),
        ({"budget": 10, "random_state": -1}, "seed"),
        ({"budget": 10, "labeled": [100]}, "from 0 to 99"),
        ({"budget": 10, "labeled": [3, 3]}, "3 twice"),
        ({"budget": 10, "exclude": np.ones(100, bool)}, "flatnonzero"),
        ({"budget": 1, "exclude": range(100)}, "No row is left"),
        ({"max_cost": 10}, "needs prices"),
        ({"max_cost": 10, "costs": [1, 2]}, "Give 100"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        fewlabels.select(skewed_pool(100), **arguments)


@pytest.mark.parametrize(
    ("pool", "message"),
    [
        (np.empty((0, 3)), "no rows"),
        (np.empty((5, 0)), "no columns"),
        ([], "empty"),
        (pd.DataFrame(), "empty"),
        (pd.DataFrame({"a": []}), "no rows"),
        (np.arange(5.0), "reshape"),
        ([[1, 2], [3]], "different lengths"),
        ([[1.0, 2.0], [3.0, -np.inf]], "position 1, column 1: the value -inf is infinite"),
        (pd.DataFrame({"a": [1, np.inf, 2]}), "position 1, column 'a'"),
        ([[1e200], [1.0]], "beyond"),
        (np.ones((9, 2)), "'x0' is left out: it is constant"),
        (np.ones((3, 2), complex), "real numbers"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), r"'a \(1\)' is left out.*'a \(2\)'"),
        ("pool.csv", "not a table"),
    ],
)
def test_bad_pools_are_named(pool, message):
    with pytest.raises(InputError, match=message):
        fewlabels.select(pool, 2)


def test_a_decomposition_that_fails_to_converge_is_made_another_way(monkeypatch):
    def fails(*_, **__):
        raise np.linalg.LinAlgError("SVD did not converge")

    expected = fewlabels.select(skewed_pool(100), 20, random_state=0)
    monkeypatch.setattr(np.linalg, "svd", fails)
    assert list(fewlabels.select(skewed_pool(100), 20, random_state=0)) == list(expected)
