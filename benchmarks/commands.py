"""The CPU time of every command and public function, beside the time to read its table.

The worst ratio comes first. See docs/benchmarks.md.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

import fewlabels

SOURCE = Path(fewlabels.__file__).parents[1]


def seconds(arguments, folder, source=SOURCE):
    """One run of Python, with one BLAS thread. The time is that of all its threads."""
    limits = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": str(source)}
    before = os.times()
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=os.environ | limits, capture_output=True
    )
    assert not done.returncode, done.stderr.decode()
    return sum(os.times()[2:4]) - sum(before[2:4])


def command(line, folder, source=SOURCE):
    return seconds(["-m", "fewlabels", *line.split()], folder, source)


def spectra(n_columns, n_rows=200):
    """Six overlapping peaks of varying height, with noise, under their wavelengths."""
    random, axis = np.random.default_rng(0), np.linspace(0, 1, n_columns)
    peaks = np.exp(-(((axis - random.random((6, 1))) / 0.15) ** 2))
    values = random.random((n_rows, 6)) @ peaks + random.normal(0, 0.01, (n_rows, n_columns))
    return pl.DataFrame(values.round(5), [f"nm{400 + column}" for column in range(n_columns)])


def records(n_rows, seed=0):
    """An ID, 17 columns of numbers, two of categories and one of dates, with their labels."""
    random = np.random.default_rng(seed)
    numbers = random.normal(size=(n_rows, 17)) * np.geomspace(1, 1000, 17)
    site = random.integers(6, size=n_rows)
    table = pl.DataFrame(numbers.round(4)).with_columns(
        id=pl.format("S{}", pl.int_range(n_rows)),
        site=pl.Series(np.array(["north", "south", "east", "west", "coast", "hills"])[site]),
        grade=pl.Series(random.choice(["A", "B", "C"], n_rows)),
        day=np.datetime64("2024-01-01") + random.integers(700, size=n_rows),
    )
    signal = numbers[:, 0] + np.sin(numbers[:, 1]) + numbers[:, 2] ** 2 / 8 + site / 3
    return table, (signal + random.normal(0, 0.3, n_rows)).round(3)


def fill_in(sheet, labels):
    cells = pl.read_csv(sheet, infer_schema=False)
    cells.with_columns(y=labels[cells["pool_row"].cast(int).to_numpy() - 1]).write_csv(sheet)


def wide(folder, options):
    print("\n| `select`, 200 rows | seconds | ÷ 10 columns |\n" + "| --- " * 3 + "|")
    times = {width: [] for width in (10, 100, 1000, 10_000)}
    for width in times:
        spectra(width).write_csv(folder / f"{width}.csv")
    for run in range(options.runs):
        for width, own in times.items():
            line = f"select {width}.csv --target y --budget 40 --study {width}-{run}"
            own.append(command(line, folder))
    for width, own in times.items():
        ratio = np.median(own) / np.median(times[10])
        print(f"| {width:,} columns | {np.median(own):.2f} | {ratio:.1f} |")


def report(title, times, readings):
    """``times`` has, for each job, the runs of each size. Those of another version come after."""
    sizes = [*readings]
    ratios = {
        job: [np.median(own[n]) / np.median(readings[n]) for n in sizes]
        for job, own in times.items()
    }
    print(f"\n| {title} | " + " | ".join(f"{n:,} rows: seconds | ÷ reading" for n in sizes) + " |")
    print("| --- " * (1 + 2 * len(sizes)) + "|")
    for job in sorted(times, key=lambda job: -ratios[job][-1]):
        cells = (
            f"{np.median(times[job][n]):.2g} | {r:.1f}"
            for n, r in zip(sizes, ratios[job], strict=True)
        )
        print(f"| {job} | {' | '.join(cells)} |", flush=True)


def until_served(folder, source):
    """The labelling page, up to its first answer."""
    code = """
import sys, urllib.request, os, threading, webbrowser
from fewlabels._cli.main import main
def visit(address):
    urllib.request.urlopen(address.replace("/?", "/api/study?")).read()
    os.kill(os.getpid(), 2)
webbrowser.open = lambda address: threading.Thread(target=visit, args=[address]).start()
main(["label", "s", "--port", "0"])
"""
    return seconds(["-c", code], folder, source)


def whole_loop(folder, labels, source):
    """Yield each command's name and time, in the order of a study."""
    shutil.rmtree(folder / "s", ignore_errors=True)

    def timed(line, name=None):
        return f"`{name or line.split()[0]}`", command(line, folder, source)

    yield timed("select pool.csv --target y --id id --budget 100 --study s")
    fill_in(folder / "s" / "batch-1.csv", labels)
    yield timed("fit s --model linear", "fit --model linear")
    yield timed("fit s --model auto")
    yield timed("predict s pool.csv --out p.csv --overwrite")
    yield timed("more s --budget 50")
    yield timed("status s")
    yield timed("export s --out rows.jsonl --overwrite")
    lines = (
        (folder / "rows.jsonl")
        .read_text()
        .replace('"y":null', '"y":1')
        .replace('"y": null', '"y": 1')
    )
    (folder / "rows.jsonl").write_text(lines)
    yield timed("import s rows.jsonl")
    yield "`label`", until_served(folder, source)
    yield timed("update s longer.csv")
    yield timed("run s --budget 160 -- echo 1", "run, 10 times")
    yield timed("replay labelled.csv --target y --id id --budget 100 --seeds 5 --model linear")
    yield timed("learn labelled.csv --target y --id id --save online.npz --overwrite")
    yield timed("sift online.npz pool.csv --label-rate 0.01 --out asked.csv --overwrite")


