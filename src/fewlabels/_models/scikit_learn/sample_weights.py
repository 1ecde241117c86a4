"""Get weights to a scikit-learn estimator, however deep it lies inside others."""

from contextlib import suppress
from inspect import signature
from typing import Any

from fewlabels._core.arrays import FloatArray

_WEIGHT = "sample_weight"


def weight_argument(estimator: Any) -> str | None:
    """The keyword by which its ``fit`` takes weights, where metadata routing is off."""
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return (inner := weight_argument(last)) and f"{name}__{inner}"
    if members := _members(estimator):
        return _WEIGHT if all(map(weight_argument, members)) else None
    if not hasattr(estimator, "fit"):
        return None
    if has_fit_parameter(estimator, _WEIGHT):
        return _WEIGHT
    if isinstance(estimator, TransformedTargetRegressor) and estimator.regressor is None:
        return _WEIGHT
    inner = getattr(estimator, "estimator", None)
    inner = getattr(estimator, "regressor", None) if inner is None else inner
    passes_on = has_fit_parameter(estimator, "params") or has_fit_parameter(estimator, "fit_params")
    return weight_argument(inner) if passes_on else None


def fit_weighted(copy: Any, rows: Any, labels: Any, weights: FloatArray) -> None:
    """Fit our own copy of an estimator, with the weights if it takes them."""
    from sklearn import config_context

    if (keyword := weight_argument(copy)) is None:
        copy.fit(rows, labels)
        return
    parts = [copy, *(part for part in copy.get_params().values() if hasattr(part, "fit"))]
    # An ensemble gives all its members the same keyword, so only routing reaches into a pipeline.
    is_nested = any(weight_argument(each) != _WEIGHT for part in parts for each in _members(part))
    is_routed = is_nested or _asks_by_routing(copy)
    with config_context(enable_metadata_routing=is_routed):
        for part in parts if is_routed else ():
            _request(part)
        copy.fit(rows, labels, **{_WEIGHT if is_routed else keyword: weights})


def _members(estimator: Any) -> list[Any]:
    """Those of a voting or stacking ensemble."""
    named = getattr(estimator, "estimators", None)
    members = [pair[-1] for pair in named if type(pair) is tuple] if type(named) is list else []
    members.append(getattr(estimator, "final_estimator", None))
    return [member for member in members if hasattr(member, "fit")]


def _asks_by_routing(estimator: Any) -> bool:
    from sklearn import get_config
    from sklearn.utils.metadata_routing import get_routing_for_object

    with suppress(NotImplementedError):
        is_on = get_config()["enable_metadata_routing"]
        return is_on and bool(get_routing_for_object(estimator).consumes("fit", [_WEIGHT]))
    return False


def _request(part: Any) -> None:
    """Routing refuses weights where a part has not said whether it wants them. Predictors do."""
    from sklearn.utils.metadata_routing import get_routing_for_object

    stated = get_routing_for_object(part)
    for method, is_wanted in ("fit", hasattr(part, "predict")), ("score", True):
        request = getattr(part, f"set_{method}_request", None)
        is_stated = getattr(getattr(stated, method, None), "requests", {}).get(_WEIGHT) is not None
        if request and _WEIGHT in signature(request).parameters and not is_stated:
            request(sample_weight=is_wanted)
