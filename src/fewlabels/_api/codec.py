"""Turn a model's parts into JSON and arrays, and back. Only the listed types can be rebuilt."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from importlib import import_module
from typing import Any

import numpy as np

from fewlabels._core.errors import InputError

# These names, and their classes' fields, are the stored format.
_PARTS = {
    "activation": "_features.activations.Activation",
    "blank filler": "_features.blanks.BlankFiller",
    "blend": "_models.blend.Blend",
    "classification": "_api.training.Classification",
    "column": "_features.columns.Column",
    "encoder": "_features.encoder.Encoder",
    "estimate": "_models.accuracy.Estimate",
    "features": "_features.basis.Features",
    "forest": "_models.forest.Forest",
    "landmarks": "_features.kernel.Landmarks",
    "least squares": "_models.choice.LeastSquares",
    "lines": "_models.span.Lines",
    "network": "_models.two_layer.TwoLayerNetwork",
    "odds": "_models.logistic.Odds",
    "outlier": "_pools.outliers.Outlier",
    "process": "_models.process.Process",
    "products": "_features.polynomial.Products",
    "projection": "_features.projection.Projection",
    "ranks": "_models.process.Ranks",
    "series": "_features.taylor.Series",
    "training": "_api.training.Training",
    "vocabulary": "_features.words.Vocabulary",
    "wrapped": "_models.wrapped.Wrapped",
}
_ESTIMATORS = {
    "TwoLayerRegressor": "_models.network.TwoLayerRegressor",
    "WeightedRegressor": "_models.regressor.WeightedRegressor",
}
_NAMES = {f"fewlabels.{home}": name for name, home in (_PARTS | _ESTIMATORS).items()}


def encoded(value: Any, arrays: dict[str, Any]) -> Any:
    """Return JSON that refers to what it adds to ``arrays``."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [encoded(item, arrays) for item in value]
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"kind": "texts", "items": value.tolist()}
    if isinstance(value, np.ndarray):
        arrays[key := f"array{len(arrays)}"] = value
        return {"kind": "array", "key": key}
    if isinstance(value, tuple):
        return {"kind": "tuple", "items": encoded(list(value), arrays)}
    if isinstance(value, Mapping):
        return {"kind": "mapping", "items": _each(value, arrays)}
    if hasattr(value, "indptr"):
        parts = [value.data, value.indices, value.indptr]
        return {"kind": "sparse", "items": encoded(parts, arrays), "shape": value.shape}
    return _encoded_object(value, arrays)


def decoded(stored: Any, arrays: Mapping[str, Any]) -> Any:
    if isinstance(stored, list):
        return [decoded(item, arrays) for item in stored]
    if not isinstance(stored, dict):
        return stored
    kind = stored["kind"]
    if kind == "array":
        return arrays[stored["key"]]
    if kind == "texts":
        return np.array(stored["items"], dtype=object)
    if kind == "tuple":
        return tuple(decoded(stored["items"], arrays))
    if kind == "sparse":
        from scipy.sparse import csr_array

        matrix = csr_array(tuple(decoded(stored["items"], arrays)), shape=stored["shape"])
        matrix.check_format()
        return matrix
    return _decoded_object(stored, {k: decoded(v, arrays) for k, v in stored["items"].items()})


def _each(items: Mapping[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    return {str(key): encoded(item, arrays) for key, item in items.items()}


def _encoded_object(value: Any, arrays: dict[str, Any]) -> dict[str, Any]:
    home = type(value).__module__
    if home.startswith("fewlabels._online"):
        from fewlabels._storage.online import online_parts

        header, own = online_parts(value)
        return {"kind": "online", "header": header, "items": _each(own, arrays)}
    kind = _NAMES.get(f"{home}.{type(value).__name__}")
    if kind is None:
        raise InputError(
            f"A {type(value).__name__} is not one of fewlabels' models, and could be stored only "
            f"by pickling, which lets a file run code. Save it with the tools of its own library "
            f"({home.partition('.')[0]}), or fit a built-in model."
        )
    if kind in _PARTS:
        items = {field.name: getattr(value, field.name) for field in fields(value)}
        return {"kind": kind, "items": _each(items, arrays)}
    learnt = {name: item for name, item in vars(value).items() if name.endswith("_")}
    if not learnt:
        raise InputError(f"This {kind} is not fitted. Call its fit method first.")
    settings = value.get_params()
    if not isinstance(settings.get("random_state"), int | np.integer | None):
        settings["random_state"] = None  # A generator has moved on, and cannot repeat the fit.
    return {"kind": kind, "items": _each({"settings": settings, "learnt": learnt}, arrays)}


def _decoded_object(stored: dict[str, Any], items: dict[str, Any]) -> Any:
    kind = stored["kind"]
    if kind == "mapping":
        return items
    if kind == "online":
        from fewlabels._storage.online import restored_online

        return restored_online(stored["header"], items)
    module, _, name = (_PARTS | _ESTIMATORS)[kind].rpartition(".")
    rebuilt = getattr(import_module(f"fewlabels.{module}"), name)
    if kind in _PARTS:
        return rebuilt(**items)
    estimator = rebuilt(**items["settings"])
    vars(estimator).update(items["learnt"])
    return estimator
