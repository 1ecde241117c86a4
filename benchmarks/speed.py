"""Time and peak memory beside other selectors, as ratios from one run. See docs/benchmarks.md."""

import argparse
import io
import multiprocessing
import os
import sys
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import psutil
from peers import SELECTORS

OURS = ["balanced", "bss"]
PEERS = ["LCMD", "k-means++", "BAIT", "CoreSet", "TypiClust"]
GRAM = "X.T @ X"
BY_CPU = "BENCHMARK_BY_CPU"

# A quick job is run again until this long has passed, and its median is reported.
REPEAT_SECONDS = 2.0


@dataclass
class Cost:
    """``memory`` is the process's peak, in MB. ``note`` says why a job has no time."""

    seconds: float = np.nan
    memory: float = np.nan
    before: float = np.nan
    note: str = ""


def measure(prepare, limit):
    """Time the job that ``prepare`` returns, in a process of its own, and watch its memory."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    (child := context.Process(target=timed, args=(prepare, theirs))).start()
    theirs.close()
    try:
        before, process = ours.recv(), psutil.Process(child.pid)
        deadline, room = time.monotonic() + limit, 0.6 * psutil.virtual_memory().available
        while not ours.poll(0.2):
            if time.monotonic() > deadline:
                return Cost(note=f"over {limit:g} s")
            if process.memory_info().rss > room:
                return Cost(note=f"over {room / 1e9:.0f} GB")
        return Cost(*ours.recv(), before)
    except EOFError:
        return Cost(note="failed")
    finally:
        child.kill()
        child.join()


def timed(prepare, pipe):
    job, times = prepare(), []
    pipe.send(psutil.Process().memory_info().rss / 1e6)
    while sum(times) < REPEAT_SECONDS:
        times.append(duration(job))
    pipe.send((float(np.median(times)), peak_memory()))


def duration(job):
    clock = time.process_time if os.environ.get(BY_CPU) else time.perf_counter
    start = clock()
    job()
    return clock() - start


def peak_memory():
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 1e6
    if sys.platform == "linux":  # Here getrusage would count the parent's peak too.
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def fill(pool):
    """Correlated columns with heavy tails and means far from 0, made in place."""
    width, random = pool.shape[1], np.random.default_rng([0, 1])
    mixing = np.eye(width) + np.random.default_rng(0).normal(size=(width, width)) / 2 / width**0.5
    for start in range(0, len(pool), 2000):
        rows = pool[start : start + 2000]
        tails = np.sqrt(5 / random.chisquare(5, size=(len(rows), 1)))
        rows[:] = random.normal(size=rows.shape) * tails @ mixing + np.arange(width)
    return pool


def in_memory(name, n_rows, width, budget):
    run, pool = SELECTORS[name](), fill(np.empty((n_rows, width)))
    run(pool[: 4 * width], 4)  # Imports and first calls are not timed.

    def job():
        rows = run(pool, budget)
        assert name in (GRAM, "eigh a draw") or len(set(rows)) == budget

    return job


def compare(shape, names, limit):
    print(f"\n{shape[0]:,} x {shape[1]}, budget {shape[2]:,}\n")
    print(
        f"| | seconds | ÷ {GRAM} | ÷ balanced | ÷ bss | MB beyond the pool |\n" + "| --- " * 6 + "|"
    )
    costs = {name: measure(partial(in_memory, name, *shape), limit) for name in [GRAM, *OURS]}
    for name in [*costs, *names]:
        cost = costs[name] = costs.get(name) or measure(partial(in_memory, name, *shape), limit)
        ratios = " | ".join(f"{cost.seconds / costs[n].seconds:,.1f}" for n in (GRAM, *OURS))
        cells = f"{cost.seconds:.3g} | {ratios} | {max(cost.memory - cost.before, 0):,.0f}"
        print(f"| {name} | {cost.note + ' | | | |' if cost.note else cells} |", flush=True)
    return costs


def headline(options):
    compare((1_000_000, 32, 500), options.peers or PEERS, options.limit)


def in_turns(pipe, rounds=15):
    jobs = [in_memory(name, 1_000_000, 32, 500) for name in [GRAM, *OURS]]
    pipe.send(np.array([list(map(duration, jobs)) for _ in range(rounds)]))


def passes(_options):
    """The jobs take turns in one process, so that a busy machine slows all of them alike."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    context.Process(target=in_turns, args=(theirs,)).start()
    theirs.close()
    times = ours.recv()
    print(f"\n| 1,000,000 x 32, budget 500 | seconds | ÷ {GRAM} |\n" + "| --- " * 3 + "|")
    for name, own in zip([GRAM, *OURS], times.T, strict=True):
        print(f"| {name} | {np.median(own):.3g} | {np.median(own / times[:, 0]):.2f} |")


