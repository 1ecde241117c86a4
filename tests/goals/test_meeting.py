"""Where goals meet groups, runs, checks, failures and stored models."""

import json

import numpy as np
import pandas as pd
import pytest

import fewlabels
from fewlabels import InputError, Study

RANDOM = np.random.default_rng(0)
POOL = RANDOM.normal(size=(200, 2))
LABELS = 5 + POOL[:, 0] + RANDOM.normal(size=200)
REGIONS = np.arange(200) % 4


def fitted(pool, budget, **options):
    chosen = fewlabels.select(pool, budget, goal="mean", random_state=0, **options)
    return fewlabels.fit(chosen, LABELS[chosen.rows], model="linear")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("budget", "groups"), [(3, None), (1, np.arange(200) // 8)])
def test_no_group_gets_a_closed_interval_while_nothing_shows_the_errors(budget, groups):
    means = fitted(POOL, budget, groups=groups).mean(by=REGIONS)
    assert [each.margin for each in means.values()] == [np.inf] * 4


def around_the_largest(labels):
    top = np.argsort(-labels)[:20]
    chosen = fewlabels.select(POOL, 40, goal="mean", labeled=top, random_state=0)
    return fewlabels.fit(chosen, labels[chosen.rows], known_labels=labels[top], model="linear")


def test_labels_in_hand_that_were_chosen_for_being_large_do_not_count_as_drawn():
    mean = around_the_largest(LABELS).mean()
    assert mean.lower < LABELS.mean() < mean.upper


def test_known_cases_that_no_column_explains_stand_only_for_themselves():
    errors = np.where(np.arange(200) < 20, 100.0, 0.0) + LABELS - POOL[:, 0]
    total = around_the_largest(errors).total()
    # As a third of a sample, they would put the total at 2.5 times the truth.
    assert total.value == pytest.approx(errors.sum(), rel=0.25)
    assert total.lower < errors.sum() < total.upper


def test_groups_given_beside_the_pool_do_not_hide_its_column_called_group(tmp_path):
    pool = pd.DataFrame({"x": POOL[:, 0], "group": np.where(POOL[:, 1] > 0, "u", "v")})
    fewlabels.save(fitted(pool, 20, by=REGIONS), tmp_path / "model.npz")
    stored = fewlabels.load(tmp_path / "model.npz")

    assert list(stored.mean(by="group")) == list(stored.mean(by=1)) == ["u", "v"]
    with pytest.raises(InputError, match="make the groups a column"):
        stored.mean(by=REGIONS)


def test_a_study_takes_groups_as_select_does(tmp_path, no_report):
    plates = np.arange(200) // 5
    study = Study.create(tmp_path, POOL, "y", goal="mean", by=REGIONS, groups=plates)
    rows = study.ask(4).rows
    study.tell(rows, LABELS[rows])
    model = Study.open(tmp_path).fit("linear")

    assert np.unique(plates[rows], return_counts=True)[1].tolist() == [5] * 4
    assert len(model.predict(POOL)) == 200
    counts = [each.n_labels for each in model.mean(by=REGIONS).values()]
    assert counts == np.bincount(REGIONS[rows]).tolist()
    with pytest.raises(InputError, match="one of its columns"):
        study.ask(1, by=REGIONS)


def test_a_count_is_given_while_every_label_has_one_class(tmp_path, no_report):
    study = Study.create(tmp_path, POOL, "y", goal="mean")
    study.tell(study.ask(12).rows, ["fine"] * 12)
    assert study.status.next_step.startswith("fit the labels")
    assert study.run(lambda _: "fine", 14).total()["fine"].upper == 200


def test_a_run_takes_a_goal_and_refuses_a_wrong_one_before_any_run(tmp_path, no_report):
    study, calls = Study.create(tmp_path, POOL, "y", random_state=0), []
    study.ask(6)
    with pytest.raises(InputError, match="no column 'nowhere'"):
        study.run(calls.append, 6, by="nowhere")
    assert not calls

    model = study.run(lambda row: row["x0"], 8, goal="min")
    assert model.best(1) == POOL[:, 0].argmin()


def test_no_more_labels_are_advised_when_the_rest_have_failed_or_are_in_a_check(run):
    study = Study.create("s", POOL[:20], "y", goal="mean", random_state=0)
    rows = study.ask(14).rows
    study.tell(rows, [np.nan, *LABELS[rows[1:]]])
    rows = study.ask(6, check=True).rows
    study.tell(rows, LABELS[rows])

    found = json.loads(run("fit s --model linear --json").out)["targets"]["y"]

    assert found["advice"] == "No. No row is left that could be measured."
    assert any("--release-check" in note for note in found["notes"])


def test_too_many_groups_are_refused_before_the_study_remembers_them(tmp_path):
    study = Study.create(tmp_path, np.random.default_rng(0).normal(size=(1200, 2)), "y")
    before = (tmp_path / "study.db").read_bytes()
    with pytest.raises(InputError, match="over 1,000 different values"):
        study.ask(5, by="x0")
    assert (tmp_path / "study.db").read_bytes() == before


def test_an_update_goes_on_without_the_column_that_grouped_the_means(tmp_path):
    pool = pd.DataFrame({"a": POOL[:, 0], "b": POOL[:, 1], "site": REGIONS})
    study = Study.create(tmp_path, pool, "y", goal="mean", by="site", random_state=0)
    study.ask(8)

    changes = study.update(pool[["a", "b"]], ignore="site")

    assert "The means are no longer grouped, since 'site' is gone." in changes.notes
    assert len(study.ask(2)) == 2


def test_a_frames_columns_name_groups_beside_features_of_ones_own():
    pool = pd.DataFrame({"a": POOL[:, 0], "site": REGIONS, "plate": np.arange(200) // 5})
    line = fewlabels.Basis(lambda rows: np.c_[np.ones(len(rows)), rows["a"]])

    means = fitted(pool, 4, features=line, by="site", groups="plate").mean(by="site")

    assert {site: each.n_rows for site, each in means.items()} == dict.fromkeys(range(4), 50)
    assert sum(each.n_labels for each in means.values()) == 20


def test_a_search_over_ranges_keeps_its_results_when_a_batch_adds_candidates(run):
    ranges = fewlabels.Ranges(dict.fromkeys("abc", (0.0, 1.0)), candidates=256)
    study = Study.create("s", ranges, "y", goal="max", random_state=0)
    chosen = study.ask(12)
    study.tell(chosen.rows, [sum(each.values()) for each in chosen.settings])
    study.fit("linear")

    assert study.ask(4).rows.max() >= 256

    assert "for 4 rows" in run("predict s s/batch-2.csv --out new.csv").out
    assert (study.folder / "best.csv").exists()
    assert [path.name for path in study.folder.glob("*.parquet")] == ["pool-2.parquet"]
