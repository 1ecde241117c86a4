from itertools import islice

import numpy as np
import pytest
from scipy import stats

import fewlabels
from fewlabels._pools.pool import Part, Pool
from fewlabels._pools.prepared import Prepared
from fewlabels._pools.sketch import by_leverage, sketch_pool
from fewlabels._spectral_sampling import bss, weighting
from fewlabels._spectral_sampling import bss as barriers
from fewlabels._spectral_sampling.constraints import Constraints, Size
from fewlabels._spectral_sampling.methods import Request, run_method
from fewlabels._spectral_sampling.picks import SketchTooShort
from fewlabels._tables.in_memory import as_table
from tests.helpers import curved_labels, excess_error, orthonormal_basis, skewed_pool


def literal_algorithm_2(basis, gamma, random):
    """The paper's listing, line for line, with a pass over the pool at every draw."""
    n, d = basis.shape
    mid = (4 * d / gamma) / (1 / (1 - gamma) - 1 / (1 + gamma))
    B, low, high = np.zeros((d, d)), -2 * d / gamma, 2 * d / gamma
    while high - low < 8 * d / gamma:
        M = np.linalg.inv(high * np.eye(d) - B) + np.linalg.inv(B - low * np.eye(d))
        phi = np.trace(M)
        D = np.einsum("ij,jk,ik->i", basis, M, basis) / (n * phi)
        row = random.choice(n, p=D)
        s = gamma / (n * phi * D[row])
        B += s * np.outer(basis[row], basis[row])
        high += gamma / (phi * (1 - gamma))
        low += gamma / (phi * (1 + gamma))
        yield row, s / mid


def sketch_of(pool, seed, size=10**6):
    prepared = Prepared.of(Pool.of(as_table(pool, "pool")[0]), "pool")
    return sketch_pool(prepared.pool, prepared.features, by_leverage, size, seed)


def test_whole_runs_have_the_distribution_of_the_literal_algorithm():
    pool, epsilon, runs = skewed_pool(12, 2), 2.0, 1200
    basis = orthonormal_basis(pool)

    def summary(rows, weights, draws):
        by_row = np.bincount(rows, weights, len(pool))
        spectrum = np.linalg.eigvalsh((basis.T * by_row) @ basis)
        return [draws, spectrum[0], spectrum[-1], *by_row.round(9)]

    slow, fast = [], []
    for seed in range(runs):
        draws = list(literal_algorithm_2(basis, epsilon**0.5 / 3, np.random.default_rng(seed)))
        slow.append(summary(*zip(*draws, strict=True), len(draws)))
        chosen = fewlabels.select(pool, epsilon=epsilon, method="bss", random_state=seed)
        fast.append(summary(chosen.rows, chosen.weights, chosen.draws))

    # Fifteen tests, so the level is 1% over all. Plain leverage draws fail on the spectrum.
    tests = stats.ks_2samp(slow, fast, method="asymp")
    assert tests.pvalue.min() > 0.01 / 15


@pytest.mark.parametrize("updates", [False, True])
def test_every_draw_follows_the_literal_distribution_given_the_draws_before_it(
    updates, monkeypatch
):
    """Each draw's place in its exact conditional distribution must be uniform."""
    if updates:  # Otherwise they serve only higher ranks, where this test would have less power.
        monkeypatch.setattr(barriers, "_LEAST_RANK", 1)
    pool, gamma = skewed_pool(400, 2), 0.6
    basis = orthonormal_basis(pool)
    leverage = (basis**2).sum(axis=1)
    random = np.random.default_rng(0)
    places, places_if_by_leverage = [], []
    prepared = Prepared.of(Pool.of(as_table(pool, "pool")[0]), "pool")
    for seed in range(400):
        sketch = sketch_pool(prepared.pool, prepared.features, by_leverage, 100, seed)
        B, low, high = np.zeros((3, 3)), -6 / gamma, 6 / gamma
        for step in islice(bss.steps(sketch, gamma, seed), 25):
            row = sketch.rows[step.index]
            M = np.linalg.inv(high * np.eye(3) - B) + np.linalg.inv(B - low * np.eye(3))
            q = np.einsum("ij,jk,ik->i", basis, M, basis)
            before = q / leverage < q[row] / leverage[row]
            for found, mass in (places, q), (places_if_by_leverage, leverage):
                if B.any():  # At the start M is a multiple of I, and only rounding orders the rows.
                    found.append((mass[before].sum() + random.random() * mass[row]) / mass.sum())
            assert step.s == pytest.approx(gamma / q[row])
            B += gamma / q[row] * np.outer(basis[row], basis[row])
            high += gamma / (np.trace(M) * (1 - gamma))
            low += gamma / (np.trace(M) * (1 + gamma))

    assert stats.kstest(places, "uniform").pvalue > 0.01
    assert stats.kstest(places_if_by_leverage, "uniform").pvalue < 1e-4


