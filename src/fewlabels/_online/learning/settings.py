"""How a model learns: the user's choices, checked."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError, listed

# In the order of their codes in the kernels.
REGRESSION_LOSSES = ("squared", "quantile", "poisson")
CLASS_LOSSES = ("logistic", "hinge", "exponential")
RULES = ("adaptive", "plain")

# What has been learned so far keeps its meaning under another value of these.
_ADJUSTABLE = ("learning_rate", "decay")

_LARGEST = 1e100


@dataclass(frozen=True)
class LearnerSettings:
    loss: str = "squared"
    learning_rate: float | None = None
    rule: str = "adaptive"
    decay: float = 0.5
    l1: float = 0.0
    l2: float = 0.0
    quantile: float = 0.5
    fit_intercept: bool = True

    def __post_init__(self) -> None:
        check_choice("loss", self.loss, REGRESSION_LOSSES + CLASS_LOSSES)
        check_choice("rule", self.rule, RULES)
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        ranges = {
            "learning_rate": (lambda value: 0 < value <= _LARGEST, "above 0, such as 0.5"),
            "decay": (lambda value: 0 <= value <= 1, "from 0 to 1"),
            "l1": (lambda value: 0 <= value <= _LARGEST, "from 0, such as 1e-6"),
            "l2": (lambda value: 0 <= value <= _LARGEST, "from 0, such as 1e-6"),
            "quantile": (lambda value: 0 < value < 1, "between 0 and 1, such as 0.9"),
        }
        for name, (allows, remedy) in ranges.items():
            value = getattr(self, name)
            if name == "learning_rate" and value is None:
                continue
            if not isinstance(value, Real) or not allows(value):  # type: ignore[no-untyped-call]
                raise InputError(f"{name} cannot be {value!r}. Give a number {remedy}.")
            # NumPy's scalars could not be stored as JSON.
            object.__setattr__(self, name, float(value))
        object.__setattr__(self, "fit_intercept", bool(self.fit_intercept))

    def __getstate__(self) -> dict[str, Any]:
        # joblib would hand ``packed`` back read-only, for which numba would compile again.
        return asdict(self)

    @property
    def has_classes(self) -> bool:
        return self.loss in CLASS_LOSSES

    @property
    def is_bare(self) -> bool:
        """Whether a step needs nothing of a feature but its weight."""
        return self.rule == "plain" and not (self.l1 or self.l2)

    @property
    def rate(self) -> float:
        return self.learning_rate or (2.0 if self.loss == "logistic" else 0.5)

    @cached_property
    def packed(self) -> FloatArray:
        """In the order of ``kernels.layout``."""
        loss = (REGRESSION_LOSSES + CLASS_LOSSES).index(self.loss)
        numbers = self.decay, self.l1, self.l2, self.quantile, self.fit_intercept
        return np.array([loss, self.rate, self.rule == "adaptive", *numbers], dtype=np.float64)

    def check_continues(self, earlier: LearnerSettings, remedy: str) -> None:
        for name, value in asdict(self).items():
            if name not in _ADJUSTABLE and value != getattr(earlier, name):
                raise InputError(
                    f"The model has learned with {name} {getattr(earlier, name)!r}, and cannot go "
                    f"on with {value!r}. {remedy}"
                )


def check_choice(name: str, value: Any, allowed: tuple[Any, ...]) -> None:
    if not np.isscalar(value) or value not in allowed:
        raise InputError(f"{name} cannot be {value!r}. It takes {listed(allowed)}.")


def checked_passes(passes: Any) -> int:
    if not isinstance(passes, Integral) or int(passes) < 1:
        raise InputError(f"passes cannot be {passes!r}. Give a whole number from 1.")
    return int(passes)
