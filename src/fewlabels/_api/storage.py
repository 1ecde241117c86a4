"""Store models as npz files: arrays and a JSON header, and nothing that can run."""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fewlabels._api.model import Model, Training
from fewlabels._core.atomic import write_atomically
from fewlabels._core.errors import InputError, check_format
from fewlabels._features.basis import Features
from fewlabels._features.blanks import BlankFiller
from fewlabels._features.columns import Column
from fewlabels._features.encoder import Encoder
from fewlabels._pools.outliers import Outlier

if TYPE_CHECKING:
    from fewlabels._models.regressor import WeightedRegressor

MODEL_FORMAT = 1

_Parts = tuple[dict[str, Any], dict[str, Any]]


def save(model: Model | WeightedRegressor | Mapping[str, Model], path: str | PathLike[str]) -> None:
    """Write a model, or a study's models by target, to exactly this path.

    A file already there is replaced, and only once the new one is complete.
    """
    header, arrays = _parts(model)
    text = json.dumps({"format": MODEL_FORMAT, **header})
    content = io.BytesIO()
    np.savez(content, header=np.frombuffer(text.encode(), dtype=np.uint8), **arrays)
    write_atomically(Path(path), content.getvalue())


def load(path: str | PathLike[str]) -> Any:
    """Read what ``save`` wrote, in this or any earlier version."""
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as npz:
            header = json.loads(npz["header"].tobytes())
            check_format(header["format"], MODEL_FORMAT, str(path))
            return _restored(header, dict(npz))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except (KeyError, IndexError, TypeError, ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            f"{path} is damaged, or is not a fewlabels model. Fit and save the model again."
        ) from None


def _parts(model: Any) -> _Parts:
    if isinstance(model, Model):
        return _linear_parts(model._training)
    if isinstance(model, Mapping) and all(isinstance(each, Model) for each in model.values()):
        headers = {}
        arrays: dict[str, Any] = {}
        for number, (target, each) in enumerate(model.items()):
            headers[str(target)], own = _parts(each)
            arrays |= {f"{number}.{name}": array for name, array in own.items()}
        return {"kind": "targets", "models": headers}, arrays

    if type(model).__module__.startswith("fewlabels._online"):
        from fewlabels._online.stored import online_parts

        return online_parts(model)

    from fewlabels._models.regressor import WeightedRegressor

    if type(model) is not WeightedRegressor:
        raise InputError(
            f"A {type(model).__name__} is not one of fewlabels' models, and could be stored "
            "only by pickling. Save it with the library that it comes from."
        )
    if not hasattr(model, "coef_"):
        raise InputError("This WeightedRegressor is not fitted. Call its fit method first.")
    header = {
        "kind": "WeightedRegressor",
        "alpha": float(model.alpha),
        "fit_intercept": bool(model.fit_intercept),
        "intercept": model.intercept_,
        "names": list(getattr(model, "feature_names_in_", [])),
    }
    return header, {"coef": model.coef_}


def _linear_parts(training: Training) -> _Parts:
    features = training.features
    header = {
        "kind": "linear",
        "columns": [asdict(column) for column in features.encoder.columns],
        "typos": [asdict(typo) for typo in training.typos],
        "rho": features.rho,
        "alpha": training.alpha,
        "pool_size": training.pool_size,
    }
    return header, {
        "transform": features.transform,
        "blank_mean": features.encoder.filler.mean,
        "blank_covariance": features.encoder.filler.covariance,
        "rows": training.rows,
        "points": training.points,
        "labels": training.labels,
        "weights": training.weights,
    }


def _restored(header: dict[str, Any], arrays: dict[str, Any], prefix: str = "") -> Any:
    if header["kind"] == "targets":
        models = enumerate(header["models"].items())
        return {target: _restored(own, arrays, f"{number}.") for number, (target, own) in models}
    if header["kind"] == "online":
        from fewlabels._online.stored import restored_online

        return restored_online(header, {name: arrays[name] for name in arrays.keys() - {"header"}})
    if header["kind"] == "WeightedRegressor":
        return _restored_regressor(header, arrays["coef"])
    filler = BlankFiller(arrays[f"{prefix}blank_mean"], arrays[f"{prefix}blank_covariance"])
    encoder = Encoder(tuple(map(Column.from_json, header["columns"])), filler)
    return Model(
        Training(
            features=Features(encoder, arrays[f"{prefix}transform"], header["rho"]),
            typos=[Outlier(**typo | {"rows": tuple(typo["rows"])}) for typo in header["typos"]],
            alpha=header["alpha"],
            pool_size=header["pool_size"],
            **{name: arrays[prefix + name] for name in ("rows", "points", "labels", "weights")},
        )
    )


def _restored_regressor(header: dict[str, Any], coef: np.ndarray) -> WeightedRegressor:
    from fewlabels._models.regressor import WeightedRegressor

    model = WeightedRegressor(header["alpha"], fit_intercept=header["fit_intercept"])
    model.coef_, model.intercept_, model.n_features_in_ = coef, header["intercept"], len(coef)
    if header["names"]:
        model.feature_names_in_ = np.array(header["names"], dtype=object)
    return model
