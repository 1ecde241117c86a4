"""Wide pools, the time of a fit, and bases as they stand.

See docs/benchmarks.md.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from real_tables import MAX_ROWS
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

import fewlabels

WIDE = ["ames", "esol", "lipophilicity", "nir_soil"]
WIDE_BUDGET = 60


def as_typed(path):
    """A table with its words, categories and blanks, and its labels."""
    table = pd.read_csv(path, keep_default_na=False, na_values=[""])
    table = table.sample(MAX_ROWS, random_state=0) if len(table) > MAX_ROWS else table
    labels = table.pop(table.columns[-1]).to_numpy()
    return table, labels


def squared_error(model, pool, labels):
    return np.mean((model.predict(pool) - labels) ** 2)


def wide(data, name, seeds):
    pool, labels = as_typed(data / f"regression/{name}.csv.gz")
    models, runs = ("auto", "linear"), []
    for seed in range(seeds):
        for method in "balanced", "uniform":
            selection = fewlabels.select(pool, WIDE_BUDGET, method=method, random_state=seed)
            fits = [fewlabels.fit(selection, labels[selection.rows], model=m) for m in models]
            runs.append([squared_error(model, pool, labels) for model in fits])
    ours, theirs = gmean(np.reshape(runs, (seeds, 2, -1)))
    return {
        f"{model}: MSE ÷ {what}": ours[place] / other
        for place, model in enumerate(models)
        for what, other in (("uniform's", theirs[place]), ("variance", labels.var()))
    }


def seconds(data, count, seeds):
    """One fit of the default model, to rows of diamonds with its 23 features."""
    table = pd.read_csv(data / "regression/diamonds.csv.gz").sample(20_000, random_state=0)
    prices = table.pop("price").to_numpy(float)
    selection = fewlabels.select(table, int(count), method="uniform", random_state=0)
    times = {}
    for kind, labels in ("numbers", prices), ("two classes", prices > np.median(prices)):
        fewlabels.fit(fewlabels.select(table, 30, random_state=0), labels[:30])  # For the imports.
        runs = []
        for _ in range(min(seeds, 3)):
            start = time.process_time()
            fewlabels.fit(selection, labels[selection.rows])
            runs.append(time.process_time() - start)
        times[kind] = np.median(runs)
    return times


def rho(_data, overlap, seeds, *, d=11, epsilon=0.1, n_rows=20_000):
    """Unit functions whose inner products all equal ``overlap``, taken as they stand."""
    random = np.random.default_rng(0)
    basis = np.linalg.qr(np.c_[np.ones(n_rows), random.normal(size=(n_rows, d - 1))]).Q
    gram = np.eye(d) + float(overlap) * (1 - np.eye(d))
    pool = basis @ np.linalg.cholesky(gram).T * np.sqrt(n_rows)
    labels = pool.sum(axis=1) + random.normal(size=n_rows)
    best = basis @ (basis.T @ labels)
    select = partial(
        fewlabels.select,
        pool,
        epsilon=epsilon,
        method="bss",
        features=fewlabels.Basis(np.asarray, orthonormalize=False),
    )

    def run(seed):
        try:
            selection = select(random_state=seed)
        except fewlabels.InputError:
            return None
        gap = fewlabels.fit(selection, labels[selection.rows], model="linear").predict(pool) - best
        excess = np.sum(gap**2) / np.sum((labels - best) ** 2)
        return selection.draws, excess / epsilon, selection.diagnostics.norm_preserving

    accepted = run(0) is not None
    # To see what a refusal prevents, the check of the spectrum is lifted. The cap on draws stays.
    with patch("fewlabels._spectral_sampling.bss.barrier_window", return_value=(0, np.inf)):
        ended = [result for result in map(run, range(seeds)) if result]
    draws, excess, preserving = np.mean(ended, axis=0) if ended else [np.nan] * 3
    return {
        "least eigenvalue": np.linalg.eigvalsh(gram)[0],
        "largest": np.linalg.eigvalsh(gram)[-1],
        "accepted": accepted,
        "runs that end": len(ended) / seeds,
        "draws": draws,
        "excess ÷ ε": excess,
        "norm preserving": preserving,
    }


CASES = {
    wide: WIDE,
    rho: ["-0.03", "-0.025", "-0.02", "-0.01", "0", "0.01", "0.02", "0.03", "0.04"],
    seconds: ["120", "600", "5000"],
}


def main():
    parts = {part.__name__: part for part in CASES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of regression/")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--cases", nargs="+", help="tables, or values of rho, or counts of labels")
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()

    warnings.simplefilter("ignore", UserWarning)  # Random rows often miss a category.
    threadpool_limits(1)
    for part in map(parts.get, options.parts):
        results = []
        for case in options.cases or CASES[part]:
            results.append(row := part(options.data, case, options.seeds))
            if len(results) == 1:
                print(f"\n| {part.__name__} | {' | '.join(row)} |\n|" + " --- |" * (len(row) + 1))
            show(case, row.values())
        if part not in (rho, seconds):
            columns = pd.DataFrame(results).items()
            show(
                "mean, geometric for ratios",
                [(gmean if "÷" in n else np.mean)(c) for n, c in columns],
            )


def show(name, values):
    print(f"| {name} | {' | '.join(f'{value:.4g}' for value in values)} |", flush=True)


if __name__ == "__main__":
    main()
