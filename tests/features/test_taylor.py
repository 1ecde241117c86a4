from math import comb

import mpmath
import numpy as np
import pytest
from scipy.special import expit
from sklearn.preprocessing import PolynomialFeatures

import fewlabels
from fewlabels import InputError, Taylor, TwoLayerRegressor
from fewlabels._features.families.kernel import relu_gradient_kernel
from fewlabels._features.families.taylor import Activation
from tests.helpers import least_squares, skewed_pool

EXACT = {
    "tanh": mpmath.tanh,
    "sigmoid": lambda z: 1 / (1 + mpmath.exp(-z)),
    "swish": lambda z: z / (1 + mpmath.exp(-z)),
    "quadratic": lambda z: z**2,
    (1, 0, -2, 0.5): lambda z: 1 - 2 * z**2 + z**3 / 2,
}


def ball(n_rows, d, seed=0):
    pool = skewed_pool(n_rows, d, seed) + 1
    return pool / np.linalg.norm(pool, axis=1).max()


def teacher(pool, activation, bias, seed=0):
    """Six units with weights of length 1, or with weights and biases of up to 1/2."""
    random = np.random.default_rng(seed)
    weights = random.normal(size=(pool.shape[1], 6))
    z = pool @ (weights / np.linalg.norm(weights, axis=0))
    z = (z + random.uniform(-1, 1, 6)) / 2 if bias else z
    return activation(z) @ np.resize([1, -1], 6) / np.sqrt(6)


def fitted(selection, labels, pool):
    return fewlabels.fit(selection, labels[selection], model="linear").predict(pool)


@pytest.mark.parametrize("name", EXACT, ids=str)
def test_series_values_and_slopes_are_mpmaths(name):
    activation, z = Activation.of(name), np.array([-800, -3, -0.1, 0, 0.7, 20, 800])
    values, slopes = activation.with_slope(z)
    with mpmath.workdps(40):
        series = np.array(mpmath.taylor(EXACT[name], 0, 12), dtype=float)
        expected = np.array([mpmath.taylor(EXACT[name], x, 1) for x in z], dtype=float)

    assert activation.series(12) == pytest.approx(series, rel=1e-12, abs=1e-25)
    assert values.tolist() == activation(z).tolist()
    assert np.c_[values, slopes] == pytest.approx(expected, rel=1e-12, abs=1e-14)


@pytest.mark.parametrize("name", ["tanh", "sigmoid", "swish"])
@pytest.mark.parametrize("degree", [1, 2, 5])
def test_the_remainder_is_what_the_series_misses_at_the_balls_edge(name, degree):
    series = mpmath.taylor(EXACT[name], 0, degree)
    missed = abs(EXACT[name](1) - sum(series))
    found = fewlabels.select(ball(200, 2), 100, features=Taylor(name, degree)).diagnostics
    assert (found.degree, found.remainder) == (degree, pytest.approx(float(missed)))


@pytest.mark.parametrize(
    ("features", "rank"),
    [
        (Taylor("quadratic"), comb(3 + 2, 2)),
        (Taylor("quadratic", bias=False), 1 + 6),
        (Taylor("tanh", 4), comb(3 + 4, 4)),
        (Taylor("tanh", 4, bias=False), 1 + 3 + 10),
        (Taylor("swish", 4, bias=False), 1 + 3 + 6 + 15),
        (Taylor((5, 0, 0, 1), bias=False), 1 + 10),
    ],
)
def test_the_rank_counts_a_constant_and_the_monomials_that_occur(features, rank):
    assert fewlabels.select(ball(200, 3), 60, features=features).diagnostics.rank == rank


@pytest.mark.parametrize(("budget", "degree"), [(5, 1), (39, 1), (40, 2), (79, 2), (80, 3)])
def test_the_degree_leaves_four_labels_for_each_term(budget, degree):
    assert fewlabels.select(ball(200, 3), budget, features=Taylor()).diagnostics.degree == degree


@pytest.mark.parametrize("name", ["quadratic", (1, 0, -2, 0.5)], ids=str)
@pytest.mark.parametrize("bias", [True, False])
def test_a_polynomial_teacher_lies_in_the_span(name, bias):
    pool, new = ball(200, 3), ball(50, 3, seed=1)
    selection = fewlabels.select(pool, 40, features=Taylor(name, bias=bias), random_state=0)
    found = fitted(selection, teacher(pool, EXACT[name], bias), new)
    assert found == pytest.approx(teacher(new, EXACT[name], bias), abs=1e-8)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("degree", [2, 4, 6])
