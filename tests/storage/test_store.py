"""Labels live in study.db alone. Sheets and the pool's column are only imported."""

import getpass
import json
import os
import shutil
import sqlite3
import stat
import zipfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fewlabels
from fewlabels import InputError, Study
from tests.helpers import (
    failing_disk,
    fill_in,
    history,
    lab_table,
    labels_of,
    read_rows,
    write_rows,
)

TABLE, LABELS = lab_table(60)
TABLE = TABLE[["sample", "temp", "mass"]].assign(ssn=[f"078-05-{1100 + n}" for n in range(60)])
SELECT = "select pool.csv --target y --id sample --ignore ssn --budget 12 --study s"
SHEET = Path("s/batch-1.csv")

pytestmark = pytest.mark.usefixtures("blank_plots")


@pytest.fixture
def study(run):
    TABLE.to_csv("pool.csv", index=False)
    run(SELECT)
    return Study.open("s")


def on_the_page(study, row, label, **more):
    return study.annotate([{"pool_row": int(row) + 1, "target": "y", "label": label} | more])[0]


def test_the_history_has_every_label_with_who_gave_it_and_whether_it_stands(study, run):
    first, second = study.pending[:2].tolist()
    study.tell([first], [1.5])
    study.tell([first], [2.5])
    study.annotate(
        [{"pool_row": second + 1, "target": "y", "label": "<3", "remark": "faint"}], "ann"
    )
    study.update(TABLE.drop(second)[::-1])

    assert "Wrote 3 lines" in run("export s --history --out h.jsonl").out
    lines = list(map(json.loads, Path("h.jsonl").read_text().splitlines()))

    me, name = getpass.getuser(), TABLE["sample"]
    assert [(n["row_id"], n["label"], n["who"], n["source"], n["stands"]) for n in lines] == [
        (name[first], 1.5, me, "Python", False),
        (name[first], 2.5, me, "Python", True),
        (name[second], "<3.0", "ann", "page", True),
    ]
    assert [line["pool_row"] for line in lines] == [59 - first, 59 - first, None]
    assert (lines[1]["replaces"], lines[2]["remark"]) == ([lines[0]["id"]], "faint")
    assert abs(datetime.now(UTC) - datetime.fromisoformat(lines[0]["when"])).total_seconds() < 600


@pytest.mark.parametrize("statement", ["DELETE FROM labels", "UPDATE labels SET value = 2"])
def test_the_store_itself_refuses_to_change_a_label(study, statement):
    study.tell([0], [1.0])
    with closing(sqlite3.connect("s/study.db")) as db, pytest.raises(sqlite3.IntegrityError):
        db.execute(statement)


def test_a_full_disk_during_tell_stores_nothing(study):
    rows, before = study.pending, Path("s/study.db").read_bytes()
    with failing_disk(after=2), pytest.raises(OSError, match=r"No space left.*study\.db"):
        study.tell(rows, LABELS[rows])
    assert Path("s/study.db").read_bytes() == before
    assert (study.pending.tolist(), history("s")) == (rows.tolist(), [])


