"""Sheets as they go out, and as they come back."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import fewlabels
from tests.helpers import fill_in, lab_table, positions_in, read_rows, write_rows

pytestmark = pytest.mark.usefixtures("blank_plots")
TABLE, LABELS = lab_table()
SELECT = "select pool.csv --target y --id sample --budget 30 --study s"
SHEET = Path("s/batch-1.csv")


def stored_labels():
    stored = fewlabels.load("s/model.npz")._posterior.training
    return dict(zip(stored.rows.tolist(), stored.labels.tolist(), strict=True))


@pytest.fixture
def sheet(run):
    """The rows of a study's first sheet, filled in."""
    TABLE.assign(sample=[f"{n:03}" for n in range(120)]).to_csv("pool.csv", index=False)
    run(SELECT)
    return fill_in(SHEET, LABELS)


def test_a_sheet_has_the_stated_columns_and_the_rows_own_cells(run):
    TABLE.to_csv("pool.csv", index=False)
    summary = json.loads(run(SELECT, "--json").out)
    rows, pool = read_rows(SHEET), read_rows("pool.csv")

    assert SHEET.read_bytes().startswith(
        b"\xef\xbb\xbfpool_row,sample,y,sampling_weight,temp,mass,"
    )
    assert [int(row["pool_row"]) for row in rows] == summary["pool_rows"]
    assert [float(row["sampling_weight"]) for row in rows] == pytest.approx(
        summary["weights"], rel=1e-5
    )
    for row in rows:
        assert row["y"] == ""
        assert pool[int(row["pool_row"]) - 1].items() <= row.items()


@pytest.mark.parametrize(
    "dialect",
    [
        {"sep": ";", "decimal": ",", "encoding": "cp1252", "lineterminator": "\r\n"},
        {"sep": "\t", "encoding": "utf-16"},
        {"sep": ",", "decimal": ",", "encoding": "utf-8-sig", "date_format": "%d.%m.%Y"},
    ],
)
def test_another_dialect_gives_the_clean_files_results_in_its_own_dialect(run, dialect):
    TABLE.to_csv("pool.csv", index=False)
    TABLE.to_csv("other.csv", index=False, **dialect)
    separator, decimal = dialect["sep"], dialect.get("decimal", ".")
    run(SELECT)
    run("select other.csv --target y --id sample --budget 30 --study t")
    fill_in(SHEET, LABELS)
    rows = fill_in(
        "t/batch-1.csv", [str(y).replace(".", decimal) for y in LABELS], separator=separator
    )
    run("fit s")
    run("fit t")

    assert rows[0]["sampling_weight"].startswith(f"0{decimal}")
    theirs = pd.read_csv("t/predictions.csv", sep=separator, decimal=decimal)
    pd.testing.assert_frame_equal(theirs, pd.read_csv("s/predictions.csv"))


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: sorted(rows, key=lambda row: row["y"]),
        lambda rows: [{"my notes": "ok, fine", **dict(reversed(row.items()))} for row in rows],
        lambda rows: [row | {"sample": int(row["sample"])} for row in rows],
        lambda rows: [row | {"sample": "02-Sep"} for row in rows],
        lambda rows: [
            row | {"sampling_weight": 1, "temp": round(float(row["temp"]))} for row in rows
        ],
        lambda rows: [{"Pool_Row": row["pool_row"], "Y": row["y"]} for row in rows],
        lambda rows: [{"sample": int(row["sample"]), "y": row["y"]} for row in rows[::-1]],
        lambda rows: rows + rows[:2],
    ],
)
@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8"), (";", "cp1252")])
def test_labels_reach_the_right_rows_however_the_sheet_returns(
    run, sheet, change, separator, encoding
):
    expected = {row: LABELS[row] for row in positions_in(SHEET)}
    write_rows(SHEET, change(sheet), separator, encoding)
    before = SHEET.read_bytes()
    run("fit s")
    assert stored_labels() == expected
    assert SHEET.read_bytes() == before


def test_a_sheet_saved_as_a_workbook_beside_the_original_is_read(run, sheet):
    pd.DataFrame(sheet).to_excel("s/batch-1.xlsx", index=False)
    fill_in(SHEET, [""] * 120)
    run("fit s")
    assert len(stored_labels()) == 30


