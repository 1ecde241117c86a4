"""Shares beyond a limit, and columns that are judged as predictions."""

import numpy as np
import pandas as pd
import pytest

import fewlabels
from fewlabels import InputError


def fitted(pool, labels, budget, seed=0, model="auto", **options):
    chosen = fewlabels.select(pool, budget, random_state=seed, **options)
    return fewlabels.fit(chosen, np.asarray(labels)[chosen.rows], model=model)


def cover(estimates, truth):
    return np.mean([each.lower <= truth <= each.upper for each in estimates])


@pytest.fixture(scope="module")
def loads():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"span": random.random(800), "site": random.choice(["a", "b"], 800)})
    labels = np.exp(2 * table.span) + 0.4 * random.normal(size=800)
    table["old"] = labels + random.normal(size=800)
    table["new"] = np.exp(2 * table.span) + 0.3 * random.normal(size=800)
    return table, labels


@pytest.fixture(scope="module")
def answers():
    """Two systems that share most of their answers, right or wrong."""
    random = np.random.default_rng(0)
    truth = random.choice(["cat", "dog", "owl"], 1500)
    first = np.where(random.random(1500) < 0.8, truth, random.choice(["cat", "dog", "?"], 1500))
    second = np.where(random.random(1500) < 0.85, first, random.choice(["Cat", "owl"], 1500))
    return pd.DataFrame({"a": first, "b": second, "team": random.integers(2, size=1500)}), truth


def test_with_every_label_the_figures_are_the_plain_ones(loads, answers):
    table, labels = (each[:60] for each in loads)
    model = fitted(table, labels, 60)
    old, new = (table.old - labels) ** 2, (table.new - labels) ** 2
    limit = labels[3]
    for found, plain in [
        (model.share(above=limit), np.mean(labels > limit)),
        (model.share(below=limit, by="site")["b"], np.mean(labels[table.site == "b"] < limit)),
        (model.evaluate("old"), old.mean()),
        (model.compare("old", "new"), (old - new).mean()),
    ]:
        assert [found.value, found.lower, found.upper] == pytest.approx([plain] * 3)

    table, truth = (each[:90] for each in answers)
    model, hits = fitted(table, truth, 90), table[["a", "b"]].map(str.lower).eq(truth, axis=0)
    assert model.evaluate("b").value == pytest.approx(hits.b.mean())
    by_team = {team: own.value for team, own in model.compare("a", "b", by="team").items()}
    assert by_team == pytest.approx((1 * hits.a - hits.b).groupby(table.team).mean().to_dict())


@pytest.mark.parametrize(("model", "runs"), [("auto", 20), ("linear", 40)])
def test_a_shares_interval_holds_and_beats_counting(loads, model, runs):
    table, labels = loads
    models = [fitted(table[["span"]], labels, 40, seed, model) for seed in range(runs)]
    for limit in 3, 7:
        assert cover([each.share(above=limit) for each in models], np.mean(labels > limit)) >= 0.85
    counting = 1.645 * np.std(labels > 3) / 40**0.5
    assert np.median([each.share(above=3).margin for each in models]) < 0.85 * counting


def test_rows_go_where_the_answers_differ_and_the_difference_holds(answers):
    table, truth = answers
    hits = table[["a", "b"]].map(str.lower).eq(truth, axis=0)
    gaps, differs = 1 * hits.a - hits.b, (table.a != table.b.str.lower()).to_numpy()
    chosen = fewlabels.select(table, 90, compare=("a", "b"), random_state=0)
    assert differs.mean() < 0.15 < 0.5 < differs[chosen.rows].mean()

    models = [fitted(table, truth, 90, seed, "linear", compare=("a", "b")) for seed in range(30)]
    found = [each.compare("a", "b") for each in models]
    assert cover(found, gaps.mean()) >= 0.83
    assert np.mean([each.margin for each in found]) < 0.5 * 1.645 * gaps.std() / 90**0.5
    assert cover([each.evaluate("a") for each in models], hits.a.mean()) >= 0.83


def test_the_difference_of_squared_errors_holds(loads):
    table, labels = loads
    models = [fitted(table, labels, 50, s, "linear", compare=("old", "new")) for s in range(60)]
    old, new = (table.old - labels) ** 2, (table.new - labels) ** 2
    assert 0.83 <= cover([each.compare("old", "new") for each in models], (old - new).mean()) < 1
    assert cover([each.evaluate("new") for each in models], new.mean()) >= 0.83


def test_questions_that_cannot_apply_are_refused(loads, answers):
    numbers, classes = fitted(*loads, 20), fitted(*answers, 20)
    twins = answers[0].assign(b=answers[0].a.str.upper())
    for ask, remedy in [
        (numbers.share, "either above or below"),
        (lambda: numbers.share(above=np.nan), "Give a number"),
        (lambda: numbers.evaluate("site"), "'site'.* is '[ab]' for position"),
        (lambda: numbers.compare("old", "nwe"), "'new'"),
        (lambda: classes.share(above=1), "predicts classes"),
        (lambda: classes.evaluate("team"), "predicts those classes"),
        (lambda: fewlabels.select(twins, 9, compare=("a", "b")), "agree on every row"),
        (lambda: fewlabels.select(twins, 9, compare="a"), "Name two columns"),
    ]:
        with pytest.raises(InputError, match=remedy):
            ask()
