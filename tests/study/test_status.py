"""status is right at every stage, and needs neither a fit, nor the pool, nor the lock."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fewlabels import Study
from fewlabels._study import folder
from tests.helpers import fill_in, lab_table, positions_in, read_rows, write_rows

pytestmark = pytest.mark.usefixtures("no_report")
TABLE, LABELS = lab_table()
TABLE = TABLE.assign(price=np.arange(120) % 3 + 1, y=pd.Series({0: 61.5, 1: 70.5}))


@pytest.fixture(autouse=True)
def study(run):
    TABLE.to_csv("pool.csv", index=False)
    run("select pool.csv --target y --id sample --cost price --budget 20 --study s")
    fill_in("s/batch-1.csv", LABELS, typed={0: "failed", 1: "", 2: ""})


def test_it_counts_labels_and_money_without_the_pool_or_the_lock(run, monkeypatch):
    monkeypatch.delattr("fewlabels._study.pool.study_pool.StudyPool.reopen")
    spent = TABLE.price[positions_in("s/batch-1.csv")].sum()
    with folder.locked(Path("s")):
        found, out = json.loads(run("status s --json").out), run("status s").out
    assert found["targets"] == {"y": {"labels": 19, "pending": 2, "failed": 1, "removed": 0}}
    assert (found["spent"], found["waiting"]) == (spent, {"batch-1.csv": 2})
    assert f"20 of 120 rows in 1 batch, which cost {spent}." in out
    assert "y: 19 labelled, 2 pending, 1 failed." in out
    assert "Next: fill in 2 rows of" in out


def test_it_knows_when_results_are_out_of_date_and_what_to_do(run):
    def stage():
        status = Study.open("s").status
        return status.results, status.next_step.partition("fewlabels ")[2].split()[0]

    fill_in("s/batch-1.csv", LABELS)
    assert stage() == ("none", "fit")
    run("fit s --model linear")
    write_rows("s/batch-1.csv", read_rows("s/batch-1.csv")[::-1])
    TABLE.to_csv("pool.csv", index=False, sep=";")
    assert stage() == ("current", "more")
    run("more s --budget 3")
    assert stage() == ("current", "fit")
    fill_in("s/batch-1.csv", LABELS, typed={4: 1.0})
    assert stage() == ("outdated", "fit")
    fill_in("s/batch-1.csv", LABELS)
    assert stage() == ("current", "fit")
    TABLE.assign(y=TABLE.y + 1).to_csv("pool.csv", index=False)
    assert stage() == ("outdated", "fit")


def test_it_answers_though_the_pool_has_changed_or_is_gone(run):
    TABLE[5:].to_csv("pool.csv", index=False)
    changed = run("status s")
    assert "it has 115 rows" in changed.err
    Path("pool.csv").unlink()
    for out in changed.out, run("status s").out:
        assert "y: 19 labelled, 2 pending" in out
        assert "fewlabels update s " in out


@pytest.mark.parametrize("name", ["Batch 1.csv", "batch1.xls", "filled in.csv", "done.xlsx"])
def test_a_file_that_looks_like_a_sheet_gets_a_note(run, name):
    run("fit s --model linear")
    Path("s/notes.txt").write_text("Order more vials.")
    assert not run("status s").err
    if name == "done.xlsx":
        pd.read_csv("s/batch-1.csv").to_excel(f"s/{name}")
    else:
        shutil.copy("s/batch-1.csv", f"s/{name}")
    assert f"Not read: '{name}'." in run("status s").err


def test_it_notices_changed_vectors_beside_the_pool():
    vectors = np.random.default_rng(0).normal(size=(120, 3))
    np.save("v.npy", vectors)
    study = Study.create("t", "pool.csv", "y", id="sample", vectors="v.npy")
    np.save("v.npy", vectors[::-1])
    assert study.status.pool == "changed"


def test_the_command_loads_no_library_for_fitting():
    script = "import sys, fewlabels._cli.main as m; m.main(['status', 's']); print(*sys.modules)"
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "19 labelled" in out
    assert not {"scipy", "sklearn", "matplotlib", "pandas", "numba"} & {*out.split()}
