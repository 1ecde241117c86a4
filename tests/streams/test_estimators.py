import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import ElasticNet, LogisticRegression, PoissonRegressor
from sklearn.utils import murmurhash3_32
from sklearn.utils.estimator_checks import parametrize_with_checks

import fewlabels
from fewlabels import InputError, OnlineClassifier, OnlineRegressor
from tests.made_streams import LOSSES, heavy_importances, model_for, stream, weights_of

RULES = ["adaptive", "plain"]
SHUFFLES = "it shuffles the weighted rows, and an online model depends on their order"


@parametrize_with_checks(
    [OnlineRegressor(), OnlineClassifier()],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{form}_data": SHUFFLES for form in ("dense", "sparse")
    },
)
def test_scikit_learns_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("loss", LOSSES)
def test_sparse_rows_with_repeats_learn_as_dense_ones_do(loss, rule):
    rows, labels = stream(loss, n_classes=3)
    halves = sparse.csr_array(rows / 2)
    repeated = halves.data.repeat(2), halves.indices.repeat(2), 2 * halves.indptr
    models = [
        model_for(loss, rule=rule).fit(form, labels, heavy_importances(len(rows)))
        for form in (rows, sparse.csr_array(repeated, shape=rows.shape))
    ]
    assert_allclose(*map(weights_of, models), rtol=1e-8)
    assert models[0].progressive_loss_ == pytest.approx(models[1].progressive_loss_)


@pytest.mark.parametrize("penalties", [{}, {"l1": 1e-3, "l2": 1e-3}])
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_saving_halfway_and_resuming_changes_nothing(loss, rule, penalties, tmp_path):
    rows, labels = stream(loss, n_classes=5)
    rows = pd.DataFrame(rows, columns=list("abcd"))
    unbroken = model_for(loss, rule=rule, **penalties).fit(rows, labels)
    half = model_for(loss, rule=rule, **penalties).partial_fit(rows[:150], labels[:150])
    half.predict(rows)
    fewlabels.save(half, tmp_path / "model")

    resumed = fewlabels.load(tmp_path / "model").partial_fit(rows[150:], labels[150:])

    assert_array_equal(weights_of(resumed), weights_of(unbroken))
    assert resumed.progressive_loss_ == unbroken.progressive_loss_
    assert resumed.get_params() == unbroken.get_params()


def test_the_adaptive_rule_is_free_of_the_features_units():
    rows, labels = stream()
    scaled = rows * [1e-90, 1e-3, -7, 1e90]
    assert_allclose(
        OnlineRegressor().fit(scaled, labels).predict(scaled),
        OnlineRegressor().fit(rows, labels).predict(rows),
    )


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("glitch_at", [0, 200])
def test_later_rows_still_learn_a_feature_that_was_once_1e25(rule, glitch_at):
    rows, labels = stream(n_rows=3000, noise=0)
    labels += 2 * rows[:, 0]
    spoilt = rows.copy()
    spoilt[glitch_at, 0] = 1e25
    assert OnlineRegressor(rule=rule).fit(spoilt, labels).score(rows, labels) > 0.99


@pytest.mark.parametrize("penalty", [0, 0.01])
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("loss", LOSSES)
def test_extreme_importances_leave_the_weights_finite(loss, rule, penalty):
    rows, labels = stream(loss, 60)
    model = model_for(loss, rule=rule, l1=penalty, l2=penalty)
    model.partial_fit(rows, labels, np.resize([1, 0, 1e-30, 1e39, 1e-300, 1e140], len(rows)))
    assert np.isfinite(weights_of(model)).all()


def test_the_progressive_figures_weigh_predictions_made_before_learning():
    importances = heavy_importances(80)
    rows, amounts = stream(n_rows=80)
    regressor, classifier = OnlineRegressor(), OnlineClassifier()
    regressor.partial_fit(rows[:1], [0], [0])
    classifier.partial_fit(rows[:1], [False], [0], classes=[False, True])
    seen = []
    for row, amount, importance in zip(rows[:, None], amounts, importances, strict=True):
        chance = classifier.predict_proba(row)[0, int(amount > 0)]
        is_wrong = classifier.predict(row)[0] != (amount > 0)
        seen.append([(regressor.predict(row)[0] - amount) ** 2, -np.log(chance), is_wrong])
        regressor.partial_fit(row, [amount], [importance])
        classifier.partial_fit(row, [amount > 0], [importance])

    found = regressor.progressive_loss_, classifier.progressive_loss_, classifier.progressive_error_
    assert_allclose(found, np.average(seen, axis=0, weights=importances))


