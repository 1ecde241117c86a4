import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fewlabels
from fewlabels import InputError
from tests.helpers import curved_labels, design, lab_table, least_squares, linear_fit, skewed_pool

POOL = np.random.default_rng(0).uniform(-2, 2, (600, 3))
NOISE = np.random.default_rng(1).normal(size=600)
STRAIGHT = POOL @ [1, -2, 0.5]
SMOOTH = np.sin(2 * POOL[:, 0]) + POOL[:, 1] ** 2


@pytest.fixture(scope="module")
def selection():
    return fewlabels.select(POOL, 80, random_state=0)


@pytest.mark.parametrize(
    ("signal", "noise", "leader", "most_error"),
    [
        (STRAIGHT, 0.0, "linear", 1e-9),
        (STRAIGHT, 1.0, "linear", 0.4),
        (SMOOTH, 0.1, "Gaussian process", 0.2),
    ],
    ids=["exact", "straight", "smooth"],
)
def test_it_leans_on_the_model_that_suits_the_labels(selection, signal, noise, leader, most_error):
    model = fewlabels.fit(selection, (signal + noise * NOISE)[selection])
    assert next(iter(model.members)) == leader
    assert sum(model.members.values()) == pytest.approx(1)
    assert leader in repr(model)
    assert np.std(model.predict(POOL) - signal) < most_error


def test_trees_get_a_share_where_the_labels_jump(selection):
    labels = np.sign(POOL[:, 0]) + (POOL[:, 1] > 1)
    assert fewlabels.fit(selection, labels[selection]).members["trees"] > 0.3


def test_a_handful_of_labels_get_the_linear_fit():
    few = fewlabels.select(POOL, 11, random_state=0)
    assert fewlabels.fit(few, SMOOTH[few]).members == {"linear": 1.0}


def test_the_units_of_the_labels_do_not_matter(selection):
    labels = (SMOOTH + 0.3 * NOISE)[selection]
    plain, scaled = (fewlabels.fit(selection, each) for each in (labels, 1e9 + 1e6 * labels))
    # Rounding settles the trees' ties.
    assert (scaled.predict(POOL) - 1e9) / 1e6 == pytest.approx(plain.predict(POOL), abs=0.05)
    assert scaled.coefficients == linear_fit(selection, 1e9 + 1e6 * labels).coefficients


def test_a_gross_label_is_flagged_and_a_bend_is_not(selection):
    labels = (SMOOTH + 0.1 * NOISE)[selection]
    assert not len(fewlabels.fit(selection, labels).suspect_rows)
    labels[7] += 50
    assert fewlabels.fit(selection, labels).suspect_rows.tolist() == [selection.rows[7]]


def test_a_blends_intervals_and_error_estimate_hold():
    """Tolerances are about three standard errors."""
    covered, ratios, held = [], [], []
    for seed in range(24):
        pool = skewed_pool(500, 3, seed)
        labels = curved_labels(pool, seed) + np.abs(pool[:, 2])
        selection = fewlabels.select(pool, 50, random_state=seed)
        model = fewlabels.fit(selection, labels[selection])
        lower, upper = model.predict_interval(pool)
        truth = np.sqrt(np.mean(np.delete((lower + upper) / 2 - labels, selection) ** 2))
        covered.append(np.mean((lower <= labels) & (labels <= upper)))
        ratios.append(model.rmse.value / truth)
        held.append(model.rmse.lower <= truth <= model.rmse.upper)
    assert np.mean(covered) == pytest.approx(0.91, abs=0.035)
    assert np.median(ratios) == pytest.approx(1, abs=0.15)
    assert np.mean(held) >= 0.7


@pytest.mark.parametrize("estimator", [Ridge(0), make_pipeline(StandardScaler(), Ridge(0))])
def test_an_estimator_is_copied_and_given_the_weights(selection, estimator):
    model = fewlabels.fit(selection, SMOOTH[selection], model=estimator)
    slopes = least_squares(design(POOL[selection]), SMOOTH[selection], selection.weights)
    assert model.predict(POOL) == pytest.approx(design(POOL) @ slopes)
    assert model.rmse.lower < np.std(design(POOL) @ slopes - SMOOTH) < model.rmse.upper
    assert not hasattr(estimator, "n_features_in_")


def test_an_estimator_that_takes_no_weights_is_pointed_out(selection):
    with pytest.warns(UserWarning, match="KNeighborsRegressor takes no sample_weight"):
        fewlabels.fit(selection, SMOOTH[selection], model=KNeighborsRegressor())


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("forest", "Give one of 'auto'"),
        (Ridge, "such as Ridge"),
        (KNeighborsRegressor(79), "could not be fitted to the labels, or to the parts"),
    ],
)
def test_a_model_that_cannot_be_used_is_named(selection, model, message):
    with pytest.raises(InputError, match=message):
        fewlabels.fit(selection, SMOOTH[selection], model=model)


def test_a_scanned_file_is_predicted_as_the_table_is(tmp_path):
    table, labels = lab_table()
    table.to_csv(tmp_path / "pool.csv", index=False)
    chosen = fewlabels.select(table, 40, random_state=0)
    model = fewlabels.fit(chosen, labels[chosen], model="gp")
    scanned = fewlabels.scan(tmp_path / "pool.csv")
    assert model.predict(scanned) == pytest.approx(model.predict(table))
    np.testing.assert_allclose(model.predict_interval(scanned), model.predict_interval(table))
