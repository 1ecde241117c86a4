import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import fewlabels
from fewlabels import Basis, InputError, Study
from tests.helpers import fill_in, read_rows

RANDOM = np.random.default_rng(0)
POOL = pd.DataFrame(RANDOM.uniform(-2, 2, (300, 2)), columns=["a", "b"]).round(3)
CURVED = (POOL.a * POOL.b + POOL.a**2 + 0.05 * RANDOM.normal(size=300)).to_numpy()


def error_of(path, labels):
    return np.sqrt(np.mean((pd.read_csv(path).prediction - labels) ** 2)) / labels.std()


@pytest.mark.parametrize(
    "options",
    [
        ("polynomial:2", "linear"),
        ("polynomial:2:as-is --method bss", "online"),
        ("kernel", "linear"),
        ("taylor:quadratic:no-bias", "network"),
        ("taylor:relu", "gp"),
        ("linear", "trees"),
    ],
    ids=" ".join,
)
def test_each_family_and_model_serves_a_whole_campaign(run, options):
    features, model = options
    POOL.to_csv("pool.csv", index=False)
    run(f"select pool.csv --target y --budget 50 --study s --features {features}")
    run("more s --budget 30")
    for number in 1, 2:
        fill_in(f"s/batch-{number}.csv", CURVED)
    run(f"fit s --model {model}")
    # A straight line explains none of these labels.
    assert error_of("s/predictions.csv", CURVED) < (0.4 if model == "trees" else 0.2)
    assert f"Features {features.split()[0]}" in Path("s/report.html").read_text()
    run("predict s pool.csv --out new.csv")
    assert read_rows("new.csv") == read_rows("s/predictions.csv")


def test_the_default_says_what_it_chose_and_shows_no_other_models_coefficients(run):
    POOL.to_csv("pool.csv", index=False)
    run("select pool.csv --target y --budget 50 --study s")
    fill_in("s/batch-1.csv", CURVED)
    shown = run("fit s").out
    assert "Gaussian process" in shown
    assert "Coefficients" not in shown
    assert "labelling every row" not in shown
    assert "Gaussian process" in Path("s/report.html").read_text()
    assert error_of("s/predictions.csv", CURVED) < 0.1


def test_the_taylor_remainder_is_reported(run):
    POOL.to_csv("pool.csv", index=False)
    shown = run("select pool.csv --target y --budget 40 --study s --features taylor:tanh").out
    # Ten terms, and tanh(1) - (1 - 1/3) = 0.095.
    assert "degree 3: it misses the activation by at most 0.095" in shown


def test_a_table_wider_than_the_budget_is_regularised_and_says_so(run):
    hidden = RANDOM.normal(size=(200, 3))
    spectra = hidden @ RANDOM.normal(size=(3, 80)) + 0.05 * RANDOM.normal(size=(200, 80))
    pd.DataFrame(spectra).add_prefix("nm").to_csv("pool.csv", index=False)
    assert "regularised" in run("select pool.csv --target y --budget 25 --study s").err
    fill_in("s/batch-1.csv", hidden[:, 0])
    summary = json.loads(run("fit s --json --model linear").out)["targets"]["y"]
    assert (summary["model"], summary["coefficients"]) == ({"ridge": 1.0}, [])
    assert error_of("s/predictions.csv", hidden[:, 0]) < 0.05

    pd.DataFrame(spectra).assign(y=hidden[:, 0]).to_csv("table.csv", index=False)
    replayed = json.loads(run("replay table.csv --target y --budget 25 --seeds 5 --json").out)
    assert replayed["chosen"][-1]["rmse"] < 0.05


def terms(rows):
    return np.c_[rows["a"] * rows["b"], rows["a"] ** 2]


def test_a_study_on_ones_own_basis_needs_it_again(run, refused):
    study = Study.create("s", POOL, "y", features=Basis(terms), random_state=0)
    rows = study.ask(20).rows
    study.tell(rows, CURVED[rows])
    model = Study.open("s", features=Basis(terms)).fit("linear")
    assert [term.value for term in model.coefficients] == pytest.approx([0, 1, 1], abs=0.05)
    assert error_of("s/predictions.csv", CURVED) < 0.05
    loaded = fewlabels.load("s/model.npz", features=Basis(terms))
    assert loaded.predict(POOL) == pytest.approx(pd.read_csv("s/predictions.csv").prediction)
    with pytest.raises(InputError, match=r"features=Basis\(\.\.\.\)"):
        Study.open("s")
    assert "From Python" in refused("fit s")
    assert "From Python" in refused("predict s s/batch-1.csv --out new.csv")


@pytest.mark.parametrize("form", ["array", "file"])
def test_ones_own_basis_gets_numbers_in_the_form_that_the_pool_had(tmp_path, form):
    POOL.to_csv(tmp_path / "pool.csv", index=False)
    pool, function = (
        (POOL.to_numpy(), lambda X: X[:, :1] * X)
        if form == "array"
        else (tmp_path / "pool.csv", terms)
    )
    study = Study.create(tmp_path / "s", pool, "y", features=Basis(function), random_state=0)
    assert list(study.ask(9)) == list(
        fewlabels.select(POOL, 9, features=Basis(terms), random_state=0)
    )


def test_a_foreign_estimator_leaves_no_stale_model_behind(tmp_path):
    study = Study.create(tmp_path, POOL, "y", features="polynomial", random_state=0)
    rows = study.ask(30).rows
    study.tell(rows, CURVED[rows])
    study.fit("linear")
    with pytest.warns(UserWarning, match="cannot be stored"):
        study.fit(Ridge())
    assert not (tmp_path / "model.npz").exists()
    assert error_of(tmp_path / "predictions.csv", CURVED) < 0.1
