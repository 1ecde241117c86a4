"""Models saved in each format open, predict and go on learning in every later version."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fewlabels

FIXTURES = Path(__file__).parents[1] / "fixtures"


def stored(version, name):
    folder = FIXTURES / f"online-{version}"
    return folder / f"{name}.npz", json.loads((folder / "recorded.json").read_text("utf-8"))[name]


@pytest.mark.parametrize(
    ("version", "name", "later", "options", "classes"),
    [
        (1, "table", "later.csv", "", ["high", "low", "mid"]),
        (1, "text", "later.vw", "--label-rate 0.5", ["-1", "+1"]),
        (2, "table", "table.csv", "", None),
        (2, "replay", "replay.csv", "--label-rate 0.3", None),
        (2, "amounts", "amounts.vw", "", None),
        (2, "classes", "classes.vw", "", ["-1", "+1"]),
    ],
)
def test_a_commands_model_goes_on_as_the_unbroken_run_did(
    run, version, name, later, options, classes
):
    path, recorded = stored(version, name)
    command = f"learn {options} --json --scores --predictions scores --load"
    summary = json.loads(run(command, path, path.with_name(later)).out)
    assert summary["classes"] == classes
    assert summary["labels"] > 5
    assert_allclose(np.loadtxt("scores", delimiter=","), recorded, rtol=1e-9)


@pytest.mark.parametrize("version", [1, 2])
def test_a_sampler_predicts_asks_and_learns_as_it_did(version):
    path, recorded = stored(version, "sampler")
    sampler = fewlabels.load(path)
    assert_allclose(sampler.model.predict(recorded["rows"]), recorded["predictions"], rtol=1e-9)
    queries = sampler.ask(recorded["rows"])
    assert queries.rows.tolist() == recorded["asked"]
    sampler.tell(queries, np.array(recorded["labels"])[queries.rows])
    assert_allclose(sampler.model.coef_, recorded["coef"], rtol=1e-9)
    assert sampler.error == pytest.approx(recorded["error"], rel=1e-9)
