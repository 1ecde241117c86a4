import json
import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fewlabels
from benchmarks import online_labels
from fewlabels import InputError, OnlineClassifier, OnlineRegressor, StreamSampler
from fewlabels._importance_updates.balance import give_places, leverage
from fewlabels._importance_updates.inputs import LearnerSettings
from tests.made_streams import drive, model_for, stream, vw_lines, weights_of, write_lines


def test_weighted_regression_keeps_to_the_rate_and_its_weights_add_up_to_the_stream():
    rows, labels = stream(n_rows=20_000)
    rows[::100] *= 8
    sampler = StreamSampler(OnlineRegressor(), label_rate=0.05, random_state=0, weighted=True)

    asked = drive(sampler, rows, labels, size=100)

    # Four standard deviations of the count, and about three of the weights' sum.
    assert sampler.n_queries == sampler.n_labels == pytest.approx(1000, abs=125)
    assert sum(queries.weights.sum() for queries in asked) == pytest.approx(20_000, rel=0.15)
    assert sum(0 in queries.rows for queries in asked) > 0.5 * len(asked)


@pytest.mark.parametrize("exact", [7, 4])
def test_leverage_is_the_last_rows_in_the_hat_matrix_whatever_the_units(exact):
    rows = np.random.default_rng(0).normal(size=(40, 6)) * [1e-8, 1, 1e9, 1, 1, 1]
    rows = np.c_[rows, rows[:, 1] - 3 * rows[:, 3]] if exact == 7 else rows
    width = rows.shape[1]
    state = np.zeros(width, int), np.zeros(width), np.zeros((exact + 2, exact))
    n_exact = give_places(np.arange(width), state, 0)

    found = [leverage(np.arange(width), row, state, n_exact) for row in rows]

    scaled = rows / np.linalg.norm(rows, axis=0)
    own = scaled[:, -exact:]
    expected = (own @ np.linalg.pinv(own, 1e-10))[-1, -1]
    diagonal = (scaled[-1, :-exact] ** 2).sum()
    assert found[-1] == pytest.approx(1 - (1 - expected) / (1 + diagonal))


@pytest.mark.parametrize(
    ("loss", "n_classes", "weighted"),
    [("logistic", 2, None), ("hinge", 5, True), ("squared", 2, None), ("poisson", 2, False)],
)
def test_with_no_delay_it_equals_the_commands_replay(run, loss, n_classes, weighted):
    rows, labels = stream(loss, 400, n_classes=n_classes)
    rows, labels = rows.round(3), labels.round(3)
    write_lines("rows", vw_lines(rows, labels))
    sampler = StreamSampler(model_for(loss), 0.2, random_state=3, weighted=weighted)
    drive(sampler, rows, labels)

    flag = {None: "", True: "--weighted", False: "--unweighted"}[weighted]
    out = run(f"learn rows --loss {loss} --label-rate 0.2 --seed 3 --bits 2 --save m --json {flag}")

    summary = json.loads(out.out)
    assert_allclose(weights_of(fewlabels.load("m")), weights_of(sampler.model), rtol=1e-9)
    assert summary["labels"] == sampler.n_labels
    estimate = summary.get("estimated_error", summary.get("estimated_loss"))
    assert estimate == pytest.approx(sampler.error)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_labels_fifty_rows_late_still_teach_with_one_query_a_row(n_classes):
    rows, labels = stream("logistic", 4000, n_classes=n_classes, noise=0)
    sampler = StreamSampler(OnlineClassifier(), random_state=0)

    asked = drive(sampler, rows, labels, size=10, delay=5)

    assert all(len(set(queries.rows)) == len(queries) for queries in asked)
    assert 0.08 < sampler.n_queries / sampler.n_rows < 0.125
    assert sampler.model.score(rows, labels) > (0.97 if n_classes == 2 else 0.85)


@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_labels_that_never_come_do_not_break_the_budget(loss):
    sampler = StreamSampler(model_for(loss), random_state=0)
    queries = sampler.ask(stream(loss, 20_000)[0])
    sampler.tell(queries, [None] * len(queries))
    assert 0.09 < len(queries) / 20_000 < 0.12
    assert sampler.n_labels == 0
    assert np.isnan(sampler.error)


def test_how_rows_are_batched_or_stored_changes_no_query():
    rows, _ = stream(n_rows=500)
    whole = StreamSampler(OnlineRegressor(), random_state=0).ask(rows)
    sampler = StreamSampler(OnlineRegressor(), random_state=0)
    first, second = sampler.ask(rows[:123]), sampler.ask(sparse.csr_array(rows[123:]))
    assert_array_equal(np.r_[first.rows, 123 + second.rows], whole.rows)
    assert_array_equal(np.r_[first.probabilities, second.probabilities], whole.probabilities)


@pytest.mark.parametrize("share_told", [1, 0.5])
@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_the_running_error_is_unbiased(loss, share_told):
    rows, labels = stream(loss, 1600, noise=0.5)
    estimates, truths = [], []
    for seed in range(40):
        model = model_for(loss).fit(rows[:100], labels[:100])
        sampler, errors = StreamSampler(model, 0.3, random_state=seed), []
        for part in np.split(np.arange(100, 1600), 5):
            errors.append((model.predict(rows[part]) - labels[part]) ** 2)
            queries = sampler.ask(rows[part])
            is_told = np.random.default_rng([seed, part[0]]).random(len(queries)) < share_told
            sampler.tell(queries, np.where(is_told, labels[part][queries.rows], np.nan))
        estimates.append(sampler.error)
        truths.append(np.mean(errors))

    misses = np.subtract(estimates, truths)
    standard_error = misses.std() / np.sqrt(len(misses))
    assert abs(misses.mean()) < 3 * standard_error < 0.15 * np.mean(truths)


