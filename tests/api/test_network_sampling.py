import numpy as np
import pytest
from scipy.stats import chisquare

import fewlabels
from tests.helpers import all_labelled, curved_labels, design, least_squares, skewed_pool

POOL = skewed_pool(300, 3)


@pytest.fixture(scope="module")
def selection():
    return fewlabels.select(POOL, 20, labeled=[250, 7, 100], random_state=0)


def test_old_and_new_rows_are_drawn_in_proportion_to_their_weights(selection):
    rows, weights = all_labelled(selection)
    counts = np.bincount(list(selection.sampler(100_000)), minlength=len(POOL))
    assert counts[rows].sum() == 100_000
    assert chisquare(counts[rows], 100_000 * weights / weights.sum()).pvalue > 0.001


def test_each_epoch_is_new_and_the_seed_fixes_them_all(selection):
    sampler, again = selection.sampler(), selection.sampler(random_state=selection.seed)
    first, second = list(sampler), list(sampler)
    next(iter(again))

    assert len(sampler) == len(first) == 23
    assert first != second == list(again)
    assert first != list(selection.sampler(random_state=1))


def test_a_data_loaders_plain_loss_leads_to_the_weighted_fit(selection):
    data = pytest.importorskip("torch.utils.data")
    labels, (rows, weights) = curved_labels(POOL), all_labelled(selection)
    loader = data.DataLoader(np.c_[design(POOL), labels], 5000, sampler=selection.sampler(30_000))

    drawn = np.concatenate([batch.numpy() for batch in loader])

    expected = least_squares(design(POOL)[rows], labels[rows], weights)
    unweighted = least_squares(design(POOL)[rows], labels[rows])
    gap = least_squares(drawn[:, :-1], drawn[:, -1]) - expected
    assert len(loader) == 6
    assert np.linalg.norm(gap) < 0.1 * np.linalg.norm(unweighted - expected)


@pytest.mark.parametrize("length", [0, 2.5, True])
def test_a_bad_length_is_refused(selection, length):
    with pytest.raises(fewlabels.InputError, match="length"):
        selection.sampler(length)
