"""``learn`` on tables, and the round trip through ``sift``."""

import gzip
import io
import json
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from threading import Thread

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fewlabels
from fewlabels import OnlineClassifier, OnlineRegressor
from fewlabels._cli import learn
from fewlabels._cli.learn import saved_learner
from fewlabels._cli.main import main
from fewlabels._tables import reader
from tests.helpers import lab_table, read_rows, write_rows
from tests.made_streams import (
    heavy_importances,
    read_lines,
    stream,
    vw_lines,
    weights_of,
    write_lines,
)


def summary_of(run, command):
    return json.loads(run(f"{command} --json").out)


def saved(name="model"):
    return weights_of(fewlabels.load(name))


def labelled_table(n_rows=300, classes=None):
    table, labels = lab_table(n_rows)
    table.loc[::17, "temp"] = np.nan
    table["note"] = np.where(labels > np.median(labels), "=ran hot, twice", "all as usual")
    if classes:
        return table.assign(y=pd.qcut(labels, len(classes), classes).astype(str))
    return table.assign(y=((labels - labels.mean()) / labels.std()).round(4))


def test_a_table_learns_as_its_numbers_and_indicators_would(run):
    rows, labels = stream(n_columns=2)
    rows[::9, 0], importances = np.nan, heavy_importances(len(rows))
    colours = np.random.default_rng(0).choice(["red", "None", "007"], len(rows))
    table = pd.DataFrame({"id": range(300), "a": rows[:, 0], "b": rows[:, 1], "colour": colours})
    table.assign(y=labels, count=importances).to_csv("t.csv", index=False)
    plain = np.c_[np.nan_to_num(rows), np.isnan(rows[:, 0]), pd.get_dummies(colours)]
    expected = OnlineRegressor().fit(plain, labels, importances)

    summary = summary_of(run, "learn t.csv --target y --importance count --save model")

    assert summary["progressive_loss"] == pytest.approx(expected.progressive_loss_)
    assert_allclose(fewlabels.load("model").predict(table), expected.predict(plain))
    assert "left out 'id'" in summary["notes"][0]


def test_free_text_is_learned_by_its_words(run):
    texts = [f"message {n}: {'WIN cash' if n % 3 else 'see you'} now" for n in range(90)]
    pd.DataFrame({"text": texts, "y": ["ham", "spam", "spam"] * 30}).to_csv("t.csv", index=False)
    run("learn t.csv --target y --save model")
    unseen = pd.DataFrame({"text": ["you see?", "Cash, win!"]})
    assert fewlabels.load("model").predict(unseen).tolist() == ["ham", "spam"]


@pytest.mark.parametrize("classes", [("0", "1"), ("1", "2"), ("-1", "+1"), ("ham", "spam")])
@pytest.mark.parametrize("form", ["text", "table"])
def test_classes_are_reported_as_typed_and_predicted_before_learning(run, form, classes):
    rows, labels = stream("logistic", 40, n_columns=1)
    named = np.array(classes)[labels]
    if form == "text":
        write_lines("rows", [f"{y} 'r{i}| x:{rows[i, 0]}" for i, y in enumerate(named)])
    else:
        write_lines("rows", ["x,name,y", *(f"{rows[i, 0]},r{i},{y}" for i, y in enumerate(named))])
    options = "--target y --id name" * (form == "table")
    model, expected = OnlineClassifier().partial_fit([[0]], [0], [0], classes=[0, 1]), []
    for i, row in enumerate(rows[:, None]):
        expected.append(f"{classes[model.predict(row)[0]]} r{i}")
        model.partial_fit(row, [labels[i]])

    summary = summary_of(run, f"learn rows --loss logistic --predictions out {options}")

    assert summary["classes"] == list(classes)
    assert read_lines("out") == expected


@pytest.mark.parametrize(("classes", "replay"), [(list("abcde"), ""), (None, "--label-rate 0.3")])
def test_neither_chunks_nor_saving_halfway_change_the_model(run, monkeypatch, classes, replay):
    table = labelled_table(900, classes)
    if classes:
        table.loc[(table.y == "c") & (table.index < 600), "y"] = "b"
    for name, part in {"all": table, "first": table[:500], "second": table[500:]}.items():
        part.to_csv(name, index=False)
    run(f"learn all --target y --bits 12 --save whole {replay}")
    run(f"learn first --target y --bits 12 --save model {replay}")
    run(f"learn second --load model --save model {replay}")
    monkeypatch.setattr(reader, "BLOCK_BYTES", 20_000)
    run(f"learn all --target y --bits 12 --save chunked {replay}")

    assert_array_equal(saved(), saved("whole"))
    assert_array_equal(saved("chunked"), saved("whole"))


