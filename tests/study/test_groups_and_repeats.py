"""Groups and replicates through a study's sheets, its calls and its commands."""

import json

import numpy as np
import pytest

import fewlabels
from fewlabels import InputError, Study
from tests.goals.test_groups import LABELS, TABLE, whole_plates
from tests.goals.test_replicates import GRID, TRUTH, measured
from tests.helpers import fill_in, positions_in, read_rows, write_rows

pytestmark = pytest.mark.usefixtures("blank_plots")


def test_commands_ask_for_whole_groups_and_state_the_error_for_others(run, refused):
    TABLE.assign(price=50).to_csv("pool.csv", index=False)
    begin = "select pool.csv --target y --study s --cost price"
    assert "no column 'plat'" in refused(f"{begin} --group plat --budget 5")
    assert "cannot be combined" in refused(f"{begin} --group plate --budget 5 --replicates")
    said = run(f"{begin} --group plate --budget 5").out
    assert "Chose 5 groups of 'plate', with 40 of 320 rows, which cost 250." in said
    assert json.loads(run("more s --max-cost 120 --json").out)["groups"] == 2
    run("more s --budget 3 --check")
    asked = [whole_plates(positions_in(f"s/batch-{n}.csv")) for n in (1, 2, 3)]
    assert list(map(len, [*asked, set.union(*asked)])) == [5, 2, 3, 10]
    for number in 1, 2, 3:
        fill_in(f"s/batch-{number}.csv", LABELS)
    said = " ".join(run("fit s --model linear").out.split())
    assert "56 labels in 7 groups" in said
    assert "(RMSE) in unlabelled groups" in said
    TABLE.drop(columns="plate").to_csv("new.csv", index=False)
    run("predict s new.csv --out predicted.csv")


@pytest.mark.parametrize("options", [{"group": "plate"}, {"groups": "plate", "ignore": "plate"}])
def test_a_study_of_groups_fits_as_fit_does_and_survives_an_update(options, tmp_path):
    study = Study.create(tmp_path, TABLE, "y", random_state=0, **options)
    first = study.ask(6)
    labels = np.r_[np.nan, LABELS[first][1:]]
    study.tell(first.rows, labels)
    ours, theirs = study.fit("linear"), fewlabels.fit(first, labels, model="linear")
    assert ours.rmse.upper == pytest.approx(theirs.rmse.upper)
    table = TABLE.drop(first.rows[1:4]).iloc[::-1]
    study.update(table)
    assert not whole_plates(study.ask(2).rows, table) & whole_plates(first.rows)
    assert study.fit("linear").n_labels == 47


def test_a_run_counts_groups(tmp_path):
    study = Study.create(tmp_path, TABLE, "y", group="plate", random_state=0)
    assert study.run(lambda row: row["temp"] + row["dose"], budget=5, batch=3).n_labels == 40


def test_a_study_of_a_file_takes_its_groups_by_name(tmp_path):
    TABLE.to_csv(tmp_path / "pool.csv", index=False)
    with pytest.raises(InputError, match="Name one of the pool's columns"):
        Study.create(tmp_path / "s", tmp_path / "pool.csv", "y", groups=TABLE.plate.to_numpy())


def test_a_rows_labels_from_several_sheets_are_replicates(run, refused):
    GRID.to_csv("grid.csv", index=False)
    said = run("select grid.csv --target y --study s --budget 24 --replicates").out
    assert "Chose 24 measurements" in said
    # Equal labels of two askings both count, unlike a line that was merely copied.
    fill_in("s/batch-1.csv", TRUTH + measured(np.arange(16)))
    run("more s --budget 10")
    lines = read_rows("s/batch-2.csv")
    assert {line["y"] for line in lines} == {""}
    for line, label in zip(lines, ["failed", 1.5, 2.5, 0.5], strict=False):
        line["y"] = label
    write_rows("s/batch-2.csv", lines[::-1])
    found = json.loads(run("fit s --model linear --json").out)["targets"]["y"]
    assert (found["labels"], found["pending"], found["failed"]) == (27, 6, 1)
    assert Study.open("s").pending.tolist() == [int(line["pool_row"]) - 1 for line in lines[4:]]
    assert Study.open("s").status.waiting == {"batch-2.csv": 6}

    lines[1]["y"] = 9
    write_rows("s/batch-2.tsv", lines[::-1], "\t")
    assert "has two labels" in refused("fit s")


def test_tell_answers_pending_repeats_and_then_corrects_the_latest(tmp_path):
    pool = GRID.assign(y=measured(np.arange(16)))
    study = Study.create(tmp_path, pool, "y", replicates=True, random_state=0)
    batch = study.ask(20)
    labels = measured(batch.rows, 1)
    for row, label in zip(batch.rows[:5], labels, strict=False):
        study.tell([row], [label])
    assert study.pending.tolist() == batch.rows[5:].tolist()
    study.tell(batch.rows[5:], labels[5:])
    labels[-1] += 0.5
    study.tell(batch.rows[-1:], labels[-1:])
    study.update(pool[::-1])
    held = Study.open(tmp_path).fit("linear")._posterior.training
    expected = zip(15 - np.r_[np.arange(16), batch.rows], np.r_[pool.y, labels], strict=True)
    assert sorted(zip(held.rows, held.labels, strict=True)) == sorted(expected)
    with pytest.raises(InputError, match="No row is left"):
        study.ask(1, replicates=False)


def test_a_check_is_never_repeated_and_a_run_measures_each_repeat(tmp_path):
    study, calls = Study.create(tmp_path, GRID, "y", replicates=True, random_state=0), []
    check = study.ask(3, check=True).rows

    def measure(row):
        calls.append((row["a"], row["b"]))
        return 3 * row["a"] + np.random.default_rng(len(calls)).normal()

    assert study.run(measure, budget=33, batch=15).n_labels == 30
    assert len(calls) == 33
    assert [calls.count(tuple(GRID.iloc[row])) for row in check] == [1, 1, 1]
