"""Limits, replicates, scales and bounds, as sheets and commands meet them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fewlabels
from tests.helpers import fill_in, read_rows, write_rows

pytestmark = pytest.mark.usefixtures("blank_plots")

POOL = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (300, 2)), columns=["a", "b"])
NOISE = np.random.default_rng(1).normal(size=300)
LABELS = (12 + 5 * POOL.a + 2 * POOL.b**2 + NOISE / 2).round(2).to_numpy()
SHEET = Path("s/batch-1.csv")


@pytest.fixture(autouse=True)
def study(run):
    POOL.to_csv("pool.csv", index=False)
    run("select pool.csv --target y --budget 40 --study s")


def summary(run, options=""):
    return json.loads(run(f"fit s --json {options}").out)["targets"]["y"]


@pytest.mark.parametrize("spelling", ["<10", "< 10,0", "≤10"])
def test_limits_in_a_sheet_give_the_model_that_python_gets(run, spelling):
    rows = [
        int(row["pool_row"]) - 1
        for row in fill_in(SHEET, [spelling if y < 10 else y for y in LABELS])
    ]
    assert f"{np.sum(LABELS[rows] < 10)} given as limits" in run("fit s").out
    selection = fewlabels.select(POOL, 40, random_state=0)
    direct = fewlabels.fit(selection, ["<10" if y < 10 else y for y in LABELS[selection]])
    assert pd.read_csv("s/predictions.csv").prediction.tolist() == pytest.approx(
        direct.predict(POOL), abs=1e-3
    )
    assert direct.predict(POOL).min() < 8.5
    run("more s --budget 5")


def test_not_detected_names_its_cell(refused):
    fill_in(SHEET, LABELS, typed={3: "ND"})
    assert "row 5, column 'y': 'ND' does not say how small" in refused("fit s")


def test_a_row_on_several_lines_has_replicates(run):
    rows = fill_in(SHEET, LABELS)
    write_rows(SHEET, rows + [row | {"y": row["y"] + 0.5} for row in rows[:8]])
    found = summary(run)
    assert (found["labels"], found["measurement_noise"]) == (48, pytest.approx(0.5 / 2**0.5))
    assert "48 labels of 40 rows" in run("fit s").out
    assert "Repeated measurements of one row scatter by 0.354" in Path("s/report.html").read_text()


def test_two_copies_of_a_sheet_that_disagree_are_no_replicates(refused):
    rows = fill_in(SHEET, LABELS)
    pd.DataFrame([rows[0] | {"y": "<3"}, *rows[1:]]).to_excel("s/batch-1.xlsx", index=False)
    assert f"has two labels for 'y': {rows[0]['y']} in batch-1.csv and <3 in" in refused("fit s")


def test_told_limits_and_replicates_last():
    study = fewlabels.Study.open("s")
    rows = study.pending
    study.tell(rows[:1], ["<15.5"])
    study.tell(rows[1:], LABELS[rows[1:]])
    study.tell([5, 5, 6], [11.0, 12.0, (11.0, 13.0, 12.0)])
    model = fewlabels.Study.open("s").fit("linear")
    assert (model.task, model.n_labels) == ("regression", len({*rows} - {5, 6}) + 5)
    assert model.measurement_noise == pytest.approx((2.5 / 3) ** 0.5)


def test_the_floor_is_said_and_bounds_are_remembered(run, refused):
    fill_in(SHEET, LABELS)
    assert "No label is negative, so no prediction is" in run("fit s").out
    assert summary(run, "--bounds none none")["bounds"] == [None, None]
    assert summary(run, "--bounds -5 20 --scale linear")["bounds"] == [-5, 20]
    assert "No prediction is below -5 or above 20." in run("fit s").out
    assert pd.read_csv("s/predictions.csv").upper.max() <= 20
    assert "is outside the bounds" in refused("fit s --bounds 0 10")
    assert "Give a number, or none" in refused("fit s --bounds 0 ten")


def test_a_remembered_scale_steers_the_next_batch(run, refused):
    """On a log scale errors grow with the label, so the large ones are worth more."""
    labels, heights = np.exp(POOL.a.to_numpy() + NOISE / 10), {}
    fill_in(SHEET, labels)
    for scale in "linear", "log":
        shutil.copytree("s", scale)
        run(f"fit {scale} --scale {scale} --bounds 0 9")
        run(f"more {scale} --budget 30")
        rows = [int(row["pool_row"]) - 1 for row in read_rows(Path(scale, "batch-2.csv"))]
        heights[scale] = POOL.a[rows].mean()
    assert heights["log"] > heights["linear"] + 0.1

    fill_in(Path("log/batch-2.csv"), labels + 9)
    assert "is outside the bounds" in refused("more log --budget 5")


def test_remembered_bounds_do_not_stand_in_the_way_of_classes(run, refused):
    fill_in(SHEET, (LABELS > 12) * 1)
    run("fit s --bounds 0 1 --model linear")
    assert summary(run, "--task classification")["classes"] == [0, 1]
    assert "no scale and no bounds" in refused("fit s --bounds 0 1")


def test_labels_over_orders_of_magnitude_are_told_as_factors(run):
    labels = 10 ** (3 * POOL.a + NOISE / 4).to_numpy()
    fill_in(SHEET, labels)
    found, text = summary(run), run("fit s").out
    ratios = np.abs(np.log(pd.read_csv("s/predictions.csv").prediction / labels))
    assert found["scale"] == "log"
    assert np.log(found["factor"]) == pytest.approx(ratios.median(), rel=0.35)
    assert "works on the labels' logarithms" in text
    assert "and predictions to within \N{MULTIPLICATION SIGN}" in text


def test_labels_that_are_all_zero_say_how_common_another_value_could_be(run):
    fill_in(SHEET, np.zeros(300))
    text = run("fit s").out
    # Forty zeros have a chance of 5% if 7.2% of the rows are something else.
    assert "do not vary yet" in text
    assert "Up to 7.2% of the rows" in text
    assert "Better columns" not in text


def test_more_labels_are_not_advised_for_pure_noise(run):
    fill_in(SHEET, NOISE)
    assert summary(run)["advice"].startswith("Probably not.")


def test_rows_outside_the_labelled_range_are_marked(run):
    fill_in(SHEET, LABELS)
    run("fit s")
    pd.DataFrame({"a": [0, 1.2, 0], "b": [0, 0, -3]}).to_csv("new.csv", index=False)
    run("predict s new.csv --out out.csv")
    marks = [row["outside_labelled_range"] for row in read_rows("out.csv")]
    assert marks == ["0", "1", "1"]
