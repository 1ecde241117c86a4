"""Reproduce Tables 1 and 2 and Figures 1 and 2 of the paper cited in docs/sampling.md."""

import argparse
import sys
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from sklearn.datasets import fetch_california_housing
from sklearn.model_selection import train_test_split

import fewlabels

SPLITS = 5
SEEDS = 10
CURVE_EPSILONS = [2, 1, 0.6, 0.4, 0.25, 0.15, 0.1]

# By epsilon, the samples and the test RMSE as the paper prints them. None is the full fit.
PAPER = {
    "California": {
        None: ("16,512", 0.718),
        1: ("113 ± 2", 0.742),
        0.1: ("16,512", 0.718),
        0.01: ("16,512", 0.712),
    },
    "Gaussian": {
        None: ("24,000", 0.507),
        1: ("139 ± 2", 0.530),
        0.1: ("1,535 ± 24", 0.510),
        0.01: ("16,187 ± 2,616", 0.507),
    },
}


def california(folder):
    if folder is None:
        try:
            return fetch_california_housing(return_X_y=True)
        except OSError as error:
            sys.exit(f"California could not be downloaded ({error}). Give --data FOLDER.")
    path = next(folder.rglob("california.csv*"), None)
    if path is None:
        sys.exit(f"{folder} holds no california.csv or california.csv.gz, with the target last.")
    values = pl.read_csv(path, infer_schema_length=None).to_numpy()
    return values[:, :-1], values[:, -1]


def gaussian():
    random = np.random.default_rng(0)
    features = random.normal(size=(30_000, 10))
    return features, features @ random.uniform(size=10) + random.normal(0, 0.5, 30_000)


def rmse_on_test(split, selection):
    _, test, labels, truth = split
    model = fewlabels.fit(selection, labels[selection.rows], model="linear")
    return np.sqrt(np.mean((model.predict(test) - truth) ** 2))


def full_rmse(split):
    pool, test, labels, truth = split
    model = fewlabels.WeightedRegressor().fit(pool, labels)
    return np.sqrt(np.mean((model.predict(test) - truth) ** 2))


def runs(splits, epsilon, seeds):
    """Draws, distinct rows, and the RMSE of bss and of as many random rows, by split and seed."""
    results = np.empty((4, len(splits), seeds))
    for number, run in np.ndindex(len(splits), seeds):
        split, seed = splits[number], number * seeds + run
        chosen = fewlabels.select(split[0], epsilon=epsilon, method="bss", random_state=seed)
        count = min(chosen.draws, len(split[0]))
        random = fewlabels.select(split[0], count, method="uniform", random_state=seed)
        errors = rmse_on_test(split, chosen), rmse_on_test(split, random)
        results[:, number, run] = chosen.draws, len(chosen.rows), *errors
    return results


def print_table(name, splits, full, seeds):
    paper_full = PAPER[name][None][1]
    print(f"\n{name}: RMSE is the mean over {seeds} seeds, then the median over {SPLITS} splits.\n")
    print("| ε | Paper: samples | RMSE | ÷ full | Here: draws | distinct | RMSE | ÷ full |")
    print("| --- " * 8 + "|")
    for epsilon, (samples, rmse) in PAPER[name].items():
        ours = f"{len(splits[0][0]):,} | | {np.median(full):.3f} | 1.000"
        if epsilon:
            draws, distinct, errors, _ = runs(splits, epsilon, seeds)
            errors = errors.mean(axis=1)
            ours = (
                f"{draws.mean():,.0f} ± {draws.std():,.0f} | {distinct.mean():,.0f} | "
                f"{np.median(errors):.3f} | {np.median(errors / full):.3f}"
            )
        print(
            f"| {epsilon or 'full'} | {samples} | {rmse:.3f} | {rmse / paper_full:.3f} | {ours} |"
        )


def draw_figure(axes, name, splits, full, seeds):
    results = np.array([runs(splits, epsilon, seeds) for epsilon in CURVE_EPSILONS])
    draws = results[:, 0].mean(axis=(1, 2))
    for index, label in (2, "bss"), (3, "random rows"):
        ratios = (results[:, index] / full[:, None]).reshape(len(draws), -1)
        low, median, high = np.quantile(ratios, [0.25, 0.5, 0.75], axis=1)
        axes.plot(draws, median, marker="o", label=label)
        axes.fill_between(draws, low, high, alpha=0.2)
    samples, rmse = PAPER[name][1]
    axes.plot(
        int(samples.split()[0]), rmse / PAPER[name][None][1], "k*", ms=11, label="paper, ε = 1"
    )
    axes.set(title=name, xscale="log", xlabel="draws", ylabel="test RMSE ÷ full fit's")
    axes.legend(frameon=False, loc="upper right")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with california.csv[.gz]")
    parser.add_argument("--out", type=Path, default=Path("benchmarks/results/paper.png"))
    parser.add_argument("--seeds", type=int, default=SEEDS)
    options = parser.parse_args()

    tables = {"California": california(options.data), "Gaussian": gaussian()}
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, (name, table) in zip(figure.subplots(1, 2), tables.items(), strict=True):
        splits = [train_test_split(*table, test_size=0.2, random_state=s) for s in range(SPLITS)]
        full = np.array([full_rmse(split) for split in splits])
        print_table(name, splits, full, options.seeds)
        draw_figure(axes, name, splits, full, options.seeds)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.out, dpi=110)
    print(f"\nFigures (median and quartiles): {options.out}")


if __name__ == "__main__":
    main()
