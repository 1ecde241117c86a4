"""The features for a number of labels: all of them, or their leading directions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from fewlabels._features.basis import Features, PrincipalTerms
from fewlabels._features.families.family import Sample
from fewlabels._pools.passes.orthonormalize import features_over
from fewlabels._pools.pool import Pool

_LABELS_PER_DIRECTION = 5


@dataclass(frozen=True, eq=False)
class Plan:
    """The family's ``features``, and the ``basis`` that rows are chosen and weighted for."""

    features: Features
    basis: Features
    rank: int
    count: int | None

    @classmethod
    def of(
        cls, pool: Pool, features: Features, count: int | None, sample: Callable[[], Sample]
    ) -> Plan:
        projection = features.encoder.projection
        rank = features.rank
        if projection:
            rank = min(rank + projection.rank - projection.width, len(pool))
        if count is None or (count >= rank and not projection):
            return cls(features, features, rank, count)
        points = sample()
        directions = max(count // _LABELS_PER_DIRECTION, 1)
        leading = PrincipalTerms.learn(features, points.points, points.shares, directions)
        return cls(features, features_over(pool, features.encoder, leading), rank, count)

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
