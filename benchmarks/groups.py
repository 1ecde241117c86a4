"""Chosen groups against random ones, with the fits' error bars. See docs/benchmarks.md."""

import argparse
import warnings
from functools import partial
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
    """Two squared errors, of the predictions and of the mean, and how the error bars fare."""
    fitted = fewlabels.fit(selection, labels[selection.rows], model=model)
    others = np.delete(np.arange(len(pool)), selection.rows)
    squares, mean, stated = (fitted.predict(pool) - labels) ** 2, fitted.mean(), fitted.rmse
    lower, upper = fitted.predict_interval(pool)
    error = np.sqrt(squares[others].mean())
    return {
        "pool": squares.mean(),
        "unlabelled": error**2,
        "mean": (mean.value - labels.mean()) ** 2,
        "stated ÷ true": stated.value / error,
        "RMSE held": stated.lower <= error <= stated.upper,
        "predictions held": np.mean(((lower <= labels) & (labels <= upper))[others]),
        "mean held": mean.lower <= labels.mean() <= mean.upper,
    }


def selections(pool, groups, budget, seed, names):
    select = partial(fewlabels.select, pool, random_state=seed)
    yield "random", (random := select(budget, groups=groups, method="uniform"))
    for goal in ("predict", "mean"):
        if goal in names:
            yield goal, select(budget, groups=groups, goal=goal)
    if "ungrouped" in names:
        others = np.delete(np.arange(len(pool)), random.rows)
        yield "ungrouped", select(len(random), method="uniform", exclude=others)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", default=list(CASES))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--model", default="auto")
    parser.add_argument(
        "--beside-random",
        nargs="+",
        default=["predict", "mean", "ungrouped"],
        help="goals, and the random groups' rows fitted as if they were single",
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for case in options.cases:
        path = options.data / f"{CASES[case][0]}.csv.gz"
        table, runs = pd.read_csv(path, keep_default_na=False, na_values=[""]), {}
        for seed in range(options.seeds):
            pool, labels, groups = drawn(table, case, np.random.default_rng(seed))
            for name, each in selections(
                pool, groups, CASES[case][-1], seed, options.beside_random
            ):
                runs.setdefault(name, []).append(judged(pool, labels, each, options.model))
        frames = {name: pd.DataFrame(own, dtype=float) for name, own in runs.items()}
        summary = pd.DataFrame({name: own.mean() for name, own in frames.items()}).T
        summary.iloc[:, :3] /= summary.iloc[0, :3]
        summary["± pool"] = [(own.pool - frames["random"].pool).sem() for own in frames.values()]
        summary["± pool"] /= frames["random"].pool.mean()
        print(
            f"{case}, squared errors as shares of random groups'\n{summary.round(2).to_string()}",
            flush=True,
        )


if __name__ == "__main__":
    main()
