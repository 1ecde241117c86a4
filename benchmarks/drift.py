"""New rows after a change: alarms, and whether intervals and stated errors hold for them.

See docs/benchmarks.md.
"""

import argparse
import tempfile
import warnings

import numpy as np
import polars as pl

import fewlabels

CHANGES = [
    "none",
    "rise 40%",
    "rise 10%",
    "noise doubles",
    "age reverses",
    "one district",
    "larger",
]


def houses(random, count, labelled, change="none"):
    area = random.uniform(40, 200, count) + 80 * (change == "larger")
    age, district = random.uniform(0, 80, count), random.integers(0, 4, count)
    years = 80 - age if change == "age reverses" else age
    noise = random.lognormal(0, 0.2 if change == "noise doubles" else 0.1, count)
    factors = {"rise 40%": 1.4, "rise 10%": 1.1, "one district": 1 + 0.6 * (district == 0)}
    price = 3 * area * np.exp(district / 6 - years / 120) * noise * factors.get(change, 1)
    known = np.where(np.arange(count) < labelled, price, np.nan)
    columns = {"area": area, "age": age, "district": np.array([*"ABCD"])[district], "price": known}
    return pl.DataFrame(columns), price


def trial(change, seed, labelled):
    """A study has 100 labels, a week without any change, and then the week in question."""
    random = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder:
        study = fewlabels.Study.create(folder, houses(random, 100, 100)[0], "price")
        study.update(houses(random, labelled, labelled)[0], append=True)
        new, prices = houses(random, labelled + 500, labelled, change)
        study.update(new, append=True)
        model, new, prices = study.fit(), new[labelled:], prices[labelled:]
    lower, upper = model.predict_interval(new)
    error = np.sqrt(np.mean((model.predict(new) - prices) ** 2))
    return (
        study.last_fit.findings[0].summary["new_rows"]["contradicted"],
        np.mean((lower <= prices) & (prices <= upper)),
        model.rmse.lower <= error <= model.rmse.upper,
        model.rmse.value,
        error,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--changes", nargs="+", choices=CHANGES, default=CHANGES)
    parser.add_argument("--labels", type=int, default=30)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for change in options.changes:
        found = np.mean([trial(change, seed, options.labels) for seed in range(options.seeds)], 0)
        line = (
            "{:14} alarms {:4.0%}, coverage {:.1%}, RMSE held {:4.0%}, stated {:.1f}, true {:.1f}"
        )
        print(line.format(change, *found), flush=True)


if __name__ == "__main__":
    main()
