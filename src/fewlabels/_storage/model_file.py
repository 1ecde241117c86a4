"""Models as npz files: arrays and a JSON header, and nothing that can run."""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import TYPE_CHECKING, Any

import numpy as np

from fewlabels._core.errors import InputError
from fewlabels._core.files import write_atomically
from fewlabels._storage.parts import Document, decoded, encoded, migrated, naming_damage
from fewlabels._streams import is_online

if TYPE_CHECKING:
    from fewlabels._goals.population import Population
    from fewlabels._importance_updates.learner import Learner
    from fewlabels._models.posterior import Posterior

_DAMAGE = EOFError, NotImplementedError, TokenError, zipfile.BadZipFile, zlib.error
_MODEL_PARTS = ("predictor", "population")
_TRAINING_SET = ("features", "typos", "rows", "points", "labels", "weights", "pool_size")


@dataclass(frozen=True, eq=False)
class StoredModel:
    """A model as stored. ``features`` has the "family" and "signature" of the user's own."""

    posterior: Posterior
    features: dict[str, str] | None
    population: Population | None


def write_model(content: Any, path: Path) -> None:
    """Store a ``StoredModel``, a dict of those, an estimator, or an online model or sampler."""
    arrays: dict[str, Any] = {}
    header = _header(content, arrays)
    text = json.dumps({"format": len(_migrations(header)) + 1, **header})
    file = io.BytesIO()
    # A stream's weights would shrink by little, and take a tenth of a long run to do so.
    pack = np.savez if header["kind"] == "online" else np.savez_compressed
    pack(file, header=np.frombuffer(text.encode(), dtype=np.uint8), **arrays)
    write_atomically(path, file.getvalue())


def read_model(path: Path) -> Any:
    with _opened(path) as (header, arrays):
        return _restored(header, arrays)


def read_learner(path: Path) -> Learner | None:
    """An online model's bare learner, or None for a model of any other kind."""
    from fewlabels._storage.online import restored_learner

    with _opened(path) as (header, arrays):
        return restored_learner(header, arrays) if header["kind"] == "online" else None


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Document, dict[str, Any]]]:
    verdict = f"{path} is damaged, or is not a fewlabels model"
    with naming_damage(verdict, "Fit and save the model again.", *_DAMAGE):
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as npz:
                arrays = dict(npz)
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
        header = json.loads(arrays.pop("header").tobytes())
        yield migrated(header, _migrations(header), str(path)), arrays


def _header(content: Any, arrays: dict[str, Any]) -> Document:
    if isinstance(content, StoredModel):
        own = zip(_MODEL_PARTS, (content.posterior, content.population), strict=True)
        parts = {name: encoded(part, arrays) for name, part in own}
        return {"kind": "model", **parts, "features": content.features}
    if isinstance(content, dict):
        return {"kind": "targets", "models": {t: _header(m, arrays) for t, m in content.items()}}
    if is_online(content):
        from fewlabels._storage.online import online_parts

        header, own_arrays = online_parts(content)
        arrays |= own_arrays
        return header
    return {"kind": "estimator", "estimator": encoded(content, arrays)}


def _restored(header: Document, arrays: dict[str, Any]) -> Any:
    if header["kind"] == "targets":
        return {target: _restored(own, arrays) for target, own in header["models"].items()}
    if header["kind"] == "online":
        from fewlabels._storage.online import restored_online

        return restored_online(header, arrays)
    if header["kind"] == "estimator":
        return decoded(header["estimator"], arrays)
    # Only now, so that a stream's command does not wait for the models of pools.
    from fewlabels._goals.population import Population
    from fewlabels._models.posterior import Posterior

    posterior, population = (decoded(header[name], arrays) for name in _MODEL_PARTS)
    if not isinstance(posterior, Posterior) or not isinstance(population, Population | None):
        raise TypeError("it holds no predictor")
    own = header["features"]
    features = own and {key: own[key] for key in ("family", "signature")}
    return StoredModel(posterior, features, population)


def _to_version_2(header: Document) -> Document:
    """Version 1 had one part, "training", for all three kinds of posterior."""
    if header["kind"] == "targets":
        return header | {"models": {t: _to_version_2(own) for t, own in header["models"].items()}}
    if header["kind"] != "model":
        return header
    items = dict(header["training"]["items"])
    training = {name: items.pop(name) for name in _TRAINING_SET} | {"groups": None}
    rows = {"kind": "training set", "items": training}
    kind = "first blend regression" if items["blend"] else "linear regression"
    items |= {"bounds": encoded((None, None), {}), "slips": encoded((), {})}
    if classes := items.pop("classification"):
        kind, items = "classification", items | classes["items"]
    posterior = {"kind": kind, "items": items | {"training": rows}}
    return header | {"predictor": posterior, "population": None}


def _migrations(header: Document) -> list[Callable[[Document], Document]]:
    # An online header's new fields have defaults, since one may also lie inside a fitted model.
    # Version 3 has new kinds of part, and those that they replace are read as they are.
    return [dict] if header.get("kind") == "online" else [_to_version_2, dict]
