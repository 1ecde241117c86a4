"""A spectrum as its first derivative, which a shifted baseline leaves as it is."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError, quoted
from fewlabels._features.encoding.columns import Column
from fewlabels._tables.source import find_name
from fewlabels._tables.table import Table, vector_of

_LEAST_POINTS = 10
# A slope is taken over this share of the spectrum on each side, and over two points at least.
_REACH = 0.015


def with_spectrum(columns: tuple[Column, ...], sample: Table, given: Any) -> tuple[Column, ...]:
    """``given`` names a vector column, or is FIRST:LAST for a run of columns."""
    chosen = _chosen(columns, str(given))
    if len(chosen) < _LEAST_POINTS or any(column.kind != "number" for column in chosen):
        raise InputError(
            f"The spectrum {quoted(given)} cannot be used. Name a column of vectors, or the first "
            f"and the last of {_LEAST_POINTS} or more adjacent columns of numbers, as FIRST:LAST."
        )
    values = sample.numeric([column.name for column in chosen])
    means = np.nansum(values, axis=0) / np.maximum(np.isfinite(values).sum(axis=0), 1)
    scale = float(np.linalg.norm(derivative(values - means).std(axis=0))) or 1.0
    treatment = f"used as a spectrum of {len(chosen):,} points, by its first derivative"
    own = {
        column.name: replace(column, role="spectrum", treatment=treatment, center=mean, scale=scale)
        for column, mean in zip(chosen, means.tolist(), strict=True)
    }
    return tuple(own.get(column.name, column) for column in columns)


def derivative(spectra: FloatArray) -> FloatArray:
    """The Savitzky-Golay derivative, but for the ends. A blank is read off its neighbours.

    >>> derivative(np.array([[0.0, 1, 4, 9, 16, 25], [0, 2, np.nan, 6, 8, 10]]))
    array([[4., 6.],
           [2., 2.]])
    """
    spectra, places = spectra.copy(), np.arange(spectra.shape[1])
    for row in np.flatnonzero(np.isnan(spectra).any(axis=1)):
        known = np.flatnonzero(~np.isnan(spectra[row]))
        spectra[row] = np.interp(places, known, spectra[row, known]) if len(known) else 0.0
    reach = max(int(_REACH * len(places)), 2)
    steps = np.arange(-reach, reach + 1.0)
    return sliding_window_view(spectra, len(steps), axis=1) @ steps / (steps @ steps)


def _chosen(columns: tuple[Column, ...], given: str) -> tuple[Column, ...]:
    places = {column.name: place for place, column in enumerate(columns)}
    # A name may hold a colon itself.
    for at in (at for at, sign in enumerate(given) if sign == ":"):
        first, last = (find_name(name, places) for name in (given[:at], given[at + 1 :]))
        if first and last:
            return columns[places[first] : places[last] + 1]
    vector = find_name(given, filter(None, map(vector_of, places)))
    return tuple(column for column in columns if vector and vector_of(column.name) == vector)
