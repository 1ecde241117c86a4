"""Choose the rows worth labelling, fit on them, predict the rest."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fewlabels._api.auto_estimators import AutoClassifier, AutoRegressor
    from fewlabels._api.fit_labels import fit
    from fewlabels._api.model import Model
    from fewlabels._api.save_load import load, save
    from fewlabels._api.select_rows import select
    from fewlabels._api.selection import Selection
    from fewlabels._core.errors import InputError
    from fewlabels._features.families.family import Linear
    from fewlabels._features.families.gradient import Gradient
    from fewlabels._features.families.kernel import Kernel
    from fewlabels._features.families.mapped import Basis
    from fewlabels._features.families.polynomial import Polynomial
    from fewlabels._features.families.taylor import Taylor
    from fewlabels._models.linear.weighted_regressor import WeightedRegressor
    from fewlabels._models.network.two_layer_regressor import TwoLayerRegressor
    from fewlabels._online.estimators import OnlineClassifier, OnlineRegressor
    from fewlabels._online.stream_sampler import StreamSampler
    from fewlabels._pools.ranges.ranges import Ranges
    from fewlabels._pools.scan import scan
    from fewlabels._study.study import Study

__version__ = "0.3.0.dev0"

__all__ = [
    "AutoClassifier",
    "AutoRegressor",
    "Basis",
    "Gradient",
    "InputError",
    "Kernel",
    "Linear",
    "Model",
    "OnlineClassifier",
    "OnlineRegressor",
    "Polynomial",
    "Ranges",
    "Selection",
    "StreamSampler",
    "Study",
    "Taylor",
    "TwoLayerRegressor",
    "WeightedRegressor",
    "fit",
    "load",
    "save",
    "scan",
    "select",
]

# Loaded on first use, so that the command's help waits for no numerical library.
_HOMES = {
    "AutoClassifier": "_api.auto_estimators",
    "AutoRegressor": "_api.auto_estimators",
    "Basis": "_features.families.mapped",
    "Gradient": "_features.families.gradient",
    "InputError": "_core.errors",
    "Kernel": "_features.families.kernel",
    "Linear": "_features.families.family",
    "Model": "_api.model",
    "OnlineClassifier": "_online.estimators",
    "OnlineRegressor": "_online.estimators",
    "Polynomial": "_features.families.polynomial",
    "Ranges": "_pools.ranges.ranges",
    "Selection": "_api.selection",
    "StreamSampler": "_online.stream_sampler",
    "Study": "_study.study",
    "Taylor": "_features.families.taylor",
    "TwoLayerRegressor": "_models.network.two_layer_regressor",
    "WeightedRegressor": "_models.linear.weighted_regressor",
    "fit": "_api.fit_labels",
    "load": "_api.save_load",
    "save": "_api.save_load",
    "scan": "_pools.scan",
    "select": "_api.select_rows",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
