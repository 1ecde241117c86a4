import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, load_digits

DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def test_the_demo_reports_what_its_studies_hold(run, monkeypatch, blank_plots):
    monkeypatch.setattr("fewlabels._cli.demo._SEEDS", 1)
    summary = json.loads(run("demo --json --study kept").out)
    chosen, random = summary["chosen"], summary["random"]

    said = pd.read_csv("kept/pictures/predictions.csv").prediction
    assert chosen["pictures"] == np.sum(said != np.array(DIGITS)[load_digits().target])
    assert chosen["pictures"] < random["pictures"]["44"]

    (total,) = json.loads(run("fit kept/total --json").out)["targets"].values()
    assert chosen["total"] == pytest.approx(abs(total["total"]["malignant"]["value"] - 212))

    truth = load_diabetes().target
    asked = pd.concat(map(pd.read_csv, Path("kept/best").glob("batch-*.csv"))).pool_row
    assert len(asked) == summary["budget"]
    assert chosen["best"] == 20 - np.sum(truth[asked - 1] >= np.sort(truth)[-20])
    said = pd.read_csv("kept/best/predictions.csv").prediction
    assert summary["run"]["rmse"] == pytest.approx(np.sqrt(np.mean((said - truth) ** 2)))
    assert len(list(Path("kept").glob("*/report.html"))) == 3


def test_the_demo_refuses_a_budget_past_its_tables_and_a_folder_in_use(refused):
    assert "Give one from 20 to 200" in refused("demo --budget 500 --study kept")
    Path("notes.txt").write_text("mine")
    assert "already exists" in refused("demo --study .")
