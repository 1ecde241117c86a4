import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.signal import savgol_filter

import fewlabels
from fewlabels import InputError, Study
from fewlabels._features.columns import derivative
from tests.helpers import fill_in, read_rows

pytestmark = pytest.mark.usefixtures("blank_plots")

RANDOM = np.random.default_rng(0)
CAUSES = RANDOM.normal(size=(150, 3))
VECTORS = (CAUSES @ RANDOM.normal(size=(3, 40))).round(6)
PLAIN = pl.DataFrame({"id": [f"P{n}" for n in range(150)], "dose": RANDOM.random(150).round(3)})
TABLE = PLAIN.with_columns(vectors=pl.Series(VECTORS.tolist()))
TRUTH = CAUSES[:, 0] + 2 * PLAIN["dose"].to_numpy()


def written(form, stem, rows=slice(None)):
    """The words that name the table in a command."""
    if form == "npy":
        PLAIN[rows].write_csv(f"{stem}.csv")
        np.save(f"{stem}.npy", VECTORS[rows])
        return f"{stem}.csv --vectors {stem}.npy"
    (TABLE[rows].write_ndjson if form == "jsonl" else TABLE[rows].write_parquet)(f"{stem}.{form}")
    return f"{stem}.{form}"


@pytest.mark.parametrize("in_pieces", [False, True])
@pytest.mark.parametrize("form", ["parquet", "jsonl", "npy"])
def test_vectors_are_one_block_in_every_form_and_stay_out_of_sheets(
    form, in_pieces, run, monkeypatch
):
    expected = fewlabels.select(TABLE.drop("id"), 25, random_state=0).rows
    if in_pieces:
        monkeypatch.setattr("fewlabels._tables.pieces.PIECE_CELLS", 2000)
        monkeypatch.setattr("fewlabels._tables.reader.WHOLE_BYTES", 0)
        monkeypatch.setattr("fewlabels._tables.reader.TEXT_BYTES", 20_000)
        monkeypatch.setattr("fewlabels._tables.formats.npy.EVIDENCE_ROWS", 20)
        monkeypatch.setattr("fewlabels._tables.pieces.Pieces.with_head.__defaults__", (20,))
    command = f"select {written(form, 'pool')} --target y --id id --budget 25 --study s --json"
    summary = json.loads(run(command).out)
    assert summary["pool_rows"] == (expected + 1).tolist()
    assert list(summary["columns"]) == ["dose", "vectors", "id", "y"]
    assert "a vector of 40 numbers" in summary["columns"]["vectors"]
    assert list(fill_in("s/batch-1.csv", TRUTH)[0]) == [
        *("pool_row", "id", "y", "sampling_weight", "dose")
    ]
    run("fit s")
    run(f"predict s {written(form, 'new', slice(None, None, -3))} --out out.csv")
    predicted = [float(row["prediction"]) for row in read_rows("out.csv")]
    assert_allclose(predicted, TRUTH[::-3], atol=0.05)


def test_a_pool_of_vectors_alone_has_sheets_exports_and_runs(run):
    """No column is left to show, and yet every row has its line."""
    study = Study.create("s", TABLE[["vectors"]], "y", random_state=0)
    rows = study.ask(6).rows + 1
    assert [int(line["pool_row"]) for line in read_rows("s/batch-1.csv")] == rows.tolist()
    run("export s --out tasks.jsonl")
    assert sorted(pl.read_ndjson("tasks.jsonl")["pool_row"]) == sorted(rows)
    run("export s --out tasks.json --format label-studio")
    assert len(json.loads(Path("tasks.json").read_text())) == 6
    study.run(lambda row: row["vectors"][0], 6)
    runs = pl.read_csv("s/runs.csv")
    assert_allclose(runs["y"], VECTORS[runs["pool_row"] - 1, 0])
    assert sorted(runs["pool_row"]) == sorted(rows)


def test_frames_of_any_library_give_the_same_rows_whatever_the_unit():
    def rows(table):
        return fewlabels.select(table, 20, random_state=0).rows.tolist()

    frame = pd.DataFrame({"dose": PLAIN["dose"].to_numpy(), "vectors": list(VECTORS)})
    assert rows(frame) == rows(TABLE.drop("id"))
    assert rows(PLAIN.drop("id").with_columns(vectors=1000 * VECTORS + 5)) == rows(frame)