def test_a_copy_under_another_name_is_pointed_out(refused, sheet):
    write_rows("s/batch-1 (filled).csv", sheet)
    fill_in(SHEET, [""] * 120)
    assert "Not read: 'batch-1 (filled).csv'" in refused("fit s")


@pytest.mark.parametrize("dropped", [(), ("sample",)])
def test_a_sort_of_only_some_columns_is_caught(refused, sheet, dropped):
    numbers = [row["pool_row"] for row in sheet]
    rows = sorted(sheet, key=lambda row: row["y"])
    torn = [row | {"pool_row": number} for row, number in zip(rows, numbers, strict=True)]
    write_rows(SHEET, [{k: v for k, v in row.items() if k not in dropped} for row in torn])
    assert "sorted without the rest" in refused("fit s")


@pytest.mark.parametrize(
    ("typed", "value"), [("3,5", 3.5), ("1.234", 1.234), ("1.2e-11", 1.2e-11), (" -4 ", -4)]
)
def test_labels_are_read_as_typed(run, sheet, typed, value):
    fill_in(SHEET, LABELS, typed={2: typed})
    run("fit s")
    assert stored_labels()[positions_in(SHEET)[2]] == value


@pytest.mark.parametrize("typed", ["<small", "12 kg", "inf", "1,234", "#DIV/0!"])
def test_a_label_that_is_no_clear_number_names_file_row_and_cell(refused, sheet, typed):
    fill_in(SHEET, LABELS, typed={2: typed})
    message = refused("fit s")
    assert "batch-1.csv, row 4, column 'y'" in message
    assert repr(typed) in message


@pytest.mark.parametrize(("mark", "value"), [(".", 1234), (",", 1.234)])
def test_the_decimal_option_settles_a_label(run, sheet, mark, value):
    fill_in(SHEET, LABELS, typed={0: "1,234"})
    run("fit s --decimal", mark)
    assert stored_labels()[positions_in(SHEET)[0]] == value


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda rows: [rows[0] | {"pool_row": 999}, *rows[1:]],
            "'999' is not a row that was asked for",
        ),
        (lambda rows: [rows[0] | {"pool_row": "", "sample": ""}, *rows[1:]], "has no pool_row"),
        (lambda rows: [{"y": row["y"], "temp": row["temp"]} for row in rows], "lost its pool_row"),
        (lambda rows: [{"pool_row": row["pool_row"], "z": 1} for row in rows], "no column 'y'"),
    ],
)
def test_a_sheet_that_cannot_be_matched_is_refused(refused, sheet, change, message):
    write_rows(SHEET, change(sheet))
    assert message in refused("fit s")


def test_a_missing_sheet_is_named_while_its_rows_wait(run, sheet):
    SHEET.unlink()
    outcome = run("more s --budget 5")
    assert "Missing: 'batch-1.csv'" in outcome.err
    assert "30 still empty" in outcome.out


def test_the_pools_own_names_are_neither_lost_nor_confused(run):
    names = {
        "sample": "prediction",
        "temp": "pool_row",
        "mass": "sampling_weight",
        "solvent": "weight",
        "made": "row",
    }
    TABLE.rename(columns=names).to_csv("pool.csv", index=False)
    run("select pool.csv --target y --id prediction --budget 30 --study s")
    rows = fill_in(SHEET, LABELS)
    run("fit s")

    first = TABLE.iloc[int(rows[0]["pool_row"]) - 1]
    assert float(rows[0]["pool_row (pool)"]) == first.temp
    assert float(rows[0]["sampling_weight (pool)"]) == first.mass
    assert rows[0]["weight"] == first.solvent
    predicted = pd.read_csv("s/predictions.csv")
    assert predicted["prediction (pool)"].tolist() == TABLE["sample"].tolist()
    assert np.std(predicted.prediction - LABELS) < 1.5


HOSTILE = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "<script>alert(1)</script>"]


def hostile_pool():
    ids = ["007", "1E5", "SEPT2", *(f"={n}" for n in range(17))]
    pool = {"id": ids, "=kind": HOSTILE * 4, "size": np.arange(20) - 9.5}
    pd.DataFrame(pool).to_csv("pool.csv", index=False)
    return ids


