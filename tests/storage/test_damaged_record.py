"""An old study.json that was edited by hand is either upgraded, or named with what is wrong."""

import copy
import json
import shutil
from functools import reduce
from operator import getitem

import pytest

from fewlabels import InputError, Study
from tests.released.stored import FOLDER, SECOND

GONE = object()
EDITS = [GONE, None, "text", -1, 10**6, 0.5, True, [], {}, ["x"], float("nan")]


def paths_in(value, path=()):
    """Every field, with the first item standing for the others of a list or of told rows."""
    if isinstance(value, dict | list):
        keys = list(value) if isinstance(value, dict) else range(len(value))
        for key in keys[: 1 if keys and str(keys[0]).isdigit() and path != ("schema",) else None]:
            yield (*path, key)
            yield from paths_in(value[key], (*path, key))


def edited(record, path, value):
    record = copy.deepcopy(record)
    parent = reduce(getitem, path[:-1], record)
    if value is GONE:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return record


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SECOND / "studies" / "replicates", tmp_path / "s")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("old", [FOLDER / "studies" / "epsilon", SECOND / "studies" / "replicates"])
def test_no_edit_of_any_field_gives_a_traceback(old, tmp_path):
    folder = shutil.copytree(old, tmp_path / "s")
    record, named = json.loads((folder / "study.json").read_text()), 0
    for number, place in enumerate(paths_in(record)):
        # An upgrade is slow, so each field takes a few of the edits, in turn.
        for value in EDITS[number % 4 :: 4]:
            (folder / "study.json").write_text(json.dumps(edited(record, place, value)))
            for name in "study.db", "upgraded.txt":
                (folder / name).unlink(missing_ok=True)
            try:
                _ = Study.open(folder).pending
            except InputError as error:
                named += "study.json is damaged" in str(error)
    assert named > 150


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (("seed",), "7", r"Expected `int`, got `str` - at `\$.seed`"),
        (("method",), "best", r"'best' - at `\$.method`"),
        (("batches", 0, "rows", -1), 10**6, r"rows of the pool in `batches`"),
        (("batches", 0, "weights", 0), GONE, r"each row, in `batches\[0\].weights`"),
        (("batches", 0, "sheet"), "../other.csv", r"at `\$.batches\[0\].sheet`"),
        (("pool", "path"), GONE, r"missing required field `path` - at `\$.pool`"),
        (("sead",), 7, r"unknown field `sead`"),
        (("features",), "cubic", r"'cubic'"),
        (("format",), 3, r"has format 3.*Upgrade fewlabels"),
    ],
)
def test_the_message_names_the_field(folder, place, value, message):
    path = folder / "study.json"
    path.write_text(json.dumps(edited(json.loads(path.read_text()), place, value)))
    with pytest.raises(InputError, match=message):
        Study.open(folder)
