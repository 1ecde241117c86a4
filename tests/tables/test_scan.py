import gc
import io
import sys
import tempfile

import numpy as np
import polars as pl
import pytest

import fewlabels
from fewlabels import InputError
from fewlabels._core import progress as bar
from fewlabels._pools.inputs import scan
from fewlabels._tables.formats import parquet
from tests.helpers import METHODS, lab_table, skewed_pool
from tests.large_files import in_folder, saved

pytestmark = pytest.mark.usefixtures("small_pieces")


@pytest.fixture(scope="module")
def lab():
    frame, labels = lab_table(3600)
    frame.loc[:2000:3, "mass"] = np.nan
    frame.loc[3590:, "solvent"] = "only in the last part"
    return pl.from_pandas(frame), labels


@pytest.mark.parametrize("form", ["parquet", "folder", "csv", "gzip", "spreadsheet export"])
def test_a_streamed_file_gives_the_rows_and_predictions_of_the_frame(lab, form, tmp_path):
    frame, labels = lab
    streamed = scan(saved(frame, form, tmp_path / "pool"))
    expected, chosen = (fewlabels.select(pool, 40, random_state=1) for pool in (frame, streamed))

    assert len(streamed._table.pieces) > 2
    assert chosen.rows.tolist() == expected.rows.tolist()
    assert chosen.weights == pytest.approx(expected.weights)
    assert chosen.columns == expected.columns
    assert streamed.take(chosen.rows[::-1])["sample"].equals(frame["sample"][chosen.rows[::-1]])
    model = fewlabels.fit(chosen, labels[chosen.rows], model="linear")
    assert model.predict(streamed) == pytest.approx(model.predict(frame))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("layout", ["<f8", "<f4", ">f8", "columns", "<i2"])
def test_a_mapped_array_gives_the_rows_of_the_array(layout, method, tmp_path):
    pool = skewed_pool(9000, 3) * 50
    pool = np.asfortranarray(pool) if layout == "columns" else pool.astype(layout)
    np.save(tmp_path / "pool.npy", pool)
    options = {"method": method, "exclude": np.arange(2000, 6000), "random_state": 0}

    chosen = fewlabels.select(scan(tmp_path / "pool.npy"), 12, **options)

    assert chosen.rows.tolist() == fewlabels.select(pool, 12, **options).rows.tolist()


def test_ignored_columns_of_an_array_are_left_out_of_selecting_and_predicting(tmp_path):
    pool = skewed_pool(9000, 4)
    np.save(tmp_path / "pool.npy", pool)
    streamed, kept = scan(tmp_path / "pool.npy", ignore="x1"), pool[:, [0, 2, 3]]
    chosen = fewlabels.select(kept, 12, random_state=0)

    assert fewlabels.select(streamed, 12, random_state=0).rows.tolist() == chosen.rows.tolist()
    model = fewlabels.fit(chosen, kept[chosen.rows] @ [1, 2, 3], model="linear")
    assert model.predict(streamed) == pytest.approx(kept @ [1, 2, 3], abs=1e-6)


def test_families_and_prices_stream_too(tmp_path):
    pool = pl.DataFrame(skewed_pool(9000, 2))
    streamed = scan(saved(pool, "parquet", tmp_path / "pool"))
    prices = np.random.default_rng(0).uniform(1, 9, len(pool))
    for options in (
        {"budget": 30, "features": fewlabels.Polynomial(3)},
        {"budget": 30, "features": fewlabels.Kernel()},
        {"max_cost": 60, "costs": prices, "labeled": [3, 8000]},
    ):
        expected, chosen = (
            fewlabels.select(p, random_state=0, **options) for p in (pool, streamed)
        )
        assert chosen.rows.tolist() == expected.rows.tolist()


def test_a_pool_of_numbers_is_read_twice(tmp_path, monkeypatch):
    rows_read, read = [], parquet._read
    monkeypatch.setattr(parquet, "_read", lambda *a: rows_read.extend(a[2]) or read(*a))
    streamed = scan(saved(pl.DataFrame(skewed_pool(20_000)), "parquet", tmp_path / "pool"))
    rows_read.clear()

    fewlabels.select(streamed, 50)

    assert set(np.bincount(rows_read)) == {2}


