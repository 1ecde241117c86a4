"""The closed-form steps, and that importance is a number of copies."""

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import quad, solve_ivp
from scipy.sparse import csr_array

from benchmarks import online_baselines
from fewlabels import OnlineClassifier, OnlineRegressor
from fewlabels._importance_updates import losses
from fewlabels._importance_updates.inputs import LearnerSettings, Rows
from fewlabels._importance_updates.learner import Learner
from fewlabels._importance_updates.querying import query_probability
from fewlabels._importance_updates.updates import integrated_rate
from tests.made_streams import CLASS_LOSSES, LOSSES, model_for, stream, weights_of

SIZES = [1e-12, 0.1, 10, 1e30]

# Worked out with mpmath, for each of the sizes.
REFERENCE = [
    ("squared", 0.5, 2, [1.499999999999e-12, 0.1427438729461, 1.499931900105, 1.5]),
    ("logistic", -2, 1, [8.807970779778e-13, 0.08760859389608, 3.83983511861, 71.07755278982]),
    (
        "logistic",
        30,
        1,
        [9.357622968839e-26, 9.357622968839e-15, 9.357622968835e-13, 39.07755278982],
    ),
    ("logistic", 800, -1, [-1.0e-12, -0.1, -10.0, -869.0775527898]),
    ("hinge", -2, 1, [1.0e-12, 0.1, 3.0, 3.0]),
    ("exponential", -2, 1, [7.389056098903e-12, 0.5532559555167, 4.316027861077, 71.07755278982]),
    ("quantile", 0.5, 2, [2.5e-13, 0.025, 1.5, 1.5]),
    ("poisson", 0.5, 3, [1.351278729299e-12, 0.1241382468296, 0.598612288668, 0.5986122886681]),
    ("poisson", 0.5, 0, [-1.648721270699e-12, -0.1526113188217, -2.861469911379, -69.57755278982]),
]


def step(loss, p, y, a):
    """The compiled step: from weight 0, with x = 1 and offset p, the new weight is the step."""
    learner = Learner(
        LearnerSettings(loss, 1, "plain", decay=0, quantile=0.25, fit_intercept=False), 1
    )
    learner.learn(Rows.sparse([0, 1], [0], [1], [p]), np.array([y]), np.array([a]))
    return learner.weights()[0, 0]


@pytest.mark.parametrize(("loss", "p", "y", "expected"), REFERENCE)
def test_reference_steps(loss, p, y, expected):
    assert_allclose([step(loss, p, y, a) for a in SIZES], expected, rtol=1e-11)


def test_the_logistic_step_is_lamberts_at_every_size():
    for margin in -700, -30, -3, -0.1, 0, 0.7, 4, 20, 35.9, 36.1, 200:
        for a in [*np.logspace(-30, 300, 12), *np.logspace(-6, 3, 28)]:
            with mpmath.workdps(400 if margin > 40 or a > 1e30 else 90):
                z = margin + mpmath.exp(margin) + mpmath.mpf(a)
                expected = float(mpmath.log(mpmath.lambertw(mpmath.exp(z)).real) - margin)
            assert step("logistic", margin, 1, a) == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("loss", "p", "y", "slope"),
    [
        ("squared", 3, -1, lambda p: p + 1),
        ("logistic", 1, -1, lambda p: 1 / (1 + np.exp(-p))),
        ("exponential", 1, -1, np.exp),
        ("poisson", -2, 7, lambda p: np.exp(p) - 7),
    ],
)
def test_a_step_is_the_limit_of_many_small_ones(loss, p, y, slope):
    path = solve_ivp(lambda _, p: -slope(p), (0, 0.3), [p], "DOP853", rtol=1e-12, atol=1e-13)
    assert step(loss, p, y, 0.3) == pytest.approx(path.y[0, -1] - p, rel=1e-9)


@pytest.mark.parametrize("loss", CLASS_LOSSES)
def test_the_flipping_step_brings_the_score_to_zero(loss):
    a = losses.flipping_step(LOSSES.index(loss), 2.5)
    assert step(loss, 2.5, -1, a) == pytest.approx(-2.5)


