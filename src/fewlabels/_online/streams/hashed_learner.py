"""A learner whose features are hashed names, with what it remembers of its files."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fewlabels._online.learning.learner import Learner
from fewlabels._online.learning.query_strategy import QueryStrategy
from fewlabels._online.learning.settings import LearnerSettings
from fewlabels._online.streams.crosses import Crosses

if TYPE_CHECKING:
    from fewlabels._online.streams.feature_hashing import Columns


class HashedLearner(Learner):
    """The model of ``fewlabels learn``.

    Attributes
    ----------
    spellings : dict
        How a file wrote a class, such as +1 for 1.
    columns : Columns, optional
        How a table's columns are hashed. Vowpal Wabbit text has none.
    crosses : Crosses
        The features that are added to rows of text.
    replay : QueryStrategy, optional
        What chose the labels, if a file was replayed at a label rate.
    """

    def __init__(self, settings: LearnerSettings, n_features: int, may_tune: bool = True) -> None:
        super().__init__(settings, n_features, may_tune)
        self.spellings: dict[Any, str] = {}
        self.columns: Columns | None = None
        self.crosses = Crosses()
        self.replay: QueryStrategy | None = None

    def class_names(self) -> list[str]:
        """The classes as they were typed."""
        return [self.spellings.get(name, str(name)) for name in self.classes]
