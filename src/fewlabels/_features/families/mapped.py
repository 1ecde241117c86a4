"""Families made of the user's own code: any function, or a torch network's gradients."""

from __future__ import annotations

from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, ClassVar

import numpy as np

from fewlabels._core.arrays import LARGEST_VALUE, Wide
from fewlabels._core.errors import InputError, counted
from fewlabels._features.families.family import Family, check_whole
from fewlabels._tables.matrices import as_sparse, is_sparse

MAX_BYTES = 8 * 10**9

_PROBE_ROWS = 64
_WOBBLE = 1e-12

MAX_SIZE = 16_384


class Mapped(Family):
    """A family that turns the user's rows, in whatever form they come, into a matrix."""

    # Whether the matrix's columns share a unit, and are too many to fit without a penalty.
    _is_sketch: ClassVar[bool] = False

    @property
    def _name(self) -> str:
        """What to call it in a message."""
        raise NotImplementedError

    def _ready_for(self, pool: Any) -> Mapped:
        """The family as it will be applied from now on, to this pool and to any other rows."""
        return self

    def _apply(self, rows: Any) -> Any:
        raise NotImplementedError

    def _signature(self) -> str:
        """What must be equal when it is passed to ``load`` again."""
        return ""

    def _matrix(self, rows: Any) -> Wide:
        """Apply it, and check the result. A few rows go first, to learn the size."""
        count = _row_count(rows)
        if count > _PROBE_ROWS:
            probe = self._checked(self._apply(rows[:_PROBE_ROWS]), _PROBE_ROWS)
            size = (probe if isinstance(probe, np.ndarray) else probe.data).nbytes
            if size / _PROBE_ROWS * count > MAX_BYTES:
                raise InputError(
                    f"{self._name} gives {probe.shape[1]:,} values a row, which for {count:,} rows "
                    f"would take {size / _PROBE_ROWS * count / 1e9:,.0f} GB of memory, and the "
                    f"limit is {MAX_BYTES / 1e9:g} GB. Return fewer values, or give at most "
                    f"{MAX_BYTES * _PROBE_ROWS // size:,} rows."
                )
        return _with_exact_constants(self._checked(self._apply(rows), count))

    def _checked(self, result: Any, count: int) -> Wide:
        if hasattr(result, "detach"):
            result = result.detach().cpu()
        try:
            matrix = as_sparse(result) if is_sparse(result) else np.asarray(result)
            matrix = matrix if matrix.dtype.kind == "f" else _as_floats(matrix)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{self._name} returned something other than a matrix of real numbers ({error}). "
                "Return one row of numbers for each row given."
            ) from None
        if matrix.ndim != 2 or matrix.shape[0] != count or not matrix.shape[1]:
            raise InputError(
                f"{self._name} returned shape {matrix.shape} for {counted(count, 'row')}. "
                f"Return shape ({count}, n_functions): one row of numbers for each row given."
            )
        values = matrix if isinstance(matrix, np.ndarray) else matrix.data
        if values.size and not max(-float(values.min()), float(values.max())) <= LARGEST_VALUE:
            wrong = matrix.astype(np.float64)
            cells = wrong if isinstance(wrong, np.ndarray) else wrong.data
            cells[...] = ~(np.abs(cells) <= LARGEST_VALUE)
            row, column = (int(places[0]) for places in wrong.nonzero())
            value = "NaN" if np.isnan(matrix[row, column]) else f"{matrix[row, column]:g}"
            raise InputError(
                f"{self._name} returned {value} for position {row}, in its column {column}. "
                "Make it return ordinary numbers for every row, those with blanks too."
            )
        return matrix


