import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fewlabels
from fewlabels import InputError, Study
from tests.helpers import fill_in, lab_table, positions_in, read_rows

pytestmark = pytest.mark.usefixtures("blank_plots")
TABLE, LABELS = lab_table(300)
SELECT = "select pool.csv --target y --id sample --study s --budget"


@pytest.fixture(autouse=True)
def pool(run):
    TABLE.to_csv("pool.csv", index=False)


def test_the_command_the_study_and_the_functions_agree(run):
    selection = fewlabels.select(TABLE, 40, random_state=3)
    expected = fewlabels.fit(selection, LABELS[selection.rows]).predict(TABLE)

    run(SELECT, 40, "--seed", 3)
    fill_in("s/batch-1.csv", LABELS)
    run("fit s")
    study = Study.create("t", TABLE, "y", id="sample", random_state=3)
    rows = study.ask(40).rows
    study.tell(rows, LABELS[rows])

    assert positions_in("s/batch-1.csv") == rows.tolist() == selection.rows.tolist()
    assert pd.read_csv("s/predictions.csv").prediction.tolist() == pytest.approx(expected)
    assert study.fit().predict(TABLE) == pytest.approx(expected)
    assert fewlabels.load("s/model.npz").predict(TABLE) == pytest.approx(expected)


def test_failed_and_pending_rows_are_never_asked_for_again(run):
    run(SELECT, 60)
    typed = dict(enumerate(["failed", "FAILED", "NA", "n/a", "x", *[""] * 25]))
    fill_in("s/batch-1.csv", LABELS, typed=typed)

    assert "30 labelled, 25 still empty, 5 failed" in run("more s --budget 100").out
    run("more s --budget 140")

    asked = [row for number in (1, 2, 3) for row in positions_in(f"s/batch-{number}.csv")]
    assert sorted(asked) == list(range(300))
    assert "y: 30 labels, 265 still empty, 5 failed." in run("fit s").out
    assert "No row is left" in run("more s --budget 1", status=2).err


def test_a_fit_over_batches_uses_the_weights_for_the_new_total():
    study = Study.create("s", TABLE, "y", random_state=0)
    first, second = study.ask(20), study.ask(30)
    assert study.pending.tolist() == sorted([*first, *second])
    for batch in second, first:
        study.tell(batch.rows, LABELS[batch.rows])

    expected = fewlabels.fit(second, LABELS[second.rows], known_labels=LABELS[second.labeled])
    assert second.labeled_weights.sum() == pytest.approx(20 / 50, abs=0.1)
    assert study.fit().predict(TABLE) == pytest.approx(expected.predict(TABLE))
    assert len(study.pending) == 0


def test_a_half_filled_sheet_is_reweighted_for_the_rows_that_have_labels():
    x = np.linspace(0, 1, 400)
    study = Study.create("s", x[:, None], "y", random_state=0)
    rows = study.ask(80).rows
    # Only one in eight of the upper half is done. Old weights would favour the lower half.
    done = np.r_[rows[:40], rows[40::8]]
    study.tell(done, x[done] ** 2)
    best = np.polyval(np.polyfit(x, x**2, 1), x)
    assert np.abs(study.fit("linear").predict(x[:, None]) - best).max() < 0.04


def test_labels_in_the_pool_are_used_and_never_a_feature(run):
    known = np.where(np.arange(300) < 25, LABELS, np.nan).astype(object)
    known[25], known[26] = "failed", "NA"
    TABLE.assign(y=known).to_csv("pool.csv", index=False)

    summary = json.loads(run(SELECT, 274, "--json").out)

    assert summary["pool_rows"] == list(range(27, 301))
    assert summary["diagnostics"]["rank"] == 7
    assert "y: 25 labels, 274 still empty, 1 failed" in run("fit s").out


