import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fewlabels
from tests.helpers import lab_table, skewed_pool


def rows_of(pool, budget=30):
    return fewlabels.select(pool, budget, random_state=0).rows.tolist()


def test_every_kind_of_column_is_used_alike_from_any_library():
    frame, _ = lab_table()
    frame.loc[5, "temp"] = np.nan
    frame.loc[6, "solvent"] = None
    frame.loc[7, "made"] = pd.NaT
    records = frame.astype(object).where(frame.notna(), None)
    forms = [
        pl.DataFrame(records.to_dict("list")),
        pl.DataFrame(records.to_dict("list")).lazy(),
        frame.convert_dtypes(),
        frame.astype({"solvent": "category"}),
        frame.assign(made=frame.made.dt.tz_localize("Etc/GMT+5")),
        frame.assign(made=frame.made - frame.made[0]),
        frame.assign(made=frame.made.dt.strftime("%Y-%m-%d")),
        frame.assign(mass=[Decimal(str(mass)) for mass in frame.mass]),
        records,
        records.to_numpy(),
        records.to_numpy().tolist(),
    ]
    chosen = fewlabels.select(frame, 30, random_state=0)

    assert chosen.diagnostics.rank == 7
    assert chosen.columns["stirred"] == "used as yes or no"
    assert chosen.columns["made"].startswith("used as a date, in days; 1 blank")
    for number, form in enumerate(forms):
        assert rows_of(form) == chosen.rows.tolist(), number


@pytest.mark.parametrize(
    ("name", "make", "report"),
    [
        ("same", lambda frame: 4.2, "constant"),
        ("same", lambda frame: "lab A", "constant"),
        ("same", lambda frame: datetime.date(2024, 1, 1), "constant"),
        ("nearly", lambda frame: np.where(frame.stirred, 0.1 + 0.2, 0.3), "constant"),
        ("empty", lambda frame: np.nan, "every cell is blank"),
        ("empty", lambda frame: None, "every cell is blank"),
        ("fahrenheit", lambda frame: frame.temp * 1.8 + 32, "copy of 'temp'"),
        (
            "code",
            lambda frame: frame.solvent.map({"water": "z", "éther": "a", "None": "m"}),
            "copy of 'solvent'",
        ),
        ("still", lambda frame: ~frame.stirred, "copy of 'stirred'"),
        ("well", lambda frame: [f"{n:x}k" for n in range(len(frame))], "looks like an ID"),
        ("patient_id", lambda frame: 1000 + 7 * frame.index, "looks like an ID"),
        ("Unnamed: 0", lambda frame: frame.index, "looks like an ID"),
    ],
)
def test_useless_columns_are_reported_and_change_nothing(name, make, report):
    frame, _ = lab_table()
    chosen = fewlabels.select(frame.assign(**{name: make}), 30, random_state=0)
    assert report in chosen.columns[name]
    assert chosen.rows.tolist() == rows_of(frame)


def test_a_copy_is_found_beside_blanks():
    frame, _ = lab_table()
    frame.loc[::9, "temp"] = np.nan
    chosen = fewlabels.select(frame.assign(again=frame.temp), 30, random_state=0)
    assert "copy of 'temp'" in chosen.columns["again"]
    assert chosen.rows.tolist() == rows_of(frame)


def test_columns_that_differ_only_a_little_are_both_kept():
    random = np.random.default_rng(0)
    start = 1.7e9 + random.uniform(0, 3e7, 500)
    chosen = fewlabels.select(np.c_[start, start + random.uniform(0, 30, 500)], 10)
    assert chosen.diagnostics.rank == 3


@pytest.mark.parametrize("name", ["dose", "year", "acid"])
def test_consecutive_numbers_are_kept_unless_named_like_an_id(name):
    chosen = fewlabels.select(pd.DataFrame({name: range(1950, 2020)}), 5)
    assert chosen.diagnostics.rank == 2
    assert "leave it out if it is an ID" in chosen.columns[name]


@pytest.mark.parametrize("blank_columns", [["b"], ["kind"], list("abcd")])
def test_rows_with_blanks_are_not_favoured(blank_columns):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        random.normal(size=(2000, 1)) + 0.1 * random.normal(size=(2000, 4)), columns=list("abcd")
    )
    frame["kind"] = random.choice(["p", "q", "r"], 2000)
    for column in blank_columns:
        frame.loc[random.random(2000) < 0.05, column] = None
    has_blank = frame.isna().any(axis=1).to_numpy()

    rows = np.concatenate([fewlabels.select(frame, 50, random_state=s).rows for s in range(40)])

    # Filling with the column's mean would give these rows three times their share.
    assert has_blank[rows].mean() < 1.2 * has_blank.mean()


def test_blanks_in_a_sum_of_other_columns_add_no_direction():
    pool = skewed_pool(500, 3) @ np.c_[np.eye(3), [1, 1, 0]]
    pool[::20, 3] = pool[5::20, 0] = np.nan
    assert fewlabels.select(pool, 20).diagnostics.rank == 4


@pytest.mark.parametrize("tick", ["x", 1.0])
def test_a_column_of_ticks_and_blanks_is_informative(tick):
    frame = pd.DataFrame({"size": skewed_pool(100, 1)[:, 0], "done": [tick, None] * 50})
    assert fewlabels.select(frame, 10).diagnostics.rank == 3


def test_rare_values_of_a_column_with_many_are_merged():
    towns = ["big"] * 400 + ["middling"] * 200 + [f"village {n // 4}" for n in range(400)]
    chosen = fewlabels.select(pd.DataFrame({"town": towns}), 10)
    assert chosen.columns["town"] == "used as 3 categories; 100 rare values merged into one"


@pytest.mark.parametrize(
    ("slip", "note"), [("Water", "'Water' and 'water'"), ("watre", "spelling of 'watre'")]
)
def test_a_misspelt_category_is_pointed_out(slip, note):
    frame, _ = lab_table()
    frame.loc[3, "solvent"] = slip
    assert note in fewlabels.select(frame, 30).notes[0]


def test_heavy_tails_and_rare_indicators_are_not_called_typos():
    pool = np.c_[np.random.default_rng(0).lognormal(sigma=2, size=(5000, 5)), np.arange(5000) == 3]
    assert fewlabels.select(pool, 30).notes == ()
