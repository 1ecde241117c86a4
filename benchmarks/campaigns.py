"""The defaults from end to end: errors, intervals, labels saved and forecasts.

See docs/benchmarks.md.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from real_tables import print_table
from scipy.stats import gmean
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.linear_model import RidgeCV
from threadpoolctl import threadpool_limits

import fewlabels

# The numbers of random labels that are tried, as multiples of ours.
MULTIPLES = np.array([0.5, 1, 2, 4])


def read(path):
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def name_of(path):
    return Path(path).name.split(".")[0]


def standardised(table):
    """The columns as a stock model takes them: text as indicators, and blanks at the median."""
    columns = pd.get_dummies(table, dtype=float)
    columns = columns.fillna(columns.median()).loc[:, columns.std() > 0]
    return ((columns - columns.mean()) / columns.std()).to_numpy()


def stock_models(n_columns):
    """What a user of scikit-learn would try. The best is picked for each table in hindsight."""
    kernel = ConstantKernel() * Matern(n_columns**0.5, nu=2.5) + WhiteKernel(0.1)
    return [
        RidgeCV(np.logspace(-3, 3, 13)),
        ExtraTreesRegressor(random_state=0),
        GradientBoostingRegressor(
            n_estimators=200, learning_rate=0.05, subsample=0.7, random_state=0
        ),
        GaussianProcessRegressor(kernel, normalize_y=True),
    ]


class Split:
    """At most 3,000 rows to choose from, and 2,000 others to judge by."""

    def __init__(self, table, seed):
        table = table.sample(min(len(table), 5000), random_state=seed)
        self.labels, self.seed = table.pop(table.columns[-1]).to_numpy(float), seed
        count = min(2000, len(table) // 3)
        self.test, self.pool = table[:count], table[count : count + 3000]
        self.truth, self.labels = self.labels[:count], self.labels[count : count + 3000]
        self.matrices = np.split(standardised(table), [count])

    def batches(self, *budgets):
        """After each batch: the labelled rows, and a function that fits them."""
        rows = np.empty(0, dtype=int)
        for budget in budgets:
            known = self.labels[rows]
            chosen = fewlabels.select(
                self.pool, budget, labeled=rows, known_labels=known, random_state=self.seed
            )
            rows = np.append(rows, chosen.rows)
            yield rows, lambda c=chosen, k=known: fewlabels.fit(c, self.labels[c], known_labels=k)

    def campaign(self, count):
        *_, (_, fit) = self.batches(*[count // 3] * 2, count - count // 3 * 2)
        return fit()

    def at_random(self, count):
        chosen = fewlabels.select(self.pool, count, method="uniform", random_state=self.seed)
        return fewlabels.fit(chosen, self.labels[chosen])

    def stock_errors(self, count):
        """The squared errors of four of scikit-learn's models on random rows."""
        test, pool = self.matrices
        models = stock_models(pool.shape[1])
        return [self.error(m.fit(pool[:count], self.labels[:count]).predict(test)) for m in models]

    def error(self, predicted):
        return np.mean((predicted - self.truth) ** 2)

    def judged(self, lower, upper):
        """The share of labels covered, and the width plus twenty times any miss."""
        misses = np.maximum(lower - self.truth, 0) + np.maximum(self.truth - upper, 0)
        return np.mean(misses == 0), np.mean(upper - lower + 20 * misses)