def test_weighted_learning_uses_one_over_the_probability():
    rows, labels = stream()
    for weighted in True, False:
        sampler = StreamSampler(OnlineRegressor(), 0.3, random_state=0, weighted=weighted)
        queries = drive(sampler, rows, labels, size=len(rows))[0]
        importances = 1 / queries.probabilities if weighted else None
        direct = OnlineRegressor().fit(rows[queries.rows], labels[queries.rows], importances)
        assert_array_equal(queries.importances, importances if weighted else 1)
        assert_array_equal(sampler.model.coef_, direct.coef_)


def test_a_label_is_learned_once_however_often_it_is_told():
    sampler = StreamSampler(OnlineClassifier(), label_rate=1)
    queries = sampler.ask(np.eye(3))
    sampler.tell(queries, ["a", None, float("nan")])
    sampler.tell(queries, ["a", "b", None])
    assert sampler.n_labels == 2
    assert_array_equal(sampler.model.coef_, OnlineClassifier().fit(np.eye(3)[:2], ["a", "b"]).coef_)
    with pytest.raises(InputError, match="position 1: 'b' was already learned"):
        sampler.tell(queries, ["a", "a", "b"])


@pytest.mark.parametrize(("loss", "learned"), [("squared", 1), ("logistic", 2)])
def test_failed_is_no_label_among_numbers_but_may_be_a_class(loss, learned):
    sampler = StreamSampler(model_for(loss), label_rate=1)
    sampler.tell(sampler.ask(np.eye(2)), ["failed", "2"])
    assert sampler.n_labels == learned


@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_a_saved_sampler_goes_on_exactly(loss, tmp_path):
    rows, labels = stream(loss, 600)
    unbroken, half = (StreamSampler(model_for(loss), random_state=1) for _ in "ab")
    drive(unbroken, rows, labels, size=20)
    drive(half, rows[:300], labels[:300], size=20)
    fewlabels.save(half, tmp_path / "sampler")

    drive(resumed := fewlabels.load(tmp_path / "sampler"), rows[300:], labels[300:], size=20)

    assert_array_equal(weights_of(resumed.model), weights_of(unbroken.model))
    assert (resumed.n_queries, resumed.error) == (unbroken.n_queries, unbroken.error)


@pytest.mark.parametrize("name", ["used", "slots", "sampler.places", "sampler.factor"])
def test_a_damaged_file_is_refused_before_a_kernel_could_trust_it(name, tmp_path):
    sampler = StreamSampler(OnlineRegressor())
    drive(sampler, *stream(), size=100)
    fewlabels.save(sampler, path := tmp_path / "sampler.npz")
    with np.load(path) as stored:
        arrays = dict(stored)
    is_index = arrays[name].dtype.kind == "i"
    np.savez(path, **arrays | {name: arrays[name] + 99 if is_index else arrays[name][..., :3]})
    with pytest.raises(InputError, match="damaged"):
        fewlabels.load(path)


def test_a_sampler_with_read_only_arrays_as_joblib_gives_its_workers_goes_on(tmp_path):
    rows, labels = stream()
    sampler = StreamSampler(OnlineRegressor(), 0.3, random_state=0)
    drive(sampler, rows, labels, size=100)
    joblib.dump(sampler, tmp_path / "sampler")
    mapped = joblib.load(tmp_path / "sampler", mmap_mode="r")
    for each in sampler, mapped:
        drive(each, rows + 1, labels, size=100)
    assert_array_equal(weights_of(mapped.model), weights_of(sampler.model))


def test_bad_input_leaves_the_sampler_as_it_was():
    sampler = StreamSampler(OnlineRegressor(), label_rate=1)
    queries = sampler.ask(np.eye(2))
    before = pickle.dumps(sampler)
    for act, message in [
        (lambda: sampler.ask([[1, np.nan]]), "position 0, column 1"),
        (lambda: sampler.ask([[1, 2, 3]]), "3 features"),
        (lambda: sampler.tell(queries, [1]), "one for each of 2"),
        (lambda: sampler.tell(queries, [None, np.inf]), "position 1: inf"),
        (lambda: sampler.tell(StreamSampler(OnlineRegressor()).ask([[1, 2]]), []), "not this"),
        (lambda: StreamSampler(OnlineRegressor(), label_rate=10), "such as 0.1"),
        (lambda: StreamSampler(fewlabels.WeightedRegressor()), "Give an OnlineClassifier"),
    ]:
        with pytest.raises(InputError, match=message):
            act()
    assert pickle.dumps(sampler) == before


@pytest.mark.parametrize(("drift", "share"), [(None, 0.5), ("labels", 1)])
def test_on_a_real_table_weighted_amounts_have_less_excess_error(shared_data, drift, share):
    path = shared_data / "regression" / "kc_house.csv.gz"
    rows, labels, width = online_labels.whole_file(path, "squared")
    matrix = online_labels.matrix_of(rows, width).toarray()
    ratio, spent = online_labels.excess_ratio(matrix, labels, 20, 0.1, range(15), drift, True)
    assert ratio < share
    assert spent == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("name", ["mushroom", "sms_spam", "spambase"])
def test_on_real_tables_chosen_labels_beat_three_times_as_many_random_ones(shared_data, name):
    table = online_labels.whole_file(shared_data / "classification" / f"{name}.csv.gz", "logistic")
    splits = [
        online_labels.one_split(*table, LearnerSettings("logistic"), seed) for seed in range(3)
    ]
    (spent, error), _, *at_random = np.mean(splits, axis=0)
    assert 0.09 < spent < 0.12
    assert error < at_random[online_labels.MULTIPLES.index(3)][1]
