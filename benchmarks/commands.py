"""The CPU time of whole commands, start-up included, as ratios from one run. See docs/scale.md."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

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


def records(n_rows):
    """An ID, 17 columns of numbers, two of categories and one of dates, with their labels."""
    random = np.random.default_rng(0)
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


def study(folder, options):
    table, labels = records(200_000)
    table.write_csv(folder / "pool.csv")
    steps = {
        "select": "select pool.csv --target y --id id --budget 100 --study s",
        "fit": "fit s",
        "fit --model linear": "fit s --model linear",
        "predict": "predict s pool.csv --out p.csv --overwrite",
        "more": "more s --budget 50",
    }
    order = ["select", "fit --model linear", "fit", "predict", "more"]
    times = {(source, name): [] for source in [SOURCE, *options.against] for name in order}
    for _ in range(options.runs):
        for source, name in times:
            if name == "select":
                shutil.rmtree(folder / "s", ignore_errors=True)
            times[source, name].append(command(steps[name], folder, source))
            if name == "select":
                fill_in(folder / "s" / "batch-1.csv", labels)
    others = "".join(f" seconds in {source} | ratio |" for source in options.against)
    print(f"\n| 200,000 rows | seconds |{others}\n" + "| --- " * (1 + others.count("|") + 1) + "|")
    for name in order:
        ours, *theirs = (np.median(times[each, name]) for each in [SOURCE, *options.against])
        cells = "".join(f" {each:.2f} | {ours / each:.2f} |" for each in theirs)
        print(f"| `{name}` | {ours:.2f} |{cells}")


def start(folder, options):
    table, labels = records(2000)
    table.write_csv(folder / "pool.csv")
    table.head(30).write_csv(folder / "new.csv")
    command("select pool.csv --target y --id id --budget 100 --study s", folder)
    fill_in(folder / "s" / "batch-1.csv", labels)
    command("fit s", folder)
    jobs = {
        "import polars, numpy": ["-c", "import polars, numpy"],
        "predict": ["-m", "fewlabels", "predict", "s", "new.csv", "--out", "p.csv", "--overwrite"],
        "status": ["-m", "fewlabels", "status", "s"],
    }
    times = [[seconds(job, folder) for job in jobs.values()] for _ in range(3 * options.runs)]
    print("\n| | seconds | ÷ the imports |\n" + "| --- " * 3 + "|")
    for name, median in zip(jobs, medians := np.median(times, axis=0), strict=True):
        print(f"| `{name}` | {median:.2f} | {median / medians[0]:.1f} |")


def main():
    parts = {part.__name__: part for part in (wide, study, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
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
