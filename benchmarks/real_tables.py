"""Label efficiency, error bars, batches and prices on real tables. See docs/benchmarks.md."""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

import fewlabels

NAMES = [
    *("abalone", "airfoil", "beijing_pm25", "bike_hourly", "california", "diamonds"),
    *("house_8l", "kc_house", "parkinsons", "power_plant", "wine_white"),
]
MAX_ROWS = 5000


def load(path):
    """A standardised pool, with text one-hot and blanks at the median, and its labels."""
    table = pd.read_csv(path, keep_default_na=False, na_values=[""])
    table = table.sample(MAX_ROWS, random_state=0) if len(table) > MAX_ROWS else table
    labels = table.pop(table.columns[-1]).to_numpy(float)
    columns = pd.get_dummies(table, dtype=float)
    columns = columns.fillna(columns.median()).loc[:, columns.nunique() > 1].to_numpy(float)
    return (columns - columns.mean(axis=0)) / columns.std(axis=0), labels


class Problem:
    """A table with its labels, and the linear fit on all of them."""

    def __init__(self, path):
        self.pool, self.labels = load(path)
        every_row = fewlabels.select(self.pool, len(self.pool))
        self.rank, self.full = every_row.diagnostics.rank, self.fit(every_row)
        self.best = self.full.predict(self.pool)
        self.least_error = np.sum((self.labels - self.best) ** 2)

    def select(self, seed, *budget, **options):
        return fewlabels.select(self.pool, *budget, random_state=seed, **options)

    def fit(self, selection):
        new, known = self.labels[selection.rows], self.labels[selection.labeled]
        return fewlabels.fit(selection, new, known_labels=known, model="linear")

    def excess(self, selection):
        """The squared distance from the full fit, as a share of that fit's squared error."""
        gap = self.fit(selection).predict(self.pool) - self.best
        return np.sum(gap**2) / self.least_error


def efficiency(problem, seeds):
    selections = (problem.select(seed, 5 * problem.rank) for seed in range(seeds))
    return {"score": 5 * np.median([problem.excess(selection) for selection in selections])}


def error_bars(problem, seeds):
    labels, runs = problem.labels, []
    for seed in range(seeds):
        model = problem.fit(problem.select(seed, 10 * problem.rank))
        lower, upper = model.predict_interval(problem.pool)
        truth = np.sqrt(np.mean((model.predict(problem.pool) - labels) ** 2))
        pairs = zip(model.coefficients, problem.full.coefficients, strict=True)
        runs.append(
            [
                np.mean((lower <= labels) & (labels <= upper)),
                np.mean([ours.lower <= full.value <= ours.upper for ours, full in pairs]),
                model.rmse.lower <= truth <= model.rmse.upper,
                model.rmse.value / truth,
            ]
        )
    predictions, coefficients, errors, ratios = np.transpose(runs)
    return {
        "90% predictions cover": predictions.mean(),
        "95% coefficients cover": coefficients.mean(),
        "90% RMSE interval covers": errors.mean(),
        "median estimate ÷ truth": np.median(ratios),
        "median relative miss": np.median(np.abs(ratios - 1)),
    }


def batches(problem, seeds):
    total, pool, runs = 10 * problem.rank, problem.pool, []
    given = total // 4
    for seed in range(seeds):
        centre = np.random.default_rng(seed).choice(pool)
        clump = np.argsort(np.linalg.norm(pool - centre, axis=1))[:given]
        one = problem.select(seed, total)
        pairs = [
            (in_batches(problem, seed, total, 4, uses_labels=True), one),
            (in_batches(problem, seed, total, 2, uses_labels=False), one),
            (
                problem.select(seed, total - given, labeled=clump),
                problem.select(seed, total - given),
            ),
        ]
        runs.append([problem.excess(ours) / problem.excess(other) for ours, other in pairs])
    names = "four with labels ÷ one", "two without ÷ one", "clump kept ÷ discarded"
    return dict(zip(names, gmean(runs), strict=True))


def in_batches(problem, seed, total, count, uses_labels):
    rows = np.empty(0, dtype=int)
    for batch in range(1, count + 1):
        known = problem.labels[rows] if uses_labels and len(rows) else None
        budget = total * batch // count - len(rows)
        selection = problem.select(seed, budget, labeled=rows, known_labels=known)
        rows = np.append(rows, selection.rows)
    return selection


def prices(problem, seeds):
    total, pool, runs = 10 * problem.rank, problem.pool, []
    for seed in range(seeds):
        random, selections = np.random.default_rng(seed), []
        along_a_column = pool[:, random.integers(pool.shape[1])] + 1e-6 * random.random(len(pool))
        for costs in (
            10 ** random.random(len(pool)),
            10 ** pd.Series(along_a_column).rank(pct=True).to_numpy(),
        ):
            aware = problem.select(seed, costs=costs, max_cost=total * costs.mean())
            selections += [aware, ignoring_prices(problem, seed, costs, total * costs.mean())]
        runs.append([problem.excess(selection) for selection in selections])
    typical = gmean(runs)
    names = "random prices", "prices by a column"
    return dict(zip(names, typical[::2] / typical[1::2], strict=True))


def ignoring_prices(problem, seed, prices, money):
    """The largest price-blind selection found that the money pays for."""
    budget = round(money / prices.mean())
    budget = round(1.05 * budget * money / prices[problem.select(seed, budget).rows].sum())
    while prices[(selection := problem.select(seed, budget)).rows].sum() > money:
        budget -= 1
    return selection


def measure(part, seeds, path):
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # Random rows often miss a category.
        return part(Problem(path), seeds)


def print_table(title, results):
    print(f"\n| {title} | {' | '.join(results)} |\n" + "| --- " * (results.shape[1] + 1) + "|")
    for name, row in results.iterrows():
        print(f"| {name} | {' | '.join(f'{value:.3f}' for value in row)} |", flush=True)


def main():
    parts = {part.__name__: part for part in (efficiency, error_bars, batches, prices)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of NAME.csv.gz files, target last")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--tables", nargs="+", default=NAMES)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--jobs", type=int, help="tables at a time; by default, one a core")
    options = parser.parse_args()

    paths = [options.data / f"{name}.csv.gz" for name in options.tables]
    for name in options.parts:
        with ProcessPoolExecutor(options.jobs) as workers:
            results = workers.map(partial(measure, parts[name], options.seeds), paths)
            results = pd.DataFrame(results, index=options.tables)
        if name == "error_bars":
            results.loc["mean"] = results.mean()
        else:
            results.loc["geometric mean"] = gmean(results)
        print_table(name, results)


if __name__ == "__main__":
    main()
