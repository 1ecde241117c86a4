import itertools
import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fewlabels
from fewlabels import InputError, Ranges, Study
from tests.helpers import read_rows

LAB = {
    "temp": (20, 90),
    "rate": (1e-4, 1, "log"),
    "layers": (1, 4, "whole"),
    "solvent": ["water", "007", "None"],
    "stirred": [True, False],
    "blend": {"mixture": ["oil", "wax", "resin"]},
}
LAB_TOML = """
temp = [20, 90]
rate = [1e-4, 1, "log"]
layers = { low = 1, high = 4, whole = true }
solvent = ["water", "007", "None"]
stirred = [true, false]
blend = { mixture = ["oil", "wax", "resin"] }
"""


def candidates(ranges):
    return ranges.take(np.arange(len(ranges)))


def test_candidates_have_the_means_of_the_distributions_that_they_stand_for():
    table = candidates(Ranges(LAB))
    # Random rows would miss by 1/128 of a standard deviation, which is several times these.
    assert table["temp"].mean() == pytest.approx(55, abs=0.01)
    assert table["rate"].log10().mean() == pytest.approx(-2, abs=0.001)
    assert (table["temp"] * table["layers"]).mean() == pytest.approx(55 * 2.5, abs=0.05)
    assert_allclose(table.select("oil", "wax", "resin").mean().row(0), 1 / 3, atol=3e-4)
    assert_allclose(list(Counter(table["solvent"]).values()), len(table) / 3, atol=2)


def test_values_are_round_enough_to_set():
    table = candidates(Ranges(LAB, candidates=2000))
    assert all(re.fullmatch(r"\d\d\.\d", str(value)) for value in table["temp"])
    assert all(value == float(f"{value:.3g}") for value in table["rate"])
    assert all(re.fullmatch(r"\d\.\d\d?", str(value)) for value in table["resin"])
    assert_allclose(table["oil"] + table["wax"] + table["resin"], 1, rtol=1e-15)


@settings(max_examples=60)
@given(st.floats(-1e9, 1e9), st.floats(1e-9, 1e3), st.floats(1e-3, 1e4))
def test_values_never_leave_their_range(low, size, stretch):
    ends = {"a": (low, low + (abs(low) + size) * stretch), "b": (size, size * (1 + stretch))}
    for name, (first, last) in ends.items():
        values = candidates(Ranges({name: (first, last, *["log"] * (name == "b"))}))[name]
        assert first <= values.min() < values.max() <= last
        assert values.max() - values.min() > 0.98 * (last - first)


def test_a_small_grid_is_taken_whole():
    ranges = Ranges({"dose": (-0.3, 0.35, 0.1), "speed": [200, 50], "pressure": 2})
    doses = [-0.3, -0.2, -0.1, 0.0, 0.1, 0.2, 0.3]
    assert candidates(ranges).rows() == list(itertools.product(doses, [200, 50], [2]))


def test_a_bounded_mixture_is_uniform_over_all_that_its_bounds_allow():
    parts = {"a": (10, 50), "b": (0, 30), "c": (20, 90), "d": (0, 10)}
    amounts = itertools.product(*(range(low, high + 1, 10) for low, high in parts.values()))
    allowed = {each for each in amounts if sum(each) == 100}
    mixture = {"mixture": parts, "total": 100, "step": 10}
    assert sorted(candidates(Ranges({"m": mixture})).rows()) == sorted(allowed)

    sampled = Ranges({"m": mixture, "x": (0, 1), "z": (0, 1)})
    counts = Counter(candidates(sampled).select(list(parts)).rows())
    assert counts.keys() == allowed
    assert_allclose(list(counts.values()), len(sampled) / len(allowed), rtol=0.03)


def test_a_file_gives_the_same_candidates_as_python(tmp_path):
    (tmp_path / "lab.toml").write_text(LAB_TOML, "utf-8-sig")
    ours = candidates(Ranges(LAB, candidates=100))
    assert candidates(Ranges(tmp_path / "lab.toml", candidates=100)).rows() == ours.rows()
    assert candidates(Ranges(LAB, candidates=100, seed=1)).rows() != ours.rows()


def law(row):
    return 3 * np.log(row["rate"]) + 0.1 * row["temp"] + 2 * (row["solvent"] == "007")


