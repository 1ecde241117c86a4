"""A table whose labels are all known, on which any choice of rows can be scored."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from fewlabels._api.select_rows import select_from
from fewlabels._core.arrays import FloatArray, IntArray, evenly_spaced
from fewlabels._core.errors import InputError, counted, quoted
from fewlabels._features.basis import Features
from fewlabels._goals.goal import Aim
from fewlabels._labels.labels import Labels
from fewlabels._labels.parser import parse_labels
from fewlabels._labels.targets import Task
from fewlabels._labels.typed import TypedColumn
from fewlabels._models.fitting import fit_posterior
from fewlabels._models.kinds import Kind
from fewlabels._models.problem import Inputs
from fewlabels._pools.pool import Pool
from fewlabels._pools.prepared import Prepared
from fewlabels._selection.constraints import Constraints, Size
from fewlabels._selection.methods import Request
from fewlabels._selection.weighting import Method
from fewlabels._study.pool.roles import filled_cells
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._tables.table import Table

MAX_ROWS = 50_000
# A flexible model takes long on more rows than these, to predict and to fit.
MOST_PREDICTED, MOST_FITTED = 5000, 2000


@dataclass(frozen=True, eq=False)
class LabelledTable:
    """The labelled rows of a table, as a pool of their own."""

    prepared: Prepared
    table: Table
    labels: Labels
    kind: Kind
    _encoded: dict[Features, Inputs] = field(default_factory=dict)

    @classmethod
    def of(cls, pool: StudyPool, task: Task | None, kind: Kind, seed: int) -> LabelledTable:
        source, name = pool.source, pool.roles.targets[0]
        column = source.column(name, "a replay needs the true labels")
        filled = filled_cells(pool.cells, column)
        labels = parse_labels([TypedColumn(filled, column, filled.positions)], task, name)
        source.notes.extend(labels.notes)
        if not len(rows := labels.measured):
            raise InputError(
                f"{source.name} has no labels in {quoted(name)}. Give a table that is labelled."
            )
        if blank := len(pool) - len(rows):
            source.notes.append(f"Left out {counted(blank, 'row')} without a label.")
        if labels.sides.any():
            raise InputError(
                f"{source.name} has limits such as <0.1 in {quoted(name)}, and a replay needs the "
                "true labels. Give a table without those rows."
            )
        if len(rows) > (most := MOST_PREDICTED if kind.adapts else MAX_ROWS):
            source.notes.append(f"Replayed on {most:,} random rows of {len(rows):,}.")
            rows = np.sort(np.random.default_rng(seed).choice(rows, most, replace=False))
        table, labels = (
            pool.table.take(rows),
            replace(labels.for_fit(rows), rows=np.arange(len(rows))),
        )
        prepared = Prepared.of(
            Pool.of(table), source.name, pool.family, encoders=pool.encoders, spectrum=pool.spectrum
        )
        source.notes.extend(prepared.notes(lambda at: pool.row_name(int(rows[at]))))
        return cls(prepared, table, labels, kind)

    @property
    def has_classes(self) -> bool:
        return self.labels.target.task == "classification"

    @property
    def is_batched(self) -> bool:
        """Whether earlier labels help to choose later rows."""
        return self.has_classes or self.kind.adapts

    def full_error(self, planned: int) -> float:
        """A flexible model would know its own rows by heart, so it is judged on held-out ones."""
        rows = self.labels.rows
        if not self.kind.adapts:
            return self.error(rows, np.ones(len(rows)), planned)
        own = self.labels.for_fit(rows[evenly_spaced(len(rows), MOST_FITTED)])
        excerpt = self.prepared.excerpt(self.prepared.plan(planned), own.rows, 0)
        fitted = fit_posterior(excerpt, own, np.ones(len(own)), self.kind)
        guesses = fitted.target.likeliest(fitted.held_out)
        return own.target.error(fitted.training.labels, guesses)

    def chosen_errors(self, budgets: list[int], method: Method, seed: int) -> list[float]:
        """One selection for each budget. In batches, each adds to the one before."""
        errors, held = [], np.empty(0, dtype=np.int64)
        for budget in budgets:
            request = Request(method, Constraints(Size(budget - len(held)), held, held), seed)
            targets = {"": self.labels.for_fit(held)} if len(held) else {}
            design = select_from(self.prepared, request, Aim(), targets)._design
            errors.append(self.error(design.excerpt.rows, design.weights, budget))
            held = design.excerpt.rows if self.is_batched else held
        return errors

    def error(self, rows: IntArray, weights: FloatArray, planned: int) -> float:
        """The fit on these rows, scored on all. It is sized for ``planned`` labels."""
        plan, own = self.prepared.plan(min(planned, len(rows))), self.labels.for_fit(rows)
        if self.has_classes and not np.ptp(own.values):
            return self.labels.error_of(np.array([own.target.label(0)], dtype=object))
        excerpt = self.prepared.excerpt(plan, own.rows, 0)
        fitted = fit_posterior(excerpt, own, weights[np.argsort(rows)], self.kind)
        if plan.features not in self._encoded:
            self._encoded[plan.features] = Inputs.of(plan.features, self.table)
        inputs = (
            fitted.inputs(self.table) if fitted.training.typos else self._encoded[plan.features]
        )
        return self.labels.error_of(fitted.target.likeliest(fitted.predict(inputs)))