def test_a_swish_teacher_lies_within_the_remainder_of_the_span(bias, degree):
    pool = np.random.default_rng(0).uniform(-0.7, 0.7, size=(300, 2))
    labels = teacher(pool, lambda z: z * expit(z), bias)
    selection = fewlabels.select(pool, 100, features=Taylor("swish", degree, bias), random_state=0)
    # Even one unit's remainder covers it, where the proof would allow sqrt(6) of them.
    assert np.std(fitted(selection, labels, pool) - labels) < selection.diagnostics.remainder


def test_the_relu_kernel_is_that_of_a_wide_networks_gradients():
    torch = pytest.importorskip("torch")
    rows, width = np.random.default_rng(0).normal(size=(6, 3)), 40_000
    random = torch.Generator().manual_seed(0)
    weights = torch.randn(4, width, generator=random, requires_grad=True)
    signs = torch.tensor([1.0, -1.0]).repeat(width // 2)
    gradients = []
    for row in torch.tensor(rows, dtype=torch.float32):
        output = (row @ weights[:3] + weights[3]).relu() @ signs / width**0.5
        gradients.append(torch.autograd.grad(output, weights)[0].flatten().numpy())

    expected = np.array(gradients) @ np.array(gradients).T

    # The share of units that are active at two rows has a standard error under 0.0025.
    margins = 0.01 * np.abs(rows @ rows.T + 1)
    assert (np.abs(relu_gradient_kernel(rows, rows) - expected) < margins).all()


def test_relu_features_fit_a_relu_teacher_far_better_than_a_line():
    pool = np.random.default_rng(0).normal(size=(400, 2))
    labels = teacher(pool, lambda z: np.maximum(z, 0), bias=True)
    curved, straight = (
        fitted(fewlabels.select(pool, 120, features=features, random_state=0), labels, pool)
        for features in (Taylor("relu"), None)
    )
    assert np.std(curved - labels) < 0.25 * np.std(straight - labels)


@pytest.mark.parametrize(("d", "epsilon"), [(2, 1), (2, 0.25), (4, 1)])
def test_the_quadratic_bound_holds_with_d_squared_over_epsilon_labels(d, epsilon):
    excesses, features = [], Taylor("quadratic", bias=False)
    for seed in range(5):
        pool = ball(3000, d, seed)
        signal = teacher(pool, np.square, False, seed)
        labels = signal + signal.std() * np.random.default_rng(seed).normal(size=len(pool))
        terms = PolynomialFeatures((2, 2), include_bias=False).fit_transform(pool)
        best = terms @ least_squares(terms, labels)

        chosen = fewlabels.select(
            pool, epsilon=epsilon, method="bss", features=features, random_state=seed
        )
        network = TwoLayerRegressor("quadratic", bias=False, width=2 * d, alpha=0, random_state=0)
        network.fit(pool[chosen], labels[chosen], chosen.weights)

        assert len(chosen) < 15 * d**2 / epsilon
        excesses.append(np.sum((network.predict(pool) - best) ** 2) / np.sum((labels - best) ** 2))
    # The theorem allows epsilon. With 14 rank / epsilon draws, a fourteenth of that is usual.
    assert np.mean(excesses) < epsilon / 4
    assert max(excesses) < epsilon


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"activation": "gelu"}, "activation 'gelu'"),
        ({"activation": (3, 0)}, "coefficients of a polynomial"),
        ({"activation": (0, np.nan)}, "coefficients of a polynomial"),
        ({"activation": "relu", "degree": 2}, "no Taylor series"),
        ({"degree": 13}, "from 1 to 12"),
        ({"activation": "quadratic", "degree": 1, "bias": False}, "no term up to degree 1"),
    ],
)
def test_a_bad_setting_is_named(options, message):
    with pytest.raises(InputError, match=message):
        Taylor(**options)


def test_too_many_terms_are_refused_with_a_degree_that_fits():
    with pytest.raises(InputError, match=rf"{comb(20, 8):,} terms.*degree 6"):
        fewlabels.select(ball(200, 8), 50, features=Taylor(degree=12))
