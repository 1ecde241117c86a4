from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import Ridge

import fewlabels
from fewlabels import InputError
from tests.helpers import (
    METHODS,
    all_labelled,
    curved_labels,
    design,
    lab_table,
    least_squares,
    linear_fit,
    orthonormal_basis,
    skewed_pool,
)

POOL = skewed_pool()
LABELS = curved_labels(POOL)


def lab_model(budget=50):
    table, labels = lab_table()
    selection = fewlabels.select(table, budget, random_state=0)
    return table, labels, selection, linear_fit(selection, labels[selection.rows])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("known", [[], [50, 2, 30]])
def test_the_fit_is_least_squares_with_the_selections_weights(method, known):
    selection = fewlabels.select(POOL, 30, method=method, labeled=known, random_state=0)
    model = linear_fit(selection, LABELS[selection.rows], known_labels=LABELS[known])
    rows, weights = all_labelled(selection)
    expected = least_squares(design(POOL[rows]), LABELS[rows], weights)
    assert model.predict(POOL) == pytest.approx(design(POOL) @ expected)
    assert [term.value for term in model.coefficients] == pytest.approx(expected)


def test_coefficients_are_in_the_users_units_against_the_commonest_category():
    table, labels, selection, model = lab_model()
    usual, *others = table.solvent.value_counts().index
    columns = {
        "temp": table.temp,
        "mass": table.mass,
        "stirred": table.stirred,
        "made (per day)": (table.made - pd.Timestamp(0)).dt.days,
        **{f"solvent: {other} against {usual}": table.solvent == other for other in others},
    }
    values = design(pd.DataFrame(columns).to_numpy(float))[selection.rows]
    expected = least_squares(values, labels[selection.rows], selection.weights)
    found = {term.name: term.value for term in model.coefficients}
    assert found == pytest.approx(dict(zip(["intercept", *columns], expected, strict=True)))


def test_collinear_columns_predict_alike_and_are_marked():
    wide = np.c_[POOL, POOL[:, 0] + POOL[:, 1]]
    selection = fewlabels.select(wide, 30, random_state=0)
    model = linear_fit(selection, LABELS[selection.rows])
    expected = least_squares(design(POOL[selection]), LABELS[selection], selection.weights)
    assert model.predict(wide) == pytest.approx(design(POOL) @ expected)
    assert [term.name for term in model.coefficients if not term.separable] == ["x0", "x1", "x4"]


def test_ridge_acts_on_the_standardised_columns():
    selection = fewlabels.select(POOL, 30, random_state=0)
    model = fewlabels.fit(selection, LABELS[selection], model=fewlabels.WeightedRegressor(0.5))
    standard = (POOL - POOL.mean(axis=0)) / POOL.std(axis=0)
    ridge = Ridge(0.5 * selection.weights.sum())
    ridge.fit(standard[selection], LABELS[selection], selection.weights)
    assert model.predict(POOL) == pytest.approx(ridge.predict(standard))


@pytest.mark.parametrize("wrap", [np.array, list, pd.Series, pl.Series, lambda y: y[:, None]])
def test_failed_measurements_are_left_out(wrap):
    selection = fewlabels.select(POOL, 30, random_state=0)
    labels = np.where(np.arange(30) < 4, np.nan, LABELS[selection])
    model = linear_fit(selection, wrap(labels))
    weights = model._posterior.training.weights
    expected = least_squares(design(POOL[selection.rows[4:]]), labels[4:], weights)
    # The survivors carry all of the pool's leverage, which is its rank.
    leverage = np.sum(orthonormal_basis(POOL) ** 2, axis=1)
    assert weights @ leverage[selection.rows[4:]] == pytest.approx(POOL.shape[1] + 1)
    assert model.n_labels == 26
    assert model.predict(POOL) == pytest.approx(design(POOL) @ expected)


