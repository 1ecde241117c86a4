import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import pdist
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from statsmodels.stats.proportion import proportion_confint

import fewlabels
from fewlabels import InputError
from tests.helpers import linear_fit

POOL = np.random.default_rng(0).normal(size=(1000, 3))
SCORES = POOL @ [2, -1.5, 0]
HIGH = SCORES > 0


@pytest.fixture(scope="module")
def selection():
    return fewlabels.select(POOL, 60, random_state=0)


def campaign(labels, seed, batch=25, batches=3, model="linear", **options):
    rows = np.empty(0, dtype=int)
    for _ in range(batches):
        known = labels[rows]
        chosen = fewlabels.select(
            POOL, batch, labeled=rows, known_labels=known, random_state=seed, **options
        )
        rows = np.append(rows, chosen)
    return fewlabels.fit(chosen, labels[chosen], known_labels=known, model=model), rows


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (HIGH, [False, True]),
        (np.where(HIGH, "high", "low"), ["high", "low"]),
        (pd.Categorical(HIGH * 7), [0, 7]),
    ],
)
def test_classes_come_back_as_given_with_their_probabilities(selection, labels, classes):
    model = linear_fit(selection, labels[selection.rows])
    assert (model.task, model.classes_.tolist()) == ("classification", classes)
    chances = model.predict_proba(POOL)
    assert (model.classes_[chances.argmax(axis=1)] == model.predict(POOL)).all()
    assert np.mean(model.predict(POOL) == labels) > 0.92


def test_probabilities_of_three_classes_are_near_the_true_ones():
    chances = softmax(POOL * [2, 1, 1], axis=1)
    drawn = np.random.default_rng(1).random((1000, 1))
    labels = np.array(["a", "b", "c"])[(chances.cumsum(axis=1) < drawn).sum(axis=1)]
    chosen = fewlabels.select(POOL, 250, random_state=0)
    found = fewlabels.fit(chosen, labels[chosen]).predict_proba(POOL)
    assert found.sum(axis=1) == pytest.approx(1)
    # Answering a third for each would be off by 0.25.
    assert np.abs(found - chances).mean() < 0.08


def test_the_default_finds_a_round_boundary(selection):
    inside = np.hypot(POOL[:, 0], POOL[:, 1]) < 1.2
    errors = [
        np.mean(fewlabels.fit(selection, inside[selection], model=model).predict(POOL) != inside)
        for model in ("auto", "linear")
    ]
    assert errors[0] < 0.2 < 0.35 < errors[1]


def test_later_batches_go_to_the_boundary_and_beat_random_rows():
    errors, margins = [], []
    for seed in range(4):
        runs = campaign(HIGH, seed), campaign(HIGH, seed, 75, 1, method="uniform")
        errors.append([np.mean(model.predict(POOL) != HIGH) for model, _ in runs])
        margins.append([np.median(np.abs(SCORES[rows[25:]])) for _, rows in runs])
    assert np.divide(*np.mean(margins, axis=0)) < 0.4
    assert np.divide(*np.mean(errors, axis=0)) < 0.6


def test_the_error_rate_is_the_pools_and_not_that_of_the_aimed_rows():
    runs = []
    for seed in range(80):
        labels = np.random.default_rng(seed).random(1000) < expit(2 * SCORES)
        model, rows = campaign(labels, seed, 35)
        wrong, found = model.predict(POOL) != labels, model.error_rate
        truth = np.delete(wrong, rows).mean()
        runs.append([found.value, truth, found.lower <= truth <= found.upper, wrong[rows].mean()])
    estimate, truth, covered, among_labelled = np.mean(runs, axis=0)
    assert among_labelled > 1.5 * truth
    # Over 200 seeds the estimate is 5% low. Three standard errors of 80 runs are another 10%.
    assert estimate == pytest.approx(truth, rel=0.15)
    # Three standard errors of a share of 0.9 among 80 runs are 0.1.
    assert covered >= 0.8


def test_the_error_rate_of_random_rows_holds_and_is_about_as_sure_as_a_count_of_mistakes():
    runs = []
    for seed in range(40):
        labels = np.random.default_rng(seed).random(1000) < expit(SCORES)
        chosen = fewlabels.select(POOL, 80, method="uniform", random_state=seed)
        model = linear_fit(chosen, labels[chosen])
        found, truth = model.error_rate, np.delete(model.predict(POOL) != labels, chosen).mean()
        lower, upper = proportion_confint(80 * truth, 80, alpha=0.1, method="jeffreys")
        runs.append(
            [found.lower <= truth <= found.upper, (found.upper - found.lower) / (upper - lower)]
        )
    covered, width = np.mean(runs, axis=0)
    # Two standard errors of a share of 0.9 among 40 runs are 0.1.
    assert covered >= 0.8
    assert 0.9 < width < 1.4


def test_columns_of_noise_do_not_flatter_the_error_rate():
    """Some of many columns separate a few labels by chance, and the model favours those."""
    random, rates = np.random.default_rng(0), []
    for seed in range(6):
        chosen = fewlabels.select(random.normal(size=(300, 90)), 40, random_state=seed)
        rates.append(fewlabels.fit(chosen, random.random(40) < 0.5, model="gp").error_rate.value)
    assert np.mean(rates) > 0.4


