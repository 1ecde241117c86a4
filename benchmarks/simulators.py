"""Runs saved on standard test functions, beside a Latin hypercube with scikit-learn's process.

See docs/benchmarks.md.
"""

import argparse
import warnings
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from real_tables import print_table
from scipy.stats import gmean, qmc
from simulator_functions import FUNCTIONS
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern
from threadpoolctl import threadpool_limits

import fewlabels

STANDARD = ["ishigami", "borehole", "piston", "wing_weight", "otl_circuit"]
BUDGETS, THEIR_RUNS = (30, 60), (50, 100)
LEAST = {"branin": 0.397887, "hartmann": -3.32237, "borehole": 7.819676}


class Case:
    """A function, and 2,000 random settings that are none of the candidates."""

    def __init__(self, name):
        self.function, self.ranges = FUNCTIONS[name]
        self.units = np.random.default_rng(0).random((2000, len(self.ranges)))
        self.test = pd.DataFrame(self.settings(self.units), columns=list(self.ranges))
        self.truth = self.at(self.units)

    def settings(self, units):
        return qmc.scale(units, *np.transpose(list(self.ranges.values())))

    def at(self, units):
        return self.function(*self.settings(units).T)

    def error(self, predicted):
        return np.sqrt(np.mean((predicted - self.truth) ** 2))

    def models(self, seed, budgets, goal="predict", seen=None):
        """The defaults, from end to end."""

        def simulate(row):
            label = self.function(**row)
            (seen if seen is not None else []).append(label)
            return label

        with TemporaryDirectory() as folder:
            ranges = fewlabels.Ranges(self.ranges, seed=seed)
            study = fewlabels.Study.create(folder, ranges, "y", goal=goal, random_state=seed)
            yield from (study.run(simulate, budget) for budget in budgets)

    def hypercube(self, count, seed):
        return qmc.LatinHypercube(len(self.ranges), optimization="random-cd", seed=seed).random(
            count
        )

    def their_errors(self, count, seed):
        """With each of two kernels, both with a tuned length for every input."""
        units, lengths = self.hypercube(count, seed), ([0.5] * len(self.ranges), (1e-2, 1e3))
        for shape in RBF(*lengths), Matern(*lengths, nu=2.5):
            process = GaussianProcessRegressor(
                ConstantKernel(1, (1e-2, 1e6)) * shape,
                alpha=1e-8,
                normalize_y=True,
                n_restarts_optimizer=1,
                random_state=seed,
            )
            yield self.error(process.fit(units, self.at(units)).predict(self.units))


def errors(name, seeds):
    """The peer gets the kernel that did better, at each size."""
    case, ours = Case(name), []
    for seed in seeds:
        for model in case.models(seed, BUDGETS):
            lower, upper = model.predict_interval(case.test)
            error = case.error(model.predict(case.test))
            cover = np.mean((lower <= case.truth) & (case.truth <= upper))
            ours.append([error, cover, model.rmse.value / error])
    error, cover, said = np.reshape(ours, (len(seeds), -1, 3)).T
    error, unit = gmean(error, axis=1), case.truth.std() / 100
    theirs = [gmean([[*case.their_errors(n, seed)] for seed in seeds]).min() for n in THEIR_RUNS]
    found = {f"ours, {n}": own / unit for n, own in zip(BUDGETS, error, strict=True)}
    found |= {f"theirs, {n}": own / unit for n, own in zip(THEIR_RUNS, theirs, strict=True)}
    # Our curve is read between its two budgets, and never beyond them.
    for count, own in zip(THEIR_RUNS, theirs, strict=True):
        needed = np.exp(np.interp(-np.log(own), -np.log(error), np.log(BUDGETS), right=np.inf))
        found[f"runs ÷ {count}, at most"] = needed / count
    return found | {"cover": cover.mean(), "stated ÷ true RMSE": gmean(said, axis=None)}


def search(name, seeds):
    """How far above the true minimum the best of 60 runs is, and the best fixed candidate."""
    case, found = Case(name), []
    for seed in seeds:
        list(case.models(seed, [60], "min", seen := []))
        ranges = fewlabels.Ranges(case.ranges, seed=seed)
        fixed = case.function(*ranges.take(np.arange(len(ranges))).to_numpy().T)
        found.append([min(seen), fixed.min(), case.at(case.hypercube(60, seed)).min()])
    gaps = np.median(found, axis=0) - LEAST[name]
    return dict(zip(["ours", "best candidate", "Latin hypercube"], gaps, strict=True))


def means(name, seeds):
    """How far the candidates' mean is from that of a million unrounded points, and random ones'."""
    case, misses = Case(name), []
    truth = case.at(qmc.Sobol(len(case.ranges), seed=0).random_base2(20))
    for seed in seeds:
        ranges = fewlabels.Ranges(case.ranges, seed=seed)
        misses.append(case.function(*ranges.take(np.arange(len(ranges))).to_numpy().T).mean())
    ours = np.sqrt(np.mean((misses - truth.mean()) ** 2)) / truth.std()
    return {"miss, % of SD": 100 * ours, "random settings": 100 / len(ranges) ** 0.5}


def main():
    parts = {
        "errors": (errors, STANDARD),
        "search": (search, list(LEAST)),
        "means": (means, STANDARD),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--functions", nargs="+", choices=FUNCTIONS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=10)
    options = parser.parse_args()

    warnings.simplefilter("ignore")  # The peer's optimiser warns at its bounds.
    threadpool_limits(1)
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    for part in options.parts:
        measure, names = parts[part]
        results = {name: measure(name, seeds) for name in options.functions or names}
        print_table(part, pd.DataFrame(results).T)


if __name__ == "__main__":
    main()
