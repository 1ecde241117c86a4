"""A streamed study does all that one in memory does, and gives the same files."""

import gzip
import json
import signal
import subprocess
import sys
import time
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from threadpoolctl import threadpool_limits

from fewlabels import InputError, Study, load, scan
from fewlabels._report import page
from fewlabels._study import predictions
from fewlabels._study.pool import roles
from fewlabels._study.pool import roles as ids
from fewlabels._tables import pieces, reader, writing
from fewlabels._tables.formats import parquet
from tests.helpers import fill_in, lab_table, positions_in, record_of, skewed_pool
from tests.large_files import in_folder, saved

pytestmark = pytest.mark.usefixtures("small_pieces", "run")

N_ROWS = 3000
FRAME, LABELS = lab_table(N_ROWS)
FRAME = pl.from_pandas(FRAME.drop(columns="made"))
SELECT = "select pool --target y --id sample --budget 20 --study s"


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr(page, "report_html", lambda *_: "Drawing it would slow every test.")


def with_cells(frame, column, cells):
    return frame.with_columns(frame[column].clone().scatter(list(cells), list(cells.values())))


@contextmanager
def held_whole():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "PIECE_CELLS", 10**9)
        patch.setattr(reader, "WHOLE_BYTES", 10**9)
        yield


def fitted(run, pool="pool", options="--id sample", labels=LABELS):
    run(f"select {pool} --target y --budget 20 --study s {options}")
    fill_in("s/batch-1.csv", labels)
    run("fit s --model linear")


@pytest.mark.parametrize("form", ["folder", "csv"])
def test_every_file_of_a_streamed_study_is_that_of_the_whole_read(run, form):
    frame = FRAME.with_columns(price=1 + pl.int_range(N_ROWS) % 3, y=pl.lit(None, pl.Float64))
    frame = with_cells(frame, "y", {row: LABELS[row] for row in (4, 1700, 2999)})
    frame = with_cells(frame, "mass", {2500: 2.5e9, 7: None})
    saved(frame, form, Path("pool"))
    saved(frame, "parquet", Path("whole"))

    def campaign(pool, study):
        run(f"select {pool} --target y --id sample --cost price --max-cost 30 --study {study}")
        fill_in(f"{study}/batch-1.csv", LABELS, typed={2: "failed"})
        run(f"more {study} --budget 10")
        fill_in(f"{study}/batch-2.csv", LABELS)
        return json.loads(run(f"fit {study} --model linear --json").out)["targets"]["y"]

    streamed = campaign("pool", "s")
    with held_whole():
        whole = campaign("whole", "w")

    for name in "batch-1.csv", "batch-2.csv", "flags.csv", "predictions.csv":
        assert_frame_equal(pl.read_csv(f"s/{name}"), pl.read_csv(f"w/{name}"))
    ours, theirs = (record_of(each).pool for each in "sw")
    assert ours.fingerprint == theirs.fingerprint
    assert streamed["labels"] == whole["labels"] == 3 + len(positions_in("s/batch-1.csv")) + 9
    assert pl.read_csv("s/predictions.csv")["sample"].equals(FRAME["sample"])
    assert pl.read_csv("s/flags.csv").row(0) == (2501, "S2500", "mass", "possible typo")


def test_a_study_on_a_mapped_array_predicts_arrays_by_position(run):
    pool = np.c_[np.arange(N_ROWS), skewed_pool(N_ROWS)]
    labels = 3 + pool[:, 1:] @ [1, 2, 3, 4]
    for name, array in {"pool": pool, "features": pool[:, 1:], "narrow": pool[:, 2:]}.items():
        np.save(name, array)
    fitted(run, "pool.npy", "--id x0", labels)

    for name in "pool", "features":
        run(f"predict s {name}.npy --out {name}.csv")
        assert pl.read_csv(f"{name}.csv")["prediction"].to_numpy() == pytest.approx(labels)
    assert pl.read_csv("pool.csv")["x0"].to_list() == list(range(N_ROWS))
    assert "3 columns, and the pool had 4" in run("predict s narrow.npy --out n", status=2).err


