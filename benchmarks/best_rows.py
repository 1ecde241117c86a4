"""The search for the best rows: rows found, beside BayBE and chemists, and the stated chances.

See docs/benchmarks.md. BayBE brings all of torch, so install it apart: pip install baybe.
"""

import argparse
import time
import warnings
from importlib import import_module

import campaigns
import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor
from threadpoolctl import threadpool_limits

import fewlabels
from fewlabels._goals.ranking import chance_of_any


def read(path):
    table = campaigns.read(path)
    return table.iloc[:, :-1], table.iloc[:, -1].to_numpy()


def pools(path, seeds):
    """For each seed, two thirds of the table, or 3,000 rows if that is fewer."""
    columns, labels = read(path)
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


def stock(model, pool, labels):
    """Ten random rows, then nine times the ten with the highest mean plus one deviation."""
    matrix, known = campaigns.standardised(pool), list(range(10))
    while len(known) < 100:
        model.fit(matrix[known], labels[known])
        if isinstance(model, ExtraTreesRegressor):
            each = [tree.predict(matrix) for tree in model.estimators_]
            mean, deviation = np.mean(each, axis=0), np.std(each, axis=0)
        else:
            mean, deviation = model.predict(matrix, return_std=True)
        known += pd.Series(mean + deviation).drop(known).nlargest(10).index.to_list()
    return known


def tables(path, seeds):
    """The share of the best 1% that is found. Tables with many ties at the top are left out."""
    labels = read(path)[1]
    if np.mean(labels >= np.quantile(labels, 0.99)) > 0.03:
        return
    for pool, labels, seed in pools(path, seeds):
        _, trees, _, process = campaigns.stock_models(campaigns.standardised(pool).shape[1])
        yield {
            "found": found(labels, ours(pool, labels, seed)),
            "by trees": found(labels, stock(trees, pool, labels)),
            "by a process": found(labels, stock(process, pool, labels)),
            "at random": 100 / len(labels),
        }


def peer(path, seeds):
    # Imports are no part of a batch.
    for module in ("baybe.recommenders", "botorch", "sklearn.tree", "scipy.optimize"):
        import_module(module)
    for pool, labels, seed in pools(path, seeds):
        run = {}
        for search in (ours, baybe):
            start = time.process_time()
            run[f"{search.__name__} found"] = found(labels, search(pool, labels, seed))
            run[f"{search.__name__} seconds"] = (time.process_time() - start) / 10
        yield run


def records(path, seeds):
    """The best label so far, in batches of five from the whole table."""
    pool, labels = read(path)
    for seed in seeds:
        best = np.maximum.accumulate(labels[ours(pool, labels, seed, size=5, total=50)])
        yield {n: best[n - 1] for n in (10, 20, 30, 50)}


def classes(path, seeds):
    for pool, labels, seed in pools(path, seeds):
        rarest = pd.Series(labels).value_counts().idxmin()
        rows = ours(pool, labels, seed, find=rarest, task="classification")
        is_rare = labels == rarest
        yield {"found": is_rare[rows].sum(), "random": 100 * is_rare.mean()}


def claims(path, seeds):
    """What a fit says after 20, 50 and 90 labels, beside the truth."""
    for pool, labels, seed in pools(path, seeds):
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
                "table": ["under 5%", "5% to 30%", "over 30%"][np.digitize(any_beats, [0.05, 0.3])],
                "chance of a row": chances.mean(),
                "rows that beat": beats.mean(),
                "chance of any": any_beats,
                "any beats": beats.any(),
                "RMSE interval holds": model.rmse.lower <= error <= model.rmse.upper,
            }


if __name__ == "__main__":
    measures = {each.__name__: each for each in (tables, peer, records, classes, claims)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("files", nargs="+", help="CSV files, with the target last")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first", type=int, default=0, help="The first seed")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.seeds)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        runs = pd.DataFrame(
            {"table": campaigns.name_of(path)} | run
            for path in options.files
            for run in measures[options.measure](path, seeds)
        )
    by_table = runs.groupby("table")
    errors = (by_table.sem() ** 2).sum() ** 0.5 / len(by_table)
    means = by_table.mean()
    means.loc["all"], means.loc["standard error"] = means.mean(), errors
    print(means.assign(runs=by_table.size()).round(3).to_string())
