"""Models saved by the first version open, predict and go on learning in every later one."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fewlabels

FOLDER = Path(__file__).parents[1] / "fixtures" / "online-1"
RECORDED = json.loads((FOLDER / "recorded.json").read_text("utf-8"))


@pytest.mark.parametrize(
    ("name", "later", "options", "classes"),
    [
        ("table", "later.csv", "", ["high", "low", "mid"]),
        ("text", "later.vw", "--label-rate 0.5", ["-1", "+1"]),
    ],
)
def test_a_commands_model_goes_on_as_the_unbroken_run_did(run, name, later, options, classes):
    command = f"learn {options} --json --scores --predictions scores --load"
    summary = json.loads(run(command, FOLDER / f"{name}.npz", FOLDER / later).out)
    assert summary["classes"] == classes
    assert summary["labels"] > 5
    assert_allclose(np.loadtxt("scores", delimiter=","), RECORDED[name], rtol=1e-9)


def test_a_sampler_predicts_asks_and_learns_as_it_did():
    sampler, recorded = fewlabels.load(FOLDER / "sampler.npz"), RECORDED["sampler"]
    assert_allclose(sampler.model.predict(recorded["rows"]), recorded["predictions"], rtol=1e-9)
    queries = sampler.ask(recorded["rows"])
    assert queries.rows.tolist() == recorded["asked"]
    sampler.tell(queries, np.array(recorded["labels"])[queries.rows])
    assert_allclose(sampler.model.coef_, recorded["coef"], rtol=1e-9)
    assert sampler.error == pytest.approx(recorded["error"], rel=1e-9)
