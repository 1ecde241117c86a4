"""Later batches are chosen for the default model."""

import numpy as np
import pytest
from scipy.stats import gmean

import fewlabels
from fewlabels._goals.variance_reduction import VarianceGains


@pytest.mark.parametrize(
    "mixture", [np.linspace(1, 2, 5), np.full((1, 5), 0.2)], ids=["rows", "mean"]
)
@pytest.mark.parametrize("size", [1, 2])
def test_a_gain_is_the_fall_in_variance_that_conditioning_gives(mixture, size):
    pool = np.random.default_rng(0).normal(size=(200, 2))
    chosen = fewlabels.select(pool, 20, random_state=0)
    model = fewlabels.fit(chosen, np.sin(pool[chosen]).sum(axis=1) + pool[:20, 0] / 5)
    joint = model._posterior.joint(model._posterior.inputs(model._pool(pool).take(np.arange(13))))
    covariance, noises = joint.covariance(slice(None), slice(None)), joint.noises
    asked, units = (
        np.diag(mixture) if mixture.ndim == 1 else mixture,
        np.arange(8).reshape(-1, size),
    )

    def variance_after(*taken):
        rows = units[list(taken)].ravel()
        crossed = covariance[rows, 8:]
        inverse = np.linalg.inv(covariance[np.ix_(rows, rows)] + np.diag(noises[rows]))
        return np.trace(asked @ (covariance[8:, 8:] - crossed.T @ inverse @ crossed) @ asked.T)

    whitening = np.eye(size) / np.sqrt(noises[units])[:, None]
    inquiry = VarianceGains(joint, mixture, *([units, whitening] if size > 1 else []))
    inquiry.observe(3)
    inquiry.observe(2)
    # The last is a repeat.
    falls = np.array([variance_after(3, 2) - variance_after(3, 2, unit) for unit in range(3)])
    assert inquiry.gains[:3] / inquiry.gains[0] == pytest.approx(falls / falls[0])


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
