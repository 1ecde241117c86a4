import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fewlabels import Study
from tests.helpers import fill_in, lab_table, read_rows

TABLE, LABELS = lab_table(700)
NOISY = LABELS + np.random.default_rng(1).normal(0, 4, 700)
KINDS = np.where(np.quantile(NOISY, 0.75) < NOISY, "<b>=bad", "good")
BAD = KINDS == "<b>=bad"


@pytest.fixture
def started(run):
    TABLE.to_csv("pool.csv", index=False)
    run("select pool.csv --target y --budget 160 --study s --id sample")
    fill_in("s/batch-1.csv", KINDS)


def fitted(run, options=""):
    return json.loads(run(f"fit s --json --model linear {options}").out)["targets"]


def test_a_threshold_is_applied_remembered_and_removed(run, started, blank_plots):
    plain = fitted(run)["y"]
    before = pd.read_csv("s/predictions.csv")
    assert "threshold" not in plain
    assert np.sum(plain["confusion"]) == 160
    assert sum(cell["value"] for row in plain["pool_confusion"] for cell in row) == pytest.approx(
        700, abs=3
    )

    found = fitted(run, "--recall 0.95")["y"]
    rows, threshold = pd.read_csv("s/predictions.csv"), found["threshold"]
    flagged = rows.prediction == "<b>=bad"
    assert (threshold["class"], threshold["recall_wanted"]) == ("<b>=bad", 0.95)
    assert flagged.equals(rows["probability_<b>=bad"] >= threshold["value"])
    assert rows.drop(columns="prediction").equals(before.drop(columns="prediction"))
    assert flagged[BAD].mean() >= 0.95 > plain["recall"]["<b>=bad"]["value"]
    assert (
        found["recall"]["<b>=bad"]["lower"]
        <= flagged[BAD].mean()
        <= found["recall"]["<b>=bad"]["upper"]
    )
    assert "a recall of 95%" in run("predict s pool.csv --out new.csv").err
    assert read_rows("new.csv") == read_rows("s/predictions.csv")
    assert list(Study.open("s").fit("linear").predict(TABLE)) == list(rows.prediction)

    assert "threshold" not in fitted(run, "--recall 0")["y"]
    assert pd.read_csv("s/predictions.csv").equals(before)


def test_the_report_and_the_terminal_show_the_threshold_and_its_check(run, started):
    run("more s --check --budget 60")
    fill_in("s/batch-2.csv", KINDS)
    shown = run("fit s --model linear --precision 0.85 --class <B>=BAD").out
    page = Path("s/report.html").read_text()
    for text in "Which threshold gives a precision of 85%", "at the threshold", "pass the check?":
        assert text in shown
        assert text in page
    assert "What each threshold gives for &#39;&lt;b&gt;=bad" in page
    assert "<b>=bad" not in page
    assert "the check finds only" not in page
    fill_in("s/batch-2.csv", ["good"] * 700)
    assert "but the check finds only 0.0%" in run("fit s --model linear").err


def test_too_few_labels_are_said_so_and_the_demand_waits(run, started, blank_plots):
    fill_in("s/batch-1.csv", KINDS, typed=dict.fromkeys(range(20, 160), ""))
    threshold = fitted(run, "--recall 0.9")["y"]["threshold"]
    assert threshold["value"] is None
    assert "too few to tell" in threshold["reason"]
    assert "No threshold could be set" in run("predict s pool.csv --out new.csv").err
    with pytest.warns(UserWarning, match="No threshold could be set"):
        Study.open("s").fit("linear")
    fill_in("s/batch-1.csv", KINDS)
    assert 0 < fitted(run)["y"]["threshold"]["value"] < 0.5


def test_a_demand_that_cannot_apply_leaves_the_study_as_it_was(refused, started):
    assert "just one" in refused("fit s --recall 0.9 --precision 0.9")
    assert "0.95 for 95%" in refused("fit s --recall 95")
    assert "either a recall or a precision" in refused("fit s --class good")
    assert "No label says 'fine'" in refused("fit s --model linear --recall 0.9 --class fine")
    fill_in("s/batch-1.csv", LABELS)
    assert "only numbers" in refused("fit s --model linear --recall 0.9")


def test_each_target_has_its_own_demand(run, refused, blank_plots):
    grades = np.digitize(NOISY, np.quantile(NOISY, np.linspace(0, 1, 7)[1:-1]))
    TABLE.to_csv("pool.csv", index=False)
    run(
        "select pool.csv --target y --target grade --budget 160 --study s --id sample",
        "--task=classification",
    )
    fill_in("s/batch-1.csv", KINDS)
    fill_in("s/batch-1.csv", grades, target="grade")
    assert "TARGET=CLASS" in refused("fit s --model linear --recall 0.8")
    assert "is for one class" in refused("fit s --model linear --recall 0.8 --class grade=")
    assert "commonest mistakes" in run("fit s --model linear --recall 0.8 --class grade=5").out
    found = fitted(run, "--precision 0.8 --class y=<b>=bad")
    assert [found[target]["threshold"]["class"] for target in ("y", "grade")] == ["<b>=bad", 5]
    assert np.mean(pd.read_csv("s/predictions.csv").prediction_grade[grades == 5] == 5) >= 0.8


def test_a_typo_is_queried_with_its_place_even_beside_a_single_class(run, started):
    fill_in("s/batch-1.csv", ["good"] * 700, typed={3: "godo"})
    assert "'godo' (batch-1.csv, ID 'S017')" in run("more s --budget 5").err


def test_rows_that_have_left_the_pool_are_not_counted(tmp_path, blank_plots):
    study = Study.create(tmp_path, TABLE, "y", id="sample", random_state=0)
    rows, held = study.ask(160).rows, study.ask(30, check=True).rows
    study.tell(np.append(rows, held), KINDS[np.append(rows, held)])
    kept = np.setdiff1d(np.arange(700), [*rows[:60], *held[:5]])
    with warnings.catch_warnings(action="ignore"):
        study.update(TABLE.iloc[kept])
        model = study.fit("linear", recall=0.9)
    said = model.predict(TABLE.iloc[kept])
    columns = [sum(row[name].value for row in model.confusion.values()) for name in model.classes_]
    assert columns == pytest.approx([np.sum(said == name) for name in model.classes_], abs=1)
    assert np.mean(said[BAD[kept]] == "<b>=bad") >= 0.9
    assert "On 25 random rows" in (tmp_path / "report.html").read_text()
