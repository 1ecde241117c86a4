"""Programs that follow the last release's docs."""

import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

import fewlabels
from tests.released.interface import RECORDED, attributes, parameters
from tests.released.stored import FOLDER, NUMBERS, TRUTH

POOL, EXACT = TRUTH[NUMBERS], TRUTH["exact"].to_numpy()
X, GRADES = POOL.to_numpy(), np.array(TRUTH["grade"].to_list())
EUROPEAN = {"separator": ";", "decimal": ",", "dates": "dmy", "encoding": "cp1252", "header_row": 2}


def test_every_released_name_is_exported():
    names = set(RECORDED["names"])
    assert names <= set(fewlabels.__all__) & set(dir(fewlabels))
    assert all(callable(getattr(fewlabels, name)) for name in names)
    assert issubclass(fewlabels.InputError, ValueError)
    assert fewlabels.__version__[0].isdigit()


@pytest.mark.parametrize("name", RECORDED["signatures"])
def test_a_released_call_still_means_what_it_did(name):
    then, now = RECORDED["signatures"][name], parameters(name)

    assert now["positional"][: len(then["positional"])] == then["positional"]
    for parameter, default in then["by name"].items():
        assert parameter in now["by name"]
        assert default in ("required", now["by name"][parameter]), parameter
    required = {parameter for parameter, default in now["by name"].items() if default == "required"}
    assert required <= then["by name"].keys()


def test_what_calls_return_has_every_released_attribute(tmp_path):
    found = attributes(tmp_path)
    for kind, names in RECORDED["attributes"].items():
        assert set(names) <= set(found[kind]), kind


def test_a_selection_has_its_released_attributes():
    selection = fewlabels.select(POOL, 12, random_state=5)
    assert isinstance(selection, fewlabels.Selection)
    assert list(selection) == selection.rows.tolist() == sorted(set(selection.rows))
    assert len(selection) == len(selection.weights) == len(X[selection]) == 12
    assert selection.weights.sum() == pytest.approx(1, abs=0.25)  # Shares, and not row counts.
    assert len(selection.labeled) == len(selection.labeled_weights) == 0
    assert (selection.draws, selection.seed, selection.notes) == (12, 5, ())
    assert list(selection.columns) == NUMBERS
    assert all(isinstance(treatment, str) for treatment in selection.columns.values())
    assert len(selection.sampler()) == 12
    drawn = list(selection.sampler(length=30, random_state=1))
    assert len(drawn) == 30
    assert set(drawn) <= set(selection)


def test_a_generator_gives_a_seed_that_repeats_the_selection():
    first = fewlabels.select(X, 8, random_state=np.random.default_rng(0))
    assert list(fewlabels.select(X, 8, random_state=first.seed)) == list(first)


def test_the_diagnostics_have_their_released_meanings():
    selection = fewlabels.select(X, epsilon=1, method="bss", random_state=0)
    found = selection.diagnostics
    basis = np.linalg.qr(np.c_[np.ones(len(X)), X]).Q * np.sqrt(len(X))
    chosen, weights = basis[selection.rows], selection.weights
    assert (found.rank, found.directions, found.regularized) == (4, 4, False)
    assert_allclose(found.K, (basis**2).sum(axis=1).max())
    assert_allclose(found.spectrum, np.linalg.eigvalsh(chosen.T * weights @ chosen))
    assert_allclose(found.pool_size_needed, found.K * 9.25 * np.log(80), rtol=0.01)
    assert_allclose([found.rho, found.bound], [0, 1], atol=1e-9)
    assert found.noise_gain > 0
    assert {found.norm_preserving, found.noise_controlling} <= {True, False}
    assert (found.degree, found.remainder) == (None, None)


@pytest.mark.parametrize("method", ["balanced", "bss", "leverage", "uniform"])
def test_every_argument_of_select_and_fit_works_together(method):
    known, prices = [9, 3, 40, 7, 21], TRUTH["price"].to_numpy()
    selection = fewlabels.select(
        pool=POOL,
        method=method,
        features=fewlabels.Linear(orthonormalize=True),
        labeled=known,
        known_labels=EXACT[known],
        exclude=range(60, 120),
        costs=prices,
        max_cost=20,
        task="regression",
        executor=None,
        random_state=0,
    )
    assert selection.labeled.tolist() == known
    assert set(selection) <= set(range(60)) - set(known)
    assert 0 < prices[selection].sum() <= 20

    labels = [None, *EXACT[selection.rows[1:]]]
    model = fewlabels.fit(selection, labels, known_labels=EXACT[known], model="linear", task=None)
    assert isinstance(model, fewlabels.Model)
    assert model.n_labels == len(selection) + 4
    assert_allclose(model.predict(POOL[NUMBERS[::-1]]), EXACT)
    assert_allclose([term.value for term in model.coefficients], [5, 2, -3, 1])
    assert [term.column for term in model.coefficients[1:]] == NUMBERS


