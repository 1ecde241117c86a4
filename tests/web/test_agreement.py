import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from fewlabels._report.agreement import cohens_kappa, intraclass_correlation
from tests.web.serving import NUMBERS, new_study


@pytest.mark.parametrize("shares", [(0.5, 0.3, 0.2), (0.85, 0.1, 0.05)])
def test_kappa_is_cohens_and_its_interval_covers(shares):
    """A second person who copies the first with chance 0.7, and else draws anew, has kappa 0.7."""
    random, covered = np.random.default_rng(0), []
    for _ in range(300):
        first, other = random.choice(3, (2, 60), p=shares)
        second = np.where(random.random(60) < 0.7, first, other)
        _, kappa = cohens_kappa(list(zip(first, second, strict=True)))
        covered.append(kappa.lower <= 0.7 <= kappa.upper)
    assert kappa.value == pytest.approx(cohen_kappa_score(first, second))
    # Three standard errors of 300 trials are 0.05.
    assert 0.85 <= np.mean(covered) <= 0.97


def test_the_intraclass_correlation_and_its_interval():
    # The row means 1.5, 3.5 and 8 have mean square 133/6, and the pairs leave 1.
    assert intraclass_correlation(np.array([[1, 2], [3, 4], [7, 9]])).value == pytest.approx(
        127 / 139
    )
    random = np.random.default_rng(0)
    pairs = random.normal(0, 2, (600, 12, 1)) + random.normal(0, 1, (600, 12, 2))
    covered = [each.lower <= 0.8 <= each.upper for each in map(intraclass_correlation, pairs)]
    assert np.mean(covered) == pytest.approx(0.9, abs=0.04)


def test_labels_that_never_vary_have_no_measure():
    assert np.isnan(cohens_kappa([("a", "a")] * 3)[1].value)
    assert np.isnan(intraclass_correlation(np.ones((3, 2))).value)


def test_fit_gives_the_agreement_of_numbers(run, tmp_path, blank_plots):
    study = new_study(tmp_path / "s")
    rows = study.pending.tolist()
    study.tell(rows, [NUMBERS[row] for row in rows])
    seconds = [NUMBERS[rows[0]] + 3, NUMBERS[rows[1]] - 3, "<1.0", None]
    opinions = [
        {
            "pool_row": row + 1,
            "target": "y",
            "label": label,
            "failed": label is None,
            "second": True,
        }
        for row, label in zip(rows, seconds, strict=False)
    ]
    study.annotate(opinions, "bob")

    said = run("fit s --model linear").out
    assert "On 2 rows that two people labelled, their numbers typically differ by 3.00" in said
