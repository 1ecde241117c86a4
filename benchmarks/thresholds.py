"""Thresholds for a recall or a precision, and the intervals of each class. See docs/benchmarks.md.

Campaigns are slow and the estimates quick, so each campaign's probabilities are kept in a cache.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import beta
from threadpoolctl import threadpool_limits

import fewlabels
from fewlabels._goals.thresholds import Confusion, Demand, NoThreshold, ScoredPool, Tradeoff

# Each batch's size, and whether a fit follows: 100, 200 and 400 labels in batches, and 300 at once.
PLANS = [[(100, True), (100, True), (100, False), (100, True)], [(300, True)]]
STAGES = 100, 300, 200, 400
MOST_ROWS = 12_000
DEMANDS = [("recall", 0.8), ("recall", 0.95), ("precision", 0.9)]
# Classes cut from a table of numbers, at these quantiles.
CUT = {"kc_house": [0.95], "wine_white": [0.3, 0.75]}


def labelled_table(data, name):
    """A table and its classes, which are numbered from the commonest."""
    folder = "regression" if name in CUT else "classification"
    table = pd.read_csv(data / folder / f"{name}.csv.gz", keep_default_na=False, na_values=[""])
    table = table.sample(MOST_ROWS, random_state=0) if len(table) > MOST_ROWS else table
    labels = table.pop(table.columns[-1])
    if name in CUT:
        labels = pd.Series(np.digitize(labels, labels.quantile(CUT[name]), right=True))
    return table, labels.value_counts().index.get_indexer(labels)


def campaign(pool, truth, seed, batches):
    """What the default model knows at each stage. Batches after the first go to the boundary."""
    rows, stages = np.empty(0, dtype=int), {}
    for size, is_fitted in batches:
        known = truth[rows]
        chosen = fewlabels.select(
            pool, size, labeled=rows, known_labels=known, task="classification", random_state=seed
        )
        rows = np.append(rows, chosen.rows)
        if is_fitted and len(set(truth[rows])) > truth.max():
            model = fewlabels.fit(chosen, truth[chosen.rows], known_labels=known)
            fitted = model._posterior
            stages[f"rows {len(rows)}"] = fitted.training.rows
            stages[f"weights {len(rows)}"] = fitted.training.shares
            stages[f"held out {len(rows)}"] = fitted.held_out
            stages[f"pool {len(rows)}"] = model.predict_proba(pool).astype(np.float32)
    return stages


def campaigns(data, cache, name, seeds):
    pool, truth = labelled_table(data, name)
    cache.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        if not (path := cache / f"{name}-{seed}.npz").exists():
            first, second = (campaign(pool, truth, seed, plan) for plan in PLANS)
            np.savez(path, truth=truth, **first, **second)
        yield np.load(path)


def true_curve(chances, has_class):
    """At each cut that splits the pool: the share flagged, the recall and the precision."""
    cuts, at = np.unique(-chances, return_inverse=True)
    flagged, found = np.bincount(at).cumsum(), np.bincount(at, has_class).cumsum()
    curve = {
        "flagged": flagged / len(at),
        "recall": found / found[-1],
        "precision": found / flagged,
    }
    return pd.DataFrame(curve, index=-cuts)


def by_weights(is_right, weights, tails):
    """The usual estimate: a weighted share of held-out labels, with Jeffreys' interval."""
    if not len(weights):
        return np.array([0.0 if tail < 0.5 else 1.0 for tail in tails])
    count, share = weights.sum() ** 2 / (weights @ weights), np.average(is_right, weights=weights)
    return beta.ppf(tails, share * count + 0.5, (1 - share) * count + 0.5)


def judged(run, stage, is_wide):
    """A record for each demand on the rarest class, and for each interval of each class."""
    truth, rows, pool = run["truth"], run[f"rows {stage}"], run[f"pool {stage}"].astype(float)
    labels, held_out, weights = truth[rows], run[f"held out {stage}"], run[f"weights {stage}"]
    others = np.delete(pool, rows, axis=0)
    scored, rare = (
        ScoredPool(labels, held_out, pool[rows], others, len(others), is_wide),
        truth.max(),
    )
    tradeoff, curve = Tradeoff.of(scored, rare), true_curve(pool[:, rare], truth == rare)
    for measure, share in DEMANDS:
        record = {"what": f"{measure} {share}", "answered": 0}
        try:
            got = curve[curve.index >= tradeoff.threshold(Demand(rare, measure, share))].iloc[-1]
        except NoThreshold:
            yield record
            continue
        enough, cost = (
            curve[curve[measure] >= share],
            "flagged" if measure == "recall" else "recall",
        )
        best = enough[cost].min() if measure == "recall" else np.append(enough[cost], 0).max()
        met = float(got[measure] >= share)
        yield record | {
            "answered": 1,
            "met": met,
            "got": got[measure],
            "cost": got[cost],
            "best": best,
        }

    confusion, said, guessed = Confusion.of(scored), pool.argmax(axis=1), held_out.argmax(axis=1)
    for index in range(rare + 1):
        for what, whole, own in (
            ("recall", truth == index, labels == index),
            ("precision", said == index, guessed == index),
        ):
            if whole.any():
                true, ours = np.mean((said == truth)[whole]), getattr(confusion, what)[index]
                lower, upper = by_weights((guessed == labels)[own], weights[own], [0.05, 0.95])
                yield {
                    "what": what,
                    "covers": float(ours.lower <= true <= ours.upper),
                    "width": ours.upper - ours.lower,
                    "weights: covers": float(lower <= true <= upper),
                    "weights: width": upper - lower,
                }
        for other, cell in enumerate(confusion.counts[index]):
            true = np.sum((truth == index) & (said == other))
            yield {"what": "cells", "covers": float(cell.lower <= true <= cell.upper)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of regression/ and classification/")
    parser.add_argument("cache", type=Path, help="a folder for the campaigns' probabilities")
    parser.add_argument("--tables", nargs="+", default=["mammography", "sms_spam"])
    parser.add_argument("--seeds", nargs=2, type=int, default=[100, 120], metavar=("FIRST", "END"))
    options = parser.parse_args()

    warnings.simplefilter("ignore", UserWarning)
    threadpool_limits(1)
    records = pd.DataFrame(
        record | {"table": name, "labels": stage}
        for name in options.tables
        for run in campaigns(options.data, options.cache, name, range(*options.seeds))
        for stage in STAGES
        if f"rows {stage}" in run
        for record in judged(run, stage, name == "sms_spam")
    )
    for part in records[records.answered.notna()], records[records.answered.isna()]:
        part = part.dropna(axis=1, how="all")
        for keys in ["what", "table", "labels"], ["what", "table"], ["what"]:
            print(part.groupby(keys).mean(numeric_only=True).round(3).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
