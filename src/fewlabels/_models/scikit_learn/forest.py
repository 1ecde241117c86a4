"""Extremely randomised trees: grown by scikit-learn, and kept as plain arrays."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._models.problem import Candidate, Inputs, Problem

# Each tree does without one fold, so every label has this many trees that never saw it.
_ROUNDS = 20
_FOLDS = 3
_MOST_LEAVES = 1000
_STEPS_BETWEEN_SWEEPS = 4
_LARGEST = float(np.finfo(np.float32).max)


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
    """On the labelled rows' points, or on these ``places`` of theirs."""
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
