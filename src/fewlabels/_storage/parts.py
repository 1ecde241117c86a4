"""Turn a model's parts into JSON and arrays, and back. Only listed types can be rebuilt."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from fewlabels._core.errors import InputError
from fewlabels._streams import is_online

# The format: each kind of part, then the class that holds it and its stored fields. Where an
# attribute is renamed, its field is written "stored:attribute", and old files still open. They may
# lack the fields in _LATER, which then have their defaults.
_PARTS = {
    "activation": ("_features.families.taylor.Activation", "name coefficients"),
    "aim": ("_goals.goal.Aim", "goal by find optimize require size compare against sized_by"),
    "audit": (
        "_goals.audit.Audit",
        "column errors sizes weights rest interval is_of_values is_evident books",
    ),
    "census": ("_goals.pool_predictions.PoolPredictions", "labelled sample whole groups leaders"),
    "criteria": ("_goals.objectives.Criteria", "objective requirements"),
    "criterion": ("_goals.objectives.Criterion", "target sign find least"),
    "leaders": ("_goals.ranking.Leaders", "rows merits intervals meets chances size"),
    "standings": ("_goals.ranking.Standings", "criteria rows merits failed"),
    "group sums": (
        "_goals.pool_predictions.GroupSums",
        "names counts values variances of_labelled",
    ),
    "population": (
        "_goals.population.Population",
        "aim rows weights not_drawn few_valued failures clusters standings "
        "census:taken tally:known_estimator audit",
    ),
    "constant": ("_models.classification.Constant", "chances:values"),
    "predicted": ("_goals.pool_predictions.PredictedRows", "rows values variances"),
    "failure pattern": (
        "_models.failures.FailurePattern",
        "boxes rates smooth smooth_share usual worst share where",
    ),
    "failure condition": ("_models.failures.Condition", "column kind level sign low high"),
    "blank filler": ("_features.encoder.Imputer", "mean covariance"),
    "additive process": (
        "_models.gaussian_process.additive.AdditiveProcess",
        "covariance slopes centers duals lines",
    ),
    "additive covariance": (
        "_models.gaussian_process.likelihood.MaternCovariance",
        "terms variances inverse_lengths curves noise",
    ),
    "smooth covariance": (
        "_models.gaussian_process.smooth.SmoothCovariance",
        "terms inverse_lengths shares singles bends joint noise",
    ),
    "smooth process": (
        "_models.gaussian_process.smooth.SmoothProcess",
        "covariance centers duals level",
    ),
    "error model": (
        "_models.error_model.ErrorModel",
        "scale knots slopes scores shares heights power",
    ),
    "learning curve": (
        "_models.accuracy.LearningCurve",
        "now floor factors n_labels rank pool_size pace",
    ),
    "scale": ("_models.options.Scale", "name shift top"),
    "suspect": ("_models.posterior.Suspect", "row label expected"),
    "classes": (
        "_models.classification.Classification",
        "training notes blend classes prevalence sharpness error_rate cutoff covariance level",
    ),
    "log chances": ("_models.classification.LogChances", "member"),
    "on places": ("_models.gaussian_process.classifier.OnPlaces", "columns member"),
    "kernel ridge": (
        "_models.gaussian_process.classifier.KernelRidge",
        "scales centers wide_centers duals intercepts",
    ),
    "neighbourhoods": (
        "_models.gaussian_process.classifier.Neighbourhoods",
        "numbers knots ranks warps others term_groups place_groups frequencies centers sizes "
        "anchors smoothed",
    ),
    "column": (
        "_features.columns.Column",
        "name kind role treatment center scale rounding levels shares extent "
        "spacing blank embedding",
    ),
    "encoder": (
        "_features.encoder.Encoder",
        "columns filler:imputer vocabularies projection scalings",
    ),
    "scaling": ("_features.column_encoders.Scaling", "centers factors properties"),
    "estimate": ("_models.accuracy.Estimate", "value lower upper"),
    "features": ("_features.basis.Features", "encoder transform rho expansion"),
    "forest": ("_models.scikit_learn.Forest", "roots columns thresholds children values"),
    "landmarks": ("_features.families.kernel.Landmarks", "kernel linear length landmarks mixtures"),
    "least squares": ("_models.kinds.LeastSquares", "intercept slopes"),
    "lines": ("_models.ridge.Lines", "intercepts slopes columns wide_slopes"),
    "network": (
        "_models.two_layer.TwoLayerNetwork",
        "activation center shrink weights biases signs level gain alpha",
    ),
    "outlier": ("_pools.misreadings.Outlier", "column typical reach rows"),
    "products": ("_features.families.polynomial.Products", "mix shift recurrence factors linear"),
    "projection": ("_features.wide_block.Projection", "anchors mixtures center rank gain"),
    "series": ("_features.families.taylor.Series", "products degree remainder"),
    "training set": (
        "_models.posterior.TrainingSet",
        "features typos rows points labels weights pool_size groups",
    ),
    "vocabulary": ("_features.wide_block.Vocabulary", "buckets rows_with n_rows"),
    "wrapped": (
        "_models.scikit_learn.Wrapped",
        "estimator view n_outputs columns level spread",
    ),
    "stack": ("_models.blend.Blend", "names members shares held_out"),
    "saturating": ("_models.gaussian_process.censoring.Saturating", "member low high width"),
    "smeared": ("_models.blend.Rescaled", "member scale offset extra"),
    "terms": (
        "_models.gaussian_process.column_terms.ColumnTerms",
        "numbers knots ranks warps others term_groups place_groups frequencies centers sizes",
    ),
    "posterior": (
        "_models.calibrated.Calibrated",
        "training notes alpha bounds blend main_scale covariance copies errors curve flagged "
        "unflagged level",
    ),
    "linear posterior": (
        "_models.regression.LeastSquaresRegression",
        "training notes alpha bounds unflagged level",
    ),
    "drawn tally": (
        "_goals.difference_estimator.DifferenceEstimator",
        "rows values expected is_limit gaps weights clusters design_effect rare_case is_sized",
    ),
    # Only versions 1 and 2 have the rest.
    "classification": (
        "_storage.legacy.SecondClassification",
        "training notes blend classes prevalence sharpness error_rate cutoff",
    ),
    "odds": ("_storage.legacy.Odds", "scores"),
    "process": ("_storage.legacy.Process", "lines ranks scales centers duals"),
    "ranks": ("_storage.legacy.Ranks", "knots values"),
    "covariance": (
        "_storage.legacy.DoubleCovariance",
        "terms variances inverse_lengths curves noise",
    ),
    "tally": (
        "_storage.legacy.SecondDifferenceEstimator",
        "rows values expected is_limit gaps weights clusters is_drawn design_effect",
    ),
    "blend": (
        "_storage.legacy.HalvedBlend",
        "names members shares held_out strain:halving_ratio",
    ),
    "blend regression": (
        "_storage.legacy.SecondBlend",
        "training notes alpha bounds slips blend main_scale covariance copies errors curve",
    ),
    "column terms": (
        "_storage.legacy.RoughTerms",
        "numbers knots ranks warps others term_groups place_groups frequencies is_rough "
        "centers sizes",
    ),
    "first blend regression": (
        "_storage.legacy.FirstBlendRegression",
        "training notes alpha bounds slips blend",
    ),
    "rescaled": ("_storage.legacy.Capped", "member scale spread ceiling"),
    "linear regression": (
        "_storage.legacy.SecondLeastSquares",
        "training notes alpha bounds slips",
    ),
}
_LATER = {
    "aim": {"size", "compare", "against", "sized_by"},
    "population": {"audit"},
    "error model": {"power"},
    "classification": {"cutoff"},
    "column": {"spacing", "blank", "embedding"},
    "encoder": {"scalings"},
}
# These are stored as their settings, and the public attributes that they have learnt.
_ESTIMATORS = {
    "AutoClassifier": "_api.auto_estimators.AutoClassifier",
    "AutoRegressor": "_api.auto_estimators.AutoRegressor",
    "TwoLayerRegressor": "_models.estimators.TwoLayerRegressor",
    "WeightedRegressor": "_models.estimators.WeightedRegressor",
}
_HOMES = {kind: home for kind, (home, _) in _PARTS.items()} | _ESTIMATORS
_NAMES = {f"fewlabels.{home}": kind for kind, home in _HOMES.items()}

Document = dict[str, Any]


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
        # The members of a blend share large arrays.
        key = next((k for k, own in arrays.items() if own is value), f"array{len(arrays)}")
        arrays[key] = value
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


def _fields(kind: str) -> dict[str, str]:
    return {field.split(":")[0]: field.split(":")[-1] for field in _PARTS[kind][1].split()}


def _each(items: Mapping[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    return {str(key): encoded(item, arrays) for key, item in items.items()}


def _encoded_object(value: Any, arrays: dict[str, Any]) -> dict[str, Any]:
    home = type(value).__module__
    if is_online(value):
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
        items = {name: getattr(value, attribute) for name, attribute in _fields(kind).items()}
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
    module, _, name = _HOMES[kind].rpartition(".")
    rebuilt = getattr(import_module(f"fewlabels.{module}"), name)
    if kind in _PARTS:
        fields, absent = _fields(kind), _LATER.get(kind, set()) - items.keys()
        return rebuilt(**{fields[name]: items[name] for name in fields if name not in absent})
    estimator = rebuilt(**items["settings"])
    vars(estimator).update(items["learnt"])
    return estimator


def migrated(document: Any, steps: Sequence[Callable[[Document], Document]], name: str) -> Document:
    """The first step leads from version 1 to 2, and so on. Damage raises ValueError."""
    version = document.pop("format", None) if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise ValueError("Expected a whole number from 1 - at `$.format`")
    check_not_newer(version, len(steps) + 1, name)
    for step in steps[version - 1 :]:
        document = step(document)
    return document


def check_not_newer(version: int, newest: int, name: str) -> None:
    if version > newest:
        raise InputError(
            f"{name} has format {version}, and this version of fewlabels reads up to {newest}. "
            "Upgrade fewlabels."
        )


@contextmanager
def naming_damage(verdict: str, remedy: str, *signs: type[Exception]) -> Iterator[None]:
    """Report as damage what reading a file raises: the usual errors, and any further ``signs``."""
    signs += ValueError, TypeError, LookupError, AttributeError
    try:
        yield
    except InputError:
        raise
    except signs as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{verdict} ({cause}). {remedy}") from None
