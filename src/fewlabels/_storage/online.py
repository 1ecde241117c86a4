"""Online models and samplers, as a JSON header and arrays from which they go on exactly."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct, convert, to_builtins

from fewlabels._core.errors import InputError
from fewlabels._importance_updates.balance import Balance
from fewlabels._importance_updates.inputs import LearnerSettings, checked_passes
from fewlabels._importance_updates.learner import Learner
from fewlabels._importance_updates.least_squares import MOST_WAITING, N_WAITING, WIDTH, Window
from fewlabels._importance_updates.querying import N_EXACT, QueryStrategy, checked_rate
from fewlabels._streams.crosses import Crosses
from fewlabels._streams.minibatch import HashedLearner

if TYPE_CHECKING:
    from fewlabels._streams.feature_hashing import Columns

Arrays = dict[str, np.ndarray]
Count = Annotated[int, Meta(ge=1)]
Seed = Annotated[int, Meta(ge=0)]


class SettingsRecord(Struct):
    """A learner's settings, as stored."""

    loss: str
    learning_rate: float | None
    rule: str
    decay: float
    l1: float
    l2: float
    quantile: float
    fit_intercept: bool


class NotationRecord(Struct):
    """How a stream's table writes decimals and dates, as stored."""

    decimal: Literal[".", ","] | None
    dates: Literal["dmy", "mdy"] | None


class ColumnsRecord(Struct):
    """A stream's columns, as stored."""

    target: str
    importance: str | None
    id: str | None
    kinds: dict[str, Literal["number", "boolean", "date", "text"] | None]
    habits: NotationRecord
    origins: dict[str, float]


class ReplayRecord(Struct):
    """The strategy of a replay, as stored."""

    seed: Seed
    is_balancing: bool = False


class SamplerRecord(Struct):
    """A sampler's own state, as stored."""

    seed: Seed
    weighted: bool | None
    is_balancing: bool = False


class OnlineRecord(Struct, tag_field="kind", tag="online"):
    """The arrays beside this header are laid out as in ``layout``.

    Format 2 added the fields with defaults, which say what every model of format 1 was.
    """

    settings: SettingsRecord
    passes: Count
    n_features: Count
    names: list[str]
    is_hashed: bool
    columns: ColumnsRecord | None
    classes: list[bool | int | float | str]
    classes_are_fixed: bool
    spellings: list[str | None]
    replay: ReplayRecord | None
    sampler: SamplerRecord | None
    is_self_tuning: bool = False
    products: tuple[str, ...] = ()
    ngram: int = 1


def online_parts(model: Any) -> tuple[dict[str, Any], Arrays]:
    """Take an online estimator, a sampler with its model, or a command's bare learner."""
    record, arrays = _learner_parts(model) if isinstance(model, Learner) else _model_parts(model)
    return to_builtins(record), arrays


def restored_online(header: dict[str, Any], arrays: Arrays) -> Any:
    """The estimator or sampler. A damaged part raises a ValueError that names it."""
    from fewlabels._streams.estimators import OnlineClassifier, OnlineRegressor
    from fewlabels._streams.stream_sampler import StreamSampler

    record = convert(header, OnlineRecord)
    learner = _restored_learner(record, arrays)
    kind = OnlineClassifier if learner.settings.has_classes else OnlineRegressor
    model = kind._from_learner(learner, record.passes, record.names)
    if not record.sampler:
        return model
    strategy = _restored_strategy(learner, record.sampler, arrays, "sampler")
    sampler = StreamSampler(model, strategy.rate, strategy.seed, weighted=record.sampler.weighted)
    sampler._strategy = strategy
    return sampler


def restored_learner(header: dict[str, Any], arrays: Arrays) -> Learner:
    """Restore a learner without its estimator, so that commands do not wait for scikit-learn."""
    return _restored_learner(convert(header, OnlineRecord), arrays)


