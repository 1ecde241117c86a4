import numpy as np
import pytest
from scipy import stats

import fewlabels
from fewlabels import InputError
from fewlabels._goals.check import CheckSample
from tests.helpers import linear_fit

RANDOM = np.random.default_rng(0)
POOL = RANDOM.normal(size=(1500, 3))
LABELS = 10 + POOL @ [3, -2, 1] + RANDOM.normal(size=1500)
GRADES = np.where(LABELS > 11, "high", "low")
CHOSEN = fewlabels.select(POOL[:1000], 150, random_state=0)
NEW = slice(1000, 1400)


@pytest.fixture(scope="module")
def model():
    return linear_fit(CHOSEN, LABELS[CHOSEN.rows])


@pytest.fixture(scope="module")
def classifier():
    return linear_fit(CHOSEN, GRADES[CHOSEN.rows])


def covered(estimates, truth):
    return np.mean([each.lower <= truth <= each.upper for each in estimates])


# With 1,000 runs, a coverage of 90% is measured to within 2 points.
@pytest.mark.parametrize(
    "errors",
    [stats.norm(0.5), stats.laplace(), stats.t(5), stats.expon(-1)],
    ids=lambda e: e.dist.name,
)
def test_intervals_cover_the_true_error_bias_and_share(errors):
    runs, sample = errors.rvs((1000, 40), random_state=0), CheckSample.of(np.arange(40))
    assert 0.85 < covered(map(sample.root_mean_square, runs), errors.moment(2) ** 0.5) < 0.97
    assert 0.87 < covered(map(sample.mean, runs), errors.mean()) < 0.94
    assert 0.86 < covered(map(sample.share, runs < errors.ppf(0.9)), 0.9) < 0.96


def test_intervals_allow_for_rows_that_were_drawn_in_groups():
    random, groups = np.random.default_rng(0), np.repeat(np.arange(15), np.arange(15) % 5 + 3)
    runs = random.normal(size=(600, 15))[:, groups] * 0.8 + random.normal(
        0, 0.6, (600, len(groups))
    )
    rows = np.arange(len(groups))
    assert covered(map(CheckSample.of(rows).mean, runs), 0) < 0.7
    sample = CheckSample.of(rows, groups)
    assert 0.85 < covered(map(sample.mean, runs), 0) < 0.94
    assert 0.85 < covered(map(sample.root_mean_square, runs), 1) < 0.97
    assert 0.85 < covered(map(sample.share, runs > 0), 0.5) < 0.94


def test_plain_cases_give_the_textbook_intervals():
    sample, values = CheckSample.of(np.arange(9)), np.linspace(1, 5, 9)
    mean, share = sample.mean(values), sample.share(values > 4)
    expected = stats.ttest_1samp(values, 0).confidence_interval(0.9)
    assert (mean.lower, mean.upper) == pytest.approx(expected)
    assert (share.lower, share.upper) == pytest.approx(stats.beta(2.5, 7.5).interval(0.9))
    lowest = np.sqrt(values @ values / stats.chi2(9).ppf(0.95))
    assert sample.root_mean_square(values).lower == pytest.approx(lowest)


def test_the_figures_are_those_of_the_predictions(model):
    check, errors = model.check(POOL[NEW], LABELS[NEW]), model.predict(POOL[NEW]) - LABELS[NEW]
    lower, upper = model.predict_interval(POOL[NEW])
    assert check.error.value == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert check.bias.value == pytest.approx(errors.mean())
    assert check.coverage.value == pytest.approx(
        np.mean((lower <= LABELS[NEW]) & (LABELS[NEW] <= upper))
    )
    assert (check.verdict, check.n_labels, check.claimed_error) == ("holds", 400, model.rmse)


def test_the_verdict_names_what_is_wrong(model):
    table, labels, predicted = POOL[NEW], LABELS[NEW], model.predict(POOL[NEW])
    assert model.check(table, labels + 2).faults == ("error", "bias", "coverage")
    assert model.check(table, predicted + 2 * (labels - predicted)).faults == ("error", "coverage")
    assert model.check(table, predicted + (labels - predicted) / 2).verdict == "better"
    assert model.check(table[:9], labels[:9] + 50).verdict == "too few"
    assert model.check(table[:1], labels[:1]).error.upper == np.inf


def test_an_exact_fit_is_not_faulted_for_rounding():
    exact = 1e6 + POOL @ [3, -2, 1]
    check = linear_fit(CHOSEN, exact[CHOSEN.rows]).check(POOL[NEW], exact[NEW])
    assert (check.verdict, check.error.value, check.coverage.value) == ("holds", 0, 1)


def test_blanks_are_skipped_and_a_row_with_replicates_counts_once(model):
    at = model.predict(table := POOL[1000:1004])
    check = model.check(table, [[at[0] + 1, at[0] + 3], at[1] - 4, None, "failed"])
    assert (check.n_labels, check.bias.value) == (3, pytest.approx((-2 + 4) / 2))
    assert check.error.value == pytest.approx(np.sqrt((5 + 16) / 2))


def test_a_limit_counts_only_against_a_prediction_on_its_wrong_side(model):
    at = model.predict(table := POOL[1000:1004])
    with pytest.warns(UserWarning, match="4 limits"):
        check = model.check(
            table, [f"<{at[0] + 9}", f">{at[1] - 9}", f"<{at[2] - 8}", f">{at[3] + 0.4}"]
        )
    assert (check.bias.value, check.coverage.value) == pytest.approx(((8 - 0.4) / 4, 0.75))


def test_classes_get_an_error_rate_and_a_calibration(classifier):
    table, grades = POOL[NEW], GRADES[NEW]
    check, said = classifier.check(table, np.char.upper(grades)), classifier.predict(table)
    sureness = classifier.predict_proba(table).max(axis=1).mean()
    assert check.error.value == pytest.approx(np.mean(said != grades))
    assert check.calibration.value == pytest.approx(sureness - np.mean(said == grades))
    assert check.recall["high"].value == pytest.approx(np.mean(said[grades == "high"] == "high"))
    assert check.precision["low"].value == pytest.approx(np.mean(grades[said == "low"] == "low"))
    assert check.verdict == "holds"

    with pytest.warns(UserWarning, match=r"'odd' \(100 labels\)"):
        check = classifier.check(table, odd := np.where(np.arange(400) < 100, "odd", grades))
    assert check.error.value == pytest.approx(np.mean(said != odd))
    assert check.faults == ("error", "calibration")


def test_the_labels_of_the_fit_are_no_check(model):
    for rows in CHOSEN.rows[:20], np.arange(1000):
        with pytest.warns(UserWarning, match="rows that the model was fitted on"):
            model.check(POOL[rows], LABELS[rows])


@pytest.mark.parametrize(
    ("labels", "message"),
    [([1.0, 2.0], "Give 3"), ([None] * 3, "no label"), (["a", "b", "c"], "'a' is not a number")],
)
def test_labels_that_cannot_judge_are_refused(model, labels, message):
    with pytest.raises(InputError, match=message):
        model.check(POOL[:3], labels)


def test_a_model_through_every_label_has_no_claim_to_check():
    chosen = fewlabels.select(POOL[:1000], 4, random_state=0)
    with pytest.warns(UserWarning, match="passes through every label"):
        model = linear_fit(chosen, LABELS[chosen.rows])
    check = model.check(POOL[NEW], LABELS[NEW])
    assert check.verdict == "no claim"
    assert np.isnan(check.coverage.value)
    assert check.error.lower > 0.9
