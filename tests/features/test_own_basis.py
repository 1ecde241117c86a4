import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import SplineTransformer

import fewlabels
from fewlabels import Basis, InputError, Linear, Polynomial
from tests.helpers import design, least_squares, linear_fit

RANDOM = np.random.default_rng(0)
POOL = RANDOM.uniform(0.5, 3, (300, 2))
LABELS = np.sin(POOL[:, 0]) / POOL[:, 1] + 0.1 * RANDOM.normal(size=300)


def physics(rows):
    return np.c_[np.sin(rows[:, 0]), 1 / rows[:, 1], np.sin(rows[:, 0]) / rows[:, 1]]


@pytest.mark.parametrize("function", [physics, SplineTransformer(n_knots=4)], ids=["own", "spline"])
def test_the_fit_is_least_squares_on_the_functions_and_needs_them_to_load(function, tmp_path):
    selection = fewlabels.select(POOL, 60, features=Basis(function), random_state=0)
    terms = physics if function is physics else SplineTransformer(n_knots=4).fit(POOL).transform
    slopes = least_squares(design(terms(POOL[selection])), LABELS[selection], selection.weights)
    fewlabels.save(linear_fit(selection, LABELS[selection]), tmp_path / "m.npz")

    new = POOL[:20] * 0.9 + 0.1
    loaded = fewlabels.load(tmp_path / "m.npz", features=Basis(function))
    assert loaded.predict(new) == pytest.approx(design(terms(new)) @ slopes)
    with pytest.raises(InputError, match=r"load\(path, features=Basis"):
        fewlabels.load(tmp_path / "m.npz")
    with pytest.raises(InputError, match="The basis cos gives 2 values a row, and gave"):
        fewlabels.load(tmp_path / "m.npz", features=Basis(np.cos)).predict(new)


def test_a_fitted_transformer_is_left_as_it_is():
    splines = SplineTransformer(n_knots=4).fit(2 * POOL - 1)
    before = splines.transform(POOL)
    fewlabels.select(POOL, 30, features=Basis(splines), random_state=0)
    assert (splines.transform(POOL) == before).all()


def test_a_list_of_texts_goes_to_an_embedding():
    texts = [" ".join(RANDOM.choice(["red", "green", "blue", "grey"], 5)) for _ in range(100)]
    selection = fewlabels.select(texts, 30, features=Basis(CountVectorizer()), random_state=0)
    model = linear_fit(selection, [texts[row].count("red") for row in selection])
    assert model.predict(["red red red blue grey"]) == pytest.approx([3], abs=0.01)


def holed(rows):
    return np.where(rows == POOL[123, 1], np.nan, rows)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (holed, "The basis holed returned NaN for position 123, in its column 1"),
        (lambda rows: csr_array(holed(rows)), "returned NaN for position 123, in its column 1"),
        (lambda rows: rows * np.inf, "returned inf for position 0"),
        (np.transpose, r"The basis transpose returned shape \(2, 64\) for 64 rows"),
        (np.ravel, r"The basis ravel returned shape \(128,\)"),
        (lambda rows: rows[:64], r"returned shape \(64, 2\) for 300 rows"),
        (lambda rows: rows * 1j, "other than a matrix of real numbers"),
        (SplineTransformer, "Give a function of the rows, or a transformer object"),
    ],
)
def test_a_function_that_misbehaves_is_named(function, message):
    with pytest.raises(InputError, match=message):
        fewlabels.select(POOL, 20, features=Basis(function))


def test_a_basis_too_large_for_memory_sees_only_a_few_rows():
    def huge(rows):
        assert len(rows) <= 64
        return np.zeros((len(rows), 10_000))

    with pytest.raises(InputError, match=r"80 GB.*limit is 8 GB.*at most 100,000 rows"):
        fewlabels.select(np.zeros((10**6, 1)), 20, features=Basis(huge))


def overlapping(rho, d=5, n_rows=3000):
    """Unit functions that span the constant, with every inner product equal to rho."""
    basis = np.linalg.qr(design(np.random.default_rng(0).normal(size=(n_rows, d - 1)))).Q
    return basis @ np.linalg.cholesky(rho + (1 - rho) * np.eye(d)).T * np.sqrt(n_rows)


def standing(pool, **options):
    options = {"method": "bss", "features": Basis(np.asarray, orthonormalize=False)} | options
    return fewlabels.select(pool, random_state=0, **options)


def test_a_basis_as_it_stands_reports_its_own_rho_spectrum_and_bound():
    pool = overlapping(0.04)
    selection = standing(3 * pool, epsilon=0.5)
    found = selection.diagnostics
    assert (found.rank, found.rho) == (5, pytest.approx(0.04))
    assert found.bound == pytest.approx(0.5 * (1 + 0.04 * 5**2))
    assert pytest.approx((pool**2).sum(axis=1).max()) == found.K
    gram = pool[selection].T * selection.weights @ pool[selection]
    assert found.spectrum == pytest.approx(np.linalg.eigvalsh(gram))

    labels = pool[:, 1] + np.random.default_rng(1).normal(size=len(pool))
    best = pool @ least_squares(pool, labels)
    gap = linear_fit(selection, labels[selection]).predict(3 * pool) - best
    assert np.sum(gap**2) / np.sum((labels - best) ** 2) < 0.5


@pytest.mark.parametrize("rho", [-0.2, 0.4])
def test_outside_the_window_a_run_stalls_and_is_stopped(rho, monkeypatch):
    monkeypatch.setattr("fewlabels._spectral_sampling.bss.barrier_window", lambda _: (0, np.inf))
    with pytest.raises(InputError, match=r"the run stalled\. Let it be orthonormalised"):
        standing(overlapping(rho), epsilon=0.3)


def test_the_rho_of_plain_columns_is_their_largest_correlation():
    pool = np.random.default_rng(0).normal(5, 3, size=(2000, 4))
    found = standing(pool, budget=40, features=Linear(orthonormalize=False)).diagnostics
    assert found.rho == pytest.approx(np.abs(np.corrcoef(pool.T) - np.eye(4)).max())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        # The eigenvalues are 1 - rho and 1 + 4 rho, and gamma is 0.1.
        ({"epsilon": 0.09}, r"rho 0.2 and .* 0.8 to 1.8, .* from 0.808 to 1.21. Let it be ortho"),
        ({"budget": 300}, "ask for less: a larger epsilon or a smaller budget"),
        ({"budget": 3}, "needs a label for each of its 5 functions"),
        ({"budget": 50, "method": "balanced"}, "give the method 'bss'"),
        ({"budget": 50, "method": "uniform", "features": Polynomial(2, False)}, "method 'bss'"),
    ],
)
def test_where_the_barriers_would_not_hold_it_is_refused_with_the_remedy(options, message):
    with pytest.raises(InputError, match=message):
        standing(overlapping(0.2), **options)
