"""Studies of the first release kept no copy of their rows, and must survive an update too."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fewlabels import InputError, Study
from tests.helpers import fill_in, labels_of
from tests.released.stored import FOLDER, own_features

pytestmark = pytest.mark.usefixtures("no_report", "stored")
FIXTURES = FOLDER.parent
RECORDED = json.loads((FOLDER / "recorded.json").read_text("utf-8"))["studies"]
RECORDED["assay"] = json.loads((FIXTURES / "study-1/recorded.json").read_text("utf-8"))["study"]


@pytest.fixture
def stored(run):
    shutil.copytree(FOLDER / "studies", ".", dirs_exist_ok=True)
    shutil.copytree(FIXTURES / "study-1/assay", "assay")
    shutil.copy(FIXTURES / "study-1/pool.csv", ".")


def record_of(name):
    return json.loads(Path(name, "study.json").read_text("utf-8"))


def overwritten(name, order):
    """Put the pool's rows in this order, in the same file."""
    path = Path(name, record_of(name)["pool"]["path"])
    if path.suffix == ".parquet":
        pl.read_parquet(path)[order].write_parquet(path)
    elif path.suffix == ".xlsx":
        pl.read_excel(path, engine="openpyxl")[order].write_excel(path, worksheet="runs")
    else:
        lines, top = path.read_bytes().splitlines(keepends=True), 2 if name == "semicolons" else 1
        path.write_bytes(b"".join(lines[:top] + [lines[top + row] for row in order]))
    return path


@pytest.mark.parametrize("name", [*RECORDED, "unasked"])
def test_a_stored_study_migrates_when_it_is_first_changed(name):
    study, text = Study.open(name, features=own_features(name)), record_of(name)
    recorded = RECORDED.get(name, {"labelled": [], "pending": [], "failed": []})
    for counts in study.status.targets.values():
        assert (counts.labels, counts.pending, counts.failed) == tuple(
            len(recorded[key]) for key in ("labelled", "pending", "failed")
        )
    assert (record_of(name), text["format"]) == (text, 1)

    study.tell([0], {target: [None] for target in study.targets})
    assert record_of(name)["format"] == 2
    assert record_of(name)["pool"]["fingerprint"]["rough"]
    assert study.pending.tolist() == [row for row in recorded["pending"] if row]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", RECORDED)
def test_a_stored_study_follows_a_pool_that_was_overwritten(name):
    recorded, own = RECORDED[name], {"features": own_features(name)}
    study = Study.open(name, **own)
    before = {target: labels_of(name, target, **own) for target in study.targets}
    sheets = {path: path.read_bytes() for path in Path(name).glob("batch-*")}
    if name == "basis":
        # Its model cannot say which row was told unasked, so the study must have seen the pool.
        study.fit("linear")
    gone, n_rows = recorded["labelled"][5], record_of(name)["pool"]["fingerprint"]["n_rows"]
    order = [row for row in np.random.default_rng(0).permutation(n_rows).tolist() if row != gone]

    changes = study.update(overwritten(name, order))
    assert (changes.removed, changes.reordered, changes.labels_kept) == (1, True, 1)
    assert not changes.corrections
    for target, labels in before.items():
        now = labels_of(name, target, **own)
        assert {[*order, gone][row]: label for row, label in now.items()} == labels
    assert sorted(order[row] for row in study.pending) == recorded["pending"]
    assert {path: path.read_bytes() for path in sheets} == sheets
    assert not {order[row] for row in study.ask(3)} & {*before[study.targets[0]]}


def test_labels_that_only_the_old_pool_had_are_found_in_the_model():
    before = labels_of("semicolons", "exact")
    lines = Path("european.csv").read_bytes().splitlines()
    bare = [line.rpartition(b";")[0] for line in lines[1:]]
    Path("european.csv").write_bytes(b"\n".join([lines[0], bare[0], *bare[:0:-1]]))
    assert Study.open("semicolons").update("european.csv").labels_carried == 3
    assert {119 - row: v for row, v in labels_of("semicolons", "exact").items()} == before


def test_a_told_row_of_which_nothing_is_known_is_never_guessed_unasked(run, refused):
    Path("curved/model.npz").unlink()
    before, told = labels_of("curved", "exact"), max(map(int, record_of("curved")["told"]["exact"]))
    overwritten("curved", range(1, 120))
    assert f"ambiguous for pool_row {told + 1}," in refused("update curved plain.csv")
    run("update curved plain.csv --guess")
    assert labels_of("curved", "exact")[told - 1] == before[told]


@pytest.fixture
def sevenths():
    """A study with just what the first release stored, whose pool has 17 digits."""
    table = pl.DataFrame(np.random.default_rng(0).normal(20, 5, (90, 2)) / 7, ["temp", "mass"])
    table.write_csv("pool.csv")
    study = Study.create("s", "pool.csv", "y", random_state=0)
    asked = study.ask(10).rows
    fill_in("s/batch-1.csv", range(90))
    study.tell([told := min({*range(90)} - {*asked})], [told])
    record = record_of("s")
    del record["pool"]["fingerprint"]["rough"]
    Path("s/study.json").write_text(json.dumps(record))
    for path in Path("s").glob(".known-*"):
        path.unlink()
    return table.to_pandas(), {row: row for row in [*asked, told]}


def test_its_pool_saved_with_15_digits_is_the_same_pool(sevenths):
    table, labels = sevenths
    table.to_csv("pool.csv", index=False, float_format="%.15g")
    assert labels_of("s") == labels
    for changed in table[::-1], table.assign(temp=table.temp.mask(table.index == 50, 3)):
        changed.to_csv("pool.csv", index=False, float_format="%.15g")
        with pytest.raises(InputError, match="has changed"):
            labels_of("s")


def test_its_pool_may_lose_digits_and_gain_rows_at_once(sevenths):
    table, labels = sevenths
    table.loc[90] = [1.0, 2.0]
    table.to_csv("pool.csv", index=False, float_format="%.15g")
    changes = Study.open("s").update("pool.csv")
    assert (changes.added, changes.removed, changes.corrected) == (1, 0, 0)
    assert labels_of("s") == labels
