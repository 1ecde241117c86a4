"""What keeping a study's books costs as the study grows. See docs/benchmarks.md."""

import argparse
import csv
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

import fewlabels
from fewlabels._study import batches

POOL = np.random.default_rng(0).normal(size=(5000, 4)).round(4)


class Enough(BaseException):
    """Ends a run before its closing fit."""


def runs(folder, count):
    """The seconds from one run to the next, without those that chose its row."""
    study = fewlabels.Study.create(folder, POOL, "y", method="uniform", random_state=0)
    select, choosing, calls = batches.select_from, [0.0], []

    def timed(*arguments):
        start = time.perf_counter()
        selection = select(*arguments)
        choosing[0] += time.perf_counter() - start
        return selection

    def simulate(row):
        calls.append(time.perf_counter() - choosing[0])
        if len(calls) > count:
            raise Enough
        return sum(row.values())

    try:
        with patch.object(batches, "select_from", timed):
            study.run(simulate, count + 1, batch=1)
    except Enough:
        return np.diff(calls)


def filled_study(folder, n_sheets):
    study = fewlabels.Study.create(folder, POOL, "y", method="uniform", random_state=0)
    for number in range(1, n_sheets + 1):
        study.ask(2)
        with (path := folder / f"batch-{number}.csv").open(encoding="utf-8-sig") as file:
            lines = list(csv.DictReader(file))
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(lines[0]))
            writer.writeheader()
            writer.writerows(line | {"y": POOL[int(line["pool_row"]) - 1].sum()} for line in lines)
    return folder


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def status_times(folders, repeats=9):
    """The medians for the command and for Python, with the folders timed in turn."""
    command = [sys.executable, "-m", "fewlabels", "status"]
    ways = {
        "`fewlabels status`": lambda f: subprocess.run(
            [*command, f], capture_output=True, check=True
        ),
        "`Study.open(folder).status`": lambda f: fewlabels.Study.open(f).status,
    }
    return {
        name: np.median([[seconds(partial(way, f)) for f in folders] for _ in range(repeats)], 0)
        for name, way in ways.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--sheets", type=int, default=500)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with TemporaryDirectory() as scratch:
        gaps = runs(Path(scratch, "runs"), options.runs)
        times = {"One run of `run --batch 1`": [gaps[1:101].mean(), gaps[-100:].mean()]}
        folders = [filled_study(Path(scratch, str(n)), n) for n in (5, options.sheets)]
        times |= status_times(folders)
    print("| Milliseconds | Small study | Large study | Ratio |\n| --- | --- | --- | --- |")
    for name, (small, large) in times.items():
        print(f"| {name} | {1000 * small:.1f} | {1000 * large:.1f} | {large / small:.2f} |")