def _model_parts(model: Any) -> tuple[OnlineRecord, Arrays]:
    # Only now, so that the commands do not wait for scikit-learn.
    from fewlabels._streams.estimators import OnlineEstimator
    from fewlabels._streams.stream_sampler import StreamSampler

    if isinstance(model, StreamSampler):
        if not model._strategy:
            raise InputError("This StreamSampler has seen no rows. Call its ask method first.")
        record, arrays = _model_parts(model.model)
        record.sampler = SamplerRecord(model._seed, model._weighted, model._strategy.balance.is_on)
        return record, arrays | _strategy_arrays(model._strategy, "sampler")
    if not isinstance(model, OnlineEstimator):
        raise InputError(f"A {type(model).__name__} is not a model. Save the model or the sampler.")
    if not hasattr(model, "_learner"):
        raise InputError(f"This {type(model).__name__} is not fitted. Call its fit method first.")
    settings = model._settings()
    settings.check_continues(model._learner.settings, "Set it back, or call fit, before saving.")
    record, arrays = _learner_parts(model._learner)
    record.settings, record.passes = _settings_record(settings), checked_passes(model.passes)
    record.names = list(map(str, getattr(model, "feature_names_in_", [])))
    return record, arrays


def _settings_record(settings: LearnerSettings) -> SettingsRecord:
    # The settings' names are the estimators' parameters, which the docs show.
    return convert(settings, SettingsRecord, from_attributes=True)


def _learner_parts(learner: Learner) -> tuple[OnlineRecord, Arrays]:
    hashed = learner if isinstance(learner, HashedLearner) else None
    columns, replay = (hashed.columns, hashed.replay) if hashed else (None, None)
    record = OnlineRecord(
        settings=_settings_record(learner.settings),
        passes=1,
        n_features=learner.n_features,
        names=[],
        is_hashed=bool(hashed),
        columns=_columns_record(columns) if columns else None,
        classes=learner.classes,
        classes_are_fixed=learner.classes_are_fixed,
        spellings=[hashed.spellings.get(name) if hashed else None for name in learner.classes],
        replay=ReplayRecord(replay.seed, replay.balance.is_on) if replay else None,
        sampler=None,
        is_self_tuning=learner.is_self_tuning,
        products=hashed.crosses.pairs if hashed else (),
        ngram=hashed.crosses.ngram if hashed else 1,
    )
    # Most hashes are never met, so only the features in use are stored.
    used = learner.used()
    arrays = {"used": used, "slots": learner.slots[:, used]}
    arrays |= {"totals": learner.totals, "tally": learner.tally}
    if learner.window:
        arrays |= {f"window.{name}": part for name, part in learner.window.parts().items()}
    return record, arrays | (_strategy_arrays(replay, "replay") if replay else {})


def _restored_learner(record: OnlineRecord, arrays: Arrays) -> Learner:
    with _naming("settings"):
        settings = LearnerSettings(**to_builtins(record.settings))
    if record.is_hashed and record.n_features.bit_count() != 1:
        raise ValueError("n_features must be a power of two for hashed features")
    if len(record.names) not in (0, record.n_features):
        raise ValueError("names must be empty, or have one entry for each of n_features")
    with _naming("n_features"):
        kind = HashedLearner if record.is_hashed else Learner
        learner = kind(settings, record.n_features, record.is_self_tuning)
    with _naming("classes"):
        learner.add_classes(record.classes if settings.has_classes else [])
    if learner.classes != record.classes:
        raise ValueError("classes must be distinct and sorted, and empty for a loss of numbers")
    learner.classes_are_fixed = record.classes_are_fixed
    if len(record.spellings) != len(learner.classes):
        raise ValueError("spellings must have one entry for each of the classes")
    used = _positions(arrays, "used", record.n_features + 1)
    _fill(learner.slots, np.s_[:, used], arrays, "slots")
    learner.is_met[used] = True
    _fill(learner.totals, ..., arrays, "totals")
    _fill(learner.tally, ..., arrays, "tally")
    if learner.window:
        _restore_window(learner.window, arrays)
    if isinstance(learner, HashedLearner):
        spellings = zip(learner.classes, record.spellings, strict=True)
        learner.spellings = {name: text for name, text in spellings if text is not None}
        with _naming("products or ngram"):
            learner.crosses = Crosses(record.products, record.ngram)
        if record.columns:
            learner.columns = _restored_columns(record.columns)
        if record.replay:
            learner.replay = _restored_strategy(learner, record.replay, arrays, "replay")
    return learner


