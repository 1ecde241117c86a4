"""Studies that start from existing labels, take new rows, and notice a change."""

import json
import os

import numpy as np
import polars as pl
import pytest

from fewlabels import InputError, Study
from fewlabels._cli.main import main
from fewlabels._models.kinds import Kind
from fewlabels._study.results import _fitted

OLD = "id;area;sold;owner;y\na;50,5;13/01/24;Ann;1,5\nb;60;14/01/24;Bo;<0,5\nc;70;01/02/24;Cy;\n"
NEW = "y,sold,ID,area,owner,agent\n2.125,2024-03-04,d,1.125,Di,Ed\nfailed,2024-03-05,e,90,Fay,Ed\n"


def houses(random, count, labelled, factor=1.0):
    area, age = random.uniform(40, 200, count), random.uniform(0, 80, count)
    price = factor * 3 * area * np.exp(-age / 200) * random.lognormal(0, 0.1, count)
    known = np.where(np.arange(count) < labelled, price, np.nan)
    return pl.DataFrame({"area": area, "age": age, "y": known}), price


def fitted(study, model="auto"):
    """Without the report, which takes longer than the fit."""
    state = study._session.look()
    models, answers, _ = _fitted(state, state.labels.targets, Kind.of(model))
    return models["y"], answers["y"].summary["new_rows"]


@pytest.fixture
def started(tmp_path):
    (pool := tmp_path / "pool.csv").write_text(OLD)
    options = f"--study {tmp_path / 's'} --target y --id id --ignore owner --budget 0"
    main(["select", str(pool), *options.split()])
    return tmp_path / "s"


def test_rows_in_another_dialect_are_appended_to_a_private_copy(started, capsys):
    (new := started.parent / "new.csv").write_text(NEW)
    new.chmod(0o600)
    assert Study.open(started).status.batches == 0
    main(["update", str(started), str(new), "--append"])
    assert "'agent', which the pool lacks" in capsys.readouterr().err
    assert (started.parent / "pool.csv").read_text() == OLD
    copy = pl.read_parquet(started / "pool-2.parquet")
    assert copy.columns == ["id", "area", "sold", "y"]
    assert copy["area"].to_list() == [50.5, 60, 70, 1.125, 90]
    assert copy["sold"].dt.month().to_list() == [1, 1, 2, 3, 3]
    labels = Study.open(started)._session.look().labels.targets["y"]
    assert list(map(labels.as_given, range(4))) == [[1.5], ["<0.5"], [], [2.125]]
    assert labels.failed.tolist() == [4]
    for path in filter(lambda each: each.is_file() and each.stat().st_size, started.rglob("*")):
        assert b"Fay" not in path.read_bytes()
        assert os.name == "nt" or not path.stat().st_mode & 0o077


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (",e,", ",b,", "new.csv, row 3: the pool already has the ID 'b'"),
        (",e,", ",d,", "new.csv: the ID 'd' is in both row 2 and row 3"),
        (",90,", ",big,", "new.csv, row 3, column 'area'"),
        ("failed", "2.x", "new.csv, row 3, column 'y'"),
        ("area", "size", "no column 'area'"),
    ],
)
def test_rows_that_cannot_be_appended_change_nothing(started, old, new, cause):
    (file := started.parent / "new.csv").write_text(NEW.replace(old, new))
    before = {path: path.read_bytes() for path in started.iterdir()}
    with pytest.raises(InputError, match=cause):
        Study.open(started).update(file, append=True)
    assert {path: path.read_bytes() for path in started.iterdir()} == before


def test_labels_stay_with_their_rows_among_twins(tmp_path):
    pool = np.array([[1.0, 2], [3, 4], [1, 2], [5, 7]])
    study = Study.create(tmp_path, pool, "y", budget=0)
    study.tell([2, 3], [10, 20])
    assert study.update(pool[[3, 0, 0]], append=True).added == 3
    assert study._session.look().labels.targets["y"].measured.tolist() == [2, 3]
    with pytest.raises(InputError, match="already has the rows"):
        study.update(pool[[3, 0, 0]], append=True)


def test_a_rise_in_prices_is_reported_everywhere(tmp_path, capsys):
    random = np.random.default_rng(0)
    old, same, new = (houses(random, 60, count, f)[0] for count, f in [(60, 1), (15, 1), (20, 1.4)])
    study = Study.create(tmp_path, old, "y", budget=0)
    study.update(same, append=True)
    study.update(new, append=True)
    # Sorted, and without some of the new rows, which must still count as new.
    study.update(pl.concat([old, same, new[5:]]).sort("age"))
    main(["fit", str(tmp_path), "--json"])
    printed = capsys.readouterr()
    found = json.loads(printed.out)["targets"]["y"]["new_rows"]
    assert (found["contradicted"], found["since_update"], found["labels"]) == (True, 2, 20)
    missed = np.sqrt(np.mean((new["y"].to_numpy()[:20] * (1 - 1 / 1.4)) ** 2))
    assert found["error_of_earlier_model"]["value"] == pytest.approx(missed, rel=0.2)
    assert "contradict the earlier labels" in printed.err
    report = (tmp_path / "report.html").read_text()
    assert "The new rows contradict it" in report
    assert "Errors by update" in report


def test_intervals_and_the_stated_error_hold_for_the_new_rows(tmp_path):
    covered, held = [], []
    for seed in range(6):
        random = np.random.default_rng(seed)
        study = Study.create(tmp_path / str(seed), houses(random, 60, 60)[0], "y")
        new, prices = houses(random, 420, 20, 1.4)
        study.update(new, append=True)
        model, found = fitted(study)
        assert found["contradicted"]
        lower, upper = model.predict_interval(new[20:])
        covered.append(np.mean((lower <= prices[20:]) & (prices[20:] <= upper)))
        error = np.sqrt(np.mean((model.predict(new[20:]) - prices[20:]) ** 2))
        held.append(model.rmse.lower <= error <= model.rmse.upper)
    # Twenty labels set each coverage to within about 0.07.
    assert 0.85 < np.mean(covered) < 0.97
    assert sum(held) >= 4


def test_alarms_are_rare_when_nothing_has_changed(tmp_path):
    alarms = 0
    for seed in range(15):
        random = np.random.default_rng(seed)
        study = Study.create(tmp_path / str(seed), houses(random, 60, 60)[0], "y")
        study.update(houses(random, 20, 20)[0], append=True)
        alarms += fitted(study, "linear")[1]["contradicted"]
    assert alarms <= 1


def test_classes_that_change_sides_are_noticed(tmp_path):
    x = np.random.default_rng(0).normal(size=(140, 2))
    classes = np.where((x[:, 0] > 0) == (np.arange(140) < 100), "yes", "no")
    rows = pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": classes})
    study = Study.create(tmp_path, rows[:100], "y")
    study.update(rows[100:], append=True)
    model, found = fitted(study, "linear")
    assert found["error_of_earlier_model"]["value"] > 0.8
    assert model.predict(pl.DataFrame({"a": [2.0], "b": [0.0]})) == ["no"]
