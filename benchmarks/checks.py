"""How often a check's intervals hold the truth, on real tables. See docs/benchmarks.md."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from models import as_typed
from threadpoolctl import threadpool_limits

import fewlabels
from fewlabels._goals.check import CheckSample

TABLES = ["abalone", "airfoil", "california", "diamonds", "kc_house", "power_plant", "wine_white"]
LABELS, SIZES = 120, (30, 100)


def covered(data, name, checks):
    """One model is fitted, and many checks are drawn from the rows that it has not seen."""
    pool, labels = as_typed(data / f"regression/{name}.csv.gz")
    chosen = fewlabels.select(pool, LABELS, random_state=0)
    model = fewlabels.fit(chosen, labels[chosen.rows])
    lower, upper = model.predict_interval(pool)
    errors = np.delete(model.predict(pool) - labels, chosen.rows)
    inside = np.delete((lower <= labels) & (labels <= upper), chosen.rows)
    random, shares = np.random.default_rng(0), {}
    for size in SIZES:
        sample = CheckSample.of(np.arange(size))
        draws = [random.choice(len(errors), size, replace=False) for _ in range(checks)]
        for what, estimate, values, truth in (
            ("error", sample.root_mean_square, errors, np.sqrt(np.mean(errors**2))),
            ("bias", sample.mean, errors, errors.mean()),
            ("coverage", sample.share, inside, inside.mean()),
        ):
            found = (estimate(values[rows]) for rows in draws)
            shares[what, size] = np.mean([each.lower <= truth <= each.upper for each in found])
    return shares


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of regression/")
    parser.add_argument("--checks", type=int, default=1000)
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    threadpool_limits(1)
    shares = pd.DataFrame({name: covered(options.data, name, options.checks) for name in TABLES})
    print(shares.assign(mean=shares.mean(axis=1)).T.round(2).to_string())


if __name__ == "__main__":
    main()
