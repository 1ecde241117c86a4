import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fewlabels
from fewlabels import InputError, Study
from fewlabels._goals.difference_estimator import DifferenceEstimator
from fewlabels._goals.pool_predictions import GroupSums
from tests.helpers import fill_in, lab_table, positions_in


def fitted(pool, labels, budget, seed=0, goal="mean", by=None, **options):
    chosen = fewlabels.select(pool, budget, goal=goal, by=by, random_state=seed)
    return fewlabels.fit(chosen, labels[chosen.rows], **options)


def holds(estimate, truth):
    return estimate.lower <= truth <= estimate.upper


def plain_totals(values, expected, n_others, predicted_sum, bounds):
    """The estimator on a simple random sample."""
    count, rows = len(values), np.arange(len(values))
    estimator = DifferenceEstimator(
        rows, values, expected, rows < 0, 0.0 * rows, np.ones(count), rows, 1
    )
    sums = np.array([predicted_sum], float)
    groups = GroupSums((None,), np.array([float(n_others)]), sums, 0 * sums, 0 * rows)
    return [each[0] for each in vars(estimator.totals(groups, bounds, 0.9)).values()]


def test_a_random_sample_gets_the_textbook_difference_estimate_and_interval():
    random, count, size = np.random.default_rng(0), 4000, 10_000
    guesses = random.normal(10, 3, size)
    truth = guesses + 2 + random.normal(size=size)
    errors = (truth - guesses)[:count]

    value, lower, upper = plain_totals(
        truth[:count, None], guesses[:count, None], size - count, [guesses[count:].sum()], (-99, 99)
    )

    assert_allclose(value, guesses.sum() + size * errors.mean(), rtol=1e-5)
    margin = stats.t.ppf(0.95, count - 1) * size * stats.sem(errors) * np.sqrt(1 - count / size)
    # The allowance for an unseen extreme adds about 1 / sqrt(count) of a standard error, twice.
    assert_allclose([value - lower, upper - value], margin, rtol=0.04)


@pytest.mark.parametrize("cases", [0, 2, 10])
def test_a_rare_class_gets_an_upper_end_close_to_that_of_jeffreys(cases):
    has_class, size = np.arange(500) < cases, 10**6
    values, share = np.c_[~has_class, has_class] * 1.0, cases / 500
    chances = np.array([1 - share, share])

    value, lower, upper = plain_totals(values, 0 * values + chances, size, size * chances, (0, 1))

    assert upper[1] / size == pytest.approx(stats.beta.ppf(0.95, cases + 0.5, 500.5 - cases), 0.05)
    assert cases <= lower[1] <= value[1] < upper[1]


@pytest.mark.parametrize("goal", ["mean", "predict"])
def test_the_mean_stays_right_where_the_model_is_wrong(goal):
    from sklearn.dummy import DummyRegressor

    pool = np.random.default_rng(0).lognormal(0, 0.7, (1500, 2))
    labels = 10 * np.sin(2 * pool[:, 0]) + pool[:, 1] ** 2
    wrong = DummyRegressor(strategy="constant", constant=50.0)
    found = [fitted(pool, labels, 80, seed, goal, model=wrong).mean() for seed in range(20)]

    errors = [each.value - labels.mean() for each in found]
    assert np.sqrt(np.mean(np.square(errors))) < labels.std() / np.sqrt(80)
    assert sum(holds(each, labels.mean()) for each in found) >= 16


def test_a_ledger_of_zeros_and_a_few_large_errors_is_covered():
    covered = []
    for seed in range(30):
        random = np.random.default_rng(seed)
        amounts = random.lognormal(6, 1, 2000)
        errors = np.where(random.random(2000) < 0.05, amounts * random.random(2000), 0)
        chosen = fewlabels.select(amounts[:, None], 120, goal="mean", random_state=seed)
        with warnings.catch_warnings(action="ignore"):
            total = fewlabels.fit(chosen, errors[chosen], model="linear", bounds=(0, None)).total()
        assert errors[chosen].sum() <= total.lower + 1e-6 < total.upper
        covered.append(holds(total, errors.sum()))
    # At a true 90%, fewer than 24 of 30 happens once in 40 times.
    assert sum(covered) >= 24


