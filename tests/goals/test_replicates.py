"""A row is asked for again where that teaches more than a new row."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import fewlabels
from fewlabels import InputError
from fewlabels._goals.steering import GOALS

GRID = pd.DataFrame(product(np.linspace(-1, 1, 4), repeat=2), columns=["a", "b"])
TRUTH = (3 * GRID.a - 2 * GRID.b).to_numpy()


def measured(rows, seed=0):
    return (TRUTH[rows] + np.random.default_rng(seed).normal(size=len(rows))).round(3)


@pytest.mark.parametrize(
    ("goal", "method"), [("predict", "bss"), *((goal, "balanced") for goal in GOALS)]
)
def test_a_budget_may_exceed_the_pool_and_every_measurement_counts(goal, method):
    options = {"replicates": True, "goal": goal, "method": method, "random_state": 0}
    first = fewlabels.select(GRID, 24, **options)
    known = measured(first.rows)
    second = fewlabels.select(GRID, 20, labeled=first.rows, known_labels=known, **options)
    assert (len(first), len(second)) == (24, 20)
    assert second.labeled.tolist() == first.rows.tolist() == sorted(first.rows)
    assert np.r_[second.labeled_weights, second.weights].sum() == pytest.approx(1, abs=0.1)
    model = fewlabels.fit(second, measured(second.rows, 1), known_labels=known, model="linear")
    assert model.n_labels == 44
    rows, labels = np.r_[first.rows, second.rows], np.r_[known, measured(second.rows, 1)]
    squares = sum(np.sum((labels[rows == r] - labels[rows == r].mean()) ** 2) for r in set(rows))
    assert model.measurement_noise == pytest.approx(np.sqrt(squares / (44 - len(set(rows)))))
    if goal in ("max", "min"):
        assert np.bincount(second.rows).argmax() == getattr(TRUTH, f"arg{goal}")()


def test_equal_replicates_count_and_a_failed_one_does_not_undo_its_row():
    selection = fewlabels.select(GRID, 32, replicates=True, method="uniform")
    assert selection.rows.tolist() == np.repeat(np.arange(16), 2).tolist()
    labels = np.r_[np.nan, TRUTH[selection][1:]]
    assert fewlabels.fit(selection, labels, model="linear").n_labels == 31


def test_a_large_pool_gets_the_batch_that_it_would_have_had():
    pool = np.random.default_rng(0).random((1000, 3))
    plain, free = (fewlabels.select(pool, 30, replicates=r, random_state=0) for r in (False, True))
    assert free.rows.tolist() == plain.rows.tolist()
    assert free.weights == pytest.approx(plain.weights)


def test_excluded_rows_are_not_repeated():
    selection = fewlabels.select(GRID, 12, labeled=range(16), exclude=[0, 15], replicates=True)
    assert len(selection) == 12
    assert not {0, 15} & set(selection)


def test_money_is_spent_on_repeats_but_free_rows_are_not_repeated():
    prices = np.r_[0, np.linspace(1, 2, 15)].round(2)
    rows = fewlabels.select(GRID, costs=prices, max_cost=60, replicates=True, random_state=0).rows
    assert 59 < prices[rows].sum() <= 60
    assert np.count_nonzero(rows == 0) == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"budget": 10**6}, "from 1 to 10,000"),
        ({"epsilon": 1}, "An epsilon counts distinct rows"),
        ({"budget": 3, "exclude": range(16)}, "No row can be asked for"),
        ({"budget": 3, "labeled": [1, 1], "replicates": False}, "replicates=True"),
    ],
)
def test_what_cannot_go_with_replicates_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        fewlabels.select(GRID, **{"replicates": True} | options)
