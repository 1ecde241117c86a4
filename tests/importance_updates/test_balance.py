"""The default regressor's choice of rows while labels are few."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks import online_labels
from fewlabels import OnlineRegressor, StreamSampler
from fewlabels._importance_updates import balance as of
from tests.made_streams import drive, stream


def excess(rows, waves, weights):
    """The noise's and the waves' part in the excess error of a weighted fit, by dense algebra."""
    gram = rows.T @ (weights[:, None] * rows)
    own = np.linalg.solve(gram, rows.T @ (weights[:, None] * waves))
    gap = rows @ (own - np.linalg.lstsq(rows, waves)[0])
    return np.array([np.trace(np.linalg.solve(gram, rows.T @ rows)), (gap**2).sum()])


def test_a_rows_gain_is_the_fall_in_excess_error_were_it_chosen():
    rows = stream(n_rows=120)[0] * [1e-3, 1, 1e3, 1] + 5
    sampler, waves = StreamSampler(OnlineRegressor(), 0.2, random_state=0), []
    weights = 0.03 / np.arange(1, 121)
    for index, row in enumerate(rows):
        weights[index] += len(sampler.ask([row]))
        waves.append(sampler._strategy.balance.vectors[of.WAVES].copy())
    design, last = np.c_[rows, np.ones(120)], np.arange(120) == 119

    noise, curvature = excess(design, waves, weights) - excess(design, waves, weights + last)

    for share in 0, 7:
        gain = of._gain(sampler._strategy.balance.arrays(), 5, share)
        assert gain == pytest.approx(0.45 * noise + share * curvature, rel=1e-5)


def test_the_units_and_origins_of_columns_change_no_query():
    rows = np.random.default_rng(0).normal(size=(1500, 4))
    plain, moved = (
        StreamSampler(OnlineRegressor(), random_state=0).ask(each)
        for each in (rows, rows * [1e-6, 1, 1e6, 1] + [0, 2000, 0, -3])
    )
    assert_array_equal(moved.rows, plain.rows)
    assert_allclose(moved.probabilities, plain.probabilities, rtol=1e-4)


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.6])
@pytest.mark.parametrize("kind", ["normal", "heavy", "constant", "repeated", "sorted"])
def test_the_rate_is_met_whatever_the_rows(rate, kind):
    rows = np.random.default_rng(0).normal(size=(round(200 / rate), 5))
    rows = {
        "normal": rows,
        "heavy": np.exp(3 * rows),
        "constant": 0 * rows + 1,
        "repeated": np.c_[rows > 1, rows[:, 0] <= 1],
        "sorted": np.sort(rows, axis=0),
    }[kind]
    queries = StreamSampler(OnlineRegressor(), rate, random_state=0).ask(rows)
    # The stream may run 30 labels ahead, and 200 draws vary by up to 14.
    assert len(queries) == pytest.approx(200, abs=45)
    assert queries.probabilities.min() >= rate / 10 * (1 - 1e-12)


@pytest.mark.parametrize("n_columns", [5, 20])
def test_a_budget_of_ten_labels_is_spent(n_columns):
    rows = np.random.default_rng(0).normal(size=(60, 1000, n_columns))
    counts = [len(StreamSampler(OnlineRegressor(), 0.01, s).ask(x)) for s, x in enumerate(rows)]
    assert np.mean(counts) == pytest.approx(10, abs=2.5)
    assert np.quantile(counts, 0.1) > 3


def test_importances_are_equal_until_there_are_100_labels_a_feature_and_then_unbiased():
    rows, labels = stream(n_rows=20_000)
    sampler = StreamSampler(OnlineRegressor(), 0.05, random_state=0)

    (queries,) = drive(sampler, rows, labels, size=len(rows))

    assert len(queries) == pytest.approx(1000, abs=100)
    assert_allclose(queries.importances[:500], 20)
    assert_array_equal(queries.importances[500:], queries.weights[500:])
    assert queries.importances.sum() == pytest.approx(20_000, rel=0.1)
    direct = OnlineRegressor().fit(rows[queries.rows], labels[queries.rows], queries.importances)
    assert_array_equal(sampler.model.coef_, direct.coef_)


@pytest.mark.parametrize(
    ("settings", "n_columns", "n_earlier"),
    [({"rule": "plain"}, 4, 0), ({"loss": "quantile"}, 4, 0), ({}, 200, 0), ({}, 4, 500)],
)
def test_other_models_take_one_over_the_probability(settings, n_columns, n_earlier):
    rows, labels = stream(n_rows=500, n_columns=n_columns)
    model = OnlineRegressor(**settings)
    if n_earlier:
        model.fit(rows, labels)
    queries = StreamSampler(model, random_state=0).ask(rows + 1)
    assert_array_equal(queries.importances, queries.weights)


@pytest.mark.parametrize(("curvature", "noise"), [(0, 1), (1, 0.1)])
def test_it_beats_random_rows_on_noise_and_on_curvature(curvature, noise):
    random = np.random.default_rng(0)
    rows = random.normal(size=(20_000, 6))
    labels = rows[:, 0] + curvature * rows[:, 1] * rows[:, 2] + noise * random.normal(size=20_000)
    ratio, spent = online_labels.excess_ratio(rows, labels, 10, 0.1, range(100))
    assert ratio < 0.85
    assert spent == pytest.approx(1, abs=0.05)


def test_on_the_real_tables_it_halves_the_excess_error_of_random_rows(shared_data):
    tables = online_labels.narrow_tables(shared_data / "regression").values()
    found = [online_labels.excess_ratio(*table, 20, 0.1, range(15)) for table in tables]
    ratios, spent = np.transpose(found)
    assert np.exp(np.log(ratios).mean()) < 0.5
    assert spent.mean() == pytest.approx(1, abs=0.05)