@pytest.mark.parametrize("cases", [0, 2])
@pytest.mark.parametrize("names", [(False, True), (0, 1), ("ok", "fraud")])
def test_a_count_of_a_rare_class_is_neither_negative_nor_certain(cases, names):
    pool = np.random.default_rng(0).normal(size=(2000, 3))
    chosen = fewlabels.select(pool, 100, goal="mean", task="classification", random_state=0)
    model = fewlabels.fit(chosen, [names[place < cases] for place in range(100)])

    counts = model.total()
    (rare,) = [each for name, each in counts.items() if name != names[0]]
    assert cases <= rare.lower <= rare.value < rare.upper < 250
    assert rare.upper > 2000 * stats.beta.ppf(0.8, cases + 0.5, 100)
    assert sum(each.value for each in counts.values()) == pytest.approx(2000)


@pytest.mark.parametrize("seen", ["ok", False, True])
def test_one_class_alone_has_the_precision_of_jeffreys(seen):
    pool = np.random.default_rng(0).normal(size=(20_000, 2))
    precision = fitted(pool, np.full(20_000, seen), 100).precision[seen]
    missed = [1 - precision.lower, 1 - precision.value]
    assert_allclose(missed, stats.beta.ppf([0.95, 0.5], 0.5, 100.5), rtol=0.15)


def test_labels_that_are_all_zero_leave_the_interval_open_until_there_are_bounds():
    pool, zeros = np.random.default_rng(0).normal(size=(1000, 2)), np.zeros(1000)
    with pytest.warns(UserWarning, match="All the labels are the same"):
        unbounded, bounded = (fitted(pool, zeros, 50, bounds=b).mean() for b in (None, (0, 10)))
    assert (unbounded.lower, unbounded.value, unbounded.upper) == (0, 0, np.inf)
    assert bounded.upper == pytest.approx(10 * stats.beta.ppf(0.95, 0.5, 50.5), rel=0.25)
    with pytest.raises(InputError, match="not known yet"):
        unbounded.labels_needed(1.0)


def test_a_fit_through_every_label_claims_nothing():
    pool = np.random.default_rng(0).normal(size=(100, 3))
    with pytest.warns(UserWarning, match="passes through every label"):
        model = fitted(pool, np.sin(pool).sum(axis=1), 4, model="linear")
    assert model.mean().margin == np.inf


@pytest.mark.parametrize("goal", ["mean", "predict", "max"])
def test_with_every_row_labelled_the_answers_are_exact(goal):
    table, labels = lab_table(40)
    labels = labels.copy()
    labels[3] *= 100
    with warnings.catch_warnings(action="ignore"):
        model = fitted(table, labels, 40, goal=goal)
    total, by_solvent = model.total(), model.mean("solvent")

    assert_allclose([total.lower, total.value, total.upper], labels.sum())
    for name, mean in pd.Series(labels).groupby(table.solvent).mean().items():
        assert_allclose([by_solvent[name].lower, by_solvent[name].upper], mean)
        assert not by_solvent[name].too_few_labels


def test_replicates_count_once_and_a_limit_keeps_the_interval_open():
    pool = np.arange(20.0)[:, None]
    labels = (5 + pool[:, 0] + np.sin(pool[:, 0])).tolist()
    chosen = fewlabels.select(pool, 20)
    twice = fewlabels.fit(chosen, [[labels[0] - 1, labels[0] + 1], *labels[1:]]).total()
    assert_allclose([twice.lower, twice.upper], sum(labels))
    with pytest.warns(UserWarning, match="For 1 limit"):
        limited = fewlabels.fit(chosen, ["<6", *labels[1:]]).total()
    assert sum(labels[1:]) <= limited.lower < sum(labels) < limited.upper


@pytest.fixture(scope="module")
def regions():
    random = np.random.default_rng(0)
    names = random.choice(["big", "middle", "small", None], 3000, p=[0.85, 0.1, 0.03, 0.02])
    pool = pd.DataFrame({"x": random.normal(size=3000), "region": names})
    return pool, (pool.x + 3 * (pool.region == "small") + random.normal(size=3000)).to_numpy()


