"""One target's results in plain words, for the terminal and the report alike."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import floor, isfinite, log10

from fewlabels._api.model import Model
from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import counted, listed
from fewlabels._study.pool import POOL_ROW, StudyPool


def figure(value: float, digits: int = 3) -> str:
    """Round for reading.

    >>> figure(68123.4), figure(0.012345), figure(1.2e-11), figure(float("nan"))
    ('68,100', '0.0123', '1.2e-11', 'unknown')
    """
    if not isfinite(value):
        return "unknown"
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.{digits}g}"
    decimals = digits - 1 - floor(log10(abs(value)))
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


@dataclass(frozen=True, eq=False)
class Findings(ABC):
    """A target's model, with what the study knows beside it."""

    target: str
    model: Model
    pool: StudyPool
    pending: IntArray
    failed: IntArray
    far: IntArray

    @property
    @abstractmethod
    def headline(self) -> str:
        """How good the model is, in a few words."""

    @property
    @abstractmethod
    def quality(self) -> str:
        """The same in full, beside what guessing would give."""

    @property
    @abstractmethod
    def advice(self) -> tuple[str, str]:
        """Whether to label more: a short answer, and the reason."""

    @property
    def unlabelled(self) -> int:
        return len(self.pool) - self.model.n_labels

    @property
    def progress(self) -> str:
        counts = [counted(self.model.n_labels, "label")]
        counts += [f"{len(self.pending):,} still empty"] if len(self.pending) else []
        counts += [f"{len(self.failed):,} failed"] if len(self.failed) else []
        return ", ".join(counts)

    @property
    def choice(self) -> str:
        """Which model predicts."""
        if len(self.model.members) == 1:
            return f"Model: {self.model.description}."
        return f"Model: a blend of {self.model.description}, chosen by cross-validation."

    @property
    def cautions(self) -> list[str]:
        return [*self.model.notes, *([far_caution(self.far)] if len(self.far) else [])]


def far_caution(far: IntArray) -> str:
    return (
        f"Far from anything labelled, so their predictions are guesses: {counted(len(far), 'row')} "
        f"({POOL_ROW} {listed((far + 1).tolist(), most=5)})."
    )