@dataclass(frozen=True)
class Basis(Mapped):
    """Your own functions, such as a physical model's terms or an embedding.

    Parameters
    ----------
    function : callable or scikit-learn transformer
        It gets rows as you give them to ``select`` and ``predict`` (an array, a frame, a list
        of texts) and returns a dense or sparse matrix with a row for each. A transformer that
        is not fitted yet is fitted to the pool, in place. A constant is added if it lacks one.
    orthonormalize : bool, default=True
        False takes the functions as they stand, scaled to unit norm, for ``bss``.
    """

    function: Any
    orthonormalize: bool = True

    def __post_init__(self) -> None:
        usable = callable(self.function) or hasattr(self.function, "transform")
        if not usable or (isinstance(self.function, type) and hasattr(self.function, "transform")):
            raise InputError(
                f"Basis cannot use {self.function!r}. Give a function of the rows, or a "
                "transformer object such as SplineTransformer()."
            )

    @property
    def _name(self) -> str:
        return f"The basis {getattr(self.function, '__name__', type(self.function).__name__)}"

    def _ready_for(self, pool: Any) -> Basis:
        if hasattr(self.function, "transform") and hasattr(self.function, "fit"):
            from sklearn.exceptions import NotFittedError

            try:
                self.function.transform(pool[:1])
            except NotFittedError:
                self.function.fit(pool)
        return self

    def _apply(self, rows: Any) -> Any:
        return getattr(self.function, "transform", self.function)(rows)


def _row_count(rows: Any) -> int:
    shape = getattr(rows, "shape", None)
    if isinstance(rows, str) or not (shape or isinstance(rows, list | tuple)):
        raise InputError(
            f"A {type(rows).__name__} cannot be given to your own features. Give rows that are in "
            "memory: an array, a data frame or a list."
        )
    return int(shape[0]) if shape else len(rows)


def _with_exact_constants(matrix: Wide) -> Wide:
    """A computed constant, such as sin^2 + cos^2, wobbles, and would count as one more function."""
    if not isinstance(matrix, np.ndarray) or not len(matrix):
        return matrix
    ranges = np.ptp(matrix, axis=0)
    wobbling = (ranges > 0) & (ranges <= _WOBBLE * np.abs(matrix[0]))
    return np.where(wobbling, matrix[0], matrix) if wobbling.any() else matrix


def _as_floats(matrix: Wide) -> Wide:
    if matrix.dtype.kind not in "biuO":
        raise TypeError(f"its type is {matrix.dtype}")
    return matrix.astype(np.float64)


@dataclass(frozen=True, eq=False)
class Gradient(Mapped):
    """The gradients of a torch network's outputs with respect to its trainable parameters.

    They span what further training can change, to first order. ``select`` works on a copy
    of the network as it then is, in evaluation mode. It needs the ``torch`` extra.

    Parameters
    ----------
    module : torch.nn.Module
        It gets a batch of rows as one tensor, on its own device and in its own float type,
        so give ``select`` the rows as the network is trained on them. It returns a tensor,
        or a tuple or dict of tensors, with an entry for each row.
    size : int, default=512
        How many values a gradient is sketched to. Inner products err by about
        ``1 / sqrt(size)`` of the lengths' product. Shorter gradients are kept whole.
    """

    module: Any
    size: int = 512

    _is_sketch: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_torch("Gradient")
        from fewlabels._features.families.torch_network import check_module

        check_module(self.module)
        check_whole(self.size, "size", 1, MAX_SIZE)

    @property
    def _name(self) -> str:
        return f"The gradient of {type(self.module).__name__}"

    def _ready_for(self, pool: Any) -> Gradient:
        from fewlabels._features.families.torch_network import snapshot

        return replace(self, module=snapshot(self.module))

    def _apply(self, rows: Any) -> Any:
        from fewlabels._features.families.torch_gradients import sketched_gradients

        return sketched_gradients(self.module, rows, int(self.size))

    def _signature(self) -> str:
        from fewlabels._features.families.torch_network import digest

        return f"{self.size}:{digest(self.module)}"


def require_torch(purpose: str) -> None:
    try:
        import_module("torch")
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise InputError(
            f"{purpose} needs torch, which is not installed. "
            "Install it with: pip install 'fewlabels[torch]'"
        ) from None
