import json

import numpy as np
import polars as pl
import pytest

import fewlabels
from tests.helpers import fill_in

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=60)
pytestmark = pytest.mark.usefixtures("blank_plots")


def test_every_option_finds_a_name_by_the_rule_of_the_reader(run):
    """The options have a decomposed accent, another case, and other spaces."""
    pl.DataFrame({"x": X, "Région sud": ["a", "b"] * 30}).write_csv("pool.csv")
    targets = "--target", "Dry mass", "--target", "z"
    column, target = "re\u0301gion\xa0 SUD", "dry\xa0mass"
    run("select pool.csv --budget 20 --study s --text", column, "--by", column, *targets)
    for name in "Dry mass", "z":
        fill_in("s/batch-1.csv", X + RANDOM.normal(size=60), name)
    options = "--optimize", target, "--wanted-rmse", f"{target}=2"
    found = json.loads(run("fit s --model linear --goal max --json", *options).out)["targets"]
    assert (found["Dry mass"]["by"], found["Dry mass"]["wanted_rmse"]) == ("Région sud", 2)


def test_names_that_differ_only_in_case_are_told_apart_and_never_guessed(tmp_path):
    pool = pl.DataFrame({"x": X, "ph": ["a", "b"] * 30, "PH": ["c", "d", "e"] * 20})
    study = fewlabels.Study.create(tmp_path, pool, "y", ignore="PH", random_state=0)
    rows = study.ask(20).rows
    study.tell(rows, X[rows] + RANDOM.normal(size=20))
    model = study.fit("linear")
    assert (list(model.mean("ph")), list(model.mean("PH"))) == ([*"ab"], [*"cde"])
    with pytest.raises(fewlabels.InputError, match="'Ph'"):
        model.mean("Ph")


def test_the_users_own_figures_come_back_whole_and_in_thousands(run):
    pl.DataFrame({"x": X}).write_csv("pool.csv")
    run("select pool.csv --target y --budget 20 --study s")
    fill_in("s/batch-1.csv", 10**6 + 10**5 * RANDOM.normal(size=60))
    said = " ".join(run("fit s --model linear --wanted-rmse 50000 --bounds 0 2345678").out.split())
    assert "An error of 50,000 " in said
    assert "above 2,345,678." in said


def test_only_the_first_batch_on_free_text_says_that_the_fit_is_regularised(run):
    words = RANDOM.choice([a + b for a in ("ba", "ko", "mi", "tu") for b in "lmnrs"], (60, 8))
    pl.DataFrame({"text": [" ".join(row) for row in words]}).write_csv("pool.csv")
    assert "regularised" in run("select pool.csv --target y --budget 10 --study s").err
    assert "regularised" not in run("more s --budget 5").err


def test_a_summary_spells_a_boolean_class_in_one_way(run):
    study = fewlabels.Study.create("s", X[:, None], "y", random_state=0)
    for rows in study.ask(20).rows, study.ask(12, check=True).rows:
        study.tell(rows, X[rows] > 0)
    found = json.loads(run("fit s --model linear --json").out)["targets"]["y"]
    for by_class in found["mean"], found["total"], found["precision"], found["check"]["recall"]:
        assert list(by_class) == ["False", "True"]
