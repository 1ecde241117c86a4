"""Time the online learners beside Vowpal Wabbit, scikit-learn and river, in one run."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path

import numpy as np
import polars as pl
import vowpalwabbit
from sklearn.linear_model import SGDClassifier, SGDRegressor

from fewlabels import OnlineClassifier, OnlineRegressor
from fewlabels._cli.main import main as fewlabels

N_FEATURES = 40
N_WORDS = 100_000
RIVER_ROWS = 20_000
NAMES = [f"f{index}" for index in range(N_FEATURES)]

# The system counts a child's memory from before it starts a program, so the child reports its own.
PEAK_MEMORY = """
import re, sys
from fewlabels._cli.main import main
main()
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def timed(job):
    """CPU seconds of all threads and child processes, and seconds on the clock."""

    def now():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu = time.process_time() + children.ru_utime + children.ru_stime
        return np.array([cpu, time.perf_counter()])

    start = now()
    job()
    return now() - start


def race(title, ours, theirs, repeats, their_share=1.0):
    """Take turns after a run that warms both up, and print the medians."""
    times = np.array([(timed(ours), timed(theirs) / their_share) for _ in range(repeats + 1)])
    (our_cpu, our_clock), (their_cpu, their_clock) = np.median(times[1:], axis=0)
    print(
        f"| {title} | {our_cpu:.3f} | {their_cpu:.3f} | {their_cpu / our_cpu:.2f} "
        f"| {our_clock:.3f} | {their_clock:.3f} | {their_clock / our_clock:.2f} |",
        flush=True,
    )


def write_lines(path, columns, form, labels):
    frame = pl.DataFrame(columns, schema=NAMES)
    cells = [pl.format(form.replace("NAME", name), name) for name in NAMES]
    spaces = [pl.lit("|a"), *cells[:10], pl.lit("|b"), *cells[10:20], pl.lit("|c"), *cells[20:]]
    lines = frame.select(pl.concat_str(pl.Series(labels.round(5)), *spaces, separator=" "))
    lines.write_csv(path, include_header=False)


def write_numbers(path, rows, labels):
    write_lines(path, rows.round(5), "NAME:{}", labels)


def write_words(path, n_rows):
    """Words follow Zipf's law, and each has a weight of its own."""
    random = np.random.default_rng(1)
    words = random.zipf(1.2, size=(n_rows, N_FEATURES)) % N_WORDS
    scores = random.normal(size=N_WORDS)[words].sum(axis=1)
    write_lines(path, words, "w{}", np.where(scores > np.median(scores), 1, -1))


def quietly(*arguments):
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        assert fewlabels([*map(str, arguments)]) == 0


def run_python(*arguments):
    # An installed package has its bytecode, so the first run must be allowed to write it.
    command, env = [sys.executable, *map(str, arguments)], {"PYTHONDONTWRITEBYTECODE": ""}
    return subprocess.check_output(command, env=os.environ | env, stderr=subprocess.PIPE, text=True)


def text_races(folder, rows, targets, repeats):
    path, model = folder / "rows.vw", folder / "model"
    for kind, loss in ("numbers", "squared"), ("numbers", "logistic"), ("words", "logistic"):
        if kind == "words":
            write_words(path, len(rows))
        else:
            write_numbers(path, rows, targets[loss])
        for products in [], ["-q", "ab"]:
            ours = ["learn", path, "--loss", loss, *products, "--save", model, "--overwrite"]
            theirs = f"-d {path} --loss_function {loss} {' '.join(products)} -f {model}.vw --quiet"
            code = f"import vowpalwabbit as v; v.Workspace({theirs!r}).finish()"
            race(
                f"text of {kind}, {' '.join([loss, *products])}; Vowpal Wabbit",
                partial(quietly, *ours),
                lambda theirs=theirs: vowpalwabbit.Workspace(theirs).finish(),
                repeats,
            )
            race(
                "the same as whole processes, with start-up",
                partial(run_python, "-m", "fewlabels", *ours),
                partial(run_python, "-c", code),
                repeats,
            )


