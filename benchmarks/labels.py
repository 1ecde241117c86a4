"""Label efficiency beside other selectors. See docs/benchmarks.md."""

import argparse
import warnings
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from peers import SELECTORS
from real_tables import NAMES, Problem, print_table
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

import fewlabels

IN_BATCHES = "balanced in three batches"
OURS = ["balanced", IN_BATCHES, "bss", "leverage", "uniform"]
PEERS = ["LCMD", "k-means++", "BAIT", "MaxDet", "TypiClust", "CoreSet", "Kennard-Stone"]
LABELS_PER_DIMENSION = [2, 5, 20]
COLUMNS = ["table", "selector", "budget", "seed", "linear", "auto"]


def selection_by(selector, problem, budget, seed):
    if selector == IN_BATCHES:
        rows = np.empty(0, dtype=int)
        for part in np.array_split(range(budget), 3):
            selection = problem.select(
                seed, len(part), labeled=rows, known_labels=problem.labels[rows]
            )
            rows = np.append(rows, selection.rows)
        return selection
    if selector in OURS:
        return problem.select(seed, budget, method=selector)
    import torch

    # The peers' chance lies in the order of the rows, and in torch's generator.
    torch.manual_seed(seed)
    order = np.random.default_rng(seed).permutation(len(problem.pool))
    rows = np.unique(order[SELECTORS[selector]()(problem.pool[order], budget)])
    # These rows alone are open, so that is what uniform returns, with equal weights.
    return problem.select(seed, len(rows), method="uniform", exclude=np.setdiff1d(order, rows))


def run(problem, selector, per_dimension, seed, with_auto):
    """The linear fit's excess error times labels a dimension, and auto's relative MSE."""
    selection = selection_by(selector, problem, per_dimension * problem.rank, seed)
    linear, auto = per_dimension * problem.excess(selection), np.nan
    if with_auto:
        known = problem.labels[selection.labeled]
        model = fewlabels.fit(selection, problem.labels[selection.rows], known_labels=known)
        auto = np.sum((model.predict(problem.pool) - problem.labels) ** 2) / problem.least_error
    return linear, auto


def measure(options):
    """Add the missing runs to the file of results, so that a long benchmark can resume."""
    if not options.runs.exists():
        options.runs.write_text(",".join(COLUMNS) + "\n")
    done = set(pd.read_csv(options.runs)[COLUMNS[:4]].itertuples(index=False, name=None))
    for table in options.tables:
        problem = Problem(options.data / f"{table}.csv.gz")
        for key in product([table], options.selectors, LABELS_PER_DIMENSION, range(options.seeds)):
            if key not in done:
                errors = run(problem, *key[1:], with_auto=key[-1] < options.auto_seeds)
                with options.runs.open("a") as file:
                    print(*key, *errors, sep=",", file=file)


def summary(runs, fit, quantile):
    """A quantile over seeds for each table, then the geometric mean over tables."""
    by_table = runs.groupby(["selector", "budget", "table"], sort=False)[fit].quantile(quantile)
    return by_table.groupby(["selector", "budget"], sort=False).agg(gmean).unstack(sort=False)


def report(runs):
    for fit in ("linear", "auto"):
        both = {"median": summary(runs, fit, 0.5), "90th": summary(runs, fit, 0.9)}
        print_table(fit, pd.concat([t.add_prefix(f"{n}, ") for n, t in both.items()], axis=1))
        medians = runs.pivot_table(fit, ["budget", "table"], "selector", "median", sort=False)
        for budget in LABELS_PER_DIMENSION:
            print_table(f"{fit}, {budget}", medians.loc[budget])


def plot(runs, path):
    figure, panels = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    titles = "Linear fit: excess error, times labels a dimension", "auto: MSE ÷ full linear fit's"
    for panel, fit, title in zip(panels, ("linear", "auto"), titles, strict=True):
        for selector, medians in summary(runs, fit, 0.5).iterrows():
            style = {"color": "black", "lw": 3} if selector == "balanced" else {"lw": 1.2}
            panel.loglog(medians, "o-" if selector in OURS else "o--", label=selector, **style)
        panel.set(title=title, xlabel="labels a dimension")
        panel.set_xticks(LABELS_PER_DIMENSION, map(str, LABELS_PER_DIMENSION))
        panel.set_xticks([], minor=True)
        panel.yaxis.set_major_formatter("{x:g}")
        panel.yaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "2357" else "")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of NAME.csv.gz files, target last")
    parser.add_argument("runs", type=Path, help="a CSV file that gathers every run")
    parser.add_argument("--tables", nargs="+", default=NAMES)
    parser.add_argument("--selectors", nargs="+", choices=OURS + PEERS, default=OURS + PEERS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--auto-seeds", type=int, default=5, help="how many also get an auto fit")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()

    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # Rows chosen badly often miss a category.
        measure(options)
    runs = pd.read_csv(options.runs).query("table in @options.tables")
    runs = runs.sort_values("selector", key=lambda names: names.map((OURS + PEERS).index))
    report(runs.sort_values(["table", "budget"], kind="stable"))
    if options.plot:
        plot(runs.sort_values("budget", kind="stable"), options.plot)


if __name__ == "__main__":
    main()
