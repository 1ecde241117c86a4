"""A pool with its features learnt, ready for any number of selections."""

from __future__ import annotations

from dataclasses import dataclass

from fewlabels._core.errors import InputError, quoted
from fewlabels._features.basis import Features
from fewlabels._features.columns import Column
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
        features = learn_features(pool, columns or profile.columns(), profile.sample)
        if not features.encoder.used:
            reasons = [f"{quoted(c.name)} is {c.treatment}" for c in features.encoder.columns[:4]]
            raise InputError(
                f"{name} has no column that tells its rows apart: {'; '.join(reasons)}. "
                "Add columns that describe each row with numbers, categories or dates."
            )
        spans = profile.high - profile.low
        return cls(pool, features, find_outliers(pool, features.encoder, profile.sample, spans))


def check_not_empty(name: str, n_rows: int, n_columns: int) -> None:
    if not n_rows:
        raise InputError(f"{name} is empty: it has no rows. Give it a row for each thing to label.")
    if not n_columns:
        raise InputError(
            f"{name} is empty: it has no columns to choose by. Add columns that describe each row."
        )
