"""Scripts that follow the last release's docs."""

import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fewlabels
from tests.released.interface import (
    RECORDED,
    SUMMARIES,
    options,
    summary_keys,
    write_files,
)
from tests.released.stored import NUMBERS, TRUTH

EUROPEAN = (
    "studies/european.csv --separator ; --decimal , --dates dmy --encoding cp1252 --header-row 2"
)
WORKBOOK = "studies/priced.xlsx --sheet runs"


@pytest.fixture(autouse=True)
def _files(tmp_path):
    write_files(tmp_path)


@pytest.fixture
def summary(run):
    return lambda command: json.loads(run(f"{command} --json").out)


def read(path, **options):
    return pl.read_csv(path, schema_overrides={"sample": pl.String}, **options)


def check_keys(found, recorded):
    for path, kind in recorded.items():
        assert path in found
        # An unknown or infinite number is null, and which ones are depends on the rows chosen.
        if kind != "NoneType":
            assert found[path] in (kind, "NoneType" if kind == "number" else kind), path


@pytest.mark.parametrize("command", RECORDED["options"])
def test_a_released_flag_keeps_its_default_and_its_choices(command):
    then, now = RECORDED["options"][command], options(command)
    for flag, old in then.items():
        assert old["default"] in ("required", now[flag]["default"]), flag
        assert old["values"] == now[flag]["values"], flag
        assert not now[flag]["choices"] or set(old["choices"]) <= set(now[flag]["choices"]), flag
    assert {flag for flag, new in now.items() if new["default"] == "required"} <= then.keys()


@pytest.mark.parametrize(
    ("command", "values"),
    [
        ("demo", "44"),
        ("select", "balanced bss leverage uniform regression classification dmy mdy"),
        ("fit", "auto linear gp trees network online"),
        ("replay", "40"),
        ("learn", "squared quantile poisson logistic hinge exponential adaptive plain"),
    ],
)
def test_help_lists_the_released_choices_and_defaults(command, values, run):
    assert set(values.split()) <= set(re.findall(r"\w+", run(f"{command} --help").out))


@pytest.mark.usefixtures("run", "blank_plots")
@pytest.mark.parametrize("name", SUMMARIES)
def test_a_summary_has_every_documented_key(name):
    found = summary_keys(SUMMARIES[name])
    check_keys(found, RECORDED["summaries"][name])


def test_the_exit_statuses(run):
    assert run("--version").out.strip() == fewlabels.__version__
    for command in "fit nowhere", "select pool.csv --colour red", "nothing":
        assert not run(command, status=2).out
    Path("studies/codes/predictions.csv").mkdir()
    assert not run("fit studies/codes --model linear", status=1).out


def test_select_writes_the_released_sheet(summary):
    command = "select pool.csv --target y --target z --budget 12 --id sample --ignore dose"
    found = summary(f"{command} --text price --task regression --study first")
    assert (found["seed"], found["method"], found["features"]) == (0, "balanced", "linear")
    assert (Path(found["sheet"]), found["pool_size"]) == (Path("first/batch-1.csv"), len(TRUTH))
    assert found["diagnostics"]["rank"] == 5  # A constant, two numbers and three prices.

    assert Path(found["sheet"]).read_bytes().startswith(b"\xef\xbb\xbfpool_row,")
    sheet = read(found["sheet"])
    assert sheet.columns == [
        "pool_row",
        "sample",
        "y",
        "z",
        "sampling_weight",
        "temp",
        "speed",
        "price",
    ]
    assert sheet["pool_row"].to_list() == found["pool_rows"]
    assert sheet["sample", "temp"].equals(TRUTH[sheet["pool_row"] - 1]["sample", "temp"])
    assert_allclose(sheet["sampling_weight"], found["weights"], rtol=1e-5)

    assert summary(f"{command} --seed 7 --xlsx --study second")["seed"] == 7
    assert Path("second/batch-1.xlsx").is_file()


def test_every_command_that_reads_a_table_takes_the_file_options(summary):
    TRUTH["dose", "speed", "yield"].write_csv("short.csv")
    summary("learn short.csv --target yield --save short.npz")
    for name, table in ("european", EUROPEAN), ("workbook", WORKBOOK):
        assert summary(f"select {table} --target y --budget 20 --study {name}")["pool_size"] == 120
        for command in (
            f"predict studies/curved {table} --out {name}.csv",
            f"replay {table} --target temp --budget 20 --seeds 5 --method uniform",
            f"learn {table} --target temp",
            f"sift short.npz {table} --label-rate 0.2 --out {name}-sheet.csv",
        ):
            assert summary(command)["rows"] == 120


def test_more_counts_what_came_before(summary):
    found = summary("more studies/semicolons --budget 5 --decimal , --task regression")
    assert (Path(found["sheet"]).name, len(found["pool_rows"])) == ("batch-3.csv", 5)
    assert found["before"]["exact"].items() >= {"labels": 24, "pending": 2, "failed": 2}.items()


