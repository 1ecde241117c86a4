"""A table whose labels are all known, on which any choice of rows can be scored."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from fewlabels._api.labels import Target, Task
from fewlabels._api.prepared import Prepared
from fewlabels._api.select import select_from
from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError, counted, quoted
from fewlabels._core.threads import cores
from fewlabels._features.basis import Features
from fewlabels._models.linear import LinearFit
from fewlabels._models.logistic import logistic
from fewlabels._models.problem import Inputs, Problem
from fewlabels._models.ridge import ridge
from fewlabels._pools.pool import Pool
from fewlabels._selection.design import Method
from fewlabels._study.class_cells import ClassNames, are_classes, typed_cells
from fewlabels._study.label_cells import pool_labels
from fewlabels._study.pool import StudyPool
from fewlabels._tables.table import Table

MAX_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Trial:
    """The labelled rows of a table, as a pool of their own."""

    prepared: Prepared
    table: Table
    target: Target
    _encoded: dict[Features, Inputs] = field(default_factory=dict)

    @classmethod
    def of(cls, pool: StudyPool, task: Task | None, seed: int) -> Trial:
        source, name = pool.source, pool.roles.targets[0]
        target = _all_labels(pool, task)
        rows = np.flatnonzero(~np.isnan(target.values))
        if not len(rows):
            raise InputError(
                f"{source.name} has no labels in {quoted(name)}. Give a table that is labelled."
            )
        if blank := len(pool) - len(rows):
            source.notes.append(f"Left out {counted(blank, 'row')} without a label.")
        if len(rows) > MAX_ROWS:
            source.notes.append(f"Replayed on {MAX_ROWS:,} random rows of {len(rows):,}.")
            rows = np.sort(np.random.default_rng(seed).choice(rows, MAX_ROWS, replace=False))
        table = pool.table.take(rows)
        return cls(Prepared.of(Pool.of(table), source.name, pool.family), table, target.at(rows))

    def chosen_errors(self, budgets: list[int], method: Method, seed: int) -> list[float]:
        """One selection for each budget. For classes, each adds to the one before."""
        errors, held = [], np.empty(0, dtype=np.int64)
        for budget in budgets:
            size = budget - len(held), None, None
            classes = [(held, self._among(held))] if len(held) else []
            chosen = select_from(self.prepared, size, method, held, held, None, seed, (), classes)
            rows = np.append(held, chosen.rows)
            errors.append(
                self.error(rows, np.append(chosen.labeled_weights, chosen.weights), budget)
            )
            held = rows if self.target.classes else held
        return errors

    def error(self, rows: IntArray, weights: FloatArray, planned: int) -> float:
        """The family's own fit on these rows, scored on all. It is sized for ``planned`` labels."""
        plan, labels = self.prepared.plan(min(planned, len(rows))), self.target.values
        if plan.features not in self._encoded:
            self._encoded[plan.features] = Inputs.of(plan.features, self.table)
        inputs, shares = self._encoded[plan.features], weights / weights.sum()
        own = self._among(rows)
        with cores():
            if own.classes:
                found = np.unique(labels[rows])
                if len(found) == 1:
                    return float(np.mean(labels != found[0]))
                problem = Problem(inputs.take(rows), own.outputs, shares, inputs, len(labels), 0)
                guesses = found[logistic(problem).member.predict(inputs).argmax(axis=1)]
                return float(np.mean(guesses != labels))
            if inputs.wide is None and len(rows) >= plan.rank:
                predicted = LinearFit(inputs.vectors[rows], own.values, shares).predict(
                    inputs.vectors
                )
            else:
                problem = Problem(inputs.take(rows), own.outputs, shares, inputs, len(labels), 0)
                predicted = ridge(problem).member.predict(inputs)[:, 0]
        return float(np.sqrt(np.mean((predicted - labels) ** 2)))

    def _among(self, rows: IntArray) -> Target:
        """These rows' labels, with only the classes that they show."""
        if self.target.classes is None:
            return self.target.at(rows)
        found, places = np.unique(self.target.values[rows], return_inverse=True)
        return Target(places.astype(float), tuple(self.target.classes[int(i)] for i in found))


def _all_labels(pool: StudyPool, task: Task | None) -> Target:
    source, target = pool.source, pool.roles.targets[0]
    name = source.column(target, "a replay needs the true labels")
    cells = typed_cells(source.frame[name])
    if task == "regression" or not (task or are_classes(cells, [])):
        return Target(pool_labels(source, name)[0])
    names = ClassNames.of(target, cells, [])
    source.notes.extend(names.notes)
    return Target(names.read(source.frame[name], is_sheet=False)[0], names.classes)
