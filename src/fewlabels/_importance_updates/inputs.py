"""A learner's checked inputs: its settings, and rows in the kernels' one form."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fewlabels._core.arrays import LARGEST_VALUE, FloatArray, IntArray, first_where
from fewlabels._core.errors import InputError, listed
from fewlabels._importance_updates.layout import RowArrays
from fewlabels._labels.streamed import Place

# In the order of their codes in the kernels.
REGRESSION_LOSSES = ("squared", "quantile", "poisson")
CLASS_LOSSES = ("logistic", "hinge", "exponential")
RULES = ("adaptive", "plain")

# What has been learned so far keeps its meaning under another value of these.
_ADJUSTABLE = ("learning_rate", "decay")

_LARGEST = 1e100

# Rows of the workspace lie this far apart. Vector loops step aside for arrays that lie close, and
# a row's rounding would then depend on the longest of its batch.
_APART = 64

_MANY_ROWS = 10_000


@dataclass(frozen=True)
class LearnerSettings:
    """How a model learns: the user's choices, checked."""

    loss: str = "squared"
    learning_rate: float | None = None
    rule: str = "adaptive"
    decay: float = 0.5
    l1: float = 0.0
    l2: float = 0.0
    quantile: float = 0.5
    fit_intercept: bool = True

    def __post_init__(self) -> None:
        check_choice("loss", self.loss, REGRESSION_LOSSES + CLASS_LOSSES)
        check_choice("rule", self.rule, RULES)
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        ranges = {
            "learning_rate": (lambda value: 0 < value <= _LARGEST, "above 0, such as 0.5"),
            "decay": (lambda value: 0 <= value <= 1, "from 0 to 1"),
            "l1": (lambda value: 0 <= value <= _LARGEST, "from 0, such as 1e-6"),
            "l2": (lambda value: 0 <= value <= _LARGEST, "from 0, such as 1e-6"),
            "quantile": (lambda value: 0 < value < 1, "between 0 and 1, such as 0.9"),
        }
        for name, (allows, remedy) in ranges.items():
            value = getattr(self, name)
            if name == "learning_rate" and value is None:
                continue
            if not isinstance(value, Real) or not allows(value):  # type: ignore[no-untyped-call]
                raise InputError(f"{name} cannot be {value!r}. Give a number {remedy}.")
            # NumPy's scalars could not be stored as JSON.
            object.__setattr__(self, name, float(value))
        object.__setattr__(self, "fit_intercept", bool(self.fit_intercept))

    def __getstate__(self) -> dict[str, Any]:
        # joblib would hand ``packed`` back read-only, for which numba would compile again.
        return asdict(self)

    @property
    def has_classes(self) -> bool:
        return self.loss in CLASS_LOSSES

    @property
    def is_bare(self) -> bool:
        """Whether a step needs nothing of a feature but its weight."""
        return self.rule == "plain" and not (self.l1 or self.l2)

    @property
    def rate(self) -> float:
        return self.learning_rate or (2.0 if self.loss == "logistic" else 0.5)

    @cached_property
    def packed(self) -> FloatArray:
        """The settings as an array, in the order of ``layout``."""
        loss = (REGRESSION_LOSSES + CLASS_LOSSES).index(self.loss)
        numbers = self.decay, self.l1, self.l2, self.quantile, self.fit_intercept
        return np.array([loss, self.rate, self.rule == "adaptive", *numbers], dtype=np.float64)

    def check_continues(self, earlier: LearnerSettings, remedy: str) -> None:
        for name, value in asdict(self).items():
            if name not in _ADJUSTABLE and value != getattr(earlier, name):
                raise InputError(
                    f"The model has learned with {name} {getattr(earlier, name)!r}, and cannot go "
                    f"on with {value!r}. {remedy}"
                )


def check_choice(name: str, value: Any, allowed: tuple[Any, ...]) -> None:
    if not np.isscalar(value) or value not in allowed:
        raise InputError(f"{name} cannot be {value!r}. It takes {listed(allowed)}.")


def checked_passes(passes: Any) -> int:
    if not isinstance(passes, Integral) or int(passes) < 1:
        raise InputError(f"passes cannot be {passes!r}. Give a whole number from 1.")
    return int(passes)


def read_only(array: Any, dtype: DTypeLike = np.float64) -> Any:
    """A contiguous read-only view. numba would compile again for each other kind of array."""
    view = np.require(array, dtype, ["C", "A", "E"]).view()
    view.flags.writeable = False
    return view


