"""Tell a slip of the hand, such as a misplaced decimal point or sign, from a real extreme label."""

from __future__ import annotations

from functools import partial

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray

_FACTORS = np.array([10, 100, 1000, 0.1, 0.01, 0.001, -1])
_MOST_SLIPS = 3
_LEAST_LABELS = 15
# A label that is off by less is too far from ten times its prediction.
_LEAST_RATIO = 6

# In robust standard deviations of the other labels' errors: a slip lies beyond the first, and
# its correction within the second. Looking twice takes less.
_FAR, _NEAR, _WORTH_A_LOOK = 4.0, 3.0, 3.0
# It also lies this many widths of its own interval away, since some rows are hard to predict.
_WIDTHS = 1.5


def possible_slips(labels: FloatArray, held_out: FloatArray, eligible: BoolArray) -> IntArray:
    """The labels that deserve a fit without them. ``held_out`` may be bent by those very labels."""
    if len(labels) < _LEAST_LABELS:
        return np.empty(0, dtype=np.int64)
    misses = np.abs(labels - held_out)
    mended = np.abs(labels[:, None] / _FACTORS - held_out[:, None]).min(axis=1)
    odd = (misses > _WORTH_A_LOOK * _deviation(misses)) & (mended < misses / 4)
    if (negative := labels < 0).sum() <= _MOST_SLIPS:
        odd |= negative
    if (labels >= 0).all():
        odd &= np.abs(_log_ratios(labels, held_out)) > np.log(4)
    found = np.flatnonzero(odd & eligible & (labels != 0))
    return found[np.argsort(-misses[found])[:_MOST_SLIPS]]


def are_slips(
    doubted: FloatArray,
    expected: FloatArray,
    intervals: FloatArray,
    labels: FloatArray,
    held_out: FloatArray,
) -> BoolArray:
    """``expected``, its 90% ``intervals`` and ``held_out`` come from a fit to the other labels.

    A heavy tail has company: other labels are then far out too, as ratios if not as amounts.
    """
    mended = doubted[:, None] / _FACTORS
    errors, misses, rests = labels - held_out, doubted - expected, mended - expected[:, None]
    is_far = np.abs(misses) > _WIDTHS * np.diff(intervals)[:, 0]
    if labels.min() < 0:
        # Among both signs, a tenth of any label looks ordinary, unless the label is extraordinary.
        is_huge = np.abs(doubted) > 1.5 * np.abs(labels).max()
        rests[~is_huge] = np.where(_FACTORS > 1, np.inf, rests[~is_huge])
        is_far &= np.abs(misses) > 2.5 * np.abs(errors).max()
    else:
        is_far &= np.abs(_log_ratios(doubted, expected)) > np.log(_LEAST_RATIO)
        # A label of the usual size, where zeros were expected, is no slip.
        if np.mean(labels == 0) > 0.05:
            is_far &= (doubted < 0) | (doubted > 2 * labels.max())
        # Ratios among the smallest labels are wild, and say nothing of the tail.
        ratios = partial(_log_ratios, shift=float(np.median(labels)) / 4)
        errors = ratios(labels, held_out)[labels > 0]
        misses, rests = ratios(doubted, expected), ratios(mended, expected[:, None])
        is_far |= (doubted < 0) & (-doubted > np.quantile(labels, 0.02)) & (labels.min() > 0)
    if len(errors) < _LEAST_LABELS - _MOST_SLIPS:
        return np.zeros(len(doubted), dtype=bool)
    deviation = _deviation(errors)
    # A label of a size that others have too does less harm, and is more likely to be real.
    far = np.where((labels.min() < doubted) & (doubted < labels.max()), 2 * _FAR, _FAR)
    company = np.where(misses > 0, errors.max(), -errors.min())
    is_far &= np.abs(misses) > np.maximum(far * deviation, 1.25 * company)
    return is_far & (np.abs(rests).min(axis=1) <= _NEAR * deviation + 1e-6 * np.abs(misses))


def _log_ratios(labels: FloatArray, expected: FloatArray, shift: float = 0.0) -> FloatArray:
    """A wrong sign is as far out as can be."""
    tiny = 1e-150
    return np.log(np.where(labels < 0, 0, labels + shift) + tiny) - np.log(
        np.maximum(expected, 0) + shift + tiny
    )


def _deviation(errors: FloatArray) -> float:
    """The standard deviation of normal errors that have this upper quartile of sizes."""
    return float(np.quantile(np.abs(errors), 0.75) / 1.15)
