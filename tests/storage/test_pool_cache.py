"""A study parses its text file once, and gives what it would give without the cache."""

import errno
import os
import pickle
import shutil
import warnings
from dataclasses import fields
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fewlabels import Study
from fewlabels._storage import pool_cache
from fewlabels._study import predictions
from fewlabels._tables.reader import open_table
from fewlabels._tables.source import Reading, Source
from fewlabels._tables.writing import xlsx_bytes
from tests.helpers import fill_in, lab_table

TABLE, LABELS = lab_table(2500)
TABLE = TABLE.assign(mass=TABLE.mass.astype(object).where(TABLE.index % 400 > 0, "NA"), y="")
CACHE = "s" / pool_cache.CACHE
SELECT = "select pool --target y --id sample --budget 20 --study s"

pytestmark = pytest.mark.usefixtures("blank_plots")


@pytest.fixture
def parses(run, monkeypatch):
    """A list that grows whenever the pool's own file is parsed."""
    monkeypatch.setattr(pool_cache, "LEAST_BYTES", 0)
    parses = []
    for module in pool_cache, predictions:
        monkeypatch.setattr(
            module, "open_table", lambda *a, **k: parses.append(1) or open_table(*a, **k)
        )
    Path("pool").write_text("Results\n\n" + TABLE.to_csv(index=False), "utf-8")
    return parses


def campaign(run):
    """All that the commands print and write."""
    said = [run(SELECT, "--json")]
    fill_in("s/batch-1.csv", LABELS)
    said += [run("fit s --model linear"), run("predict s pool --out s/p.csv")]
    said.append(run("more s --budget 5 --json"))
    notes = [line for each in said for line in each.err.splitlines() if line.startswith("Note")]
    files = {path.name: path.read_bytes() for path in Path("s").glob("*.csv")}
    shutil.rmtree("s")
    return [each.out for each in said], notes, files


@pytest.mark.parametrize("form", ["whole", "in pieces", "workbook"])
def test_the_file_is_parsed_once_and_nothing_else_changes(run, parses, form, monkeypatch, request):
    if form == "in pieces":
        request.getfixturevalue("small_pieces")
    if form == "workbook":
        monkeypatch.setattr(pool_cache, "_MANY_COLUMNS", 3)
        Path("pool").write_bytes(xlsx_bytes(pl.DataFrame(TABLE[:500].astype(str).to_dict("list"))))
    cached = campaign(run)
    assert len(parses) == 1
    assert sum("taken as blank" in note for note in cached[1]) == 4
    monkeypatch.setattr(pool_cache, "LEAST_BYTES", np.inf)
    assert cached == campaign(run)


def test_every_field_of_the_table_comes_back(run, parses, small_pieces):
    run(SELECT)
    rows = np.array([2499, 0, 2100])
    cached = pool_cache.open_pool(Path("s"), Path("pool"), Reading(), hidden=[]).take(rows)
    assert len(parses) == 1
    fresh = open_table("pool").take(rows)
    assert cached.frame.equals(fresh.frame)
    for name in {each.name for each in fields(Source)} - {"frame"}:
        np.testing.assert_equal(getattr(cached, name), getattr(fresh, name))


def test_an_edit_that_keeps_the_size_and_the_time_is_seen(run, refused, parses):
    run(SELECT)
    before, text = Path("pool").stat(), Path("pool").read_bytes()
    Path("pool").write_bytes(text.replace(b"water", b"Water", 1))
    os.utime("pool", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "'solvent' differ" in refused("more s --budget 5")


def test_a_label_typed_into_the_pool_is_seen_and_named_by_its_row(run, parses, small_pieces):
    run(SELECT)
    fill_in("s/batch-1.csv", LABELS)
    TABLE.assign(y=[""] * 2499 + ["12 kg?"]).to_csv("pool", index=False)
    messages = [run("fit s", status=2).err.partition("Error")[2] for _ in range(2)]
    assert len(parses) == 2
    assert messages[0] == messages[1]
    assert "row 2501" in messages[0]


def test_a_model_from_it_knows_the_codes_for_blanks(parses):
    table = TABLE.assign(temp=TABLE.temp.where(TABLE.index != 7, -999))
    table.to_csv("pool", index=False)
    study = Study.create("s", "pool", "y", id="sample", blank={"temp": -999}, random_state=0)
    rows = study.ask(30).rows
    study.tell(rows, LABELS[rows])
    with warnings.catch_warnings(action="ignore"):
        model = study.fit("linear")
        coded, blank = (model.predict(TABLE[:1].assign(temp=t, mass=2e3)) for t in (-999, np.nan))
    assert len(parses) == 1
    assert coded == blank


def test_other_reading_options_do_not_use_it(run, parses):
    run(SELECT)
    pool_cache.open_pool(Path("s"), Path("pool"), Reading(decimal=","))
    assert len(parses) == 2


@pytest.mark.parametrize("damage", ["deleted", "cut short", "a bit flipped", "zeroed while open"])
def test_damage_costs_only_time(parses, small_pieces, damage):
    study = Study.create("s", "pool", "y", id="sample", random_state=0)
    expected = Study.open(shutil.copytree("s", "twin")).ask(12).rows
    content = bytearray(CACHE.read_bytes())
    if damage == "deleted":
        shutil.rmtree(CACHE.parent)
    elif damage == "cut short":
        CACHE.write_bytes(content[: len(content) // 2])
    elif damage == "a bit flipped":
        content[content.index(b"numbers-1") + 500] ^= 1
        CACHE.write_bytes(content)
    else:
        assert not len(study.pending)
        CACHE.write_bytes(bytes(len(content)))
    assert study.ask(12).rows.tolist() == expected.tolist()
    assert len(parses) == 2
    assert len(Study.open("s").pending) == 12
    assert CACHE.stat().st_size == len(content)


@pytest.mark.parametrize("refusal", ["full", "little room", "not a folder"])
def test_a_disk_that_refuses_it_stops_nothing(run, parses, monkeypatch, refusal):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    run(SELECT)
    shutil.rmtree(CACHE.parent)
    if refusal == "full":
        monkeypatch.setattr(pool_cache.ZipFile, "writestr", fail)
    elif refusal == "little room":
        usage = shutil.disk_usage(".")._replace(free=500_000)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    else:
        CACHE.parent.write_text("mine")
    assert "Chose 5" in run("more s --budget 5").out
    assert not list(Path("s").rglob("*pool.zip*"))


def test_a_file_that_changes_while_it_is_parsed_is_not_kept(parses, monkeypatch):
    def saved_meanwhile(*given):
        TABLE.assign(y=1.0).to_csv("pool", index=False)
        return open_table(*given)

    monkeypatch.setattr(pool_cache, "open_table", saved_meanwhile)
    Study.create("s", "pool", "y", id="sample")
    assert not CACHE.exists()


def test_a_selection_from_it_can_be_pickled(parses):
    selection = Study.create("s", "pool", "y", id="sample").ask(10)
    assert pickle.loads(pickle.dumps(selection)).rows.tolist() == selection.rows.tolist()