class WritableState:
    """Makes arrays writable on unpickling, since joblib hands its workers read-only ones."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, part in state.items():
            is_array = isinstance(part, np.ndarray)
            setattr(self, name, np.require(part, None, ["C", "W", "E"]) if is_array else part)


class Buffers:
    """Room for features and values that is used again, since fresh memory is slow to touch."""

    def __init__(self) -> None:
        self.features, self.values = np.empty(0, np.int64), np.empty(0)

    def take(self, size: int) -> tuple[IntArray, FloatArray]:
        """What was taken before is overwritten."""
        if size > len(self.values):
            self.features, self.values = np.empty(2 * size, np.int64), np.empty(2 * size)
        return self.features[:size], self.values[:size]


@dataclass(frozen=True, eq=False)
class Rows:
    """Row i is ``values[starts[i]:starts[i + 1]]``, with no feature twice.

    Attributes
    ----------
    features
        The feature of each value. Empty for dense rows, which have them all in order.
    offsets
        What is added to each row's score.
    longest
        No row has more values than this.
    is_checked
        Whether the values are known to be finite and not too large.
    """

    starts: IntArray
    features: IntArray
    values: FloatArray
    offsets: FloatArray
    longest: int
    is_checked: bool = True

    @classmethod
    def sparse(cls, starts: Any, features: Any, values: Any, offsets: Any = None) -> Rows:
        starts = read_only(starts, np.int64)
        offsets = np.zeros(len(starts) - 1) if offsets is None else offsets
        longest = int((starts[1:] - starts[:-1]).max(initial=0))
        return cls(
            starts, read_only(features, np.int64), read_only(values), read_only(offsets), longest
        )

    @classmethod
    def dense(cls, matrix: np.ndarray) -> Rows:
        starts = np.arange(len(matrix) + 1) * matrix.shape[1]
        return cls.sparse(starts, (), read_only(matrix).reshape(-1))

    def __len__(self) -> int:
        return len(self.offsets)

    def span(self, start: int, stop: int) -> Rows:
        """Consecutive rows, uncopied."""
        return replace(self, starts=self.starts[start : stop + 1], offsets=self.offsets[start:stop])

    def take(self, rows: IntArray) -> Rows:
        """A copy of some rows, which does not keep the others alive."""
        lengths = self.starts[rows + 1] - self.starts[rows]
        starts = np.concatenate([[0], np.cumsum(lengths)])
        entries = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], lengths)
        features = self.features[entries] if len(self.features) else ()
        return Rows.sparse(starts, features, self.values[entries], self.offsets[rows])

    def arrays(self) -> RowArrays:
        """The arrays for a kernel, with room to hold and work on one row with its intercept."""
        # Unsigned positions spare numba's test for counting from the end.
        where, scratch = (
            np.empty(self.longest + 1, np.uint32),
            np.empty((4, self.longest + 1 + _APART)),
        )
        return self.starts, self.features, self.values, self.offsets, where, scratch


def rows_of(matrix: Any, may_defer: bool = False) -> Rows:
    """Take a two-dimensional array, or a CSR matrix.

    Reading a large array twice costs half as much again, so its check may be left to the learner.
    """
    if isinstance(matrix, np.ndarray):
        if may_defer and len(matrix) >= _MANY_ROWS:
            return replace(Rows.dense(matrix), is_checked=False)
        rows = Rows.dense(matrix)
    else:
        # The kernels trust every index. A copy keeps the user's matrix as it is.
        matrix = type(matrix)((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
        matrix.check_format(full_check=True)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        rows = Rows.sparse(matrix.indptr, matrix.indices, matrix.data)
    check_values(rows)
    return rows


def check_values(rows: Rows) -> None:
    if (entry := _first_unusable(rows.values)) is not None:
        row = int(np.searchsorted(rows.starts, entry, side="right")) - 1
        column = rows.features[entry] if len(rows.features) else entry - rows.starts[row]
        raise InputError(
            f"X, position {row}, column {column}: {_shown(rows.values[entry])} cannot be a "
            f"feature. Fill in or drop the row: values must be finite, up to {LARGEST_VALUE:g}."
        )


def importances_of(sample_weight: Any, count: int) -> FloatArray:
    if sample_weight is None:
        return np.ones(count)
    importances = np.asarray(sample_weight, dtype=np.float64)
    if importances.ndim == 0:
        importances = np.full(count, importances)
    check_length("sample_weight", importances, count)
    check_importances(importances, "sample_weight, position {}".format)
    return importances


def check_importances(importances: FloatArray, place: Place, blank: str = "NaN") -> None:
    _check_range(importances, 0, "an importance", place, blank)


def check_numbers(labels: FloatArray, loss: str, place: Place) -> None:
    lowest = 0 if loss == "poisson" else -LARGEST_VALUE
    _check_range(labels, lowest, f"a label for the {loss} loss", place, "NaN")


def check_length(name: str, values: np.ndarray, count: int) -> None:
    if values.shape != (count,):
        raise InputError(f"{name} has shape {values.shape}. Give one for each of {count} rows.")


def _check_range(values: FloatArray, lowest: float, noun: str, place: Place, blank: str) -> None:
    if (row := first_where(~((values >= lowest) & (values <= LARGEST_VALUE)))) is not None:
        raise InputError(
            f"{place(row)}: {_shown(values[row], blank)} cannot be {noun}. "
            f"Give a number from {lowest:g} to {LARGEST_VALUE:g}."
        )


def _first_unusable(values: FloatArray) -> int | None:
    # One fast pass clears nearly every input. BLAS would leave threads spinning beside the kernel.
    with np.errstate(over="ignore", invalid="ignore"):
        if np.einsum("i,i", values, values) <= LARGEST_VALUE**2:
            return None
    return first_where(~(np.abs(values) <= LARGEST_VALUE))


def _shown(value: float, blank: str = "NaN") -> str:
    return blank if np.isnan(value) else f"{value:g}"
