"""Failures that have a pattern are learnt, avoided, named and marked."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import fewlabels
from fewlabels import Study
from tests.helpers import fill_in, lab_table, positions_in, read_rows

RANDOM = np.random.default_rng(0)
CUBE = pd.DataFrame(RANDOM.random((3000, 3)), columns=list("abc"))
LABELS = (2 * CUBE.a + np.sin(4 * CUBE.b) + 0.1 * RANDOM.normal(size=3000)).to_numpy()
HIGH = (CUBE.a > 0.7).to_numpy()


def next_batch(pool, tried, fails, budget=25, **options):
    good = tried[~fails[tried]]
    known = {"labeled": good, "known_labels": LABELS[good], "exclude": tried[fails[tried]]}
    return fewlabels.select(pool, budget, random_state=0, **known, **options)


def failure_notes(result):
    return [note for note in result.notes if "Failures gather" in note]


@pytest.mark.parametrize(
    "fails",
    [HIGH, (CUBE.sum(axis=1) > 1.75).to_numpy(), (abs(CUBE.b - 0.5) > 0.35).to_numpy()],
    ids=["one column", "slant", "both ends"],
)
def test_the_fourth_batch_keeps_out_of_a_failing_region(fails, tmp_path):
    study = Study.create(tmp_path, CUBE, "y", random_state=1)
    for _ in range(4):
        batch = study.ask(25)
        study.tell(batch.rows, np.where(fails, np.nan, LABELS)[batch])
    assert 0.27 < fails.mean() < 0.34
    assert fails[batch].mean() < 0.15
    assert failure_notes(batch)


@pytest.mark.parametrize("method", ["balanced", "bss", "uniform"])
def test_excluded_rows_and_the_word_failed_both_tell_select(method):
    tried = np.arange(40)
    worded = np.where(HIGH, "failed", LABELS.astype(object))[tried]
    for selection in (
        next_batch(CUBE, tried, HIGH, method=method),
        fewlabels.select(
            CUBE, 25, labeled=tried, known_labels=worded, method=method, random_state=0
        ),
    ):
        assert HIGH[selection].sum() <= 2
        (note,) = failure_notes(selection)
        edge, failed = re.search(r"where 'a' is above ([\d.]+): (\d+) of", note).groups()
        assert float(edge) == pytest.approx(0.7, abs=0.05)
        assert int(failed) == HIGH[tried].sum()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_round", [False, True])
def test_a_note_names_limits_only_if_they_hold_the_marked_rows(is_round, seed):
    fails = (((CUBE - 0.5) ** 2).sum(axis=1) > 0.33).to_numpy() if is_round else HIGH
    selection = fewlabels.select(CUBE, 80, random_state=seed)
    with pytest.warns(UserWarning, match="Failures gather"):
        model = fewlabels.fit(selection, np.where(fails, np.nan, LABELS)[selection], model="linear")
    (note,) = failure_notes(model)
    share = int(re.search(r"about (\d+)% of the pool", note)[1]) / 100
    assert share == pytest.approx(len(model.unsupported_rows(CUBE)) / len(CUBE), abs=0.03)
    if is_round:
        assert "among rows that are alike" in note
    else:
        edge = float(re.search(r"where 'a' is above ([\d.]+):", note)[1])
        assert share == pytest.approx((CUBE.a > edge).mean(), abs=0.03)


def test_blanks_stay_pending_and_get_a_hint():
    tried = np.arange(40)
    blanks = np.where(HIGH, np.nan, LABELS)[tried]
    selection = fewlabels.select(CUBE, 25, labeled=tried, known_labels=blanks, random_state=0)
    assert HIGH[selection].sum() >= 4
    assert any("move them from labeled to exclude" in note for note in selection.notes)


def test_a_region_that_is_excluded_whole_has_not_failed():
    few = CUBE[:200]
    known = np.flatnonzero(~HIGH[:200])[:30]
    selection = fewlabels.select(few, 10, labeled=known, exclude=np.flatnonzero(HIGH[:200]))
    assert not failure_notes(selection)
    assert not fewlabels.fit(selection, LABELS[selection], known_labels=LABELS[known]).notes


def test_random_failures_are_seldom_taken_for_a_pattern():
    # A Bayes factor of 20 arises by chance once in 20 times at most.
    tried, found = np.arange(50), 0
    for seed in range(40):
        fails = np.random.default_rng(seed).random(3000) < 0.3
        found += len(failure_notes(next_batch(CUBE[:300], tried, fails, 1, method="uniform")))
    assert found <= 2


def test_a_budget_that_needs_the_failing_rows_gets_the_safest():
    pool, tried = CUBE[:100], np.arange(50)
    safe = np.flatnonzero(~HIGH[50:100]) + 50
    selection = next_batch(pool, tried, HIGH, len(safe) + 5)
    assert len(selection) == len(safe) + 5
    assert set(safe) <= set(selection)


@pytest.mark.filterwarnings("ignore:The labels say nothing")
@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (lambda t: t.solvent == "water", "where 'solvent' is 'water':"),
        (lambda t: t.stirred, "where 'stirred' is true:"),
        (lambda t: t.made < "2024-04-01", r"where 'made' is before 2024-0[34]"),
        (lambda t: t.mass.isna(), "where 'mass' is blank:"),
        (lambda t: (t.temp < 20) & ~t.stirred, r"'temp' is below (19\.\d+|20(\.\d+)?)\b"),
    ],
)
def test_the_region_is_named_in_the_columns_own_terms(rule, words, tmp_path):
    table, labels = lab_table(400)
    table.loc[::5, "mass"] = np.nan
    fails, selection = rule(table).to_numpy(), fewlabels.select(table, 80, random_state=0)
    with pytest.warns(UserWarning, match=words):
        model = fewlabels.fit(selection, np.where(fails, np.nan, labels)[selection], model="linear")
    marked = model.unsupported_rows(table)
    assert np.mean(np.isin(np.arange(400), marked) == fails) > 0.95
    fewlabels.save(model, tmp_path / "model")
    stored = fewlabels.load(tmp_path / "model")
    assert (stored.unsupported_rows(table).tolist(), stored.notes) == (marked.tolist(), model.notes)


def test_a_fit_remembers_the_failures_that_select_was_told_to_exclude():
    selection = next_batch(CUBE, np.arange(40), HIGH)
    labels = np.where(HIGH, np.nan, LABELS)
    with pytest.warns(UserWarning, match="Failures gather"):
        model = fewlabels.fit(selection, labels[selection], known_labels=labels[selection.labeled])
    assert model.unsupported_rows(pd.DataFrame({"a": [0.1, 0.9], "b": 0.5, "c": 0.5})) == [1]
    with pytest.warns(
        UserWarning, match=r"About (2[5-9]|3[0-5])% of the pool lies where measurements fail"
    ):
        model.mean()


@pytest.mark.parametrize("goal", ["mean", "max"])
def test_other_goals_keep_away_too_though_the_highest_labels_would_be_there(goal):
    assert HIGH[next_batch(CUBE, np.arange(50), HIGH, goal=goal)].mean() < 0.15


def test_commands_mark_unsupported_predictions(run, blank_plots):
    CUBE[:500].to_csv("pool.csv", index=False)
    run("select pool.csv --target y --budget 40 --study s")
    fill_in("s/batch-1.csv", LABELS)
    run("fit s --model linear")
    assert "unsupported" not in read_rows("s/predictions.csv")[0]

    fill_in("s/batch-1.csv", np.where(HIGH, "failed", LABELS))
    fitted = run("fit s --model linear --json")
    assert "Failures gather where 'a' is above" in fitted.err
    share = json.loads(fitted.out)["targets"]["y"]["failure_region"]["share"]
    marks = pd.read_csv("s/predictions.csv").unsupported.to_numpy()
    assert np.mean(marks == HIGH[:500]) > 0.95
    assert share == pytest.approx(marks.mean())
    flags = pd.read_csv("s/flags.csv")
    assert list(flags.pool_row[flags.flag == "unsupported"] - 1) == list(np.flatnonzero(marks))
    assert f"like {marks.sum()} of these" in run("predict s pool.csv --out new.csv").err
    assert pd.read_csv("new.csv").unsupported.tolist() == marks.tolist()

    assert "keeps away from there" in run("more s --budget 20").err
    assert HIGH[positions_in("s/batch-2.csv")].sum() <= 2
