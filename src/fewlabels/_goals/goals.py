"""The goals by name."""

from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._goals.best.search import Search
from fewlabels._goals.goal import Aim, Goal
from fewlabels._goals.mean.allocation import Mean
from fewlabels._goals.predict.prediction import Prediction

GOALS: dict[str, Goal] = {"predict": Prediction(), "mean": Mean(), "max": Search(), "min": Search()}


def goal_of(aim: Aim) -> Goal:
    if not isinstance(aim.goal, str) or aim.goal not in GOALS:
        raise InputError(f"There is no goal {quoted(aim.goal)}. The goals are {listed(GOALS)}.")
    return GOALS[aim.goal]
