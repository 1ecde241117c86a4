"""Ordinary jobs on which an answer is easily given with false confidence."""

import json

import numpy as np
import polars as pl
import pytest

import fewlabels
from tests.helpers import fill_in


def fitted(pool, labels, budget, seed=0, **options):
    chosen = fewlabels.select(pool, budget, random_state=seed, **options)
    return fewlabels.fit(chosen, labels[chosen.rows])


def inside(model, rows, labels):
    lower, upper = model.predict_interval(rows)
    return (lower <= labels) & (labels <= upper)


def test_a_column_that_hardly_varied_gives_no_wild_prediction_and_a_wide_interval():
    random = np.random.default_rng(0)
    pool = random.normal(size=(1000, 4))
    pool[:, 3] = pool[:, 2] + 1e-4 * random.normal(size=1000)
    labels = np.tanh(pool[:, 0]) + 0.1 * random.normal(size=1000)
    model, rows = fitted(pool, labels, 80), [[0, 0, 0, 0], [0, 0, 3, -3], [40, 0, 0, 0]]

    assert np.abs(model.predict(rows[:2])).max() < 1
    near, _, far = np.diff(model.predict_interval(rows), axis=0)[0]
    assert far > 5 * near


@pytest.mark.parametrize("a", [15, 30])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_the_interval_of_a_power_law_holds_it_beyond_the_labels(a, noise):
    random = np.random.default_rng(0)
    pool = random.uniform(1, 10, (1000, 2))
    model = fitted(pool, pool[:, 0] ** 2 * pool[:, 1] * random.lognormal(0, noise, 1000), 60)
    assert inside(model, [[a, 10]], a**2 * 10)


def test_no_floor_is_assumed_where_the_trend_points_through_it():
    random = np.random.default_rng(0)
    pool = random.normal(size=(3000, 2))
    labels = 12 + pool @ [4, 2] + random.normal(size=3000)
    is_negative = labels < 0
    model = fitted(pool, labels, 60, exclude=np.flatnonzero(is_negative), method="uniform")

    assert model.bounds == (None, None)
    assert inside(model, pool[is_negative], labels[is_negative]).mean() > 0.7
    assert fitted(pool, np.exp(labels / 5), 60).bounds == (0, None)


@pytest.mark.usefixtures("blank_plots")
def test_a_refund_counts_in_the_error_and_is_flagged_until_it_is_confirmed(run, refused):
    random = np.random.default_rng(0)
    pool = random.uniform(1, 5, (600, 2))
    amounts = 100 * pool[:, 0] * random.lognormal(0, 0.05, 600)
    pl.DataFrame(pool, ["a", "b"]).write_csv("pool.csv")
    run("select pool.csv --target y --budget 50 --study s --seed 0")
    row = pl.read_csv("s/batch-1.csv")["pool_row"][7]
    labels = np.where(np.arange(600) == row - 1, -amounts, amounts)
    fill_in("s/batch-1.csv", labels)

    def fit(options=""):
        return json.loads(run(f"fit s --json {options}").out)["targets"]["y"]

    found = fit()
    assert found["suspect_pool_rows"] == [row]
    assert sum(f"pool_row {row}" in note for note in found["notes"]) == 1
    assert found["rmse"]["value"] > amounts[row - 1] / np.sqrt(50)
    assert np.median(np.abs(fewlabels.load("s/model.npz").predict(pool) / amounts - 1)) < 0.05

    assert "no number to confirm" in refused(f"fit s --confirm {row + 1}")
    assert "from 1 to 600" in refused("fit s --confirm 0")
    for again in fit(f"--confirm {row}"), fit():
        assert (again["suspect_pool_rows"], again["rmse"]) == ([], found["rmse"])
    pl.read_csv("s/batch-1.csv").with_columns(
        y=pl.when(pl.col("pool_row") == row).then(-1e4).otherwise("y")
    ).write_csv("s/batch-1.csv")
    assert fit()["suspect_pool_rows"] == [row]


def ledger(seed, size, share):
    random = np.random.default_rng(seed)
    book = random.lognormal(6, 1.3, size).round(2)
    return book, (book * (random.random(size) < share) * random.beta(0.6, 0.8, size)).round(2)


@pytest.mark.parametrize("n_found", [0, 1])
def test_an_audit_that_finds_little_allows_for_what_it_missed(n_found):
    book, errors = ledger(0, 600, 0.03)
    chosen = fewlabels.select(book[:, None], 50, goal="mean", random_state=0)
    errors[chosen.rows] = 0.5 * (np.arange(50) < n_found)
    total = fewlabels.fit(chosen, (book - errors)[chosen]).total()
    assert total.lower < (book - errors).sum() < total.upper
    assert total.margin < 0.2 * book.sum()


