"""A pool with its features learnt, ready for any number of selections."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fewlabels._core.errors import InputError, quoted
from fewlabels._features.basis import Features
from fewlabels._features.columns import Column, spelling_notes
from fewlabels._pools.factor import learn_features
from fewlabels._pools.outliers import Outlier, find_outliers
from fewlabels._pools.pool import Pool
from fewlabels._pools.profile import profile_pool


@dataclass(frozen=True, eq=False)
class Prepared:
    pool: Pool
    features: Features
    outliers: list[Outlier]

    @classmethod
    def of(cls, pool: Pool, name: str, columns: tuple[Column, ...] | None = None) -> Prepared:
        """Make the first two passes. ``columns`` keeps the parts that a study recorded."""
        profile = profile_pool(pool)
        outliers = find_outliers(pool, profile.sample, profile.high - profile.low)
        # One wild cell would distort the estimate of every blank in its column.
        sample = profile.sample
        for outlier in outliers:
            sample = sample.take(np.flatnonzero(~outlier.cells_in(sample)))
        features = learn_features(pool, columns or profile.columns(), sample)
        if not features.encoder.used:
            reasons = [f"{quoted(c.name)} is {c.treatment}" for c in features.encoder.columns[:4]]
            raise InputError(
                f"{name} has no column that tells its rows apart: {'; '.join(reasons)}. "
                "Add columns that describe each row with numbers, categories or dates."
            )
        used = features.encoder.spans
        return cls(pool, features, [outlier for outlier in outliers if outlier.column in used])

    def notes(self, place: Callable[[int], str]) -> list[str]:
        """Cells that may be typing errors. ``place`` names the row at a position."""
        notes = [
            f"Possible typo at {place(row)}, column {quoted(outlier.column)}: "
            f"{self.pool.take(np.array([row])).numeric([outlier.column]).item():,.10g} is far "
            f"from all the other values, which lie around {outlier.typical:,.4g}. Check the cell."
            for outlier in self.outliers
            for row in outlier.rows
        ]
        for column in self.features.encoder.used:
            notes += spelling_notes(column, len(self.pool))
        return notes


def check_not_empty(name: str, n_rows: int, n_columns: int) -> None:
    if not n_rows:
        raise InputError(f"{name} is empty: it has no rows. Give it a row for each thing to label.")
    if not n_columns:
        raise InputError(
            f"{name} is empty: it has no columns to choose by. Add columns that describe each row."
        )
