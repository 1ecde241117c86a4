"""What the labels are for, and so what a batch should improve."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from fewlabels._labels.labels import Labels
from fewlabels._pools.plan import Plan
from fewlabels._pools.prepared import Prepared
from fewlabels._selection.balanced.guidance import Guidance


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a goal may go by: the pool, its features, and each target's labels so far."""

    prepared: Prepared
    plan: Plan
    targets: list[Labels]
    seed: int


class Goal(Protocol):
    def guidance(self, evidence: Evidence) -> Guidance:
        """Steer the next batch. ``targets`` is empty for the first."""
