"""A column of text, parsed in both of the notations that it might be in."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray

Notation = TypeVar("Notation", bound=str)


@dataclass(frozen=True, eq=False)
class Parses(Generic[Notation]):
    """The values ``under`` each decimal mark, or each order of dates. NaN is where that fails."""

    under: dict[Notation, FloatArray]

    @property
    def readable(self) -> BoolArray:
        first, second = self.under.values()
        return ~(np.isnan(first) & np.isnan(second))

    @property
    def ambiguous(self) -> BoolArray:
        """Cells such as 1,234 and 01/02/2024, which the two notations read differently."""
        first, second = self.under.values()
        return (first < second) | (first > second)

    @property
    def shown(self) -> set[Notation]:
        """The notations that some cell can only be read in."""
        return {notation for notation in self.under if self.only(notation).any()}

    def only(self, notation: Notation) -> BoolArray:
        """The cells that the other notation cannot read, and this one can."""
        return ~np.isnan(self.under[notation]) & np.isnan(self._other(notation))

    def values(self, notation: Notation) -> FloatArray:
        """Every readable cell's value, with ``notation`` settling the ambiguous ones."""
        preferred = self.under[notation]
        return np.where(np.isnan(preferred), self._other(notation), preferred)

    def _other(self, notation: Notation) -> FloatArray:
        return next(values for other, values in self.under.items() if other != notation)
