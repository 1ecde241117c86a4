"""Constraints between the inputs of ranges, and inputs with a distribution."""

import itertools

import numpy as np
import polars as pl
import pytest
from scipy import stats

import fewlabels
from fewlabels import InputError, Ranges, Study

INPUTS = {"wax": (0, 40), "surf": (0, 40), "oil (%)": (20, 100), "base": ["a", "b"]}


def candidates(ranges):
    return ranges.take(np.arange(len(ranges)))


def test_a_grid_keeps_just_the_settings_that_meet_the_constraints():
    texts = ["0.1 * (a + b) <= 0.3 + c / 10", "1 < a - -b", "a≥b"]
    ranges = Ranges(dict.fromkeys("abc", (0, 5, "whole")), constraints=texts)
    every = itertools.product(range(6), repeat=3)
    assert candidates(ranges).rows() == [
        (a, b, c) for a, b, c in every if 1 < a + b <= 3 + c if a >= b
    ]


def test_candidates_are_even_over_what_is_allowed():
    rows = candidates(Ranges(INPUTS, constraints="wax + surf <= 40", candidates=4096))
    assert len(rows) == 4096
    assert (rows["wax"] + rows["surf"]).max() < 40 + 1e-9
    # One side of a uniform triangle has a beta distribution.
    assert stats.kstest(rows["wax"] / 40, stats.beta(1, 2).cdf).statistic < 0.02


def test_equalities_are_met_exactly_and_evenly():
    rows = candidates(Ranges(INPUTS, constraints=["wax + surf + oil (%) = 100"], candidates=2048))
    assert len(rows) == 2048
    assert np.allclose(rows["wax"] + rows["surf"] + rows["oil (%)"], 100, rtol=0, atol=1e-9)
    assert stats.kstest(rows["wax"], stats.uniform(0, 40).cdf).statistic < 0.04
    both = ["wax + surf + oil (%) = 100", "wax == 2 * surf"]
    rows = candidates(Ranges(INPUTS, constraints=both, candidates=256))
    assert len(rows) == 256
    assert np.allclose(rows["oil (%)"], 100 - 3 * rows["surf"])


def test_the_parts_of_a_mixture_can_be_constrained():
    mixture = {"m": {"mixture": ["a", "b", "c"], "step": 0.1}}
    assert len(Ranges(mixture, constraints=["a + b <= 0.3"])) == 10


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("wax + sruf <= 40", "names 'sruf'"),
        ("base <= 1", "names 'base'"),
        ("wax * surf <= 40", "not linear"),
        ("1 / wax <= 40", "not linear"),
        ("print(wax) <= 1", "not linear"),
        ("wax + surf", "cannot be read"),
        ("wax != 3", "cannot be read"),
        ("wax <= 1,5", "cannot be read"),
        ("wax / 0 <= 1", "cannot be read"),
        ("(" * 500 + "wax <= 1", "cannot be read"),
        ("wax - wax <= 1", "depends on no input"),
        ("wax + surf >= 81", "no setting was found"),
        (40, "list of texts"),
    ],
)
def test_a_constraint_that_cannot_apply_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        Ranges(INPUTS, constraints=[text], candidates=16)


def test_no_search_or_update_brings_a_row_that_breaks_one(tmp_path):
    file = tmp_path / "ranges.toml"
    file.write_text('wax = [0, 40]\nsurf = [0, 40]\nconstraints = ["wax + surf <= 40"]\n')
    Study.create(tmp_path / "s", Ranges(file, candidates=256), "y", goal="max", random_state=0)
    study, totals = Study.open(tmp_path / "s"), []
    for _ in range(3):
        batch = study.ask(6)
        totals += [row["wax"] + row["surf"] for row in batch.settings]
        study.tell(batch.rows, totals[-6:])
    assert study.status.pool_size > 256
    assert 39.5 < max(totals) < 40 + 1e-9
    with pytest.raises(InputError, match="do not meet"):
        study.update(pl.DataFrame({"wax": [30], "surf": [30]}), append=True)
    file.write_text(file.read_text().replace("<= 40", "<= 30"))
    study.update(Ranges(file, candidates=256))
    assert max(row["wax"] + row["surf"] for row in study.ask(6).settings) < 30 + 1e-9


def test_candidates_follow_an_inputs_distribution(tmp_path):
    file = tmp_path / "ranges.toml"
    file.write_text('a = [-5, 2, "normal"]\nb = {distribution = "lognormal", mean = 3, sd = 2}\n')
    rows, spread = candidates(Ranges(file)), np.log(1 + 4 / 9) ** 0.5
    lognormal = stats.lognorm(spread, scale=3 / np.exp(spread**2 / 2))
    assert np.allclose([lognormal.mean(), lognormal.std()], [3, 2])
    assert stats.kstest(rows["a"], stats.norm(-5, 2).cdf).statistic < 0.001
    assert stats.kstest(rows["b"], lognormal.cdf).statistic < 0.001
    alone = fewlabels.Ranges({"a": (-5, 2, "normal")})
    assert stats.kstest(candidates(alone)["a"], stats.norm(-5, 2).cdf).statistic < 0.001
    with pytest.raises(InputError, match="not of their logarithms"):
        Ranges({"a": (0, 1, "lognormal")})
