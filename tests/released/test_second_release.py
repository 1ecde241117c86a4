"""Studies that the second release stored, and whether the fixtures cover every stored field."""

import json
import shutil

import numpy as np
import polars as pl
import pytest
from msgspec import NODEFAULT, Struct, inspect, structs

from fewlabels import Study
from fewlabels._goals.goals import GOALS
from fewlabels._storage import parts
from fewlabels._storage.journal import Entry, read_journal
from fewlabels._storage.page_file import PageFile, read_page_file
from fewlabels._storage.study_file import read_record
from fewlabels._storage.study_record import Record
from fewlabels._study.labelling.desk import Desk
from tests.helpers import labels_of
from tests.released.stored import RELEASES, SECOND, TRUTH
from tests.released.test_stored_files import RECORDED, check_same

STUDIES = RECORDED[SECOND]["studies"]

pytestmark = [
    pytest.mark.usefixtures("no_encoder", "no_report"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]


@pytest.fixture
def studies(tmp_path):
    return shutil.copytree(SECOND / "studies", tmp_path / "studies")


def check_labels(folder, recorded):
    for target, own in recorded["labels"].items():
        found = {
            row: [] if label is None else label if isinstance(label, list) else [label]
            for row, label in labels_of(folder, target).items()
        }
        assert {row: found.pop(int(row)) for row in own} == own
        assert sorted(found.values()) == sorted(recorded["removed"])


@pytest.mark.parametrize("name", STUDIES)
def test_a_stored_study_opens_whole_and_goes_on(name, studies, run):
    recorded, folder = STUDIES[name], studies / name
    sheets = {path: path.read_bytes() for path in folder.glob("batch-*")}
    study = Study.open(folder)
    assert list(study.targets) == list(recorded["labels"])
    assert study.pending.tolist() == recorded["pending"]
    check_labels(folder, recorded)
    check_same(json.loads(run(f"status studies/{name} --json").out), recorded["status"])
    found = json.loads(run(f"fit studies/{name} --model linear --json").out)["targets"]
    check_same(found[study.targets[0]], recorded["says"])

    rows = study.ask(2).rows.tolist()
    assert study.pending.tolist() == sorted(recorded["pending"] + rows)
    assert (folder / f"batch-{len(sheets) + 1}.csv").is_file()
    known = {*map(int, recorded["labels"][study.targets[0]]), *recorded["pending"]}
    assert known.isdisjoint(rows) == (name != "replicates")
    assert len(rows) == (8 if name == "plates" else 2)
    check_labels(folder, recorded)
    assert {path: path.read_bytes() for path in sheets} == sheets


@pytest.mark.parametrize("name", ["updated", "pruned"])
def test_an_old_sheet_still_fills_in_and_removed_rows_come_back(name, studies):
    exact = dict(TRUTH["sample", "exact"].iter_rows())
    for path in (studies / name).glob("batch-*"):
        sheet = pl.read_csv(path, infer_schema=False)
        sheet.with_columns(exact=sheet["sample"].replace_strict(exact)).write_csv(path)
    pool = pl.read_csv(studies / f"{name}.csv", infer_schema=False).cast({"mass": pl.Float64})
    gone = TRUTH[pool.columns].filter(~pl.col("sample").is_in(pool["sample"].to_list()))
    pool = pl.concat([gone, pool], how="vertical_relaxed")
    pool.write_csv(studies / f"{name}.csv")

    study = Study.open(studies / name)
    assert study.update(studies / f"{name}.csv").labels_returned == 3
    assert not len(study.pending)
    labels = labels_of(studies / name, "exact")
    assert labels == {row: exact[pool["sample"][row]] for row in labels}
    assert len(labels) == 3 + 20 + 6


def test_the_page_has_its_classes_its_curve_and_who_said_what(studies):
    ledger = Desk(Study.open(studies / "page")).ledger
    assert ledger.classes("y") == ["yes", "no", "unsure"]
    assert read_page_file(studies / "page").curves["y"].points == [(12, 20, 9.5, 38)]
    said = [(each.who, each.kind, each.source, each.remark) for each in ledger.labels.journal]
    assert said.count(("ann", "label", "page", "")) == 13
    assert said.count(("bob", "opinion", "page", "")) == 2
    assert {
        ("ann", "label", "page", "A slip."),
        ("ann", "note", "page", "Ask Bob."),
        ("cy", "label", "import", ""),
    } <= set(said)


def test_stored_ranges_still_give_finer_candidates_and_a_failed_run_is_tried_again(studies):
    study, seen = Study.open(studies / "ranges"), []
    study.run(lambda row: seen.append(row) or row["temp"], 26, retry_failed=True)
    assert (len(seen), study.status.targets["y"].failed) == (7, 0)
    assert study.status.pool_size > STUDIES["ranges"]["status"]["pool_size"]
    table = pl.DataFrame(seen)
    assert np.allclose(table["oil"] + table["wax"], 1)
    assert table["speed"].is_between(0.1, 10).all()
    assert (table["dose"] % 0.5 == 0).all()


def filled_fields(value):
    """The fields of these records that hold anything but their default, or None."""
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return {field for item in items for field in filled_fields(item)}
    found = set()
    for field in structs.fields(value) if isinstance(value, Struct) else ():
        own, make = getattr(value, field.name), field.default_factory
        default = make() if make in (list, dict) else field.default
        if own is not None and (default is NODEFAULT or own != default):
            found |= {f"{type(value).__name__}.{field.name}", *filled_fields(own)}
    return found


def declared_fields(kind):
    inner = [getattr(kind, name, None) for name in ("item_type", "value_type", "type")]
    inner += [*getattr(kind, "types", ()), *getattr(kind, "fields", ())]
    found = {f"{kind.cls.__name__}.{each.name}" for each in getattr(kind, "fields", ())}
    return found.union(*map(declared_fields, filter(None, inner)))


def test_every_field_of_a_study_is_filled_in_some_fixture():
    folders = [path.parent for each in RELEASES for path in each.rglob("study.json")]
    records = [read_record(folder) for folder in folders]
    filled = filled_fields([records, [(read_journal(f), read_page_file(f)) for f in folders]])
    kinds = inspect.multi_type_info([Record, Entry, PageFile])
    declared = set().union(*map(declared_fields, kinds))
    assert declared == filled, sorted(declared ^ filled)
    assert {record.goal for record in records} == GOALS.keys()


def test_every_stored_class_is_in_some_fixture_with_every_field_filled():
    filled = set()

    def note(part):
        items = part.get("items")
        if isinstance(items, dict) and "kind" in part:
            filled.update((part["kind"], name) for name, own in items.items() if own is not None)
        return part

    # The first release's headers had other parts.
    for path in (path for each in RELEASES[1:] for path in each.rglob("*.npz")):
        with np.load(path) as arrays:
            if "header" in arrays:
                json.loads(arrays["header"].tobytes(), object_hook=note)
    declared = {(kind, name) for kind in parts._PARTS for name in parts._fields(kind)}
    declared |= {(kind, "learnt") for kind in parts._ESTIMATORS}
    declared.remove(("learning curve", "rank"))  # It is always None.
    assert not declared - filled, sorted(declared - filled)