def _restore_window(window: Window, arrays: Arrays) -> None:
    _fill(window.state, ..., arrays, "window.state")
    if window.state[WIDTH] not in range(len(window.members) + 1):
        raise ValueError("window.state has a width that the model has no room for")
    if window.state[N_WAITING] not in range(MOST_WAITING):
        raise ValueError("window.state has more waiting rows than the model has room for")
    members = _positions(arrays, "window.members", len(window.places))
    for name, part in window.parts().items():
        _fill(part, ..., arrays, f"window.{name}")
    window.places[members] = 1 + np.arange(len(members))


def _columns_record(columns: Columns) -> ColumnsRecord:
    notation = NotationRecord(columns.types.defaults.decimal, columns.types.defaults.dates)
    roles = columns.target, columns.importance, columns.id
    return ColumnsRecord(*roles, columns.types.kinds, notation, columns.origins)


def _restored_columns(record: ColumnsRecord) -> Columns:
    # Only now, so that a model of text does not wait for polars.
    from fewlabels._streams.feature_hashing import Columns
    from fewlabels._tables.column_types import ColumnTypes
    from fewlabels._tables.source import Reading

    notation = Reading(decimal=record.habits.decimal, dates=record.habits.dates)
    types = ColumnTypes(record.kinds, notation)
    return Columns(record.target, record.importance, record.id, types, record.origins)


def _strategy_arrays(strategy: QueryStrategy, prefix: str) -> Arrays:
    used = np.flatnonzero(strategy.norms)
    arrays = {"used": used, "places": strategy.places[used], "norms": strategy.norms[used]}
    arrays |= {"steering": strategy.controller, "factor": strategy.factor, "sums": strategy.sums}
    if strategy.balance.is_on:
        parts = strategy.balance.parts(strategy.n_exact)
        arrays |= {f"balance.{name}": part for name, part in parts.items()}
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def _restored_strategy(
    learner: Learner, record: ReplayRecord | SamplerRecord, arrays: Arrays, prefix: str
) -> QueryStrategy:
    strategy = QueryStrategy.start(learner, 1.0, record.seed, False)
    used = _positions(arrays, f"{prefix}.used", len(strategy.norms))
    _fill(strategy.controller, ..., arrays, f"{prefix}.steering")
    _fill(strategy.factor, ..., arrays, f"{prefix}.factor")
    _fill(strategy.sums, ..., arrays, f"{prefix}.sums")
    _fill(strategy.places, used, arrays, f"{prefix}.places")
    _fill(strategy.norms, used, arrays, f"{prefix}.norms")
    with _naming(f"{prefix}.steering"):
        checked_rate(strategy.rate)
    highest, n_exact = strategy.places.max(initial=0), strategy.controller[N_EXACT]
    if strategy.places.min(initial=0) < 0 or not highest == n_exact <= strategy.factor.shape[1]:
        raise ValueError(f"{prefix}.places points outside {prefix}.factor")
    if record.is_balancing:
        strategy.balance = Balance(strategy.factor.shape[1], record.seed)
        for name, part in strategy.balance.parts(strategy.n_exact).items():
            _fill(part, ..., arrays, f"{prefix}.balance.{name}")
    return strategy


def _positions(arrays: Arrays, name: str, count: int) -> np.ndarray:
    used = arrays.get(name, np.array(None))
    if used.ndim != 1 or used.dtype.kind != "i" or ((used < 0) | (used >= count)).any():
        raise ValueError(f"the array {name} must list positions below {count}")
    return used


def _fill(own: np.ndarray, where: Any, arrays: Arrays, name: str) -> None:
    """Copying into an array of the right shape keeps a damaged file from misleading a kernel."""
    stored, shape = arrays.get(name, np.array(None)), own[where].shape
    if stored.shape != shape or stored.dtype.kind != own.dtype.kind:
        raise ValueError(f"the array {name} must be {own.dtype} of shape {shape}")
    own[where] = stored


@contextmanager
def _naming(field: str) -> Iterator[None]:
    """What would be a caller's mistake is here damage to the file."""
    try:
        yield
    except InputError as error:
        raise ValueError(f"in {field}: {error}") from None