@pytest.mark.parametrize("damage", ["deleted", "cut in half", "emptied", "zeroed", "text"])
def test_a_damaged_or_missing_store_is_named(study, refused, damage):
    study.tell(range(40), LABELS[:40])
    path, content = Path("s/study.db"), Path("s/study.db").read_bytes()
    half = content[: len(content) // 2]
    path.write_bytes(
        {"cut in half": half, "zeroed": half + bytes(len(half)), "text": b"mine"}.get(damage, b"")
    )
    if damage == "deleted":
        path.unlink()
    for command in "status s", "fit s", "more s --budget 3", "export s --history --out h.jsonl":
        assert f"study.db is {'missing' if damage == 'deleted' else 'damaged'}" in refused(command)
    with pytest.raises(InputError, match=r"study\.db is"):
        _ = study.pending


def test_a_store_of_a_later_release_is_refused(study, refused):
    with closing(sqlite3.connect("s/study.db")) as db:
        db.execute("PRAGMA user_version = 4")
    assert "Upgrade fewlabels" in refused("status s")


def test_an_open_study_sees_a_backup_that_was_put_back(study):
    study.tell([0], [1.0])
    backup = Path("s/study.db").read_bytes()
    study.tell([1], [2.0])
    Path("s/study.db").write_bytes(backup)
    study.tell([2], [3.0])
    assert labels_of("s") == {0: 1.0, 2: 3.0}


@pytest.mark.parametrize(
    "name", ["study.db", "STUDY.DB", "batch-9.csv", "flags.csv", "labels.jsonl"]
)
def test_no_output_takes_the_name_of_a_studys_file(study, run, refused, name):
    fill_in(SHEET, LABELS)
    model = study.fit("linear")
    TABLE.assign(y=LABELS).to_csv("all.csv", index=False)
    Path("link").symlink_to("s")
    for command in (
        "predict s pool.csv --overwrite --out",
        "export s --history --format jsonl --overwrite --out",
        "learn all.csv --target y --overwrite --save",
        "learn all.csv --target y --overwrite --predictions",
        "replay all.csv --target y --budget 9 --overwrite --plot",
    ):
        assert "a study's own files" in refused(command, f"link/{name}")
    with pytest.raises(InputError, match="a study's own files"):
        fewlabels.save(model, f"s/{name}")
    run("predict s pool.csv --out s/../mine.csv")
    run("predict s pool.csv --out s/mine.csv")


def test_only_the_sheets_that_have_changed_are_read(study, monkeypatch):
    from fewlabels._study import sheets as reading

    for number in 1, 2, 3:
        fill_in(f"s/batch-{number}.csv", LABELS)
        study.ask(4)
    read, real = [], reading.read_table
    monkeypatch.setattr(
        reading, "read_table", lambda p, *a, **k: read.append(p.name) or real(p, *a, **k)
    )
    copy = shutil.copytree("s", "copy")
    fill_in(copy + "/batch-2.csv", LABELS + 1)

    assert [Study.open(copy).status.targets["y"].labels for _ in range(2)] == [20, 20]
    assert read == ["batch-2.csv"]


def test_an_edit_that_keeps_a_sheets_size_and_time_is_seen(study):
    for label in 1, 2:
        fill_in(SHEET, [label] * 60)
        os.utime(SHEET, (5, 5))
        assert set(labels_of("s").values()) == {label}


def test_a_cleared_cell_withdraws_its_label_and_a_lost_line_or_sheet_does_not(study, run):
    rows, lines = study.pending.tolist(), fill_in(SHEET, LABELS)
    run("status s")
    write_rows(SHEET, [lines[0] | {"y": ""}, *lines[2:]])
    notes = run("status s").err
    expected = {row: LABELS[row] for row in rows[1:]}

    assert f"cleared: 1 label of batch-1.csv (ID 'S{rows[0]:03}')" in notes
    assert f"kept by the study: 1 label of batch-1.csv (ID 'S{rows[1]:03}')" in notes
    assert labels_of("s") == expected
    write_rows(SHEET, [line | {"y": ""} for line in lines])
    assert labels_of("s") == expected
    SHEET.unlink()
    assert labels_of("s") == expected
    with pytest.warns(UserWarning, match="Missing: 'batch-1.csv'"):
        study.tell([rows[1]], [7.0])
    assert labels_of("s") == expected | {rows[1]: 7.0}


def test_a_cleared_label_goes_with_its_kept_copy_and_any_other_copy_is_named(study, run):
    rows, lines = study.pending.tolist(), fill_in(SHEET, LABELS)
    TABLE.assign(y=TABLE.index.map({row: LABELS[row] for row in rows[:2]})).to_csv(
        "pool.csv", index=False
    )
    run("status s")
    write_rows(SHEET, [lines[0] | {"y": ""}, *lines[1:]])
    notes = run("status s").err
    assert "That of pool.csv still counts" in notes
    assert "No longer used" not in notes
    assert len(labels_of("s")) == 12

    TABLE.to_csv("pool.csv", index=False)
    run("status s")
    write_rows(SHEET, [lines[0] | {"y": ""}, lines[1] | {"y": ""}, *lines[2:]])
    assert "No longer used" in run("status s").err
    assert labels_of("s").keys() == {rows[0], *rows[2:]}


def test_a_cell_that_is_cleared_in_one_of_two_copies_of_a_sheet_gets_a_note(study, run):
    lines = fill_in(SHEET, LABELS)
    write_rows("s/batch-1.tsv", lines, "\t")
    run("status s")
    write_rows("s/batch-1.tsv", [lines[0] | {"y": ""}, *lines[1:]], "\t")
    assert "That of batch-1.csv still counts" in run("status s").err


def test_a_label_that_was_typed_beside_the_wrong_row_of_the_pool_can_be_moved(study):
    first, wrong, right = sorted({*range(60)} - {*study.pending})[:3]
    for row in wrong, right:
        TABLE.assign(y=TABLE.index.map({first: 1.0, row: 2.0})).to_csv("pool.csv", index=False)
        assert labels_of("s") == {first: 1.0, row: 2.0}


def test_a_sheet_that_is_saved_in_another_format_takes_over(study):
    rows, lines = study.pending.tolist(), fill_in(SHEET, LABELS)
    assert len(labels_of("s")) == 12
    SHEET.unlink()
    write_rows("s/batch-1.tsv", [lines[0] | {"y": 5}, lines[1] | {"y": "x"}, *lines[2:]], "\t")
    assert labels_of("s") == {row: LABELS[row] for row in rows} | {rows[0]: 5, rows[1]: None}


def test_sheets_are_read_again_once_their_labels_turn_out_to_be_classes(study, run):
    rows = study.pending.tolist()
    fill_in(SHEET, ["007", "1.50"] * 30)
    assert set(labels_of("s").values()) == {7.0, 1.5}
    run("fit s --model linear --task classification")
    assert labels_of("s") == {row: ["007", "1.50"][row % 2] for row in rows}


def test_two_peoples_numbers_are_a_conflict_until_one_is_replaced(study):
    row = study.pending[0]
    first = on_the_page(study, row, 1.0)
    on_the_page(study, row, 2.0)
    with pytest.raises(InputError, match=r"two labels.* 1 in .*page.* 2 in .*fewlabels label"):
        _ = study.pending
    on_the_page(study, row, None, replaces=[first["id"]])
    assert labels_of("s") == {row: 2.0}


def test_an_overruled_label_stays_so_until_it_changes_or_the_correction_is_withdrawn(study):
    row = study.pending[0]
    fill_in(SHEET, LABELS, typed={0: "500"})
    first = on_the_page(study, row, 1.0, replaces=[history("s")[0]["id"]])
    second = on_the_page(study, row, 2.0, replaces=[first["id"]])
    fill_in(SHEET, LABELS + 1, typed={0: "500"})
    with pytest.warns(UserWarning, match="'500.0' in batch-1.csv gives way"):
        study.fit("linear")
    assert labels_of("s")[row] == 2.0

    fill_in(SHEET, LABELS, typed={0: "501"})
    with pytest.raises(InputError, match="two labels"):
        study.fit()
    fill_in(SHEET, LABELS, typed={0: "500"})
    on_the_page(study, row, None, replaces=[second["id"]])
    assert labels_of("s")[row] == 500


def readable_content(path):
    if path.suffix == ".parquet":
        return pl.read_parquet(path).write_csv().encode()
    if path.name != "pool.zip":
        return path.read_bytes()
    with zipfile.ZipFile(path) as cache:
        members = [cache.read(name) for name in cache.namelist()]
    return b"".join(
        pl.read_parquet(m).write_csv().encode() if m[:4] == b"PAR1" else m for m in members
    )


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("pool", ["pool.csv", TABLE], ids=["a file", "a frame"])
def test_an_ignored_column_is_in_no_file_and_no_copy_is_more_readable(run, monkeypatch, pool):
    monkeypatch.setattr("fewlabels._storage.pool_cache.LEAST_BYTES", 0)
    TABLE.to_csv("pool.csv", index=False)
    Path("pool.csv").chmod(0o600)
    study, given = Study.create("s", pool, "y", id="sample", ignore="ssn", goal="max"), []
    study.run(lambda row: given.append(row) or row["temp"], 10)
    study.ask(4)
    run("export s --out s/tasks.json")
    run("export s --out rows.jsonl")
    run("predict s pool.csv --out p.csv")

    made = [path for path in Path().rglob("*") if path.is_file() and path != Path("pool.csv")]
    assert {"study.db", "best.csv", "runs.csv", "batch-1.csv"} <= {path.name for path in made}
    assert [path for path in made if b"078-05" in readable_content(path)] == []
    assert "ssn" not in given[0]
    if isinstance(pool, str):
        assert Path("s/.cache/pool.zip").exists()
        is_open = [p for p in made if p.stat().st_size > 2 and p.stat().st_mode & 0o077]
        assert (is_open, stat.S_IMODE(Path("s").stat().st_mode)) == ([], 0o700)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")
def test_a_pool_that_is_closed_later_closes_its_study(study, run):
    Path("pool.csv").chmod(0o600)
    run("more s --budget 2")
    assert not any(path.stat().st_mode & 0o077 for path in Path("s").glob("[!.]*"))


@pytest.mark.parametrize("pool", ["pool.csv", "a frame"])
def test_an_ignored_column_is_shown_once_it_is_named(run, monkeypatch, pool):
    monkeypatch.setattr("fewlabels._storage.pool_cache.LEAST_BYTES", 0)
    (table := TABLE.assign(site=["a", "b"] * 30, note="n")).to_csv("pool.csv", index=False)
    ignored = ["sample", "ssn", "site", "note"]
    study = Study.create(
        "s", table if pool == "a frame" else pool, "y", ignore=ignored, show="note"
    )
    study.ask(8)
    study.ask(8, goal="mean", by="site")
    run("more s --budget 8")

    sheets = [read_rows(f"s/batch-{number}.csv") for number in (1, 2, 3)]
    assert [[name for name in ignored if name in lines[0]] for lines in sheets] == [
        ["note"],
        ["site", "note"],
        ["site", "note"],
    ]
    assert all(
        line["site"] == table.site[int(line["pool_row"]) - 1] for line in sheets[1] + sheets[2]
    )


def test_a_column_stays_ignored_though_one_pool_lacks_it(study):
    study.update(TABLE.drop(columns="ssn")[1:])
    assert not study.update(TABLE).columns_gained
    study.ask(3)
    assert "ssn" not in read_rows("s/batch-2.csv")[0]


def test_a_study_remembers_every_setting(study, run):
    fill_in(SHEET, LABELS, typed={0: "61,234"})
    options = (
        "--model linear --decimal , --scale log --bounds 0 200 --wanted-rmse 9 --wanted-margin 2"
    )
    first = json.loads(run(f"fit s --json {options}").out)["targets"]
    assert json.loads(run("fit s --json").out)["targets"] == first
    assert (first["y"]["model"], first["y"]["wanted_rmse"]) == ({"linear": 1}, 9)
    assert not json.loads(run("fit s --json --wanted-rmse none").out)["targets"]["y"].get(
        "wanted_rmse"
    )


def test_bounds_scale_and_task_may_be_given_for_one_target(run, refused):
    study = Study.create("s", TABLE[["temp", "mass"]], ["share", "heat", "grade"])
    labels = {"share": LABELS, "heat": TABLE.temp * 20 - 400, "grade": (TABLE.temp > 20) * 2.0}
    study.tell(range(30), {target: own[:30] for target, own in labels.items()})

    run("fit s --model linear --bounds share=0 100 --scale share=log --task grade=classification")
    models = study.fit(bounds={"heat": (-500, None)})

    assert [(models[t].bounds, models[t].scale) for t in ("share", "heat")] == [
        ((0, 100), "log"),
        ((-500, None), "linear"),
    ]
    assert models["grade"].classes_.tolist() == [0, 2]
    assert "'shore' is no target" in refused("fit s --bounds shore=0 100")
    assert "are classes" in refused("fit s --scale grade=log")


@pytest.mark.parametrize("id", ["sample", None])
def test_every_message_calls_a_row_by_one_name(run, refused, id):
    table = TABLE.assign(y=np.where(TABLE.index == 7, 10, 1) * LABELS).drop(columns="ssn")
    table.loc[7, "mass"] = 2.5e9 if id else table.mass[7]
    table.to_csv("pool.csv", index=False)
    study = Study.create("s", "pool.csv", "y", id=id)
    with pytest.raises(InputError) as conflict:
        study.tell([7], [1.0])
    said = [str(conflict.value), run("fit s --model gp").err, refused("fit s --bounds 0 200")]

    for text in said:
        assert ("ID 'S007'" if id else "pool_row 8") in text
        assert not any(other in text for other in ("position", "row 9", "pool_row" if id else "ID"))
