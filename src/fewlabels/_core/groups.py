"""What it means for held-out errors that labels come in groups, whose rows are alike."""

from __future__ import annotations

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray

_MOST_FOLDS = 30


def group_numbers(groups: IntArray | None) -> IntArray | None:
    """From 0. None where there is no other group to predict one from, or each row is its own."""
    if groups is None:
        return None
    numbers = np.unique(groups, return_inverse=True)[1]
    return numbers if 1 <= numbers.max() < len(numbers) - 1 else None


def group_folds(groups: IntArray) -> list[BoolArray]:
    """Each group's rows or, if the groups are many, those of several together."""
    return [groups % _MOST_FOLDS == fold for fold in range(min(groups.max() + 1, _MOST_FOLDS))]


def held_out_shifts(factor: FloatArray, residuals: FloatArray, groups: IntArray) -> FloatArray:
    """What each residual gains when a smoother with the hat matrix F F' does without its group.

    Examples
    --------
    The mean of 0, 2 and 7 is 3. Without the first two it is 7, and without the last it is 1.

    >>> held_out_shifts(np.full((3, 1), 3**-0.5), np.array([-3.0, -1, 4]), np.array([0, 0, 1]))
    array([-4., -4.,  2.])
    """
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    shifts, starts = np.empty(residuals.shape), sizes.cumsum() - sizes
    for size in np.unique(sizes):
        rows = order[starts[sizes == size, None] + np.arange(size)]
        own, across = factor[rows], factor[rows].transpose(0, 2, 1)
        shape, own_residuals = shifts[rows].shape, residuals[rows].reshape(*rows.shape, -1)
        # The two are equal by Woodbury's identity, and the smaller system is solved.
        if size <= factor.shape[1]:
            found = np.linalg.solve(_kept(hats := own @ across), hats @ own_residuals)
        else:
            found = own @ np.linalg.solve(_kept(across @ own), across @ own_residuals)
        shifts[rows] = found.reshape(shape)
    return shifts


def design_effect(errors: FloatArray, groups: IntArray | None) -> float:
    """How many labels are worth one independent label, from 1 to the size of a group (Kish, 1965).

    >>> design_effect(np.array([1.0, 1, -1, -1]), np.array([0, 0, 1, 1]))
    2.0
    """
    if groups is None or not errors.any():
        return 1.0
    return max(float(np.sum(np.bincount(groups, errors) ** 2) / (errors @ errors)), 1.0)


def _kept(hats: FloatArray) -> FloatArray:
    return (1 + 1e-13) * np.eye(hats.shape[-1]) - hats
