"""Rows drawn in proportion to a size, and the bound on a ledger's error."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta

import fewlabels
from fewlabels import InputError
from fewlabels._goals.audit import _bootstrap_quantile


@pytest.fixture(scope="module")
def ledger():
    random = np.random.default_rng(0)
    book = random.lognormal(6, 1.4, 1500).round(2) * np.where(random.random(1500) < 0.05, -1, 1)
    book[:3] = 0
    return pd.DataFrame({"book": book, "region": random.choice(list("NSW"), 1500)})


def audited(ledger, labels, budget=100, seed=0, model="linear"):
    chosen = fewlabels.select(ledger, budget, size="book", random_state=seed)
    return fewlabels.fit(chosen, np.asarray(labels)[chosen.rows], model=model)


@pytest.mark.parametrize("wrong", [0, 1, 4, 30])
def test_with_whole_errors_the_bound_is_clopper_and_pearsons(wrong):
    taints, ones = 1.0 * (np.arange(101) <= wrong), np.ones(101)
    exact = beta.ppf(0.95, wrong + 1, 100 - wrong)
    assert _bootstrap_quantile(taints, ones, ones, 0.95) == pytest.approx(exact, rel=0.005)


def test_the_bound_is_the_quantile_of_a_simulated_bootstrap():
    random = np.random.default_rng(0)
    taints, weights = np.r_[1, 0.6, 0.1, -0.4, np.zeros(40)], random.uniform(0.5, 1, 44)
    draws = random.exponential(size=(100_000, 44)) * weights
    simulated = np.quantile(draws @ taints / draws.sum(axis=1), 0.95)
    found = _bootstrap_quantile(taints, weights, np.ones(44), 0.95)
    assert found == pytest.approx(simulated, rel=0.02)


def test_chances_follow_the_size_and_the_largest_are_certain(ledger):
    sizes, counts = ledger.book.abs().to_numpy(), np.zeros(1500)
    for seed in range(40):
        counts[fewlabels.select(ledger, 100, size="book", random_state=seed).rows] += 1
    assert (counts[sizes > sizes.sum() / 100] == 40).all()
    small, larger = (sizes > 100) & (sizes < 400), (sizes > 800) & (sizes < 2000)
    rates = [
        counts[own].sum() / sizes[own].sum() for own in (small, larger, small & (ledger.book < 0))
    ]
    assert rates[0] == pytest.approx(rates[1], rel=0.15)
    assert rates[2] > 0


def test_no_error_gives_three_sampling_intervals(ledger):
    even = pd.DataFrame({"book": 100 + np.arange(5000) / 5000})
    total = audited(even, np.zeros(5000)).total()
    assert total.value == 0
    assert total.upper == pytest.approx(even.book.sum() * (1 - 0.05 ** (1 / 100)), rel=0.02)

    values, errors = audited(ledger, ledger.book).total(), audited(ledger, np.zeros(1500)).total()
    assert values.value == pytest.approx(ledger.book.sum())
    assert values.value - values.lower == pytest.approx(errors.upper)


@pytest.mark.parametrize(("rate", "least_taint"), [(0.03, 1), (0.1, 0)])
def test_the_bound_holds_over_two_batches(ledger, rate, least_taint):
    random = np.random.default_rng(1)
    taints = (random.random(1500) < rate) * random.uniform(least_taint, 1, 1500)
    errors, totals = ledger.book.to_numpy() * taints, []
    for seed in range(40):
        first = fewlabels.select(ledger, 50, size="book", random_state=seed).rows
        known = {"known_labels": errors[first]}
        more = fewlabels.select(ledger, 50, size="book", labeled=first, random_state=seed, **known)
        totals.append(fewlabels.fit(more, errors[more.rows], model="linear", **known).total())
    assert sum(each.upper < errors.sum() for each in totals) <= 2
    values = [each.value for each in totals]
    assert np.mean(values) == pytest.approx(errors.sum(), abs=3 * np.std(values) / 40**0.5)


def test_an_entry_that_cannot_be_examined_counts_as_wholly_wrong(ledger):
    labels, largest = np.zeros(1500), ledger.book.idxmax()
    clean, labels[largest] = audited(ledger, labels).total(), np.nan
    assert audited(ledger, labels).total().upper == pytest.approx(clean.upper + ledger.book.max())


def test_groups_add_up_and_a_stored_model_keeps_them(ledger, tmp_path):
    values = (ledger.book * np.where(np.arange(1500) % 9, 1, 0.5)).to_numpy()
    chosen = fewlabels.select(ledger, 100, size="book", by="region", random_state=0)
    model = fewlabels.fit(chosen, values[chosen.rows])
    groups = model.total(by="region")
    assert sum(each.value for each in groups.values()) == pytest.approx(model.total().value)
    assert all(e.lower <= values[ledger.region == g].sum() <= e.upper for g, e in groups.items())
    fewlabels.save(model, tmp_path / "model.npz")
    stored = fewlabels.load(tmp_path / "model.npz")
    assert (stored.total(), stored.total(by="region")) == (model.total(), groups)


@pytest.mark.parametrize(("power", "noise"), [(1, 0.3), (0.5, 0)])
def test_labels_that_grow_with_the_size_get_the_models_estimate(ledger, power, noise):
    table = ledger.assign(book=ledger.book.abs())
    labels = table.book**power * np.random.default_rng(1).lognormal(0, noise, 1500)
    totals = [audited(table, labels, 60, seed, "auto").total() for seed in range(20)]
    assert np.mean([each.lower <= labels.sum() <= each.upper for each in totals]) >= 0.8
    assert np.median([each.margin for each in totals]) < 0.12 * labels.sum()


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"size": "region"}, "plain number"),
        ({"size": "bok"}, "'book'"),
        ({"size": "book", "goal": "max"}, "goal 'mean'"),
        ({"size": "book", "groups": "region"}, "Leave out the groups"),
        ({"size": "book", "method": "bss"}, "the method"),
    ],
)
def test_a_size_that_cannot_apply_is_refused(ledger, options, remedy):
    with pytest.raises(InputError, match=remedy):
        fewlabels.select(ledger, 2, **options)
