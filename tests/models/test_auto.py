from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm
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
        (STRAIGHT, 1.0, "Gaussian process", 0.4),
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


def test_trees_give_rows_that_are_alike_their_weighted_mean():
    pool = np.tile([[0.0], [1.0]], (40, 1))
    labels, weights = 5 * pool[:, 0] + (NOISE[:80] > 0), np.where(NOISE[:80] > 0, 9.0, 1.0)
    chosen = replace(fewlabels.select(pool, 80, random_state=0), weights=weights / weights.sum())
    expected = [np.average(labels[side::2], weights=weights[side::2]) for side in (0, 1)]
    # Each tree lacks some of the rows. The plain means are 0.4 lower.
    model = fewlabels.fit(chosen, labels, model="trees")
    assert model.predict(pool[:2]) == pytest.approx(expected, abs=0.01)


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
    """With 50 labels, intervals are meant to lean wide, and so is the estimate of the error.

    Each tolerance is three standard errors of 100 runs. One run's coverage of labels has a
    standard deviation of 0.05, its ratio 0.16, and a hit with a chance of 0.9 has 0.3.
    """
    covered, ratios, held, widths = [], [], [], []
    for seed in range(100):
        pool = skewed_pool(500, 3, seed)
        labels = curved_labels(pool, seed) + np.abs(pool[:, 2])
        selection = fewlabels.select(pool, 50, random_state=seed)
        model = fewlabels.fit(selection, labels[selection])
        lower, upper = model.predict_interval(pool)
        truth = np.sqrt(np.mean(np.delete(model.predict(pool) - labels, selection) ** 2))
        covered.append(np.mean((lower <= labels) & (labels <= upper)))
        ratios.append(model.rmse.value / truth)
        held.append(model.rmse.lower <= truth <= model.rmse.upper)
        widths.append(np.log(model.rmse.upper / model.rmse.lower))
    assert np.mean(covered) == pytest.approx(0.91, abs=0.015)
    assert np.median(ratios) == pytest.approx(1, abs=0.05 + 0.06)
    assert np.mean(held) == pytest.approx(0.9, abs=0.09)
    # A sharper check than counting hits: the interval spans 90% of the estimate's own scatter,
    # which 100 runs give to within 7%.
    scatter = np.ptp(norm.interval(0.9, scale=np.log(ratios).std()))
    assert np.mean(widths) == pytest.approx(scatter, rel=0.21)


def test_a_flexible_models_projected_curve_matches_later_fits():
    projected, reached = [], []
    selections = [fewlabels.select(POOL, budget, random_state=0) for budget in (40, 160)]
    for labels in SMOOTH + np.random.default_rng(2).normal(size=(12, 600)):
        models = [fewlabels.fit(each, labels[each], model="gp") for each in selections]
        now, later = (
            np.sqrt(np.mean(np.delete(model.predict(POOL) - labels, rows) ** 2))
            for model, rows in zip(models, selections, strict=True)
        )
        projected.append(models[0].projected_rmse(120).value / models[0].rmse.value)
        reached.append(later / now)
    # The error falls by nearly a fifth. The means' difference has a standard error of 0.025.
    assert np.mean(projected) == pytest.approx(np.mean(reached), abs=0.075)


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