@pytest.mark.parametrize("model", ["linear", "gp"])
def test_scaling_the_weights_changes_neither_fit_nor_intervals(model):
    selection = fewlabels.select(POOL, 30, random_state=0)
    plain, scaled = (
        fewlabels.fit(
            replace(selection, weights=selection.weights * scale), LABELS[selection], model=model
        )
        for scale in (1, 1e6)
    )
    np.testing.assert_allclose(scaled.predict_interval(POOL), plain.predict_interval(POOL))
    assert scaled.rmse.upper == pytest.approx(plain.rmse.upper)
    assert scaled.coefficients[1].upper == pytest.approx(plain.coefficients[1].upper)


def test_columns_are_matched_by_name_and_unused_ones_are_not_needed():
    table, _, _, model = lab_model()
    expected = model.predict(table)
    forms = [
        table[table.columns[::-1]],
        table.drop(columns="sample").assign(unrelated=np.inf),
        table.rename(columns=str.upper),
        pl.DataFrame(table.to_dict("list")),
        table.to_numpy(),
    ]
    for form in forms:
        assert model.predict(form) == pytest.approx(expected)
    assert model.predict(table[:1]) == pytest.approx(expected[:1])
    assert model.predict(table[:0]).shape == (0,)


def test_a_frame_with_numbered_columns_is_matched_by_those_numbers():
    frame = pd.DataFrame(POOL)
    selection = fewlabels.select(frame, 30, random_state=0)
    model = linear_fit(selection, LABELS[selection])
    assert model.predict(frame[[3, 1, 0, 2]]) == pytest.approx(model.predict(POOL))


def test_an_unseen_category_gets_the_pools_average_with_a_warning():
    table, _, _, model = lab_model()
    row = table[:1]
    shares = table.solvent.value_counts(normalize=True)
    expected = sum(
        share * model.predict(row.assign(solvent=name)) for name, share in shares.items()
    )
    with pytest.warns(UserWarning, match="'solvent' has 'acetone'"):
        assert model.predict(row.assign(solvent="acetone")) == pytest.approx(expected)
    assert model.far_rows(row.assign(solvent="acetone")).tolist() == [0]


def test_numbered_categories_match_plain_numbers():
    lots = np.arange(60) % 3
    selection = fewlabels.select(pd.DataFrame({"lot": pd.Categorical(lots)}), 9, random_state=0)
    model = linear_fit(selection, np.array([5, -1, 8])[lots[selection]])
    for lot in [0, 1, 2], [0.0, 1.0, 2.0], ["0", "1", "2"]:
        assert model.predict(pd.DataFrame({"lot": lot})) == pytest.approx([5, -1, 8])


def test_a_blank_is_estimated_from_correlated_columns():
    selection = fewlabels.select(POOL, 30, random_state=0)
    model = linear_fit(selection, LABELS[selection])
    estimated = POOL.copy()
    estimated[:, 0] = design(POOL[:, 1:]) @ least_squares(design(POOL[:, 1:]), POOL[:, 0])
    assert model.predict(np.c_[np.full(600, np.nan), POOL[:, 1:]]) == pytest.approx(
        model.predict(estimated)
    )


