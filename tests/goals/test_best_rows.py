"""The best rows of a fitted model, and what a study says of them."""

import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fewlabels
from fewlabels._goals.objectives import Criterion

X = np.random.default_rng(0).random((300, 2))
NOISE = np.random.default_rng(1).normal(size=(2, 300))
YIELD = (20 + 50 * X[:, 0] + 20 * X[:, 1] + 4 * NOISE[0]).round(2)
IMPURITY = (1 + 4 * X[:, 0] + 0.2 * NOISE[1]).round(2)


def fill(sheet, **labels):
    table = pl.read_csv(sheet)
    rows = table["pool_row"].to_numpy() - 1
    table.with_columns(**{name: pl.Series(own[rows]) for name, own in labels.items()}).write_csv(
        sheet
    )
    return rows


@pytest.mark.parametrize(("goal", "sign"), [("predict", 1), ("max", 1), ("min", -1)])
def test_best_ranks_labels_as_measured_and_other_rows_as_predicted(goal, sign, tmp_path):
    selection = fewlabels.select(X, 25, goal=goal, random_state=0)
    labels = YIELD[selection.rows].copy()
    labels[failed := np.argmax(sign * labels)] = np.nan
    model = fewlabels.fit(selection, labels, model="linear")
    values = model.predict(X)
    values[selection.rows] = labels
    expected = np.argsort(-sign * values)[:-1]
    fewlabels.save(model, tmp_path / "model.npz")
    for each in model, fewlabels.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert each.best(7).tolist() == expected[:7].tolist()
        assert each.best(10_000).tolist() == expected.tolist()
    assert selection.rows[failed] not in expected
    with pytest.raises(fewlabels.InputError, match="whole number from 1"):
        model.best(0)


def test_a_stored_model_knows_the_best_rows_of_a_large_file(tmp_path):
    x = np.random.default_rng(0).random((45_000, 2))
    pl.DataFrame(x).write_parquet(tmp_path / "pool.parquet", row_group_size=10_000)
    selection = fewlabels.select(fewlabels.scan(tmp_path / "pool.parquet"), 8, goal="min")
    model = fewlabels.fit(selection, (truth := x @ [2, -1])[selection.rows])
    fewlabels.save(model, tmp_path / "model.npz")
    stored = fewlabels.load(tmp_path / "model.npz")
    assert stored.best(200).tolist() == np.argsort(truth)[:200].tolist()
    assert model.best(6000).tolist() == np.argsort(truth)[:6000].tolist()
    with pytest.raises(fewlabels.InputError, match="at most the 5,000 best"):
        stored.best(6000)


def test_the_best_rows_of_a_class_are_those_found_and_then_the_likeliest():
    classes = np.where(X[:, 0] > 0.7, "hit", "miss")
    selection = fewlabels.select(X, 30, random_state=0)
    model = fewlabels.fit(selection, classes[selection.rows], model="linear")
    found = selection.rows[classes[selection.rows] == "hit"]
    chances = model.predict_proba(X)[:, 0]
    chances[selection.rows] = 0
    expected = [*found, *np.argsort(-chances)[:5]]
    assert model.best(len(found) + 5, find="Hit").tolist() == expected
    with pytest.raises(fewlabels.InputError, match="Give find= one of 'hit' and 'miss'"):
        model.best(3)


def test_a_limit_holds_the_record_only_from_the_good_side():
    selection = fewlabels.select(X, 12, goal="max", random_state=0)
    labels = [*YIELD[selection.rows[:10]], "<500", ">200"]
    best = fewlabels.fit(selection, labels).best(300)
    assert best[np.isin(best, selection.rows)][0] == selection.rows[11]
    assert selection.rows[10] not in best


def test_a_record_far_beyond_the_others_is_no_noise_to_a_search():
    rows = fewlabels.select(X, 40, random_state=0).rows
    labels = YIELD[rows] * np.where(np.arange(40) == 20, 3, 1)
    plain, searched = (
        fewlabels.fit(fewlabels.select(X, 40, goal=goal, random_state=0), labels)
        for goal in ("predict", "max")
    )
    assert searched.best(1).tolist() == [rows[20]]
    pulls = [each.predict(X[rows[[20]]])[0] - YIELD[rows[20]] for each in (plain, searched)]
    assert pulls[1] > pulls[0] + 4