def test_text_resumes_exactly_from_standard_input_and_passes_repeat_the_file(run, monkeypatch):
    lines = vw_lines(*stream(), heavy_importances(300))
    write_lines("rows", lines)
    out = run("learn rows --passes 2 --l2 0.001 --save twice")
    run("learn rows --l2 0.001 --save model")
    piped = io.BytesIO(gzip.compress(Path("rows").read_bytes()))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped))
    run("learn - --load model --save model")

    assert_array_equal(saved(), saved("twice"))
    assert [line.split()[0] for line in out.err.splitlines()[-3:]] == ["rows", "100", "200"]


@pytest.mark.parametrize("form", ["text", "table"])
def test_a_failed_measurement_teaches_nothing_and_is_not_asked_for_again(run, form):
    labels = ["1.5", "Failed", "2", "", "x", "-1"]
    for name, own in {"rows": labels, "blanks": ["1.5", "", "2", "", "", "-1"]}.items():
        pairs = list(enumerate(own, 1))
        lines = [f"{y} | a:{a}" for a, y in pairs]
        write_lines(name, lines if form == "text" else ["a,y", *(f"{a},{y}" for a, y in pairs)])
    target = "--target y" * (form == "table")
    run(f"learn blanks {target} --save expected")

    learned = summary_of(run, f"learn rows {target} --save model")
    sifted = summary_of(run, "sift model rows --label-rate 1 --out asked")

    assert_array_equal(saved(), saved("expected"))
    assert learned["notes"] == ["rows: passed over 2 failed measurements."]
    assert sifted["queries"] == 1


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["1", "2", "3+"], ["1", "2", "3+"]),
        (["007", "7", "010"], ["007", "010"]),
        (["Spam", "spam", "failed"], ["Spam", "failed", "spam"]),
        (["mild", "NA", "?", "#N/A"], ["NA", "mild"]),
        (["'=a", "=a", "cafe\u0301", "caf\u00e9", "b  c", "b c"], ["=a", "b c", "caf\u00e9"]),
    ],
)
def test_a_streams_classes_are_those_that_stored_models_know(run, labels, classes):
    write_lines("rows", ["a,y", *(f"{a},{y}" for a, y in enumerate(labels * 3))])
    assert summary_of(run, "learn rows --target y")["classes"] == classes


def test_importance_zero_only_predicts(run):
    write_lines("rows", ["1 0 | a", "1 1e-30 | a", "1 1e39 | a", "| a"])
    assert summary_of(run, "learn rows --learning-rate 0.5 --predictions out")["labels"] == 2
    first, second, tiny, last = map(float, read_lines("out"))
    assert first == second == 0 < tiny < 1e-12
    assert last == pytest.approx(1)


@pytest.mark.parametrize(
    ("classes", "out"),
    [
        (None, "s.csv"),
        (["low", "high"], "s.xlsx"),
        (["a", "b", "c"], "s.tsv.gz"),
        (None, "s.parquet"),
    ],
)
def test_a_filled_sheet_teaches_what_its_rows_would(run, classes, out):
    weighting = "--weighted" if out.endswith(".parquet") else ""
    table = labelled_table(700, classes)
    options = {"index": False, "sep": ";", "decimal": ",", "date_format": "%d/%m/%Y"}
    table[:100].to_csv("first", **options)
    table[100:].drop(columns="y").to_csv("rest", **options)
    run("learn first --target y --id sample --bits 12 --save model")
    summary = summary_of(run, f"sift model rest --label-rate 0.1 --out {out} {weighting}")
    run(f"sift model rest --label-rate 0.1 --out plain.csv {weighting}")
    sheet = pd.read_csv("plain.csv", sep=";", decimal=",")
    chosen = table.iloc[99 + sheet.pool_row]
    if out.endswith(".xlsx"):
        workbook = openpyxl.load_workbook(out)
        assert not any(cell.data_type == "f" for row in workbook.active for cell in row)
        for row, label in enumerate(chosen.y, 2):
            workbook.active.cell(row, 3, label)
        workbook.save(out)
    elif out.endswith(".parquet"):
        pl.read_parquet(out).with_columns(y=pl.Series(chosen.y.tolist())).write_parquet(out)
    else:
        form = {"sep": ";" if out.endswith(".csv") else "\t", "decimal": ","}
        typed = pd.read_csv(out, sep=form["sep"], dtype=str, keep_default_na=False)
        typed.assign(y=chosen.y.to_numpy()).to_csv(out, index=False, **form)
    importances = None if classes else 1 / sheet.query_probability if weighting else 10.0
    expected = fewlabels.load("model").partial_fit(chosen, chosen.y, importances)

    run(f"learn {out} --load model --save model")

    assert summary["queries"] == len(sheet) == pytest.approx(60, abs=22)
    assert sheet["sample"].tolist() == chosen["sample"].tolist()
    assert_allclose(saved(), weights_of(expected), rtol=1e-5, atol=1e-9)


