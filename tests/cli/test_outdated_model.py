from pathlib import Path

import pytest

from tests.helpers import fill_in, lab_table


@pytest.mark.usefixtures("blank_plots")
@pytest.mark.parametrize("has_digest", [True, False])
def test_predict_says_that_the_model_is_behind_only_once_a_label_changes(run, has_digest):
    table, labels = lab_table()
    table.to_csv("pool.csv", index=False)
    predict = "predict s pool.csv --out p.csv --overwrite"
    run("select pool.csv --target y --study s --budget 30")
    fill_in("s/batch-1.csv", labels)
    run("fit s --model linear")
    run("more s --budget 5")
    if has_digest:
        fill_in("s/batch-1.csv", labels)
    else:  # As after a fit by the first release.
        for path in Path("s").glob(".known*"):
            path.unlink()
    assert "fit again" not in run(predict).err

    fill_in("s/batch-2.csv", labels)
    assert "run fit again" in run(predict).err
    Path("s/batch-2.csv").unlink()
    assert "could not be compared" in run(predict).err
