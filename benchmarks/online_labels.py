"""Labels chosen from a stream against random ones, on real tables with the target last."""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from fewlabels import OnlineRegressor, StreamSampler
from fewlabels._importance_updates.inputs import LearnerSettings, Rows
from fewlabels._importance_updates.learner import Learner
from fewlabels._importance_updates.least_squares import EXACT_FEATURES
from fewlabels._labels.labels import ClassTarget
from fewlabels._labels.streamed import batch_labels
from fewlabels._streams.file_stream import FileStream
from fewlabels._streams.minibatch import HashedLearner, Minibatch, StreamRoles
from fewlabels._streams.validation import ActiveReplay, learn_batch

RATE = 0.1
TRAINING_SHARE = 0.7

# Random labelling is tried at these multiples of the rate, the last being every label.
MULTIPLES = [0.25, 0.5, 1, 1.5, 2, 3, 4, 5, 7, 10]

# For amounts: how the stream drifts, the label rate, and the labels for each dimension.
CASES = [
    *((None, rate, count) for rate in (RATE, 0.01) for count in (5, 10, 20)),
    *((drift, RATE, count) for drift in ("features", "labels") for count in (10, 20)),
]


def whole_file(path, loss):
    """The table as ``fewlabels learn`` hashes it, in one batch."""
    target = pl.read_csv(path, n_rows=0, infer_schema=False).columns[-1]
    with FileStream(path, roles=StreamRoles(target), choices={"loss": loss}).batches() as (
        _,
        batches,
    ):
        parts = list(batches)
    starts = np.cumsum(np.concatenate([[0], *(np.diff(part.rows.starts) for part in parts)]))
    features = np.concatenate([part.rows.features for part in parts])
    # Numbering the hashes in use changes no result, and makes a new model quick to start.
    used, features = np.unique(features, return_inverse=True)
    rows = Rows.sparse(starts, features, np.concatenate([part.rows.values for part in parts]))
    return rows, np.concatenate([part.answers() for part in parts]), len(used)


def matrix_of(rows, width):
    return csr_array((rows.values, rows.features, rows.starts), shape=(len(rows), width))


def least_squares_error(matrix, labels):
    centred = matrix - matrix.mean(axis=0)
    centred, own = centred[:, np.ptp(matrix, axis=0) > 0], labels - labels.mean()
    centred /= centred.std(axis=0)
    return np.mean((centred @ np.linalg.lstsq(centred, own, rcond=1e-9)[0] - own) ** 2)


def batch_of(rows, answers, has_classes):
    if not has_classes:
        return Minibatch(rows, batch_labels(answers), np.ones(len(rows)))
    classes, indices = np.unique(answers, return_inverse=True)
    labels = batch_labels(indices.astype(float), target=ClassTarget(tuple(classes)))
    return Minibatch(rows, labels, np.ones(len(rows)))


def one_split(rows, answers, width, settings, seed):
    """Labels spent and test errors: unweighted, weighted, then random at each multiple."""
    random = np.random.default_rng(seed)
    train, test = np.split(random.permutation(len(rows)), [int(TRAINING_SHARE * len(rows))])
    stream, held_out = (
        batch_of(rows.take(train), answers[train], settings.has_classes),
        rows.take(test),
    )

    def test_error(learner):
        return learner.errors(learner.guesses(learner.scores(held_out)), answers[test]).mean()

    results = []
    for weighted in False, True:
        replay = ActiveReplay(HashedLearner(settings, width), RATE, seed, weighted)
        list(replay.learn(stream, []))
        results.append((replay.labels / len(train), test_error(replay.learner)))
    draws = random.random(len(train))
    for multiple in MULTIPLES:
        kept = train[draws < multiple * RATE]
        learner = Learner(settings, width)
        list(
            learn_batch(learner, batch_of(rows.take(kept), answers[kept], settings.has_classes), [])
        )
        results.append((len(kept) / len(train), test_error(learner)))
    return results


def random_needs(spent, error, curve):
    """The labels at which random ones first do as well, as a multiple of those spent."""
    shares, errors = curve.T
    if errors.min() > error:
        return f"over {shares[-1] / spent:.0f}"
    reached = int(np.argmax(errors <= error))
    if not reached:
        return f"under {shares[0] / spent:.1f}"
    pair = [reached, reached - 1]
    return f"{np.exp(np.interp(error, errors[pair], np.log(shares[pair]))) / spent:.1f}"


