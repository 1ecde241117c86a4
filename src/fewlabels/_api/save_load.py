"""Save a model to a file, and load it again."""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from fewlabels._api.model import Model
from fewlabels._core.errors import InputError
from fewlabels._core.files import check_not_a_studys
from fewlabels._features.families.mapped import Basis, Mapped
from fewlabels._storage.model_file import StoredModel, read_model, write_model
from fewlabels._streams import is_online


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a built-in model, or a study's models by target, to exactly this path.

    A file already there is replaced, and only once the new one is complete. The function or
    network inside ``Basis`` or ``Gradient`` is not stored: pass it to ``load`` again.
    """
    check_not_a_studys(Path(path))
    write_model(storable(model), Path(path))


def load(path: str | PathLike[str], features: Any = None) -> Any:
    """Read what ``save`` wrote, in this or any earlier version.

    Parameters
    ----------
    features : Basis or Gradient, optional
        For a model on your own features, the same ones again. A transformer must be fitted
        as it was, and a network must have the weights that it had at ``select``.
    """
    return _loaded(read_model(Path(path)), features, str(path))


def storable(model: Any) -> Any:
    if isinstance(model, Model):
        own = model._mapping
        features = {"family": type(own).__name__, "signature": own._signature()} if own else None
        return StoredModel(model._posterior, features, model._without_pool())
    if isinstance(model, Mapping) and all(isinstance(each, Model) for each in model.values()):
        return {str(target): storable(each) for target, each in model.items()}
    if not hasattr(model, "predict") and not is_online(model):
        raise InputError(f"A {type(model).__name__} is not a model. Give what fit returned.")
    return model


def _loaded(content: Any, features: Any, name: str) -> Any:
    if isinstance(content, dict):
        return {target: _loaded(each, features, name) for target, each in content.items()}
    if isinstance(content, StoredModel):
        own = _own_features(content.features, features, name)
        return Model(content.posterior, own, content.population)
    _own_features(None, features, name)
    return content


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