@pytest.mark.parametrize("kind", ["linear", "auto", "trees"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_chance_is_the_tail_of_the_distribution_that_has_the_rows_intervals(sign, kind):
    selection = fewlabels.select(X, 60, random_state=0)
    model = fewlabels.fit(selection, YIELD[selection.rows], model=kind)
    posterior, table = model._posterior, model._pool(X).take(np.arange(3))
    rows = posterior.marginals(table, posterior.inputs(table))
    for level in 0.5, 0.8, 0.95:
        for row, end in enumerate(model.predict_interval(X[:3], level)[sign > 0]):
            chance = Criterion("", sign).chances_above(sign * end, posterior.target, rows)[row]
            assert chance == pytest.approx((1 - level) / 2, rel=0.15)


def test_a_study_lists_the_best_rows_that_meet_its_requirement(run):
    pl.DataFrame(X, ["a", "b"]).write_csv("pool.csv")
    run("select pool.csv --target yield --target impurity --study s --budget 20")
    rows = fill("s/batch-1.csv", **{"yield": YIELD, "impurity": IMPURITY})
    said = run("more s --budget 4 --goal max --optimize Yield --require", "impurity <= 3").out
    assert "stand for the pool" not in said
    assert "unknowns" not in said
    answer = json.loads(run("fit s --json").out)
    best, listed = answer["targets"]["yield"]["best"], pl.read_csv(answer["files"]["best"])

    allowed = rows[IMPURITY[rows] <= 3]
    allowed = allowed[np.argsort(-YIELD[allowed])]
    assert best["record"] == YIELD[allowed[0]] < YIELD[rows].max()
    assert [each["pool_row"] - 1 for each in best["measured"]] == allowed.tolist()
    hopefuls = np.array([each["pool_row"] - 1 for each in best["unmeasured"]])
    assert not np.isin(hopefuls, rows).any()
    assert np.mean((IMPURITY[hopefuls[:5]] <= 3) & (YIELD[hopefuls[:5]] > best["record"] - 5)) > 0.5
    assert (listed["pool_row"] - 1).to_list() == [*allowed, *hopefuls]
    assert_allclose(listed["a"], X[listed["pool_row"] - 1, 0])
    assert "pending" in listed["status"]
    assert IMPURITY[fewlabels.load("s/model.npz")["yield"].best(10)].max() < 3.5
    assert "Who could beat the record" in Path("s/report.html").read_text("utf-8")

    # The goal can change back, and the list then goes with it.
    assert "best" not in run("fit s --goal predict --model linear").out
    assert not Path("s/best.csv").exists()


@pytest.mark.usefixtures("blank_plots")
def test_the_advice_is_to_stop_once_the_record_is_out_of_reach(tmp_path, run):
    study = fewlabels.Study.create(tmp_path / "s", X, "y", goal="max", random_state=0)
    order = np.argsort(-YIELD)
    study.tell(order[100::5], YIELD[order[100::5]])
    assert "Should you label more? Yes." in run("fit s --model linear").out
    study.tell(order[:30], YIELD[order[:30]])
    assert "Should you label more? Probably not." in run("fit s --model linear").out
    assert "at the bound" in run(f"fit s --model linear --bounds 0 {YIELD.max()}").out


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ("--goal max", "Name it with --optimize"),
        ("--goal max --optimize a", "'a' is not a target"),
        ("--goal max --optimize grade", "Name it with --find"),
        ("--goal min --optimize grade --find good", "give the goal 'max'"),
        ("--goal max --optimize yield --find 7", "no class '7' to find"),
        ("--optimize yield", "Give the goal 'max' or 'min' too"),
        ("--goal max --optimize yield --require grade", "Write it like"),
        ("--goal max --optimize yield --require grade<2", "write = or !="),
        ("--goal max --optimize yield --require yield<2", "Bound another target"),
        ("--goal max --optimize grade --find good --require yield<2%", "plain number"),
        ("--goal max --optimize grade --find good --require yield<2 --require yield>3", "both"),
    ],
)
def test_a_search_that_cannot_apply_is_refused_and_changes_nothing(options, remedy, refused):
    study = fewlabels.Study.create("s", pl.DataFrame(X, ["a", "b"]), ["yield", "grade"])
    study.tell([0, 1, 2], {"yield": YIELD[:3], "grade": ["good", "poor", "good"]})
    assert remedy in refused(f"more s --budget 5 {options}")
    assert remedy in refused(f"fit s {options}")


def test_a_search_needs_the_default_method_and_a_class_to_find(tmp_path):
    with pytest.raises(fewlabels.InputError, match="needs the default method"):
        fewlabels.select(X, 5, goal="min", method="bss")
    with pytest.raises(fewlabels.InputError, match="needs the default method"):
        fewlabels.Study.create(tmp_path / "s", X, "y", goal="max", method="uniform")
    assert not (tmp_path / "s").exists()
    with pytest.raises(fewlabels.InputError, match="Name it with --find"):
        fewlabels.select(X, 5, goal="max", task="classification")
    with pytest.raises(fewlabels.InputError, match="Name it with --find"):
        fewlabels.fit(fewlabels.select(X, 4, goal="max"), ["a", "b", "a", "b"])


@pytest.mark.usefixtures("blank_plots")
def test_labels_too_few_for_an_error_give_a_record_and_no_chances(run):
    fewlabels.Study.create("s", X, "y", goal="max").tell([0, 1, 2], [1, 5, 3])
    said = run("fit s").out
    assert "The largest label is 5, at pool_row 2" in said
    assert "Should you label more? Yes." in said
