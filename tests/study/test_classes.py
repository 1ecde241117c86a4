import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fewlabels
from fewlabels import InputError, Study
from tests.helpers import fill_in, lab_table, positions_in, read_rows, write_rows

TABLE, LABELS = lab_table(400)
HIGH = np.median(LABELS) < LABELS


@pytest.fixture
def started(run):
    TABLE.to_csv("pool.csv", index=False)
    run("select pool.csv --target y --budget 50 --study s --id sample")


def fitted(run, options=""):
    outcome = run(f"fit s --json --model linear {options}")
    return json.loads(outcome.out)["targets"]["y"], outcome.err


def test_a_campaign_of_classes_from_sheet_to_report(run, started):
    names = np.where(HIGH, "<b>high", "=low")
    fill_in("s/batch-1.csv", names)
    outcome = run("more s --budget 30")
    assert "boundary" in outcome.err
    margins = [np.abs(LABELS[positions_in(f"s/batch-{n}.csv")] - np.median(LABELS)) for n in (1, 2)]
    assert np.median(margins[1]) < np.median(margins[0]) / 2

    fill_in("s/batch-2.csv", names)
    assert "get the wrong class" in run("fit s").out
    rows = pd.read_csv("s/predictions.csv")
    chances = ["probability_<b>high", "probability_=low"]
    assert list(rows) == ["pool_row", "sample", "prediction", *chances, "outside_labelled_range"]
    assert set(rows.prediction) == {"<b>high", "'=low"}
    assert np.mean((rows.prediction == "<b>high") == HIGH) > 0.93
    assert rows[chances].sum(axis=1).to_numpy() == pytest.approx(1)
    page = Path("s/report.html").read_text()
    assert "&lt;b&gt;high" in page
    assert "<b>high" not in page
    run("predict s pool.csv --out new.csv")
    assert read_rows("new.csv") == read_rows("s/predictions.csv")


@pytest.mark.parametrize(
    "names",
    [
        ("fail", "pass"),
        ("failed", "passed"),
        ("+", "-"),
        ("<=50K", ">50K"),
        ("Mild", "None"),
        ("AA", "Aa"),
        ("o", "x"),
        ("FALSE", "TRUE"),
    ],
    ids="/".join,
)
def test_classes_come_back_as_typed(run, started, names):
    fill_in("s/batch-1.csv", np.array(names)[HIGH * 1])
    summary, _ = fitted(run)
    assert (summary["classes"], summary["labels"]) == (list(names), 50)


def test_failures_blanks_and_capitals_are_not_classes(run, started):
    typed = {0: "failed", 1: "N/A", 2: "", 3: "Yes", 4: " NO ", 5: "no.", 6: "\uff4e\uff4f"}
    fill_in("s/batch-1.csv", np.where(HIGH, "yes", "no"), typed=typed)
    summary, notes = fitted(run)
    assert summary["classes"] == ["no", "yes"]
    assert (summary["labels"], summary["failed"], summary["pending"]) == (47, 2, 1)
    assert "'yes' and 'Yes' are read as one class" in notes
    assert "'failed' is read as a failed measurement" in notes


def test_a_misspelt_class_is_pointed_out(run, started):
    fill_in("s/batch-1.csv", np.where(HIGH, "toxic", "safe"), typed={0: "toxci"})
    assert "Only one label says 'toxci'" in fitted(run)[1]


def test_numbers_are_classes_only_when_the_task_says_so_and_then_stay_so(run, started):
    fill_in("s/batch-1.csv", HIGH * 1, typed={0: f"{HIGH[positions_in('s/batch-1.csv')[0]]:.1f}"})
    assert fitted(run)[0]["task"] == "regression"
    assert fitted(run, "--task classification")[0]["classes"] == [0, 1]
    assert "boundary" in run("more s --budget 5").err


@pytest.mark.parametrize(
    ("labels", "typed", "message"),
    [
        ([f"{label:.0f} kg" for label in LABELS], {}, "is not a number"),
        (LABELS, {3: "high"}, "row 5, column 'y': the label 'high' is not a number"),
        (["a"] * 400, {}, "all 'a', and a fit needs two classes"),
    ],
)
def test_labels_that_are_neither_are_refused(refused, started, labels, typed, message):
    fill_in("s/batch-1.csv", labels, typed=typed)
    assert message in refused("fit s")


def test_classes_have_no_rmse_to_plan_for(refused, started):
    fill_in("s/batch-1.csv", np.where(HIGH, "a", "b"))
    assert "has classes" in refused("fit s --wanted-rmse 1 --model linear")


def test_classes_in_the_pool_are_labels_in_hand_and_must_agree_with_the_sheet(run, refused):
    names = np.array(["low", "mid", "top"])[np.digitize(LABELS, np.quantile(LABELS, [0.3, 0.7]))]
    TABLE.assign(y=np.where(np.arange(400) < 40, names, "NA")).to_csv("pool.csv", index=False)
    assert "boundary" in run("select pool.csv --target y --budget 20 --study s").err
    rows = fill_in("s/batch-1.csv", names)
    assert fitted(run)[0]["labels"] == 60

    pool = read_rows("pool.csv")
    pool[int(rows[0]["pool_row"]) - 1]["y"] = "other"
    write_rows("pool.csv", pool)
    assert re.search(
        f"pool_row {rows[0]['pool_row']} has two .*'other' in pool.csv", refused("fit s")
    )


def test_a_number_and_a_class_share_one_study(run):
    TABLE.to_csv("pool.csv", index=False)
    run("select pool.csv --target y --target grade --budget 40 --study s")
    fill_in("s/batch-1.csv", LABELS)
    fill_in("s/batch-1.csv", np.where(HIGH, "a", "b"), target="grade")
    assert "boundary" not in run("more s --budget 5").err
    run("fit s --model linear")
    assert list(read_rows("s/predictions.csv")[0])[1:] == [
        *("prediction_y", "lower_y", "upper_y"),
        *("prediction_grade", "probability_a_grade", "probability_b_grade"),
        *("outside_labelled_range_y", "outside_labelled_range_grade"),
    ]


@pytest.mark.parametrize(
    ("labels", "task"),
    [(HIGH, None), (HIGH * 5, "classification"), (np.where(HIGH, "a", "b"), None)],
)
def test_told_classes_keep_their_type_and_match_plain_python(tmp_path, labels, task):
    study = Study.create(tmp_path, TABLE, "y", task=task, random_state=0)
    first = study.ask(30).rows
    study.tell(first, labels[first])
    expected = fewlabels.select(
        TABLE, 10, labeled=first, known_labels=labels[first], task=task, random_state=0
    )
    assert list(Study.open(tmp_path).ask(10)) == list(expected)
    predicted = study.fit("linear").predict(TABLE)
    assert predicted.dtype == labels.dtype
    assert np.mean(predicted == labels) > 0.8


def test_a_word_told_among_numbers_is_refused_and_not_stored(tmp_path):
    study = Study.create(tmp_path, TABLE, "y")
    study.tell([0, 1], [1.5, 2.5])
    with pytest.raises(InputError, match="'high' is not a number"):
        study.tell([2], ["high"])
    assert b"high" not in (tmp_path / "study.db").read_bytes()


def test_a_replay_of_classes_counts_mistakes(run):
    TABLE.assign(y=np.where(HIGH, "a", "b")).to_csv("table.csv", index=False)
    summary = json.loads(run("replay table.csv --target y --budget 60 --seeds 5 --json").out)
    assert [point["labels"] for point in summary["chosen"]] == [15, 30, 45, 60]
    assert summary["chosen"][-1]["error_rate"] < summary["random"][3]["error_rate"]