def test_a_blank_vector_is_the_average_one():
    cells = [None, [], *VECTORS[2:].tolist()]
    chosen = fewlabels.select(table := pl.DataFrame({"v": cells}), 20, exclude=[0, 1])
    assert "2 blanks" in chosen.columns["v"]
    model = fewlabels.fit(chosen, CAUSES[chosen.rows, 0], model="linear")
    assert_allclose(model.predict(table)[:2], CAUSES[2:, 0].mean(), atol=1e-3)
    with pytest.raises(InputError, match="has 39 numbers, where the pool's have 40"):
        model.predict(pl.DataFrame({"v": VECTORS[:, 1:]}))
    with pytest.raises(InputError, match="has no column 'v'"):
        model.predict(PLAIN)


def test_a_study_notices_changed_vectors_and_follows_an_update(run):
    run(f"select {written('npy', 'pool')} --target y --id id --budget 20 --study s")
    fill_in("s/batch-1.csv", TRUTH)
    np.save("pool.npy", VECTORS[::-1])
    assert "has changed" in run("fit s", status=2).err
    run(f"update s {written('npy', 'pool', slice(None, 20, -1))}")
    seen = []
    model = Study.open("s").run(lambda row: seen.append(row) or TRUTH[int(row["id"][1:])], 25)
    assert seen[0]["vectors"] == VECTORS[int(seen[0]["id"][1:])].tolist()
    assert model.n_labels == 25
    assert_allclose(model.predict(TABLE), TRUTH, atol=0.05)


def test_vectors_that_do_not_fit_the_table_are_refused(run, refused):
    def refusal(words):
        return refused(f"select {words} --target y --budget 9 --study s")

    PLAIN.write_csv("pool.csv")
    assert "is not a file beside pool.csv" in refusal("pool.csv --vectors gone.npy")
    for matrix, message in [
        (VECTORS[1:], "has 149 rows, and pool.csv has 150"),
        (VECTORS[:, 0], "has shape (150,)"),
        (np.where(VECTORS > 3, np.inf, VECTORS), "is infinite"),
    ]:
        np.save("bad.npy", matrix)
        assert message in refusal("pool.csv --vectors bad.npy")
    Path("bad.npy").write_text("1,2,3")
    assert "bad.npy" in refusal("pool.csv --vectors bad.npy")

    PLAIN.with_columns(v=pl.Series([[1.0], *VECTORS[1:].tolist()])).write_parquet("ragged.parquet")
    assert "row 1, column 'v': this vector has 1 number," in refusal("ragged.parquet")
    run("select ragged.parquet --ignore v --target y --budget 9 --study s")


def test_reading_text_loads_no_encoder(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    table = pl.DataFrame({"note": [f"red part {n}" for n in range(150)], "dose": PLAIN["dose"]})
    assert len(fewlabels.select(table, 5)) == 5
    with pytest.raises(InputError, match=r"pip install 'fewlabels\[embed\]'"):
        fewlabels.select(table, 5, embed=True)


def test_a_spectrum_is_read_by_its_derivative_whatever_its_baseline(run):
    peaks = np.exp(-(((np.arange(60) - np.array([[15], [30], [45]])) / 5) ** 2))
    names = [f"nm:{400 + 2 * point}" for point in range(60)]
    table = PLAIN.hstack(pl.DataFrame(CAUSES @ peaks, names))
    table.write_csv("pool.csv")
    command = "select pool.csv --target y --id id --budget 25 --study s --spectrum"
    assert "cannot be used" in run(command, "nm:400:nm:404", status=2).err
    run(command, "nm:400:nm:518")
    assert "nm:400" not in fill_in("s/batch-1.csv", TRUTH)[0]

    study = Study.open("s")
    study.update(table.reverse())
    shifted = table.with_columns(pl.col(names) + 100).with_columns(
        pl.lit(None, float).alias("nm:402")
    )
    assert_allclose(study.fit().predict(shifted), TRUTH, atol=0.05)

    chosen = fewlabels.select(pl.DataFrame({"s": CAUSES @ peaks}), 9, spectrum="s")
    assert chosen.columns == {"s": "used as a spectrum of 60 points, by its first derivative"}


def test_the_derivative_is_savitzky_and_golays():
    spectra = RANDOM.normal(size=(3, 700))
    assert_allclose(
        derivative(spectra), savgol_filter(spectra, 21, 2, deriv=1)[:, 10:-10], atol=1e-12
    )