def test_predictions_are_written_block_by_block_in_every_format(run, refused, monkeypatch):
    in_folder(FRAME, Path("pool"))
    fitted(run)
    expected = load("s/model.npz").predict(FRAME)

    for name in "p.tsv", "p.csv.gz", "p.parquet":
        run(f"predict s pool --out {name}")
    for frame in (
        pl.read_csv("p.tsv", separator="\t"),
        pl.read_csv(gzip.decompress(Path("p.csv.gz").read_bytes())),
        pl.read_parquet("p.parquet"),
    ):
        assert frame["prediction"].to_numpy() == pytest.approx(expected)
        assert frame["sample"].equals(FRAME["sample"])
    monkeypatch.setattr(writing, "_XLSX_ROWS", 2000)
    assert "not 3,000. Use CSV" in refused("predict s pool --out p.xlsx")
    assert "a part of the table" in refused("predict s pool --out pool/part-8.parquet --overwrite")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: with_cells(f, "temp", {2000: 0.5}), "'temp' differ, first in row 1296 of part"),
        (lambda f: with_cells(f, "sample", {2999: "S"}), "'sample' differ"),
        (lambda f: with_cells(f, "solvent", {2: "Water"}), "'solvent' differ"),
        (lambda f: f[np.r_[2999, 1:2999, 0]], "in another order"),
        (lambda f: f.with_columns(-pl.col("temp")), "'temp' differ"),
        (lambda f: f[1:], "it has 2,999 rows, and had 3,000"),
    ],
)
def test_a_change_in_any_part_is_described(change, message):
    study = Study.create("s", in_folder(FRAME, Path("pool")), "y", id="sample")
    assert not len(study.pending)
    in_folder(change(FRAME), Path("pool"))
    with pytest.raises(InputError, match=f"pool has changed since the study began: .*{message}"):
        study.ask(5)


def test_a_pool_may_be_split_anew():
    study = Study.create("s", in_folder(FRAME, Path("pool")), "y", id="sample")
    rows = study.ask(8).rows
    in_folder(FRAME, Path("pool"), ends=(0, 10, 1234, 1235, 2900, None))
    assert study.pending.tolist() == rows.tolist()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({2900: "S005"}, "'S005' is in both row 5 of part-10.parquet and row 101 of part-12"),
        (dict.fromkeys(range(1000, 3000), "same"), "'same' is in both row 301 of part-11"),
        ({2900: " "}, "row 101 of part-12.parquet, column 'sample': the ID is blank"),
    ],
)
def test_ids_are_checked_across_parts(refused, monkeypatch, cells, message):
    monkeypatch.setattr(ids, "_BUCKET_ROWS", 500)
    in_folder(with_cells(FRAME, "sample", cells), Path("pool"))
    assert message in refused(SELECT)


def test_many_words_for_a_blank_are_not_labels(run, refused, monkeypatch):
    monkeypatch.setattr(roles, "MAX_POOL_LABELS", 100)
    frame = with_cells(FRAME.with_columns(y=pl.lit("NA")), "y", {2500: "1.5", 9: "failed"})
    in_folder(with_cells(frame, "y", {2900: "high"}), Path("pool"))
    assert "row 101 of part-12.parquet, column 'y': the label 'high'" in refused(SELECT)
    in_folder(FRAME.with_columns(y=LABELS), Path("pool"))
    assert "over 100 labels in 'y'" in refused(SELECT)
    in_folder(frame, Path("pool"))
    assert "1 labelled, 0 still empty, 1 failed" in run(SELECT).out


def test_a_damaged_part_is_named_by_every_command(run, refused):
    part = in_folder(FRAME, Path("pool")) / "part-11.parquet"
    fitted(run)
    commands = f"{SELECT}2", "more s --budget 5", "fit s", "predict s pool --out p.csv"

    part.write_bytes(part.read_bytes()[:-100])
    assert all("part-11.parquet is cut short" in refused(command) for command in commands)
    FRAME[700:2800].drop("temp").write_parquet(part)
    assert all("part-11.parquet has other columns" in refused(command) for command in commands)


