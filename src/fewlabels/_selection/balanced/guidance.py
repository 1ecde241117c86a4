"""How a goal steers a batch."""

from collections.abc import Callable
from dataclasses import dataclass

from fewlabels._selection.balanced.residual_prior import ResidualPrior
from fewlabels._selection.balanced.weighted_sketch import WeightedSketch
from fewlabels._selection.rates import Score


@dataclass(frozen=True, eq=False)
class Guidance:
    """By default there is none, and the rows mirror the pool.

    Attributes
    ----------
    score : callable, optional
        Rows are drawn in proportion to this, spread out but not balanced. It must allow for
        the labels in hand.
    prior : callable
        What to expect of the residuals, for rows that are balanced.
    notes : tuple of str
        What the user is told of it.
    """

    score: Score | None = None
    prior: Callable[[WeightedSketch], ResidualPrior] = ResidualPrior.none
    notes: tuple[str, ...] = ()
