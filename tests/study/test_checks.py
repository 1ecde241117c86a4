import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare, spearmanr, ttest_1samp

import fewlabels
from fewlabels import InputError, Study
from tests.helpers import fill_in, lab_table, positions_in, skewed_pool

TABLE, LABELS = lab_table(400)
GRADES = np.where(np.median(LABELS) < LABELS, "high", "low")

pytestmark = pytest.mark.usefixtures("blank_plots")


@pytest.fixture
def started(run):
    TABLE.to_csv("pool.csv", index=False)
    run("select pool.csv --target y --budget 40 --study s --id sample")


def fitted(run, options=""):
    return json.loads(run(f"fit s --json --model linear {options}").out)["targets"]["y"]


def begun(folder, labels, **options):
    study = Study.create(folder, TABLE, "y", id="sample", random_state=0, **options)
    rows = study.ask(40).rows
    study.tell(rows, labels[rows])
    return study


def test_a_check_is_held_out_until_it_is_released(run, started):
    fill_in("s/batch-1.csv", LABELS)
    fitted(run)
    before = Path("s/predictions.csv").read_bytes()
    drawn = json.loads(run("more s --check --budget 30 --json").out)
    assert (drawn["check"], drawn["method"]) == (True, "uniform")
    fill_in("s/batch-2.csv", LABELS + 100)
    assert fitted(run)["labels"] == 40
    assert Path("s/predictions.csv").read_bytes() == before

    assert fitted(run, "--release-check")["labels"] == 70
    assert fitted(run)["labels"] == 70


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("labels", "others"),
    [(LABELS, -LABELS), (GRADES, np.full(400, "odd"))],
    ids=["numbers", "classes"],
)
def test_later_batches_and_fits_do_not_depend_on_the_labels_of_a_check(tmp_path, labels, others):
    outcomes = []
    for name, told in ("true", labels), ("false", others):
        study = begun(tmp_path / name, labels)
        held = study.ask(30, check=True).rows
        assert_array_equal(study.pending, held)
        study.tell(held, told[held])
        later = study.ask(15)
        assert not np.isin(held, [*later.rows, *later.labeled]).any()
        study.tell(later.rows, labels[later.rows])
        mean = study.fit("linear").mean()
        outcomes.append((mean, (tmp_path / name / "predictions.csv").read_bytes()))
    assert outcomes[0] == outcomes[1]


def test_every_open_row_is_equally_likely_whatever_the_first_batch_preferred(tmp_path):
    pool = skewed_pool(200, 2)
    extremity, ranks = np.abs(pool).sum(axis=1), []
    for seed in range(15):
        study = Study.create(tmp_path / str(seed), pool, "y", method="leverage", random_state=seed)
        rest = np.setdiff1d(np.arange(200), study.ask(40).rows)
        rows = study.ask(40, check=True).rows
        assert np.isin(rows, rest).all()
        ranks += np.sort(extremity[rest]).searchsorted(extremity[rows]).tolist()
    assert chisquare(np.bincount(np.array(ranks) // 40)).pvalue > 0.01


def test_the_top_of_a_check_sheet_is_not_the_top_of_the_pool(run, started):
    run("more s --check --budget 100")
    assert abs(spearmanr(positions_in("s/batch-2.csv"), range(100)).statistic) < 0.3


def test_a_basis_taken_as_it_stands_can_be_checked(tmp_path):
    pool = np.linalg.qr(np.random.default_rng(0).normal(size=(300, 3))).Q
    features = fewlabels.Linear(orthonormalize=False)
    study = Study.create(tmp_path, pool, "y", method="bss", features=features, random_state=0)
    assert_allclose(study.ask(2, check=True).weights, 0.5)


def test_what_cannot_be_a_check_is_refused(run, refused, started):
    assert "number of rows" in refused("more s --check --epsilon 1")
    assert "from 1 to 360" in refused("more s --check --budget 361")
    assert "no check to release" in refused("fit s --release-check")
    with pytest.raises(InputError, match="no check to release"):
        Study.open("s").release_check()
    fill_in("s/batch-1.csv", ["failed"] * 400)
    run("more s --check --budget 20")
    fill_in("s/batch-2.csv", LABELS)
    assert "--release-check" in refused("fit s")
    assert "outside the bounds" in refused("fit s --release-check --bounds 0 1")


def test_the_findings_give_what_the_check_shows(run, started):
    fill_in("s/batch-1.csv", LABELS)
    run("more s --check --budget 30")
    assert fitted(run)["check"] == {"labels": 0, "pending": 30, "failed": 0, "verdict": "too few"}

    fill_in("s/batch-2.csv", LABELS + 5, typed={0: "failed", 1: "", 2: ""})
    found, rows = fitted(run), positions_in("s/batch-2.csv")[3:]
    errors = pd.read_csv("s/predictions.csv").prediction[rows] - LABELS[rows] - 5
    check = found["check"]
    assert (check["labels"], check["pending"], check["failed"]) == (27, 2, 1)
    assert check["error"]["value"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert check["bias"]["value"] == pytest.approx(errors.mean())
    assert (check["verdict"], check["claimed_error"]) == ("worse", found["rmse"])
    assert "2 rows still empty" in " ".join(found["notes"])
    assert "too low" in run("fit s --model linear").out
    assert "Worse than it claims" in Path("s/report.html").read_text()
    assert "check" not in fitted(run, "--release-check")


def test_a_check_that_has_judged_many_fits_says_so(run, started):
    fill_in("s/batch-1.csv", LABELS)
    run("more s --check --budget 12")
    fill_in("s/batch-2.csv", LABELS)
    for options in "", "", "--scale linear", "--scale log":
        assert "different fits" not in " ".join(fitted(run, options)["notes"])
    assert "judged 4 different fits" in " ".join(fitted(run, "--bounds 0 999")["notes"])


def test_each_target_is_checked_with_its_replicates_and_unknown_classes(run):
    study = Study.create("s", TABLE, ["y", "grade"], id="sample", random_state=0)
    rows, held = study.ask(40).rows, study.ask(12, check=True).rows
    study.tell(rows, {"y": LABELS[rows], "grade": GRADES[rows]})
    study.tell(held, {"y": [[each, each + 1] for each in LABELS[held]], "grade": ["rare"] * 12})
    found = json.loads(run("fit s --json --model linear").out)["targets"]
    assert (found["y"]["check"]["labels"], found["y"]["labels"]) == (24, 40)
    assert (found["grade"]["classes"], found["grade"]["check"]["error"]["value"]) == (
        ["high", "low"],
        1,
    )
    study.release_check()
    assert "rare" in study.fit("linear")["grade"].classes_


def test_a_check_of_whole_groups_counts_the_groups(run):
    plates = np.arange(400) % 50
    labels = LABELS + np.random.default_rng(0).normal(0, 6, 50)[plates]
    TABLE.assign(plate=plates).to_csv("pool.csv", index=False)
    run("select pool.csv --target y --budget 10 --study s --id sample --group plate")
    fill_in("s/batch-1.csv", labels)
    run("more s --check --budget 12")
    fill_in("s/batch-2.csv", labels)
    bias, rows = fitted(run)["check"]["bias"], positions_in("s/batch-2.csv")
    assert np.count_nonzero(np.diff(plates[rows])) == 11
    errors = (pd.read_csv("s/predictions.csv").prediction - labels)[rows]
    lower, upper = ttest_1samp(errors.groupby(plates[rows]).mean(), 0).confidence_interval(0.9)
    assert 1 - 1e-9 <= (bias["upper"] - bias["lower"]) / (upper - lower) < 1.15
