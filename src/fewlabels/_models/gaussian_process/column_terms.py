"""Each column as a Gaussian process sees it: straight lines, waves along its ranks, a place."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray, Polylines
from fewlabels._models.problem import Inputs

_LEVELS = np.r_[0.002, 0.01, np.linspace(0.025, 0.975, 48), 0.99, 0.998]
_MOST_WAVES, _WAVES_IN_ALL = 20, 480

# With more columns than this, the labels cannot tell which matter, and all count alike.
_MOST_GROUPS = 100

# asinh(strength * distance from one end) draws in a long tail. Each doubling must earn its keep.
_STRENGTHS = (0.25, 0.5, 1, 2, 4, 8, 16)
_SKEW_PER_DOUBLING = 0.05

_CATEGORY_LINE, _CATEGORY_PLACE = 1.5, 1.2


@dataclass(frozen=True, eq=False)
class Terms:
    """Some rows' terms, which add up, and their places, in which columns act together."""

    values: FloatArray
    places: FloatArray

    def take(self, rows: IntArray | slice) -> Terms:
        return Terms(self.values[rows], self.places[rows])


@dataclass(frozen=True, eq=False)
class ColumnTerms:
    """The map from encoded rows to a process's terms.

    Attributes
    ----------
    numbers : ndarray of shape (n_numbers,)
        Where in a point the columns of three values or more are.
    knots, ranks : list of ndarray
        For each of those, some values and the share of the pool below them.
    warps : ndarray of shape (n_numbers, 2)
        The strength and the origin of the asinh that makes each least skewed.
    others : ndarray of shape (width, n_others)
        Maps a point to its categories' indicators, and the leading directions of a wide block.
    term_groups, place_groups : ndarray
        Terms and places of one column are tuned together, and share a number.
    frequencies : ndarray of shape (n_terms,)
        The half waves of each term along its column's ranks, and 0 for a straight line.
    centers, sizes : ndarray
        They standardise the terms, followed by the places.
    """

    numbers: IntArray
    knots: list[FloatArray]
    ranks: list[FloatArray]
    warps: FloatArray
    others: FloatArray
    term_groups: IntArray
    place_groups: IntArray
    frequencies: IntArray
    centers: FloatArray
    sizes: FloatArray

    @classmethod
    def learn(cls, sample: Inputs) -> ColumnTerms:
        encoder, points = sample.features.encoder, sample.points
        spans = [span for span in encoder.spans.values() if span.stop > span.start]
        spans = spans if encoder.plain_width else []
        is_narrow = len(spans) <= _MOST_GROUPS
        numbers, knots, ranks, warps, blocks = [], [], [], [], []
        for span in spans:
            values = np.sort(points[:, span.start])
            at = np.unique(np.quantile(values, _LEVELS, method="nearest"))
            if span.stop - span.start == 1 and len(at) > 2:
                below = values.searchsorted(at) + values.searchsorted(at, "right")
                numbers.append(span.start)
                knots.append(at)
                ranks.append(below / (2 * len(values)))
                warps.append(_least_skewed(values[:: len(values) // 500 + 1]))
            else:
                blocks.append(_indicators(points, span))
        if encoder.projection:
            wide = np.eye(encoder.width)[:, encoder.plain_width :]
            blocks.append(wide / (np.sqrt((points @ wide).var(axis=0).sum()) or 1.0))

        count, most = len(numbers), min(_WAVES_IN_ALL // max(len(numbers), 1), _MOST_WAVES)
        waves = [np.arange(1, min(most * is_narrow + 1, len(at))) for at in knots]
        own, n_lines = np.arange(count), 3 if is_narrow else 1
        theirs = count + np.repeat(np.arange(len(blocks)), [each.shape[1] for each in blocks])
        groups = np.r_[np.tile(own, n_lines), theirs, np.repeat(own, list(map(len, waves)))]
        frequencies = np.concatenate([np.zeros(count * n_lines + len(theirs), int), *waves])
        terms = cls(
            np.array(numbers, np.int64),
            knots,
            ranks,
            np.reshape(warps, (count, 2)),
            np.hstack([np.empty((encoder.width, 0)), *blocks]),
            groups.astype(np.int64) * is_narrow,
            np.r_[own, theirs].astype(np.int64) * is_narrow,
            frequencies,
            np.empty(0),
            np.empty(0),
        )
        return terms._standardised(points[:: len(points) // 2000 + 1], n_lines)

    def bare(self, warps: FloatArray, points: FloatArray) -> ColumnTerms:
        """The same with other ``warps`` and only the places, standardised over the points."""
        groups = self.place_groups
        bare = replace(self, warps=warps, term_groups=groups, frequencies=0 * groups)
        return bare._standardised(points, 1)

    @cached_property
    def n_groups(self) -> int:
        return int(self.place_groups.max()) + 1

    @cached_property
    def _ranked(self) -> Polylines:
        return Polylines(self.knots, self.ranks)

    def of(self, inputs: Inputs) -> Terms:
        """The processes of a blend have the same terms, which are worked out once."""
        key = self.centers.tobytes() + self.sizes.tobytes()
        if key not in inputs.worked_out:
            inputs.worked_out[key] = self(inputs.points)
        terms: Terms = inputs.worked_out[key]
        return terms

    def __call__(self, points: FloatArray) -> Terms:
        values = self._raw(points)
        values -= self.centers
        values *= self.sizes
        return Terms(*np.hsplit(values, [len(self.frequencies)]))

    def _raw(self, points: FloatArray) -> FloatArray:
        """The terms before standardising. Each is built whole, to sweep long runs of memory."""
        plain, others = points.T[self.numbers], self.others.T @ points.T
        warped, skewed = plain.copy(), self.warps[:, 0] > 0
        strengths, origins = self.warps[skewed].T[:, :, None]
        warped[skewed] = np.arcsinh(strengths * (plain[skewed] - origins))
        if not (is_wave := self.frequencies > 0).any():
            return np.vstack([warped, others, warped, others]).T
        ranked = self._ranked(plain)
        waves = (np.pi * ranked).astype(np.float32)[self.term_groups[is_wave]]
        waves *= self.frequencies[is_wave, None].astype(np.float32)
        np.cos(waves, out=waves)
        return np.vstack([warped, plain, ranked, others, waves, warped, others]).T

    def _standardised(self, points: FloatArray, n_lines: int) -> ColumnTerms:
        raw, count, n_others = self._raw(points), len(self.numbers), self.others.shape[1]
        units = 1 / np.maximum(raw[:, : count * n_lines].std(axis=0), 0.02)
        sizes = np.r_[
            units / np.sqrt(n_lines),
            np.full(n_others, _CATEGORY_LINE),
            np.full(np.count_nonzero(self.frequencies), np.sqrt(2)),
            units[:count],
            np.full(n_others, _CATEGORY_PLACE),
        ]
        return replace(self, centers=raw.mean(axis=0), sizes=sizes)


def _least_skewed(ascending: FloatArray) -> tuple[float, float]:
    warps = np.array([(0, 0), *((s, end) for s in _STRENGTHS for end in ascending[[0, -1]])])
    strengths, origins = warps.T[:, :, None]
    values = np.where(strengths > 0, np.arcsinh(strengths * (ascending - origins)), ascending)
    values -= values.mean(axis=1, keepdims=True)
    squares = values * values
    skews = np.abs((squares * values).mean(axis=1)) / (squares.mean(axis=1) + 1e-12) ** 1.5
    strength, origin = warps[np.argmin(skews + _SKEW_PER_DOUBLING * np.log2(1 + 4 * warps[:, 0]))]
    return strength, origin


def _indicators(points: FloatArray, span: slice) -> FloatArray:
    """A map under which any two of a category's levels are equally far apart."""
    steps = np.ptp(points[:, span], axis=0)
    own = np.zeros((points.shape[1], len(steps)))
    # A level too rare for the sample has a huge standardised indicator.
    own[span] = np.diag(1 / np.where(steps > 0, steps, np.sqrt(len(points))))
    return np.hstack([-own.sum(axis=1, keepdims=True), own])
