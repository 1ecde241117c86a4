"""Groups are labelled whole, and errors are stated for groups that have no label."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import fewlabels
from fewlabels import InputError
from fewlabels._goals.steering import GOALS
from fewlabels._models.ridge import ridge_at, ridge_path


def plates(seed=0, count=40, size=8, offset=1.0):
    """Each plate has a temperature, wells of various doses, and an offset that no column shows."""
    random = np.random.default_rng(seed)
    plate = random.permutation(np.repeat(np.arange(count), size))
    table = pd.DataFrame(
        {
            "plate": [f"P{number:02}" for number in plate],
            "temp": random.normal(size=count)[plate].round(3),
            "dose": random.normal(size=len(plate)).round(3),
        }
    )
    noise = offset * random.normal(size=count)[plate] + 0.2 * random.normal(size=len(plate))
    return table, (table.temp + table.dose + noise).round(3).to_numpy()


TABLE, LABELS = plates()


def whole_plates(rows, table=TABLE):
    names = set(table.plate.iloc[rows])
    assert sorted(rows) == np.flatnonzero(table.plate.isin(names)).tolist()
    return names


@pytest.mark.parametrize(
    ("goal", "method"), [("predict", "uniform"), *((goal, "balanced") for goal in GOALS)]
)
def test_the_budget_counts_whole_groups(goal, method):
    options = {"groups": "plate", "goal": goal, "method": method, "random_state": 0}
    first = fewlabels.select(TABLE, 4, **options)
    second = fewlabels.select(TABLE, 3, labeled=first.rows, known_labels=LABELS[first], **options)
    assert len(whole_plates(first.rows)) == 4
    assert len(whole_plates(second.rows) - whole_plates(first.rows)) == 3
    assert first.columns["plate"] == "left out: it names the groups"
    if goal in ("max", "min"):
        sign = 1 if goal == "max" else -1
        assert sign * TABLE.temp.iloc[second.rows].mean() > 0.8


def test_groups_may_be_given_beside_an_array_and_be_partly_closed():
    pool, first = TABLE[["temp", "dose"]].to_numpy(), np.flatnonzero(TABLE.plate == "P00")
    selection = fewlabels.select(
        pool, 40, groups=TABLE.plate, labeled=first[:2], exclude=first[2:3]
    )
    assert selection.rows.tolist() == np.delete(np.arange(320), first[:3]).tolist()


def test_a_group_column_of_amounts_stays_a_feature_and_one_that_counts_does_not():
    counted = TABLE.assign(plate=TABLE.plate.str[1:].astype(int))
    assert "left out" in fewlabels.select(counted, 3, groups="plate").columns["plate"]
    assert "used" in fewlabels.select(TABLE, 3, groups="temp").columns["temp"]


@pytest.mark.parametrize("is_shared", [True, False])
def test_money_buys_groups_until_no_other_fits(is_shared):
    prices = 10.0 + TABLE.plate.str[1:].astype(int) if is_shared else 1 + TABLE.dose.abs()
    by_plate = prices.groupby(TABLE.plate).agg("first" if is_shared else "sum")
    selection = fewlabels.select(TABLE, groups="plate", costs=prices, max_cost=100, random_state=0)
    bought = by_plate.index.isin(whole_plates(selection.rows))
    assert 0 <= 100 - by_plate[bought].sum() < by_plate[~bought].min()
    assert any(("share a price" if is_shared else "the sum") in note for note in selection.notes)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"budget": 41}, "counts groups, and there are 40"),
        ({"epsilon": 1}, "With groups, give a budget"),
        ({"budget": 3, "method": "bss"}, "'balanced' or 'uniform'"),
        ({"budget": 3, "replicates": True}, "cannot be combined"),
        ({"budget": 3, "groups": "plat"}, "Did you mean 'plate'"),
        ({"budget": 3, "groups": [1, 2]}, "each of the pool's 320 rows"),
        ({"budget": 3, "groups": [None, *TABLE.plate[1:]]}, "blank for position 0"),
        ({"max_cost": 3, "costs": [5] * 320}, "the cheapest costs 5"),
    ],
)
def test_what_cannot_go_with_groups_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        fewlabels.select(TABLE, **{"groups": "plate"} | options)


def test_chosen_groups_fit_a_line_better_than_random_ones():
    errors = np.zeros(2)
    for seed in range(12):
        table, _ = plates(seed, size=4)
        for at, method in enumerate(["balanced", "uniform"]):
            rows = fewlabels.select(table, 4, groups="plate", method=method, random_state=seed).rows
            design = np.c_[np.ones(len(rows)), table[["temp"]].iloc[rows]]
            pool = np.c_[np.ones(len(table)), table.temp]
            errors[at] += np.trace(np.linalg.solve(design.T @ design, pool.T @ pool))
    assert errors[0] < 0.8 * errors[1]


@pytest.mark.parametrize("width", [2, 9])
def test_the_formula_for_a_held_out_group_agrees_with_refitting(width):
    random = np.random.default_rng(0)
    design, labels = random.normal(size=(30, width)), random.normal(size=30)
    groups, weights = random.permutation(np.arange(30) % 7), random.uniform(1, 2, 30)
    expected = cross_val_predict(
        Ridge(0.7),
        design,
        labels,
        groups=groups,
        cv=LeaveOneGroupOut(),
        params={"sample_weight": weights},
    )
    path = ridge_path(design, labels, weights, np.array([0.7]), groups=groups)[2]
    assert path[:, 0] == pytest.approx(expected)
    assert ridge_at(design, labels, weights, 0.7, groups=groups)[2][:, 0] == pytest.approx(expected)


def test_a_linear_fit_is_judged_by_whole_groups_also_once_stored(tmp_path):
    selection = fewlabels.select(TABLE, 8, groups="plate", random_state=0)
    fewlabels.save(fewlabels.fit(selection, LABELS[selection], model="linear"), tmp_path / "m")
    model, rows = fewlabels.load(tmp_path / "m"), TABLE.iloc[selection.rows]
    columns, split = rows[["temp", "dose"]], {"groups": rows.plate, "cv": LeaveOneGroupOut()}
    expected = cross_val_predict(LinearRegression(), columns, LABELS[selection], **split)
    assert model._posterior.held_out[:, 0] == pytest.approx(expected)
    # The interval of a slope is the jackknife's, with a plate left out at a time.
    kept = (rows.plate != plate for plate in rows.plate.unique())
    slopes = [LinearRegression().fit(columns[k], LABELS[selection][k]).coef_[0] for k in kept]
    _, temp, _ = (each.upper - each.lower for each in model.coefficients)
    assert temp == pytest.approx(2 * 2.365 * np.std(slopes) * np.sqrt(7), rel=0.05)


def test_intervals_hold_for_new_groups_and_would_not_if_rows_were_held_out_singly():
    covered = []
    for seed in range(6):
        table, labels = plates(seed)
        grouped = fewlabels.select(table, 10, groups="plate", random_state=seed)
        others, columns = np.delete(np.arange(320), grouped.rows), table[["temp", "dose"]]
        single = fewlabels.select(columns, 80, exclude=others, method="uniform")
        for selection in grouped, single:
            model = fewlabels.fit(selection, labels[selection], model="trees")
            lower, upper = model.predict_interval(table.iloc[others])
            covered.append(np.mean((lower <= labels[others]) & (labels[others] <= upper)))
    ours, naive = np.reshape(covered, (-1, 2)).mean(axis=0)
    assert naive < 0.75
    assert 0.82 < ours < 0.98


def test_classes_that_go_by_group_are_not_taken_for_learnt():
    table, _ = plates(size=10)
    classes = np.random.default_rng(0).choice(["a", "b"], 40)[table.plate.str[1:].astype(int)]
    selection = fewlabels.select(table, 12, groups="plate", random_state=0)
    error = fewlabels.fit(selection, classes[selection]).error_rate
    assert error.lower < 0.5 < error.upper


def test_one_group_cannot_speak_for_others():
    selection = fewlabels.select(TABLE, 1, groups="plate", random_state=0)
    with pytest.warns(UserWarning, match="one group|say nothing"):
        model = fewlabels.fit(selection, LABELS[selection])
    assert any("All the labels come from one group" in note for note in model.notes)


def test_a_lost_plate_is_one_failure_and_many_show_a_region():
    table, labels = plates(count=80)
    for fails, is_pattern in (table.temp == table.temp.max(), False), (table.temp > 0.5, True):
        tried = table.plate.isin([*table.plate.unique()[:30], table.plate[table.temp.idxmax()]])
        known = np.where(fails, "failed", labels.astype(object))[tried]
        selection = fewlabels.select(
            table,
            8,
            groups="plate",
            labeled=np.flatnonzero(tried),
            known_labels=known,
            random_state=0,
        )
        assert any("'temp' is above" in note for note in selection.notes) == is_pattern
        assert fails[selection.rows].mean() < 0.15


def test_a_means_interval_allows_for_the_groups():
    held = []
    for seed in range(30):
        table, labels = plates(seed, size=4)
        selection = fewlabels.select(table, 8, groups="plate", goal="mean", random_state=seed)
        mean = fewlabels.fit(selection, labels[selection], model="linear").mean()
        held.append(mean.lower <= labels.mean() <= mean.upper)
    # At 90%, fewer than 23 of 30 happens once in 100.
    assert sum(held) >= 23


def test_a_new_group_is_not_far_just_for_being_new():
    table, labels = plates()
    table = table.assign(**{f"x{n}": np.cos(7 * n * table.temp) for n in range(1, 6)})
    selection = fewlabels.select(table, 15, groups="plate", random_state=0)
    assert len(fewlabels.fit(selection, labels[selection], model="trees").far_rows(table)) < 16
