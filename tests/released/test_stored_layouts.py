"""Studies whose pools are read in another way today go on as the first release read them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import fewlabels
from tests.helpers import read_rows

FIXTURE = Path(__file__).parents[1] / "fixtures" / "release-1-layouts"


def predictions(path):
    return [float(row["prediction"]) for row in read_rows(path)]


@pytest.mark.parametrize("pool", ["merged.xlsx", "groups.csv", "delta"])
def test_the_study_opens_and_its_model_predicts_as_it_did(run, pool):
    shutil.copytree(FIXTURE, ".", dirs_exist_ok=True)
    study = f"{Path(pool).stem}-study"
    expected = predictions(f"{study}/predictions.csv")
    copy = shutil.copy(pool, f"new-{pool}") if pool != "delta" else "delta/part-0.parquet"

    for _ in "as stored", "once it is stored in today's format":
        for table in pool, copy:
            run(f"predict {study} {table} --out p.csv --overwrite")
            np.testing.assert_allclose(predictions("p.csv"), expected, rtol=1e-9)
        notes = run(f"more {study} --budget 3").err

    assert list(read_rows(f"{study}/batch-3.csv")[0]) == list(read_rows(f"{study}/batch-1.csv")[0])
    assert ("Delta Lake" in notes) == (pool == "delta")
    if pool != "merged.xlsx":
        model = fewlabels.load(f"{study}/model.npz")
        np.testing.assert_allclose(model.predict(fewlabels.scan(copy)), expected, rtol=1e-9)
