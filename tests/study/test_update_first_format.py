"""Studies of the first release kept no copy of their rows, and must survive an update too."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fewlabels import InputError, Study
from tests.helpers import fill_in, in_format_1, labels_of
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
def test_a_stored_study_is_upgraded_beside_its_old_files(name):
    files = {path: path.read_bytes() for path in Path(name).iterdir()}
    study = Study.open(name, features=own_features(name))
    recorded = RECORDED.get(name, {"labelled": [], "pending": [], "failed": []})
    for counts in study.status.targets.values():
        assert (counts.labels, counts.pending, counts.failed) == tuple(
            len(recorded[key]) for key in ("labelled", "pending", "failed")
        )
    study.tell([0], {target: [None] for target in study.targets})

    assert Path(name, "study.db").exists()
    assert {path: path.read_bytes() for path in files} == files
    assert study.pending.tolist() == [row for row in recorded["pending"] if row]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", RECORDED)
@pytest.mark.parametrize("is_upgraded_first", [True, False])
def test_a_stored_study_follows_a_pool_that_was_overwritten(name, is_upgraded_first):
    recorded, own = RECORDED[name], {"features": own_features(name)}
    # The model of "basis" cannot say which row was told unasked, so the study must see the pool.
    twin = name if is_upgraded_first or name == "basis" else shutil.copytree(name, "twin")
    before = {target: labels_of(twin, target, **own) for target in Study(twin).targets}
    sheets = {path: path.read_bytes() for path in Path(name).glob("batch-*")}
    gone, n_rows = recorded["labelled"][5], record_of(name)["pool"]["fingerprint"]["n_rows"]
    order = [row for row in np.random.default_rng(0).permutation(n_rows).tolist() if row != gone]

    path = overwritten(name, order)
    changes = (study := Study.open(name, **own)).update(path)
    assert (changes.removed, changes.reordered, changes.labels_kept) == (1, True, 1)
    assert not changes.corrections
    for target, labels in before.items():
        now = labels_of(name, target, **own)
        assert {[*order, gone][row]: label for row, label in now.items()} == labels
    assert sorted(order[row] for row in study.pending) == recorded["pending"]
    assert {path: path.read_bytes() for path in sheets} == sheets
    assert not {order[row] for row in study.ask(3)} & {*before[study.targets[0]]}


def test_labels_that_only_the_old_pool_had_are_found_in_the_model():
    before = labels_of(shutil.copytree("semicolons", "twin"), "exact")
    lines = Path("european.csv").read_bytes().splitlines()
    bare = [line.rpartition(b";")[0] for line in lines[1:]]
    Path("european.csv").write_bytes(b"\n".join([lines[0], bare[0], *bare[:0:-1]]))
    assert Study.open("semicolons").update("european.csv").labels_carried == 3
    assert {119 - row: v for row, v in labels_of("semicolons", "exact").items()} == before


def test_a_told_row_of_which_nothing_is_known_is_never_guessed_unasked(run):
    Path("curved/model.npz").unlink()
    before = labels_of(shutil.copytree("curved", "twin"), "exact")
    told = max(map(int, record_of("curved")["told"]["exact"]))
    overwritten("curved", range(1, 120))
    assert f"ambiguous for pool_row {told + 1}," in run("update curved plain.csv", status=2).err
    run("update curved plain.csv --guess")
    assert labels_of("curved", "exact")[told - 1] == before[told]


@pytest.fixture
def sevenths():
    """A study with just what the first release stored, whose pool has 17 digits."""
    table = pl.DataFrame(np.random.default_rng(0).normal(20, 5, (90, 2)) / 7, ["temp", "mass"])
    table.write_csv("pool.csv")
    study = Study.create("new", "pool.csv", "y", random_state=0)
    asked = study.ask(10).rows
    told = min({*range(90)} - {*asked})
    in_format_1(study, "s", {"y": {told: told}})
    fill_in("s/batch-1.csv", range(90))
    return table.to_pandas(), {row: row for row in [*asked, told]}


def test_its_pool_saved_with_15_digits_is_the_same_pool(sevenths):
    table, labels = sevenths
    table.to_csv("pool.csv", index=False, float_format="%.15g")
    assert labels_of(shutil.copytree("s", "twin")) == labels
    for changed in table[::-1], table.assign(temp=table.temp.mask(table.index == 50, 3)):
        changed.to_csv("pool.csv", index=False, float_format="%.15g")
        with pytest.raises(InputError, match="has changed"):
            labels_of(shutil.copytree("s", f"s{changed.index[0]}"))


def test_its_pool_may_lose_digits_and_gain_rows_at_once(sevenths):
    table, labels = sevenths
    table.loc[90] = [1.0, 2.0]
    table.to_csv("pool.csv", index=False, float_format="%.15g")
    changes = Study.open("s").update("pool.csv")
    assert (changes.added, changes.removed, changes.corrected) == (1, 0, 0)
    assert labels_of("s") == labels