def test_the_upper_end_holds_where_errors_grow_with_a_skewed_column():
    held = []
    for seed in range(40):
        book, errors = ledger(seed, 5000, 0.05)
        model = fitted(book[:, None], errors, 120, seed, goal="mean")
        held.append(errors.sum() <= model.total().upper)
        assert not len(model.suspect_rows)
    # At a true 95%, fewer than 36 of 40 happens once in 20 times.
    assert sum(held) >= 36


@pytest.mark.parametrize("model", ["auto", "gp", "linear"])
def test_equal_labels_leave_the_error_unknown(model):
    pool = np.random.default_rng(0).normal(size=(200, 2))
    with pytest.warns(UserWarning, match="All the labels are the same"):
        found = fewlabels.fit(fewlabels.select(pool, 20, random_state=0), [7] * 20, model=model)
    assert found.predict(pool) == pytest.approx(7)
    assert np.isnan(found.rmse.value)
    assert np.isinf(found.predict_interval(pool)[1]).all()


@pytest.mark.parametrize("n_wrong", [1, 10])
def test_labels_of_0_and_1_give_shares_within_0_and_1(n_wrong):
    pool = np.random.default_rng(0).normal(size=(2000, 2))
    chosen = fewlabels.select(pool, 60, random_state=0)
    model = fewlabels.fit(chosen, (np.arange(60) >= n_wrong) * 1.0)
    mean, ends = model.mean(), np.r_[model.predict(9 * pool), *model.predict_interval(9 * pool)]

    assert 0.7 < mean.lower < 1 - n_wrong / 60 < mean.upper <= 1
    assert model.predict(pool).mean() == pytest.approx(1 - n_wrong / 60, abs=0.04)
    assert 0 <= ends.min() <= ends.max() <= 1
    assert not len(model.suspect_rows)


def test_labels_that_saturate_are_learnt_as_such():
    random = np.random.default_rng(0)
    pool = random.normal(size=(1000, 3))
    truth = np.clip(60 + 60 * pool[:, 0] + 40 * pool[:, 1] + 3 * random.normal(size=1000), 0, 100)
    model = fitted(pool, truth, 60)
    assert model.bounds == (0, 100)
    assert np.std(model.predict(pool) - truth) < 6


@pytest.mark.usefixtures("blank_plots")
def test_advice_follows_from_its_figure(run):
    pool = np.random.default_rng(0).random((400, 2))
    curve = np.sin(3 * pool[:, 0]) + pool[:, 1] ** 2

    def advice(name, labels, rows, **options):
        fewlabels.Study.create(name, pool, "y", **options).tell(rows, labels[rows])
        return json.loads(run(f"fit {name} --json").out)["targets"]["y"]["advice"]

    assert advice("exact", curve, np.arange(40)).startswith("Only if you need a smaller error.")
    found = advice(
        "early", curve, np.r_[np.argsort(-curve)[:8], np.argsort(-curve)[20::20]], goal="max"
    )
    assert found.startswith("Too early to stop.")
    full = np.minimum(70 * curve, 100)
    assert advice("full", full, np.arange(40), goal="max").startswith("No. The record is at the")


def test_a_search_takes_a_huge_stand_in_for_a_failure():
    pool = np.random.default_rng(0).random((1000, 2))
    loss, known = ((pool - 0.6) ** 2).sum(axis=1), np.arange(30)
    batches = []
    for invalid in 1e10, "failed":
        labels = [invalid if pool[row, 0] > 0.75 else loss[row] for row in known]
        options = {"labeled": known, "known_labels": labels, "goal": "min", "random_state": 0}
        batches.append(fewlabels.select(pool, 10, **options))
    assert batches[0].rows.tolist() == batches[1].rows.tolist()
    assert any("The value 1e+10 lies far beyond" in note for note in batches[0].notes)


@pytest.mark.usefixtures("blank_plots")
def test_among_codes_na_is_a_class(run):
    pool = np.random.default_rng(0).random((200, 2))
    pl.DataFrame(pool, ["a", "b"]).write_csv("pool.csv")
    run("select pool.csv --target y --budget 40 --study s --seed 0")
    fill_in("s/batch-1.csv", np.array(["EU", "NA", "APAC"])[(3 * pool[:, 0]).astype(int)])
    found = json.loads(run("fit s --json").out)["targets"]["y"]
    assert (found["classes"], found["failed"]) == (["APAC", "EU", "NA"], 0)