def test_later_passes_learn_but_are_no_validation():
    rows, labels = stream()
    thrice = OnlineRegressor(passes=3).fit(rows, labels)
    assert_array_equal(thrice.coef_, OnlineRegressor().fit([*rows] * 3, [*labels] * 3).coef_)
    assert thrice.progressive_loss_ == OnlineRegressor().fit(rows, labels).progressive_loss_


@pytest.mark.parametrize("rule", RULES)
def test_many_passes_reach_the_batch_solutions(rule):
    def fitted(loss, **settings):
        rows, labels = stream(loss, 400)
        model = model_for(loss, rule=rule, learning_rate=0.2, passes=300, **settings)
        return rows, labels, model.fit(rows, labels)

    for loss, settings, batch in [
        ("squared", {"l1": 0.05, "l2": 0.15}, ElasticNet(0.2, l1_ratio=0.25)),
        ("poisson", {"l2": 0.1}, PoissonRegressor(alpha=0.1)),
        ("logistic", {"l2": 0.01}, LogisticRegression(C=1 / (0.01 * 400))),
    ]:
        rows, labels, model = fitted(loss, **settings)
        assert_allclose(weights_of(model), weights_of(batch.fit(rows, labels)), atol=0.015)
    rows, labels, model = fitted("quantile", quantile=0.8)
    assert np.mean(labels < model.predict(rows)) == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize(("l1", "l2"), [(0.004, 0), (0, 0.004)])
def test_lazy_penalties_equal_shrinking_every_weight_at_every_row(l1, l2):
    rows, labels = stream(n_columns=12)
    rows *= np.random.default_rng(1).random(rows.shape) < 0.2
    weights = np.zeros(13)
    for row, label in zip(np.c_[rows, np.ones(len(rows))], labels, strict=True):
        weights += (label - row @ weights) * (1 - np.exp(-0.5 * row @ row)) * row / (row @ row)
        sizes = np.maximum(abs(weights[:-1]) * np.exp(-0.5 * l2) - 0.5 * l1, 0)
        weights[:-1] = np.sign(weights[:-1]) * sizes

    model = OnlineRegressor(rule="plain", decay=0, l1=l1, l2=l2).fit(sparse.csr_array(rows), labels)

    assert_allclose(weights_of(model)[0], weights, atol=1e-12)


@pytest.mark.parametrize("importance", [30, 1e39])
def test_a_heavy_penalised_row_ends_at_its_own_ridge_solution(importance):
    model = OnlineRegressor(rule="plain", decay=0, l2=0.5, fit_intercept=False)
    assert model.fit([[1]], [3], [importance]).coef_[0] == pytest.approx(3 / 1.5, rel=0.01)


@pytest.mark.parametrize("classes", [(0, 1), (1, 2), (-1, 1), ("ham", "spam"), (False, True)])
def test_two_classes_learn_alike_whatever_they_are_called_and_whichever_comes_first(classes):
    rows, labels = stream("logistic")
    expected = OnlineClassifier().fit(rows, labels).predict_proba(rows)
    for names, order in (classes, 1), (classes[::-1], -1):
        named = np.array(names)[labels]
        model = OnlineClassifier().partial_fit(rows[:1], named[:1]).partial_fit(rows[1:], named[1:])
        assert model.classes_.tolist() == list(classes)
        assert_allclose(model.predict_proba(rows)[:, ::order], expected)


def test_each_of_five_classes_is_learned_against_the_rest():
    rows, labels = stream("logistic", n_classes=5)
    alone = [OnlineClassifier().fit(rows, labels == name).coef_[0] for name in range(5)]
    assert_allclose(OnlineClassifier().fit(rows, labels).coef_, alone)


def test_a_late_class_costs_the_earlier_ones_nothing():
    rows, labels = stream("logistic", n_classes=3)
    order = np.argsort((labels == 1) & (np.arange(len(rows)) < 200), kind="stable")
    rows, labels = rows[order], labels[order]
    late = OnlineClassifier().fit(rows[:50], labels[:50]).partial_fit(rows[50:], labels[50:])
    assert_allclose(late.coef_[[0, 2]], OnlineClassifier().fit(rows, labels).coef_[[0, 2]])


def stray_index():
    matrix = sparse.csr_array(np.ones((2, 4)))
    matrix.indices[-1] = 99
    return matrix


