"""A study.json that was edited by hand either works or names the field that is wrong."""

import copy
import json
import shutil
from contextlib import suppress
from functools import reduce
from operator import attrgetter, getitem

import pytest

from fewlabels import InputError, Study
from tests.helpers import lab_table
from tests.released.stored import FOLDER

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


@pytest.fixture(params=["newest", "released"])
def folder(request, tmp_path):
    if request.param == "released":
        return shutil.copytree(FOLDER / "studies" / "frame", tmp_path / "s")
    table, labels = lab_table(40)
    study = Study.create(tmp_path / "s", table[["sample", "temp", "solvent"]], "y", id="sample")
    rows = study.ask(8).rows
    study.tell(rows, labels[rows])
    return study.folder


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_no_edit_of_any_field_gives_a_traceback(folder, monkeypatch):
    monkeypatch.setattr("fewlabels._report.page.report_html", lambda *_: "")
    path = folder / "study.json"
    record, named = json.loads(path.read_text()), 0
    go_on = (lambda study: study.fit("linear")) if record["format"] > 1 else attrgetter("pending")
    for number, place in enumerate(paths_in(record)):
        accepted = []
        for value in EDITS:
            path.write_text(text := json.dumps(edited(record, place, value)))
            try:
                Study.open(folder)
            except InputError as error:
                message = str(error)
                named += "is damaged" in message
                assert "`" in message or "Upgrade" in message, message
            else:
                accepted.append(text)
        # Fitting is slow, so one edit that passed the checks stands for the others.
        if accepted:
            path.write_text(accepted[number % len(accepted)])
            with suppress(InputError):
                go_on(Study.open(folder))
    assert named > 500


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (("seed",), "7", r"Expected `int`, got `str`, in the field `seed`"),
        (("method",), "best", r"'best', in the field `method`"),
        (("batches", 0, "rows", -1), 10**6, r"rows of the pool, in the field `batches\[0\].rows`"),
        (("batches", 0, "weights", 0), GONE, r"each row, in the field `batches\[0\].weights`"),
        (("batches", 0, "sheet"), "../other.csv", r"in the field `batches\[0\].sheet`"),
        (("pool", "path"), GONE, r"missing required field `path`, in the field `pool`"),
        (("sead",), 7, r"unknown field `sead`"),
        (("features",), "cubic", r"in the field `features`"),
        (("format",), 3, r"has format 3.*Upgrade fewlabels"),
    ],
)
def test_the_message_names_the_field(folder, place, value, message):
    path = folder / "study.json"
    path.write_text(json.dumps(edited(json.loads(path.read_text()), place, value)))
    with pytest.raises(InputError, match=message):
        Study.open(folder)
