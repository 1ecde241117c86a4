"""Python and a study's sheets are two doors to the same labels, weights and model."""

import tempfile
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fewlabels
from fewlabels import InputError, Study
from tests.helpers import (
    METHODS,
    curved_labels,
    fill_in,
    lab_table,
    read_rows,
    skewed_pool,
    write_rows,
)

POOL = skewed_pool(300, 3)
NUMBERS = curved_labels(POOL)
CODES = np.digitize(POOL[:, 0], [-0.5, 0.5]) * 10
TABLE, LABELS = lab_table()


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("fewlabels._report.page.report_html", lambda *_: "It has its own tests.")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("failures", [0, 7])
def test_a_study_fits_the_model_that_fit_does(method, failures, tmp_path):
    study = Study.create(tmp_path, POOL, "y", method=method, random_state=3)
    selection = fewlabels.select(POOL, 30, method=method, random_state=3)
    assert list(study.ask(30)) == list(selection)
    labels = np.where(np.arange(30) < failures, np.nan, NUMBERS[selection])
    study.tell(selection.rows, labels)
    ours, theirs = study.fit("linear"), fewlabels.fit(selection, labels, model="linear")
    # The weights come from an iterative search, so a prediction near zero has few exact digits.
    assert ours.predict(POOL) == pytest.approx(theirs.predict(POOL), rel=1e-6, abs=1e-7)
    assert ours.rmse.upper == pytest.approx(theirs.rmse.upper)


@pytest.mark.parametrize("priced", [False, True])
def test_so_it_does_after_failures_in_a_second_batch(priced, tmp_path):
    prices = np.exp(POOL[:, 0] / 3).round(2)
    frame = pd.DataFrame(POOL).assign(price=prices)
    options = {"cost": "price"} if priced else {"ignore": "price"}
    study = Study.create(tmp_path, frame, "y", features="kernel", random_state=0, **options)
    first = study.ask(20).rows
    study.tell(first, NUMBERS[first])
    second = study.ask(15)
    labels = np.where(np.arange(15) % 4, NUMBERS[second], np.nan)
    study.tell(second.rows, labels)
    direct = fewlabels.fit(second, labels, known_labels=NUMBERS[first])
    assert study.fit().predict(frame) == pytest.approx(direct.predict(frame))


@pytest.mark.parametrize(
    "wrap", [np.array, list, lambda codes: codes.astype(float), pd.Categorical]
)
@pytest.mark.parametrize("spelling", ["{}", "{}.0"])
def test_whole_number_classes_are_the_same_from_python_and_from_a_sheet(wrap, spelling, tmp_path):
    study = Study.create(tmp_path, POOL, "y", task="classification", random_state=0)
    selection = study.ask(30)
    fill_in(tmp_path / "batch-1.csv", [spelling.format(code) for code in CODES])
    typed = study.fit("linear")
    told = fewlabels.fit(selection, wrap(CODES[selection]), model="linear", task="classification")
    assert typed.classes_.dtype == told.classes_.dtype == np.int64
    assert typed.classes_.tolist() == told.classes_.tolist() == [0, 10, 20]
    assert typed.predict_proba(POOL) == pytest.approx(told.predict_proba(POOL))


def test_codes_told_as_categories_stay_classes_in_later_sheets(tmp_path):
    study = Study.create(tmp_path, POOL, "y", random_state=0)
    first = study.ask(15).rows
    study.tell(first, pd.Categorical(CODES[first]))
    Study.open(tmp_path).ask(10)
    fill_in(tmp_path / "batch-2.csv", CODES)
    model = Study.open(tmp_path).fit("linear")
    assert (model.n_labels, model.classes_.tolist()) == (25, [0, 10, 20])


def test_a_missorted_sheet_is_refused_under_features_of_ones_own(tmp_path):
    basis = fewlabels.Basis(lambda rows: np.c_[rows, rows**2])
    study = Study.create(tmp_path, POOL, "y", features=basis, random_state=0)
    study.ask(20)
    fill_in(path := tmp_path / "batch-1.csv", NUMBERS)
    sheet = pd.read_csv(path)
    sheet.sort_values("y").assign(pool_row=sheet.pool_row.to_numpy()).to_csv(path, index=False)
    with pytest.raises(InputError, match="sorted without the rest"):
        study.fit("linear")


