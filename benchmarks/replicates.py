"""What repeats gain on a small noisy grid and on real measurements. See docs/benchmarks.md."""

import argparse
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import fewlabels

GRID = np.array(list(product(np.linspace(-1, 1, 6), repeat=2)))
SURFACES = {
    "plane": 2 * GRID[:, 0] - GRID[:, 1],
    "bowl": 2 * GRID[:, 0] - GRID[:, 1] + 2 * GRID[:, 0] ** 2 - GRID[:, 0] * GRID[:, 1],
}


def campaign(pool, readings, batches, goal, seed, **options):
    """``readings`` has each row's measurements in the order in which they will come."""
    rows, labels, times = np.empty(0, dtype=int), [], np.zeros(len(pool), dtype=int)
    select = partial(fewlabels.select, pool, goal=goal, random_state=seed, **options)
    for budget in batches:
        spent = np.flatnonzero(times >= readings.shape[1])
        selection = select(budget, labeled=rows, known_labels=labels, exclude=spent)
        known = list(labels)
        for row in selection.rows:
            # A row that is asked for more often than it was measured gives its last value again.
            labels.append(readings[row, min(times[row], readings.shape[1] - 1)])
            times[row] += 1
        rows = np.append(rows, selection.rows)
    model = fewlabels.fit(selection, labels[len(known) :], known_labels=known)
    return model.predict(pool), len(rows) - np.count_nonzero(times)


def compare(name, pool, draw, batches, goal, seeds):
    """Beyond the pool's size, the choices are to stop there, or to repeat all rows equally."""
    ways = {"no repeats": (batches, goal, {})}
    if sum(batches) > len(pool):
        even = {"replicates": True, "method": "uniform"}
        ways = {"each once": ([len(pool)], goal, {}), "even repeats": (batches, "predict", even)}
    ways["ours"], losses, repeats = (batches, goal, {"replicates": True}), [], []
    for seed in seeds:
        truth, readings = draw(np.random.default_rng(seed))
        for sizes, own, options in ways.values():
            predicted, count = campaign(pool, readings, sizes, own, seed, **options)
            regret = truth.max() - truth[predicted.argmax()]
            losses.append(regret if goal == "max" else np.mean((predicted - truth) ** 2))
        repeats.append(count)
    *others, ours = np.reshape(losses, (-1, len(ways))).T
    line = f"{name:16}{goal:8}{batches!s:14} repeats {np.mean(repeats):4.1f}  {ours.mean():.3g}"
    for way, own in zip(ways, others, strict=False):
        line += f"  {way} {own.mean():.3g} ± {np.std(ours - own) / len(ours) ** 0.5:.2g}"
    print(line, flush=True)


def on_the_grid(truth, random):
    return truth, truth[:, None] + random.normal(size=(len(truth), 100))


def in_any_order(readings, random):
    return readings.mean(axis=1), random.permuted(readings, axis=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder with experiments/crossed_barrel")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--goal", default="predict")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.seeds)
    warnings.simplefilter("ignore")
    if options.data:
        table = pd.read_csv(options.data / "experiments" / "crossed_barrel.csv.gz")
        designs = table.groupby(list(table.columns[:-1])).toughness.agg(list)
        draw = partial(in_any_order, np.array(designs.tolist()))
        pool = designs.index.to_frame(index=False)
        compare("crossed_barrel", pool, draw, [40, 40, 40], options.goal, seeds)
        return
    for (name, truth), batches in product(SURFACES.items(), [[15, 15], [24, 24, 24]]):
        compare(name, GRID, partial(on_the_grid, truth), batches, options.goal, seeds)


if __name__ == "__main__":
    main()
