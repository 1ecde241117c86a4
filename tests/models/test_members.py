"""Each kind of model, against plain refits and against scikit-learn."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime, minimize
from scipy.stats import multivariate_normal
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.tree import ExtraTreeRegressor

import fewlabels
from fewlabels._labels.given import given_column
from fewlabels._labels.parser import parse_labels
from fewlabels._models import blend
from fewlabels._models.fitting import as_problem
from fewlabels._models.gaussian_process.additive import LabelledTerms, additive_processes
from fewlabels._models.joint import Conditioned
from fewlabels._models.logistic import newton
from fewlabels._models.ridge import inverse_root, ridge_at, ridge_path
from fewlabels._models.scikit_learn import forest
from tests.helpers import curved_labels, design, skewed_pool

POOL = skewed_pool(300, 3)
LABELS = curved_labels(POOL)
WEIGHTS = np.random.default_rng(0).uniform(0.3, 2, 300)


@pytest.mark.parametrize("n_columns", [4, 40], ids=["narrow", "wide"])
def test_ridge_and_its_held_out_labels_are_those_of_scikit_learns_refits(n_columns):
    columns, labels, weights = skewed_pool(20, n_columns), LABELS[:20], WEIGHTS[:20]

    def refit(rows):
        return Ridge(0.7).fit(columns[rows], labels[rows], weights[rows])

    whole = refit(slice(None))
    held_out = [refit(np.arange(20) != row).predict(columns)[row] for row in range(20)]
    path = ridge_path(columns, labels, weights, np.array([0.7]))
    for parts in path, ridge_at(columns, labels, weights, 0.7):
        assert np.concatenate(parts, axis=None) == pytest.approx(
            np.r_[whole.intercept_, whole.coef_, held_out]
        )


def test_nystroms_map_keeps_inner_products_among_repeated_rows():
    rows = np.tile(skewed_pool(5, 9), (2, 1))
    coordinates = rows @ rows.T @ inverse_root(rows @ rows.T)
    assert coordinates.shape == (10, 5)
    assert coordinates @ coordinates.T == pytest.approx(rows @ rows.T)


def test_the_logistic_fit_is_scikit_learns_and_its_held_out_odds_are_near_refits():
    columns, outcome = design(POOL[:60]), LABELS[:60] > 0

    def refit(rows):
        model = LogisticRegression(C=1 / 0.5, fit_intercept=False, solver="newton-cholesky")
        return model.fit(columns[rows], outcome[rows]).coef_[0]

    slopes, held_out = newton(columns, outcome * 1.0, np.full(4, 0.5), np.zeros(4))
    assert slopes == pytest.approx(refit(slice(None)), abs=2e-3)
    refits = np.array([columns[row] @ refit(np.arange(60) != row) for row in range(60)])
    assert np.abs(held_out - refits).sum() < 0.1 * np.abs(columns @ slopes - refits).sum()


def test_the_forest_predicts_and_holds_out_as_its_own_scikit_learn_trees_do(monkeypatch):
    problem = problem_of(POOL, LABELS, 40)
    labelled, pool = problem.inputs.points.astype(np.float32), problem.sample.points
    level, spread = problem.targets.mean(), problem.targets.std()
    predicted, unseen, grow = [], [], ExtraTreeRegressor.fit

    def watched(tree, rows, *others, **options):
        grow(tree, rows, *others, **options)
        predicted.append(tree.predict(pool))
        seen = np.isin(labelled[:, 0], rows[:, 0])
        unseen.append(np.where(seen, np.nan, tree.predict(labelled)))
        return tree

    monkeypatch.setattr(ExtraTreeRegressor, "fit", watched)
    found = forest(problem)
    expected = level + spread * np.mean(predicted, axis=0)
    assert found.member.predict(problem.sample)[:, 0] == pytest.approx(expected)
    assert found.held_out[:, 0] == pytest.approx(level + spread * np.nanmean(unseen, axis=0))


def problem_of(pool, labels, budget):
    selection = fewlabels.select(pool, budget, random_state=0)
    given = parse_labels([given_column(selection.rows, labels[selection], "labels", "row")], None)
    return as_problem(selection._design.excerpt, given, selection.weights)


@pytest.fixture(scope="module")
def likelihood():
    table = pd.DataFrame(POOL[:, :2]).assign(side=np.where(POOL[:, 2] > 0, "left", "right"))
    problem = problem_of(table, LABELS, 40)
    labels, further = problem.targets[:, 0], skewed_pool(40, 2) / 3
    found = LabelledTerms(problem).likelihood(np.arange(40), labels / labels.std())
    return replace(found, family=further @ further.T)


def covariance(likelihood, settings):
    state, terms = likelihood.state(settings), likelihood.terms
    prior, family = state.covariance, state.family
    smooth = prior.curves * Matern(np.sqrt(3) / prior.inverse_lengths, nu=1.5)(terms.places)
    additive = terms.values @ np.diag(prior.variances) @ terms.values.T
    noise = np.diag(prior.noise * likelihood.noises)
    return 1 + additive + smooth + family * likelihood.family + noise


def test_the_process_objective_is_a_normal_density_and_its_gradient_matches(likelihood):
    def expected(settings):
        density = multivariate_normal(cov=covariance(likelihood, settings))
        return settings @ settings / 2 - density.logpdf(likelihood.labels) - 20 * np.log(2 * np.pi)

    settings = np.random.default_rng(0).normal(size=15) / 2
    value, gradient = likelihood.objective(settings)
    assert value == pytest.approx(expected(settings), abs=1e-3)
    assert gradient == pytest.approx(approx_fprime(settings, expected, 1e-6), abs=1e-3)


def test_the_optimism_follows_what_tuning_without_each_label_shows(likelihood):
    def best(own, start):
        return minimize(own.objective, start, jac=True, method="L-BFGS-B").x

    def errors(settings):
        inverse = np.linalg.inv(covariance(likelihood, settings))
        return inverse @ likelihood.labels / inverse.diagonal()

    retuned, settings = [], best(likelihood, np.zeros(15))
    for row, kept in enumerate(~np.eye(40, dtype=bool)):
        parts = {name: getattr(likelihood, name)[kept] for name in ("labels", "noises")}
        parts |= {"terms": likelihood.terms.take(kept), "family": likelihood.family[kept][:, kept]}
        retuned.append(errors(best(replace(likelihood, **parts), settings))[row])
    gains = retuned - errors(settings)
    # One step misses the few labels that move the tuning far, and a charge makes up for those.
    squares = np.sum(errors(settings) ** 2)
    found = np.sum((errors(settings) + likelihood.optimism(settings)) ** 2) - squares
    assert found == pytest.approx(np.sum(np.square(retuned)) - squares, rel=0.5)
    assert np.corrcoef(likelihood.optimism(settings), gains)[0, 1] > 0.8


def test_the_posterior_is_that_of_conditioning_a_normal():
    problem = problem_of(POOL, LABELS, 25)
    prior = additive_processes(problem)[0].covariance
    old, new = problem.inputs.points, problem.sample.points[:6]
    terms = prior.terms(np.vstack([new, old]))
    precision = np.linalg.inv(prior.between(terms, terms) + prior.noise * np.eye(31))
    expected, posterior = np.linalg.inv(precision[:6, :6]), Conditioned(prior, old)
    joint, every = posterior.joint(prior.terms(new)), slice(None)
    assert joint.covariance(every, every) + np.diag(joint.noises) == pytest.approx(
        expected, abs=1e-7
    )
    assert joint.variances + joint.noises == pytest.approx(expected.diagonal())
    draws = joint.sample(np.arange(6), 100_000, np.random.default_rng(0))
    assert np.cov(draws) == pytest.approx(joint.covariance(every, every), abs=0.02 * expected.max())

    joint.condition(np.array([4]))
    joint.condition(np.array([5]))
    assert (joint.variances + joint.noises)[:4] == pytest.approx(
        np.linalg.inv(precision[:4, :4]).diagonal()
    )


def test_ridge_holds_out_all_the_copies_of_a_row_together():
    copies = np.array([0, 0, 0, 1, 1, *range(2, 17)])
    columns, labels, weights = POOL[copies], LABELS[:20], WEIGHTS[:20]
    refits = [
        Ridge(0.7).fit(columns[kept], labels[kept], weights[kept])
        for kept in copies != copies[:, None]
    ]
    expected = [refit.predict(columns)[row] for row, refit in enumerate(refits)]
    assert ridge_at(columns, labels, weights, 0.7, copies)[2][:, 0] == pytest.approx(expected)
    path = ridge_path(columns, labels, weights, np.array([0.7]), copies)
    assert path[2][:, 0] == pytest.approx(expected)


def test_the_process_does_as_well_as_scikit_learns_tuned_one():
    random = np.random.default_rng(0)
    pool = random.uniform(-2, 2, (400, 3))
    signal = np.sin(2 * pool[:, 0]) * pool[:, 1]
    selection = fewlabels.select(pool, 70, random_state=0)
    labels = signal[selection] + 0.1 * random.normal(size=70)
    kernel = ConstantKernel() * Matern([1, 1, 1], (0.1, 1e9), nu=1.5)
    theirs = GaussianProcessRegressor(kernel, alpha=0.01).fit(pool[selection], labels)
    ours = fewlabels.fit(selection, labels, model="gp")
    assert np.std(ours.predict(pool) - signal) < 1.2 * np.std(theirs.predict(pool) - signal)


def test_independent_errors_are_mixed_inversely_to_their_variances():
    errors = np.linalg.qr(skewed_pool(50, 4)).Q * [1, 2, 2, 10]
    # The last would get under a twentieth, and is dropped.
    assert blend._mixture(errors, evening=0.0) == pytest.approx([4 / 6, 1 / 6, 1 / 6, 0])


@pytest.mark.parametrize("groups", [None, np.arange(24) // 3, np.arange(24) // 8])
def test_ridge_holds_several_outputs_out_as_refitting_does(groups):
    random = np.random.default_rng(0)
    design, labels = random.normal(size=(24, 4)), random.normal(size=(24, 3))
    units = np.arange(24) if groups is None else groups
    expected = cross_val_predict(Ridge(0.7), design, labels, groups=units, cv=LeaveOneGroupOut())
    assert ridge_at(design, labels, np.ones(24), 0.7, groups=groups)[2] == pytest.approx(expected)
