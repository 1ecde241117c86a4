import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fewlabels._cli import output
from tests.helpers import design, fill_in, lab_table, least_squares, positions_in, read_rows

TABLE, LABELS = lab_table()
SELECT = "select pool.csv --target y --study s"


@pytest.fixture(autouse=True)
def pool(run):
    TABLE.to_csv("pool.csv", index=False)


@pytest.fixture
def fitted(run):
    run(SELECT, "--budget", 40, "--id", "sample")
    fill_in("s/batch-1.csv", LABELS)
    return run("fit s")


@pytest.mark.parametrize("name", ["california_raw", "diamonds"])
def test_the_whole_loop_on_real_tables(run, real_tables, name):
    table = pd.read_csv(real_tables / f"{name}.csv.gz")
    target = table.columns[-1]
    labels = table.pop(target).to_numpy()
    table.to_csv("real.csv", index=False)

    run(f"select real.csv --target {target} --budget 250 --study s")
    fill_in("s/batch-1.csv", labels, target)
    # One run's coverage is steady only for the linear fit. A blend's is tested over many seeds.
    run("fit s --model linear")
    run("predict s real.csv --out p.csv")

    columns = pd.get_dummies(table, dtype=float)
    columns = design(columns.fillna(columns.median()))
    best = np.std(labels - columns @ least_squares(columns, labels))
    predicted = pd.read_csv("p.csv")
    assert np.sqrt(np.mean((predicted.prediction - labels) ** 2)) < 1.1 * best
    assert np.mean((predicted.lower <= labels) & (labels <= predicted.upper)) > 0.85


def test_select_explains_columns_and_diagnostics(run):
    out = run(SELECT, "--epsilon", 1, "--method", "bss", "--ignore", "made", "--verbose").out
    for phrase in (
        "'sample': left out: it looks like an ID",
        "'solvent': used as 3 categories",
        "'made': left out, as asked",
        "Rank 6: the model has 6 unknowns",
        *("Noise gain", "Spectrum", "Condition number K", "Pool size that K calls for", "Rho"),
        *("Norm preserving", "Noise controlling (no draw weighs too much): held"),
        "fewlabels fit s",
    ):
        assert phrase in out


def test_the_papers_figures_are_kept_for_verbose_json_and_the_report(run):
    out = run(SELECT, "--budget", 20, "--id", "sample").out
    assert "That makes 20 labels for the model's 7 unknowns" in out
    assert not re.search(r"Spectrum|\bK\b|Rho|Noise gain|Rank|seed", out)
    fill_in("s/batch-1.csv", LABELS)
    low, *_, high = json.loads(run("more s --budget 5 --json").out)["diagnostics"]["spectrum"]
    run("fit s --model linear")
    last_section = Path("s/report.html").read_text("utf-8").rpartition("<h2>")[2]
    assert f"Spectrum {low:.2f} to {high:.2f}" in last_section
    assert "Condition number K" in run("more s --budget 5 --verbose").out


def test_one_run_gives_one_count_of_directions(run):
    pd.DataFrame(np.random.default_rng(0).normal(size=(60, 30))).to_csv("pool.csv", index=False)
    outcome = run(SELECT, "--budget", 10, "--verbose")
    assert re.findall(r"(\d+) (?:leading )?directions", outcome.err + outcome.out) == ["3"]


def test_numbers_can_be_declared_categories(run):
    TABLE.assign(lot=np.arange(120) % 4).to_csv("pool.csv", index=False)
    assert "'lot': used as 4 categories" in run(SELECT, "--budget", 30, "--text", "lot").out


def test_a_near_miss_of_the_targets_name_is_pointed_out(run):
    assert "If 'mass' was meant" in run("select pool.csv --target masss --budget 30 --study s").err


@pytest.mark.parametrize("out", ["p.csv", "p.tsv", "p.csv.gz", "p.xlsx", "p.parquet"])
def test_predict_matches_the_studys_predictions_for_reordered_rows_and_columns(run, fitted, out):
    TABLE[::-1][TABLE.columns[::-1]].to_csv("new.csv", index=False)
    Path("pool.csv").unlink()
    run("predict s new.csv --out", out)

    if out.endswith(("xlsx", "parquet")):
        found = (
            pd.read_excel(out, engine="openpyxl")
            if "xlsx" in out
            else pd.DataFrame(pl.read_parquet(out).to_dict(as_series=False))
        )
    else:
        found = pd.read_csv(out, sep="\t" if "tsv" in out else ",")
    expected = pd.read_csv("s/predictions.csv")[::-1].reset_index(drop=True)
    assert list(found) == [
        "pool_row",
        "sample",
        "prediction",
        "lower",
        "upper",
        "outside_labelled_range",
    ]
    pd.testing.assert_frame_equal(found, expected.assign(pool_row=range(1, 121)), check_dtype=False)