def test_text_never_becomes_a_formula_or_markup(run):
    hostile_pool()
    run("select pool.csv --target @<b>y --id id --budget 20 --study s")
    rows = fill_in(SHEET, LABELS, "'@<b>y")
    run("fit s")

    assert [row["id"] for row in rows[:4]] == ["007", "1E5", "SEPT2", "'=0"]
    assert [row["'=kind"] for row in rows[:5]] == [f"'{text}" for text in HOSTILE[:4]] + HOSTILE[4:]
    assert rows[0]["size"] == "-9.5"
    assert read_rows("s/predictions.csv")[3]["id"] == "'=0"
    report = Path("s/report.html").read_text()
    run("fit s --model linear")
    report += Path("s/report.html").read_text()
    assert "&lt;script&gt;" in report
    assert "<script" not in report
    assert "<b>" not in report


def test_a_workbook_sheet_is_marked_frozen_and_read_back_exactly(run):
    ids = hostile_pool()
    run("select pool.csv --target y --id id --budget 20 --study s --xlsx")
    book = openpyxl.load_workbook("s/batch-1.xlsx")
    page = book.active

    assert page.freeze_panes == "A2"
    assert page["C1"].value == "y"
    assert page["C2"].fill.fgColor.rgb != page["B2"].fill.fgColor.rgb
    assert [cell.value for cell in page["B"][1:]] == ids
    assert {cell.data_type for cell in page["B"] + page["E"]} == {"s"}
    assert page["F2"].value == -9.5

    labels = [1.2e-11, 1.234, "3,5", *range(17)]
    for cell, label in zip(page["C"][1:], labels, strict=True):
        cell.value = label
    own = book.create_sheet("my sums", 0)
    own.append(["a", "b"])
    own.append([1, 2])
    book.save("s/batch-1.xlsx")
    run("fit s")
    assert list(stored_labels().values()) == [1.2e-11, 1.234, 3.5, *range(17)]


def test_the_decimal_option_leaves_another_sheets_clear_labels_alone(run, sheet):
    run("more s --budget 10")
    fill_in(SHEET, [f"{label + 0.001:.3f}" for label in LABELS])
    fill_in("s/batch-2.csv", [f"{label + 0.001:.3f}".replace(".", ",") for label in LABELS])
    run("fit s --decimal ,")
    stored = stored_labels()
    assert list(stored.values()) == pytest.approx(LABELS[list(stored)] + 0.001)


def test_a_failure_that_another_copy_overrules_is_pointed_out(run, sheet):
    pd.DataFrame([sheet[0] | {"y": "failed"}, *sheet[1:]]).to_excel("s/batch-1.xlsx", index=False)
    assert "marked as failed, but its label for 'y' in batch-1.csv is used" in run("fit s").err


@pytest.mark.parametrize("columns", [["solvent", "temp"], ["temp", "mass"]])
def test_a_partial_sort_is_caught_by_few_or_rounded_cells(run, refused, columns):
    TABLE.assign(temp=TABLE.temp / 3, mass=TABLE.mass / 7)[columns].to_csv("pool.csv", index=False)
    run("select pool.csv --target y --budget 30 --study s")
    fill_in(SHEET, LABELS)
    sheet = pd.read_csv(SHEET)
    torn = sheet.sort_values("y").assign(pool_row=sheet.pool_row.to_numpy())
    torn.to_csv(SHEET, index=False, float_format="%.5g")
    assert "sorted without the rest" in refused("fit s")


@pytest.mark.parametrize("separator", [",", " "])
def test_sheets_of_pools_that_needed_options_read_back_without_them(run, separator):
    values = np.random.default_rng(0).random((120, 6))
    pd.DataFrame(values, columns=[0.1, 0.3, 1, 3, 10, 30]).to_csv(
        "pool.csv", index=False, sep=separator
    )
    run("select pool.csv --target y --budget 30 --study s --header-row 1 --separator", separator)
    fill_in(SHEET, LABELS)
    assert "y: 30 labels" in run("fit s").out


def test_a_sheet_garbled_by_a_program_that_ignores_its_encoding_is_read(run):
    TABLE.to_csv("pool.csv", index=False)
    run("select pool.csv --target größe --budget 30 --study s")
    fill_in(SHEET, LABELS, "größe")
    expected = {row: LABELS[row] for row in positions_in(SHEET)}
    SHEET.write_bytes((b"\xef\xbb\xbf" + SHEET.read_bytes()).decode("cp1252").encode())
    run("fit s")
    assert stored_labels() == expected
