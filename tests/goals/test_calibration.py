"""Each kind of statement comes true as often as it says, on functions that are drawn afresh."""

import numpy as np
import pytest

import fewlabels
from fewlabels._goals.objectives import Criteria, Criterion
from fewlabels._goals.ranking import chance_of_any


def simulated(seed, size=500):
    """Three columns, and a random smooth function of them with a random share of noise."""
    random = np.random.default_rng([22, seed])
    pool = random.uniform(-1, 1, (size, 3))
    waves = np.cos(pool @ random.normal(0, 1.5, (3, 8)) + random.uniform(0, 7, 8))
    signal = waves @ random.normal(size=8)
    return pool, signal / signal.std() + random.uniform(0.1, 0.6) * random.standard_t(8, size)


def campaign(pool, labels, batches, seed, **options):
    known = np.empty(0, int)
    for budget in batches:
        earlier = {"labeled": known, "known_labels": labels[known]}
        chosen = fewlabels.select(pool, budget, random_state=seed, **earlier, **options)
        known = np.append(known, chosen.rows)
    return fewlabels.fit(chosen, labels[chosen], known_labels=earlier["known_labels"]), known


def chances_to_stay_under(limit, model, pool):
    criteria = Criteria(Criterion("", 1), (Criterion("y", -1, least=-limit),))
    table = model._pool(pool).take(np.arange(len(pool)))
    return criteria.chances_of_meeting({"y": model._posterior}, table)


def test_a_chance_to_qualify_is_how_often_rows_do():
    stated, true = [], []
    for seed in range(30):
        pool, labels = simulated(seed)
        model, known = campaign(pool, labels, [50], seed)
        limit = np.quantile(labels, [0.2, 0.5, 0.8][seed % 3])
        stated += chances_to_stay_under(limit, model, np.delete(pool, known, axis=0)).tolist()
        true += (np.delete(labels, known) <= limit).tolist()
    bins = np.digitize(stated, [0.05, 0.3, 0.7, 0.95])
    rates = [np.bincount(bins, each) / np.bincount(bins) for each in (stated, true)]
    assert (np.abs(rates[0] - rates[1]) < [0.015, 0.05, 0.05, 0.05, 0.015]).all()


def test_a_row_that_is_predicted_past_a_limit_is_unlikely_to_meet_it():
    pool = np.random.default_rng(0).random((1000, 2))
    stress = 1 / (0.1 + pool[:, 0] * pool[:, 1])
    model = campaign(pool, stress, [20, 20], 0)[0]
    chances = chances_to_stay_under(3, model, pool)
    assert chances[model.predict(pool) > 3.5].max() < 0.2
    assert np.mean((chances > 0.5) == (stress <= 3)) > 0.98


def test_a_chance_of_a_record_is_how_often_one_falls():
    found = []
    for seed in range(50):
        pool, labels = simulated(seed)
        model, known = campaign(pool, labels, [15, 5 + 10 * (seed % 2)], seed, goal="max")
        leaders = model._population.predictions(model._posterior).leaders
        rows, chances = leaders.rows[ten := leaders.by_chance[:10]], leaders.chances[ten]
        beats = labels[rows] > labels[known].max()
        any_beats = chance_of_any(model._posterior, model._pool(pool).take(rows), chances)
        found.append([chances.mean(), beats.mean(), any_beats, beats.any()])
    found = np.array(found)
    for stated, true in found.T[:2], found.T[2:]:
        assert abs(np.mean(true - stated)) < 2.5 * np.std(true - stated) / np.sqrt(50)
        assert np.corrcoef(stated, true)[0, 1] > 0.3


def test_a_forecast_of_the_error_holds():
    held, ratios = [], []
    for seed in range(30):
        pool, labels = simulated(seed)
        forecast = campaign(pool, labels, [40], seed)[0].projected_rmse(80)
        later, known = campaign(pool, labels, [40, 80], seed)
        truth = np.sqrt(np.mean(np.delete(later.predict(pool) - labels, known) ** 2))
        held.append(forecast.lower <= truth <= forecast.upper)
        ratios.append(forecast.value / truth)
    # At a true 90%, fewer than 24 of 30 happens once in 40 times.
    assert sum(held) >= 24
    assert np.median(ratios) == pytest.approx(1, abs=0.15)


def test_a_threshold_meets_its_recall():
    met = []
    for seed in range(30):
        pool, scores = simulated(seed, 1500)
        classes = scores > np.quantile(scores, 0.7)
        model = campaign(pool, classes, [80, 40], seed)[0]
        flagged = model.predict_proba(pool)[:, 1] >= model.threshold(True, recall=0.8)
        met.append(flagged[classes].mean())
    assert sum(np.array(met) >= 0.8) >= 24
    assert np.median(met) < 0.95


def test_labels_that_stop_at_one_value_leave_a_record_little_chance():
    pool, labels = simulated(0)
    model = campaign(pool, np.minimum(labels, 0.87), [20, 20], 0, goal="max")[0]
    assert model._population.predictions(model._posterior).leaders.chances.max() < 0.05
