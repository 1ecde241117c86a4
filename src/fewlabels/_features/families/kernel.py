"""Smooth functions of the columns, by Nyström's approximation of a kernel."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Real
from typing import ClassVar, Literal

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError
from fewlabels._core.linalg import squared_distances, squared_norms, weighted_gram, whitening
from fewlabels._features.families.family import LABELS_PER_TERM, Family, Sample, check_whole

MAX_SIZE = 1000

_LEAST_LANDMARKS = 256
_LEAST_SIZE = 2
_FAINT = 1e-10

KernelName = Literal["gaussian", "relu"]


@dataclass(frozen=True)
class Kernel(Family):
    """Straight lines, and the smoothest curves that a Gaussian kernel adds to them.

    Parameters
    ----------
    size : int, optional
        How many curves. By default as many as leave four labels for each function.
    length_scale : float, optional
        In standard deviations. By default the root of the number of columns.
    """

    size: int | None = None
    length_scale: float | None = None

    _follows_budget: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.size is not None:
            check_whole(self.size, "size", 1, MAX_SIZE)
        scale = self.length_scale
        if scale is not None and not (isinstance(scale, Real) and 1e-6 <= scale <= 1e6):
            raise InputError(
                f"A length scale of {scale!r} cannot be used. Give a number of standard "
                "deviations, from 1e-6 to 1e6."
            )

    def _expansion(self, sample: Sample, count: int | None) -> Landmarks:
        return Landmarks.learn(sample, "gaussian", count, self.size, self.length_scale)


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The points themselves, then mixtures of the kernel's values at some of the pool's rows."""

    kernel: KernelName
    linear: FloatArray
    length: float
    landmarks: FloatArray
    mixtures: FloatArray

    @classmethod
    def learn(
        cls,
        sample: Sample,
        kernel: KernelName,
        count: int | None,
        size: int | None = None,
        length: float | None = None,
    ) -> Landmarks:
        """Keep the ``size`` mixtures that vary most in ways that straight lines cannot."""
        points, shares, sizes = sample.points, sample.shares, sample.encoder.sizes
        if size is None:
            room = 2 * len(sizes) if count is None else count // LABELS_PER_TERM - len(sizes) - 1
            size = min(max(room, _LEAST_SIZE), MAX_SIZE)
        length = length or float(np.sqrt(shares @ squared_norms(points * sizes)))
        landmarks = points[: max(_LEAST_LANDMARKS, 2 * size)]
        raw = cls(kernel, sizes, float(length), landmarks, np.empty(0))

        spectrum, axes = np.linalg.eigh(raw._kernel(landmarks))
        kept = spectrum > _FAINT * spectrum[-1]
        nystrom = axes[:, kept] / np.sqrt(spectrum[kept])
        curves = raw._kernel(points) @ nystrom
        lines = np.c_[np.ones(len(points)), points]
        lines = lines @ whitening(lines * np.sqrt(shares)[:, None])
        curves -= lines @ ((lines.T * shares) @ curves)
        variances, directions = np.linalg.eigh(weighted_gram(curves, shares))
        leading = np.flatnonzero(variances > _FAINT)[::-1][:size]
        # Together the curves vary as much as the lines do.
        scale = np.sqrt(sizes @ sizes / max(variances[leading].sum(), _FAINT))
        return replace(raw, mixtures=nystrom @ directions[:, leading] * scale)

    @property
    def sizes(self) -> FloatArray:
        return np.append(self.linear, np.ones(self.mixtures.shape[1]))

    def __call__(self, points: FloatArray) -> FloatArray:
        return np.hstack([points, self._kernel(points) @ self.mixtures])

    def _kernel(self, points: FloatArray) -> FloatArray:
        ours, theirs = (rows * (self.linear / self.length) for rows in (points, self.landmarks))
        if self.kernel == "relu":
            return relu_gradient_kernel(ours, theirs)
        return np.exp(-squared_distances(ours, theirs) / 2)


def relu_gradient_kernel(first: FloatArray, second: FloatArray) -> FloatArray:
    """The inner products of a wide two-layer ReLU network's gradients, with a bias input.

    A unit's gradient is x where it is active, and a random unit is active at two points with
    probability (pi - their angle) / (2 pi).
    """
    inner = first @ second.T + 1
    lengths = np.sqrt(np.outer(squared_norms(first) + 1, squared_norms(second) + 1))
    return inner * (np.pi - np.arccos(np.clip(inner / lengths, -1, 1))) / (2 * np.pi)
