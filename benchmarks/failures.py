"""Labels wasted where failures have a pattern, and the cost where they have none.

See docs/benchmarks.md.
"""

import argparse
from unittest.mock import patch

import numpy as np

import fewlabels

ROWS, BATCH, BATCHES, FAILING = 3000, 25, 4, 0.3

# The 30% of the rows with the highest score fail.
SHAPES = {
    "one column": lambda x, _: x[:, 0],
    "both ends": lambda x, _: abs(x[:, 0] - 0.5),
    "band": lambda x, _: -abs(x[:, 0] - 0.5),
    "corner": lambda x, _: x[:, :2].min(axis=1),
    "slant": lambda x, _: x[:, :3].sum(axis=1),
    "ball": lambda x, _: -((x[:, :2] - 0.45) ** 2).sum(axis=1),
    "one column, 10% elsewhere": lambda x, random: x[:, 0] + (random.random(len(x)) < 0.1),
    "random": lambda x, random: random.random(len(x)),
}


def campaign(shape, width, goal, seed):
    """Each batch's share of failures, whether the last had a note, and the rows that it chose."""
    random = np.random.default_rng(seed)
    pool = random.random((ROWS, width))
    labels = 2 * pool[:, 0] + np.sin(4 * pool[:, 1]) + pool[:, 2] ** 2
    labels += 0.1 * random.normal(size=ROWS)
    scores = SHAPES[shape](pool, random)
    fails = scores > np.quantile(scores, 1 - FAILING)
    tried, wasted = np.empty(0, dtype=int), []
    for _ in range(BATCHES):
        good = tried[~fails[tried]]
        known = {"labeled": good, "known_labels": labels[good], "exclude": tried[fails[tried]]}
        selection = fewlabels.select(pool, BATCH, goal=goal, random_state=seed, **known)
        tried = np.append(tried, selection.rows)
        wasted.append(fails[selection.rows].mean())
    return wasted, any("Failures gather" in note for note in selection.notes), tried


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--widths", type=int, nargs="+", default=[3, 10])
    parser.add_argument("--goals", nargs="+", default=["predict"])
    parser.add_argument("--shapes", nargs="+", default=list(SHAPES))
    parser.add_argument("--baseline", action="store_true", help="also run without the pattern")
    options = parser.parse_args()
    for goal, width, shape in (
        (g, w, s) for g in options.goals for w in options.widths for s in options.shapes
    ):
        runs = [campaign(shape, width, goal, seed) for seed in range(options.seeds)]
        wasted = " ".join(f"{share:4.0%}" for share in np.mean([run[0] for run in runs], axis=0))
        line = f"{goal:8}{width:3} {shape:26} {wasted}  noted {sum(run[1] for run in runs)}"
        if options.baseline:
            with patch("fewlabels._goals.steering.failure_pattern", return_value=None):
                blind = [campaign(shape, width, goal, seed) for seed in range(options.seeds)]
            same = sum(np.array_equal(a[2], b[2]) for a, b in zip(runs, blind, strict=True))
            line += f"  without: {np.mean([run[0][-1] for run in blind]):.0%}, same rows in {same}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
