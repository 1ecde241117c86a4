import numpy as np
import pytest
from scipy.stats import gmean

import fewlabels
from fewlabels import InputError
from tests.helpers import METHODS, all_labelled, curved_labels, excess_error, skewed_pool

POOL = skewed_pool(1500, 4)
# Many draws of the noise steady a comparison more cheaply than many selections.
LABELS = [curved_labels(POOL, seed) for seed in range(20)]


def typical_excess(select, seeds=10):
    chosen = [all_labelled(select(seed)) for seed in range(seeds)]
    return gmean([excess_error(POOL, labels, *each) for each in chosen for labels in LABELS])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("budget", [1, 20, 170])
def test_labelled_and_excluded_rows_are_never_chosen(method, budget):
    known, barred = [9, 3, 7, 1, 5], range(100, 125)
    chosen = fewlabels.select(
        skewed_pool(200), budget, method=method, labeled=known, exclude=barred, random_state=0
    )
    assert len(set(chosen.rows) - {*known, *barred}) == budget
    assert chosen.labeled.tolist() == known
    assert (all_labelled(chosen)[1] > 0).all()
    assert chosen.diagnostics.norm_preserving is None


def test_labels_in_hand_count_toward_an_epsilon():
    in_all = len(fewlabels.select(POOL, epsilon=1, random_state=0))
    assert len(fewlabels.select(POOL, epsilon=1, labeled=range(20), random_state=0)) == in_all - 20
    with pytest.raises(InputError, match=f"asks for {in_all} labels, and {in_all} are in hand"):
        fewlabels.select(POOL, epsilon=1, labeled=range(in_all))


def test_the_few_open_rows_of_a_large_pool_are_found():
    chosen = fewlabels.select(skewed_pool(40_000, 2), 10, exclude=range(12, 40_000), random_state=0)
    assert len(set(chosen.rows) & set(range(12))) == 10


def test_two_half_batches_do_about_as_well_as_one():
    def halves(seed):
        first = fewlabels.select(POOL, 25, random_state=seed)
        return fewlabels.select(POOL, 25, labeled=first.rows, random_state=seed + 1000)

    one = typical_excess(lambda seed: fewlabels.select(POOL, 50, random_state=seed))
    assert typical_excess(halves) < 1.15 * one


def test_clumped_labels_are_no_worse_than_none():
    def with_clump(seed):
        nearest = np.argsort(np.linalg.norm(POOL - POOL[seed], axis=1))[:40]
        return fewlabels.select(POOL, 30, labeled=nearest, random_state=seed)

    without = typical_excess(lambda seed: fewlabels.select(POOL, 30, random_state=seed))
    assert typical_excess(with_clump) < without


def test_a_clump_shares_its_regions_weight_and_new_rows_go_elsewhere():
    pool = np.linspace(0, 1, 1000)[:, None]
    chosen = fewlabels.select(pool, 30, labeled=np.arange(0, 200, 2), random_state=0)
    assert np.mean(chosen.rows > 200) > 0.9
    assert chosen.labeled_weights.sum() == pytest.approx(0.2, abs=0.06)
    assert all_labelled(chosen)[1].sum() == pytest.approx(1, abs=0.06)


def test_the_next_batch_makes_up_for_failures_that_are_too_few_to_show_a_pattern():
    pool = np.linspace(0, 1, 1000)[:, None]
    first = fewlabels.select(pool, 18, random_state=0).rows
    failed, measured = first[7:10], np.r_[first[:7], first[10:]]
    picks = np.concatenate(
        [
            fewlabels.select(pool, 3, labeled=measured, exclude=failed, random_state=seed).rows
            for seed in range(20)
        ]
    )
    assert not set(picks) & set(first)
    # The gap holds a sixth of the labels' worth, so by chance it would get a sixth of these.
    assert np.mean((picks > first[6]) & (picks < first[10])) > 0.5


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("unit", [1, 0.1, 1 / 3])
def test_spending_never_passes_the_cap_and_what_is_left_buys_no_row(method, unit):
    for seed in range(15):
        prices = np.random.default_rng(seed).integers(0, 11, len(POOL)) * unit
        chosen = fewlabels.select(
            POOL, costs=prices, max_cost=150 * unit, method=method, random_state=seed
        )
        left = 150 - np.round(prices[chosen.rows] / unit).sum()
        # Prices such as 3 * 0.1 cannot be added exactly, so the last unit may be held back.
        assert 0 <= left <= (unit != 1)


