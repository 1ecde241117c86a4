"""A stored model that cannot be used says why."""

import json
import re

import numpy as np
import pytest

import fewlabels
from fewlabels import InputError, StreamSampler
from fewlabels._storage.online import online_parts, restored_online
from tests.made_streams import model_for, stream

ARRAYS = ["used", "slots", "totals", "tally"]
ARRAYS += [f"sampler.{name}" for name in ("used", "places", "norms", "steering", "factor", "sums")]
ARRAYS += [f"window.{name}" for name in ("state", "members", "covariances", "means", "nonzero")]
ARRAYS += ["window.waiting", "window.importances"]
ARRAYS += [f"sampler.balance.{name}" for name in ("state", "factors", "fits", "vectors")]


def taught_sampler(loss):
    rows, labels = stream(loss, n_classes=3)
    sampler = StreamSampler(model_for(loss), 0.5, random_state=0)
    queries = sampler.ask(rows)
    sampler.tell(queries, labels[queries.rows])
    return sampler


def assert_named(field, header, arrays):
    with pytest.raises(ValueError, match=re.escape(field)) as caught:
        restored_online(header, arrays)
    # Only other errors are reported as damage to the file.
    assert not isinstance(caught.value, InputError)


@pytest.mark.parametrize("name", ARRAYS)
def test_an_array_that_is_missing_or_of_another_form_is_named(name):
    header, arrays = online_parts(taught_sampler("squared"))
    whole = arrays.pop(name)
    assert_named(name, header, arrays)
    for damaged in whole.sum(), whole.astype(str), whole[None]:
        assert_named(name, header, arrays | {name: np.asarray(damaged)})


@pytest.mark.parametrize(
    "name",
    [name for name in ARRAYS if re.search("used|places|steering|window.(st|mem)", name)],
)
@pytest.mark.parametrize("shift", [-9, 99])
def test_an_array_with_impossible_values_is_named(name, shift):
    header, arrays = online_parts(taught_sampler("squared"))
    assert_named(name, header, arrays | {name: arrays[name] + shift})


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("n_features", "four"),
        ("n_features", 10**12),
        ("passes", 0),
        ("names", ["a"]),
        ("classes", [2, 1, 0]),
        ("classes", [0, 0, 1]),
        ("classes", list(range(101))),
        ("spellings", []),
        ("sampler", {"seed": -1, "weighted": None}),
    ],
)
def test_an_edited_field_is_named(field, value):
    header, arrays = online_parts(taught_sampler("logistic"))
    assert_named(field, header | {field: value}, arrays)


@pytest.mark.parametrize(("setting", "value"), [("loss", "cubic"), ("l1", -1), ("decay", "half")])
def test_an_edited_setting_is_named(setting, value):
    header, arrays = online_parts(taught_sampler("squared"))
    assert_named(setting, header | {"settings": header["settings"] | {setting: value}}, arrays)


@pytest.mark.parametrize(
    ("mark", "offset", "byte"),
    [(b"PK\x01\x02", 10, 99), (b"'shape': (2, ", 10, ord("("))],
    ids=["the archive's method", "an array's header"],
)
def test_a_changed_byte_is_reported_as_damage(mark, offset, byte, tmp_path):
    model = fewlabels.OnlineRegressor().fit(*stream(n_columns=100))
    fewlabels.save(model, path := tmp_path / "model.npz")
    content = bytearray(path.read_bytes())
    content[content.index(mark) + offset] = byte
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        fewlabels.load(path)


def test_files_have_format_2_and_a_later_one_asks_for_an_upgrade(tmp_path):
    fewlabels.save(taught_sampler("squared"), path := tmp_path / "sampler.npz")
    with np.load(path) as stored:
        arrays = dict(stored)
    header = json.loads(arrays["header"].tobytes())
    later = np.frombuffer(json.dumps(header | {"format": 99}).encode(), np.uint8)
    np.savez(path, **arrays | {"header": later})

    assert header["format"] == 2
    with pytest.raises(InputError, match="Upgrade"):
        fewlabels.load(path)
