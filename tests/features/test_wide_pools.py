import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csc_matrix, csr_array
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeCV

import fewlabels
from fewlabels._features.wide_block import DIRECTIONS, Projection, Vocabulary
from tests.helpers import design, least_squares, linear_fit, peak_memory


def spectra(n_rows, n_columns):
    random = np.random.default_rng(0)
    hidden = random.normal(size=(n_rows, 3))
    noise = 0.1 * random.normal(size=(n_rows, n_columns))
    return hidden @ random.normal(size=(3, n_columns)) + noise, hidden[:, 0]


def reviews(count):
    random = np.random.default_rng(0)
    filler = ["".join(random.choice([*"abcdefgh"], 5)) for _ in range(150)]
    liked = random.random(count) < 0.5
    moods = np.where(liked, random.choice(["Great!", "lovely"], count), "awful,")
    return [f"{mood} {' '.join(random.choice(filler, 5))}" for mood in moods], liked


def reloaded(model, folder):
    fewlabels.save(model, folder / "m.npz")
    return fewlabels.load(folder / "m.npz")


@pytest.mark.parametrize("n_columns", [90, 2100], ids=["factored", "folded"])
def test_more_columns_than_labels_are_regularised_and_reported(n_columns, tmp_path):
    pool, labels = spectra(150, n_columns)
    selection = fewlabels.select(pool, 30, random_state=0)
    found = selection.diagnostics
    assert (found.regularized, found.directions) == (True, 1 + 30 // 5)
    assert found.rank == min(n_columns + 1, 150)
    assert "regularised" in selection.notes[-1]
    model = reloaded(linear_fit(selection, labels[selection]), tmp_path)
    assert (model.members, model.coefficients) == ({"ridge": 1.0}, [])
    assert np.std(model.predict(pool) - labels) < 0.03


def test_noisy_labels_are_penalised_as_well_as_by_scikit_learns_search():
    """With about as many labels as columns, too weak a penalty costs the most."""
    ratios = []
    for seed in range(20):
        random = np.random.default_rng(seed)
        pool = random.normal(size=(300, 32))
        signal = pool @ random.normal(size=32) / np.sqrt(32)
        selection = fewlabels.select(pool, 30, method="uniform", random_state=seed)
        labels = signal[selection] + 1.5 * random.normal(size=30)
        ours = linear_fit(selection, labels)
        theirs = RidgeCV(np.logspace(-3, 4, 30)).fit(pool[selection], labels)
        ratios.append(np.std(ours.predict(pool) - signal) / np.std(theirs.predict(pool) - signal))
    # The mean's standard error is under 0.02.
    assert np.mean(ratios) < 1.05


def test_enough_labels_need_no_penalty():
    pool, labels = spectra(150, 20)
    selection = fewlabels.select(pool, 60, random_state=0)
    assert not selection.diagnostics.regularized
    assert linear_fit(selection, labels[selection]).members == {"linear": 1.0}


def test_a_sparse_pool_is_never_made_dense(tmp_path):
    random = np.random.default_rng(0)
    topic = random.integers(4, size=300)
    columns = np.c_[topic, random.integers(4, 2 * 10**6, size=(300, 3))]
    pool = csc_matrix(
        (np.ones(1200), (np.repeat(np.arange(300), 4), columns.ravel())), (300, 2 * 10**6)
    )
    with peak_memory() as peak:
        selection = fewlabels.select(pool, 40, random_state=0)
        model = reloaded(linear_fit(selection, 10.0 * topic[selection]), tmp_path)
        # As a dense matrix the pool would take 4.8 GB, and the labelled rows 0.64 GB.
        assert peak() < 2e8
    assert selection.diagnostics.regularized
    assert np.std(model.predict(pool) - 10 * topic) < 0.25 * np.std(10 * topic)


@pytest.mark.parametrize(
    ("form", "n_columns"), [(np.asarray, 80), (np.asarray, 300), (csr_array, 300)]
)
def test_a_projection_gives_the_principal_components(form, n_columns):
    block = spectra(120, n_columns)[0] + 1
    projection = Projection.learn(form(block), variance=7.0)
    expected = PCA(DIRECTIONS, svd_solver="full").fit_transform(block)
    expected *= np.sqrt(7 / expected.var(axis=0).sum())
    assert np.abs(projection(form(block))) == pytest.approx(np.abs(expected), abs=1e-6)
    assert projection.rank == min(n_columns, 119)
    assert (projection.gain * block).var(axis=0).sum() == pytest.approx(7)


def test_words_are_weighted_as_by_tf_idf():
    texts = [*reviews(60)[0], "awful AWFUL awful Lovely", "café Café 東京"]
    ours = Vocabulary.learn(pl.Series(texts)).encode(pl.Series([*texts, None]))
    theirs = TfidfVectorizer(sublinear_tf=True, token_pattern=r"[a-zé]+|\w").fit_transform(texts)
    assert (ours @ ours.T).toarray()[:-1, :-1] == pytest.approx((theirs @ theirs.T).toarray())
    assert not ours[[-1]].nnz


def test_free_text_counts_beside_other_columns(tmp_path):
    texts, liked = reviews(300)
    table = pd.DataFrame({"review": texts, "price": np.random.default_rng(1).normal(size=300)})
    labels = 4 * liked + table.price.to_numpy()
    selection = fewlabels.select(table, 90, random_state=0)
    assert "words" in selection.columns["review"]
    model = reloaded(fewlabels.fit(selection, labels[selection]), tmp_path)
    # The price alone leaves an error of 2, and the words alone of 1.
    assert np.std(model.predict(table) - labels) < 0.7
    new = pd.DataFrame({"review": ["LOVELY unheard of", None, "just awful"], "price": 0.0})
    assert (np.diff(model.predict(new)) < 0).all()


def test_remarks_that_are_beside_the_point_do_not_spoil_the_fit():
    pool = np.random.default_rng(1).normal(size=(300, 2))
    table = pd.DataFrame(pool).add_prefix("x").assign(remark=reviews(300)[0])
    labels = pool @ [1, -2] + 0.3 * np.random.default_rng(2).normal(size=300)
    selection = fewlabels.select(table, 40, random_state=0)
    without = design(pool) @ least_squares(
        design(pool[selection]), labels[selection], selection.weights
    )
    found = linear_fit(selection, labels[selection]).predict(table)
    assert np.std(found - labels) < 1.05 * np.std(without - labels)