def wide(options):
    compare((20_000, 256, 1024), ["eigh a draw", *(options.peers or [])], options.limit)


def growth(options):
    base = compare((100_000, 10, 100), options.peers or PEERS, options.limit)
    grown = {
        "rows": (1_000_000, 10, 100),
        "columns": (100_000, 100, 100),
        "budget": (100_000, 10, 1000),
    }
    costs = [compare(shape, options.peers or PEERS, options.limit) for shape in grown.values()]
    print(f"\n| time, with ten times the | {' | '.join(grown)} |\n" + "| --- " * 4 + "|")
    for name, cost in base.items():
        cells = (c[name].note or f"{c[name].seconds / cost.seconds:.1f}" for c in costs)
        print(f"| {name} | {' | '.join(cells)} |")


def long(options):
    small, large = (compare((n, 32, 500), [], options.limit) for n in (1_000_000, 10_000_000))
    for name in OURS:
        print(f"\n{name}: {large[name].seconds / small[name].seconds:.1f} times the time")
    compare((2_000_000, 20, 8000), [], options.limit)


def write_parquet(path, n_rows, step=500_000):
    import polars as pl
    import pyarrow.parquet as pq

    # Drawing every row afresh would take longer than all the timings together.
    rows = fill(np.empty((step, 20)))
    tables = (
        pl.DataFrame(
            rows[: n_rows - start] + np.random.default_rng(start).normal(size=20)
        ).to_arrow()
        for start in range(0, n_rows, step)
    )
    first = next(tables)
    with pq.ParquetWriter(path, first.schema, compression="zstd", use_dictionary=False) as file:
        for table in chain([first], tables):
            file.write_table(table, row_group_size=step // 3 + 1)


def on_file(name, path):
    import polars as pl

    import fewlabels
    from fewlabels._cli.main import main

    def command():
        log = io.StringIO()
        with tempfile.TemporaryDirectory() as study, redirect_stdout(log), redirect_stderr(log):
            options = ["--target", "y", "--budget", "500", "--study", study]
            assert main(["select", str(path), *options]) == 0

    with path.open("rb") as file:  # No job should pay for the disk because of its turn.
        while file.read(1 << 20):
            pass
    if name == "polars sum":
        return lambda: pl.scan_parquet(path).sum().collect(engine="streaming")
    if name == "fewlabels select":
        return command
    return lambda: fewlabels.select(fewlabels.scan(path), 500, method=name, random_state=0)


def parquet(options):
    print("\n| rows x 20 | | seconds | ÷ polars sum | peak MB |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for n_rows in options.file_rows:
            path = Path(options.keep or scratch) / f"pool-{n_rows}.parquet"
            if not path.exists():
                write_parquet(unfinished := path.with_suffix(".part"), n_rows)
                unfinished.rename(path)
            costs = {}
            for name in ["polars sum", *options.on_file]:
                cost = costs[name] = measure(partial(on_file, name, path), 10 * options.limit)
                ratio = cost.seconds / costs["polars sum"].seconds
                cells = cost.note or f"{cost.seconds:.3g} | {ratio:.1f} | {cost.memory:,.0f}"
                print(f"| {n_rows:,} | {name} | {cells} |", flush=True)


def main():
    parts = {part.__name__: part for part in (headline, passes, wide, growth, long, parquet)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--peers", nargs="+", choices=PEERS, help="all by default")
    parser.add_argument("--limit", type=float, default=60, help="seconds before a job is stopped")
    parser.add_argument("--file-rows", nargs="+", type=int, default=[5_000_000, 50_000_000])
    jobs = [*OURS, "fewlabels select"]
    parser.add_argument("--on-file", nargs="*", choices=jobs, default=jobs[::2])
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the Parquet files")
    parser.add_argument("--cpu", action="store_true", help="CPU time, with one BLAS thread")
    options = parser.parse_args()
    if options.cpu:  # The jobs' processes inherit these.
        os.environ |= dict.fromkeys([BY_CPU, "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