def test_predict_says_what_it_guessed(run, fitted):
    TABLE[:3].assign(solvent=["water", "acetone", "water"], temp=[20, 20, 500]).to_csv(
        "new.csv", index=False
    )
    outcome = run("predict s new.csv --out p.csv --json")
    assert "'solvent' has 'acetone'" in outcome.err
    assert json.loads(outcome.out)["far_pool_rows"] == {"y": [2, 3]}


def test_predict_reads_a_doubtful_file_as_the_pool_was_read(run):
    TABLE[["temp", "mass"]].to_csv("pool.csv", index=False, sep="\t", decimal=",")
    run(SELECT, "--budget", 20)
    fill_in("s/batch-1.csv", (TABLE.mass * 10).round().astype(int), separator="\t")
    run("fit s")
    Path("new.csv").write_text("temp\tmass\n20\t4.500\n")
    assert "read '4.500' as 4500" in run("predict s new.csv --out p.parquet").err
    assert pl.read_parquet("p.parquet")["prediction"][0] == pytest.approx(45_000)


def test_predict_overwrites_only_when_told_and_never_the_data(run, refused, fitted):
    Path("p.csv").write_text("mine")
    assert "--overwrite" in refused("predict s pool.csv --out p.csv")
    for precious in "pool.csv", "s/batch-1.csv", "s/study.db":
        assert "Give another name" in refused("predict s pool.csv --overwrite --out", precious)
    assert "does not exist" in refused("predict s pool.csv --out nowhere/p.csv")
    run("predict s pool.csv --out p.csv --overwrite")
    assert len(read_rows("p.csv")) == 120


def test_fit_flags_a_slip_in_a_label_and_in_a_cell(run):
    TABLE.assign(mass=TABLE.mass.mask(TABLE.index == 8, 2.5e9)).to_csv("pool.csv", index=False)
    assert "Possible typo at pool_row 9, column" in run(SELECT, "--budget", 40).err
    fill_in("s/batch-1.csv", LABELS, typed={20: 7000})
    slipped = positions_in("s/batch-1.csv")[20] + 1

    assert f"Suspect label at pool_row {slipped}:" in run("fit s").err
    flags = {(int(row["pool_row"]), row["flag"]) for row in read_rows("s/flags.csv")}
    assert {(9, "possible typo"), (slipped, "suspect label")} <= flags


def test_fit_plans_for_a_wanted_error(run, fitted):
    curve = json.loads(run("fit s --json").out)["targets"]["y"]["learning_curve"]
    assert [point["labels"] for point in curve] == [40, 80, 120]
    wanted = curve[1]["rmse"]["value"] + 1e-9
    assert "takes about 40 more labels (90% range: 0 to" in run("fit s --wanted-rmse", wanted).out
    assert "out of reach for this model" in run("fit s --wanted-rmse 0.2").out
    assert "already reached" in run("fit s --wanted-rmse 50").out


@pytest.mark.parametrize(
    ("budget", "constant", "phrase"),
    [
        (7, False, "error is unknown"),
        (120, False, "Every row has a label"),
        (20, True, "All the labels are the same"),
    ],
)
def test_fit_copes_at_the_extremes(run, budget, constant, phrase):
    run(SELECT, "--budget", budget)
    fill_in("s/batch-1.csv", np.full(120, 0.1) if constant else LABELS)
    assert phrase in run("fit s").out
    assert phrase in Path("s/report.html").read_text()
    assert (
        json.loads(run("fit s --json").out, parse_constant=pytest.fail)["targets"]["y"]["labels"]
        == budget
    )


