"""Drivers, shares, comparisons, audits and levels, through the commands and their report."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import fewlabels
from tests.helpers import fill_in, lab_table, positions_in, read_rows


def found(run, command, target="y"):
    return json.loads(run(f"{command} --json").out)["targets"][target]


def report(study):
    return Path(study, "report.html").read_text("utf-8")


@pytest.fixture
def lab(run):
    table, labels = lab_table(300)
    table.to_csv("pool.csv", index=False)
    run("select pool.csv --target y --id sample --budget 60 --study lab")
    fill_in("lab/batch-1.csv", labels)
    return table, labels


@pytest.fixture
def ledger(run):
    random = np.random.default_rng(0)
    book = random.lognormal(6, 1.2, 2000).round(2)
    pd.DataFrame({"book": book, "age": random.integers(9, size=2000)}).to_csv("l.csv", index=False)
    return book, (book * np.where(random.random(2000) < 0.04, 0.5, 1)).round(2)


@pytest.fixture
def systems(run):
    random = np.random.default_rng(0)
    truth = random.choice(["yes", "no"], 900)
    a = np.where(random.random(900) < 0.9, truth, random.choice(["yes", "no"], 900))
    b = np.where(random.random(900) < 0.7, a, random.choice(["yes", "no"], 900))
    table = pd.DataFrame({"said_a": a, "said_b": b, "desk": random.choice(["x", "y"], 900)})
    table.assign(length=random.random(900)).to_csv("s.csv", index=False)
    return table, truth


def test_the_model_that_predicts_says_what_drives_it(run, lab):
    table, labels = lab
    printed = run("fit lab --model gp").out
    assert "What drives it? 'temp'" in printed
    assert "Coefficients" not in printed + report("lab")
    assert "The effect of temp" in report("lab")
    shares = found(run, "fit lab")["importance"]
    assert shares["temp"]["value"] == pytest.approx((2 * table.temp).var() / labels.var(), abs=0.05)
    assert "Coefficients" in run("fit lab --model linear").out


def test_limits_are_remembered_until_taken_back(run, lab):
    labels = lab[1]
    run("fit lab --above 80 --below -5")
    both = found(run, "fit lab --by solvent")
    assert both["above"]["lower"] <= np.mean(labels > 80) <= both["above"]["upper"] < 0.3
    assert (both["below"]["limit"], len(both["above"]["groups"])) == (-5, 3)
    assert "above" not in found(run, "fit lab --above none")


def test_the_level_reaches_every_interval(run, lab):
    def width(path):
        return np.mean([float(row["upper"]) - float(row["lower"]) for row in read_rows(path)])

    usual, before = found(run, "fit lab --model linear"), width("lab/predictions.csv")
    printed, ratio = run("fit lab --level 0.5").out, norm.ppf(0.75) / norm.ppf(0.95)
    assert "50% interval" in printed
    assert "90%" not in printed + report("lab").replace("90%)", "").split("Coefficients")[0]
    narrow = found(run, "fit lab")
    for key in "rmse", "mean":
        ends = [each[key]["upper"] - each[key]["lower"] for each in (narrow, usual)]
        assert ends[0] / ends[1] == pytest.approx(ratio, rel=0.25)
    assert width("lab/predictions.csv") / before == pytest.approx(ratio, rel=0.25)
    assert fewlabels.load("lab/model.npz").rmse.upper == narrow["rmse"]["upper"]
    run("predict lab pool.csv --out again.csv --level 0.9")
    assert width("again.csv") == pytest.approx(before)


def test_an_audit_is_signed_once_it_has_the_rows_that_it_asks_for(run, ledger):
    book, values = ledger
    run("select l.csv --target y --size book --budget 60 --study audit --seed 3")
    fill_in("audit/batch-1.csv", values, typed={0: ""})
    materiality = round(0.05 * book.sum())
    assert found(run, f"fit audit --materiality {materiality}")["audit"]["verdict"] == "incomplete"
    fill_in("audit/batch-1.csv", values)
    first = found(run, "fit audit")
    audit, rows = first["audit"], positions_in("audit/batch-1.csv")
    assert audit["errors_found"] == np.count_nonzero(book[rows] != values[rows])
    assert audit["error"]["upper"] == pytest.approx(book.sum() - first["total"]["lower"])
    assert audit["error"]["upper"] > materiality > (book - values).sum()
    assert audit["verdict"] == "undecided"

    run(f"more audit --budget {2 * audit['labels_needed']}")
    fill_in("audit/batch-2.csv", values)
    audit, page = found(run, "fit audit")["audit"], report("audit")
    assert audit["verdict"] == "within"
    assert [(each["seed"], each["drawn_at"] in page) for each in audit["batches"]] == [
        ("3", True)
    ] * 2
    assert not {"Rho", "Spectrum", "RMSE", "Coefficients"} & {*page.replace("(", " ").split()}
    assert found(run, "fit audit --materiality 10")["audit"]["verdict"] != "within"
    assert found(run, "fit audit --level 0.8")["audit"]["error"]["upper"] < audit["error"]["upper"]


def test_rows_that_were_not_drawn_by_size_give_no_verdict(run, refused, ledger):
    book, values = ledger
    run("select l.csv --target y --goal mean --budget 30 --study audit")
    fill_in("audit/batch-1.csv", values)
    run("fit audit")
    assert "--size" in refused("fit audit --materiality 1000")
    assert "fewlabels more" in refused("fit audit --size book --materiality 1000")
    run("more audit --size book --budget 40")
    fill_in("audit/batch-2.csv", values)
    audit = found(run, "fit audit --materiality 1000")["audit"]
    assert [each["sheet"] for each in audit["batches"]] == ["batch-2.csv"]
    assert audit["interval"] == pytest.approx(book.sum() / 40, rel=0.15)

    pd.DataFrame({"book": [9e5, 8e5], "age": 1}).to_csv("late.csv", index=False)
    run("update audit late.csv --append")
    assert "as it is now" in refused("fit audit")


def test_two_ignored_columns_are_compared_by_group(run, systems):
    table, truth = systems
    hidden = "--ignore said_a --ignore said_b"
    run(f"select s.csv --target y --compare said_a said_b {hidden} --budget 90 --study s")
    assert "said_a" not in Path("s/batch-1.csv").read_text("utf-8")
    fill_in("s/batch-1.csv", truth)
    answer = found(run, "fit s --by desk")["comparison"]
    gaps = 1 * (table.said_a == truth) - (table.said_b == truth)
    assert answer["winner"] == "said_a"
    assert answer["difference"]["value"] == pytest.approx(gaps.mean(), abs=0.03)
    for group in answer["difference"]["groups"]:
        assert group["value"] == pytest.approx(gaps[table.desk == group["group"]].mean(), abs=0.05)
    assert "By desk" in report("s")


def test_two_targets_are_compared_where_their_systems_differ(run, systems):
    table, truth = systems
    run("select s.csv --target a_ok --target b_ok --compare b_ok a_ok --budget 90 --study s")
    assert (table.said_a != table.said_b)[positions_in("s/batch-1.csv")].mean() > 0.5
    fill_in("s/batch-1.csv", 1 * (table.said_a == truth), "a_ok")
    fill_in("s/batch-1.csv", np.where(table.said_b == truth, "right", "wrong"), "b_ok")
    answer = found(run, "fit s", "b_ok")["comparison"]
    hits = (table.said_b == truth).mean(), (table.said_a == truth).mean()
    assert (answer["winner"], answer["measure"]) == ("a_ok", "accuracy")
    assert answer["difference"]["value"] == pytest.approx(hits[0] - hits[1], abs=0.03)
    assert answer["sides"]["b_ok"]["value"] == pytest.approx(hits[0], abs=0.08)


def test_a_study_in_memory_keeps_the_ignored_column_that_it_draws_by(run, ledger):
    pool = pd.read_csv("l.csv")
    rows = fewlabels.Study.create("a", pool, "y", ignore="book", size="book").ask(40).rows
    fewlabels.Study.open("a").tell(rows, ledger[1][rows])
    total = fewlabels.Study.open("a").fit(materiality=1e6).total()
    assert total.lower <= ledger[1].sum() <= total.upper < 1.1 * ledger[0].sum()


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ("--level 95", "such as 0.95"),
        ("--above high", "Give a number"),
        ("--materiality -5", "above 0"),
        ("--size solvent", "plain number"),
        ("--compare temp y", "two columns"),
        ("--compare temp solvent", "plain number"),
        ("--size mass --goal max", "goal 'mean'"),
    ],
)
def test_a_question_that_cannot_apply_changes_nothing(run, refused, lab, options, remedy):
    run("status lab")
    assert remedy in refused(f"fit lab {options}")
