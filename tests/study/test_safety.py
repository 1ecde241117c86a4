"""A kill, a full disk or a second command at any step must leave a study whole."""

import errno
import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fewlabels import Study
from fewlabels._core.files import write_atomically
from fewlabels._report import page
from fewlabels._study import folder
from tests.helpers import Killed, failing_disk, fill_in, history, lab_table, labels_of, positions_in
from tests.released.stored import SECOND

pytestmark = pytest.mark.usefixtures("blank_plots")
TABLE, LABELS = lab_table()
TABLE = TABLE[["temp", "mass"]]
SELECT = "select pool.csv --target y --budget 20 --method leverage --study"


@pytest.fixture(autouse=True)
def study(run, monkeypatch):
    monkeypatch.setattr(page, "report_html", lambda *_: "Drawing it would slow every step.")
    TABLE.to_csv("pool.csv", index=False)
    run(SELECT, "s")
    fill_in("s/batch-1.csv", LABELS)


def interrupted(action, how):
    """Yield a copy of the study after ``action`` on it was stopped at each disk operation."""
    for step in count():
        name = f"copy{step}"
        shutil.copytree("s", f"{name}/s")
        shutil.copy("pool.csv", name)
        with failing_disk(how, step) as calls, suppress(Killed, OSError):
            action(Path(name))
        if next(calls) <= step:
            assert step > 2
            return
        yield Path(name)


@pytest.mark.parametrize("how", ["kill", "full disk"])
def test_a_stopped_batch_happens_wholly_or_not_at_all(how):
    outcomes = set()
    for copy in interrupted(lambda copy: Study.open(copy / "s").ask(10), how):
        study = Study.open(copy / "s")
        pending = study.pending.tolist()
        sheet = copy / "s/batch-2.csv"
        assert pending == (positions_in(sheet) if sheet.exists() else [])
        assert study.fit("linear").n_labels == 20
        assert len(set(study.ask(10)) - {*pending}) == 10
        assert not list(study.folder.glob("*.part"))
        outcomes.add(len(pending))
    assert outcomes == {0, 10}


@pytest.mark.parametrize("how", ["kill", "full disk"])
def test_a_stopped_tell_or_fit_loses_no_label(run, how):
    run("fit s --model linear")
    sheet = Path("s/batch-1.csv").read_bytes()
    rows = sorted(set(range(120)) - set(positions_in("s/batch-1.csv")))[:5]

    def tell_and_fit(copy):
        Study.open(copy / "s").tell(rows, LABELS[rows])
        Study.open(copy / "s").fit("linear")

    outcomes = set()
    for copy in interrupted(tell_and_fit, how):
        run(f"predict {copy}/s pool.csv --out {copy}/p.csv")
        assert len(positions_in(copy / "s/predictions.csv")) == 120
        assert (copy / "s/batch-1.csv").read_bytes() == sheet
        outcomes.add(n_labels := Study.open(copy / "s").fit("linear").n_labels)
        assert len(history(copy / "s")) == n_labels
    assert outcomes == {20, 25}


@pytest.mark.parametrize("how", ["kill", "full disk"])
@pytest.mark.parametrize("premade", [False, True])
def test_a_stopped_start_can_be_opened_or_repeated(how, premade):
    if premade:
        Path("s/new").mkdir()
    for copy in interrupted(
        lambda copy: Study.create(copy / "s/new", TABLE, "y", method="leverage"), how
    ):
        new = copy / "s/new"
        study = (
            Study.open(new)
            if (new / "study.db").exists()
            else Study.create(new, TABLE, "y", method="leverage")
        )
        assert len(study.ask(10)) == 10