def test_the_report_is_self_contained_and_leads_with_the_answer(fitted):
    page = Path("s/report.html").read_text()
    parts = [
        *("How good is the model?", "Should I label more?", "What drives it?"),
        "Where the chosen rows lie",
        *("Predicted against measured", "Learning curve", "What was done to each"),
    ]
    places = [page.index(part) for part in parts]
    assert places == sorted(places)
    assert re.search(r"The typical error.*?\)\.", fitted.out)[0] in page
    assert [link[:22] for link in re.findall(r'(?:src|href)="(.*?)"', page)] == [
        "data:image/png;base64,"
    ] * 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--budget -5", "from 1 to 120"),
        ("--budget 30 --features cubic", "polynomial:DEGREE"),
        ("--budget 30 --features polynomial:40", "Use degree"),
        ("--budget 30 --features linear:as-is", "method 'bss'"),
        ("--budget 121", "only 120 rows"),
        ("--budget many", "--budget"),
        ("", "just one of"),
        ("--budget 20 --epsilon 1", "both budget and epsilon"),
        ("--max-cost 20", "needs prices"),
        ("--budget 20 --id smaple", "Did you mean 'sample'?"),
        ("--budget 20 --ignore colour", "no column 'colour'"),
        ("--budget 20 --id solvent", "is in both row"),
        ("--budget 20 --method best", "balanced"),
        ("--budget 20 --target pool_row", "cannot be called"),
        ("--budget 20 --encoding klingon", "unknown"),
        ("--budget 20 --nonsense", "--nonsense"),
    ],
)
def test_bad_options_get_one_message_and_no_folder(refused, options, message):
    assert message in refused(f"{SELECT} {options}")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "pool.csv is empty"),
        ("a,b\n", "no rows"),
        ("y\n\n1\n", "no columns"),
        ("a,b\n1,2\n3,inf\n", "pool.csv, row 3, column 'b': the value inf is infinite"),
        ("a,y\n1,2\n3,5\n", "fewlabels replay"),
        ("a,y\n1,high\n2,5\n3,\n", "row 2, column 'y': the label 'high' is not a number"),
    ],
)
def test_bad_pools_get_one_message_and_no_folder(refused, content, message):
    Path("pool.csv").write_text(content)
    assert message in refused(SELECT, "--budget", 2)


def test_a_repeated_id_names_both_rows(refused):
    TABLE.replace({"sample": {"S090": "S004"}}).to_csv("pool.csv", index=False)
    assert "'S004' is in both row 6 and row 92" in refused(SELECT, "--budget", 20, "--id", "sample")


def test_steps_out_of_order_say_what_to_do(run, refused):
    assert "cannot be read" in refused("select absent.csv --target y --budget 9 --study s")
    assert "is not a study" in refused("fit s")
    run(SELECT, "--budget", 20)
    assert "s already exists" in refused(SELECT, "--budget", 20)
    assert "already exists" in refused("select pool.csv --target y --budget 9 --study pool.csv")
    assert f"Fill in the empty cells of that column in {Path('s/batch-1.csv')}" in refused("fit s")
    assert "no model yet" in refused("predict s pool.csv --out p.csv")


def test_a_long_job_shows_its_stages_on_standard_error(run, monkeypatch):
    monkeypatch.setattr(output, "_QUIET_SECONDS", -1)
    outcome = run(SELECT, "--budget", 20, "--json")
    assert outcome.err.splitlines() == [
        "Reading pool.csv ...",
        "Examining 120 rows ...",
        "Choosing rows ...",
    ]
    assert json.loads(outcome.out)["draws"] == 20


@pytest.mark.parametrize(
    ("command", "absent"),
    [
        ("--help", {"numpy", "polars", "sklearn", "numba", "matplotlib"}),
        (f"{SELECT} --budget 20", {"sklearn", "matplotlib", "pandas"}),
    ],
)
def test_commands_import_only_what_they_need(command, absent):
    script = (
        "import sys; from fewlabels._cli.main import main; assert not main(); print(*sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, *command.split()], capture_output=True, text=True, check=True
    )
    assert not absent & set(done.stdout.splitlines()[-1].split())


@pytest.mark.parametrize("disguise", [TypeError, OSError, BaseException, None])
def test_ctrl_c_ends_in_stopped_whatever_a_library_makes_of_it(run, monkeypatch, disguise):
    def library(*arguments, **options):
        monkeypatch.setattr(pl.DataFrame, "__init__", real)
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            if disguise:
                raise disguise("argument 'values': KeyboardInterrupt") from None
        real(*arguments, **options)

    Path("pool.csv").write_text("a\n1\n2\n3\n")
    real = pl.DataFrame.__init__
    monkeypatch.setattr(pl.DataFrame, "__init__", library)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        said = run("select pool.csv --target y --budget 2 --study s", status=130).err
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert (said, Path("s").exists()) == ("Error: Stopped.\n", False)
