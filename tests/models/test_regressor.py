import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

from fewlabels import InputError, WeightedRegressor
from tests.helpers import curved_labels, design, skewed_pool

X = skewed_pool(80, 3)
Y = curved_labels(X)
WEIGHTS = np.random.default_rng(0).lognormal(size=80)


@parametrize_with_checks(
    [WeightedRegressor(), WeightedRegressor(0.1), WeightedRegressor(fit_intercept=False)]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_is_weighted_least_squares():
    model = WeightedRegressor().fit(X, Y, WEIGHTS)
    expected = sm.WLS(Y, design(X), WEIGHTS).fit().params
    assert [model.intercept_, *model.coef_] == pytest.approx(expected)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_ridge_penalises_the_weighted_mean_error(intercept, scale):
    model = WeightedRegressor(0.3, fit_intercept=intercept).fit(X, Y, scale * WEIGHTS)
    expected = Ridge(0.3 * WEIGHTS.sum(), fit_intercept=intercept).fit(X, Y, WEIGHTS)
    assert model.coef_ == pytest.approx(expected.coef_)
    assert model.intercept_ == pytest.approx(expected.intercept_)


@pytest.mark.parametrize(("offset", "dtype"), [(0, float), (1.7e9, float), (0, np.float32)])
def test_collinear_constant_and_tiny_columns_change_no_prediction(offset, dtype):
    def widened(X):
        columns = np.c_[
            X[:, 0] + offset, X[:, 1], X[:, 2] * 1e-12, X[:, 0] - X[:, 1], 0 * X[:, 0] + 0.1
        ]
        return columns.astype(dtype)

    new = skewed_pool(50, 3, seed=1)
    model = WeightedRegressor().fit(widened(X), Y, WEIGHTS)
    expected = sm.WLS(Y, design(X), WEIGHTS).fit().predict(design(new))
    assert model.predict(widened(new)) == pytest.approx(expected, abs=1e-4)


def test_high_degree_monomials_are_fitted_to_many_digits():
    x = np.linspace(0, 1, 200)
    labels = np.polynomial.Chebyshev.basis(12, domain=[0, 1])(x)
    monomials = np.vander(x, 13)
    assert WeightedRegressor().fit(monomials, labels).predict(monomials) == pytest.approx(
        labels, abs=1e-5
    )


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_a_bad_weight_names_its_place(weight):
    with pytest.raises(InputError, match="position 79"):
        WeightedRegressor().fit(X, Y, np.r_[WEIGHTS[:-1], weight])


def test_a_negative_penalty_is_refused():
    with pytest.raises(InputError, match="alpha"):
        WeightedRegressor(-1).fit(X, Y)
