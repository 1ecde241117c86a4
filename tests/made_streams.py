"""Streams to test on."""

from pathlib import Path

import numpy as np

from fewlabels import OnlineClassifier, OnlineRegressor

CLASS_LOSSES = ["logistic", "hinge", "exponential"]
LOSSES = ["squared", "quantile", "poisson", *CLASS_LOSSES]


def model_for(loss, **settings):
    return (OnlineClassifier if loss in CLASS_LOSSES else OnlineRegressor)(loss, **settings)


def stream(loss="squared", n_rows=300, n_columns=4, seed=0, n_classes=2, noise=0.3):
    """Rows with some zeros, and labels that suit the loss."""
    random = np.random.default_rng(seed)
    rows = random.normal(size=(n_rows, n_columns)) * (random.random((n_rows, n_columns)) < 0.8)
    signals = rows @ random.normal(size=(n_columns, n_classes)) / 2
    signals += noise * random.normal(size=signals.shape)
    if loss in CLASS_LOSSES:
        return rows, signals.argmax(axis=1)
    return rows, random.poisson(np.exp(signals[:, 0] / 2)) if loss == "poisson" else signals[:, 0]


def drive(sampler, rows, labels, size=1, delay=0):
    """Ask about ``size`` rows at a time, and tell ``delay`` asks later. Return all queries."""
    asked = []
    for start in range(0, len(rows), size):
        asked.append((sampler.ask(rows[start : start + size]), labels[start : start + size]))
        if len(asked) > delay:
            queries, known = asked[-1 - delay]
            sampler.tell(queries, known[queries.rows])
    return [queries for queries, _ in asked]


def heavy_importances(count, seed=0):
    return 1 / np.random.default_rng(seed).uniform(1e-3, 1, count)


def weights_of(model):
    return np.c_[np.atleast_2d(model.coef_), model.intercept_]


def vw_lines(rows, labels, importances=None):
    """Feature j is called j, so it hashes to column j."""
    importances = np.ones(len(rows)) if importances is None else importances
    return [
        f"{label} {importance} | " + " ".join(f"{j}:{value}" for j, value in enumerate(row))
        for row, label, importance in zip(rows, labels, importances, strict=True)
    ]


def write_lines(path, lines):
    Path(path).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def read_lines(path):
    return Path(path).read_text(encoding="utf-8-sig").splitlines()
