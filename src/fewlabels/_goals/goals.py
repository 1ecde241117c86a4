"""The goals by name. Each steers the next batch, or refuses an aim that cannot apply."""

from collections.abc import Callable

from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._goals.best.search import for_the_best
from fewlabels._goals.goal import Aim, Evidence
from fewlabels._goals.mean.allocation import for_a_mean
from fewlabels._goals.predict import for_predictions
from fewlabels._selection.balanced.guidance import Guidance

Goal = Callable[[Evidence], Guidance]
GOALS: dict[str, Goal] = {
    "predict": for_predictions,
    "mean": for_a_mean,
    "max": for_the_best,
    "min": for_the_best,
}


def goal_of(aim: Aim) -> Goal:
    if not isinstance(aim.goal, str) or aim.goal not in GOALS:
        raise InputError(f"There is no goal {quoted(aim.goal)}. The goals are {listed(GOALS)}.")
    return GOALS[aim.goal]