def commands(folder, options):
    times, readings = {}, {}
    for size in options.rows:
        table, labels = records(size + 10, options.seed)
        table.write_csv(folder / "longer.csv")
        table[:size].write_csv(folder / "pool.csv")
        table.with_columns(y=labels)[:size].write_csv(folder / "labelled.csv")
        reading = ["-c", "import polars, numpy; polars.read_csv('pool.csv')"]
        for _ in range(options.runs):
            readings.setdefault(size, []).extend(seconds(reading, folder) for _ in range(3))
            for source in SOURCE, *options.against:
                for name, took in whole_loop(folder, labels, source):
                    name += "" if source == SOURCE else f" in {source}"
                    times.setdefault(name, {}).setdefault(size, []).append(took)
    report("Command", times, readings)


def calls(folder, table, labels):
    """Yield each function's name and time. Each uses what those before it gave."""
    last = [None]

    def timed(name, job):
        start = time.process_time()
        last[0] = job()
        return f"`{name}`", time.process_time() - start

    table = table.drop("id")
    numbers, classes = table[:, :17].to_numpy(), np.where(labels > 1, "high", "low")
    for family in "Polynomial", "Kernel", "Taylor":
        own = getattr(fewlabels, family)(*[2] * (family == "Polynomial"))
        yield timed(
            f"select, {family}", lambda own=own: fewlabels.select(numbers[:, :6], 100, features=own)
        )
    yield timed("select, bss", lambda: fewlabels.select(table, 100, method="bss"))
    yield timed("select, scan", lambda: fewlabels.select(fewlabels.scan(folder / "pool.csv"), 100))
    yield timed("select", lambda: fewlabels.select(table, 100, random_state=0))
    chosen = last[0]
    for kind, known in ("classes", classes), ("numbers", labels):
        hand = {"labeled": chosen.rows, "known_labels": known[chosen.rows]}
        for goal in ("predict", "mean", "max") if kind == "numbers" else ["predict"]:
            job = partial(fewlabels.select, table, 50, goal=goal, **hand)
            yield timed(f"select again, {kind}, {goal}", job)
        yield timed(f"fit, {kind}", partial(fewlabels.fit, chosen, known[chosen.rows]))
        model = last[0]
        questions = {"predict": {"table": table}, "mean": {}, "importance": {}}
        if kind == "numbers":
            questions |= {"predict_interval": {"table": table}, "best": {"n": 5}}
            questions |= {"share": {"above": 1}, "effect": {"column": "column_0"}}
            questions |= {"compare": {"first": "column_0", "second": "column_1"}}
        else:
            questions |= {"threshold": {"recall": 0.9}, "predict_proba": {"table": table}}
        for name, given in questions.items():
            yield timed(f"Model.{name}, {kind}", partial(getattr(model, name), **given))
    yield timed("save", partial(fewlabels.save, model, folder / "model.npz"))
    yield timed("load", partial(fewlabels.load, folder / "model.npz"))
    some = numbers[chosen.rows]
    for name in "AutoRegressor", "AutoClassifier", "TwoLayerRegressor", "WeightedRegressor":
        known = (classes if "Class" in name else labels)[chosen.rows]
        own = getattr(fewlabels, name)()
        yield timed(
            f"{name}, fit and predict",
            lambda own=own, known=known: own.fit(some, known).predict(numbers),
        )
    yield timed("OnlineClassifier.fit", partial(fewlabels.OnlineClassifier().fit, numbers, classes))
    yield timed("OnlineRegressor.fit", partial(fewlabels.OnlineRegressor().fit, numbers, labels))
    yield timed("StreamSampler.ask", partial(fewlabels.StreamSampler(last[0], 0.01).ask, numbers))
    ranges = partial(fewlabels.Ranges, dict.fromkeys("abcdef", (0, 1)), candidates=len(table))
    yield timed("select, Ranges", lambda: fewlabels.select(ranges(), 100))


def functions(folder, options):
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    times, readings = {}, {}
    for size in options.rows:
        table, labels = records(size, options.seed)
        table.write_csv(folder / "pool.csv")
        for _ in range(options.runs):
            start = time.process_time()
            pl.read_csv(folder / "pool.csv")
            readings.setdefault(size, []).append(time.process_time() - start)
            for name, took in calls(folder, table, labels):
                times.setdefault(name, {}).setdefault(size, []).append(took)
    report("Function", times, readings)


def main():
    parts = {part.__name__: part for part in (commands, functions, wide)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rows", nargs="+", type=int, default=[2000, 200_000])
    parser.add_argument("--seed", type=int, default=0, help="of the tables")
    parser.add_argument("--runs", type=int, default=3, help="how many make a median")
    parser.add_argument(
        "--against", nargs="*", type=Path, default=[], help="the src folder of another version"
    )
    options = parser.parse_args()
    options.against = [source.resolve() for source in options.against]
    for source in SOURCE, *options.against:  # As pip does when it installs.
        subprocess.run([sys.executable, "-m", "compileall", "-q", source], check=True)
    for name in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), options)


if __name__ == "__main__":
    main()