def array_races(rows, targets, repeats):
    amounts, classes = targets["squared"], targets["logistic"]
    same = {"penalty": None, "shuffle": False, "learning_rate": "invscaling", "power_t": 0.5}
    same["eta0"] = 0.01
    plain = {"rule": "plain", "learning_rate": 0.01}
    race(
        "arrays, plain, squared; scikit-learn",
        lambda: OnlineRegressor(**plain).partial_fit(rows, amounts),
        lambda: SGDRegressor(**same).partial_fit(rows, amounts),
        5 * repeats,
    )
    race(
        "arrays, plain, logistic; scikit-learn",
        lambda: OnlineClassifier(**plain).partial_fit(rows, classes, classes=[-1, 1]),
        lambda: SGDClassifier("log_loss", **same).partial_fit(rows, classes, classes=[-1, 1]),
        5 * repeats,
    )
    race(
        "arrays, each with its defaults, squared; scikit-learn",
        lambda: OnlineRegressor().partial_fit(rows, amounts),
        lambda: SGDRegressor().partial_fit(rows, amounts),
        repeats,
    )
    race(
        "arrays, each with its defaults, logistic; scikit-learn",
        lambda: OnlineClassifier().partial_fit(rows, classes, classes=[-1, 1]),
        lambda: SGDClassifier("log_loss").partial_fit(rows, classes, classes=[-1, 1]),
        repeats,
    )


def river_races(rows, amounts, repeats):
    from river import linear_model, optim

    dicts = [dict(zip(NAMES, row, strict=True)) for row in rows[:RIVER_ROWS].tolist()]

    def river(optimizer):
        model = linear_model.LinearRegression(optimizer)
        for row, label in zip(dicts, amounts.tolist(), strict=False):
            model.learn_one(row, label)

    for rule, optimizer in ("plain", optim.SGD), ("adaptive", optim.AdaGrad):
        race(
            f"arrays, {rule}, squared; river's {optimizer.__name__}",
            lambda rule=rule: OnlineRegressor(rule=rule).partial_fit(rows, amounts),
            lambda optimizer=optimizer: river(optimizer(0.01)),
            repeats,
            their_share=len(dicts) / len(rows),
        )


def memory(folder, rows, labels):
    print("\n| File | Rows | MB | Peak memory, MB | Seconds |\n| --- | --- | --- | --- | --- |")
    for count in len(rows) // 5, len(rows):
        text, table = folder / "rows.vw", folder / "rows.csv"
        write_numbers(text, rows[:count], labels[:count])
        frame = pl.DataFrame(rows[:count].round(5), schema=NAMES)
        frame.with_columns(y=labels[:count].round(5)).write_csv(table)
        for path, *options in [text], [table, "--target", "y"]:
            start = time.perf_counter()
            peak = int(run_python("-c", PEAK_MEMORY, "learn", path, *options).split()[-1])
            print(
                f"| {path.suffix} | {count:,} | {path.stat().st_size / 1e6:.0f} | {peak / 1e3:.0f} "
                f"| {time.perf_counter() - start:.1f} |"
            )


def main():
    parts = ["text", "arrays", "river", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()

    random = np.random.default_rng(0)
    rows = random.normal(size=(options.rows, N_FEATURES))
    amounts = rows @ random.normal(size=N_FEATURES) / 6 + random.normal(size=options.rows)
    targets = {"squared": amounts, "logistic": np.where(amounts > 0, 1, -1)}
    print("| Job; peer | CPU: ours | theirs | ratio | Clock: ours | theirs | ratio |")
    print("| --- " * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        if "text" in options.parts:
            text_races(Path(folder), rows, targets, options.repeats)
        if "arrays" in options.parts:
            array_races(rows, targets, options.repeats)
        if "river" in options.parts:
            river_races(rows, amounts, options.repeats)
        if "memory" in options.parts:
            memory(Path(folder), rows, amounts)


if __name__ == "__main__":
    main()
