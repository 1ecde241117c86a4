from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest
from numpy.polynomial import Chebyshev
from scipy.spatial.distance import cdist

import fewlabels
from fewlabels import InputError, Kernel, Linear, Polynomial, Taylor
from fewlabels._features.families.kernel import relu_gradient_kernel
from fewlabels._features.families.naming import as_family, family_name
from tests.helpers import design, least_squares, linear_fit, peak_memory, skewed_pool


def selected(pool, budget, features):
    return fewlabels.select(pool, budget, features=features, random_state=0)


@pytest.mark.parametrize(("degree", "offset"), [(12, 0), (30, 2000), (60, 0)])
def test_a_high_degree_keeps_every_direction_and_matches_chebyshevs_fit(degree, offset):
    x = np.random.default_rng(0).uniform(-1, 1, 3000)
    pool, labels = x[:, None] + offset, 1 / (1 + 25 * x**2)
    selection = selected(pool, 5 * degree, Polynomial(degree))
    assert selection.diagnostics.rank == degree + 1
    assert selection.diagnostics.rho < 1e-8
    rows = selection.rows
    expected = Chebyshev.fit(x[rows], labels[rows], degree, w=np.sqrt(selection.weights))(x)
    assert linear_fit(selection, labels[rows]).predict(pool) == pytest.approx(expected, abs=1e-7)


def test_polynomials_span_the_monomials_of_numbers_and_categories():
    random = np.random.default_rng(0)
    table = pd.DataFrame(skewed_pool(500, 2)).add_prefix("x")
    table = table.assign(dose=random.choice([0, 1, 5], 500), site=random.choice([*"abc"], 500))
    columns = pd.get_dummies(table, dtype=float).to_numpy()
    products = combinations_with_replacement(design(columns).T, 3)
    monomials = np.array([np.prod(factors, axis=0) for factors in products]).T
    labels = random.normal(size=500)

    selection = selected(table, 250, Polynomial(3))
    assert selection.diagnostics.rank == np.linalg.matrix_rank(monomials)
    rows = selection.rows
    expected = monomials @ least_squares(monomials[rows], labels[rows], selection.weights)
    assert linear_fit(selection, labels[rows]).predict(table) == pytest.approx(expected, abs=1e-6)


def test_too_many_terms_are_refused_before_any_is_built():
    pool = np.random.default_rng(0).normal(size=(200, 20))
    selected(pool, 30, Linear())  # Imports take memory too.
    with peak_memory() as peak:
        # C(28, 8) terms, and C(23, 3) for the largest degree that fits.
        with pytest.raises(InputError, match=r"3,108,105 terms.* GB.*degree 3 \(1,771 terms\)"):
            selected(pool, 50, Polynomial(8))
        assert peak() < 3e7


def test_a_row_whose_terms_overflow_is_refused():
    pool = np.linspace(0, 1, 300)[:, None]
    selection = selected(pool, 100, Polynomial(30))
    with pytest.raises(InputError, match=r"overflow.*lower degree"):
        linear_fit(selection, pool[selection, 0]).predict([[1e30]])


@pytest.mark.parametrize(
    ("family", "budget", "rank"), [(Kernel(), 40, 10), (Kernel(), 120, 30), (Kernel(9), 120, 12)]
)
def test_a_kernel_is_sized_from_the_budget_unless_told(family, budget, rank):
    assert selected(skewed_pool(400, 2), budget, family).diagnostics.rank == rank


@pytest.mark.parametrize(("given", "length"), [(0.7, 0.7), (None, np.sqrt(2))])
def test_kernel_features_are_the_lines_and_the_leading_curves_of_the_full_kernel(given, length):
    random = np.random.default_rng(0)
    pool, labels = random.uniform(size=(200, 2)), random.normal(size=200)
    kernel = np.exp(-cdist(*[pool / pool.std(axis=0)] * 2, "sqeuclidean") / (2 * length**2))
    off_lines = np.eye(200) - design(pool) @ np.linalg.pinv(design(pool))
    terms = np.c_[design(pool), np.linalg.eigh(off_lines @ kernel @ off_lines)[1][:, -8:]]

    model = linear_fit(selected(pool, 200, Kernel(8, length_scale=given)), labels)
    assert model.predict(pool) == pytest.approx(terms @ least_squares(terms, labels), abs=1e-4)


def test_the_relu_kernel_is_that_of_many_random_units_gradients():
    random = np.random.default_rng(0)
    points = random.normal(size=(6, 3)) / 2
    active = design(points) @ random.normal(size=(4, 200_000)) > 0
    expected = design(points) @ design(points).T * (active @ active.T.astype(float)) / 200_000
    assert relu_gradient_kernel(points, points) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("text", "family"),
    [
        ("linear:as-is", Linear(orthonormalize=False)),
        ("Polynomial", Polynomial(2)),
        ("polynomial: 5 :as-is", Polynomial(5, orthonormalize=False)),
        ("kernel:30:length=0.5", Kernel(30, 0.5)),
        ("taylor:tanh:3:no-bias", Taylor("tanh", 3, bias=False)),
    ],
)
def test_families_are_spelt_as_text_and_back(text, family):
    assert as_family(text) == as_family(family_name(family)) == family


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("cubic", "Give linear, polynomial"),
        ("polynomial:2:3", "Give linear, polynomial"),
        ("kernel:as-is", "Give linear, polynomial"),
        ("polynomial:61", "from 1 to 60"),
        ("kernel:0", "from 1 to 1,000"),
        ("kernel:length=nan", "length scale of nan"),
        (np.sin, r"wrap your own in Basis"),
    ],
)
def test_other_features_are_refused_with_the_choices(given, message):
    with pytest.raises(InputError, match=message):
        selected(skewed_pool(50), 10, given)