@pytest.mark.parametrize("is_column", [True, False])
def test_by_gives_small_groups_their_share_of_the_labels(regions, is_column):
    pool, labels = regions
    table, by = (pool, "region") if is_column else (pool[["x"]], pool.region)
    model = fitted(table, labels, 100, by=by)
    means, totals = model.mean(by), model.total(by)

    assert list(means) == ["big", "middle", "small", None]
    assert min(each.n_labels for each in means.values()) >= 14
    assert sum(each.value for each in totals.values()) == pytest.approx(model.total().value)
    for name, estimate in means.items():
        own = labels[pool.region.isna() if name is None else pool.region == name]
        assert estimate.n_rows == len(own)
        assert abs(estimate.value - own.mean()) < 2 * estimate.margin < 2.5


def test_groups_with_too_few_labels_are_flagged(regions):
    pool, labels = regions
    means = fitted(pool[["x"]], labels, 60).mean(by=pool.region)
    assert [name for name, each in means.items() if not each.too_few_labels] == ["big"]
    assert all(0 < each.margin < np.inf for each in means.values())


def test_the_labels_needed_for_a_margin_do_bring_it(regions):
    pool, labels = regions
    first = fitted(pool, labels, 60, model="linear").mean()
    more = first.labels_needed(first.margin / 2)
    assert first.labels_needed(2 * first.margin) == 0
    assert 0.35 < fitted(pool, labels, 60 + more, model="linear").mean().margin / first.margin < 0.6
    with pytest.raises(InputError, match="above 0"):
        first.labels_needed(-1)


def test_later_batches_go_where_errors_are_large_and_keep_within_the_money():
    random = np.random.default_rng(0)
    pool, prices = random.random((2000, 1)), random.choice([1.0, 3.0], 2000)
    labels = random.normal(size=2000) * np.where(pool[:, 0] > 0.5, 10, 0.3)
    first = fewlabels.select(pool, 60, goal="mean", random_state=0).rows
    known = {"labeled": first, "known_labels": labels[first], "goal": "mean", "random_state": 0}

    assert np.mean(pool[fewlabels.select(pool, 60, **known).rows] > 0.5) > 0.65
    priced = fewlabels.select(pool, costs=prices, max_cost=50, **known).rows
    assert 49 < prices[priced].sum() <= 50


def test_a_model_stored_or_pickled_gives_the_same_answers(regions, tmp_path):
    pool, labels = regions
    model = fitted(pool, labels, 40)
    fewlabels.save(model, tmp_path / "m.npz")
    for again in fewlabels.load(tmp_path / "m.npz"), pickle.loads(pickle.dumps(model)):
        assert (again.total(), again.mean("region")) == (model.total(), model.mean("region"))
        with pytest.raises(InputError, match="stored without its pool"):
            again.mean("x")


def test_a_streamed_pool_gives_the_answers_of_one_in_memory(regions, tmp_path):
    import polars as pl

    pool, labels = regions
    frame = pl.DataFrame({"x": pool.x.to_numpy(), "region": pool.region.fillna("none").tolist()})
    (tmp_path / "parts").mkdir()
    for at in range(0, 3000, 1000):
        frame[at : at + 1000].write_parquet(tmp_path / "parts" / f"{at:04}.parquet")
    held, streamed = (
        fitted(rows, labels, 40, by="region", model="linear").total("region")
        for rows in (frame, fewlabels.scan(tmp_path / "parts"))
    )
    for name, estimate in held.items():
        assert_allclose(
            [streamed[name].value, streamed[name].upper], [estimate.value, estimate.upper], 1e-4
        )


def test_a_pool_changed_in_place_is_noticed():
    pool = np.random.default_rng(0).normal(size=(200, 2))
    model = fitted(pool, pool[:, 0], 20)
    pool *= 2
    with pytest.raises(InputError, match="changed in place"):
        model.mean()