@pytest.fixture
def sheet(run):
    TABLE.assign(mass=TABLE.mass / 7).to_csv("pool.csv", index=False)
    run("select pool.csv --target y --id sample --budget 30 --study s")
    return fill_in("s/batch-1.csv", LABELS)


@pytest.mark.parametrize(
    ("column", "edit"),
    [
        ("temp", lambda cell: f"{float(cell) + 15:.2f}"),
        ("temp", lambda cell: f"{float(cell) + 0.02:.2f}"),
        ("temp", lambda _: "warm"),
        ("solvent", lambda _: "brine"),
        ("stirred", lambda cell: str(cell == "False")),
        ("made", lambda _: "2025-06-30"),
    ],
)
def test_an_edited_feature_is_named_with_both_values(run, sheet, column, edit):
    run("fit s --model linear")
    predictions, before = read_rows("s/predictions.csv"), sheet[3][column]
    sheet[3][column] = edit(before)
    write_rows("s/batch-1.csv", sheet)
    assert (
        f"batch-1.csv, row 5, column '{column}': the sheet has '{sheet[3][column]}', which "
        f"differs from the pool's '{before}'. The pool's value is used."
    ) in run("fit s --model linear").err
    assert read_rows("s/predictions.csv") == predictions


def test_cells_that_saving_has_respelt_are_no_edits(run, sheet):
    for row in sheet:
        row["mass"] = f"{float(row['mass']):.1f}".replace(".", ",")
        row["made"] = pd.Timestamp(row["made"]).strftime("%d/%m/%Y")
        row["stirred"], row["solvent"] = (
            row["stirred"].upper(),
            normalize("NFD", row["solvent"].title()),
        )
    write_rows("s/batch-1.csv", sheet, ";")
    assert "differs" not in run("fit s --model linear").err


_ROWS = 12
_COLUMNS = st.sampled_from(
    [
        np.linspace(0.1, 9, _ROWS),
        np.linspace(0.1, 9, _ROWS, dtype=np.float32),
        [None, *range(_ROWS - 1)],
        [f"{n * 1.25}" for n in range(_ROWS)],
        [f" {n},5 " for n in range(_ROWS)],
        [f"{n + 1},{n * 37:03}" for n in range(_ROWS)],
        [f"{n:03}" for n in range(_ROWS)],
        [f"{n % 3:02}" for n in range(_ROWS)],
        [f"{n * 5}%" for n in range(_ROWS)],
        [f"0{n % 9 + 1}/0{n % 4 + 1}/2024" for n in range(_ROWS)],
        ["a", " b", "", None] * 3,
        ["true", "False"] * 6,
        [1, "2.5", None] * 4,
        pd.Categorical([1, 2, 3] * 4),
        pd.date_range("2024-03-30", periods=_ROWS, freq="7h", tz="Europe/Paris"),
        pd.to_timedelta(range(_ROWS), "h"),
    ]
)


@settings(max_examples=60)
@given(
    st.lists(_COLUMNS, min_size=1, max_size=3),
    st.sampled_from([None, ".", ","]),
    st.sampled_from([None, "dmy", "mdy"]),
    st.booleans(),
)
def test_a_study_made_from_a_frame_reopens_with_the_same_table(columns, decimal, dates, as_polars):
    frame = pd.DataFrame({"x": np.arange(_ROWS) ** 0.5} | dict(zip("abc", columns, strict=False)))
    if as_polars:
        frame = pl.DataFrame({name: list(cells) for name, cells in frame.items()}, strict=False)
    with tempfile.TemporaryDirectory() as folder:
        try:
            Study.create(folder, frame, "y", decimal=decimal, dates=dates)
        except InputError:
            assert not any(Path(folder).iterdir())
            return
        assert len(Study.open(folder).ask(3)) == len(Study.open(folder).pending) == 3


def test_a_frames_numbers_held_as_text_follow_the_stated_decimal_mark(tmp_path):
    frame = pd.DataFrame({"x": [f"{n + 1},{n * 37:03}" for n in range(20)]})
    values = np.array([float(cell.replace(",", ".")) for cell in frame.x])
    rows = Study.create(tmp_path, frame, "y", decimal=",").ask(5).rows
    Study.open(tmp_path).tell(rows, 2 * values[rows])
    assert Study.open(tmp_path).fit("linear").coefficients[1].value == pytest.approx(2)