def test_sifted_text_is_taken_back_however_it_is_filled_in(run):
    rows, labels = stream(n_rows=600)
    lines = vw_lines(rows, labels)
    write_lines("first", lines[:100])
    write_lines("rest", [lines[0], *(line[line.index("|") :] for line in lines[100:])])
    run("learn first --bits 2 --save model")
    assert "passed over 1 row" in run("sift model rest --label-rate 0.2 --out asked").err
    asked = [line.split() for line in read_lines("asked")][:-1]
    chosen = [98 + int(words[2][len("'line") : -1]) for words in asked]
    filled = [
        " ".join([str(labels[row]), *words[row % 2 :]])
        for row, words in zip(chosen, asked, strict=True)
    ]
    write_lines("filled", [*filled, read_lines("asked")[-1]])
    importances = [float(words[1]) for words in asked]
    expected = fewlabels.load("model").partial_fit(rows[chosen], labels[chosen], importances)

    run("learn filled --load model --save model")

    assert sum(importances) == pytest.approx(500, rel=0.3)
    assert_allclose(saved(), weights_of(expected), rtol=1e-9)


def test_sift_prefers_doubtful_rows_and_loses_no_column(run):
    rows, labels = stream("logistic", 1500, n_columns=2, noise=0)
    table = pd.DataFrame(rows, columns=["row", "weight"]).assign(remark="=1+1", pool_row=rows[:, 0])
    table[:500].assign(y=labels[:500]).to_csv("first", index=False)
    table[500:].to_csv("rest", index=False)
    run("learn first --target y --loss logistic --ignore remark --save model")

    run("sift model rest --label-rate 0.1 --out sheet.csv")

    sheet = read_rows("sheet.csv")
    chosen = [499 + int(row["pool_row"]) for row in sheet]
    margins = abs(fewlabels.load("model").decision_function(table))
    assert np.median(margins[chosen]) < np.median(margins) / 3
    assert {row["remark"] for row in sheet} == {"'=1+1"}
    assert [float(row["pool_row (pool)"]) for row in sheet] == rows[chosen, 0].tolist()
    write_rows(
        "sheet.csv", [row | {"y": labels[at]} for row, at in zip(sheet, chosen, strict=True)]
    )
    expected = fewlabels.load("model").partial_fit(table.iloc[chosen], labels[chosen])
    run("learn sheet.csv --load model --save model")
    assert_allclose(saved(), weights_of(expected))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2,1,-2", "row 3, column 'h': -2 cannot be an importance"),
        ("2,1,", "row 3, column 'h': a blank cannot be an importance"),
        ("2,1,NaN", "row 3, column 'h': a blank cannot be an importance"),
        ("2,1,inf", "row 3, column 'h': the value inf is infinite"),
        ("2,12 kg,1", "row 3, column 'y': '12 kg' is not a number"),
        ("<0.1,1,1", "row 3, column 'x': '<0.1' is not a number"),
        ("2,1", "row 3: it has 2 cells"),
    ],
)
def test_a_bad_cell_is_named_and_nothing_is_lost(run, refused, row, message):
    write_lines("good", ["x,y,h", "1,2,1", "3,1,2"])
    run("learn good --target y --importance h --save model --predictions out")
    write_lines("bad", ["x,y,h", "1,2,1", row, "3,1,2"])
    assert message in refused("learn bad --load model --save model --predictions out --overwrite")


