"""Weights reach an estimator inside others, with metadata routing on or off."""

import numpy as np
import pytest
import sklearn
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import AdaBoostRegressor, StackingRegressor, VotingRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fewlabels
from fewlabels._models.scikit_learn import fit_weighted
from tests.helpers import curved_labels, design, least_squares, skewed_pool

POOL = skewed_pool(200, 2)
LABELS = curved_labels(POOL)
WEIGHTS = np.random.default_rng(0).exponential(size=200) ** 2


def pipeline():
    return make_pipeline(StandardScaler(), LinearRegression())


def voting():
    return VotingRegressor([("a", pipeline()), ("b", LinearRegression()), ("c", "drop")])


def stacking(member):
    # On its own rows, a least-squares fit of a least-squares fit changes nothing.
    rows = np.arange(200)
    return StackingRegressor([("a", member)], LinearRegression(), cv=[(rows, rows)])


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        pipeline,
        voting,
        lambda: VotingRegressor([("a", LinearRegression()), ("b", Ridge(0))]),
        lambda: stacking(LinearRegression()),
        lambda: stacking(pipeline()),
        TransformedTargetRegressor,
        lambda: TransformedTargetRegressor(pipeline(), transformer=StandardScaler()),
        lambda: make_pipeline(StandardScaler(), voting()),
        lambda: GridSearchCV(Ridge(), {"alpha": [0]}, cv=2),
        lambda: GridSearchCV(voting(), {"weights": [None]}, cv=2),
    ],
)
def test_the_fit_is_the_weighted_one(make, routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        fit_weighted(estimator := make(), POOL, LABELS, WEIGHTS)
    expected = design(POOL) @ least_squares(design(POOL), LABELS, WEIGHTS)
    assert estimator.predict(POOL) == pytest.approx(expected)


def test_the_users_own_requests_hold_and_an_estimator_without_routing_still_fits():
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        fit_weighted(make_pipeline(scaler, Ridge()), POOL, LABELS, WEIGHTS)
        fit_weighted(boosted := AdaBoostRegressor(n_estimators=2), POOL, LABELS, WEIGHTS)
    assert scaler.mean_ == pytest.approx(np.average(POOL, axis=0, weights=WEIGHTS))
    assert boosted.n_features_in_ == 2


def test_fit_weights_an_ensemble_and_points_out_one_that_cannot_be():
    selection = fewlabels.select(POOL, 20, random_state=0)
    rows, labels = design(POOL[selection]), LABELS[selection]
    model = fewlabels.fit(selection, labels, model=voting(), scale="linear")
    expected = design(POOL) @ least_squares(rows, labels, selection.weights)
    assert model.predict(POOL) == pytest.approx(expected)
    mixed = VotingRegressor([("a", Ridge()), ("b", KNeighborsRegressor(2))])
    with pytest.warns(UserWarning, match="VotingRegressor takes no sample_weight"):
        fewlabels.fit(selection, labels, model=mixed, scale="linear")