@pytest.mark.parametrize("method", METHODS)
def test_money_is_used_up_where_a_few_rows_cost_far_more(method):
    prices = np.random.default_rng(0).lognormal(4, 1, len(POOL)).round(2)
    for seed in range(6):
        chosen = fewlabels.select(
            POOL, costs=prices, max_cost=1000, method=method, random_state=seed
        )
        assert 0 <= 1000 - prices[chosen].sum() < np.delete(prices, chosen).min()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("price", "money", "count"), [(1.10, 22, 20), (19.99, 199.90, 10), (19.99, 199.89, 9)]
)
def test_money_that_exactly_covers_the_rows_buys_them(method, price, money, count):
    assert (
        len(fewlabels.select(POOL, costs=np.full(1500, price), max_cost=money, method=method))
        == count
    )


def test_the_cheap_twin_is_preferred():
    pool, prices = np.repeat(skewed_pool(50, 2), 2, axis=0), np.tile([1, 10], 50)
    paid = [
        prices[fewlabels.select(pool, costs=prices, max_cost=20, random_state=seed).rows]
        for seed in range(40)
    ]
    assert max(map(sum, paid)) <= 20
    assert np.mean(np.concatenate(paid) == 1) > 0.75


def test_short_money_still_buys_a_row_for_each_unknown():
    pool, prices = np.repeat(skewed_pool(50, 9), 2, axis=0), np.tile([1, 10], 50)
    rows = fewlabels.select(pool, costs=prices, max_cost=12, random_state=0).rows
    assert len(rows) >= 10
    assert prices[rows].sum() <= 12


def test_money_for_fewer_rows_than_unknowns_buys_a_regularised_selection():
    pool, prices = np.repeat(skewed_pool(50, 9), 2, axis=0), np.tile([1, 10], 50)
    chosen = fewlabels.select(pool, costs=prices, max_cost=9, random_state=0)
    assert (len(chosen), prices[chosen].sum()) == (9, 9)
    assert chosen.diagnostics.regularized
    chosen = fewlabels.select(pool, costs=np.r_[1, 1, np.full(98, 50)], max_cost=20)
    assert list(chosen) == [0, 1]
    with pytest.raises(InputError, match="too little"):
        fewlabels.select(pool, costs=prices, max_cost=0.5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("known", [0, 7])
def test_enough_money_buys_every_open_row(method, known):
    options = {"costs": np.ones(40), "max_cost": 1000, "labeled": range(known), "method": method}
    assert fewlabels.select(POOL[:40], **options).rows.tolist() == list(range(known, 40))


def test_weights_undo_the_preference_for_cheap_rows():
    prices = np.where(POOL[:, 0] > np.median(POOL[:, 0]), 10.0, 1.0)
    selections = [
        fewlabels.select(POOL, costs=prices, max_cost=200, random_state=s) for s in range(40)
    ]
    dear = np.mean([np.mean(prices[s.rows] == 10) for s in selections])
    weighted = np.mean([s.weights @ (prices[s.rows] == 10) for s in selections])
    assert dear < 0.35
    assert weighted == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize(("price", "problem"), [(np.nan, "blank"), (-2, "negative")])
def test_a_bad_price_names_its_row_unless_that_row_is_closed(price, problem):
    prices = np.ones(len(POOL))
    prices[17] = price
    with pytest.raises(InputError, match=f"position 17: the price is {problem}"):
        fewlabels.select(POOL, costs=prices, max_cost=20)
    assert len(fewlabels.select(POOL, costs=prices, max_cost=20, exclude=[17]).rows) == 20
