from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit
from sklearn.base import clone
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

from fewlabels import InputError, TwoLayerRegressor
from fewlabels._features.families.taylor import NAMES, Activation
from fewlabels._models import two_layer as network_loss
from fewlabels._models.two_layer import Loss
from tests.helpers import curved_labels, least_squares, skewed_pool

X = skewed_pool(80, 3)
Y = curved_labels(X)
WEIGHTS = np.random.default_rng(0).lognormal(size=80)
NOT_COUNTS = "Weights are sampling weights: a repeated row is more evidence than a heavy one."


def small(*activation, **options):
    return TwoLayerRegressor(*activation, **{"width": 8, "steps": 120, "random_state": 0} | options)


@parametrize_with_checks(
    [small(steps=60)],
    expected_failed_checks=lambda _: {"check_sample_weight_equivalence_on_dense_data": NOT_COUNTS},
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_without_biases_it_is_the_papers_formula_on_the_unit_ball():
    model = small(bias=False).fit(X + 3, Y)
    network = model.network_
    inputs = (X + 3) * network.shrink
    z = inputs @ network.weights

    assert np.linalg.norm(inputs, axis=1).max() == pytest.approx(1)
    assert sorted(network.signs) == [-1] * 4 + [1] * 4
    expected = network.gain * (z * expit(z)) @ network.signs / np.sqrt(8)
    assert model.predict(X + 3) == pytest.approx(expected)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(("solver", "steps", "share"), [("lbfgs", 600, 1e-4), ("sgd", 4000, 0.15)])
def test_a_quadratic_network_reaches_weighted_least_squares(bias, solver, steps, share):
    rows = np.random.default_rng(0).normal(0.3, 1, size=(80, 3))
    terms = PolynomialFeatures((0 if bias else 2, 2), include_bias=bias).fit_transform(rows)
    labels = np.sin(2 * rows).sum(axis=1) + rows[:, 0] * rows[:, 1]
    expected = terms @ least_squares(terms, labels, WEIGHTS)
    unweighted = terms @ least_squares(terms, labels)

    model = small("quadratic", bias=bias, solver=solver, steps=steps, alpha=0)
    gap = model.fit(rows, labels, WEIGHTS).predict(rows) - expected

    assert np.linalg.norm(gap) < share * np.linalg.norm(unweighted - expected)


@pytest.mark.parametrize("solver", ["lbfgs", "sgd"])
@pytest.mark.parametrize("scale", [1e-200, 0.37, 1e200])
def test_scaling_the_weights_changes_nothing(solver, scale):
    model = small(solver=solver)
    expected = model.fit(X, Y, WEIGHTS).predict(X)
    assert model.fit(X, Y, scale * WEIGHTS).predict(X).tolist() == expected.tolist()


def test_rows_of_weight_zero_play_no_part():
    model = small().fit(np.r_[X, 1e6 * X], np.r_[Y, -Y], np.r_[WEIGHTS, 0 * WEIGHTS])
    assert model.predict(X) == pytest.approx(small().fit(X, Y, WEIGHTS).predict(X))


def test_units_offsets_and_constant_columns_do_not_matter():
    def raw(rows, constant):
        return np.c_[rows * [1e-150, 1e150, 1] + [0, 0, 1.7e9], np.full(len(rows), constant)]

    expected = small().fit(np.c_[X, np.zeros(80)], Y).predict(np.c_[X, np.zeros(80)])
    found = small().fit(raw(X, 0.1), 1e6 + 1e-3 * Y).predict(raw(X, 5.0))
    assert (found - 1e6) * 1e3 == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("activation", [*NAMES, (1, 0, -2, 0.5)])
@pytest.mark.parametrize("solver", ["lbfgs", "sgd"])
def test_every_activation_learns_a_curve_that_no_line_fits(activation, solver):
    rows, new = np.random.default_rng(0).uniform(-1, 1, size=(2, 100, 2))
    steps = 240 if solver == "lbfgs" else 1200
    model = small(activation, solver=solver, steps=steps, width=16).fit(rows, rows.prod(axis=1))
    assert model.score(new, new.prod(axis=1)) > 0.9


def test_the_penalty_follows_the_noise():
    rows, new = np.random.default_rng(0).normal(size=(2, 100, 4))
    noise = np.random.default_rng(1).normal(size=100)
    clean = small(width=16, steps=360).fit(rows, np.sin(rows[:, 0]))
    noisy = clone(clean).fit(rows, np.sin(rows[:, 0]) + noise)
    unpenalised = clone(clean).set_params(alpha=0).fit(rows, np.sin(rows[:, 0]) + noise)

    assert noisy.network_.alpha > 100 * clean.network_.alpha
    errors = [np.mean((m.predict(new) - np.sin(new[:, 0])) ** 2) for m in (noisy, unpenalised)]
    assert errors[0] < errors[1] / 3


@pytest.mark.parametrize("count", [1, 5])
def test_labels_that_never_vary_are_predicted(count):
    assert small().fit(X[:count], [2.5] * count).predict(X).tolist() == [2.5] * 80


def test_its_parameters_and_network_are_all_that_it_needs():
    frame = pd.DataFrame(X, columns=list("abc"))
    model = small().fit(frame, Y)
    restored = TwoLayerRegressor(**model.get_params())
    for name in "network_", "n_features_in_", "feature_names_in_":
        setattr(restored, name, getattr(model, name))
    assert restored.predict(frame).tolist() == model.predict(frame).tolist()


def loss_and_weights(activation, count):
    random = np.random.default_rng(0)
    inputs, labels = random.normal(size=(count, 3)), random.normal(size=count)
    shares, (weights, anchor) = random.dirichlet([5] * count), random.normal(size=(2, 3, 40))
    outputs = np.resize([0.2, -0.2], 40)
    return Loss(Activation.of(activation), inputs, labels, shares, outputs, anchor, True), weights


@pytest.mark.parametrize("activation", [*NAMES, (1, 0, -2, 0.5)])
def test_the_gradient_is_that_of_the_loss(activation):
    loss, weights = loss_and_weights(activation, 20)
    loss = replace(loss, alpha=0.01)
    expected = approx_fprime(weights.ravel(), lambda flat: loss(flat.reshape(3, 40))[0])
    assert loss(weights)[1].ravel() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("exact_rows", "tolerance"), [(600, 1e-3), (0, 0.1)])
