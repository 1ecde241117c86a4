"""Files stored by the first release. These tests may gain migrations, and must never be relaxed."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fewlabels
from tests.helpers import read_rows

STORED = Path(__file__).parents[1] / "fixtures" / "study-1"
RECORDED = json.loads((STORED / "recorded.json").read_text("utf-8"))
TRUTH = pl.read_parquet(STORED / "truth.parquet")


def check_predicts_as_recorded(model, recorded):
    table = TRUTH[: len(recorded)]
    if model.task == "classification":
        found = model.predict_proba(table)
    else:
        found = np.c_[model.predict(table), *model.predict_interval(table)]
    assert found == pytest.approx(np.array(recorded), rel=1e-5, abs=1e-8)


@pytest.fixture
def copied(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    return tmp_path / "assay"


@pytest.mark.parametrize("name", sorted(RECORDED.keys() - {"study"}))
def test_a_stored_model_predicts_what_it_did(name):
    check_predicts_as_recorded(fewlabels.load(STORED / "models" / f"{name}.npz"), RECORDED[name])


def test_the_studys_models_predict_what_they_did():
    models = fewlabels.load(STORED / "assay" / "model.npz")
    for target, recorded in RECORDED["study"]["models"].items():
        check_predicts_as_recorded(models[target], recorded)


def test_the_study_keeps_every_label_and_goes_on(copied):
    recorded, study = RECORDED["study"], fewlabels.Study.open(copied)
    assert study.pending.tolist() == recorded["pending"]

    study.tell(recorded["pending"], TRUTH[recorded["pending"]].select("yield", "grade"))
    models = study.fit("linear")
    assert {model.n_labels for model in models.values()} == {len(recorded["labelled"]) + 2}
    misses = models["yield"].predict(TRUTH) - TRUTH["yield"].to_numpy()
    assert np.std(misses) < TRUTH["yield"].std()

    batch = study.ask(5)
    assert sorted(batch.labeled) == sorted(recorded["labelled"] + recorded["pending"])
    assert not set(batch.rows) & {*batch.labeled, *recorded["failed"]}
    assert (copied / "batch-1.csv").read_bytes() == (STORED / "assay/batch-1.csv").read_bytes()


def test_the_command_predicts_from_the_stored_study(copied, run):
    run("predict assay pool.csv --out predicted.csv")
    recorded = RECORDED["study"]["models"]["yield"]
    rows = read_rows("predicted.csv", ";")[: len(recorded)]
    assert [row["sample"] for row in rows] == TRUTH["sample"][: len(recorded)].to_list()
    assert [float(row["prediction_yield"]) for row in rows] == pytest.approx(
        [prediction for prediction, _, _ in recorded], rel=1e-4
    )


def test_the_command_says_what_to_do_with_a_bare_model(copied, refused):
    assert "learn --load" in refused("predict models/auto.npz pool.csv --out predicted.csv")