def test_each_command_reads_a_pool_of_floats_twice(run, monkeypatch):
    # Only a small pool gets one more pass, for the keys that an update uses.
    monkeypatch.setattr("fewlabels._study.pool.row_hashes.MAX_HASHED_CELLS", 0)
    pool = skewed_pool(6000)
    pl.DataFrame(pool).write_parquet("pool")
    read, offsets = parquet._read, []
    monkeypatch.setattr(parquet, "_read", lambda *a: offsets.append(a[2].start) or read(*a))

    fitted(run, options="", labels=pool.sum(axis=1))

    assert offsets.count(4000) == 2 + 2


@pytest.mark.usefixtures("blank_plots")
def test_memory_does_not_grow_with_the_rows(run, monkeypatch, request):
    # How far threads run ahead of the writer is chance, and moves a peak by megabytes.
    request.addfinalizer(threadpool_limits(1).restore_original_limits)
    monkeypatch.setattr(pieces, "PIECE_CELLS", 20_000)
    monkeypatch.setattr("fewlabels._pools.pool._BLOCK_CELLS", 20_000)
    # These two stop growing at a fixed size, which is scaled down like the pieces.
    monkeypatch.setattr("fewlabels._pools.leverage.KEPT_ROWS", 10_000)
    monkeypatch.setattr("fewlabels._study.pool.row_hashes.MAX_HASHED_CELLS", 0)
    peaks = []
    for n_rows in 100, 40_000, 840_000:
        pool = np.random.default_rng(0).normal(size=(n_rows, 2))
        np.save("pool", pool)
        if n_rows > 100:  # The first run only does the imports.
            tracemalloc.start()
        study = Study.create(f"s{n_rows}", "pool.npy", "y", method="uniform", random_state=0)
        rows = study.ask(20).rows
        study.tell(rows, pool[rows, 0])
        study.fit("linear")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # Half of one number for each added row.
    assert peaks[2] - peaks[1] < 4 * 800_000


def test_an_interrupted_fit_leaves_the_last_results(run, monkeypatch):
    in_folder(FRAME, Path("pool"))
    fitted(run)
    fill_in("s/batch-1.csv", 2 * LABELS)
    before = {path: path.read_bytes() for path in Path("s").iterdir()}
    forecasts = predictions._forecasts

    def stopped(*given):
        if given[-1][0] > 2000:
            signal.raise_signal(signal.SIGINT)
        return forecasts(*given)

    monkeypatch.setattr(predictions, "_forecasts", stopped)
    assert "Stopped" in run("fit s --model linear", status=130).err
    assert {path: path.read_bytes() for path in Path("s").iterdir()} == before


@pytest.mark.skipif(sys.platform == "win32", reason="it cannot send Ctrl-C to one process")
def test_ctrl_c_leaves_no_half_written_predictions(run):
    np.save("pool", pool := skewed_pool(200, 2))
    fitted(run, "pool.npy", "", pool[:, 0])
    # The file is sparse, so its rows take no room, and far too long for the command to finish.
    np.lib.format.open_memmap("long.npy", "w+", np.int8, (500_000_000, 2))
    before = set(Path().iterdir())
    command = [sys.executable, "-m", "fewlabels", "predict", "s", "long.npy", "--out", "p.csv"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            while process.poll() is None and not any(p.stat().st_size for p in Path().glob(".p.*")):
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=60)[1]
        finally:
            process.kill()

    assert (process.returncode, errors.splitlines()[-1]) == (130, "Error: Stopped.")
    assert set(Path().iterdir()) == before


def test_a_study_takes_a_path_and_not_a_scan():
    with pytest.raises(InputError, match="Give the path of the file"):
        Study.create("s", scan(in_folder(FRAME, Path("pool"))), "y")
