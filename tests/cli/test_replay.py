import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fewlabels._cli.replay import verdict
from fewlabels._study.replay import Replay, ReplayCurve
from tests.helpers import curved_labels, design, least_squares, skewed_pool

REPLAY = "replay t.csv --target y --budget 40 --model linear"


def save(pool, labels):
    pd.DataFrame(pool).add_prefix("x").assign(y=labels).to_csv("t.csv", index=False)


def test_the_labels_saved_are_confirmed_by_plain_random_fits(run):
    pool = skewed_pool(1000, 3)
    labels = curved_labels(pool) + np.abs(pool[:, 2])
    save(pool, labels)

    summary = json.loads(run(REPLAY, "--json", "--seeds", 30, "--plot", "curves.png").out)

    def random_error(count):
        random, columns = np.random.default_rng(1), design(pool)
        picks = (random.choice(1000, round(count), replace=False) for _ in range(300))
        fits = [least_squares(columns[rows], labels[rows]) for rows in picks]
        return np.median([np.sqrt(np.mean((columns @ fit - labels) ** 2)) for fit in fits])

    ours, needs = summary["chosen"][-1], summary["random_needs"]
    assert ours["labels"] == 40
    assert summary["full_rmse"] < ours["lower"] < ours["rmse"] < ours["upper"]
    assert random_error(needs["lower"]) > ours["rmse"] > random_error(needs["upper"])
    assert f"Labels saved: about {needs['value'] - 40:,.0f}." in summary["verdict"]
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("noise", [0, 1])
def test_it_says_so_when_random_rows_do_as_well(run, noise):
    random = np.random.default_rng(0)
    pool = random.uniform(size=(600, 3))
    save(pool, pool.sum(axis=1) + noise * random.normal(size=600))
    out = run(REPLAY, "--seeds", 12).out
    assert "random rows do as well" in out
    assert "Labels saved" not in out


@pytest.mark.parametrize(
    ("needs", "phrase"),
    [
        ((81, 64, 99), "Labels saved: about 21."),
        ((81, 55, 99), "cannot tell whether"),
        ((63, 55, 70), "random rows do as well on this table"),
        ((np.inf, 60.2, np.inf), "cannot tell whether"),
    ],
)
def test_the_verdict_agrees_with_the_interval_beside_it(needs, phrase):
    ours, theirs = (ReplayCurve(np.array([count]), np.ones((1, 5))) for count in (60, 240))
    result = Replay(1000, False, 0.5, ours, theirs, needs, [])
    assert phrase in verdict(result)
    assert result.random_does_as_well == ("on this table" in phrase)


def test_by_default_it_replays_the_default_model_in_batches(run):
    pool = np.random.default_rng(0).uniform(-2, 2, (300, 2))
    save(pool, np.cos(2 * pool[:, 0]) + pool[:, 1] ** 2)
    summary = json.loads(run("replay t.csv --target y --budget 32 --seeds 5 --json").out)
    assert [point["labels"] for point in summary["chosen"]] == [8, 16, 24, 32]
    # No straight line comes within 1.3 of these labels.
    assert summary["full_rmse"] < summary["chosen"][-1]["rmse"] < summary["random"][3]["rmse"] < 0.5


def test_rows_without_a_label_are_left_out_and_counted(run):
    pool = skewed_pool(200, 2)
    save(pool, np.where(np.arange(200) < 30, np.nan, curved_labels(pool)))
    outcome = run(REPLAY, "--seeds", 5)
    assert "30 rows without a label" in outcome.err
    assert "all 170 rows" in outcome.out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target z --budget 20", "no column 'z'"),
        ("--target y --budget 500", "from 3 to 200"),
        ("--target y --budget 20 --seeds 1", "5 or more"),
        ("--target y --budget 20 --plot t.csv", "will not be replaced"),
    ],
)
def test_bad_options_are_named(refused, options, message):
    save(skewed_pool(200, 2), np.arange(200.0))
    assert message in refused(f"replay t.csv {options}")


def test_a_spectrum_beside_the_table_is_replayed_by_its_slopes(run):
    random = np.random.default_rng(0)
    slopes, baselines = random.normal(size=(2, 200, 1))
    np.save("t.npy", slopes * np.linspace(-1, 1, 20) + baselines)
    pd.DataFrame({"y": baselines[:, 0]}).to_csv("t.csv", index=False)
    errors = [
        json.loads(run(f"{REPLAY} --seeds 5 --vectors t.npy --json {more}").out)["chosen"][-1]
        for more in ("", "--spectrum Vectors")
    ]
    # The labels are the baselines, which a derivative does not see.
    assert errors[0]["rmse"] < 0.05 < 0.5 < errors[1]["rmse"]
