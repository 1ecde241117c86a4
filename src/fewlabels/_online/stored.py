"""An online model as a JSON header and arrays, from which it goes on exactly."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import numpy as np

from fewlabels._core.errors import InputError
from fewlabels._online.chooser import Chooser, checked_rate
from fewlabels._online.kernels.asking import N_EXACT
from fewlabels._online.learner import Learner
from fewlabels._online.settings import Settings, checked_passes

Parts = tuple[dict[str, Any], dict[str, np.ndarray]]


def online_parts(model: Any) -> Parts:
    """Take an online estimator, a sampler with its model, or a command's bare learner."""
    if isinstance(model, Learner):
        return _learner_parts(model)

    # Only now, so that the commands do not wait for scikit-learn.
    from fewlabels._online.estimator import OnlineEstimator
    from fewlabels._online.sampler import StreamSampler

    if isinstance(model, StreamSampler):
        if not model._chooser:
            raise InputError("This StreamSampler has seen no rows. Call its ask method first.")
        header, arrays = online_parts(model.model)
        header["sampler"] = {"seed": model._seed, "weighted": model._weighted}
        return header, arrays | _chooser_arrays(model._chooser, "sampler")
    if not isinstance(model, OnlineEstimator):
        raise InputError(f"A {type(model).__name__} is not a model. Save the model or the sampler.")
    if not hasattr(model, "_learner"):
        raise InputError(f"This {type(model).__name__} is not fitted. Call its fit method first.")
    settings = model._settings()
    settings.check_continues(model._learner.settings, "Set it back, or call fit, before saving.")
    header, arrays = _learner_parts(model._learner)
    header["settings"], header["passes"] = asdict(settings), checked_passes(model.passes)
    header["names"] = list(getattr(model, "feature_names_in_", []))
    return header, arrays


def restored_online(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Any:
    """The estimator or sampler. Damaged parts raise KeyError, IndexError or ValueError."""
    from fewlabels._online.classifier import OnlineClassifier
    from fewlabels._online.regressor import OnlineRegressor
    from fewlabels._online.sampler import StreamSampler

    learner = _restored_learner(header, arrays)
    parameters = asdict(learner.settings) | {"passes": header["passes"]}
    model: OnlineClassifier | OnlineRegressor
    if learner.settings.has_classes:
        del parameters["quantile"]
        model = OnlineClassifier(**parameters)
    else:
        model = OnlineRegressor(**parameters)
    model._learner, model.n_features_in_ = learner, learner.n_features
    if header["names"]:
        model.feature_names_in_ = np.array(header["names"], dtype=object)
    if not (own := header["sampler"]):
        return model
    chooser = _restored_chooser(learner, own["seed"], arrays, "sampler")
    sampler = StreamSampler(model, chooser.rate, chooser.seed, weighted=own["weighted"])
    sampler._chooser = chooser
    return sampler


def _learner_parts(learner: Learner) -> Parts:
    header = {
        "kind": "online",
        "settings": asdict(learner.settings),
        "passes": 1,
        "n_features": learner.n_features,
        "names": [],
        "is_hashed": learner.is_hashed,
        "columns": learner.columns and learner.columns.to_json(),
        "classes": learner.classes,
        "classes_are_fixed": learner.classes_are_fixed,
        "spellings": [learner.spellings.get(name) for name in learner.classes],
        "replay": learner.replay and {"seed": learner.replay.seed},
        "sampler": None,
    }
    # Most hashes are never met, so only the features in use are stored.
    used = np.flatnonzero(learner.slots.any(axis=(0, 2)))
    arrays = {"used": used, "slots": learner.slots[:, used]}
    arrays |= {"totals": learner.totals, "tally": learner.tally}
    return header, arrays | (_chooser_arrays(learner.replay, "replay") if learner.replay else {})


def _restored_learner(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Learner:
    learner = Learner(Settings(**header["settings"]), header["n_features"], header["is_hashed"])
    learner.add_classes(header["classes"])
    learner.classes_are_fixed = header["classes_are_fixed"]
    spellings = zip(learner.classes, header["spellings"], strict=True)
    learner.spellings = {name: text for name, text in spellings if text is not None}
    # Copying into arrays of the right shapes keeps a damaged file from misleading a kernel.
    learner.slots[:, arrays["used"]] = arrays["slots"]
    learner.totals[:], learner.tally[:] = arrays["totals"], arrays["tally"]
    size = learner.n_features
    if size < 1 or (learner.is_hashed and size & (size - 1)):
        raise ValueError("impossible number of features")
    if header["columns"]:
        from fewlabels._online.columns import Columns

        learner.columns = Columns.from_json(header["columns"])
    if header["replay"]:
        learner.replay = _restored_chooser(learner, header["replay"]["seed"], arrays, "replay")
    return learner


def _chooser_arrays(chooser: Chooser, prefix: str) -> dict[str, np.ndarray]:
    used = np.flatnonzero(chooser.norms)
    arrays = {"used": used, "places": chooser.places[used], "norms": chooser.norms[used]}
    arrays |= {"steering": chooser.steering, "factor": chooser.factor, "sums": chooser.sums}
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def _restored_chooser(
    learner: Learner, seed: int, arrays: dict[str, np.ndarray], prefix: str
) -> Chooser:
    chooser = Chooser.start(learner, 1.0, seed)
    for name in "steering", "factor", "sums":
        getattr(chooser, name)[:] = arrays[f"{prefix}.{name}"]
    for name in "places", "norms":
        getattr(chooser, name)[arrays[f"{prefix}.used"]] = arrays[f"{prefix}.{name}"]
    checked_rate(chooser.rate)
    highest, n_exact = chooser.places.max(initial=0), chooser.steering[N_EXACT]
    if chooser.places.min(initial=0) < 0 or not highest == n_exact <= chooser.factor.shape[1]:
        raise ValueError("a place outside the factor")
    return chooser
