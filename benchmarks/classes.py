"""The default for classes beside scikit-activeml's strategies, from end to end.

See docs/benchmarks.md.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from campaigns import standardised
from real_tables import print_table
from scipy.stats import gmean
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import Badge, ProbCover, TypiClust, UncertaintySampling
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import fewlabels

MOST_ROWS, BATCHES = 3000, 4
PEERS = {
    "margin": lambda seed: UncertaintySampling("margin_sampling", random_state=seed),
    "BADGE": lambda seed: Badge(random_state=seed),
    "TypiClust": lambda seed: TypiClust(random_state=seed),
    "ProbCover": lambda seed: ProbCover(random_state=seed),
}


class Split:
    """A third of the rows, and 1,000 at most, are kept to judge by. The others are the pool."""

    def __init__(self, path, seed, batch):
        self.is_vectors, self.seed, self.batch = path.suffix == ".npz", seed, batch
        if self.is_vectors:
            stored = np.load(path)
            table, labels = stored["X"].astype(float), stored["y"]
        else:
            table = pd.read_csv(path, keep_default_na=False, na_values=[""])
            labels = table.pop(table.columns[-1]).to_numpy(str)
        order = np.random.default_rng(seed).permutation(len(labels))[:MOST_ROWS]
        self.size = len(order) - min(1000, len(order) // 3)
        self.labels = np.unique(labels, return_inverse=True)[1][order]
        if self.is_vectors:
            self.table, centred = pl.DataFrame({"vector": table[order]}), table - table.mean(axis=0)
            self.matrix = (centred / np.linalg.norm(centred, axis=1, keepdims=True))[order]
        else:
            self.table = table.iloc[order]
            self.matrix = as_numbers(self.table)

    def error(self, predicted):
        return np.mean(predicted != self.labels[self.size :])

    def ours(self, batches, **options):
        """The test error, whether the stated rate held, its width, and the miscalibration."""
        pool, rows = self.table[: self.size], np.empty(0, dtype=int)
        options |= {"task": "classification", "random_state": self.seed}
        for budget in batches:
            known = self.labels[rows]
            chosen = fewlabels.select(pool, budget, labeled=rows, known_labels=known, **options)
            rows = np.append(rows, chosen.rows)
        model = fewlabels.fit(chosen, self.labels[chosen.rows], known_labels=known)
        chances, rate = model.predict_proba(self.table), model.error_rate
        is_right = model.classes_[chances.argmax(axis=1)] == self.labels
        truth = 1 - np.delete(is_right[: self.size], rows).mean()
        stated, is_right = chances.max(axis=1)[self.size :], is_right[self.size :]
        bins = np.array_split(np.argsort(stated), 5)
        gap = np.mean([abs(stated[at].mean() - is_right[at].mean()) for at in bins])
        return 1 - is_right.mean(), rate.lower <= truth <= rate.upper, rate.upper - rate.lower, gap

    def theirs(self, name):
        """The test error of each stock model, on random rows or on those of a peer."""
        pool, errors, rows = self.matrix[: self.size], [], None
        stock = [LogisticRegression(C=30 if self.is_vectors else 1, max_iter=300)]
        stock += [ExtraTreesClassifier(100, random_state=0)] * (not self.is_vectors)
        for model in stock:
            if rows is None or name in ("margin", "BADGE"):
                rows = self._rows(name, model)
            model.fit(pool[rows], self.labels[rows])
            errors.append(self.error(model.predict(self.matrix[self.size :])))
        return errors

    def _rows(self, name, model):
        if name == "random":
            return np.arange(BATCHES * self.batch)
        pool, known = self.matrix[: self.size], np.full(self.size, np.nan)
        strategy, options = PEERS[name](self.seed), {}
        if name == "ProbCover":
            strategy.set_params(n_classes=int(self.labels.max()) + 1)
        if name in ("margin", "BADGE"):
            options["clf"] = SklearnClassifier(model, classes=np.unique(self.labels))
            known[: self.batch] = self.labels[: self.batch]
        while np.isfinite(known).sum() < BATCHES * self.batch:
            rows = strategy.query(pool, known, batch_size=self.batch, **options)
            known[rows] = self.labels[rows]
        return np.flatnonzero(np.isfinite(known))


def as_numbers(table):
    """TF-IDF for one column of text. Otherwise indicators and numbers, standardised."""
    if table.shape[1] == 1:
        return TfidfVectorizer(max_features=1000).fit_transform(table.iloc[:, 0]).toarray()
    return standardised(table)


def measured(path, seeds, batch):
    splits = [Split(path, seed, batch) for seed in seeds]
    start = time.process_time()
    error, claim, width, gap = np.mean([each.ours([batch] * BATCHES) for each in splits], axis=0)
    seconds = (time.process_time() - start) / len(splits)
    errors = {
        "ours": error,
        "our model, random rows": np.mean(
            [each.ours([batch * BATCHES], method="uniform")[0] for each in splits]
        ),
    }
    for name in "random", *PEERS:
        errors[name] = np.mean([each.theirs(name) for each in splits], axis=0).min()
    stock = errors.pop("random")
    ratios = {f"{name} ÷": (own + 0.005) / (stock + 0.005) for name, own in errors.items()}
    return {"stock": stock, **ratios, "claim": claim, "width": width, "gap": gap, "s": seconds}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", help="NAME.csv.gz, or NAME.npz of X and y; add :BATCH")
    parser.add_argument("--seeds", type=int, default=4)
    options = parser.parse_args()

    warnings.simplefilter("ignore")
    threadpool_limits(1)
    rows = {}
    for path, _, batch in (each.partition(":") for each in options.files):
        name = Path(path).name.split(".")[0]
        rows[name] = measured(Path(path), range(100, 100 + options.seeds), int(batch or 30))
    results = pd.DataFrame(rows).T
    results.loc["all"] = {n: (gmean if "÷" in n else np.mean)(c) for n, c in results.items()}
    print_table("Table", results)


if __name__ == "__main__":
    main()
