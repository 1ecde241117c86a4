"""Chosen groups against random ones, with the fits' error bars. See docs/lab-work.md."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import fewlabels

# The file, the columns that make a group, those that only name it, its mean size, a budget.
CASES = {
    "parkinsons": ("regression/parkinsons", ["age", "sex"], [], 15, 8),
    "kc_house": ("regression/kc_house", ["zipcode"], ["zipcode"], 15, 8),
    "beijing_pm25": ("regression/beijing_pm25", ["year", "month", "day"], [], 8, 12),
    "suzuki": ("experiments/suzuki", ["ligand", "base"], [], 12, 10),
}


def drawn(table, case, random):
    """Four fifths of the groups, and some of their rows, so that seeds differ in their pools."""
    _, keys, names, size, _ = CASES[case]
    groups = table.groupby(keys, dropna=False).ngroup()
    kept = random.permutation(groups.max() + 1)[: min(int(0.8 * groups.max()), 200)]
    rows = table[groups.isin(kept)].sample(size * len(kept), random_state=random)
    pool, labels = rows.iloc[:, :-1].drop(columns=names), rows.iloc[:, -1].to_numpy(float)
    return pool, labels, groups[rows.index].to_numpy()


def judged(pool, labels, selection, model):
    fitted = fewlabels.fit(selection, labels[selection.rows], model=model)
    others = np.delete(np.arange(len(pool)), selection.rows)
    rest, truth = pool.iloc[others], labels[others]
    squares = (fitted.predict(pool) - labels) ** 2
    error, whole = np.sqrt(squares[others].mean()), np.sqrt(squares.mean())
    (lower, upper), stated = fitted.predict_interval(rest), fitted.rmse
    covered = np.mean((lower <= truth) & (truth <= upper))
    return error, whole, stated.value / error, stated.lower <= error <= stated.upper, covered


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", default=list(CASES))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--ignoring", action="store_true", help="also fit as if rows were single")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for case in options.cases:
        path = options.data / f"{CASES[case][0]}.csv.gz"
        table, runs = pd.read_csv(path, keep_default_na=False, na_values=[""]), {}
        for seed in range(options.first, options.first + options.seeds):
            pool, labels, groups = drawn(table, case, np.random.default_rng(seed))
            selections = {
                name: fewlabels.select(
                    pool, CASES[case][-1], groups=groups, method=method, random_state=seed
                )
                for name, method in {"random": "uniform", "chosen": "balanced"}.items()
            }
            if options.ignoring:
                rows = selections["random"].rows
                others = np.delete(np.arange(len(pool)), rows)
                single = fewlabels.select(pool, len(rows), method="uniform", exclude=others)
                selections["random, ignoring groups"] = single
            for name, selection in selections.items():
                runs.setdefault(name, []).append(judged(pool, labels, selection, options.model))
        for name, results in runs.items():
            errors, whole, stated, holds, covered = np.transpose(results)
            ratios = 2 * np.log(errors / np.transpose(runs["random"])[0])
            overall = 2 * np.log(whole / np.transpose(runs["random"])[1])
            print(
                f"{case:13}{name:24} RMSE {np.exp(np.log(errors).mean()):<9.4g} squared error ÷ "
                f"random {np.exp(ratios.mean()):.2f} ± {ratios.std() / len(ratios) ** 0.5:.2f}  "
                f"over the pool {np.exp(overall.mean()):.2f}  "
                f"stated ÷ true {np.median(stated):.2f}  its interval holds {holds.mean():.0%}  "
                f"predictions covered {covered.mean():.0%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
