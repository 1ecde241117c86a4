"""One target's results in plain words, for the terminal and the report alike."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from fewlabels._api.model import Model
from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import Naming, counted
from fewlabels._goals.audit import Audit
from fewlabels._goals.goal import Aim
from fewlabels._goals.thresholds import Demand
from fewlabels._labels.labels import Labels
from fewlabels._models.least_squares import Coefficient
from fewlabels._pools.prepared import Prepared
from fewlabels._report.answer import Answer, Details
from fewlabels._report.wording import level_name
from fewlabels._storage.study_record import Batch

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

_SEARCHED = (
    "A search chooses rows for being good, so the labels show little of the rest of the pool, and "
    "the model's stated error there is rough. To measure it, run more with --check."
)


class ReportedPool(Protocol):
    """What findings need of a study's pool."""

    def __len__(self) -> int: ...

    @property
    def prepared(self) -> Prepared: ...

    def frame(self, rows: IntArray) -> pl.DataFrame: ...

    def row_name(self, row: int) -> str: ...

    def row_names(self, rows: Sequence[int]) -> str: ...


@dataclass(frozen=True, eq=False)
class Findings(ABC):
    """A target's model, with what the study knows beside it.

    Attributes
    ----------
    far : ndarray
        The positions of the rows that are far from any label.
    unsure : int
        How many unlabelled rows have no clear answer.
    wanted : float, optional
        An error to plan for.
    are_bounds_assumed : bool
        Whether the model took its bounds from the labels, and not from the user.
    check, checked_fits
        The labels that are held out to judge the model, and how many fits they have judged.
    batches, searched
        The rows of each batch, and those that a search chose for being good.
    records, targets
        How each batch was drawn, and the names of all the study's targets.
    """

    target: str
    model: Model
    pool: ReportedPool
    labels: Labels
    far: IntArray
    unsure: int
    wanted: float | None
    are_bounds_assumed: bool
    answers: tuple[Answer, ...] = ()
    check: Labels | None = None
    checked_fits: int = 0
    demand: Demand | None = None
    batches: Sequence[IntArray] = ()
    searched: IntArray = field(default_factory=lambda: np.empty(0, np.int64))
    records: Sequence[Batch] = ()
    targets: Sequence[str] = ()

    @property
    def compares_targets(self) -> bool:
        return bool({*self.aim.compare} & {*self.targets})

    @property
    def aim(self) -> Aim:
        return self.model._population.aim

    @property
    def audit(self) -> Audit | None:
        population = self.model._population
        if self.aim.size and population.predictions(self.model._posterior):
            population.estimator(self.model._posterior)
        return population.audit if self.aim.size else None

    @property
    def is_over_ranges(self) -> bool:
        return self.model._posterior.training.features.encoder.is_from_ranges

    @property
    def rests_on_model(self) -> bool:
        """An audit's answer does not, so nothing is said of the model there."""
        return not (self.goal_answer and "audit" in self.goal_answer.summary)

    @property
    def level(self) -> float:
        return self.model._posterior.level

    @property
    def interval(self) -> str:
        """Such as "90% interval"."""
        return f"{level_name(self.level)} interval"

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
    def advice_for_predictions(self) -> tuple[str, str]:
        """Whether to label more: a short answer, and the reason."""

    @property
    def goal_answer(self) -> Answer | None:
        """The answer to the study's goal, or None where that is to predict."""
        return next((answer for answer in self.answers if answer.advice), None)

    @property
    def reported(self) -> list[Answer]:
        """What the report and the page show. A goal calls only for the answers that bear on it."""
        return [each for each in self.answers if each.is_shown or not self.goal_answer]

    @property
    def advice(self) -> tuple[str, str]:
        if not self.unlabelled and not self.goal_answer:
            return "No.", "Every row has a label."
        answer, why = (self.goal_answer and self.goal_answer.advice) or self.advice_for_predictions
        if self.n_groups and self.unlabelled:
            size = counted(round(self.model.n_labels / self.n_groups), "label")
            why += f" A budget counts groups, and each has brought about {size}."
        return answer, why

    @property
    def n_groups(self) -> int:
        """The number of groups that the model was judged by, or 0 if rows were held out singly."""
        groups = self.model._posterior.training.groups
        return 0 if groups is None else int(groups.max()) + 1

    @property
    def coefficients(self) -> list[Coefficient]:
        """The coefficients, if a linear fit predicts and predictions are the goal."""
        return []

    @property
    def details(self) -> Details | None:
        """A table for the terminal."""
        return None

    @property
    def summary(self) -> dict[str, Any]:
        """The findings for scripts."""
        region = self.model._failures
        return {
            "task": self.model.task,
            "model": self.model.members,
            "level": self.level,
            "labels": self.model.n_labels,
            "labelled_groups": self.n_groups or None,
            "pending": len(self.labels.pending),
            "failed": len(self.labels.failed),
            "failure_region": region and {"where": region.where, "share": region.share},
            "advice": " ".join(self.advice),
            "far_pool_rows": self.far + 1,
            "notes": self.cautions,
            **{key: value for each in self.answers for key, value in each.summary.items()},
        }

    def figures(self) -> dict[str, Figure]:
        """The target's own plots, by the names that the report knows them by."""
        return {}

    @property
    def is_searched(self) -> bool:
        """Whether some labels were chosen for being good, and so cannot speak for the pool."""
        return bool(np.isin(self.searched, self.labels.measured).any())

    @property
    def unlabelled(self) -> int:
        return len(self.pool) - int(np.count_nonzero(self.labels.measured < len(self.pool)))

    @property
    def progress(self) -> str:
        counts, rows = [counted(self.model.n_labels, "label")], len(self.labels.measured)
        counts[0] += f" of {counted(rows, 'row')}" if rows < self.model.n_labels else ""
        counts[0] += f" in {counted(self.n_groups, 'group')}" if self.n_groups else ""
        if limits := np.count_nonzero(self.labels.sides):
            counts.append(f"{limits:,} given as limits")
        counts += [f"{len(self.labels.pending):,} still empty"] if len(self.labels.pending) else []
        counts += [f"{len(self.labels.failed):,} failed"] if len(self.labels.failed) else []
        return ", ".join(counts)

    @property
    def choice(self) -> str:
        """Which model predicts."""
        if len(self.model.members) == 1:
            return f"Model: {self.model.description}."
        return f"Model: a blend of {self.model.description}, chosen by cross-validation."

    @property
    def check_cautions(self) -> list[str]:
        """For the answers that tell measured rows from predicted ones."""
        caution = "The check's rows count as not yet measured until fit --release-check."
        return [caution] if self.check and len(self.check.measured) else []

    @property
    def cautions(self) -> list[str]:
        shown = [note for answer in self.answers if answer.is_shown for note in answer.cautions]
        if not self.rests_on_model:
            return shown
        shown += [_SEARCHED] * self.is_searched
        is_far = len(self.far) and self.aim.goal != "mean"
        far = [far_caution(self.far, self.pool.row_names)] if is_far else []
        return list(dict.fromkeys([*self.model.notes, *shown, *far]))


def far_caution(far: IntArray, names: Naming) -> str:
    return (
        f"Far from anything labelled, so their predictions are guesses: {counted(len(far), 'row')} "
        f"({names(far.tolist())})."
    )