GOOD = {"X": np.ones((2, 4)), "y": [1, 0], "sample_weight": None}


@pytest.mark.parametrize(
    ("loss", "change", "message"),
    [
        ("squared", {"sample_weight": [1, -2]}, "position 1: -2 cannot be an importance"),
        ("hinge", {"sample_weight": [1, np.nan], "y": [1, 7]}, "position 1: NaN cannot be"),
        ("squared", {"sample_weight": [np.inf, 1]}, "position 0: inf"),
        (
            "squared",
            {"X": np.array([[1, 2, 3, 4], [1, 2, np.nan, 4]])},
            "position 1, column 2: NaN",
        ),
        ("squared", {"X": sparse.csr_array([[0, 0, 0, 0], [0, 0, 0, 1e200]])}, "1, column 3"),
        ("squared", {"X": stray_index()}, "(indices|index values) must be"),
        ("squared", {"y": [1, np.inf]}, "y, position 1: inf"),
        ("squared", {"y": ["a", "b"]}, "use OnlineClassifier"),
        ("squared", {"y": [1]}, "one for each of 2 rows"),
        ("poisson", {"y": [1, -1]}, "position 1: -1 cannot be a label for the poisson"),
        ("logistic", {"y": [1, 0.5]}, "position 1: '0.5' is not a class"),
        ("logistic", {"y": [1, np.nan]}, "position 1: 'nan' is not a class"),
        ("logistic", {"y": np.array([1, "a"], dtype=object)}, "mix numbers and text"),
        (
            "logistic",
            {"X": np.ones((101, 4)), "y": range(101)},
            "101 classes, and the limit is 100",
        ),
    ],
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_bad_input_names_its_place_and_leaves_the_model_as_it_was(method, loss, change, message):
    model = model_for(loss).fit(*stream(loss))
    before = pickle.dumps(model)
    with pytest.raises(InputError, match=message):
        getattr(model, method)(**GOOD | change)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_bad_value_that_is_found_while_learning_leaves_the_model_as_it_was(loss, value):
    rows, labels = stream(loss, 10_000, n_classes=3)
    model = model_for(loss, rule="plain").fit(rows[labels != 2], labels[labels != 2])
    before, rows[9000, 2] = pickle.dumps(model), value
    for method in model.fit, model.partial_fit:
        with pytest.raises(InputError, match="position 9000, column 2"):
            method(rows, labels)
    assert pickle.dumps(model) == before


def test_declared_classes_and_what_was_learned_under_are_kept_to():
    model = OnlineClassifier().partial_fit([[1]], ["a"], classes=["a", "b"])
    with pytest.raises(InputError, match="without 'c'"):
        model.partial_fit([[1]], ["c"])
    with pytest.raises(InputError, match="learned with rule 'adaptive'"):
        model.set_params(rule="plain").partial_fit([[1]], ["a"])


@pytest.mark.parametrize(
    "setting",
    [{"loss": "logistic"}, {"rule": "sgd"}, {"learning_rate": 0}, {"l1": -1}, {"passes": 0.5}],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))} cannot be"):
        OnlineRegressor(**setting).fit([[1]], [1])


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    nowhere = {"NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache")}
    nowhere["NUMBA_CACHE_LOCATOR_CLASSES"] = "UserProvidedCacheLocator"
    code = """
from fewlabels._importance_updates.compiling import kernel
import colorsys
print(kernel(colorsys.rgb_to_yiq)(0.0, 0.0, 0.0))
"""
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | nowhere, capture_output=True
    )
    assert done.stdout.strip() == b"(0.0, 0.0, 0.0)", done.stderr


def test_a_damaged_cache_or_a_disabled_compiler_only_costs_time(tmp_path):
    code = """
import numpy as np
from fewlabels._streams.hashing import hash_texts
hash_texts(np.frombuffer(b"hello", np.uint8), np.array([5]), 0, hashes := np.zeros(1, np.int64))
print(hashes[0])
"""

    def hashed(**more):
        own = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)} | more
        return int(subprocess.check_output([sys.executable, "-c", code], env=own))

    expected = murmurhash3_32("hello", positive=True)
    assert hashed(NUMBA_DISABLE_JIT="1") == expected
    for pattern in "*.nbc", "*.nbi":
        (path,) = tmp_path.rglob(pattern)
        path.write_bytes(b"")
        assert hashed() == expected
        assert path.stat().st_size
