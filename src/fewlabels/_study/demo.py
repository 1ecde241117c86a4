"""The demo's jobs, on tables that come with scikit-learn and whose labels are all known."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib import image
from scipy.ndimage import zoom
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits

from fewlabels._api.fit import fit
from fewlabels._api.model import Model
from fewlabels._api.select import select
from fewlabels._core.arrays import IntArray
from fewlabels._study.study import Study

_BATCHES = 4


@dataclass(frozen=True)
class Job:
    """A pool, its true labels, and the ``loss`` of a model with its labelled rows."""

    name: str
    title: str
    source: str
    pool: pl.DataFrame
    target: str
    truth: Any
    goal: str
    measure: str
    loss: Callable[[Model, IntArray], float]

    def keep_study(self, folder: Path, budget: int, seed: int, level: float | None) -> Model:
        """Do the job once as a study, which leaves its sheets, predictions and report."""
        study = Study.create(folder, self.pool, self.target, goal=self.goal, random_state=seed)
        for size in _batch_sizes(budget):
            rows = study.ask(size).rows
            study.tell(rows, self.truth[rows])
        return study.fit(level=level)

    def chosen_loss(self, budget: int, seed: int) -> float:
        rows = np.empty(0, np.int64)
        for size in _batch_sizes(budget):
            known = self.truth[rows]
            batch = select(
                self.pool, size, goal=self.goal, labeled=rows, known_labels=known, random_state=seed
            )
            rows = np.append(rows, batch.rows)
        return self.loss(fit(batch, self.truth[batch.rows], known_labels=known), rows)

    def random_loss(self, count: int, seed: int) -> float:
        """Random rows get the same model, so that only the choice of rows differs."""
        batch = select(self.pool, count, method="uniform", random_state=seed)
        return self.loss(fit(batch, self.truth[batch.rows]), batch.rows)


def _batch_sizes(budget: int) -> list[int]:
    return [(budget + batch) // _BATCHES for batch in reversed(range(_BATCHES))]


def sort_pictures() -> Job:
    digits = load_digits()
    names = np.array(
        ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
    )
    pool, truth = pl.DataFrame({"pixels": digits.data}), names[digits.target]
    return Job(
        name="pictures",
        title="Sort 1,797 pictures of handwritten digits by their pixels",
        source="Alpaydin and Kaynak, 1998",
        pool=pool,
        target="digit",
        truth=truth,
        goal="predict",
        measure="Pictures in the wrong class",
        loss=lambda model, _: np.sum(model.predict(pool) != truth),
    )


def count_tumours() -> Job:
    tumours = load_breast_cancer()
    truth = tumours.target_names[tumours.target]
    count = np.sum(truth == "malignant")
    return Job(
        name="total",
        title="Count the malignant tumours among 569",
        source="Wolberg, Street and Mangasarian, 1995",
        pool=pl.DataFrame(tumours.data, schema=tumours.feature_names.tolist(), orient="row"),
        target="diagnosis",
        truth=truth,
        goal="mean",
        measure="Miss of the estimated count",
        loss=lambda model, _: abs(model.total()["malignant"].value - count),
    )


def find_patients() -> Job:
    patients = load_diabetes(scaled=False)
    worst = np.argsort(patients.target)[-20:]
    return Job(
        name="best",
        title="Find the 20 of 442 patients whose diabetes goes furthest in a year",
        source="Efron, Hastie, Johnstone and Tibshirani, 2004",
        pool=pl.DataFrame(patients.data, schema=patients.feature_names, orient="row"),
        target="progression",
        truth=patients.target,
        goal="max",
        measure="Patients not found, of the 20",
        loss=lambda _, rows: len(np.setdiff1d(worst, rows)),
    )


def digits_to_label(folder: Path, budget: int, seed: int) -> Path:
    """Start a study of the digits from 1 to 4, and return the folder of their pictures."""
    digits = load_digits()
    pixels = digits.images[np.isin(digits.target, [1, 2, 3, 4])]
    names = [f"digit-{number}.png" for number in range(1, len(pixels) + 1)]
    pool = pl.DataFrame({"picture": names, "pixels": pixels.reshape(len(pixels), -1)})
    study = Study.create(
        folder, pool, "digit", id="picture", task="classification", budget=budget, random_state=seed
    )
    study.remember(classes={"digit": [1, 2, 3, 4]})
    (pictures := folder / "pictures").mkdir()
    for name, picture in zip(names, pixels, strict=True):
        enlarged = zoom(np.pad(picture, 2), 8)
        image.imsave(pictures / name, enlarged, cmap="gray_r", vmin=1.5, vmax=16)
    return pictures
