import pickle
from contextlib import suppress

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics

import fewlabels
from fewlabels import InputError
from fewlabels._goals.thresholds import Confusion, Demand, NoThreshold, ScoredPool, Tradeoff
from fewlabels._models import classification as calibration
from tests.helpers import linear_fit

RANDOM = np.random.default_rng(0)
POOL = RANDOM.normal(size=(1200, 2))
KINDS = np.where(POOL @ [2, 1] + RANDOM.logistic(0, 0.4, 1200) > 2, "spam", "ham")


def fitted(count, labels=KINDS):
    chosen = fewlabels.select(POOL, count, random_state=0)
    return linear_fit(chosen, labels[chosen.rows])


@pytest.fixture(scope="module")
def model():
    return fitted(250)


def aimed_run(seed, n_classes=2, size=4000):
    """A model that is off in a way of its own, with most of its labels near the boundary."""
    random = np.random.default_rng(seed)
    scores = random.normal(0, 3, (size, n_classes)) + 3 * (np.arange(n_classes) == 0)
    said = softmax(scores, axis=1)
    true = softmax(scores * random.lognormal(0, 0.25) + random.normal(0, 0.3, n_classes), axis=1)
    truth = random.multinomial(1, 0.996 * true + 0.004 / n_classes).argmax(axis=1)
    rates = (1 - said.max(axis=1)) ** 2 + 0.01
    rows = random.choice(size, 250, replace=False, p=rates / rates.sum())
    rest = np.delete(said, rows, axis=0)
    return ScoredPool(truth[rows], said[rows], said[rows], rest, len(rest)), said, truth


def test_the_sampler_agrees_with_weighting_draws_from_the_prior():
    random = np.random.default_rng(0)
    scores = np.repeat([-6.0, -2, 0, 1, 5], [30, 10, 10, 10, 8])
    has_class = random.random(len(scores)) < expit(0.7 * scores + 0.5)
    has_class[:2] = True
    usual, spread = calibration.prior(expit(scores))
    drawn = calibration.posterior(scores, has_class, 0.0, 0.8, usual, spread, 4000, random)

    trials = random.multivariate_normal(usual, spread, 60_000)
    shift, low, high, floor, gap = trials.T[:, :, None]
    line = expit(shift + scores * np.exp(np.where(scores < 0, low, high)))
    rates = line * (1 - expit(gap) / 2) + (1 - line) * expit(floor) / 2
    weights = np.where(has_class, rates, 1 - rates).prod(axis=1) ** 0.8
    mean = np.average(trials, axis=0, weights=weights)
    deviation = np.sqrt(np.average((trials - mean) ** 2, axis=0, weights=weights))
    assert np.abs((drawn.mean(axis=0) - mean) / deviation).max() < 0.12
    assert drawn.std(axis=0) == pytest.approx(deviation, rel=0.1)
    assert drawn[:, 3].mean() > usual[3] + 0.5  # The two confident mistakes raise the floor.


