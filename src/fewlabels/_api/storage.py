"""Store models as npz files: arrays and a JSON header, and nothing that can run."""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from fewlabels._api.codec import decoded, encoded
from fewlabels._api.model import Model
from fewlabels._api.training import Training
from fewlabels._core.atomic import write_atomically
from fewlabels._core.errors import InputError, check_format
from fewlabels._features.mapped import Basis, Mapped

MODEL_FORMAT = 1

_DAMAGE = (
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
    EOFError,
    zipfile.BadZipFile,
    zlib.error,
)


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a built-in model, or a study's models by target, to exactly this path.

    A file already there is replaced, and only once the new one is complete. The function or
    network inside ``Basis`` or ``Gradient`` is not stored: pass it to ``load`` again.
    """
    arrays: dict[str, Any] = {}
    text = json.dumps({"format": MODEL_FORMAT, **_header(model, arrays)})
    content = io.BytesIO()
    np.savez_compressed(content, header=np.frombuffer(text.encode(), dtype=np.uint8), **arrays)
    write_atomically(Path(path), content.getvalue())


def load(path: str | PathLike[str], features: Any = None) -> Any:
    """Read what ``save`` wrote, in this or any earlier version.

    Parameters
    ----------
    features : Basis or Gradient, optional
        For a model on your own features, the same ones again. A transformer must be fitted
        as it was, and a network must have the weights that it had at ``select``.
    """
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as npz:
            arrays = dict(npz)
        header = json.loads(arrays.pop("header").tobytes())
        check_format(header["format"], MODEL_FORMAT, str(path))
        return _restored(header, arrays, features, str(path))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except _DAMAGE:
        raise InputError(
            f"{path} is damaged, or is not a fewlabels model. Fit and save the model again."
        ) from None


def _header(model: Any, arrays: dict[str, Any]) -> dict[str, Any]:
    if isinstance(model, Model):
        own = model._mapping
        features = own and {"family": type(own).__name__, "signature": own._signature()}
        return {"kind": "model", "training": encoded(model._training, arrays), "features": features}
    if isinstance(model, Mapping) and all(isinstance(each, Model) for each in model.values()):
        models = {str(target): _header(each, arrays) for target, each in model.items()}
        return {"kind": "targets", "models": models}
    if type(model).__module__.startswith("fewlabels._online"):
        from fewlabels._storage.online import online_parts

        header, own_arrays = online_parts(model)
        arrays |= own_arrays
        return header
    if not hasattr(model, "predict"):
        raise InputError(f"A {type(model).__name__} is not a model. Give what fit returned.")
    return {"kind": "estimator", "estimator": encoded(model, arrays)}


def _restored(header: dict[str, Any], arrays: dict[str, Any], features: Any, name: str) -> Any:
    if header["kind"] == "targets":
        models = header["models"].items()
        return {target: _restored(own, arrays, features, name) for target, own in models}
    mapping = _own_features(header.get("features"), features, name)
    if header["kind"] == "online":
        from fewlabels._storage.online import restored_online

        return restored_online(header, arrays)
    if header["kind"] == "estimator":
        return decoded(header["estimator"], arrays)
    if not isinstance(training := decoded(header["training"], arrays), Training):
        raise TypeError
    return Model(training, mapping)


def _own_features(stored: dict[str, str] | None, given: Any, name: str) -> Mapped | None:
    if stored is None:
        if isinstance(given, Mapped) or callable(given):
            raise InputError(f"{name} holds all its features. Load it without any.")
        return None
    family = stored["family"]
    if family == "Basis" and given is not None and not isinstance(given, Mapped):
        given = Basis(given)
    if not isinstance(given, Mapped) or type(given).__name__ != family:
        raise InputError(
            f"{name} was fitted on features of your own, which a file cannot hold. "
            f"From Python, pass them again: fewlabels.load(path, features={family}(...))."
        )
    if given._signature() != stored["signature"]:
        raise InputError(
            f"{name} was fitted on other features than this {family}. Give the same settings, "
            "and the network with the weights that it had when the rows were selected."
        )
    return given if isinstance(given, Basis) else given._ready_for(None)
