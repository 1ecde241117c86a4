"""Models and studies stored by each release. These tests must never be relaxed."""

import json
import shutil
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fewlabels
from fewlabels._study.pool.features import recall
from tests.released.stored import (
    FOLDER,
    LATER,
    RELEASES,
    TRUTH,
    facts,
    go_on,
    own_features,
    rows_of,
)

RECORDED = {each: json.loads((each / "recorded.json").read_text("utf-8")) for each in RELEASES}
MODELS, STUDIES = RECORDED[FOLDER]["models"], RECORDED[FOLDER]["studies"]


def check_same(found, recorded, place="facts"):
    """Numbers may differ by rounding and mappings may gain keys. A 1 is not a 1.0 or a True."""
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            check_same(found[key], value, f"{place}.{key}")
    elif isinstance(recorded, list):
        assert len(found) == len(recorded), place
        for index, value in enumerate(recorded):
            check_same(found[index], value, f"{place}[{index}]")
    elif isinstance(recorded, float):
        slack = 0.06 if ".roughly." in place else 1e-8
        assert found == pytest.approx(recorded, rel=1e-6, abs=slack, nan_ok=True), place
    else:
        assert (type(found), found) == (type(recorded), recorded), place


def of_every_release(kind, releases=RELEASES):
    cases = [(each, name) for each in releases for name in RECORDED[each][kind]]
    return pytest.mark.parametrize(("release", "name"), cases, ids=lambda each: Path(each).name)


def stored_model(name, release=FOLDER):
    return fewlabels.load(release / "models" / f"{name}.npz", features=own_features(name))


@pytest.fixture
def studies(tmp_path):
    return shutil.copytree(FOLDER / "studies", tmp_path / "studies")


@of_every_release("models")
def test_a_stored_model_says_what_it_did_and_can_be_stored_again(release, name, tmp_path):
    recorded, model = RECORDED[release]["models"][name], stored_model(name, release)
    rows = rows_of(LATER, recorded["rows"])
    check_same(facts(model, rows), recorded["facts"])

    fewlabels.save(model, tmp_path / "again.npz")
    again = fewlabels.load(tmp_path / "again.npz", features=own_features(name))
    check_same(facts(again, rows), recorded["facts"])


@pytest.mark.parametrize("name", [name for name in MODELS if "then" in MODELS[name]])
def test_a_stored_online_model_goes_on_as_the_unbroken_one_did(name):
    recorded = MODELS[name]
    rows, labels = rows_of(LATER, recorded["rows"]), LATER[recorded["target"]].to_numpy()
    check_same(go_on(stored_model(name), rows, labels), recorded["then"])


@pytest.mark.usefixtures("no_encoder")
@of_every_release("studies")
def test_a_studys_stored_model_says_what_it_did(release, name):
    recorded, folder = RECORDED[release]["studies"][name], release / "studies" / name
    recall(folder)
    model = fewlabels.load(folder / "model.npz", features=own_features(name))
    check_same(facts(model, rows_of(LATER, recorded["rows"])), recorded["facts"])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", STUDIES)
def test_a_stored_study_opens_whole_and_goes_on(name, studies):
    recorded, folder = STUDIES[name], studies / name
    sheets = {path: path.read_bytes() for path in folder.glob("batch-*")}
    study = fewlabels.Study.open(folder, features=own_features(name))
    assert list(study.targets) == recorded["targets"]
    assert study.pending.tolist() == recorded["pending"]

    study.tell(recorded["pending"], TRUTH[recorded["pending"]].select(study.targets))
    labelled = sorted(recorded["labelled"] + recorded["pending"])
    # Asking for all that is left shows exactly which rows the study holds to be closed.
    left = sorted(set(range(len(TRUTH))) - {*labelled, *recorded["failed"]})
    twin = shutil.copytree(folder, studies / "twin")
    assert (
        fewlabels.Study.open(twin, features=own_features(name)).ask(len(left)).rows.tolist() == left
    )

    batch = study.ask(4)
    assert sorted(batch.labeled) == labelled
    assert study.pending.tolist() == batch.rows.tolist()
    assert (folder / "batch-3").with_suffix(next(iter(sheets)).suffix).is_file()
    study.tell(batch.rows, TRUTH[batch.rows].select(study.targets))

    models = study.fit("linear")
    models = models if len(study.targets) > 1 else {study.targets[0]: models}
    assert list(models) == recorded["targets"]
    for target, model in models.items():
        assert model.n_labels == len(labelled) + 4
        predicted, truth = model.predict(rows_of(TRUTH, recorded["rows"])), TRUTH[target].to_numpy()
        if target == "exact":
            # This target is linear and free of noise, so one misread label would show.
            assert_allclose(predicted, truth, atol=1e-6)
        else:
            assert model.classes_.tolist() == sorted(set(truth.tolist()))
            assert np.mean(predicted == truth) > 0.75
    assert {path: path.read_bytes() for path in sheets} == sheets


