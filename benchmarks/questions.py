"""Drivers, shares, comparisons and audits, beside SALib, ppi-python and Stringer's bound.

See docs/benchmarks.md.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from real_tables import print_table
from scipy.stats import beta
from threadpoolctl import threadpool_limits

import fewlabels

# The total indices of Ishigami's function, and of an input that it does not use.
TOTALS = np.array([0.5576, 0.4424, 0.2437, 0])


def campaign(pool, labels, budget, batches, seed, **options):
    rows = np.empty(0, dtype=int)
    for _ in range(batches):
        known = {"labeled": rows, "known_labels": labels[rows]}
        chosen = fewlabels.select(pool, budget // batches, random_state=seed, **known, **options)
        rows = np.append(rows, chosen.rows)
    return fewlabels.fit(chosen, labels[chosen], known_labels=known["known_labels"])


def holds(estimate, truth):
    return estimate.lower - 1e-9 <= truth <= estimate.upper + 1e-9


def ishigami(inputs):
    a, b, c = inputs[:, :3].T
    return np.sin(a) + 7 * np.sin(b) ** 2 + 0.1 * c**4 * np.sin(a)


def sobol(_data, seeds):
    from SALib.analyze.sobol import analyze
    from SALib.sample.sobol import sample

    def scored(found):
        misses = np.abs(np.array(found) - TOTALS).max(axis=1)
        return {
            "largest miss, median": np.median(misses),
            "all within 0.05": np.mean(misses < 0.05),
        }

    names, rows = list("abcd"), {}
    ranges = fewlabels.Ranges(dict.fromkeys(names, (-np.pi, np.pi)))
    labels = ishigami(ranges.take(np.arange(len(ranges))).to_numpy())
    for batches in 1, 4:
        runs = [campaign(ranges, labels, 100, batches, seed).importance() for seed in seeds]
        cover = np.mean(
            [holds(run[n], t) for run in runs for n, t in zip(names, TOTALS, strict=True)]
        )
        values = [[run[name].value for name in names] for run in runs]
        rows[f"100 runs in {batches}"] = scored(values) | {"cover": cover}
    problem = {"num_vars": 4, "names": names, "bounds": [[-np.pi, np.pi]] * 4}
    for count in 16, 128, 256, 512, 1024:
        inputs = (sample(problem, count, calc_second_order=False, seed=seed) for seed in seeds)
        values = [analyze(problem, ishigami(each), False, 2)["ST"] for each in inputs]
        rows[f"SALib, {6 * count} runs"] = scored(values)
    return rows


def tables(data, seed):
    for path in sorted((data / "data/regression").glob("*.csv.gz")):
        table = pd.read_csv(path, keep_default_na=False, na_values=[""])
        table = table.sample(min(len(table), 2000), random_state=seed)
        yield path.name.split(".")[0], table.iloc[:, :-1], table.iloc[:, -1].to_numpy(float)


def shares(data, seeds):
    """120 labels for predictions. The width is beside that of the exact random sample's."""
    runs = []
    for seed in seeds:
        for _, pool, labels in tables(data, seed):
            model = campaign(pool, labels, 120, 2, seed)
            for share in 0.5, 0.1, 0.01:
                limit = np.quantile(labels, 1 - share)
                found, count = model.share(above=limit), np.sum(labels[:120] > limit)
                plain = np.ptp(beta.ppf([0.05, 0.95], count + 0.5, 120.5 - count))
                runs.append(
                    (share, holds(found, np.mean(labels > limit)), 2 * found.margin / plain)
                )
    runs = pd.DataFrame(runs, columns=["share", "cover", "width"]).groupby("share")
    return runs.agg({"cover": "mean", "width": "median"}).T.to_dict()


