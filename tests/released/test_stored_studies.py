"""Studies that the second release stored, and the same in the store of the third."""

import json
import shutil

import numpy as np
import polars as pl
import pytest

from fewlabels import InputError, Study
from tests.helpers import failing_disk, history, labels_of, read_rows, write_rows
from tests.released.stored import NUMBERS, SECOND, THIRD, TRUTH
from tests.released.test_stored_files import RECORDED, check_same, of_every_release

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


@of_every_release("studies", [SECOND, THIRD])
def test_a_stored_study_opens_whole_and_goes_on(release, name, tmp_path, run):
    folder = shutil.copytree(release / "studies", tmp_path / "studies") / name
    recorded = RECORDED[release]["studies"][name]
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


@pytest.mark.parametrize("release", [SECOND, THIRD])
def test_the_page_has_its_classes_its_curve_and_who_said_what(release, tmp_path):
    studies = shutil.copytree(release / "studies", tmp_path / "studies")
    worklist = Study.open(studies / "page").worklist()

    assert worklist.classes("y") == ["yes", "no", "unsure"]
    assert worklist.state.record.curves["y"].points == [(12, 20, 9.5, 38)]
    said = [
        (n["who"], n["kind"], n["source"], n["remark"])
        for n in history(studies / "page")
        if n["stands"]
    ]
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


@pytest.mark.parametrize("name", ["page", "ranges", "replicates", "updated"])
def test_the_history_has_all_that_the_journal_had(name, studies):
    lines = map(json.loads, (studies / name / "labels.jsonl").read_text("utf-8").splitlines()[1:])
    found = {line["id"]: line for line in history(studies / name)}
    for line in lines:
        kept = {
            key: line[key]
            for key in line.keys() - {"row", "edition", "kind", "overrules", "replaces"}
        }
        assert found[line["id"]].items() >= kept.items()


@pytest.mark.parametrize("name", ["updated", "pruned"])
def test_a_study_whose_pool_is_gone_is_upgraded_whole(name, studies):
    moved = (studies / f"{name}.csv").rename(studies / "moved.csv")
    study = Study.open(studies / name)
    assert (study.status.pool, study.status.targets["exact"].removed) == ("missing", 3)
    assert not study.update(moved).is_changed
    check_labels(studies / name, STUDIES[name])


def test_a_slip_in_one_sheet_keeps_no_other_out_of_the_upgrade(studies):
    folder = studies / "pruned"
    lines, typed = read_rows(folder / "batch-2.csv"), read_rows(folder / "batch-1.csv")
    write_rows(folder / "batch-2.csv", [lines[0] | {"exact": "1.2.3"}, *lines[1:]])
    Study.open(folder)
    (folder / "batch-1.csv").unlink()
    write_rows(folder / "batch-2.csv", lines)
    stored = [each["label"] for each in history(folder) if each["source"] == "batch-1"]
    assert sorted(stored) == sorted(float(line["exact"]) for line in typed if line["exact"])


def test_a_study_that_cannot_be_written_is_upgraded_in_memory(studies):
    with failing_disk():
        study = Study.open(studies / "page")
        check_labels(studies / "page", STUDIES["page"])
        assert study.status.targets["y"].labels == 15
    with pytest.raises(OSError, match=r"study\.db"):
        study.tell([0], [None])
    assert not (studies / "page" / "study.db").exists()


def test_an_upgraded_study_never_falls_back_to_its_old_files(studies):
    folder = studies / "page"
    Study.open(folder)
    with (folder / "labels.jsonl").open("a") as journal:
        journal.write('{"row":3,"target":"y","label":"no","source":"page"}\n')
    with pytest.raises(InputError, match="an older fewlabels may have saved"):
        Study.open(folder)
    (folder / "study.db").unlink()
    with pytest.raises(InputError, match=r"study\.db is missing"):
        Study.open(folder)


def test_rows_that_were_exported_before_the_upgrade_find_their_places(studies):
    """The ticket is the one that the release wrote for this study's first edition."""
    sheet = pl.read_csv(studies / "updated" / "batch-1.csv", infer_schema=False).filter(
        pl.col("exact").is_null()
    )
    number, sample = sheet["pool_row", "sample"].row(-1)
    line = {"pool_row": int(number), "fewlabels_ticket": "6f3adf0f-0-0", "exact": 1.25}
    (studies / "done.jsonl").write_text(json.dumps(line))
    study = Study.open(studies / "updated")
    study.update(TRUTH["sample", *NUMBERS, "mass"].reverse())

    study.import_labels(studies / "done.jsonl")

    assert labels_of(study.folder, "exact")[TRUTH["sample"].reverse().index_of(sample)] == 1.25