def test_a_label_in_the_pool_is_not_taken_for_thousands_unasked(run, refused):
    TABLE.assign(y=["10.683", "10.5", "8,605", *[""] * 297]).to_csv("pool.csv", index=False)
    assert "row 4, column 'y': '8,605' could be" in refused(SELECT, 30)
    assert "3 labelled" in run(SELECT, 30, "--decimal", ".").out


def test_labels_typed_into_the_pool_later_count_too(run, refused):
    run(SELECT, 30)
    TABLE.assign(y=LABELS).to_csv("pool.csv", index=False)
    assert "y: 300 labels" in run("fit s").out
    fill_in("s/batch-1.csv", LABELS + 1)
    assert "in pool.csv and" in refused("fit s")


def test_two_targets_share_a_batch_and_get_their_own_results(run):
    other = (TABLE.mass / 100).to_numpy() + np.random.default_rng(7).normal(0, 0.1, 300)
    TABLE.assign(z=np.where(np.arange(300) % 2, other, np.nan)).to_csv("pool.csv", index=False)
    run(SELECT, 50, "--target", "z")
    assert all(
        bool(row["z"]) == (int(row["pool_row"]) % 2 == 0) for row in read_rows("s/batch-1.csv")
    )
    fill_in("s/batch-1.csv", LABELS)

    targets = json.loads(run("fit s --json --wanted-rmse z=0.01").out)["targets"]
    run("predict s pool.csv --out p.csv")

    predicted = pd.read_csv("p.csv")
    pd.testing.assert_frame_equal(predicted, pd.read_csv("s/predictions.csv"))
    assert list(predicted)[2:-2] == [
        f"{part}_{t}" for t in "yz" for part in ("prediction", "lower", "upper")
    ]
    assert (targets["y"]["labels"], targets["z"]["labels"]) == (50, 150)
    assert "out of reach" in targets["z"]["advice"]
    for name, labels in ("y", LABELS), ("z", other):
        truth = np.sqrt(np.mean((predicted[f"prediction_{name}"] - labels) ** 2))
        assert targets[name]["rmse"]["value"] == pytest.approx(truth, rel=0.3)


@pytest.mark.parametrize(
    "wrap", [dict, pd.DataFrame, lambda labels: np.c_[labels["y"], labels["z"]]]
)
def test_several_targets_are_told_by_name_or_column(wrap):
    study = Study.create("s", TABLE, ["y", "z"], random_state=0)
    rows = study.ask(30).rows
    study.tell(rows, wrap({"y": LABELS[rows], "z": np.r_[np.nan, -LABELS[rows[1:]]]}))
    models = study.fit("linear")
    assert (models["y"].n_labels, models["z"].n_labels) == (30, 29)
    assert models["z"].predict(TABLE) == pytest.approx(-models["y"].predict(TABLE), rel=0.03)
    with pytest.raises(InputError, match="do not match the targets"):
        study.tell(rows, LABELS[rows])


def test_a_target_without_labels_does_not_hold_up_the_other(run):
    run(SELECT, 30, "--target", "z")
    fill_in("s/batch-1.csv", LABELS)
    assert "'z' has no labels so far" in run("fit s").err
    run("predict s pool.csv --out p.csv")
    assert list(read_rows("p.csv")[0])[2:] == [
        "prediction_y",
        "lower_y",
        "upper_y",
        "outside_labelled_range_y",
    ]
    with pytest.warns(UserWarning, match="'z' has no labels"):
        assert list(Study.open("s").fit()) == ["y"]


def test_telling_again_corrects_or_withdraws_a_label():
    study = Study.create("s", "pool.csv", "y", random_state=0)
    rows = study.ask(30).rows
    study.tell(rows, np.zeros(30))
    study.tell(rows, LABELS[rows])
    with pytest.warns(UserWarning, match=f"and before: {LABELS[rows[0]]}"):
        study.tell(rows[:3], [np.nan] * 3)
    model = study.fit()
    assert model.n_labels == 27
    assert np.std(model.predict(TABLE) - LABELS) < 1.5