@pytest.mark.parametrize(
    ("text", "family", "settings"),
    [
        ("linear", "Linear", {}),
        ("polynomial", "Polynomial", {"degree": 2}),
        ("polynomial:3", "Polynomial", {"degree": 3, "orthonormalize": True}),
        ("kernel", "Kernel", {}),
        ("kernel:4:length=2", "Kernel", {"size": 4, "length_scale": 2.0}),
        ("taylor:tanh:3", "Taylor", {"activation": "tanh", "degree": 3}),
        ("taylor:quadratic:no-bias", "Taylor", {"activation": "quadratic", "bias": False}),
        ("taylor:swish", "Taylor", {}),
        ("taylor:sigmoid", "Taylor", {"activation": "sigmoid"}),
        ("taylor:relu", "Taylor", {"activation": "relu"}),
    ],
)
def test_a_family_is_the_same_by_its_text_and_by_its_class(text, family, settings):
    features = getattr(fewlabels, family)(**settings)
    assert {name: getattr(features, name) for name in settings} == settings
    by_text, by_class = (
        fewlabels.select(X[:, :2], 30, features=each, method="leverage", random_state=0)
        for each in (text, features)
    )
    assert_allclose(by_text.diagnostics.spectrum, by_class.diagnostics.spectrum)
    assert (by_text.diagnostics.rank > 3) == (family != "Linear")
    if family == "Taylor" and "degree" in settings:
        assert by_text.diagnostics.degree == settings["degree"]


@pytest.mark.parametrize("kind", ["auto", "gp", "trees", "network", "online", LinearRegression()])
def test_every_released_model_can_be_named(kind):
    selection = fewlabels.select(POOL, 24, random_state=0)
    model = fewlabels.fit(selection, EXACT[selection], model=kind)
    assert np.std(model.predict(POOL) - EXACT) < 0.7 * EXACT.std()
    assert sum(model.members.values()) == pytest.approx(1)
    assert all(name in model.description for name in model.members)
    assert (model.task, hasattr(model, "classes_")) == ("regression", False)


def test_the_task_of_select_carries_over_to_fit():
    codes = TRUTH["code"].to_numpy()
    selection = fewlabels.select(POOL, 24, task="classification", random_state=0)
    model = fewlabels.fit(selection, codes[selection], model="linear")
    assert (model.task, model.classes_.tolist()) == ("classification", [2, 10, 30])
    assert not hasattr(model, "rmse")
    with pytest.raises(fewlabels.InputError):
        model.predict_interval(POOL)


def test_progress_goes_to_the_released_logger(caplog, tmp_path):
    with caplog.at_level(logging.INFO, logger="fewlabels"):
        fewlabels.Study.create(tmp_path, X, "y").ask(6)
    assert any(record.name.partition(".")[0] == "fewlabels" for record in caplog.records)


def test_a_scan_takes_every_released_option():
    scanned = fewlabels.scan(
        FOLDER / "studies" / "european.csv",
        ignore=["sample", "exact"],
        text="solvent",
        progress=False,
        **EUROPEAN,
    )
    assert len(scanned) == len(TRUTH)
    assert scanned.columns == ["sample", *NUMBERS, "mass", "solvent", "made", "exact"]
    assert scanned.take(rows=[7])["sample"].to_list() == ["007"]
    assert list(fewlabels.select(scanned, 20, random_state=0).columns) == scanned.columns[1:-1]
    assert len(fewlabels.scan(FOLDER / "studies" / "priced.xlsx", sheet="runs")) == len(TRUTH)


def test_a_study_takes_every_released_option(tmp_path):
    study = fewlabels.Study.create(
        folder=tmp_path / "study",
        pool=FOLDER / "studies" / "european.csv",
        target=["exact", "other"],
        id="sample",
        ignore=["mass", "made"],
        text="solvent",
        cost=None,
        method="leverage",
        features="linear",
        task="regression",
        xlsx=True,
        executor=None,
        random_state=0,
        **EUROPEAN,
    )
    assert (study.folder, study.targets) == (tmp_path / "study", ("exact", "other"))
    rows = study.ask(budget=16).rows
    assert (study.folder / "batch-1.xlsx").is_file()
    study.tell(rows=rows[:8], labels=np.c_[EXACT, -EXACT][rows[:8]])
    assert fewlabels.Study(study.folder, decimal=",").pending.tolist() == rows[8:].tolist()

    study = fewlabels.Study.open(folder=study.folder, decimal=",", features=None, executor=None)
    study.tell(rows[8:], {"exact": EXACT[rows[8:]], "other": -EXACT[rows[8:]]})
    models = study.fit(model=fewlabels.WeightedRegressor(), task="regression")
    assert_allclose(models["other"].predict(TRUTH), -EXACT)
    assert_allclose(fewlabels.load(path=study.folder / "model.npz")["exact"].predict(TRUTH), EXACT)


def test_a_network_has_its_released_attributes():
    regressor = fewlabels.TwoLayerRegressor(width=6, solver="sgd", alpha=0.01, steps=20)
    network = regressor.fit(X, EXACT, sample_weight=np.ones(len(X))).network_
    assert (network.weights.shape, network.biases.shape) == ((3, 6), (6,))
    assert (set(network.signs), network.alpha) == ({-1, 1}, 0.01)


def test_the_online_learners_take_their_released_arguments():
    classifier = fewlabels.OnlineClassifier()
    classifier.partial_fit(X[:1], GRADES[:1], sample_weight=[2], classes=np.unique(GRADES))
    assert classifier.classes_.tolist() == sorted(set(GRADES))

    sampler = fewlabels.StreamSampler(online_model=classifier, label_rate=0.5, weighted=False)
    queries = sampler.ask(X=X)
    sampler.tell(queries=queries, labels=[None, *GRADES[queries.rows[1:]]])
    assert sampler.model is classifier
    assert (sampler.n_rows, sampler.n_queries) == (len(X), len(queries))
    assert sampler.n_labels == len(queries) - 1
    assert_allclose(queries.weights, 1 / queries.probabilities)
