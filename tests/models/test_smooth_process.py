import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

import fewlabels
from fewlabels._models.gaussian_process import smooth

RANGES = fewlabels.Ranges(
    {"length": (0.5, 2), "angle": (-1, 1), "load": (1, 1000, "log"), "metal": ["a", "b", "c"]},
    candidates=1000,
)
TABLE = RANGES.take(np.arange(1000))
STIFFNESS = TABLE["metal"].cast(str).replace_strict({"a": 1.0, "b": 1.3, "c": 0.8})
SAG = (
    TABLE["length"] ** 1.5 * (2 + (2 * TABLE["angle"]).sin()) * TABLE["load"] ** 0.1 / STIFFNESS
).to_numpy()


def fitted(pool, labels, count=50):
    chosen = fewlabels.select(pool, count, random_state=0)
    return fewlabels.fit(chosen, labels[chosen.rows])


def test_a_smooth_law_is_learnt_to_three_digits_and_stored_whole(tmp_path):
    model = fitted(RANGES, SAG)
    error = np.sqrt(np.mean((model.predict(RANGES) - SAG) ** 2))
    assert error < 0.002 * SAG.std()
    assert error / 3 < model.rmse.value < 3 * error
    lower, upper = model.predict_interval(RANGES)
    assert np.mean((lower <= SAG) & (upper >= SAG)) > 0.75

    fewlabels.save(model, tmp_path / "model")
    assert_allclose(fewlabels.load(tmp_path / "model").predict_interval(TABLE), (lower, upper))


def test_a_table_gets_it_only_where_its_labels_have_next_to_no_noise(monkeypatch):
    pool = np.random.default_rng(0).uniform(1, 3, (500, 3))
    exact = pool[:, 0] ** 2 * np.sqrt(pool[:, 1]) / pool[:, 2]
    assert np.std(fitted(pool, exact, 40).predict(pool) - exact) < 0.001 * exact.std()
    monkeypatch.setattr(smooth, "_process", lambda *_: pytest.fail("It was fitted."))
    fitted(pool, exact + 0.3 * exact.std() * np.random.default_rng(1).normal(size=500), 40)


def test_the_likelihoods_gradient_is_that_of_its_values(monkeypatch):
    seen = []
    monkeypatch.setattr(
        smooth.SmoothLikelihood, "best", lambda self: seen.append(self) or np.zeros(18)
    )
    fitted(RANGES, SAG, 15)
    settings = np.random.default_rng(0).normal(size=18) / 2
    slopes = approx_fprime(settings, lambda at: seen[0].objective(at)[0], 1e-6)
    assert_allclose(seen[0].objective(settings)[1], slopes, rtol=1e-3, atol=1e-3)