def test_blanks_are_estimated_even_where_no_row_is_complete():
    random = np.random.default_rng(0)
    common = random.normal(size=900)
    pool = common[:, None] + 0.1 * random.normal(size=(900, 3))
    pool[np.arange(900), np.arange(900) % 3] = np.nan
    selection = fewlabels.select(pool, 60, random_state=0)
    model = linear_fit(selection, common[selection])
    # Each column all but gives the others, though filling with means would halve correlations.
    assert model.predict(np.where(np.eye(3), 2, np.nan)) == pytest.approx([2] * 3, abs=0.1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda table: table.rename(columns={"temp": "tmp"}),
            "no column 'temp'.*Did you mean 'tmp'",
        ),
        (
            lambda table: table.assign(mass="heavy"),
            "position 0, column 'mass': 'heavy' is not a number",
        ),
        (lambda table: table.assign(mass=np.inf), "infinite"),
        (lambda table: np.ones((3, 2)), "2 columns, and the pool had 6"),
    ],
)
def test_a_table_that_cannot_be_predicted_is_named(change, message):
    table, _, _, model = lab_model()
    with pytest.raises(InputError, match=message):
        model.predict(change(table))


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (LABELS, {}, "Give 30"),
        ([np.nan] * 30, {}, "no labels"),
        ([1.0] * 29 + [np.inf], {}, "position 29"),
        ([1.0] * 29 + ["12 kg"], {}, "position 29: '12 kg' is not a number"),
        ([1.0] * 30, {"known_labels": [1.0]}, "known_labels"),
        ([1.0] * 30, {"model": "forest"}, "Give one of 'auto'"),
        ([f"{n} kg" for n in range(30)], {}, "position 0: '0 kg' is not a number"),
        (["a"] * 30, {}, "all 'a', and a fit needs two classes"),
        (["a", "b"] * 15, {"model": "network"}, "is for regression"),
        (["a", "b"] * 15, {"task": "regression"}, "'a' is not a number"),
        ([1.0] * 30, {"task": "ranking"}, "no task 'ranking'"),
        ([1.0] * 30, {"model": Ridge}, "such as Ridge"),
    ],
)
def test_bad_labels_are_named(labels, options, message):
    with pytest.raises(InputError, match=message):
        fewlabels.fit(fewlabels.select(POOL, 30), labels, **options)


def hundreds_with_one_million(seed):
    random = np.random.default_rng(seed)
    true = np.c_[random.uniform(100, 900, 500), random.normal(size=500)]
    typed = true.copy()
    typed[123, 0] = 1e6
    return true, typed, random.normal(size=500)


@pytest.mark.parametrize("seed", range(5))
def test_a_typo_is_flagged_and_the_fit_stays_sane(seed):
    true, typed, noise = hundreds_with_one_million(seed)
    labels = true @ [0.1, 3] + noise
    selection = fewlabels.select(typed, 30, random_state=seed)
    assert "Possible typo at position 123, column 'x0': 1,000,000" in selection.notes[0]

    with pytest.warns(UserWarning, match="typo"):
        errors = fewlabels.fit(selection, labels[selection]).predict(typed) - labels

    # Taken at its word, the cell would flatten the slope and leave errors of 23.
    assert np.delete(errors, 123).std() < 1.6
    assert abs(errors[123]) < np.ptp(labels)


def test_typos_of_very_different_sizes_in_one_column_are_all_put_right():
    true, typed, noise = hundreds_with_one_million(0)
    typed[45, 0] = 1e9
    labels = true @ [0.1, 3] + noise
    selection = fewlabels.select(typed, 30, random_state=0)
    with pytest.warns(UserWarning, match="typo"):
        errors = linear_fit(selection, labels[selection]).predict(typed) - labels
    assert np.delete(errors, [45, 123]).std() < 3
    assert np.abs(errors[[45, 123]]).max() < np.ptp(labels)


def test_an_extreme_value_that_its_label_confirms_is_kept():
    _, typed, noise = hundreds_with_one_million(0)
    labels = typed @ [0.1, 3] + noise
    selection = fewlabels.select(typed, 30, random_state=0)
    assert np.abs(linear_fit(selection, labels[selection]).predict(typed) - labels).max() < 5
    model = fewlabels.fit(selection, labels[selection])
    assert model.predict(typed) == pytest.approx(labels, abs=5, rel=0.01)


def test_a_typo_does_not_spoil_the_blanks_of_its_column():
    true, typed, noise = hundreds_with_one_million(0)
    typed[:100:4, 0] = np.nan
    labels = true @ [0.1, 3] + noise
    selection = fewlabels.select(typed, 60, random_state=0)
    with pytest.warns(UserWarning, match="typo"):
        model = fewlabels.fit(selection, labels[selection])
    # The column's mean with the typo is 2,600, which would predict 260.
    assert model.predict([[np.nan, 0.0]]) == pytest.approx(50, abs=10)
    assert np.ptp(model.predict_interval([[np.nan, 0.0]])) < 150
