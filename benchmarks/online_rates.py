"""Test error against learning rate under heavy-tailed importances, for six ways to use them."""

import argparse
from pathlib import Path

import numpy as np
import online_baselines as baselines
import polars as pl
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import OneHotEncoder, scale

from fewlabels import OnlineClassifier, OnlineRegressor

RATES = 2.0 ** np.arange(-12, 13)
MOST_ROWS = 8000
LARGEST_IMPORTANCE = 1000
TWO_POINTS = 0.02


def invariant(rows, labels, importances, loss, rate):
    kind = OnlineRegressor if loss == "squared" else OnlineClassifier
    model = kind(loss, rule="plain", learning_rate=rate, fit_intercept=False)
    return model.partial_fit(rows, labels, importances).coef_.ravel()


METHODS = {
    "invariant": invariant,
    "gradient times weight": baselines.gradient_times_weight,
    "implicit": baselines.implicit,
    "one pass a unit": baselines.one_pass_a_unit,
    "rejection": baselines.rejection,
    "rejection ensemble": baselines.rejection_ensemble,
}


def prepared(path):
    """Standardised numbers, one-hot text or TF-IDF, and a constant; a mean |x|^2 of 1."""
    *columns, target = pl.read_csv(path, infer_schema_length=None)
    blocks = [sparse.csr_array(np.ones((len(target), 1)))]
    for column in columns:
        if column.dtype != pl.String:
            blocks.append(scale(column.cast(pl.Float64).to_numpy()[:, None]))
        elif column.n_unique() > len(column) / 2:
            blocks.append(TfidfVectorizer().fit_transform(column))
        else:
            blocks.append(OneHotEncoder().fit_transform(column.fill_null("").to_numpy()[:, None]))
    rows = sparse.hstack(blocks, format="csr")
    rows.data /= np.sqrt(rows.data @ rows.data / rows.shape[0])
    return rows, np.where(target == target[0], 1.0, -1.0)


def errors_of(rows, labels, seed):
    """Test errors of shape (losses, methods, rates)."""
    random = np.random.default_rng(seed)
    chosen = random.permutation(len(labels))[:MOST_ROWS]
    train, test = np.split(chosen, [int(0.7 * len(chosen))])
    # A Pareto tail: one row in k has an importance of k or more.
    importances = np.minimum(np.floor(1 / random.random(len(train))), LARGEST_IMPORTANCE)
    given, held_out = (rows[train], labels[train], importances), rows[test]
    errors = np.empty((len(baselines.LOSSES), len(METHODS), len(RATES)))
    for i, loss in enumerate(baselines.LOSSES):
        for j, method in enumerate(METHODS.values()):
            weights = np.array([method(*given, loss, rate) for rate in RATES])
            errors[i, j] = ((held_out @ weights.T > 0) != (labels[test, None] > 0)).mean(axis=0)
    return errors


def plot(errors, path):
    figure = Figure(figsize=(2.1 * len(errors), 6.6), layout="constrained")
    panels = figure.subplots(len(baselines.LOSSES), len(errors), sharex=True, sharey="col")
    for column, (name, table) in zip(
        panels.reshape(len(panels), -1).T, errors.items(), strict=True
    ):
        for panel, by_method in zip(column, 100 * table, strict=True):
            best = by_method.min()
            panel.axhspan(best, best + 100 * TWO_POINTS, color="0.88")
            for order, (method, curve) in enumerate(zip(METHODS, by_method, strict=True)):
                style = {"linewidth": 2.2, "zorder": 3} if order < 2 else {"linewidth": 0.9}
                panel.semilogx(RATES, curve, label=method, **style)
        column[0].set(title=name, ylim=(100 * table.min() - 1, 100 * table.min() + 18))
        column[-1].set(xlabel="learning rate", xticks=[1e-3, 1, 1e3])
    for panel, loss in zip(panels.reshape(len(panels), -1)[:, 0], baselines.LOSSES, strict=True):
        panel.set_ylabel(f"{loss} loss: test error, %")
    figure.legend(*panel.get_legend_handles_labels(), loc="outside upper center", ncols=6)
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="NAME.csv.gz files with two classes, target last")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--plot", type=Path, default=Path("docs/online_rates.png"))
    options = parser.parse_args()

    errors = {}
    for path in sorted(options.folder.glob("*.csv.gz")):
        rows, labels = prepared(path)
        runs = [errors_of(rows, labels, seed) for seed in range(options.seeds)]
        errors[path.name.split(".")[0]] = np.mean(runs, axis=0)
    plot(errors, options.plot)

    every = np.array(list(errors.values()))
    good = (every <= every.min(axis=(2, 3), keepdims=True) + TWO_POINTS).sum(axis=3)
    print(f"Rates within two points of the best, of {len(RATES) * len(errors)} for each loss")
    print(f"| Method | {' | '.join(baselines.LOSSES)} | All | Best error |")
    print("| --- " * 6 + "|")
    for j, method in enumerate(METHODS):
        counts = " | ".join(map(str, [*good[:, :, j].sum(axis=0), good[:, :, j].sum()]))
        best = every[:, :, j].min(axis=2).mean()
        print(f"| {method} | {counts} | {best:.2%} |")
    for name, counts in zip(errors, good, strict=True):
        print(f"{name}: invariant {counts[:, 0]}, gradient times weight {counts[:, 1]}")


if __name__ == "__main__":
    main()
