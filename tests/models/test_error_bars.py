"""Claims about coverage run on fixed seeds, with tolerances of about three standard errors."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.spatial.distance import cdist
from scipy.stats import norm

import fewlabels
from fewlabels import InputError
from tests.helpers import (
    curved_labels,
    design,
    least_squares,
    linear_fit,
    orthonormal_basis,
    skewed_pool,
)


def fitted(pool, labels, budget, seed=0, **options):
    selection = fewlabels.select(pool, budget, random_state=seed, **options)
    return linear_fit(selection, labels[selection.rows])


def true_rmse(model, pool, labels):
    return np.sqrt(np.mean((model.predict(pool) - labels) ** 2))


def linear_data(seed, n_rows=1500):
    random = np.random.default_rng(seed)
    pool = random.normal(size=(n_rows, 3))
    return pool, pool @ [1, -2, 0.5] + random.normal(size=n_rows)


@pytest.mark.parametrize("method", ["balanced", "bss"])
def test_intervals_cover_when_noise_is_largest_on_extreme_rows(method):
    pool_error, predictions, halves, coefficients, ratios = [], [], [], [], []
    for seed in range(100):
        pool = skewed_pool(500, 3, seed)
        labels = curved_labels(pool, seed)
        model = fitted(pool, labels, 60, seed, method=method)
        truth = true_rmse(model, pool, labels)
        pool_error.append(model.rmse.lower <= truth <= model.rmse.upper)
        ratios.append(model.rmse.value / truth)
        for found, level in (predictions, 0.9), (halves, 0.5):
            lower, upper = model.predict_interval(pool, level)
            found.append(np.mean((lower <= labels) & (labels <= upper)))
        best = least_squares(design(pool), labels)
        coefficients += [
            c.lower <= b <= c.upper for c, b in zip(model.coefficients, best, strict=True)
        ]

    assert 0.81 <= np.mean(pool_error) <= 0.99
    assert np.median(ratios) == pytest.approx(1, abs=0.05)
    assert np.mean(predictions) == pytest.approx(0.9, abs=0.02)
    assert np.mean(halves) == pytest.approx(0.5, abs=0.03)
    # Balancing removes some of the chance that the coefficients' intervals allow for.
    assert 0.92 <= np.mean(coefficients) <= (0.99 if method == "bss" else 1)


def test_intervals_cover_with_only_a_few_labels_to_spare():
    pool = linear_data(0, 200)[0][:, :1]
    selection, predictions = fewlabels.select(pool, 6, random_state=0), []
    for labels in 2 * pool[:, 0] + np.random.default_rng(1).normal(size=(400, 200)):
        lower, upper = linear_fit(selection, labels[selection]).predict_interval(pool, 0.99)
        predictions.append(np.mean((lower <= labels) & (labels <= upper)))
    # The largest of six errors bounds only six new ones in seven. The rest is Student's tail.
    assert np.mean(predictions) == pytest.approx(0.99, abs=0.01)


def test_in_a_factorial_design_the_coefficients_intervals_are_students():
    pool = np.array(list(product([-1.0, 1.0], repeat=3)))
    labels = np.random.default_rng(0).normal(size=8)
    textbook = np.ptp(sm.OLS(labels, design(pool)).fit().conf_int(0.05), axis=1)
    widths = [term.upper - term.lower for term in fitted(pool, labels, 8).coefficients]
    # Every row has a pull of 4/8 on its own prediction, and borrows that much of the pool's noise.
    assert widths == pytest.approx(textbook * np.sqrt(1 + 4 / 8))


def test_an_interval_widens_with_the_variance_of_its_prediction():
    pool = skewed_pool()
    selection = fewlabels.select(pool, 12, random_state=0)
    pulls = [least_squares(design(pool[selection]), unit, selection.weights) for unit in np.eye(12)]
    variances = np.sum((pulls @ design(pool).T) ** 2, axis=0)

    lower, upper = linear_fit(selection, curved_labels(pool)[selection]).predict_interval(pool)

    in_deviations = (upper - lower) / np.sqrt(1 + variances)
    assert in_deviations == pytest.approx(in_deviations[0])


def test_held_out_predictions_are_those_of_refits():
    pool = skewed_pool()
    labels = curved_labels(pool)
    selection = fewlabels.select(pool, 20, random_state=0)
    columns, measured = design(pool[selection]), labels[selection]
    refits = [
        columns[i]
        @ least_squares(*(np.delete(a, i, 0) for a in (columns, measured, selection.weights)))
        for i in range(20)
    ]
    assert linear_fit(selection, measured)._posterior.held_out[:, 0] == pytest.approx(refits)


def test_a_row_that_holds_a_whole_direction_does_not_inflate_the_error():
    pool = np.c_[linear_data(0)[0], np.arange(1500) == 0, np.arange(1500) < 30]
    selection, ratios = fewlabels.select(pool, 40, random_state=0), []
    for noise in np.random.default_rng(1).normal(size=(150, 1500)):
        labels = pool @ [1, -2, 0.5, 1000, 0] + noise
        model = linear_fit(selection, labels[selection])
        ratios.append(model.rmse.value / true_rmse(model, pool, labels))
    assert np.median(ratios) == pytest.approx(1, abs=0.05)


def test_with_every_row_labelled_the_error_is_exact():
    pool, labels = linear_data(0, 50)
    model = fitted(pool, labels, 50)
    assert model.rmse.lower == model.rmse.upper == pytest.approx(true_rmse(model, pool, labels))


@pytest.mark.parametrize("column", ["size", "kind"])
def test_intervals_widen_to_cover_rows_with_blanks(column):
    random = np.random.default_rng(0)
    pool = pd.DataFrame(
        {"size": random.normal(size=2000), "kind": random.choice(list("abcdef"), 2000)}
    )
    labels = (10 * pool["size"] + 5 * pool.kind.map(ord) + random.normal(size=2000)).to_numpy()
    lower, upper = fitted(pool, labels, 80).predict_interval(pool.assign(**{column: None}))
    assert np.mean((lower <= labels) & (labels <= upper)) > 0.87
    assert np.mean(upper - lower) < 36


@pytest.mark.parametrize("blanks", [[1], [0, 2], [0, 1, 3]])
def test_blanks_add_the_variance_that_the_other_columns_leave(blanks):
    pool = skewed_pool()
    labels, others = pool @ [1, -2, 3, 2], design(np.delete(pool, blanks, axis=1))
    unexplained = np.std(labels - others @ least_squares(others, labels))
    row = pool[:1].copy()
    row[0, blanks] = np.nan
    lower, upper = fitted(pool, labels, 20).predict_interval(row)
    assert upper - lower == pytest.approx(np.ptp(norm.interval(0.9, scale=unexplained)))


def test_with_no_label_to_spare_the_error_is_unknown():
    pool, labels = linear_data(0)
    with pytest.warns(UserWarning, match="error is unknown"):
        model = fitted(pool, labels, 4)
    assert np.isnan(model.rmse.value)
    assert np.isinf(model.predict_interval(pool[:1])).all()
    with pytest.raises(InputError, match="Label some more"):
        model.labels_needed(1.0)


def test_a_direction_without_labels_gets_unbounded_coefficients_and_a_flag():
    pool, labels = linear_data(0)
    pool = np.c_[pool, np.arange(1500) == 7]
    with pytest.warns(UserWarning, match="nothing about 1 direction"):
        model = fitted(pool, labels, 40, exclude=[7])
    assert [np.isinf(term.upper) for term in model.coefficients] == [False] * 4 + [True]
    assert 7 in model.far_rows(pool)
    lower, upper = model.predict_interval(pool[6:8])
    assert (upper - lower)[1] > 2 * (upper - lower)[0]


def test_the_range_of_labels_needed_holds_what_simulation_finds():
    pool = linear_data(0)[0]
    noises = np.random.default_rng(1).normal(size=(150, len(pool)))
    truths = pool @ [1, -2, 0.5] + noises / noises.std(axis=1, keepdims=True)

    def fits(budget):
        selection = fewlabels.select(pool, budget, random_state=0)
        return [linear_fit(selection, labels[selection]) for labels in truths]

    def typical_error(models):
        return np.mean([true_rmse(m, pool, y) for m, y in zip(models, truths, strict=True)])

    # Simulation puts the need for an error of 1.05 between 30 and 60 labels in all.
    models = fits(30)
    assert typical_error(models) > 1.05 > typical_error(fits(60))
    answers = [model.labels_needed(1.05) for model in models]
    holds = [
        not a.out_of_reach and a.fewest <= 15 and (a.most is None or a.most >= 15) for a in answers
    ]
    assert np.mean(holds) >= 0.8
    assert 0 <= np.median([np.inf if a.count is None else a.count for a in answers]) <= 30
    assert np.mean([model.labels_needed(0.5).out_of_reach for model in models]) >= 0.95


def test_the_projected_curve_matches_later_fits():
    pool, projected, reached = linear_data(0)[0], [], []
    selections = [fewlabels.select(pool, budget, random_state=0) for budget in (16, 48)]
    for labels in pool @ [1, -2, 0.5] + np.random.default_rng(1).normal(size=(100, 1500)):
        models = [linear_fit(selection, labels[selection]) for selection in selections]
        projected.append([models[0].projected_rmse(more).value ** 2 for more in (0, 32, 10**6)])
        reached.append([*(true_rmse(model, pool, labels) ** 2 for model in models), 1.0])
    projected, reached = np.mean(projected, axis=0), np.mean(reached, axis=0)
    assert projected / projected[0] == pytest.approx(reached / reached[0], abs=0.05)


def test_the_count_is_the_first_that_reaches_the_wanted_error():
    model = fitted(*linear_data(0), 30)
    wanted = model.projected_rmse(57).value * (1 + 1e-9)
    assert model.labels_needed(wanted).count == 57
    assert model.labels_needed(100).most == 0


def test_gross_labels_are_flagged_and_honest_ones_rarely():
    alarms = 0
    for seed in range(40):
        pool, labels = linear_data(seed, 300)
        selection = fewlabels.select(pool, 40, random_state=seed)
        alarms += len(linear_fit(selection, labels[selection]).suspect_rows)
        slipped = selection.rows[[5, 20]]
        labels[slipped] += [1000, 15]
        assert set(slipped) <= set(linear_fit(selection, labels[selection]).suspect_rows)
    assert alarms <= 2


def test_exact_labels_raise_no_suspicion():
    pool, _ = linear_data(0)
    model = fitted(pool, pool @ [1.0, 2, 3], 30)
    assert model.rmse.upper < 1e-9
    assert len(model.suspect_rows) == 0


def test_only_rows_far_from_every_label_are_flagged():
    pool, labels = linear_data(0)
    model = fitted(pool, labels, 300)
    assert model.far_rows([[0, 0, 0], [9, 0, 0], [1, 1, 1], [0, -7, 7]]).tolist() == [1, 3]
    assert len(model.far_rows(pool)) < 5


def test_far_means_twice_the_gap_that_nine_labels_in_ten_are_within():
    pool = skewed_pool(2000)
    selection = fewlabels.select(pool, 21, method="uniform", random_state=0)
    distances = cdist(orthonormal_basis(pool), orthonormal_basis(pool)[selection])
    gaps = np.sort(distances[selection], axis=1)[:, 1]
    expected = np.flatnonzero(distances.min(axis=1) > 2 * np.quantile(gaps, 0.9))
    assert len(expected) > 10
    model = linear_fit(selection, curved_labels(pool)[selection])
    assert model.far_rows(pool).tolist() == expected.tolist()
