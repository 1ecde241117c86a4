"""Describe signatures and summaries as the fixture has those that the last release's docs show."""

import inspect
import io
import json
import shutil
import sys
from contextlib import redirect_stdout
from functools import reduce
from typing import Literal, get_args, get_origin
from unittest.mock import patch

import polars as pl

import fewlabels
from fewlabels._cli.main import app, main
from tests.released.stored import FOLDER, NUMBERS, SECOND, TRUTH

# By name, commands whose last one prints a summary. They run among the files of write_files.
_LEARNT = "learn labelled.csv --target grade --ignore yield --save m.npz"
SUMMARIES = {
    "demo": ["demo --budget 30 --seed 1 --study shown"],
    "select": ["select pool.csv --target y --study s --cost price --max-cost 20"],
    "select by epsilon": [
        "select pool.csv --target y --study s --epsilon 1 --method bss --features taylor:tanh:1"
    ],
    "more": ["more studies/epsilon --epsilon 0.45"],
    "fit": ["fit studies/frame --model linear --wanted-rmse exact=1"],
    "predict": ["predict studies/codes pool.csv --out predicted.csv"],
    "replay": ["replay labelled.csv --target yield --ignore grade --budget 12 --seeds 5"],
    "replay classes": ["replay labelled.csv --target grade --ignore yield --budget 24 --seeds 5"],
    "learn": ["learn labelled.csv --target yield --save m.npz --predictions p.txt"],
    "learn classes": [_LEARNT],
    "learn at a rate": ["learn labelled.csv --target yield --label-rate 0.5"],
    "learn classes at a rate": [f"{_LEARNT} --label-rate 0.5"],
    "sift": [_LEARNT, "sift m.npz pool.csv --label-rate 0.3 --out sheet.csv"],
    "more groups": ["more studies/plates --budget 2 --check"],
    "fit a mean": ["fit studies/plates --model linear --wanted-margin 0.5"],
    "fit a search": ["fit studies/search --model linear"],
    "fit a search for a class": ["fit studies/page --model linear"],
    "fit a threshold": ["fit studies/threshold --model linear"],
    "fit a precision": ["fit studies/threshold --model linear --precision 0.6"],
    "fit too few for a threshold": ["fit studies/codes --model linear --class 2 --recall 0.9"],
    "fit replicates": ["fit studies/replicates --model linear"],
    "status": ["status studies/plates"],
    "update": ["update studies/codes changed.csv --changed corrected"],
    "export": ["export studies/page --out tasks.json"],
    "import": ["export studies/page --out rows.jsonl", "import studies/page rows.jsonl"],
    "run": ["run studies/ranges --budget 22 -- PYTHON -S simulate.py"],
    "label": ["label studies/page --port 0 --no-browser"],
}

_FAILS_ONCE = """import os
if not os.path.exists("tried"):
    os.mkdir("tried")
    raise SystemExit("It diverged.")
print(1.5)
"""


RECORDED = json.loads((SECOND / "interface.json").read_text("utf-8"))


def write_files(folder):
    pool = TRUTH["sample", *NUMBERS, "price"]
    pool.write_csv(folder / "pool.csv")
    pool.hstack(TRUTH["yield", "grade"]).write_csv(folder / "labelled.csv")
    TRUTH[NUMBERS].with_columns(pl.col("dose") + 1, batch=TRUTH["price"]).write_csv(
        folder / "changed.csv"
    )
    (folder / "simulate.py").write_text(_FAILS_ONCE)
    for release in FOLDER, SECOND:
        shutil.copytree(release / "studies", folder / "studies", dirs_exist_ok=True)


def printed(words):
    """The page returns as soon as it has printed its address, and fits nothing."""
    with (
        redirect_stdout(io.StringIO()) as output,
        patch("uvicorn.Server.run"),
        patch("fewlabels._web.refits.Refits._keep_up"),
        patch("fewlabels._cli.demo._SEEDS", 1),
    ):
        assert main([sys.executable if word == "PYTHON" else word for word in words.split()]) == 0
    return output.getvalue()


def summary_keys(commands):
    outputs = [printed(command.replace(" ", " --json ", 1)) for command in commands]
    return key_types(json.loads(outputs[-1]))


def options(command):
    """Each flag, short or long, with its default, its number of values and its choices."""

    def choices(hint):
        own = get_args(hint)
        return list(own) if get_origin(hint) is Literal else [c for h in own for c in choices(h)]

    return {
        name: {
            "default": "required" if each.required else repr(each.field_info.default),
            "values": 0 if each.hint in (bool, bool | None) else each.token_count()[0],
            "choices": choices(each.hint),
        }
        for each in app[command].assemble_argument_collection(
            default_parameter=app.default_parameter
        )
        if not each.children
        for name in each.names
        if name.startswith("-")
    }


def attributes(folder):
    """The public attributes of each kind of object that a call returns."""
    pool, labels, passed = TRUTH[NUMBERS], TRUTH["yield"].to_numpy(), TRUTH["passed"].to_numpy()
    everything = fewlabels.select(pool, len(pool), method="uniform")
    numbers, classes = (fewlabels.fit(everything, y, model="linear") for y in (labels, passed))
    study = fewlabels.Study.create(folder, TRUTH["sample", *NUMBERS], "y", id="sample")
    study.tell([0], labels[:1])
    changes = study.update(TRUTH["sample", *NUMBERS].with_columns(pl.col("dose") + 1))
    found = {
        "selection": everything,
        "diagnostics": everything.diagnostics,
        "model": numbers,
        "estimate": numbers.rmse,
        "labels needed": numbers.labels_needed(1.0),
        "coefficient": numbers.coefficients[0],
        "mean": numbers.mean(),
        "check": numbers.check(pool[:30].with_columns(pl.col("dose") + 1), labels[:30] - 3),
        "threshold": classes.threshold(True, recall=0.9),
        "study": study,
        "status": study.status,
        "counts": study.status.targets["y"],
        "changes": changes,
        "correction": changes.corrections[0],
        "ranges": fewlabels.Ranges({"x": (0, 1)}),
        "queries": fewlabels.StreamSampler(fewlabels.OnlineRegressor()).ask(pool),
    }
    return {kind: [n for n in dir(each) if n[0] != "_"] for kind, each in found.items()}


def parameters(name):
    """A public callable's parameters by the way they are passed, and their defaults as text."""
    found = inspect.signature(reduce(getattr, name.split("."), fewlabels)).parameters.values()
    found = [each for each in found if each.name != "self"]
    return {
        "positional": [each.name for each in found if each.kind <= each.POSITIONAL_OR_KEYWORD],
        "by name": {
            each.name: "required" if each.default is each.empty else repr(each.default)
            for each in found
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        },
    }


def key_types(value, path=""):
    """The JSON type at each path. The items of a list share a path."""
    if isinstance(value, dict):
        inner = [key_types(item, f"{path}.{key}") for key, item in value.items()]
    elif isinstance(value, list):
        inner = [key_types(item, f"{path}[]") for item in value if isinstance(item, dict)]
    else:
        inner = []
    kind = "number" if type(value) in (int, float) else type(value).__name__
    return reduce(dict.__or__, inner, {path: kind})
