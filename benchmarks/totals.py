"""Means and counts from 120 labels, beside ppi-python. See docs/benchmarks.md."""

import argparse
import warnings

import numpy as np
import pandas as pd
from campaigns import Split, name_of, read
from ppi_py import crossppi_mean_ci, crossppi_mean_pointestimate
from real_tables import print_table
from scipy.stats import gmean
from sklearn.ensemble import ExtraTreesRegressor
from threadpoolctl import threadpool_limits

import fewlabels

LABELS, FOLDS = 120, 5


def ours(pool, labels, seed, batches):
    rows = np.empty(0, dtype=int)
    for _ in range(batches):
        known = {"labeled": rows, "known_labels": labels[rows]}
        chosen = fewlabels.select(pool, LABELS // batches, goal="mean", random_state=seed, **known)
        rows = np.append(rows, chosen.rows)
    found = fewlabels.fit(chosen, labels[chosen], known_labels=known["known_labels"]).mean()
    found = found[True] if isinstance(found, dict) else found
    return found.value, found.lower, found.upper


def cross_ppi(matrix, labels):
    """Cross-prediction-powered inference with trees. The pool's first rows are random ones."""
    held_out, others = np.empty(LABELS), []
    for fold in np.array_split(np.arange(LABELS), FOLDS):
        rest = np.delete(np.arange(LABELS), fold)
        trees = ExtraTreesRegressor(40, random_state=0).fit(matrix[rest], labels[rest])
        held_out[fold] = trees.predict(matrix[fold])
        others.append(trees.predict(matrix[LABELS:]))
    given = labels[:LABELS], held_out, np.transpose(others)
    return np.ravel([crossppi_mean_pointestimate(*given), *crossppi_mean_ci(*given, alpha=0.1)])


def scores(ends, labels):
    """The squared error and the width, against those of a plain random sample, and the cover."""
    (value, lower, upper), truth = ends, labels.mean()
    plain = labels.var(ddof=1) * (1 / LABELS - 1 / len(labels))
    return (
        (value - truth) ** 2 / plain,
        (upper - lower) / 3.29 / plain**0.5,
        lower <= truth <= upper,
    )


def ledger(seed):
    """One entry in twenty is wrong, by a random share of its long-tailed amount."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"amount": random.lognormal(6, 1.2, 4500), "age": random.random(4500)})
    wrong = random.random(4500) < 0.05
    return table.assign(error=wrong * table.amount * random.beta(0.7, 1.2, 4500))


def measure(path, seeds, sides):
    table = ledger(0) if path == "ledger" else read(path)
    if has_classes := table.iloc[:, -1].dtype.kind not in "if":
        classes = table.pop(table.columns[-1])
        table["is_rare"] = classes == classes.value_counts().index[-1]
    runs = {side: [] for side in sides}
    for seed in range(seeds):
        split = Split(ledger(seed) if path == "ledger" else table, seed)
        labels = split.labels
        if "ours" in sides:
            ends = ours(split.pool, labels.astype(bool) if has_classes else labels, seed, 3)
            runs["ours"].append(scores(ends, labels))
        if "ppi" in sides:
            runs["ppi"].append(scores(cross_ppi(split.matrices[1][: len(labels)], labels), labels))
    return {
        f"{side} {measured}": (np.median if measured == "width" else np.mean)(values)
        for side, found in runs.items()
        for measured, values in zip(("error", "width", "cover"), np.transpose(found), strict=True)
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", help="CSV files with the target last, or: ledger")
    parser.add_argument("--sides", nargs="+", choices=["ours", "ppi"], default=["ours", "ppi"])
    parser.add_argument("--seeds", type=int, default=100)
    options = parser.parse_args()
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        each = (measure(path, options.seeds, options.sides) for path in options.files)
        results = pd.DataFrame(each, index=map(name_of, options.files))
    results.loc["all"] = [
        own.mean() if "cover" in name else gmean(own) for name, own in results.items()
    ]
    print_table("mean", results)


if __name__ == "__main__":
    main()
