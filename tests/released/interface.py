"""Describe signatures and summaries, in the same way when they were recorded and now."""

import inspect
import re
from functools import reduce

import polars as pl

import fewlabels
from tests.released.stored import FOLDER, NUMBERS

TRUTH = pl.read_parquet(FOLDER / "truth.parquet")
COMMANDS = ["demo", "select", "more", "fit", "predict", "replay", "learn", "sift"]

# By name, commands whose last one prints a summary. They run among the files of write_tables.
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
}


def write_tables(folder):
    pool = TRUTH["sample", *NUMBERS, "price"]
    pool.write_csv(folder / "pool.csv")
    pool.hstack(TRUTH["yield", "grade"]).write_csv(folder / "labelled.csv")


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


def flags_in(help_text):
    """The help of sift also names a flag of learn, which is not its own."""
    return sorted(set(re.findall(r"(?<!learn )--[a-z][a-z0-9-]*", help_text)))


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