@pytest.mark.parametrize("gamma", [0.05, 1 / 3, 0.6])
def test_the_spectrum_stays_strictly_between_the_barriers(gamma):
    pool = skewed_pool(300, 5)
    pool[7, 0] = 500
    basis = orthonormal_basis(pool)
    for seed in range(5):
        sketch, B = sketch_of(pool, seed), np.zeros((6, 6))
        for step in islice(bss.steps(sketch, gamma, seed), 400):
            v = basis[sketch.rows[step.index]]
            B += step.s * np.outer(v, v)
            spectrum = np.linalg.eigvalsh(B)
            assert step.lower < spectrum[0] <= spectrum[-1] < step.upper


@pytest.mark.parametrize("epsilon", [1.0, 0.09])
def test_recovery_bound_holds_with_a_wrong_model_and_uneven_noise(epsilon):
    pool = skewed_pool(4000, 3)
    labels = curved_labels(pool) + 0.1 * pool[:, 0] ** 2
    selections = [
        fewlabels.select(pool, epsilon=epsilon, method="bss", random_state=seed)
        for seed in range(100)
    ]
    excess = np.array([excess_error(pool, labels, s.rows, s.weights) for s in selections])

    assert np.mean(excess <= epsilon) >= 0.99
    # The mean should be near rank / draws, which is about epsilon / 14.
    assert excess.mean() < epsilon / 8
    assert all(s.diagnostics.noise_controlling for s in selections)
    if epsilon < 0.1:
        assert np.mean([s.diagnostics.norm_preserving for s in selections]) >= 0.9


def test_norm_preserving_is_reported_as_the_spectrum_has_it():
    pool = skewed_pool(500, 8)
    basis = orthonormal_basis(pool)
    seen = set()
    for seed in range(30):
        chosen = fewlabels.select(pool, epsilon=1, method="bss", random_state=seed)
        spectrum = np.linalg.eigvalsh((basis[chosen.rows].T * chosen.weights) @ basis[chosen.rows])
        assert chosen.diagnostics.norm_preserving == (spectrum[0] >= 0.5 and spectrum[-1] <= 1.5)
        seen.add(chosen.diagnostics.norm_preserving)
    assert seen == {True, False}


@pytest.mark.parametrize(("epsilon", "low", "high"), [(1, 133, 145), (0.1, 1450, 1600)])
def test_draws_on_the_gaussian_table_match_the_paper(epsilon, low, high):
    pool = np.random.default_rng(0).normal(size=(24_000, 10))
    for seed in range(3):
        assert (
            low
            <= fewlabels.select(pool, epsilon=epsilon, method="bss", random_state=seed).draws
            <= high
        )


def test_passes_over_the_pool_do_not_grow_with_the_draws():
    table = as_table(skewed_pool(30_000, 3), "pool")[0]
    loads = []
    pool = Pool([Part(0, len(table), lambda: loads.append(1) or table)])
    features = Prepared.of(pool, "pool").features

    def count(epsilon):
        loads.clear()
        request = Request("bss", Constraints(Size(epsilon=epsilon)), seed=0)
        return run_method(pool, features, request).picks.draws, len(loads)

    (few, few_loads), (many, many_loads) = count(1), count(0.02)
    assert many > 40 * few
    assert many_loads == few_loads


def test_a_sketch_that_runs_out_is_lengthened_without_changing_the_draws(monkeypatch):
    pool = skewed_pool(3000, 3)
    with pytest.raises(SketchTooShort):
        bss.bss_sample(sketch_of(pool, 0, size=20), 0.5, 0)
    expected = fewlabels.select(pool, epsilon=0.5, method="bss", random_state=0)
    monkeypatch.setattr(weighting, "_LEAST_SKETCH", 20)

    chosen = fewlabels.select(pool, epsilon=0.5, method="bss", random_state=0)

    assert chosen.rows.tolist() == expected.rows.tolist()
    assert chosen.weights == pytest.approx(expected.weights)
