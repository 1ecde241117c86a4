"""Choose the rows worth labelling, fit on them, predict the rest."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fewlabels._api.fit import fit
    from fewlabels._api.model import Model
    from fewlabels._api.select import select
    from fewlabels._api.selection import Selection
    from fewlabels._api.storage import load, save
    from fewlabels._core.errors import InputError
    from fewlabels._models.regressor import WeightedRegressor
    from fewlabels._online.classifier import OnlineClassifier
    from fewlabels._online.regressor import OnlineRegressor
    from fewlabels._online.sampler import StreamSampler
    from fewlabels._study.study import Study

__all__ = [
    "InputError",
    "Model",
    "OnlineClassifier",
    "OnlineRegressor",
    "Selection",
    "StreamSampler",
    "Study",
    "WeightedRegressor",
    "fit",
    "load",
    "save",
    "select",
]

# Loaded on first use, so that the command's help waits for no numerical library.
_HOMES = {
    "InputError": "_core.errors",
    "Model": "_api.model",
    "OnlineClassifier": "_online.classifier",
    "OnlineRegressor": "_online.regressor",
    "Selection": "_api.selection",
    "StreamSampler": "_online.sampler",
    "Study": "_study.study",
    "WeightedRegressor": "_models.regressor",
    "fit": "_api.fit",
    "load": "_api.storage",
    "save": "_api.storage",
    "select": "_api.select",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
