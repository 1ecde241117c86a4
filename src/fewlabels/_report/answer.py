"""The answer to one question that labels were bought for, as terminal and report show it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from fewlabels._goals.thresholds import GivenDemand
from fewlabels._models.accuracy import Estimate

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class FitRequest:
    """What the user asks of a fit. The dicts are by target.

    Attributes
    ----------
    rmse, margin, total_margin : dict
        What the user would like to reach.
    above, below, materiality : dict
        The limits for shares of the pool, and for an audit's total error.
    confidence : float
        That of an audit's one-sided bounds.
    """

    rmse: dict[str, float] = field(default_factory=dict)
    margin: dict[str, float] = field(default_factory=dict)
    total_margin: dict[str, float] = field(default_factory=dict)
    threshold: GivenDemand | None = None
    above: dict[str, float] = field(default_factory=dict)
    below: dict[str, float] = field(default_factory=dict)
    materiality: dict[str, float] = field(default_factory=dict)
    confidence: float = 0.95


@dataclass(frozen=True)
class Details:
    """A table whose first row is its header."""

    title: str
    rows: list[tuple[str, ...]]
    footnote: str = ""


@dataclass(frozen=True)
class Plot:
    """A plot that is drawn only when it is shown."""

    title: str
    caption: str
    draw: Callable[[], Figure]


@dataclass(frozen=True, eq=False)
class Answer:
    """A ``question``, with a ``headline`` of a few words and the ``text`` in full.

    Attributes
    ----------
    summary : dict
        Keys to add to the target's findings for scripts.
    advice : pair of str, optional
        Whether to label more, and why. Only the answer to the study's goal has it, and it then
        takes the place of the advice for predictions.
    title : str
        With ``advice``, the report's title before the target's name.
    is_shown : bool
        False keeps it out of the terminal, where nobody asked for it.
    is_card : bool
        True puts its headline and text at the top of the report.
    tracked : pair, optional
        The name and the value of the one figure to follow from fit to fit.
    files : dict
        Tables for the study's folder, by file name.
    """

    question: str
    headline: str
    text: str
    summary: dict[str, Any]
    tables: list[Details] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    advice: tuple[str, str] | None = None
    title: str = ""
    is_shown: bool = True
    is_card: bool = False
    tracked: tuple[str, Estimate] | None = None
    files: dict[str, pl.DataFrame] = field(default_factory=dict)
