"""The goals by name."""

from typing import Any

from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._goals.goal import Goal
from fewlabels._goals.predict.prediction import Prediction

GOALS: dict[str, Goal] = {"predict": Prediction()}


def as_goal(name: Any) -> Goal:
    if not isinstance(name, str) or name not in GOALS:
        raise InputError(f"There is no goal {quoted(name)}. The goals are {listed(GOALS)}.")
    return GOALS[name]
