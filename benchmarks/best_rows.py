"""The search for the best rows: rows found, beside BayBE and chemists, and the stated chances.

See docs/best-rows.md. BayBE brings all of torch, so install it apart: pip install baybe.
"""

import argparse
import time
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import fewlabels
from fewlabels._goals.ranking import chance_of_any

EXPERIMENTS = ["crossed_barrel", "direct_arylation", "suzuki"]
TABLES = [
    *("abalone", "airfoil", "beijing_pm25", "bike_hourly", "diamonds", "house_8l", "kc_house"),
    *("parkinsons", "power_plant", *EXPERIMENTS),
]
CLASSES = ["mammography", "sms_spam", "adult"]


def read(folder, name):
    table = pd.read_csv(next(folder.glob(f"*/{name}.csv.gz")), keep_default_na=False, na_values="")
    return table.iloc[:, :-1], table.iloc[:, -1].to_numpy()


def pools(folder, name, seeds):
    """For each seed, two thirds of the table, or 3,000 rows if that is fewer."""
    columns, labels = read(folder, name)
    for seed in seeds:
        rows = np.random.default_rng(seed).permutation(len(labels))
        rows = rows[min(2000, len(rows) // 3) :][:3000]
        yield columns.iloc[rows], labels[rows], seed


def selections(pool, labels, seed, size=10, total=100, **options):
    """Yield each batch's selection, with all the rows so far."""
    known, options = np.empty(0, int), {"goal": "max", "random_state": seed} | options
    while len(known) < total:
        earlier = {"labeled": known, "known_labels": labels[known]} if len(known) else {}
        selection = fewlabels.select(pool, size, **earlier, **options)
        yield selection, (known := np.r_[known, selection.rows])


def ours(*arguments, **options):
    return list(selections(*arguments, **options))[-1][1]


def baybe(pool, labels, seed):
    """With its defaults. It takes each design once, so a design's copies are handed out in turn."""
    from baybe import Campaign, active_settings
    from baybe.parameters import CategoricalParameter, NumericalDiscreteParameter
    from baybe.searchspace import SearchSpace
    from baybe.targets import NumericalTarget

    active_settings.random_seed = seed
    pool = pool.reset_index(drop=True)
    kinds = {True: NumericalDiscreteParameter, False: CategoricalParameter}
    parameters = [kinds[own.dtype.kind in "if"](name, own.unique()) for name, own in pool.items()]
    left = {design: list(rows) for design, rows in pool.groupby(list(pool)).indices.items()}
    campaign = Campaign(
        SearchSpace.from_dataframe(pool.drop_duplicates(), parameters),
        NumericalTarget("label").to_objective(),
        allow_recommending_already_measured=True,
        allow_recommending_already_recommended=True,
    )
    known = []
    while len(known) < 100:
        batch = campaign.recommend(10)[list(pool)]
        designs = list(batch.itertuples(index=False, name=None))
        known += (rows := [left[design].pop(0) for design in designs])
        campaign.add_measurements(batch.assign(label=labels[rows]))
        if len(spent := batch[[not left[design] for design in designs]]):
            campaign.toggle_discrete_candidates(spent, exclude=True)
    return np.array(known)


def found(labels, rows):
    top = labels >= np.quantile(labels, 0.99)
    return top[rows].sum() / top.sum()


def tables(folder, seeds):
    for name in TABLES:
        for pool, labels, seed in pools(folder, name, seeds):
            yield {"table": name, "found": found(labels, ours(pool, labels, seed))}


def peer(folder, seeds):
    # Imports are no part of a batch.
    for module in ("baybe.recommenders", "botorch", "sklearn.tree", "scipy.optimize"):
        import_module(module)
    for name in EXPERIMENTS:
        for pool, labels, seed in pools(folder, name, seeds):
            run = {"table": name}
            for search in (ours, baybe):
                start = time.process_time()
                run[f"{search.__name__} found"] = found(labels, search(pool, labels, seed))
                run[f"{search.__name__} seconds"] = (time.process_time() - start) / 10
            yield run


def chemists(folder, seeds):
    pool, labels = read(folder, "direct_arylation")
    for seed in seeds:
        records = np.maximum.accumulate(labels[ours(pool, labels, seed, size=5, total=50)])
        yield {"table": "direct_arylation"} | {n: records[n - 1] for n in (10, 20, 30, 50)}


def classes(folder, seeds):
    for name in CLASSES:
        for pool, labels, seed in pools(folder, name, seeds):
            rarest = pd.Series(labels).value_counts().idxmin()
            rows = ours(pool, labels, seed, find=rarest, task="classification")
            is_rare = labels == rarest
            yield {"table": name, "found": is_rare[rows].sum(), "random": 100 * is_rare.mean()}


def claims(folder, seeds):
    """What a fit says after 20, 50 and 90 labels, beside the truth."""
    for name in TABLES:
        for pool, labels, seed in pools(folder, name, seeds):
            steps = list(selections(pool, labels, seed, total=90))
            for selection, rows in (steps[at] for at in (1, 4, 8)):
                known = labels[selection.labeled]
                model = fewlabels.fit(selection, labels[selection.rows], known_labels=known)
                leaders = model._population.predictions(model._posterior).leaders
                chances, at = leaders.chances[ten := leaders.by_chance[:10]], leaders.rows[ten]
                beats = labels[at] > labels[rows].max()
                any_beats = chance_of_any(model._posterior, selection._pool.take(at), chances)
                error = np.sqrt(np.mean(np.delete(model.predict(pool) - labels, rows) ** 2))
                yield {
                    "table": ["under 5%", "5% to 30%", "over 30%"][
                        np.digitize(any_beats, [0.05, 0.3])
                    ],
                    "chance of a row": chances.mean(),
                    "rows that beat": beats.mean(),
                    "chance of any": any_beats,
                    "any beats": beats.any(),
                    "RMSE interval holds": model.rmse.lower <= error <= model.rmse.upper,
                }


if __name__ == "__main__":
    measures = {each.__name__: each for each in (tables, peer, chemists, classes, claims)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("folder", type=Path, help="The folder above those of the tables")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first", type=int, default=0, help="The first seed")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.seeds)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        runs = pd.DataFrame(measures[options.measure](options.folder, seeds))
    by_table = runs.groupby("table")
    errors = (by_table.sem() ** 2).sum() ** 0.5 / len(by_table)
    means = by_table.mean()
    means.loc["all"], means.loc["standard error"] = means.mean(), errors
    print(means.assign(runs=by_table.size()).round(3).to_string())
