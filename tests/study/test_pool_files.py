"""What the commands make of awkward files, from the pool to the predictions."""

import json
import warnings
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import fewlabels
from fewlabels import Study
from fewlabels._report import page
from fewlabels._tables import reader
from tests.helpers import fill_in, lab_table, read_rows, record_of, write_rows

TABLE, LABELS = lab_table(60)
TABLE = TABLE[["sample", "temp", "mass", "solvent"]]
SELECT = "--target y --budget 16 --method leverage --study"


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr(page, "report_html", lambda *_: "")


def predictions(path):
    return [float(row["prediction"]) for row in read_rows(path)]


def whole_loop(run, pool, *options, study="s", target="y"):
    """The first batch's summary, the fit's notes, and the predictions of the pool's file."""
    select = f"select {pool} {SELECT} {study} --json".replace("--target y", f"--target {target}")
    summary = json.loads(run(select, *options).out)
    fill_in(f"{study}/batch-1.csv", LABELS, target)
    notes = run(f"fit {study} --model linear").err
    run(f"more {study} --budget 3")
    Path(f"copy-{pool}").write_bytes(Path(pool).read_bytes())
    run(f"predict {study} copy-{pool} --out {study}.csv")
    assert predictions(f"{study}.csv") == pytest.approx(predictions(f"{study}/predictions.csv"))
    return summary, notes, predictions(f"{study}.csv")


@pytest.mark.parametrize("pool", ["pool.csv", "pool.parquet", "large.csv"])
def test_a_name_like_a_pattern_is_a_name_in_every_role(run, monkeypatch, pool):
    plain = TABLE.assign(price=1.0, y=np.where(np.arange(60) < 3, LABELS, np.nan), other=0.5)
    plain.to_csv("plain.csv", index=False)
    expected = whole_loop(
        run, "plain.csv", "--id", "sample", "--ignore", "other", "--cost", "price"
    )
    names = ["^id$", "^t$", "*", "^.*$", "^p$", "^y$", "^o$"]
    odd = plain.set_axis(names, axis=1)
    odd.to_parquet(pool) if pool.endswith("parquet") else odd.to_csv(pool, index=False)
    if pool == "large.csv":
        monkeypatch.setattr(reader, "WHOLE_BYTES", 0)
        monkeypatch.setattr(reader.Pieces.with_head, "__defaults__", (10,))
    options = "--id", "^id$", "--ignore", "^o$", "--cost", "^p$"

    summary, _, predicted = whole_loop(run, pool, *options, study="t", target="^y$")

    assert predicted == pytest.approx(expected[2])
    assert set(summary["columns"]) == set(names)
    assert set(names) - set(read_rows("t/batch-1.csv")[0]) == {"^o$"}
    assert "^id$" in read_rows("t.csv")[0]
    odd.iloc[:0:-1].to_csv("later.csv", index=False)
    run("update t later.csv")
    run("export t --out rows.jsonl")
    assert '"^t$"' in Path("rows.jsonl").read_text()
    run(f"select {pool} --target z --budget 16 --study book --xlsx --text ^t$", *options)
    assert set(names[:-1]) <= set(next(openpyxl.load_workbook("book/batch-1.xlsx").active.values))


def test_a_repeated_name_is_refused_only_where_an_option_gives_it(run, refused):
    TABLE.set_axis(["sample", "reading", "reading", "solvent"], axis=1).to_csv("t.csv", index=False)
    for option in "--ignore reading", "--target reading":
        assert "'reading (1)' and 'reading (2)'" in refused(f"select t.csv {SELECT} s {option}")
    summary, _, _ = whole_loop(run, "t.csv", "--ignore", "reading (2)")
    assert summary["columns"]["reading (1)"] == "used as a number"


def test_a_code_for_a_blank_is_pointed_out_and_can_be_declared(run):
    gaps = np.arange(60) % 7 == 0
    table = TABLE.assign(sample=np.arange(60) - 200, y=np.where(np.arange(60) < 2, LABELS, -200))
    table.assign(temp=table.temp.mask(gaps), y=table.y.mask(table.y == -200)).to_csv(
        "blank.csv", index=False
    )
    (coded := table.assign(temp=table.temp.mask(gaps, -200))).to_csv("coded.csv", index=False)
    note = run(f"select coded.csv {SELECT.replace('y', 'z', 1)} plain --ignore y").err
    assert "'temp': the value -200 repeats far from all the others" in note
    assert "--blank -200" in note

    expected = whole_loop(run, "blank.csv", "--id", "sample")
    found = whole_loop(run, "coded.csv", "--id", "sample", "--blank", "-200", study="t")

    assert found[1] == expected[1].replace("blank.csv", "coded.csv")
    assert found[2] == pytest.approx(expected[2])
    assert read_rows("t/batch-1.csv") == read_rows("s/batch-1.csv")
    assert fewlabels.load("t/model.npz").predict(coded) == pytest.approx(expected[2])
    study = Study.create("u", coded, "z", ignore=["sample", "y"], blank={"temp": -200})
    assert "9 blanks" in study.ask(8).columns["temp"]
    coded.iloc[5:].to_parquet("fewer.parquet")
    study.update("fewer.parquet")
    assert [c for c in record_of("u").schema if c.blank]
    assert "-200" not in " ".join(study.ask(4).notes)


