"""What drives the predictions: each column's importance, and its effect curve.

Importance is the total Sobol index, by Jansen's (1999) formula: half the mean squared change when a
row takes that column from another row, over the labels' variance. The effect is Friedman's (2001)
partial dependence. Both intervals come from the joint distribution of the rows that are compared.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import GOLDEN, FloatArray, IntArray, evenly_spaced
from fewlabels._core.errors import InputError, quoted, unknown_column
from fewlabels._core.progress import progress
from fewlabels._models.accuracy import Estimate
from fewlabels._models.calibrated import Calibrated
from fewlabels._models.gaussian_process.additive import MOST_CENTERS, usual_covariance
from fewlabels._models.joint import Conditioned, Joint
from fewlabels._models.options import open_ended
from fewlabels._models.posterior import Posterior
from fewlabels._pools.grouping import Grouping, find_column
from fewlabels._tables.table import Table, vector_of

# The rows to predict for all the columns together, and for one at least and at most.
_ROWS_IN_ALL, _ROWS_FOR_EACH = 40_000, (200, 5000)
# The rows whose joint distribution is worked out at once.
_JOINT_ROWS = 200
_CURVE_POINTS = 20


@dataclass(frozen=True, eq=False)
class Effect:
    """The pool's mean prediction, were every row to have one of the ``values`` in that column.

    ``lower`` and ``upper`` are the interval of each ``mean``.
    """

    values: NDArray[Any]
    mean: FloatArray
    lower: FloatArray
    upper: FloatArray


@dataclass(frozen=True, eq=False)
class Drivers:
    """Works out importances and effect curves over a random ``sample`` of the pool."""

    posterior: Posterior
    sample: Table

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        """A vector, a spectrum or a block too wide to name counts as one column."""
        found: dict[str, list[str]] = {}
        used = [c for c in self.posterior.training.features.encoder.columns if c.role != "unused"]
        spectrum = [column.name for column in used if column.role == "spectrum"]
        for column in used:
            whole = f"{spectrum[0]}:{spectrum[-1]}" if column.role == "spectrum" else column.name
            found.setdefault(vector_of(column.name) or whole, []).append(column.name)
        return found

    def importance(self, level: float) -> dict[str, Estimate]:
        """The largest first."""
        progress("Weighing the columns")
        count = int(np.clip(_ROWS_IN_ALL // len(self.columns), *_ROWS_FOR_EACH))
        table = self.sample.take(np.resize(self._shuffled, count))
        base = self._predicted(table)
        variance = base.var(axis=0).sum() + self._noise
        found = {}
        for name, own in self.columns.items():
            swapped = _with_cells(table, own, table.take(_partners(table, own[0])))
            changes, some = self._predicted(swapped) - base, slice(_JOINT_ROWS // 2)
            joint = self._joint(table.take(some).stacked_on(swapped.take(some)))
            sizes = self._sizes_of(changes, joint, level)
            shares = np.square(sizes) / (2 * variance) if variance else [0, 0, 1]
            found[name] = Estimate(*np.minimum(shares, 1.0).tolist())
        return dict(sorted(found.items(), key=lambda item: -item[1].value))

    def effect(self, column: Any, output: int, level: float) -> Effect:
        """The effect curve for one ``output``, at values that are spread over the pool's."""
        if (name := find_column(column, self.columns, list(self.columns))) is None:
            raise unknown_column(str(column), self.columns, "The model", "given for its effect")
        if (donors := self._donors(name)) is None:
            raise InputError(
                f"{quoted(name)} is no single number or category, so it has no curve to follow. "
                "Ask for its importance instead."
            )
        names, codes = Grouping(name).split(self.sample, np.arange(len(self.sample)))

        def settings(count: int) -> Table:
            table = self.sample.take(np.tile(np.resize(self._shuffled, count), len(donors)))
            return _with_cells(table, [name], self.sample.take(donors.repeat(count)))

        rows = self._shuffled[: _ROWS_FOR_EACH[0]]
        each = self._predicted(settings(len(rows)))[:, output].reshape(len(donors), -1)
        # What the other columns add is known for the whole sample, which sets the curve's level.
        order = np.argsort(codes[donors])
        own = np.interp(codes, codes[donors][order], each.mean(axis=1)[order])
        others = self._predicted(self.sample)[:, output] - own
        each = each - others[rows] + others.mean()
        means, unsampled = each.mean(axis=1), 1 / len(rows) - 1 / len(self.sample)

        # A row's own error averages out over the pool, so only pairs of rows count.
        count = _JOINT_ROWS // _CURVE_POINTS * 2
        among = self._joint(settings(count)).covariance(slice(None), slice(None))
        among = among.reshape(len(donors), count, len(donors), count)
        among = (among.sum(axis=(1, 3)) - np.einsum("aibi->ab", among)) / (count * (count - 1))
        chance = unsampled * each.var(axis=1) + others.var() / len(others)
        spread = np.sqrt(among.diagonal().clip(0) + self._resolution**2 + chance)
        margins = NormalDist().inv_cdf((1 + level) / 2) * spread
        bounds = open_ended(getattr(self.posterior, "bounds", (0.0, 1.0)))
        values = np.array([names[code] for code in codes[donors]])
        return Effect(values, means, *np.clip([means - margins, means + margins], *bounds))

    def has_curve(self, name: str) -> bool:
        return self._donors(name) is not None

    def _donors(self, name: str) -> IntArray | None:
        """Rows with the commonest categories, or with evenly spaced quantiles of a number."""
        roles = {c.name: c.role for c in self.posterior.training.features.encoder.used}
        if roles.get(name) not in ("value", "category", "presence"):
            return None
        names, codes = Grouping(name).split(self.sample, np.arange(len(self.sample)))
        firsts, counts = np.unique(codes, return_index=True, return_counts=True)[1:]
        if name in self.sample.texts or roles[name] == "presence":
            return firsts[np.argsort(-counts, kind="stable")[:_CURVE_POINTS]]
        counts = counts[: len(names) - (names[-1] is None)]
        if len(counts) <= _CURVE_POINTS:
            return firsts[: len(counts)]
        ranks = np.linspace(0.01, 0.99, _CURVE_POINTS) * counts.sum()
        return firsts[np.unique(counts.cumsum().searchsorted(ranks))]

    def _sizes_of(self, changes: FloatArray, joint: Joint, level: float) -> FloatArray:
        """The root mean square of the changes, and the ends of its interval.

        The true changes are these plus an error. Its part along them moves their size either way.
        The rest may be detail that the model has missed, or noise that it has followed.
        """
        count, squares = len(joint.variances) // 2, np.sum(changes**2, axis=1)
        size, contrast = np.sqrt(squares.mean()), np.c_[-np.eye(count), np.eye(count)]
        among = contrast @ joint.covariance(slice(None), slice(None)) @ contrast.T
        pairs = (among - np.diag(among.diagonal())) / (count * (count - 1))
        some = changes[:count] / (np.sqrt(squares[:count].mean()) or 1.0)
        along = max(np.sum(some * (pairs @ some)), 0) + 2 * self._resolution**2
        along += squares.var() / len(squares) / (4 * size**2 or 1.0)
        step = NormalDist().inv_cdf((1 + level) / 2) * np.sqrt(along)
        across = max(among.diagonal().mean(), 0)
        ends = max(size - step, 0) ** 2 - across, (size + step) ** 2 + across
        return np.sqrt(np.array([size**2, *ends]).clip(0))

    def _predicted(self, table: Table) -> FloatArray:
        return self.posterior.predict(self.posterior.inputs(table))

    @cached_property
    def _shuffled(self) -> IntArray:
        return np.random.default_rng(0).permutation(len(self.sample))

    def _joint(self, table: Table) -> Joint:
        inputs = self.posterior.inputs(table)
        if isinstance(self.posterior, Calibrated) and (own := self.posterior.joint(inputs)):
            return own
        process, unit = self._stand_in
        return process.joint(process.prior.terms.of(inputs)).scaled(unit)

    @cached_property
    def _stand_in(self) -> tuple[Conditioned, float]:
        """A process with the usual prior and the held-out noise, for a model that has none."""
        training, inputs = self.posterior.training, self.posterior.inputs(self.sample)
        prior = usual_covariance(inputs)
        usual = prior.diagonal(prior.terms.of(inputs.take(slice(_JOINT_ROWS)))).mean() - 1
        unit = (self.posterior.predict(inputs).var(axis=0).sum() + self._noise) / usual or 1.0
        points = training.points[evenly_spaced(len(training.points), MOST_CENTERS)]
        noise = max(self._noise * len(points) / len(training.points) / unit, 1e-6 * usual)
        return Conditioned(replace(prior, noise=noise), points), float(np.sqrt(unit))

    @cached_property
    def _noise(self) -> float:
        """The mean squared error of the held-out labels, or of guessing where there are none."""
        training = self.posterior.training
        outputs = self.posterior.target.outputs(training.labels)
        held_out = np.where(np.isnan(own := self.posterior.held_out), outputs.mean(axis=0), own)
        return float(training.shares @ np.sum((outputs - held_out) ** 2, axis=1))

    @property
    def _resolution(self) -> float:
        """The smallest effect that the labels could show, whatever a process has switched off."""
        return float(np.sqrt(self._noise / self.posterior.n_labels))


def _partners(table: Table, column: str) -> IntArray:
    """Another row for each. Their ranks in the column lie on a lattice, which evens out chance."""
    rows = np.arange(len(table))
    if column in table.kinds:
        rows = np.argsort(Grouping(column).split(table, rows)[1], kind="stable")
    return rows[np.argsort(np.arange(len(rows)) * GOLDEN % 1)][np.argsort(rows)]


def _with_cells(table: Table, columns: list[str], donors: Table) -> Table:
    numbers, names = table.numbers.copy(), set(columns)
    at = [index for index, name in enumerate(table.numeric_names) if name in names]
    numbers[:, at] = donors.numbers[:, at]
    texts = table.texts | {name: donors.texts[name] for name in names & table.texts.keys()}
    is_wide = table.wide is not None and not at and not names & table.texts.keys()
    return replace(table, numbers=numbers, texts=texts, wide=donors.wide if is_wide else table.wide)