def test_classes_typed_and_told_keep_their_counts(studies, run):
    summary = json.loads(run("fit studies/codes --model linear --json").out)["targets"]["code"]
    classes, counts = np.unique(
        TRUTH["code"].gather(STUDIES["codes"]["labelled"]), return_counts=True
    )
    assert summary["classes"] == classes.tolist()
    assert np.sum(summary["confusion"], axis=1).tolist() == counts.tolist()
    assert (summary["pending"], summary["failed"]) == (2, 2)


def test_a_stored_study_keeps_its_prices_and_its_method(studies, run):
    priced = json.loads(run("more studies/workbook --max-cost 9 --json").out)
    assert 0 < priced["cost"] == TRUTH["price"].to_numpy()[np.array(priced["pool_rows"]) - 1].sum()
    assert priced["cost"] <= 9
    assert json.loads(run("more studies/epsilon --budget 3 --json").out)["method"] == "bss"
    assert (
        json.loads(run("more studies/curved --budget 3 --json").out)["features"] == "polynomial:2"
    )


def test_a_stored_study_keeps_its_dialect(studies, run):
    run("more studies/semicolons --budget 3")
    dialect = {"separator": ";", "decimal_comma": True}
    sheet = pl.read_csv(studies / "semicolons" / "batch-3.csv", **dialect)
    assert sheet["temp"].to_list() == TRUTH["temp"].gather(sheet["pool_row"] - 1).to_list()
    assert sheet["sampling_weight"].dtype == pl.Float64


@pytest.mark.parametrize("column", ["temp", "mass", "solvent", "stirred", "made", "logged"])
def test_a_stored_study_notices_one_changed_cell_of_its_pool(column, studies):
    path = studies / "frame" / "pool.parquet"
    pool = pl.read_parquet(path)
    pool.write_parquet(path, compression="uncompressed")
    assert len(fewlabels.Study.open(path.parent).pending) == 2

    pool[50, column] = next(cell for cell in pool[column] if cell not in (None, pool[50, column]))
    pool.write_parquet(path)
    with pytest.raises(fewlabels.InputError, match=column):
        fewlabels.Study.open(path.parent).ask(3)


def test_a_stored_study_of_many_rows_finds_where_its_pool_changed(studies):
    path = studies / "unasked" / "pool.parquet"
    assert len(fewlabels.Study.open(path.parent).ask(8)) == 8
    pool = pl.read_parquet(path)
    pool[400, "temp"] = 0.0
    pool.write_parquet(path)
    # The stored digests are of 200 blocks, so each has two or three of the 480 rows.
    with pytest.raises(fewlabels.InputError, match=r"\b(399|40[0-3])\b"):
        fewlabels.Study.open(path.parent).ask(3)


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("31.12.29", datetime(2029, 12, 31)),
        ("13.01.30", datetime(1930, 1, 13)),
        ("2024-03-01T12:00+05:30", datetime(2024, 3, 1, 6, 30)),
        ("2024-03-01T12:00-03:30", datetime(2024, 3, 1, 15, 30)),
    ],
)
def test_short_years_and_time_zones_mean_what_they_did(text, moment):
    model = stored_model("linear")
    as_text, as_date = (
        model.predict(LATER[:1].with_columns(logged=pl.lit(each))) for each in (text, moment)
    )
    assert_allclose(as_text, as_date, rtol=1e-9)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("made", "logged"),
    [
        ("%Y-%m-%d", "%Y-%m-%dT%H:%M:%S"),
        ("%d.%m.%y", "%d/%m/%Y %I:%M %p"),
        ("%b %d, %Y", "%d %B %Y %H:%M UTC"),
    ],
)
def test_dates_in_a_file_are_the_numbers_that_a_stored_model_knows(made, logged, tmp_path):
    spelt = pl.col("made").dt.strftime(made), pl.col("logged").dt.strftime(logged)
    LATER.with_columns(spelt).write_csv(tmp_path / "later.csv")
    predicted = stored_model("linear").predict(fewlabels.scan(tmp_path / "later.csv", dates="dmy"))
    assert_allclose(predicted, MODELS["linear"]["facts"]["predict"], rtol=1e-6)
