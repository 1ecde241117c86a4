import numpy as np
import polars as pl
import pytest

from fewlabels import Ranges, Study

pytestmark = pytest.mark.usefixtures("blank_plots")

INPUTS = {
    "temp": (20, 90),
    "rate": (1e-3, 10, "log"),
    "layers": (1, 9, "whole"),
    "solvent": ["water", "ethanol"],
    "blend": {"mixture": {"oil": (0.1, 0.8), "wax": (0, 0.5), "resin": (0, 1)}},
}


def loss(row):
    """Its least value is 0, with the temperature at the very end of its range."""
    misses = np.log10(row["rate"] / 0.2) / 2, (row["layers"] - 3) / 4, 3 * (row["oil"] - 0.3)
    return (90 - row["temp"]) / 70 + np.sum(np.square(misses)) + (row["solvent"] == "water") / 2


def test_settings_lead_back_to_their_own_points():
    ranges = Ranges(INPUTS, candidates=100)
    rows = ranges.take(np.arange(100)).to_dicts()
    units = [np.concatenate([factor.units(row) for factor in ranges._factors]) for row in rows]
    assert ranges._at(np.array(units)).to_dicts() == rows


def test_a_search_goes_beyond_the_fixed_candidates_and_stays_in_the_ranges(tmp_path):
    ranges, seen = Ranges(INPUTS, candidates=200), []
    study = Study.create(tmp_path / "s", ranges, "y", goal="min", random_state=0)
    model = study.run(lambda row: seen.append(row) or loss(row), 40)
    # Without finer candidates, the best of the fixed ones could at most be equalled.
    assert min(map(loss, seen)) < min(map(loss, ranges.take(np.arange(200)).to_dicts()))

    table = pl.DataFrame(seen)
    assert model.n_labels == table.n_unique() == 40
    assert table["temp"].max() == 90
    assert table["oil"].is_between(0.1, 0.8).all()
    assert np.allclose(table["oil"] + table["wax"] + table["resin"], 1)
    assert table["layers"].dtype == pl.Int64
    assert len(pl.read_csv(tmp_path / "s" / "predictions.csv")) <= 200 + 30


def test_a_mean_after_a_search_says_that_the_search_has_tilted_it(run):
    study = Study.create("s", Ranges(INPUTS, candidates=200), "y", goal="min", random_state=0)
    study.run(loss, 20)
    run("more s --goal mean --budget 1")
    said = run("fit s --model linear")
    assert "beyond its even candidates" in said.err
    assert "candidate settings, the mean is" in said.out
    assert "the total is" not in said.out
    assert "candidate settings" not in run("more s --budget 1").err


def test_a_run_for_the_mean_stops_at_its_margin_and_shows_every_setting(tmp_path):
    ranges = Ranges({"x": (0, 2), "rate": (1, 100, "log")}, candidates=1024)
    study = Study.create(tmp_path / "s", ranges, "y", goal="mean", random_state=0)

    def law(row):
        return row["x"] ** 2 * row["rate"] ** 0.5

    model = study.run(law, 100, wanted_margin=0.02)
    assert model.n_labels <= 40
    assert model.mean().value == pytest.approx(4 / 3 * 9 / np.log(10), abs=0.02)
    assert "mean over the ranges themselves" in model.mean().notes[0]

    predictions, runs = (pl.read_csv(tmp_path / "s" / f"{n}.csv") for n in ("predictions", "runs"))
    assert predictions.select("x", "rate").equals(ranges.take(np.arange(len(ranges))))
    assert len(runs) == model.n_labels
    assert runs["y"].to_list() == pytest.approx(list(map(law, runs.to_dicts())))
