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
    assert min(map(loss, seen)) < min(map(loss, ranges.take(np.arange(200)).to_dicts())) / 2

    table = pl.DataFrame(seen)
    assert model.n_labels == table.n_unique() == 40
    assert table["temp"].max() == 90
    assert table["oil"].is_between(0.1, 0.8).all()
    assert np.allclose(table["oil"] + table["wax"] + table["resin"], 1)
    assert table["layers"].dtype == pl.Int64
    assert len(pl.read_csv(tmp_path / "s" / "predictions.csv")) <= 200 + 30
