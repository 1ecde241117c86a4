"""Pools to test on, and plain routes to the answers that tests expect."""

import csv
import errno
import json
import os
import shutil
import sqlite3
import tracemalloc
import warnings
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import msgspec
import numpy as np
import pandas as pd
import pytest

import fewlabels
from fewlabels._storage import store

METHODS = ["balanced", "bss", "leverage", "uniform"]

linear_fit = partial(fewlabels.fit, model="linear")


def skewed_pool(n_rows=600, n_columns=4, seed=0):
    """Correlated columns with heavy tails, so that leverage varies widely."""
    random = np.random.default_rng(seed)
    mixing = np.eye(n_columns) + 0.4 * random.normal(size=(n_columns, n_columns))
    return random.standard_t(3, size=(n_rows, n_columns)) @ mixing


def curved_labels(pool, seed=0):
    """Labels that no straight line fits, with noise that grows on extreme rows."""
    noise = np.random.default_rng(seed + 1000).normal(size=len(pool))
    return pool.sum(axis=1) + 2 * np.sin(pool[:, 1]) + (0.5 + 0.3 * np.abs(pool[:, 0])) * noise


def design(pool):
    return np.c_[np.ones(len(pool)), pool]


def orthonormal_basis(pool):
    return np.linalg.qr(design(pool)).Q * np.sqrt(len(pool))


def least_squares(columns, labels, weights=None):
    root = np.ones(len(labels)) if weights is None else np.sqrt(weights)
    return np.linalg.lstsq(columns * root[:, None], labels * root)[0]


def excess_error(pool, labels, rows, weights):
    """The squared distance from the fit on all labels, as a share of that fit's error."""
    columns = design(pool)
    best = columns @ least_squares(columns, labels)
    fitted = columns @ least_squares(columns[rows], labels[rows], weights)
    return np.sum((fitted - best) ** 2) / np.sum((labels - best) ** 2)


def all_labelled(selection):
    rows = np.r_[selection.labeled, selection.rows]
    return rows, np.r_[selection.labeled_weights, selection.weights]


def lab_table(n_rows=120, seed=0):
    """A scientist's table with every kind of column, and its labels."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "sample": [f"S{number:03}" for number in range(n_rows)],
            "temp": random.normal(20, 5, n_rows).round(2),
            "mass": random.normal(2500, 700, n_rows).round(1),
            "solvent": random.choice(["water", "éther", "None"], n_rows),
            "stirred": random.random(n_rows) < 0.4,
            "made": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(random.integers(300, size=n_rows), "D"),
        }
    )
    signal = 2 * table.temp + 0.01 * table.mass + 5 * (table.solvent == "water") + 3 * table.stirred
    return table, (signal + random.normal(size=n_rows)).round(2).to_numpy()


@contextmanager
def peak_memory():
    """Gives a function that tells the most bytes held at once so far."""
    tracemalloc.start()
    try:
        yield lambda: tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def read_rows(path, separator=","):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=separator))


def write_rows(path, rows, separator=",", encoding="utf-8"):
    with Path(path).open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=separator)
        writer.writeheader()
        writer.writerows(rows)


def labels_of(folder, target="y", **options):
    """By position, the label that a study would fit, a list of replicates or None for a failure."""
    study = fewlabels.Study.open(folder, **options)
    labels = study.worklist().state.labels.everything[target]
    given = {
        row: labels.as_given(row) for row in np.union1d(labels.measured, labels.failed).tolist()
    }
    return {row: own if len(own) > 1 else next(iter(own), None) for row, own in given.items()}


def positions_in(path, separator=","):
    return [int(row["pool_row"]) - 1 for row in read_rows(path, separator)]


def fill_in(path, labels, target="y", separator=",", typed=None):
    """Fill a sheet from the true labels. ``typed`` gives other cells by place in the sheet."""
    rows = read_rows(path, separator)
    for place, row in enumerate(rows):
        row[target] = (typed or {}).get(place, labels[int(row["pool_row"]) - 1])
    write_rows(path, rows, separator)
    return rows


def history(folder):
    """The lines of export --history."""
    with TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        fewlabels.Study(folder).export(path := Path(scratch, "history.jsonl"), history=True)
        return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


class Killed(BaseException):
    pass


@contextmanager
def failing_disk(how="full disk", after=0):
    """Let so many writes pass, be they the system's or statements of SQLite, and fail the rest.

    After a kill nothing reaches the disk, clean-ups included. It gives the count of the writes.
    """
    calls, real_write = count(), store._write
    full = sqlite3.OperationalError("database or disk is full")
    full.sqlite_errorcode = sqlite3.SQLITE_FULL

    def check(error):
        if next(calls) >= after and (how == "kill" or error):
            raise Killed if how == "kill" else error

    def fragile(real):
        def attempt(*arguments, **options):
            frees_room = real.__name__ in ("unlink", "rmdir")
            check(None if frees_room else OSError(errno.ENOSPC, "No space left on device"))
            return real(*arguments, **options)

        return attempt

    def statements(db):
        def execute(statement, *values):
            if not statement.startswith(("SELECT", "PRAGMA", "BEGIN")):
                check(full)
            return db.execute(statement, *values)

        return SimpleNamespace(
            execute=execute, executemany=lambda *a: check(full) or db.executemany(*a)
        )

    def write(db, *snapshots):
        written = real_write(statements(db), *snapshots)
        check(full)  # For the commit.
        return written

    with pytest.MonkeyPatch.context() as patch:
        for operation in "fsync", "replace", "rename", "mkdir", "unlink", "rmdir":
            patch.setattr(os, operation, fragile(getattr(os, operation)))
        patch.setattr(store, "_write", write)
        yield calls


def record_of(folder):
    return store.Store(Path(folder, "study.db")).read().record


def in_format_1(study, folder, told=None):
    """Store a study of one batch as the first release did, with the labels that were ``told``."""
    stored = study.worklist().state.stored
    Path(folder).mkdir()
    shutil.copy(study.folder / "batch-1.csv", folder)
    record = json.loads(msgspec.json.encode(stored.record))
    names = "pool roles schema method seed dialect xlsx features rows_as"
    record = {name: record[name] for name in names.split()}
    del record["pool"]["fingerprint"]["rough"]
    batch = {
        "sheet": "batch-1.csv",
        "rows": stored.asked.tolist(),
        "cost": None,
        "standalone": True,
    }
    batch |= {"weights": stored.asks["weight"].tolist(), "planned": len(stored.asked)}
    record |= {"format": 1, "task": None, "batches": [batch], "told": told or {}}
    Path(folder, "study.json").write_text(json.dumps(record))


def draw_pictures(folder, count, first=0):
    """Write pictures of stripes and of a disc in turn, and give their names and kinds."""
    from PIL import Image

    folder.mkdir(parents=True, exist_ok=True)
    (y, x), kinds = (
        np.indices((48, 64)),
        [("stripes", "disc")[(first + n) % 2] for n in range(count)],
    )
    for n, kind in enumerate(kinds):
        random = np.random.default_rng([first, n])
        size = random.uniform(12, 18)
        shape = x % size < size / 2 if kind == "stripes" else np.hypot(x - 32, y - 24) < size
        pixels = 200 * shape[..., None] + random.integers(20, size=(48, 64, 3))
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{n:02}.png")
    return [f"{n:02}.png" for n in range(count)], kinds