def test_a_few_categories_among_many_are_found():
    random = np.random.default_rng(0)
    letters = pd.DataFrame(random.choice(list("acgt"), (600, 20))).add_prefix("site ")
    labels = np.select([letters["site 3"] == "a", letters["site 9"] == "g"], ["x", "y"], "z")
    chosen = fewlabels.select(letters, 80, random_state=0)
    # Always answering z would be wrong for 44%.
    assert np.mean(fewlabels.fit(chosen, labels[chosen]).predict(letters) != labels) < 0.03


def test_the_unlabelled_rows_help_to_sort_vectors(tmp_path):
    """A few labels show each cloud poorly, and its other rows show it well."""
    random = np.random.default_rng(0)
    labels = random.integers(6, size=1200)
    vectors = random.normal(size=(6, 100))[labels] * 0.4 + random.normal(size=(1200, 100))
    pool, new = (pl.DataFrame({"vector": each}) for each in np.split(vectors, [900]))
    chosen = fewlabels.select(pool, 30, random_state=0)
    model = fewlabels.fit(chosen, labels[chosen], task="classification")
    stock = LogisticRegression().fit(vectors[chosen], labels[chosen])
    ours, theirs = (
        np.mean(p != labels[900:]) for p in (model.predict(new), stock.predict(vectors[900:]))
    )
    assert ours < 0.7 * theirs

    fewlabels.save(model, tmp_path / "model.npz")
    assert (
        fewlabels.load(tmp_path / "model.npz").predict_proba(new) == model.predict_proba(new)
    ).all()


def test_a_batch_spreads_along_the_boundary_and_keeps_off_pending_rows():
    first = fewlabels.select(POOL, 40, random_state=0).rows
    known = {"labeled": first, "known_labels": HIGH[first], "random_state": 0}
    second = fewlabels.select(POOL, 15, **known).rows
    known |= {"labeled": np.r_[first, second], "known_labels": [*HIGH[first], *[None] * 15]}
    third = fewlabels.select(POOL, 15, **known).rows
    near = np.flatnonzero(np.abs(SCORES) < 1)
    random = np.random.default_rng(0)
    by_chance = [pdist(POOL[random.choice(near, 30, replace=False)]).min() for _ in range(100)]
    assert np.median(np.abs(SCORES[third])) < 1
    assert pdist(POOL[np.r_[second, third]]).min() > np.quantile(by_chance, 0.9)


def test_an_estimator_that_is_always_sure_is_made_as_sure_as_it_is_right():
    labels = np.random.default_rng(0).random(1000) < expit(SCORES)
    chosen = fewlabels.select(POOL, 300, method="uniform", random_state=0)
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        model = fewlabels.fit(chosen, labels[chosen], model=KNeighborsClassifier(1))
    right = np.delete(model.predict(POOL) == labels, chosen).mean()
    # Shares near 3/4 of 300 and of 700 rows differ with a standard error of 0.03.
    assert model.predict_proba(POOL).max(axis=1) == pytest.approx(right, abs=0.09)


def test_labels_that_are_pure_chance_are_said_to_be():
    chosen = fewlabels.select(POOL, 40, random_state=0)
    coins = np.random.default_rng(0).random((10, 40)) < 0.5
    assert np.mean([fewlabels.fit(chosen, each).error_rate.value for each in coins]) > 0.42


def test_with_one_class_so_far_the_next_batch_goes_anywhere():
    first = np.flatnonzero(HIGH)[:5]
    chosen = fewlabels.select(POOL, 10, labeled=first, known_labels=["a"] * 5, random_state=0)
    assert "spread over the whole pool" in chosen.notes[0]
    assert list(chosen) == list(fewlabels.select(POOL, 10, labeled=first, random_state=0))


def test_numbers_are_classes_when_the_task_or_the_estimator_says_so(selection):
    codes = HIGH[selection] * 1
    assert linear_fit(selection, codes).task == "regression"
    assert linear_fit(selection, codes, task="classification").classes_.tolist() == [0, 1]
    told = fewlabels.select(POOL, 60, task="classification", random_state=0)
    assert linear_fit(told, codes).task == "classification"
    assert linear_fit(told, codes, task="regression").task == "regression"
    model = fewlabels.fit(selection, codes, model=LogisticRegression())
    assert np.mean(model.predict(POOL) == HIGH) > 0.92


def test_failed_measurements_are_no_class(selection):
    labels = np.where(HIGH, "a", "b").astype(object)[selection]
    labels[:2] = None, np.nan
    model = linear_fit(selection, labels)
    assert (model.n_labels, model.classes_.tolist()) == (58, ["a", "b"])


def test_each_task_refuses_the_others_questions(selection):
    classes, numbers = (linear_fit(selection, each[selection]) for each in (HIGH, SCORES))
    assert (hasattr(classes, "rmse"), hasattr(numbers, "error_rate")) == (False, False)
    with pytest.raises(InputError, match="predicts classes, so it has no interval"):
        classes.predict_interval(POOL)
    with pytest.raises(InputError, match="fit with the task 'classification'"):
        numbers.predict_proba(POOL)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["a"] * 101, {}, "all 'a', and a fit needs two classes"),
        (range(101), {"task": "classification"}, "101 classes, and the limit is 100"),
        (range(101), {"task": "classes"}, "no task 'classes'"),
        (HIGH[:101], {"model": "network"}, "'network' is for regression"),
        (HIGH[:101], {"model": Ridge()}, "'Ridge' is for regression"),
    ],
)
def test_what_cannot_be_classified_is_named(labels, options, message):
    with pytest.raises(InputError, match=message):
        fewlabels.fit(fewlabels.select(POOL[:101], 101), list(labels), **options)