def errors(splits, count):
    """Our error and intervals, and how many random labels the best stock model needs for that."""
    runs = []
    for each in splits:
        *_, (rows, fit) = each.batches(*[count // 3] * 2, count - count // 3 * 2)
        model = fit()
        truth = np.sqrt(np.mean(np.delete(model.predict(each.pool) - each.labels, rows) ** 2))
        cover = each.judged(*model.predict_interval(each.test))[0]
        holds = model.rmse.lower <= truth <= model.rmse.upper
        runs.append([each.error(model.predict(each.test)), cover, holds])
    ours, cover, holds = np.transpose(runs)
    stock = [
        gmean([each.stock_errors(int(multiple * count)) for each in splits]).min()
        for multiple in MULTIPLES
    ]
    return {
        "MSE ÷ best stock model's": gmean(ours) / stock[1],
        "its labels ÷ ours": multiple_needed(gmean(ours), stock),
        "cover": cover.mean(),
        "claim": holds.mean(),
    }


def saved(splits, count):
    """Random rows get the default model too, so this is the gain from the choice of rows alone."""
    ours = gmean([each.error(each.campaign(count).predict(each.test)) for each in splits])
    curve = [
        gmean([each.error(each.at_random(size).predict(each.test)) for each in splits])
        for size in (MULTIPLES * count).astype(int)
    ]
    return {
        "MSE ÷ random rows'": ours / curve[1],
        "random labels ÷ ours": multiple_needed(ours, curve),
    }


def multiple_needed(error, curve):
    """Where a curve of errors at `MULTIPLES` reaches this error, or else its nearer end."""
    falling = -np.log(np.minimum.accumulate(curve))
    return np.exp(np.interp(-np.log(error), falling, np.log(MULTIPLES)))


def intervals(splits, count):
    """MAPIE gets the same number of random rows, and cross-conformal intervals around trees."""
    from mapie.regression import CrossConformalRegressor

    runs = []
    for each in splits:
        (test, pool), trees = each.matrices, ExtraTreesRegressor(50, random_state=0)
        peer = CrossConformalRegressor(trees, confidence_level=0.9, cv=5)
        ends = peer.fit_conformalize(pool[:count], each.labels[:count]).predict_interval(test)[1]
        ours = each.campaign(count).predict_interval(each.test)
        runs.append([*each.judged(*ours), *each.judged(*ends[:, :, 0].T)])
    cover, score, their_cover, their_score = np.transpose(runs)
    ratio = gmean(score / their_score)
    return {
        "ours cover": cover.mean(),
        "MAPIE's cover": their_cover.mean(),
        "score ÷ MAPIE's": ratio,
    }


def forecasts(splits, _count):
    """What is said at 60 labels, against what 120 and 240 then give."""
    runs, denials = [], []
    for each in splits:
        _, (_, fit), *later = each.batches(30, 30, 60, 120)
        model = fit()
        for rows, fit in later:
            truth = np.sqrt(np.mean(np.delete(fit().predict(each.pool) - each.labels, rows) ** 2))
            said = model.projected_rmse(len(rows) - 60)
            runs.append([abs(said.value / truth - 1), said.lower <= truth <= said.upper])
        # A goal is within reach if 240 chosen labels met it, or 1,000 random ones do.
        goals = truth * np.array([1, 0.7, 0.5, 0.3, 0.1])
        is_denied = np.array([model.labels_needed(goal).out_of_reach for goal in goals])
        if is_denied.any():
            best = fewlabels.AutoRegressor().fit(each.pool[:1000], each.labels[:1000])
            reachable = goals >= np.sqrt(each.error(best.predict(each.test)))
            denials += (reachable | (goals >= truth))[is_denied].tolist()
    misses, held = np.reshape(runs, (-1, 2, 2)).T
    return {
        "median miss at 120": np.median(misses[0]),
        "at 240": np.median(misses[1]),
        "range holds": held.mean(),
        "out of reach: said": len(denials),
        "wrongly": sum(denials),
    }


def main():
    parts = {part.__name__: part for part in (errors, saved, intervals, forecasts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", help="CSV files, with the target last")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--labels", type=int, default=120)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()

    warnings.simplefilter("ignore")  # Random rows miss categories, and the peers' optimisers warn.
    threadpool_limits(1)
    for part in options.parts:
        results = {}
        for path in options.files:
            splits = [Split(read(path), seed) for seed in range(options.seeds)]
            results[name_of(path)] = parts[part](splits, options.labels)
        frame = pd.DataFrame(results).T
        frame.loc["mean"] = [(gmean if "÷" in n else np.mean)(c) for n, c in frame.items()]
        print_table(part, frame)


if __name__ == "__main__":
    main()
