"""scikit-learn's estimators as members of a blend, and its trees as plain arrays."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from inspect import signature
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray, Wide
from fewlabels._core.errors import InputError
from fewlabels._models.problem import Candidate, Inputs, Problem

# The family's terms; those and the wide block; the points; the points about the table's zero.
View = Literal["terms", "everything", "points", "uncentred"]

_WEIGHT = "sample_weight"

# Each tree does without one fold, so every label has this many trees that never saw it.
_ROUNDS = 20
_FOLDS = 3
_MOST_LEAVES = 1000
_STEPS_BETWEEN_SWEEPS = 4
_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class Wrapped:
    """A fitted estimator. Its classes, if any, are places among ``n_outputs``."""

    estimator: Any
    view: View
    n_outputs: int
    columns: IntArray
    level: float
    spread: float

    def predict(self, inputs: Inputs) -> FloatArray:
        if not len(inputs):
            return np.empty((0, self.n_outputs))
        matrix = _matrix(inputs, self.view, self.columns)
        if self.n_outputs == 1:
            values = np.asarray(self.estimator.predict(matrix), dtype=np.float64)
            return self.level + self.spread * values.reshape(len(inputs), 1)
        if not hasattr(self.estimator, "predict_proba"):
            return np.eye(self.n_outputs)[self.estimator.predict(matrix)]
        chances = np.zeros((len(inputs), self.n_outputs))
        chances[:, self.estimator.classes_] = self.estimator.predict_proba(matrix)
        return chances


def wrapped(
    problem: Problem, name: str, estimator: Any, view: View, standardise: bool = False
) -> Candidate:
    """Fit copies of the estimator, with the weights scaled to a mean of 1.

    ``standardise`` gives it numeric labels of mean 0 and variance 1.
    """
    from sklearn.base import clone

    inputs, targets = problem.inputs, problem.targets
    labels = targets.argmax(axis=1) if problem.has_classes else targets[:, 0]
    level, spread = 0.0, 1.0
    if standardise and not problem.has_classes:
        level, spread = float(labels.mean()), float(labels.std()) or 1.0
        labels = (labels - level) / spread
    columns = np.empty(0, dtype=np.int64)
    if view == "everything" and inputs.wide is not None:
        columns = np.flatnonzero(abs(inputs.wide).sum(axis=0))

    def fitted(rows: IntArray) -> Wrapped:
        # A pool's order may follow its labels, which would mislead a learner that goes row by row.
        rows = np.random.default_rng(problem.seed).permutation(rows)
        weights = problem.shares[rows] / problem.shares[rows].mean()
        copy = clone(estimator)
        fit_weighted(copy, _matrix(inputs.take(rows), view, columns), labels[rows], weights)
        return Wrapped(copy, view, targets.shape[1], columns, level, spread)

    def refit(fold: BoolArray) -> FloatArray:
        if len(np.unique(labels[~fold])) == 1:
            return targets[~fold][:1].repeat(fold.sum(), axis=0)
        return fitted(np.flatnonzero(~fold)).predict(inputs.take(np.flatnonzero(fold)))

    try:
        member, held_out = fitted(np.arange(len(problem))), np.empty(targets.shape)
        for fold in problem.splits(10 if len(problem) < 100 else 5):
            held_out[fold] = refit(fold)
    except ValueError as error:
        raise InputError(
            f"{name} could not be fitted to the labels, or to the parts of them that judge it: "
            f"{error} It is given the encoded features as a numeric matrix without column names."
        ) from error
    return Candidate(name, member, held_out)


def _matrix(inputs: Inputs, view: View, columns: IntArray) -> Wide:
    if view == "points":
        return inputs.points
    if view == "uncentred":
        return inputs.points - inputs.features.encoder.origin
    terms = inputs.features.terms(inputs.points)
    if not len(columns):
        return terms
    if isinstance(inputs.wide, np.ndarray):
        return np.hstack([terms, inputs.wide[:, columns]])
    from scipy.sparse import csr_array, hstack

    return hstack([csr_array(terms), inputs.wide[:, columns]], format="csr")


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
    """The members of a voting or stacking ensemble."""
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
    from sklearn.exceptions import UnsetMetadataPassedError
    from sklearn.metrics import check_scoring
    from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

    for method, is_wanted in ("fit", hasattr(part, "predict")), ("score", True):
        request = getattr(part, f"set_{method}_request", None)
        if request and _WEIGHT in signature(request).parameters:
            mapping = MethodMapping().add(caller="fit", callee=method)
            # A search routes to the scorer, which alone knows an ensemble's own request.
            asked = check_scoring(part) if method == "score" else part
            router = MetadataRouter("fewlabels").add(part=asked, method_mapping=mapping)
            try:
                router.route_params(caller="fit", params={_WEIGHT: 1})
            except UnsetMetadataPassedError:
                request(sample_weight=is_wanted)


@dataclass(frozen=True, eq=False)
class Forest:
    """All the trees' nodes in one numbering.

    Attributes
    ----------
    children : ndarray of shape (n_nodes, 2)
        Where to go at or below the threshold, and above it. A leaf leads to itself.
    """

    roots: IntArray
    columns: IntArray
    thresholds: FloatArray
    children: IntArray
    values: FloatArray

    def predict(self, inputs: Inputs) -> FloatArray:
        return self.values[self._leaves(_single(inputs.points))].mean(axis=1)

    def _leaves(self, points: NDArray[np.float32]) -> IntArray:
        """Walk every row down every tree at once."""
        cells, children = points.ravel(), self.children.ravel()
        leaves = np.tile(self.roots, len(points))
        starts = np.repeat(np.arange(len(points)) * points.shape[1], len(self.roots))
        walking, nodes = np.arange(len(leaves)), leaves
        while len(walking):
            for _ in range(_STEPS_BETWEEN_SWEEPS):
                above = cells.take(starts + self.columns.take(nodes)) > self.thresholds.take(nodes)
                nodes = children.take(2 * nodes + above)
            leaves[walking] = nodes
            inner = np.flatnonzero(children.take(2 * nodes) != nodes)
            walking, nodes, starts = walking[inner], nodes[inner], starts[inner]
        return leaves.reshape(len(points), len(self.roots))


def forest(problem: Problem, places: FloatArray | None = None) -> Candidate:
    """Grow a forest on the labelled rows' points, or on these ``places`` of theirs."""
    from sklearn import config_context
    from sklearn.tree import ExtraTreeRegressor

    points = _single(problem.inputs.points if places is None else places)
    targets, weights = problem.targets, problem.weights
    level, spread = targets.mean(axis=0), targets.std() or 1.0
    grower = ExtraTreeRegressor(
        max_features=0.5 if problem.has_classes else None,
        min_samples_leaf=-(-len(problem) // _MOST_LEAVES),
        random_state=np.random.RandomState(problem.seed % 2**32),
    )
    held_out, trees = np.zeros(targets.shape), []
    for fold in problem.splits(_FOLDS, _ROUNDS):
        standardised = (targets[~fold] - level) / spread
        # With few labels, checking the same settings again takes longer than growing a tree.
        with config_context(skip_parameter_validation=True, assume_finite=True):
            tree = grower.fit(points[~fold], standardised, weights[~fold], check_input=False).tree_
        held_out[fold] += tree.value[tree.apply(points[fold]), :, 0] / _ROUNDS
        trees.append(tree)

    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    children = np.vstack([np.c_[tree.children_left, tree.children_right] for tree in trees])
    own = np.arange(len(children))[:, None]
    grown = Forest(
        roots=roots,
        columns=np.maximum(np.concatenate([tree.feature for tree in trees]), 0),
        thresholds=np.concatenate([tree.threshold for tree in trees]),
        children=np.where(children < 0, own, children + np.repeat(roots, sizes)[:, None]),
        values=np.vstack([tree.value[:, :, 0] for tree in trees]) * spread + level,
    )
    return Candidate("trees", grown, held_out * spread + level)


def _single(points: FloatArray) -> NDArray[np.float32]:
    """The precision in which the thresholds were chosen."""
    return np.ascontiguousarray(np.clip(points, -_LARGEST, _LARGEST), dtype=np.float32)
