"""What a function family is, and the plainest one."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, Protocol

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError
from fewlabels._features.encoder import Encoder

MAX_TERMS = 4000

# A family that is sized from the budget gets one function for this many labels.
LABELS_PER_TERM = 4


class Expansion(Protocol):
    """A family's functions as learnt on one pool, the constant aside."""

    @property
    def sizes(self) -> FloatArray:
        """How large each term should count where a penalty or a distance compares them."""

    def __call__(self, points: FloatArray) -> FloatArray:
        """The terms at each point, of shape (n_rows, n_terms)."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Points that stand for the pool, its extremes included, with shares that sum to 1."""

    encoder: Encoder
    points: FloatArray
    shares: FloatArray


class Family:
    """The base of what ``select`` takes as ``features``."""

    orthonormalize: bool = True

    # Whether its functions depend on the number of labels.
    _follows_budget: ClassVar[bool] = False

    def _expansion(self, sample: Sample, count: int | None) -> Expansion | None:
        """Learn the functions for about ``count`` labels. None stands for the points alone."""
        return None


@dataclass(frozen=True)
class Linear(Family):
    """Straight-line functions of the columns: the default.

    Parameters
    ----------
    orthonormalize : bool, default=True
        False takes the standardised columns as a nearly orthonormal basis, for ``bss``.
    """

    orthonormalize: bool = True


def check_whole(value: Any, name: str, least: int, most: int) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise InputError(
            f"A {name} of {value!r} cannot be used. Give a whole number from {least} to {most:,}."
        )
