"""A pool with its features learnt, and the excerpt of it that a fit needs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import InputError, condensed, quoted
from fewlabels._core.progress import progress
from fewlabels._features.basis import Features, PrincipalTerms
from fewlabels._features.column_encoders import Encoders
from fewlabels._features.columns import Column, spelling_notes, unused, with_spectrum
from fewlabels._features.families.family import Family, Linear, Sample
from fewlabels._features.families.mapped import Mapped
from fewlabels._pools.grouping import Grouping
from fewlabels._pools.misreadings import (
    Outlier,
    find_outliers,
    misreadings,
    smiles_notes,
    unreadable,
)
from fewlabels._pools.orthonormalize import features_over, learn_features
from fewlabels._pools.pool import Pool
from fewlabels._pools.profile import with_profile
from fewlabels._pools.sketch import by_leverage, sketch_pool
from fewlabels._tables.table import Table

_LINEAR = Linear()
_SAMPLE_ROWS = 4096

_LABELS_PER_DIRECTION = 5


@dataclass(frozen=True, eq=False)
class Prepared:
    """A pool with its linear ``features``, and the family to build on them.

    ``groups`` has a number for each row's group, where groups are labelled whole. The rows in
    ``left_out`` have a cell that no encoder can read, and ``faults`` are the notes that say so.
    """

    pool: Pool
    features: Features
    outliers: list[Outlier]
    family: Family
    sample: Table
    groups: IntArray | None
    left_out: IntArray
    faults: list[str]
    _families: dict[int | None, Features] = field(default_factory=dict)
    _plans: dict[int | None, Plan] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        pool: Pool,
        name: str,
        family: Family = _LINEAR,
        columns: tuple[Column, ...] | None = None,
        seed: int | None = None,
        grouping: Grouping | None = None,
        encoders: Encoders | None = None,
        spectrum: str | None = None,
    ) -> Prepared:
        """Make the first two passes. ``columns`` keeps the parts that a study recorded."""
        check_not_empty(name, len(pool), 1)
        pool = with_profile(pool, seed)
        profile = pool.profile
        groups, are_names = grouping.numbered(pool) if grouping else (None, False)
        # No label can show what the name of a group without labels does.
        naming = grouping.name if grouping and grouping.cells is None and are_names else None
        columns = columns or tuple(
            unused(c.name, c.kind, "it names the groups")
            if c.name == naming and c.kind != "date"
            else c
            for c in profile.columns()
        )
        check_not_empty(name, len(pool), len(columns))
        columns = tuple(
            replace(c, blank=b) if (b := pool.blank.get(c.name)) else c for c in columns
        )
        if spectrum:
            columns = with_spectrum(columns, profile.sample, spectrum)
        if encoders:
            columns = encoders.applied(columns, profile.sample, len(pool), naming)
        left_out, faults = unreadable(pool, columns)
        if len(left_out) == len(pool):
            start = profile.sample.folder or "the current folder"
            raise InputError(
                f"No row of {name} can be used. {' '.join(faults)} "
                f"Any relative path of a picture starts at {start}."
            )
        outliers = find_outliers(pool, profile.sample, profile.moments)
        # One wild cell would distort the estimate of every blank in its column.
        sample = profile.sample
        for outlier in outliers:
            sample = sample.take(np.flatnonzero(~outlier.cells_in(sample)))
        features = learn_features(pool, columns, sample, profile)
        if not features.encoder.width:
            reasons = [f"{quoted(c.name)} is {c.treatment}" for c in features.encoder.columns[:4]]
            remedy = "Add columns that describe each row with numbers, categories or dates."
            raise InputError(
                f"{name} has no column that tells its rows apart: {'; '.join(reasons)}. "
                + " ".join(smiles_notes(columns, sample) or [remedy])
            )
        used = [column.name for column in features.encoder.used if column.width]
        # An extreme value of the user's own functions was not typed by anyone.
        outliers = [o for o in outliers if o.column in used and not isinstance(family, Mapped)]
        return cls(pool, features, outliers, family, sample, groups, left_out, faults)

    @property
    def mapping(self) -> Mapped | None:
        """The user's own features, where those made the pool's columns."""
        return self.family if isinstance(self.family, Mapped) else None

    def plan(self, count: int | None) -> Plan:
        """The features for this many labels in all, or for an epsilon, which needs no count."""
        if count in self._plans:
            return self._plans[count]
        basis = features = self._family_features(count if self.family._follows_budget else None)
        rank, projection = features.rank, features.encoder.projection
        if projection:
            rank = min(rank + projection.rank - projection.width, len(self.pool))
        if count is not None and (count < rank or projection):
            directions = max(count // _LABELS_PER_DIRECTION, 1)
            leading = PrincipalTerms.learn(features, self._points, directions)
            basis = features_over(self.pool, features.encoder, leading)
        return self._plans.setdefault(count, Plan(features, basis, rank, count))

    def excerpt(self, plan: Plan, rows: IntArray, seed: int) -> Excerpt:
        table, size = self.pool.take(rows), len(self.pool)
        groups = None if self.groups is None else self.groups[rows]
        return Excerpt(
            plan, self.family, self.outliers, rows, table, self.sample, size, seed, groups
        )

    def _family_features(self, count: int | None) -> Features:
        if isinstance(self.family, Linear | Mapped):
            return self.features
        if count not in self._families:
            progress("Building the features")
            expansion = self.family._expansion(self._points, count)
            self._families[count] = features_over(self.pool, self.features.encoder, expansion)
        return self._families[count]

    @cached_property
    def _points(self) -> Sample:
        """Drawn by leverage to hold the extremes, and with a fixed seed to be the same for all."""
        sketch = sketch_pool(self.pool, self.features, by_leverage, _SAMPLE_ROWS, seed=0)
        return Sample(self.features.encoder, sketch.points, sketch.shares)

    def notes(self, place: Callable[[int], str]) -> list[str]:
        """Cells that may be mistyped or misread. ``place`` names the row at a position."""
        notes = [
            f"Possible typo at {place(row)}, column {quoted(outlier.column)}: "
            f"{self.pool.take(np.array([row])).numeric([outlier.column]).item():,.10g} is far "
            f"from all the other values, which lie around {outlier.typical:,.4g}. Check the cell."
            for outlier in self.outliers
            for row in outlier.rows
        ]
        for column in self.features.encoder.used:
            notes += [] if column.spacing else spelling_notes(column, len(self.pool))
        if self.pool.profile and not self.mapping:
            notes += misreadings(self.features.encoder.used, self.pool.profile)
            notes += smiles_notes(self.features.encoder.columns, self.sample)
        return condensed(notes) + self.faults + self.ranges_notes

    @property
    def ranges_notes(self) -> list[str]:
        return [
            f"The rows are {len(self.pool):,} candidate settings from the ranges. Errors, means "
            "and best rows are over those candidates. The model predicts any settings."
        ] * self.features.encoder.is_from_ranges


def check_not_empty(name: str, n_rows: int, n_columns: int) -> None:
    if not n_rows:
        raise InputError(f"{name} is empty: it has no rows. Give it a row for each thing to label.")
    if not n_columns:
        raise InputError(
            f"{name} is empty: it has no columns to choose by. Add columns that describe each row."
        )


@dataclass(frozen=True, eq=False)
class Plan:
    """The family's ``features``, and the ``basis`` that rows are chosen and weighted for."""

    features: Features
    basis: Features
    rank: int
    count: int | None

    @property
    def is_regularised(self) -> bool:
        return self.basis is not self.features or self.features.encoder.projection is not None

    @property
    def notes(self) -> list[str]:
        if not self.is_regularised:
            return []
        reason = f"The model has {self.rank:,} unknowns, which is more than it will have labels"
        if self.features.encoder.projection:
            reason = "The pool's words or columns are too many to fit one by one"
        return [
            f"{reason}. So the rows are chosen for the pool's main patterns, and the fit will be "
            "regularised, which holds weak effects near zero."
        ]


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Some ``rows`` in ascending order with their ``table`` of cells, and a random ``sample``.

    ``groups`` has a number for each row's group, where groups are labelled whole.
    """

    plan: Plan
    family: Family
    outliers: list[Outlier]
    rows: IntArray
    table: Table
    sample: Table
    pool_size: int
    seed: int
    groups: IntArray | None = None

    def at(self, rows: IntArray) -> Excerpt:
        return self._taken(self.rows.searchsorted(rows))

    def joined(self, other: Excerpt) -> Excerpt:
        rows, table = np.append(self.rows, other.rows), self.table.stacked_on(other.table)
        groups = None if other.groups is None else np.r_[self.groups, other.groups]
        both = replace(self, rows=rows, table=table, groups=groups)
        return both._taken(np.unique(rows, return_index=True)[1])

    def _taken(self, at: IntArray) -> Excerpt:
        groups = None if self.groups is None else self.groups[at]
        return replace(self, rows=self.rows[at], table=self.table.take(at), groups=groups)
