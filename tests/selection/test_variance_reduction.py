"""Later batches are chosen for the default model."""

import numpy as np
import pytest
from scipy.stats import gmean

import fewlabels
from fewlabels._goals.predict.variance_reduction import _Belief
from fewlabels._models.predictors.predictor import Joint


def test_a_gain_is_the_fall_in_variance_that_conditioning_gives():
    roots = np.random.default_rng(0).normal(size=(12, 20))
    covariance, noises = roots @ roots.T, np.linspace(1, 3, 12)

    def variance_after(rows):
        crossed = covariance[rows, 7:]
        inverse = np.linalg.inv((covariance + np.diag(noises))[np.ix_(rows, rows)])
        return np.trace(covariance[7:, 7:] - crossed.T @ inverse @ crossed)

    belief = _Belief(Joint(covariance, noises), 7, 2)
    belief.observe(5)
    belief.observe(6)
    falls = np.array([variance_after([5, 6]) - variance_after([5, 6, row]) for row in range(5)])
    assert belief.gains[:5] / belief.gains[0] == pytest.approx(falls / falls[0])


def test_guided_batches_beat_blind_ones_where_few_columns_matter():
    pool = np.random.default_rng(0).uniform(-1, 1, (1000, 8))
    labels, ratios = np.sin(3 * pool[:, 0]) * pool[:, 1] + pool[:, 0], []
    for seed in range(4):
        first, errors = fewlabels.select(pool, 30, random_state=seed).rows, []
        for known in labels[first], None:
            second = fewlabels.select(pool, 30, labeled=first, known_labels=known, random_state=0)
            model = fewlabels.fit(second, labels[second], known_labels=labels[first], model="gp")
            errors.append(np.mean((model.predict(pool) - labels) ** 2))
        ratios.append(errors[0] / errors[1])
    assert gmean(ratios) < 0.7


def test_a_guided_batch_keeps_within_its_money_and_clear_of_closed_rows():
    random = np.random.default_rng(0)
    pool, prices = random.normal(size=(600, 3)), random.integers(1, 10, 600)
    known = np.where(np.arange(40) < 30, np.cos(pool[:40, 0]), np.nan)
    options = {"labeled": range(40), "known_labels": known, "exclude": range(40, 300)}
    chosen = fewlabels.select(pool, costs=prices, max_cost=80, random_state=0, **options)
    assert prices[chosen].sum() == 80
    assert chosen.rows.min() >= 300