@pytest.mark.parametrize(
    ("cells", "codes"),
    [
        ([-999, -999, -888, -888, 9999, 9999, *range(40)], [-999, -888, 9999]),
        ([-200, -200, *range(5, 2000, 40)], [-200]),
        ([99.9, 99.9, *range(30)], [99.9]),
        ([0, 1, 3, 10, 30, 100, 300, 1000] * 5, []),
        ([99, 99, *range(18, 90)], []),
        ([-1, -1, *range(40)], []),
    ],
)
def test_only_a_far_value_that_repeats_is_suspected(cells, codes):
    notes = " ".join(fewlabels.select(pd.DataFrame({"x": cells}), 5, method="uniform").notes)
    assert [code for code in dict.fromkeys(cells) if f"--blank {code}," in notes] == codes


def test_postcodes_errors_and_a_saved_index_are_not_used_in_silence(tmp_path):
    table = TABLE.assign(
        ZipCode=np.resize([10115, 80331, 20095], 60), acid=np.resize([1, 2, 3, 4], 60)
    )
    table.loc[:3, "solvent"] = "#SPILL!"
    table.loc[:2, "remark"] = "Lid was open.\nRepeat it."
    for name in "__null_dask_index__", None:
        table.set_axis(pd.Index(np.arange(60) % 25, name=name)).to_parquet(tmp_path / "t.parquet")
        chosen = fewlabels.select(fewlabels.scan(tmp_path / "t.parquet"), 12, random_state=0)
        assert chosen.columns[name or "__index_level_0__"].startswith("left out")
        assert chosen.rows.tolist() == fewlabels.select(table, 12, random_state=0).rows.tolist()
    assert chosen.columns["remark"].startswith("left out: it looks like remarks")
    notes = " ".join(chosen.notes)
    assert "Column 'ZipCode': named like a code" in notes
    assert "--text 'ZipCode'" in notes
    assert "'#SPILL!', in 4 cells" in notes


def test_times_stay_times_in_sheets_and_an_edit_is_noticed(run):
    TABLE.assign(start=[f"{row % 24}:{row:02}" for row in range(60)]).to_csv("t.csv", index=False)
    run(f"select t.csv {SELECT} book --xlsx")
    assert ":" in list(openpyxl.load_workbook("book/batch-1.xlsx").active.values)[1][-1]
    run(f"select t.csv {SELECT} s")
    rows = fill_in("s/batch-1.csv", LABELS)
    rows[0]["start"], rows[1]["start"] = rows[0]["start"] + ":00", "40:00"
    write_rows("s/batch-1.csv", rows)
    assert "row 3, column 'start': the sheet has '40:00'" in run("more s --budget 2").err


def test_a_sheets_encoding_is_shown_and_kept(run, refused):
    TABLE[["temp", "mass"]].to_csv("t.csv", index=False)
    grades = np.where(np.median(LABELS) < LABELS, "годен", "брак")
    run(f"select t.csv {SELECT} s")
    write_rows("s/batch-1.csv", fill_in("s/batch-1.csv", grades), encoding="cp1251")
    assert "'ãîäåí'" in run("fit s --model linear").err
    assert "is unknown" in refused("fit s --encoding cyrillik")

    run("fit s --model linear --encoding cp1251")
    run("more s --budget 4")
    fill_in("s/batch-2.csv", grades)

    assert "Windows-1252" not in run("fit s --model linear").err
    assert list(fewlabels.load("s/model.npz").classes_) == ["брак", "годен"]


def test_every_bad_label_of_a_sheet_is_listed(run, refused):
    TABLE.to_csv("t.csv", index=False)
    run(f"select t.csv {SELECT} s")
    fill_in("s/batch-1.csv", LABELS, typed={0: "12 kg", 5: "1.2.3"})
    error = refused("fit s")
    assert "row 2, column 'y': the label '12 kg'" in error
    assert "row 7, column 'y': the label '1.2.3'" in error


def test_a_file_managers_own_files_leave_a_folder_empty(run, refused):
    TABLE.to_csv("t.csv", index=False)
    Path("s").mkdir()
    for name in ".DS_Store", "Thumbs.db", "desktop.ini", "notes.txt":
        Path("s", name).write_text("kept")
    assert "already exists" in refused(f"select t.csv {SELECT} s")
    Path("s/notes.txt").unlink()
    run(f"select t.csv {SELECT} s")
    assert Path("s/.DS_Store").read_text() == "kept"
    for command in f"select t.csv {SELECT} s3://bucket/s", "fit s3://bucket/s":
        assert "s3://bucket/s is a URL" in refused(command)


def test_only_our_own_warnings_become_notes(run, monkeypatch):
    TABLE.to_csv("t.csv", index=False)
    whole_loop(run, "t.csv")
    TABLE.assign(solvent="oil").to_csv("new.csv", index=False)
    read = reader.read_chunks

    def noisy(*arguments):
        warnings.warn("Glyph 20013 missing from font", stacklevel=2)
        return read(*arguments)

    monkeypatch.setattr(reader, "read_chunks", noisy)
    notes = run("predict s new.csv --out p.csv").err
    assert "'oil'" in notes
    assert "Glyph" not in notes


def test_streams_take_such_names_and_json_lines(run):
    labels = [*LABELS[:39].astype(str), "failed", *[None] * 20]
    table = TABLE.assign(y=labels).set_axis(["^id$", "^t$", "*", "^s$", "^y$"], axis=1)
    table.to_json("t.jsonl", orient="records", lines=True)
    run("learn t.jsonl --target ^y$ --id ^id$ --save m.npz")
    run("sift m.npz t.jsonl --label-rate 0.9 --out asked.jsonl")
    asked = pd.read_json("asked.jsonl", lines=True)
    assert len(asked) > 0
    assert asked["^t$"].tolist() == pytest.approx(TABLE.temp[asked.pool_row - 1].tolist())