@pytest.mark.parametrize("method", ["balanced", "bss"])
def test_a_logarithmic_input_is_modelled_by_its_logarithm(method, tmp_path):
    ranges = Ranges(LAB, candidates=500)
    chosen = fewlabels.select(ranges, 20, method=method)
    assert chosen.settings == ranges.take(chosen.rows).to_dicts()
    assert "500 candidate settings" in chosen.notes[0]
    fewlabels.save(fewlabels.fit(chosen, list(map(law, chosen.settings))), tmp_path / "model")

    model, new = fewlabels.load(tmp_path / "model"), chosen.settings[0] | {"rate": 3.21e-6}
    assert_allclose(model.predict(new), law(new))
    assert_allclose(
        model.predict([new, new | {"solvent": "007"}])[1], law(new | {"solvent": "007"})
    )
    slopes = {each.name: each.value for each in model.coefficients}
    assert slopes["rate (its natural logarithm)"] == pytest.approx(3)
    with pytest.raises(InputError, match="'rate' is modelled on a log scale, and 0 has no"):
        model.predict(new | {"rate": 0})


def test_no_input_is_taken_for_an_id():
    names = [f"catalyst {number}" for number in range(150)]
    for inputs in {"id": (1, 50, "whole")}, {"catalyst": names}:
        assert "left out" not in str(fewlabels.select(Ranges(inputs), 5).columns)


def test_a_study_keeps_its_ranges_for_later_batches_and_predictions(run, blank_plots):
    Path("lab.toml").write_text(LAB_TOML)
    first = json.loads(run("select --ranges lab.toml --target y --budget 12 --study s --json").out)
    assert first["columns"]["rate"] == "from 0.0001 to 1 on a log scale, with 3 digits"
    Path("lab.toml").unlink()
    study = Study.open("s")
    chosen = study.ask(14)
    for line, row in zip(read_rows("s/batch-2.csv"), chosen.settings, strict=True):
        assert (float(line["rate"]), int(line["layers"])) == (row["rate"], row["layers"])
    study.tell(chosen.rows, list(map(law, chosen.settings)))
    assert "candidate settings" in run("fit s").err

    Path("new.csv").write_text(
        "temp,rate,layers,solvent,stirred,oil,wax,resin\n33.33,0.0123456,2,007,true,0.5,0.5,0\n"
    )
    run("predict s new.csv --out out.csv")
    expected = law({"temp": 33.33, "rate": 0.0123456, "solvent": "007"})
    assert float(read_rows("out.csv")[0]["prediction"]) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must have 1 to 200 inputs"),
        ("temp = (20, 90)", "cannot be read as TOML: Invalid value (at line 1"),
        ("temp = [90, 20]", "input 'temp': 90 is not below 20"),
        ("temp = [20, 90, 5]", "three values or a range with a step"),
        ("temp = [20, inf]", "Expected `float` <="),
        ("temp = [20, nan]", "input 'temp'"),
        ("temp = [20, 90, 'lgo']", "unknown field `lgo`"),
        ("temp = {low = 20}", "missing required field `high`"),
        ("temp = {low = '20', high = 90}", "got `str` for `low`"),
        ("temp = {low = 0, high = 1, step = 2}", "wider than the range"),
        ("temp = {low = 0, high = 1, step = 1e-30}", "over 15 digits"),
        ("rate = [0, 1, 'log']", "0 has no logarithm"),
        ("n = [0.5, 4, 'whole']", "whole ends"),
        ("s = []", "missing or blank"),
        ("s = ['a', 'a ']", "listed twice"),
        ("s = ['a', 1]", "different kinds"),
        ("s = 2024-01-01", "input 's': this cannot be read"),
        ("s = 'a'", "only one setting"),
        ("m = {mixture = ['a']}", "2 to 50 parts"),
        ("m = {mixture = {a = [0, 0.2], b = [0, 0.7]}}", "no amounts within these bounds"),
        ("m = {mixture = {a = [0, 20], b = [0, 90]}}", "between 0 and the total, which is 1"),
        ("m = {mixture = ['a', 'b'], step = 0.3}", "cannot make a total of 1"),
        ("A = [0, 1]\nm = {mixture = ['a', 'b']}", "2 inputs called 'a'"),
        ("Y = [0, 1]", "is also an input"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(text, message, refused):
    Path("bad.toml").write_text(text)
    assert message in refused("select --ranges bad.toml --target y --budget 5 --study s")


def test_ranges_take_the_place_of_a_pool(refused):
    Path("lab.toml").write_text(LAB_TOML)
    command = "select --target y --budget 5 --study s"
    assert "either a table" in refused(command)
    assert "either a table" in refused(f"{command} pool.csv --ranges lab.toml")
    assert "No such file" in refused(f"{command} --ranges gone.toml")
    assert "Leave those options out" in refused(f"{command} --ranges lab.toml --ignore temp")
