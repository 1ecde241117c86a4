"""Importance and effect curves, against functions whose own are known."""

import pickle

import numpy as np
import pandas as pd
import pytest

import fewlabels
from fewlabels import InputError


def fitted(pool, labels, budget, seed=0, **options):
    chosen = fewlabels.select(pool, budget, random_state=seed)
    return fewlabels.fit(chosen, np.asarray(labels)[chosen.rows], **options)


@pytest.fixture(scope="module")
def plant():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.uniform(-1, 1, (1000, 3)), columns=["heat", "time", "idle"])
    table["line"] = random.choice(["north", "$outh_", "east"], 1000)
    return table, 2 * table.heat + 1.5 * table.time**2 + (table.line == "north")


def test_a_hundred_runs_give_the_total_indices_of_ishigamis_function():
    ranges = fewlabels.Ranges(dict.fromkeys("abcd", (-np.pi, np.pi)))
    a, b, c, _ = ranges.take(np.arange(len(ranges))).to_numpy().T
    model = fitted(ranges, np.sin(a) + 7 * np.sin(b) ** 2 + 0.1 * c**4 * np.sin(a), 100)

    first, second, both = (1 + np.pi**4 / 50) ** 2 / 2, 49 / 8, 8 * np.pi**8 / 22_500
    totals = np.array([first + both, second, both, 0]) / (first + second + both)
    found = model.importance()
    assert list(found) == list("abcd")
    for share, total in zip(found.values(), totals, strict=True):
        assert share.value == pytest.approx(total, abs=0.05)
        assert share.lower <= total <= share.upper
    curve = model.effect("b")
    assert curve.mean == pytest.approx(7 * np.sin(curve.values) ** 2, abs=0.1)


def test_the_intervals_hold_as_often_as_they_say(plant):
    table, signal = plant
    parts = {"heat": 2 * table.heat, "time": 1.5 * table.time**2, "line": table.line == "north"}
    shares, curves = [], []
    for seed in range(12):
        labels = signal + 0.6 * np.random.default_rng(seed).normal(size=1000)
        model = fitted(table, labels, 50, seed)
        for name, found in model.importance().items():
            truth = np.var(parts.get(name, 0)) / labels.var()
            shares.append(found.lower <= truth <= found.upper)
        curve = model.effect("time")
        truth = (signal - parts["time"]).mean() + 1.5 * curve.values**2
        curves.append(np.mean((curve.lower <= truth) & (truth <= curve.upper)))
        assert np.mean(curve.upper - curve.lower) < 1
    assert np.mean(shares) >= 0.85
    assert 0.8 <= np.mean(curves) <= 0.99


@pytest.mark.parametrize("model", ["auto", "linear", "trees"])
def test_noise_has_no_driver(plant, model):
    found = fitted(plant[0], np.random.default_rng(1).normal(size=1000), 80, model=model)
    assert max(share.lower for share in found.importance().values()) < 0.005


def test_a_categorys_curve_has_a_value_for_each(plant):
    curve = fitted(*plant, 60).effect("line")
    means = dict(zip(curve.values, curve.mean, strict=True))
    assert means["north"] - means["east"] == pytest.approx(1, abs=0.02)
    assert means["$outh_"] == pytest.approx(means["east"], abs=0.02)


def test_for_classes_they_are_of_the_probabilities(plant):
    model = fitted(plant[0], np.where(plant[0].heat > 0.4, "burnt", "fine"), 60)
    assert next(iter(model.importance())) == "heat"
    rare, common = model.effect("heat"), model.effect("heat", "fine")
    assert rare.mean[0] < 0.1 < 0.9 < rare.mean[-1]
    assert rare.mean + common.mean == pytest.approx(1)


def test_a_vector_is_one_column_and_has_no_curve():
    vectors = np.random.default_rng(0).normal(size=(300, 12))
    table = pd.DataFrame({"shape": list(vectors), "age": np.arange(300) % 7})
    model = fitted(table, vectors.sum(axis=1), 60)
    assert list(model.importance()) == ["shape", "age"]
    assert model.importance()["shape"].value > 0.85
    with pytest.raises(InputError, match="no curve"):
        model.effect("shape")


def test_what_cannot_be_answered_is_refused(plant, tmp_path):
    model = fitted(*plant, 30)
    with pytest.raises(InputError, match="'heat'"):
        model.effect("haet")
    model.importance()
    fewlabels.save(model, tmp_path / "model.npz")
    for stored in fewlabels.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        with pytest.raises(InputError, match="without its pool"):
            stored.importance()