def test_the_expected_error_is_that_of_the_linearised_fit(monkeypatch, exact_rows, tolerance):
    monkeypatch.setattr(network_loss, "_EXACT_ROWS", exact_rows)
    loss, weights = loss_and_weights("tanh", 200)
    units = np.tanh(loss.inputs @ weights)
    slopes = np.einsum("ij,ir->ijr", loss.inputs, (1 - units**2) * loss.outputs).reshape(200, -1)
    columns = np.c_[slopes, np.ones(200)]
    weighted = columns.T * loss.shares
    hat = columns @ np.linalg.solve(weighted @ columns + np.diag([1e-5] * 120 + [0]), weighted)
    variance = np.cov(units @ loss.outputs - loss.labels, aweights=loss.shares, ddof=0)

    found = replace(loss, alpha=1e-5).expected_error(weights, np.random.default_rng(0))

    assert found == pytest.approx(variance / (1 - loss.shares @ hat.diagonal()) ** 2, rel=tolerance)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"activation": "gelu"}, "activation 'gelu'"),
        ({"bias": "no"}, "True or False"),
        ({"width": 0}, "width of 0"),
        ({"solver": "adam"}, "'lbfgs' and 'sgd'"),
        ({"alpha": -1}, "alpha of -1"),
        ({"alpha": None}, "alpha of None"),
        ({"steps": 2.5}, "steps of 2.5"),
        ({"random_state": -1}, "seed -1"),
    ],
)
def test_a_bad_setting_is_named(options, message):
    with pytest.raises(InputError, match=message):
        TwoLayerRegressor(**options).fit(X, Y)


def test_a_network_too_large_for_memory_is_refused():
    with pytest.raises(InputError, match=r"GB of memory.*at most 4,998"):
        TwoLayerRegressor(width=10_000).fit(np.zeros((20_000, 1)), np.zeros(20_000))