def test_thresholds_meet_their_demand_without_flagging_everything():
    met, precise, flagged = [], [], []
    for seed in range(30):
        scored, said, truth = aimed_run(seed)
        options = Tradeoff.of(scored, 1)
        low = options.threshold(Demand(1, "recall", 0.9))
        met.append(metrics.recall_score(truth, said[:, 1] >= low) >= 0.9)
        with suppress(NoThreshold):
            high = options.threshold(Demand(1, "precision", 0.9))
            precise.append(metrics.precision_score(truth, said[:, 1] >= high) >= 0.9)
        assert low.flagged == pytest.approx(np.mean(said[:, 1] >= low))
        flagged.append(low.flagged / np.mean(said[:, 1] >= np.quantile(said[truth == 1, 1], 0.1)))
    assert min(np.mean(met), np.mean(precise)) >= 0.9
    assert len(precise) >= 20
    assert np.median(flagged) < 1.4


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_intervals_cover_the_pool_though_the_labels_are_its_hardest_rows(n_classes):
    covers, widths = [], []
    for seed in range(50 // n_classes):
        scored, said, truth = aimed_run(seed, n_classes)
        found, said = Confusion.of(scored), said.argmax(axis=1)
        true = [
            *metrics.precision_recall_fscore_support(truth, said)[:2],
            *metrics.confusion_matrix(truth, said),
        ]
        estimates = np.ravel([found.precision, found.recall, *found.counts])
        covers += [e.lower <= t <= e.upper for e, t in zip(estimates, np.ravel(true), strict=True)]
        widths += [each.upper - each.lower for each in found.recall]
    assert np.mean(covers) > 0.85
    assert np.mean(widths) < 0.25


def test_a_sample_of_a_large_pool_stands_for_all_of_it():
    scored, _, _ = aimed_run(0)
    large = ScoredPool(scored.labels, scored.held_out, scored.fitted, scored.sample, 10**8)
    counts = Confusion.of(large).counts
    assert sum(cell.value for row in counts for cell in row) == pytest.approx(1e8, rel=0.01)
    assert Tradeoff.of(large, 1).threshold(Demand(1, "recall", 0.9)).recall.value > 0.9


def test_with_every_row_labelled_the_figures_are_exact():
    model = fitted(1200)
    said, table = model.predict(POOL), model.confusion
    expected = metrics.confusion_matrix(KINDS, said)
    for end in "value", "lower", "upper":
        assert [
            [getattr(cell, end) for cell in row.values()] for row in table.values()
        ] == expected.tolist()
    assert model.recall["spam"].lower == pytest.approx(
        metrics.recall_score(KINDS, said, pos_label="spam")
    )
    chances = model.predict_proba(POOL)[KINDS == "spam", 1]
    assert 0.95 <= np.mean(chances >= model.threshold("spam", recall=0.95)) < 0.97


def test_a_threshold_is_a_number_that_a_stored_model_gives_again(model, tmp_path):
    threshold = model.threshold("spam", recall=0.9)
    flagged = model.predict_proba(POOL)[:, 1] >= threshold
    assert flagged[KINDS == "spam"].mean() >= 0.9
    assert threshold.flagged == pytest.approx(flagged.mean())
    assert model.threshold(recall=0.9) == threshold < model.threshold("SPAM", precision=0.9)
    assert pickle.loads(pickle.dumps(threshold)).recall == threshold.recall
    fewlabels.save(model, tmp_path / "model.npz")
    again = fewlabels.load(tmp_path / "model.npz")
    assert (again.threshold("spam", 0.9), again.recall) == (threshold, model.recall)


def test_either_of_two_classes_can_have_the_threshold(model):
    flagged = model.predict_proba(POOL)[:, 0] >= model.threshold("ham", precision=0.97)
    assert np.mean(KINDS[flagged] == "ham") >= 0.97
    assert flagged.mean() > 0.6


def test_too_few_labels_or_no_signal_give_no_threshold(model):
    with pytest.raises(NoThreshold, match="too few"):
        fitted(15).threshold("spam", recall=0.9)
    with pytest.raises(NoThreshold, match="would have to be flagged"):
        model.threshold("spam", recall=0.9999)
    with pytest.raises(NoThreshold, match="lower precision"):
        fitted(200, np.random.default_rng(1).permutation(KINDS)).threshold("spam", precision=0.9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("spam",), "either a recall or a precision"),
        (("spam", 0.9, 0.9), "just one"),
        (("spam", 95), "0.95 for 95%"),
        (("spam", None, float("nan")), "precision of nan"),
        (("eggs", 0.9), "Name one of 'ham' and 'spam'"),
    ],
)
def test_a_demand_that_cannot_apply_is_refused(model, arguments, message):
    with pytest.raises(InputError, match=message):
        model.threshold(*arguments)


def test_numbers_have_no_threshold():
    model = fitted(20, POOL[:, 0])
    assert not hasattr(model, "recall")
    with pytest.raises(InputError, match="predicts numbers"):
        model.threshold(1, recall=0.9)


@pytest.mark.parametrize("typo", ["spma", "spa", "spamm", "Spam", "span"])
def test_a_class_seen_once_is_queried_if_it_is_one_letter_from_another(typo):
    chosen = fewlabels.select(POOL, 40, random_state=0)
    labels = [typo, *KINDS[chosen.rows[1:]].tolist()]
    with pytest.warns(UserWarning, match=rf"'{typo}' \(labels, position 0\).*typo for 'spam'"):
        assert typo in linear_fit(chosen, labels).classes_
    notes = fewlabels.select(POOL, 5, labeled=chosen.rows, known_labels=labels).notes
    assert "typo for 'spam'" in notes[0]


@pytest.mark.parametrize(
    "names", [("A", "B", "C"), ("type 1", "type 2", "type 3"), ("cat", "dog", "bird")]
)
def test_other_rare_classes_from_python_are_not_queried(names):
    chosen = fewlabels.select(POOL, 21, random_state=0)
    assert len(linear_fit(chosen, [*names[:2] * 10, names[2]]).classes_) == 3