@pytest.mark.parametrize("decay", [0, 0.3, 0.5, 1])
def test_the_rate_is_integrated_over_the_row(decay):
    expected = quad(lambda t: (1 + t) ** -decay, 7, 47)[0]
    assert integrated_rate(7, 40, decay) == pytest.approx(expected, rel=1e-10)


def test_reference_query_probabilities():
    theory = 5 + 2 * np.sqrt(2), 5
    assert query_probability(0.05, 1000, 0.01, *theory) == pytest.approx(0.376007823606, rel=1e-11)
    assert query_probability(0.05, 1000, 0.01, 1, 1) == pytest.approx(0.030335583862, rel=1e-10)


@pytest.mark.parametrize(
    ("rule", "as_one", "as_copies"),
    [("plain", 3.800233, 3.800233), ("adaptive", 2.745657, 4.697563)],
)
def test_reference_scores_after_importance_100(rule, as_one, as_copies):
    row = [[1, 2, 0.5]]
    for count, expected in (1, as_one), (100, as_copies):
        model = OnlineClassifier(rule=rule, learning_rate=0.5, fit_intercept=False)
        model.partial_fit(row * count, [1] * count, 100 / count, classes=[-1, 1])
        assert model.decision_function(row)[0] == pytest.approx(expected, abs=1e-6)


def test_the_benchmarks_baselines_give_the_reference_scores(monkeypatch):
    for name in "descend", "implicit_step":
        monkeypatch.setattr(online_baselines, name, getattr(online_baselines, name).py_func)
    row = np.array([1, 2, 0.5])

    def score(method, count):
        given = csr_array([row] * count), np.ones(count), np.full(count, 100 / count)
        return method(*given, "logistic", 0.5) @ row

    naive, implicit = online_baselines.gradient_times_weight, online_baselines.implicit
    found = [score(method, count) for method in (naive, implicit) for count in (1, 100)]
    found += [score(online_baselines.one_pass_a_unit, 1), score(online_baselines.rejection, 100)]
    assert_allclose(found, [23.755924, 3.843340, 2.778723, 3.766853, 3.843340, 3.843340], atol=1e-6)


def powers(low, high):
    return st.floats(low, high).map(lambda power: 10.0**power)


PLAIN = {"loss": st.sampled_from(LOSSES), "decay": st.sampled_from([0, 0.3, 0.5, 1])}
PLAIN |= {"rate": powers(-3, 2), "seed": st.integers(0, 1000)}


@settings(max_examples=120)
@given(first=powers(-8, 8), second=powers(-8, 8), **PLAIN)
def test_two_importances_in_a_row_equal_their_sum(loss, decay, rate, seed, first, second):
    rows, labels = stream(loss, 8, seed=seed)
    twice, ones = [*range(5), *range(4, 8)], [1] * 4

    split, joined = (model_for(loss, rule="plain", decay=decay, learning_rate=rate) for _ in "ab")
    split.fit(rows[twice], labels[twice], [*ones, first, second, *ones[1:]])
    joined.fit(rows, labels, [*ones, first + second, *ones[1:]])

    assert_allclose(weights_of(split), weights_of(joined), rtol=1e-9, atol=1e-12)


@settings(max_examples=120)
@given(n_classes=st.sampled_from([2, 4]), **PLAIN)
def test_whole_importances_equal_copies(loss, decay, rate, seed, n_classes):
    rows, labels = stream(loss, 20, seed=seed, n_classes=n_classes)
    counts = np.random.default_rng(seed).integers(1, 40, len(rows))

    weighted, copied = (
        model_for(loss, rule="plain", decay=decay, learning_rate=rate) for _ in "ab"
    )
    weighted.fit(rows, labels, counts)
    copied.fit(rows.repeat(counts, axis=0), labels.repeat(counts))

    assert_allclose(weights_of(weighted), weights_of(copied), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("rule", ["plain", "adaptive"])
def test_a_prediction_approaches_its_label_and_never_passes_it(rule):
    row = [[1.0, 3.0]]
    predictions = [
        OnlineRegressor(rule=rule, learning_rate=0.5).partial_fit(row, [1], [h]).predict(row)[0]
        for h in (0, 1e-30, 1, 1000, 1e39)
    ]
    assert predictions[0] == 0 < predictions[1] < 1e-12 < predictions[2] < predictions[3]
    assert 0.999 < predictions[3] <= predictions[4] <= 1 + 1e-15
