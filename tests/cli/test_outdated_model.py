from pathlib import Path

import polars as pl
import pytest

from fewlabels import Ranges, Study
from tests.helpers import fill_in, lab_table


@pytest.mark.usefixtures("blank_plots")
def test_predict_says_that_the_model_is_behind_only_once_a_label_changes(run):
    table, labels = lab_table()
    table.to_csv("pool.csv", index=False)
    predict = "predict s pool.csv --out p.csv --overwrite"
    run("select pool.csv --target y --study s --budget 30")
    fill_in("s/batch-1.csv", labels)
    run("fit s --model linear")
    run("more s --budget 5")
    fill_in("s/batch-1.csv", labels)
    assert "fit again" not in run(predict).err

    fill_in("s/batch-2.csv", labels)
    assert "run fit again" in run(predict).err
    Path("s/batch-2.csv").write_text("pool_row,z\n1,2\n")
    assert "could not be compared" in run(predict).err


@pytest.mark.usefixtures("no_report")
def test_finer_candidates_leave_the_model_current_and_a_new_goal_does_not(run):
    ranges = Ranges({"x": (0, 2), "z": (0, 3)}, candidates=100)
    ranges.take([0]).write_csv("new.csv")
    predict = "predict s new.csv --out p.csv --overwrite"
    study = Study.create("s", ranges, "y", goal="min", random_state=0)
    batch = study.ask(10)
    study.tell(batch.rows, pl.DataFrame(batch.settings).sum_horizontal())
    study.fit("linear")

    for _ in range(2):
        run("more s --budget 4")
        assert "fit again" not in run(predict).err
    assert (study.status.pool_size > 100, study.status.results) == (True, "current")
    run("more s --budget 4 --goal max")
    assert "run fit again" in run(predict).err