def test_a_full_disk_gets_a_plain_message(run, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert (
        "model.npz could not be written: No space left" in run("fit s --model linear", status=1).err
    )
    assert sorted(path.name for path in Path("s").glob("[!.]*")) == ["batch-1.csv", "study.db"]


def together(command, times=2):
    arguments = [sys.executable, "-m", "fewlabels", *command.split()]
    processes = [subprocess.Popen(arguments, stdout=subprocess.DEVNULL) for _ in range(times)]
    return sorted(process.wait() for process in processes)


def test_commands_at_once_take_turns():
    assert together("more s --budget 10") == [0, 0]
    asked = [row for number in range(1, 4) for row in positions_in(f"s/batch-{number}.csv")]
    assert len(set(asked)) == len(asked) == 40


def test_of_selects_at_once_one_gets_the_folder():
    assert together(f"{SELECT} t") == [0, 2]
    assert Study.open("t").pending.tolist() == positions_in("t/batch-1.csv")


def test_a_command_that_cannot_get_its_turn_says_so(refused, monkeypatch):
    monkeypatch.setattr(folder, "_LOCK_SECONDS", 0.05)
    with folder.locked(Path("s")):
        assert "Another command is still working" in refused("more s --budget 5")


def test_a_users_file_in_the_next_sheets_place_is_not_overwritten(refused):
    Path("s/batch-2.csv").write_text("mine")
    assert "already exists" in refused("more s --budget 5")


@pytest.mark.parametrize(
    ("how", "source"),
    [("kill", "the same file"), ("kill", "a frame"), ("full disk", "the same file")],
)
def test_a_stopped_update_leaves_the_old_study_or_the_new(run, how, source):
    asked = positions_in("s/batch-1.csv")
    in_pool, told = sorted(set(range(120)) - set(asked))[:2]
    new, old = TABLE.drop([asked[0], told])[::-1], TABLE.assign(y=pd.Series({in_pool: 1.5}))
    study = Study.open("s")
    old.to_csv("pool.csv", index=False)
    study.update(old if source == "a frame" else "pool.csv")
    study.tell([told], [2.5])
    study.fit("linear")
    labels = {row: LABELS[row] for row in asked} | {in_pool: 1.5, told: 2.5}
    order = [*new.index, *sorted([asked[0], told])]

    def update(copy):
        new.to_csv(copy / "pool.csv", index=False)
        Study.open(copy / "s").update(new if source == "a frame" else copy / "pool.csv")

    outcomes = set()
    for copy in interrupted(update, how):
        outcomes.add(size := Study.open(copy / "s").status.pool_size)
        assert (copy / "s/predictions.csv").exists() == (size == 120)
        if size == 120:
            if source == "a frame":
                assert labels_of(copy / "s") == labels
            update(copy)
        assert {order[row]: label for row, label in labels_of(copy / "s").items()} == labels
        assert len(list(copy.glob("s/*.parquet"))) == (source == "a frame")
        assert not list(copy.glob("s/*.part"))
    assert outcomes == {120, 118}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("how", ["kill", "full disk"])
def test_a_stopped_import_of_sheets_a_file_or_the_page_stores_each_whole_or_not_at_all(how):
    rows = Study.open("s").ask(9).rows.tolist()
    fill_in("s/batch-2.csv", LABELS, typed=dict.fromkeys(range(3, 9), ""))
    lines = [{"pool_row": row + 1, "target": "y", "label": LABELS[row]} for row in rows]
    Path("done.jsonl").write_text("\n".join(json.dumps(n | {"y": n["label"]}) for n in lines[3:6]))

    def label(copy):
        Study.open(copy / "s").import_labels("done.jsonl")
        Study.open(copy / "s").annotate(
            [each | {"label": str(each["label"])} for each in lines[6:]]
        )

    outcomes = set()
    for copy in interrupted(label, how):
        found = labels_of(copy / "s")
        assert found == {row: LABELS[row] for row in found}
        outcomes.add(len(history(copy / "s")))
    assert outcomes == {23, 26}


@pytest.mark.parametrize("how", ["kill", "full disk"])
def test_a_stopped_upgrade_is_made_again(how):
    shutil.rmtree("s")
    shutil.copytree(SECOND / "studies" / "page", "s")
    twin = shutil.copytree("s", "twin")
    expected = labels_of(twin), [line["id"] for line in history(twin)]
    for copy in interrupted(lambda copy: Study.open(copy / "s"), how):
        assert (labels_of(copy / "s"), [line["id"] for line in history(copy / "s")]) == expected
        assert not list(copy.glob("s/.study*"))


WRITER = """
import sys, fewlabels
study, rows = fewlabels.Study.open("s"), list(map(int, sys.argv[2:]))
print(flush=True), sys.stdin.read()
for row in rows:
    if sys.argv[1] == "tell":
        study.tell([row], [row + 0.5])
    else:
        study.annotate([{"pool_row": row + 1, "target": "y", "label": row + 0.5}])
"""


def test_writers_at_once_lose_nothing():
    asked = Study.open("s").ask(40).rows.tolist()
    unasked = sorted({*range(120)} - {*asked, *positions_in("s/batch-1.csv")})
    jobs = (
        ("page", asked[:20]),
        ("page", asked[20:]),
        ("tell", unasked[:20]),
        ("tell", unasked[20:40]),
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with ExitStack() as stack:
        words = ([sys.executable, "-c", WRITER, how, *map(str, rows)] for how, rows in jobs)
        writers = [stack.enter_context(subprocess.Popen(each, **pipes)) for each in words]
        for writer in writers:
            writer.stdout.readline()
        for writer in writers:
            writer.stdin.close()
    found = labels_of("s")
    assert [writer.returncode for writer in writers] == [0] * 4
    assert all(found[row] == row + 0.5 for _, rows in jobs for row in rows)
    assert len(history("s")) == len(found) == 100


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK])
def test_a_folder_without_locks_is_named_at_once(run, refused, monkeypatch, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    Study.create("far", np.random.default_rng(0).random((30, 2)), "y", budget=5)
    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    assert "file system without locks" in refused("more far --budget 5")


def test_a_rename_waits_for_a_scanner(tmp_path, monkeypatch):
    held, rename = [PermissionError(errno.EACCES, "Access is denied")] * 2, Path.replace

    def replace(source, target):
        if held:
            raise held.pop()
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    write_atomically(tmp_path / "a", b"new")
    assert (tmp_path / "a").read_bytes() == b"new"
