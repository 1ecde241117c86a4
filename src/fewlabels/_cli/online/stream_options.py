"""What ``learn`` and ``sift`` share."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from fewlabels._core.errors import InputError

if TYPE_CHECKING:
    from fewlabels._online.streams.hashed_learner import HashedLearner

Loss = Literal["squared", "quantile", "poisson", "logistic", "hinge", "exponential"]

DataFile = Annotated[Path, Parameter(allow_leading_hyphen=True)]
Weighted = Annotated[
    bool | None,
    Parameter(
        negative="--unweighted",
        help="Learn chosen rows with importance 1 / probability. By default, amounts "
        "are so learned once labels are many, and classes never.",
    ),
]

STARTING = "Starting (the first run compiles its loops, which takes some seconds)"


@Parameter(name="*", group="How to learn")
@dataclass(frozen=True, kw_only=True)
class LearningOptions:
    """The settings of a new model. A saved one keeps its own.

    Parameters
    ----------
    loss
        By default squared, or logistic where a table's labels are words.
    learning_rate
        Amounts need none, in any unit. For classes it is 0.5, or 2 with the logistic loss.
    rule
        Adaptive, the default, is free of the features' units. Under plain, importance is
        exactly a number of copies.
    decay
        The power by which the plain rule's rate falls, 0.5 by default.
    l1
        The penalty on the weights' sizes.
    l2
        The penalty on half their squares.
    quantile
        What the quantile loss predicts, 0.5 by default.
    """

    loss: Loss | None = None
    learning_rate: float | None = None
    rule: Literal["adaptive", "plain"] | None = None
    decay: float | None = None
    l1: Annotated[float | None, Parameter(name="--l1")] = None
    l2: Annotated[float | None, Parameter(name="--l2")] = None
    quantile: float | None = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


AS_USUAL = LearningOptions()


def saved_learner(path: Path) -> "HashedLearner":
    from fewlabels._online.streams.hashed_learner import HashedLearner
    from fewlabels._storage.model_file import read_learner

    learner = read_learner(path)
    if not isinstance(learner, HashedLearner):
        raise InputError(
            f"{path} was not made by fewlabels learn, so it cannot read this file's features. "
            "Give a model from learn --save."
        )
    return learner