def test_commands_that_cannot_work_say_what_to_do(run, refused):
    write_lines("t.csv", ["x,z,y", "1,1,2", "3,0,1.5"])
    write_lines("t.vw", ["1 | a:2"])
    write_lines("other.csv", ["x,y", "1,", "2,"])
    Path("empty").touch()
    run("learn t.csv --target y --save table")
    run("learn t.vw --save text")
    fewlabels.save(OnlineRegressor().fit([[1]], [1]), "arrays")
    for command, message in {
        "learn t.csv": "name its column of labels with --target",
        "learn t.csv --target yy": "Did you mean 'y'",
        "learn t.csv --target y --loss logistic": "3, column 'y': the label '1.5' is not a class",
        "learn t.csv --target y --ignore x --ignore z": "no column to learn from",
        "learn t.csv --target y --importance y": "need different columns",
        "learn t.csv --load table --ignore x": "has learned from 'x'",
        "learn t.csv --load table --loss quantile": "learned with loss 'squared'",
        "learn t.csv --load text --target y": "takes no --target",
        "learn other.csv --load table": "no column 'z'",
        "learn t.vw --load text --bits 9": "--bits 18",
        "learn t.vw --load arrays": "not made by fewlabels learn",
        "learn t.vw --load t.csv": "not a fewlabels model",
        "learn t.vw --save text": "already exists",
        "learn t.vw --predictions t.vw --overwrite": "holds your data",
        "learn t.vw --save a --predictions a": "its own file",
        "learn t.vw --target y": "not a table",
        "learn t.vw --importance h": "only in a table",
        "learn t.vw --label-rate 10": "such as 0.1",
        "learn t.vw --bits 40": "from 1 to 24",
        "learn t.vw --scores": "without --predictions",
        "learn - --passes 2": "read again",
        "learn empty --save new": "has no rows",
        "learn absent": "cannot be read",
        "sift table t.csv --label-rate 0.1 --out new": "no row without a label",
        "sift text t.vw --label-rate 0.1 --out new.xlsx": "End it in .vw",
        "sift text t.vw --label-rate 0.1 --out text --overwrite": "holds your data",
    }.items():
        assert message in refused(command), command


@pytest.mark.parametrize("rows", [["red,big", "blue,small"], ["1,2", "3,4"], ["0,1", "1,0"]])
def test_a_file_without_a_header_is_refused_as_such(run, refused, rows):
    write_lines("t.csv", ["colour,size,y", "red,big,2", "blue,small,1.5"])
    run("learn t.csv --target y --save model")
    write_lines("bare.csv", rows * 3)
    for command in "sift model bare.csv --label-rate 1 --out new", "learn bare.csv --load model":
        assert "bare.csv has no header" in refused(command)


def test_two_runs_at_once_take_turns_and_both_are_learned(run, monkeypatch):
    lines = vw_lines(*stream())
    for name, own in {"a": lines[:100], "b": lines[100:200], "c": lines[200:], "d": lines}.items():
        write_lines(name, own)
    run("learn a --save model")
    run("learn d --save expected")
    before, statuses = set(Path().iterdir()), []
    command = ["learn", "c", "--load", "model", "--save", "model"]
    second = Thread(target=lambda: statuses.append(main(command)))

    def overtaken(path):
        learner = saved_learner(path)
        if not second.is_alive():
            with monkeypatch.context() as impatient:
                impatient.setattr(learn, "_LOCK_SECONDS", 0)
                impatient.setattr(learn, "saved_learner", saved_learner)
                statuses.append(main(command))
            second.start()
            second.join(0.2)
        return learner

    monkeypatch.setattr(learn, "saved_learner", overtaken)
    # Two threads must not both swap the process's warning filters.
    monkeypatch.setattr("fewlabels._cli.main.reporting", nullcontext)
    assert (
        "Another command is still working on model" in run("learn b --load model --save model").err
    )
    second.join()

    assert statuses == [2, 0]
    assert_array_equal(saved(), saved("expected"))
    assert set(Path().iterdir()) == before


def test_labels_that_would_mislead_are_noted(run):
    write_lines("sorted", ["ham | a"] * 60 + ["spam | b"] * 60 + ["spma | b"])
    notes = run("learn sorted --loss logistic").err
    assert "sorted by class" in notes
    assert "rare class 'spma'" in notes
    write_lines("amounts", ["0 | a", "5000 | b"] * 30)
    notes = run("learn amounts").err
    assert "add --loss logistic" in notes
    write_lines(
        "twins", ["colour,y", "red,1", "Red.,2", "dark\N{NO-BREAK SPACE}red,1", "dark red,1"]
    )
    assert "'Red.' and 'red' are kept as different" in run("learn twins --target y").err


def test_help_waits_for_no_numerical_library():
    code = """
import sys
from fewlabels._cli.main import main
main(["learn", "--help"]), main(["sift", "--help"])
sys.exit(" ".join({"numba", "sklearn", "polars", "matplotlib"} & set(sys.modules)) or 0)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