def test_folders_named_for_a_value_give_a_column(tmp_path):
    for year, site in (2023, "north%20bank"), (2024, "__HIVE_DEFAULT_PARTITION__"):
        (folder := tmp_path / f"year={year}" / f"site={site}").mkdir(parents=True)
        pl.DataFrame({"*": [1.0, 2.0]}).write_parquet(folder / "000000_0")
    (tmp_path / "notes.txt").write_text("Exported on Monday")

    streamed = scan(tmp_path)

    assert streamed.take([1, 2]).rows() == [(2.0, "2023", "north bank"), (1.0, "2024", None)]
    assert "left out 'notes.txt'" in fewlabels.select(streamed, 4).notes[0]


def test_parts_may_order_and_store_their_columns_differently(tmp_path):
    pl.DataFrame({"a": [1, 2], "b": [None, None]}).write_parquet(tmp_path / "1.parquet")
    pl.DataFrame({"b": ["x", "y"], "a": [0.5, 4.0]}).write_parquet(tmp_path / "2.parquet")
    assert scan(tmp_path).take([0, 2]).rows() == [(1.0, None), (0.5, "x")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda f: f.rename({"temp": "T"}),
            "has other columns than part-8.* lacks 'temp' and adds",
        ),
        (
            lambda f: f.cast({"temp": pl.String}),
            "'temp' holds text in part-11.parquet, and numbers",
        ),
        (
            lambda f: f.with_columns(temp=np.inf),
            "row 1 of part-11.parquet, column 'temp'.*infinite",
        ),
    ],
)
def test_a_part_that_does_not_fit_is_named(lab, change, message, tmp_path):
    part = in_folder(lab[0], tmp_path / "pool") / "part-11.parquet"
    change(pl.read_parquet(part)).write_parquet(part)
    with pytest.raises(InputError, match=message):
        fewlabels.select(scan(tmp_path / "pool"), 10)


@pytest.mark.parametrize("form", ["parquet", "folder", "gzip", "npy"])
@pytest.mark.parametrize("kept", [0.9, 0.001])
def test_a_truncated_file_is_named(lab, form, kept, tmp_path):
    path = tmp_path / "pool.npy"
    np.save(path, skewed_pool(3000)) if form == "npy" else saved(lab[0], form, path)
    file = path / "part-11.parquet" if form == "folder" else path
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    with pytest.raises(InputError, match=f"{file.name} is cut short"):
        scan(path)


def test_a_csv_file_that_ends_within_a_row_is_named(lab, tmp_path):
    (tmp_path / "pool.csv").write_text(lab[0].write_csv() + "S9000,21.5,25")
    with pytest.raises(InputError, match=r"pool\.csv, row 3602: it has 3 cells"):
        scan(tmp_path / "pool.csv")


def test_a_file_that_changes_between_passes_is_refused(lab, tmp_path):
    streamed = scan(saved(lab[0], "parquet", tmp_path / "pool"))
    saved(lab[0].reverse(), "parquet", tmp_path / "pool")
    with pytest.raises(InputError, match="pool has changed since it was opened"):
        fewlabels.select(streamed, 10)


def test_what_cannot_be_scanned_says_why(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[{}]]))
    np.save(tmp_path / "line.npy", np.arange(5))
    np.save(tmp_path / "fine.npy", np.eye(2))
    (tmp_path / "empty").mkdir()
    for name, options, message in (
        ("objects.npy", {}, "not safe to load"),
        ("line.npy", {}, "has shape"),
        ("empty", {}, "holds no Parquet files"),
        ("absent", {}, "cannot be read"),
        ("fine.npy", {"ignore": "y"}, "has no column 'y'"),
        ("fine.npy", {"ignore": ["x0", "x1"]}, "Every column"),
    ):
        with pytest.raises(InputError, match=message):
            scan(tmp_path / name, **options)
    with pytest.raises(InputError, match="positions from 0 to 1"):
        scan(tmp_path / "fine.npy").take([2])


def test_scratch_files_go_with_the_scan(lab, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    streamed = scan(saved(lab[0], "csv", tmp_path / "pool"))
    assert any(scratch.iterdir())
    del streamed
    gc.collect()
    assert not any(scratch.iterdir())


@pytest.mark.parametrize(("terminal", "progress"), [(True, True), (True, False), (False, True)])
def test_a_bar_shows_only_on_a_terminal(terminal, progress, tmp_path, monkeypatch):
    np.save(tmp_path / "pool.npy", skewed_pool(9000))
    monkeypatch.setattr(bar, "_BAR_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", screen := io.StringIO())
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
    screen.isatty = lambda: terminal

    fewlabels.select(scan(tmp_path / "pool.npy", progress=progress), 10)

    assert "100%" in screen.getvalue() if terminal and progress else not screen.getvalue()
