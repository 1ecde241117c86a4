import json
import pickle

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import fewlabels
from fewlabels import InputError
from tests.helpers import lab_table


@pytest.fixture(scope="module")
def model():
    table, labels = lab_table()
    table.loc[::7, "temp"] = np.nan
    table.loc[3, "mass"] = 1e9
    selection = fewlabels.select(table, 40, random_state=0)
    with pytest.warns(UserWarning, match="typo"):
        return fewlabels.fit(selection, labels[selection.rows])


def test_a_model_comes_back_whole(model, tmp_path):
    table, _ = lab_table(seed=1)
    table.loc[0, "temp"], table.loc[1, "mass"] = np.nan, 1e9
    fewlabels.save(model, tmp_path / "any name")
    loaded = fewlabels.load(tmp_path / "any name")
    np.testing.assert_allclose(loaded.predict_interval(table), model.predict_interval(table))
    assert (loaded.rmse, loaded.coefficients, loaded.notes) == (
        model.rmse,
        model.coefficients,
        model.notes,
    )


@pytest.mark.parametrize("task", ["regression", "classification"])
@pytest.mark.parametrize("kind", ["auto", "linear", "gp", "trees", "online"])
def test_every_built_in_model_predicts_the_same_after_loading(kind, task, tmp_path):
    table, labels = lab_table()
    labels = (labels - labels.mean()) ** 2
    labels = labels if task == "regression" else np.digitize(labels, [30, 150])
    selection = fewlabels.select(table, 40, random_state=0)
    model = fewlabels.fit(selection, labels[selection], model=kind, task=task)
    fewlabels.save(model, tmp_path / "m.npz")
    loaded, new = fewlabels.load(tmp_path / "m.npz"), lab_table(30, seed=1)[0]
    assert (repr(loaded), loaded.members) == (repr(model), model.members)
    for method in "predict", "predict_interval" if task == "regression" else "predict_proba":
        np.testing.assert_array_equal(getattr(loaded, method)(new), getattr(model, method)(new))


def test_a_model_around_a_foreign_estimator_is_refused(tmp_path):
    table, labels = lab_table()
    selection = fewlabels.select(table, 20, random_state=0)
    with pytest.raises(InputError, match=r"A Ridge is not one of .* pickling"):
        fewlabels.save(fewlabels.fit(selection, labels[selection], model=Ridge()), tmp_path / "m")
    assert not list(tmp_path.iterdir())


def test_a_weighted_regressor_comes_back_whole(tmp_path):
    table, labels = lab_table()
    columns = table[["temp", "mass"]]
    regressor = fewlabels.WeightedRegressor(0.2).fit(columns, labels)
    fewlabels.save(regressor, tmp_path / "m.npz")
    loaded = fewlabels.load(tmp_path / "m.npz")
    assert loaded.get_params() == regressor.get_params()
    assert loaded.predict(columns).tolist() == regressor.predict(columns).tolist()


@pytest.mark.parametrize(
    ("foreign", "message"),
    [(Ridge(), r"its own library \(sklearn\)"), (fewlabels.WeightedRegressor(), "not fitted")],
)
def test_what_cannot_be_stored_is_refused(foreign, message, tmp_path):
    with pytest.raises(InputError, match=message):
        fewlabels.save(foreign, tmp_path / "m.npz")
    assert not list(tmp_path.iterdir())


def test_a_later_format_asks_for_an_upgrade(model, tmp_path):
    fewlabels.save(model, tmp_path / "m.npz")
    with np.load(tmp_path / "m.npz", allow_pickle=False) as stored:
        arrays = dict(stored)
    header = json.loads(arrays["header"].tobytes()) | {"format": 99}
    np.savez(
        tmp_path / "m.npz",
        **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)},
    )
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        fewlabels.load(tmp_path / "m.npz")


@pytest.mark.parametrize("kept", [0, 0.5, 0.99])
def test_a_file_cut_short_is_named(model, kept, tmp_path):
    path = tmp_path / "m.npz"
    fewlabels.save(model, path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=r"m\.npz is damaged"):
        fewlabels.load(path)


class Tripwire:
    """Makes an empty file when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("place", ["header", "another array", "whole file"])
def test_pickled_content_is_never_loaded(place, model, tmp_path):
    """A refusal alone proves nothing, since it may come after the pickle has run."""
    path, trace = tmp_path / "m.npz", tmp_path / "unpickled"
    pickled = np.array([Tripwire(trace)], dtype=object)
    if place == "whole file":
        path.write_bytes(pickle.dumps(pickled))
    else:
        fewlabels.save(model, path)
        with np.load(path) as stored:
            arrays = dict(stored)
        name = "header" if place == "header" else min(arrays.keys() - {"header"})
        np.savez(path, **arrays | {name: pickled})

    with pytest.raises(InputError, match="not a fewlabels model"):
        fewlabels.load(path)
    assert not trace.exists()

    # A reader that allows pickles does set the wire off.
    with path.open("rb") as file:
        content = np.load(file, allow_pickle=True)
        if place != "whole file":
            content.get(name)
    assert trace.exists()