def classification(folder, seeds):
    print(
        "| Table | Spent | All labels | Random | Chosen | Random needs | With 1/P | Random needs |"
    )
    print("| --- " * 8 + "|")
    for path in sorted(folder.glob("*.csv.gz")):
        table = whole_file(path, "logistic")
        results = np.mean(
            [one_split(*table, LearnerSettings("logistic"), s) for s in seeds], axis=0
        )
        chosen, weighted, curve = results[0], results[1], results[2:]
        print(
            f"| {path.name.split('.')[0]} | {chosen[0]:.1%} | {curve[-1, 1]:.2%} "
            f"| {curve[MULTIPLES.index(1), 1]:.2%} | {chosen[1]:.2%} "
            f"| {random_needs(*chosen, curve)} "
            f"| {weighted[1]:.2%} | {random_needs(*weighted, curve)} |",
            flush=True,
        )


def drifting_stream(standard, labels, length, drift, random):
    """The rows of a stream, and their labels as it tells them."""
    stream = random.choice(len(labels), length, replace=False)
    if drift == "features":
        stream = stream[np.argsort(standard[stream] @ random.normal(size=standard.shape[1]))]
    if drift != "labels":
        return stream, labels[stream]
    earlier = random.choice(len(labels), length, replace=False)
    return np.r_[earlier, stream], np.r_[2 * labels.mean() - labels[earlier], labels[stream]]


def excess_ratio(matrix, labels, per_dimension, rate, seeds, drift=None, weighted=None):
    """The median excess error of chosen rows over that of as many random ones, and the spending.

    The stream is as long as it takes to spend ``per_dimension`` labels, or is the whole table.
    """
    varying = matrix[:, np.ptp(matrix, axis=0) > 0]
    standard = (varying - varying.mean(axis=0)) / varying.std(axis=0)
    budget = per_dimension * (1 + np.linalg.matrix_rank(standard, rtol=1e-7))
    best, length = least_squares_error(matrix, labels), min(len(labels), round(budget / rate))
    results = []
    for seed in seeds:
        random = np.random.default_rng(seed)
        stream, told = drifting_stream(standard, labels, length, drift, random)
        # No label changes which amounts are asked for, so one call does for the whole stream.
        sampler = StreamSampler(OnlineRegressor(), budget / length, seed, weighted=weighted)
        queries = sampler.ask(matrix[stream])
        sampler.tell(queries, told[queries.rows])
        kept = np.sort(random.choice(len(told), len(queries), replace=False))
        fits = sampler.model, OnlineRegressor().fit(matrix[stream[kept]], told[kept])
        errors = [np.mean((matrix @ fit.coef_ + fit.intercept_ - labels) ** 2) for fit in fits]
        results.append([*np.subtract(errors, best), len(queries) / len(told) * length / budget])
    chosen, at_random, _ = np.median(results, axis=0)
    return chosen / at_random, np.mean(results, axis=0)[2]


def narrow_tables(folder):
    tables = {}
    for path in sorted(folder.glob("*.csv.gz")):
        rows, labels, width = whole_file(path, "squared")
        if width <= EXACT_FEATURES:
            tables[path.name.split(".")[0]] = matrix_of(rows, width).toarray(), labels
    return tables


def regression(folder, seeds, weighted):
    tables = narrow_tables(folder)
    print("| Drift | Rate | Labels a dimension | Spent | Geometric mean | Median | Worst | Each |")
    print("| --- " * 8 + "|")
    for drift, rate, count in CASES:
        found = [
            excess_ratio(*each, count, rate, seeds, drift, weighted) for each in tables.values()
        ]
        ratios, spent = np.transpose(found)
        each = ", ".join(f"{name} {ratio:.2f}" for name, ratio in zip(tables, ratios, strict=True))
        print(
            f"| {drift or 'none'} | {rate:.0%} | {count} | {spent.mean():.2f} "
            f"| {np.exp(np.log(ratios).mean()):.2f} | {np.median(ratios):.2f} "
            f"| {ratios.max():.2f} | {each} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["classification", "regression"])
    parser.add_argument("folder", type=Path, help="a folder of NAME.csv.gz files")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--weighted", action="store_true", default=None, help="amounts by 1 / P")
    options = parser.parse_args()
    if options.task == "classification":
        classification(options.folder, range(options.seeds))
    else:
        regression(options.folder, range(options.seeds), options.weighted)


if __name__ == "__main__":
    main()