def comparison(data, seeds):
    from ppi_py import ppi_mean_ci

    table = pd.read_csv(data / "faults/two_systems.csv.gz")
    pool, truth = table.drop(columns=["id", "a_ok", "b_ok", "truth"]), table.truth.to_numpy(str)
    gaps, judged = (table.a_ok - table.b_ok).to_numpy(), (table.judge_a - table.judge_b).to_numpy()

    def scored(ends, truth):
        lower, upper = np.transpose(ends)
        cover = np.mean((lower <= truth) & (truth <= upper))
        return {"width": np.mean(upper - lower), "cover": cover, "above 0": np.mean(lower > 0)}

    rows, pair = {}, ("answer_a", "answer_b")
    for batches in 1, 3:
        models = [campaign(pool, truth, 150, batches, seed, compare=pair) for seed in seeds]
        ends = [(e.lower, e.upper) for e in (model.compare(*pair) for model in models)]
        rows[f"two columns, {batches} batches"] = scored(ends, gaps.mean())
        ends = [(e.lower, e.upper) for e in (model.evaluate(pair[0]) for model in models)]
        rows[f"the first's accuracy, {batches} batches"] = scored(ends, table.a_ok.mean())
    means = [campaign(pool, gaps, 150, 3, seed, goal="mean").mean() for seed in seeds]
    rows["two targets, 3 batches"] = scored([(e.lower, e.upper) for e in means], gaps.mean())
    orders = (
        np.split(np.random.default_rng(seed).permutation(5000), [150]) for seed in range(1000)
    )
    ends = [np.ravel(ppi_mean_ci(gaps[a], judged[a], judged[b], alpha=0.1)) for a, b in orders]
    return rows | {"ppi-python": scored(ends, gaps.mean())}


def stringer(book, errors, count, random):
    """Systematic units of money in a shuffled ledger, with the large entries taken for certain."""
    is_large = np.zeros(len(book), dtype=bool)
    while (new := ~is_large & (book >= book[~is_large].sum() / (count - is_large.sum()))).any():
        is_large |= new
    rest, count = random.permutation(np.flatnonzero(~is_large)), count - is_large.sum()
    total = book[rest].sum()
    drawn = rest[
        book[rest].cumsum().searchsorted((random.random() + np.arange(count)) * total / count)
    ]
    taints = np.sort(errors[drawn] / book[drawn])[::-1]
    limits = beta.ppf(0.95, np.arange(count) + 1, count - np.arange(count))
    return errors[is_large].sum() + total * (limits[0] + np.diff(limits) @ taints[:-1])


def audits(data, seeds):
    ledger = pd.read_csv(data / "faults/large_ledger.csv.gz")
    ledgers, random = {"large_ledger": (ledger.book, ledger.misstatement)}, np.random.default_rng(1)
    for rate in 0.005, 0.02, 0.1:
        for kind, shape in ("partly", (0.7, 1.2)), ("wholly", (1e6, 1)):
            book = random.lognormal(6, 1.3, 5000)
            errors = book * (random.random(5000) < rate) * random.beta(*shape, 5000).round(3)
            ledgers[f"{rate:.1%} {kind} wrong"] = book, errors
    rows = {}
    for name, (book, errors) in ledgers.items():
        book, errors = np.asarray(book), np.asarray(errors)
        pool, found = pd.DataFrame({"book": book}), []
        for seed in seeds:
            chosen = fewlabels.select(pool, 200, size="book", random_state=seed)
            # The bound does not depend on the model, so the quickest will do.
            found.append(fewlabels.fit(chosen, errors[chosen], model="linear").total().upper)
        theirs = [stringer(book, errors, 200, random) for _ in range(1000)]
        rows[name] = {
            "holds": np.mean(np.array(found) >= errors.sum()),
            "Stringer's holds": np.mean(np.array(theirs) >= errors.sum()),
            "median ÷ Stringer's": np.median(found) / np.median(theirs),
        }
    return rows


def main():
    parts = {"sobol": sobol, "shares": shares, "comparison": comparison, "audits": audits}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data/ and faults/")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()

    warnings.simplefilter("ignore")
    threadpool_limits(1)
    for part in options.parts:
        seeds = range(options.first_seed, options.first_seed + options.seeds)
        print_table(part, pd.DataFrame(parts[part](options.data, seeds)).T)


if __name__ == "__main__":
    main()
