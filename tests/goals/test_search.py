"""Batches that look for the best rows."""

import numpy as np
import polars as pl

import fewlabels


def hill(x):
    return 10 - 8 * ((x[:, 0] - 0.7) ** 2 + (x[:, 1] - 0.3) ** 2)


def pool_of(count, width=3, seed=0):
    return np.random.default_rng(seed).random((count, width))


def search(pool, labels, batches, **options):
    known = np.empty(0, int)
    for budget in batches:
        earlier = {"labeled": known, "known_labels": labels[known]} if len(known) else {}
        chosen = fewlabels.select(pool, budget, random_state=0, **earlier, **options)
        known = np.r_[known, chosen.rows]
    return known


def test_a_search_labels_most_of_the_top_rows_and_min_mirrors_max():
    pool = pool_of(1000)
    labels = hill(pool) + np.random.default_rng(1).normal(0, 0.05, len(pool))
    rows = search(pool, labels, [10] * 5, goal="max")
    # Fifty random rows would hold one of the top 20.
    assert np.isin(np.argsort(-labels)[:20], rows).sum() >= 10
    assert search(pool, -labels, [10] * 2, goal="min").tolist() == rows[:20].tolist()


def test_a_search_keeps_to_the_rows_that_meet_a_requirement(tmp_path):
    x = pool_of(600, 2)
    study = fewlabels.Study.create(
        tmp_path / "s", pl.DataFrame(x, ["a", "b"]), ["yield", "impurity"], random_state=0
    )
    noise = np.random.default_rng(1).normal(0, 0.05, (2, 600))
    truth = {"yield": 10 * x[:, 0] + 3 * x[:, 1] + noise[0], "impurity": 5 * x[:, 0] + noise[1]}
    for aim in ({}, {"goal": "max", "optimize": "yield", "require": "impurity<=2"}, {}):
        rows = study.ask(12, **aim).rows
        study.tell(rows, {name: values[rows] for name, values in truth.items()})
    allowed = np.flatnonzero(truth["impurity"] <= 2)
    assert allowed[truth["yield"][allowed].argmax()] in study_rows(study)
    assert np.mean(truth["impurity"][rows] <= 2.2) >= 0.75


def study_rows(study):
    return [n - 1 for path in study.folder.glob("batch-*") for n in pl.read_csv(path)["pool_row"]]