def test_a_label_that_contradicts_a_sheet_is_not_stored():
    study = Study.create("s", "pool.csv", "y")
    rows = study.ask(30).rows
    fill_in("s/batch-1.csv", LABELS)
    with pytest.raises(InputError, match=r"in batch-1\.csv and 0 in the entry from .*Python"):
        study.tell(rows[:1], [0])
    assert study.fit().n_labels == 30


def test_a_new_process_asks_for_the_same_next_batch():
    study = Study.create("s", TABLE, "y")
    rows = study.ask(30).rows
    study.tell(rows, np.r_[np.nan, LABELS[rows[1:]]])
    shutil.copytree("s", "copy")
    subprocess.run(
        [sys.executable, "-m", "fewlabels", "more", "copy", "--budget", "20"], check=True
    )
    assert study.ask(20).rows.tolist() == positions_in("copy/batch-2.csv")


def test_money_is_a_hard_cap_in_every_batch_and_prices_may_change(run, refused):
    prices = np.random.default_rng(0).uniform(1, 10, 300).round(2)
    TABLE.assign(price=prices).to_csv("pool.csv", index=False)
    summary = json.loads(
        run("select pool.csv --target y --cost price --max-cost 150 --study s --json").out
    )
    assert summary["diagnostics"]["rank"] == 7
    assert 130 < prices[positions_in("s/batch-1.csv")].sum() == pytest.approx(summary["cost"])
    assert summary["cost"] <= 150

    TABLE.assign(price=2 * prices).to_csv("pool.csv", index=False)
    run("more s --max-cost 100")
    assert 70 < 2 * prices[positions_in("s/batch-2.csv")].sum() <= 100
    assert "too little" in refused("more s --max-cost 1")


@pytest.mark.parametrize(("price", "problem"), [(np.nan, "blank"), (-1, "negative")])
def test_a_bad_price_names_its_row(refused, price, problem):
    TABLE.assign(price=np.where(np.arange(300) == 5, price, 1)).to_csv("pool.csv", index=False)
    message = refused("select pool.csv --target y --cost price --max-cost 50 --study s")
    assert f"pool.csv, row 7, column 'price': the price is {problem}" in message


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table[1:], "it has 299 rows, and had 300"),
        (lambda table: table[::-1], "its rows are in another order"),
        (lambda table: table.drop(columns="mass"), "the column 'mass' is gone"),
        (
            lambda table: table.assign(temp=table.temp.mask(table.index == 99, 0)),
            "'temp' differ, first in row 101",
        ),
        (lambda table: table.assign(sample=table["sample"].str.lower()), "'sample' differ"),
        (lambda table: table.assign(temp="warm"), "no longer reads"),
    ],
)
def test_a_changed_pool_is_refused_with_what_changed(run, refused, change, message):
    run(SELECT, 30)
    fill_in("s/batch-1.csv", LABELS)
    study = Study.open("s")
    assert len(study.pending) == 0
    change(TABLE).to_csv("pool.csv", index=False)
    assert message in refused("fit s")
    assert message in refused("more s --budget 5")
    with pytest.raises(InputError, match="has changed"):
        study.fit()


def test_a_pool_saved_again_in_another_form_is_still_the_same(run):
    run(SELECT, 30)
    fill_in("s/batch-1.csv", LABELS)
    TABLE[TABLE.columns[::-1]].assign(remark="new").to_csv(
        "pool.csv", index=False, sep=";", decimal=","
    )
    assert "y: 30 labels" in run("fit s").out


def test_a_study_moves_with_or_without_its_pool(run, refused):
    run(SELECT, 30)
    Path("far").mkdir()
    shutil.move("s", "far/s")
    run("more far/s --budget 5")
    shutil.move("pool.csv", "far/pool.csv")
    run("more far/s --budget 5")
    Path("far/pool.csv").unlink()
    assert "pool is no longer at" in refused("more far/s --budget 5")
