"""Batches that look for the best rows."""

import numpy as np
import polars as pl
import pytest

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


def later(pool, labels, known, budget=None, **options):
    given = {"goal": "max", "labeled": known, "known_labels": labels, "random_state": 0}
    return fewlabels.select(pool, budget, **given | options)


def test_a_batch_varies_and_keeps_off_pending_rows_and_their_copies():
    designs = pool_of(60)
    pool, known = np.repeat(designs, 20, axis=0), np.arange(0, 240, 20)
    labels = hill(pool[known])
    first = later(pool, labels, known, 6).rows
    assert len(set(first // 20)) == 6
    second = later(pool, np.r_[labels, [np.nan] * 6], np.r_[known, first], 6).rows
    assert len({*first // 20, *second // 20}) == 12


def test_a_search_respects_exclusions_prices_and_a_maximum_cost():
    pool, known = pool_of(500), np.arange(15)
    labels, prices = hill(pool[known]), np.where(np.arange(500) % 2, 10.0, 1.0)
    free = later(pool, labels, known, 12).rows
    assert not np.isin(later(pool, labels, known, 12, exclude=free).rows, [*free, *known]).any()
    assert prices[later(pool, labels, known, 12, costs=prices).rows].sum() < prices[free].sum()
    bought = later(pool, labels, known, costs=prices, max_cost=12.5).rows
    assert prices[bought].sum() == 12
    assert hill(pool[bought]).mean() > hill(pool).mean()
    # Past the picks that lower one another's variance, the rest is still taken from the top.
    most = later(pool, labels, known, 400).rows
    assert len(most) == 400
    assert hill(pool[most]).mean() > hill(pool).mean()


def test_a_file_in_many_parts_gives_the_rows_that_it_gives_in_memory(tmp_path):
    pool, known = pool_of(30_000), np.arange(15)
    (tmp_path / "pool").mkdir()
    for index, part in enumerate(np.split(pool, 3)):
        pl.DataFrame(part).write_parquet(tmp_path / "pool" / f"{index}.parquet")
    rows = later(fewlabels.scan(tmp_path / "pool"), hill(pool[known]), known, 8).rows
    assert rows.tolist() == later(pool, hill(pool[known]), known, 8).rows.tolist()
    # The eight best predictions in so dense a pool would lie within 0.1 of one another.
    assert np.ptp(pool[rows, :2], axis=0).max() > 0.3


def test_a_search_for_a_class_finds_many_more_than_random_rows_would():
    pool = pool_of(1500)
    classes = np.where(hill(pool) > 9.8, "hit", "miss")
    assert np.mean(classes == "hit") < 0.1
    rows = search(pool, classes, [30, 10, 10, 10], goal="max", find="Hit")
    assert np.mean(classes[rows[30:]] == "hit") > 0.5
    notes = later(pool, classes[rows], rows, 5, find="hti").notes
    assert "No label says 'hti' yet, only 'hit' and 'miss'. Check the spelling." in notes


@pytest.mark.usefixtures("no_report")
def test_a_search_follows_the_edge_of_a_steep_requirement(tmp_path):
    ranges, found = fewlabels.Ranges({"a": (0, 2), "b": (0, 2)}), [[], [], []]
    aim = {"goal": "min", "optimize": "mass", "require": "stress<=3"}
    for seed, masses in enumerate(found):

        def simulate(row, masses=masses):
            labels = {"mass": row["a"] + row["b"], "stress": 1 / (0.1 + row["a"] * row["b"])}
            masses.extend([labels["mass"]] * (labels["stress"] <= 3))
            return labels

        folder, targets = tmp_path / str(seed), ["mass", "stress"]
        fewlabels.Study.create(folder, ranges, targets, random_state=seed, **aim).run(simulate, 40)
    assert np.median([min(masses) for masses in found]) < 1.03 * 2 * np.sqrt(1 / 3 - 0.1)
    assert np.mean([len(masses) for masses in found]) > 20