def test_fit_writes_the_released_files(summary):
    table = TRUTH["sample", "slip", "dose", "speed"]
    labels = TRUTH["yield"].to_numpy().copy()
    labels[11], labels[60:] = 900, np.nan
    table.with_columns(y=pl.Series(labels, nan_to_null=True)).write_csv("slips.csv")
    summary("select slips.csv --target y --id sample --budget 1 --study s")
    found = summary("fit s --model linear --task regression --wanted-rmse 5 --decimal .")
    assert {name: Path(path) for name, path in found["files"].items()}.items() >= {
        "predictions": Path("s/predictions.csv"),
        "flags": Path("s/flags.csv"),
        "model": Path("s/model.npz"),
        "report": Path("s/report.html"),
    }.items()
    assert Path("s/report.html").stat().st_size
    target, model = found["targets"]["y"], fewlabels.load("s/model.npz")
    assert (target["labels"], target["pending"], target["wanted_rmse"]) == (60, 1, 5)
    assert 12 in target["suspect_pool_rows"]
    assert target["rmse"]["value"] == pytest.approx(model.rmse.value)

    predictions = read("s/predictions.csv")
    assert predictions.columns[:5] == ["pool_row", "sample", "prediction", "lower", "upper"]
    assert predictions["pool_row"].to_list() == list(range(1, 121))
    expected = np.c_[model.predict(table), *model.predict_interval(table, 0.9)]
    assert_allclose(predictions["prediction", "lower", "upper"], expected, rtol=1e-5)
    flags = read("s/flags.csv")
    assert flags.columns == ["pool_row", "sample", "column", "flag"]
    assert {(8, "007", "slip", "possible typo"), (12, "011", "y", "suspect label")} <= {
        *flags.rows()
    }


def test_predict_names_its_columns_by_target_and_class(run):
    command = "predict studies/frame studies/frame/pool.parquet --out"
    run(command, "out.csv")
    # Later releases may add columns, but only at the end.
    assert read("out.csv").columns[:11] == [
        "pool_row",
        *("prediction_exact", "lower_exact", "upper_exact"),
        *("prediction_grade", *(f"probability_{c}_grade" for c in ("low", "mid", "très high"))),
        *("prediction_passed", "probability_False_passed", "probability_True_passed"),
    ]
    run(command, "out.csv", status=2)
    run(command, "out.csv", "--overwrite")
    for ending in "tsv", "xlsx", "parquet":
        run(command, f"out.{ending}")
        assert fewlabels.scan(f"out.{ending}").columns == read("out.csv").columns


def test_replay_takes_its_released_flags(summary):
    Path("curves.png").touch()
    found = summary(
        "replay labelled.csv --target yield --budget 30 --id sample --ignore grade --text price "
        "--method leverage --features polynomial:2 --task regression --seeds 5 --seed 3 "
        "--plot curves.png --overwrite"
    )
    assert found["chosen"][-1]["labels"] == 30
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")


def test_learn_takes_its_released_flags(summary):
    settings = {"loss": "quantile", "quantile": 0.8, "learning_rate": 0.1, "rule": "plain"}
    settings |= {"decay": 0.3, "l1": 0.001, "l2": 0.002}
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in settings.items())
    found = summary(
        "learn labelled.csv --target yield --importance price --id sample --ignore grade "
        f"--text speed --passes 2 --bits 10 --save m.npz --predictions p.txt --scores {flags}"
    )
    assert found["columns"] == {"temp": "number", "dose": "number", "speed": "text"}
    assert (found["rows"], found["labels"], found["passes"]) == (120, 120, 2)
    model = fewlabels.load("m.npz")
    assert model.get_params().items() >= settings.items()
    assert model.n_features_in_ == 2**10
    assert Path("p.txt").read_text().splitlines()[7].split()[1] == "007"

    for weighting in "--weighted", "--unweighted":
        command = f"learn labelled.csv --load m.npz --label-rate 0.5 --seed 2 {weighting}"
        assert 0 < summary(command)["labels"] < 120


def test_learn_has_its_released_defaults(summary):
    for target, loss, rate in ("yield", "squared", 0.5), ("grade", "logistic", 2):
        found = summary(f"learn labelled.csv --target {target} --save {target}.npz")
        assert (found["loss"], found["learning_rate"], found["passes"]) == (loss, rate, 1)
        model = fewlabels.load(f"{target}.npz")
        assert (model.rule, model.decay, model.n_features_in_) == ("adaptive", 0.5, 2**18)


@pytest.mark.parametrize("weighting", ["--weighted", "--unweighted"])
def test_sift_writes_the_released_sheet(weighting, summary):
    summary("learn labelled.csv --target yield --ignore grade --id sample --save m.npz")
    Path("sheet.csv").touch()
    options = f"--id sample --seed 1 --overwrite {weighting}"
    found = summary(f"sift m.npz pool.csv --label-rate 0.3 --out sheet.csv {options}")
    sheet = read("sheet.csv")
    own = ["pool_row", "sample", "yield", "query_probability", "query_importance"]
    assert sheet.columns == [*own, *NUMBERS, "price"]
    assert len(sheet) == found["queries"] > 0
    assert sheet["sample"].equals(TRUTH["sample"].gather(sheet["pool_row"] - 1))
    importances = 1 / sheet["query_probability"] if weighting == "--weighted" else 1
    assert_allclose(sheet["query_importance"], importances, rtol=1e-6)
