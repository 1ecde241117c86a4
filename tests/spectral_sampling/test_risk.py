"""The expected error that the default lowers."""

import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.stats import gmean

import fewlabels
from fewlabels._pools.inputs import as_pool
from fewlabels._pools.prepared import Prepared
from fewlabels._pools.sketch import SketchRows, by_leverage, sketch_pool
from fewlabels._spectral_sampling.risk import Risk, WeightedSketch
from fewlabels._spectral_sampling.weighting import calibrated_weights
from tests.helpers import excess_error, skewed_pool

EVEN = np.random.default_rng(0).uniform(-1, 1, size=(800, 3))
NOISE = np.random.default_rng(1).normal(size=len(EVEN))


def sketched(points, known):
    prepared = Prepared.of(as_pool(points, "pool")[0], "pool")
    arguments = prepared.pool, prepared.features, by_leverage
    return sketch_pool(*arguments, len(points), 0), SketchRows.of(*arguments, np.arange(known))


def test_calibrated_weights_have_the_least_error_over_simulated_residuals():
    sketch, labelled = sketched(skewed_pool(150, 2), 12)
    pool = WeightedSketch.joining(sketch, labelled)
    risk = Risk.of(pool)
    vectors, shapes = risk.factors(np.arange(150))
    random = np.random.default_rng(0)
    residuals = random.normal(size=(40_000, shapes.shape[1])) @ shapes.T
    residuals += random.normal(size=residuals.shape) * np.sqrt(risk.noise)

    # Each draw's sum of u v r over the labels should meet the mean of v r over the pool.
    terms = (residuals[:, None, :12] * vectors[:12].T).reshape(-1, 12)
    others = (residuals[:, 12:] @ vectors[12:]).ravel() / 150
    extras = nnls(terms.T @ terms, terms.T @ others)[0]

    found = calibrated_weights(sketch, labelled) - 1 / 150
    assert found / found.sum() == pytest.approx(extras / extras.sum(), abs=0.01)
    assert (found + 1 / 150) @ np.sum(vectors[:12] ** 2, axis=1) == pytest.approx(3)


@pytest.mark.parametrize(
    "labels",
    [np.cos(3 * EVEN[:, 0]), EVEN[:, 0] * EVEN[:, 1], np.exp(2 * EVEN[:, 2])],
    ids=["wave", "product", "growth"],
)
def test_smooth_residuals_are_balanced_far_better_than_by_chance(labels):
    chosen = [fewlabels.select(EVEN, 40, random_state=seed) for seed in range(10)]
    excess = gmean([excess_error(EVEN, labels, each.rows, each.weights) for each in chosen])
    # Independent draws would give about rank / labels.
    assert excess < 0.3 * 4 / 40


@pytest.mark.parametrize(
    "labels",
    [np.full(20, 7.0), EVEN[:20] @ [1, 2, 3], np.r_[NOISE[:5], np.full(15, np.nan)]],
    ids=["constant", "exact", "too few"],
)
def test_labels_that_say_nothing_change_nothing(labels):
    options = {"labeled": range(20), "random_state": 0}
    blind = fewlabels.select(EVEN, 10, **options)
    assert list(fewlabels.select(EVEN, 10, known_labels=labels, **options)) == list(blind)


def test_the_labels_units_do_not_change_the_batch():
    labels, options = (EVEN[:, 0] ** 2 + NOISE / 5)[:30], {"labeled": range(30), "random_state": 0}
    batches = [
        list(fewlabels.select(EVEN, 15, known_labels=known, **options))
        for known in (labels, 1e6 - 1e3 * labels, None)
    ]
    assert batches[0] == batches[1] != batches[2]
