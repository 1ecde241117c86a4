"""The default learner for amounts, which has no rate to choose."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LinearRegression

import fewlabels
from benchmarks import online_labels
from fewlabels import OnlineClassifier, OnlineRegressor
from tests.made_streams import heavy_importances, stream, weights_of


def plane(n_rows=5000):
    random = np.random.default_rng(0)
    rows = random.normal(size=(n_rows, 3))
    return rows, rows @ [1, 2, 3] + 0.1 * random.normal(size=n_rows)


def with_rare_features(n_rows, n_rare):
    """Three ordinary columns, far from zero, and one of many categories."""
    rows, labels = plane(n_rows)
    random = np.random.default_rng(1)
    levels = random.integers(n_rare, size=n_rows)
    rows = sparse.hstack([rows + 1000, sparse.eye(n_rare, format="csr")[levels]], format="csr")
    return rows, labels + random.normal(size=n_rare)[levels]


def error(model, rows, labels):
    return np.mean((model.predict(rows) - labels) ** 2)


@pytest.mark.parametrize("settings", [{}, {"loss": "quantile", "quantile": 0.8}])
@pytest.mark.parametrize("n_columns", [3, 200])
@pytest.mark.parametrize(("unit", "origin"), [(1e5, 5e5), (1e-9, 0), (1, -1e6)])
def test_the_fit_is_the_same_in_any_unit_and_from_any_origin(settings, n_columns, unit, origin):
    rows, labels = stream(n_rows=1000, n_columns=n_columns)
    plain = OnlineRegressor(**settings).fit(rows, labels)
    moved = OnlineRegressor(**settings).fit(rows, unit * labels + origin)
    assert_allclose((moved.predict(rows) - origin) / unit, plain.predict(rows), atol=1e-5)
    assert plain.score(rows, labels) > 0.5


def test_large_counts_need_no_rate():
    rows, _ = plane(1000)
    means = 1e6 * np.exp(rows[:, 0] / 2)
    model = OnlineRegressor("poisson").fit(rows, np.random.default_rng(0).poisson(means))
    assert_allclose(model.predict(rows), means, rtol=0.05)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_one_pass_gives_weighted_least_squares_on_shifted_and_collinear_columns(fit_intercept):
    rows, labels = plane()
    rows = np.c_[rows[:, 0] + 1e9 * fit_intercept, rows[:, 1], rows[:, 1] + 0.01 * rows[:, 2]]
    importances = heavy_importances(len(rows))
    # So heavy a last row brings the fit up to date.
    importances[-1] = importances.sum() / 50
    batch = LinearRegression(fit_intercept=fit_intercept).fit(rows, labels, importances)
    model = OnlineRegressor(fit_intercept=fit_intercept).fit(rows, labels, importances)
    assert_allclose(model.predict(rows), batch.predict(rows), atol=1e-3)


@pytest.mark.parametrize("settings", [{}, {"loss": "quantile"}, {"l2": 1e-6}])
@pytest.mark.parametrize("at", [0, 5, 4000])
@pytest.mark.parametrize("size", [1e3, 1e6])
def test_one_wild_cell_costs_less_than_twice_the_error(settings, at, size):
    rows, labels = plane()
    spoilt = rows.copy()
    spoilt[at, 0] = size
    clean, found = (OnlineRegressor(**settings).fit(each, labels) for each in (rows, spoilt))
    assert error(found, rows, labels) < 2 * error(clean, rows, labels) < 0.05


@pytest.mark.parametrize("size", [300, 1000])
def test_a_spike_too_mild_to_be_wild_is_dropped_once_it_spoils_the_fit(size):
    rows, labels = plane(6000)
    labels += np.random.default_rng(1).normal(size=len(rows))
    spoilt = rows.copy()
    spoilt[5000, 0] = size
    # The noise has variance 1, and so has the part that the spike would hide.
    assert error(OnlineRegressor().fit(spoilt, labels), rows, labels) < 1.15


def test_one_wild_label_is_dropped():
    rows, labels = plane()
    spoilt = labels.copy()
    spoilt[2000] = 1e6
    assert error(OnlineRegressor().fit(rows, spoilt), rows, labels) < 0.012


@pytest.mark.parametrize("seed", range(3))
def test_rare_large_labels_count_when_they_recur(seed):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(100_000, 3))
    sales = 1000.0 * (random.random(len(rows)) < 0.002)
    model = OnlineRegressor().fit(rows, sales)
    assert model.intercept_ == pytest.approx(sales.mean(), rel=0.05)


def test_a_wild_cell_in_the_last_rows_does_no_harm():
    rows, labels = plane()
    spoilt = rows.copy()
    spoilt[-70, 0] = 1e6
    assert error(OnlineRegressor().fit(spoilt[:-5], labels[:-5]), rows, labels) < 0.011


def test_a_classifier_recovers_from_a_wild_cell():
    rows, labels = plane()
    spoilt = rows.copy()
    spoilt[5, 2] = 1e4
    assert OnlineClassifier().fit(spoilt, labels > 0).score(rows, labels > 0) > 0.98


@pytest.mark.parametrize("change", ["slope", "level", "unit"])
def test_it_follows_a_change_in_the_stream(change):
    rows, labels = plane()
    if change == "unit":
        rows[4000:, 0] *= 1e6
    else:
        labels[4000:] += rows[4000:, 0] if change == "slope" else 1
    assert error(OnlineRegressor().fit(rows, labels), rows[4000:], labels[4000:]) < 0.012


@pytest.mark.parametrize("n_columns", [3, 20])
def test_a_reversal_is_followed_within_ten_labels_a_feature(n_columns):
    rows, labels = stream(n_rows=20 * (n_columns + 1), n_columns=n_columns, noise=0.1)
    half = len(rows) // 2
    model = OnlineRegressor().fit(rows, np.r_[-labels[:half], labels[half:]])
    # A fit to both halves would explain nothing.
    assert model.score(rows, labels) > 0.8


@pytest.mark.parametrize("degrees", [2.5, 100])
def test_a_steady_stream_keeps_its_rows_even_with_heavy_tails(degrees):
    random = np.random.default_rng(0)
    rows = random.standard_t(degrees, size=(200_000, 4))
    labels = rows[:, 0] + np.abs(rows[:, 1]) + random.standard_t(degrees, len(rows))
    assert OnlineRegressor().fit(rows, labels)._learner.window.n_labels > 0.99 * len(rows)


def test_a_few_rows_find_a_signal_between_nearly_collinear_columns():
    rows, _ = plane()
    columns = np.c_[rows[:, 0], rows[:, 0] + 1e-3 * rows[:, 1], rows[:, 2]]
    labels = rows[:, 1] + 0.1 * np.random.default_rng(1).normal(size=len(rows))
    assert OnlineRegressor().fit(columns[:30], labels[:30]).score(columns, labels) > 0.98


@pytest.mark.parametrize("cut", [1, 50, 4500, 4563])
def test_a_saved_model_goes_on_exactly_with_rows_that_wait_for_a_fit(cut, tmp_path):
    rows, labels = plane()
    fewlabels.save(OnlineRegressor().fit(rows[:cut], labels[:cut]), tmp_path / "model")
    resumed = fewlabels.load(tmp_path / "model").partial_fit(rows[cut:], labels[cut:])
    assert_array_equal(weights_of(resumed), weights_of(OnlineRegressor().fit(rows, labels)))


@pytest.mark.parametrize("n_rare", [100, 130, 400])
def test_columns_far_from_zero_are_learned_beside_any_number_of_categories(n_rare, tmp_path):
    rows, labels = with_rare_features(12_000, n_rare)
    unbroken = OnlineRegressor().fit(rows, labels)
    fewlabels.save(OnlineRegressor().fit(rows[:300], labels[:300]), tmp_path / "model")
    resumed = fewlabels.load(tmp_path / "model").partial_fit(rows[300:], labels[300:])

    # The noise has variance 0.01, the categories 1 and the columns 14.
    assert error(unbroken, rows, labels) < 0.03
    assert_array_equal(weights_of(resumed), weights_of(unbroken))


def test_a_rate_given_later_goes_on_from_the_weights_so_far():
    rows, labels = plane()
    model = OnlineRegressor().fit(rows[:4000], labels[:4000] + 50)
    model.set_params(learning_rate=1e-9).partial_fit(rows[4000:4020], labels[4000:4020])
    assert error(model, rows, labels + 50) < 0.011
    model.set_params(learning_rate=100).partial_fit(rows, labels)
    assert error(model, rows, labels) < 0.1


def test_a_rate_given_after_labels_whose_squares_overflow_leaves_the_weights_finite():
    rows, labels = plane(200)
    model = OnlineRegressor().fit(rows, 1e100 * labels, np.full(200, 1e110))
    model.set_params(learning_rate=0.5).partial_fit(rows, 1e100 * labels, np.full(200, 1e110))
    assert_allclose(model.coef_, [1e100, 2e100, 3e100], rtol=0.05)


@pytest.mark.parametrize("name", ["airfoil", "naval", "kc_house"])
def test_on_real_tables_one_pass_is_as_good_as_least_squares(shared_data, name):
    path = shared_data / "regression" / f"{name}.csv.gz"
    rows, labels, width = online_labels.whole_file(path, "squared")
    matrix = online_labels.matrix_of(rows, width).toarray()
    order = np.random.default_rng(0).permutation(len(labels))
    model = OnlineRegressor().fit(matrix[order], labels[order])
    assert error(model, matrix, labels) < 1.15 * online_labels.least_squares_error(matrix, labels)