def test_labels_from_elsewhere_or_from_a_search_are_said_to_rest_on_the_model(
    regions, tmp_path, no_report
):
    pool, labels = regions
    study, largest = Study.create(tmp_path, pool, "y"), np.argsort(-pool.x.to_numpy())[:30]
    study.tell(largest, labels[largest])
    with warnings.catch_warnings(action="ignore"):
        had = {"labeled": largest[:15], "known_labels": labels[largest[:15]]}
        searched = fewlabels.select(pool, 15, goal="max", random_state=0, **had)
        models = (
            study.fit(),
            fewlabels.fit(searched, labels[searched], known_labels=had["known_labels"]),
        )
    with pytest.warns(UserWarning, match="30 came from elsewhere.*rests on the model") as caught:
        lopsided, _ = (model.mean() for model in models)
    assert len(caught) == 2
    assert lopsided.margin > 2 * fitted(pool, labels, 30).mean().margin


@pytest.mark.parametrize("method", ["uniform", "balanced"])
def test_labeled_rows_that_lean_one_way_do_not_bias_the_mean(method):
    errors, held = [], []
    for seed in range(60):
        random = np.random.default_rng(seed)
        pool, noise = random.normal(size=(1000, 2)), random.normal(size=1000)
        labels = pool.sum(axis=1) + noise
        had = random.choice(1000, 150, replace=False, p=(odds := np.exp(labels / 2)) / odds.sum())
        options = {"labeled": had, "method": method, "goal": "mean", "random_state": seed}
        chosen = fewlabels.select(pool, 50, **options)
        mean = fewlabels.fit(
            chosen, labels[chosen], known_labels=labels[had], model="linear"
        ).mean()
        errors.append(mean.value - labels.mean())
        held.append(holds(mean, labels.mean()))
    assert "the drawn rows alone correct it" in mean.notes[0]
    # Taken for drawn rows, they would put the mean 0.3 too high. The standard error here is 0.02.
    assert abs(np.mean(errors)) < 0.06
    assert np.sqrt(np.mean(np.square(errors))) < 1.15 / np.sqrt(50)
    # At a true 90%, fewer than 49 of 60 happens once in 70 times.
    assert sum(held) >= 49


@pytest.mark.parametrize("options", [{"goal": "mean"}, {}, {"groups": np.arange(3000) // 3}])
def test_earlier_batches_are_known_by_drawing_them_again(regions, options):
    pool, labels = regions
    had = rows = np.array([2999, 17, 1500, 4])
    for budget in 15, 2, 12:
        earlier = {"labeled": rows, "known_labels": labels[rows], **options}
        chosen = fewlabels.select(pool, budget, random_state=3, **earlier)
        rows = np.append(rows, chosen.rows)
    assert chosen._drawn().tolist() == rows[len(had) :].tolist()
    other = fewlabels.select(pool, 12, random_state=4, **earlier)
    assert other._drawn().tolist() == other.rows.tolist()


def test_the_commands_give_totals_by_a_column_that_is_left_out(run, refused):
    table, labels = lab_table(400)
    table.to_csv("pool.csv", index=False)
    start = "select pool.csv --target y --id sample --ignore solvent --budget 30 --goal mean"
    assert "Did you mean 'solvent'" in refused(f"{start} --by solvnt --study s")
    run(f"{start} --by Solvent --study s")
    fill_in("s/batch-1.csv", labels)
    assert "Did you mean 'stirred'" in refused("more s --budget 5 --by stired")
    assert "above 0" in refused("fit s --wanted-margin 0")

    found = json.loads(run("fit s --wanted-total-margin 20 --json").out)["targets"]["y"]
    assert abs(found["total"]["value"] - labels.sum()) < 3 * (
        found["total"]["upper"] - found["total"]["value"]
    )
    assert found["mean"]["value"] == pytest.approx(found["total"]["value"] / 400)
    assert 0 < found["labels_for_margin"] <= 370
    solvents = table.solvent[positions_in("s/batch-1.csv")].value_counts().to_dict()
    assert {each["group"]: each["mean"]["n_labels"] for each in found["groups"]} == solvents
    report = Path("s/report.html").read_text("utf-8")
    assert "Mean and total of y" in report
    assert "The estimates side by side" in report
