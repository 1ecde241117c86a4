"""Pass two: a factor of the points' Gram matrix, and the orthonormal basis that it gives."""

import operator
from functools import partial

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError
from fewlabels._core.linalg import RANK_TOLERANCE, triangular_factor, whitening
from fewlabels._features.basis import Features, with_intercept
from fewlabels._features.columns import Column, as_copy
from fewlabels._features.encoder import Encoder
from fewlabels._pools.pool import Pool
from fewlabels._tables.table import Table

MAX_FEATURES = 4000

# A Gram matrix squares the condition number. Past this it would lose real directions.
_GRAM_CONDITION = 1e8


def learn_features(pool: Pool, columns: tuple[Column, ...], sample: Table) -> Features:
    """Build the pool's basis, leaving out columns that are copies of others."""
    width = sum(column.width for column in columns)
    if width > MAX_FEATURES:
        raise InputError(
            f"The pool's columns make {width:,} features, and the limit is {MAX_FEATURES:,}. "
            "Leave out some columns, starting with text columns that have many values."
        )
    encoder = Encoder.learn(columns, sample)
    factor = _factor(pool, encoder)
    if copies := _copies(encoder, factor):
        encoder = Encoder.learn(tuple(copies.get(c.name, c) for c in columns), sample)
        factor = _factor(pool, encoder)
    return _orthonormal(encoder, factor)


def features_over(pool: Pool, encoder: Encoder) -> Features:
    """The basis of an existing encoder that is orthonormal over this pool."""
    return _orthonormal(encoder, _factor(pool, encoder))


def _orthonormal(encoder: Encoder, factor: FloatArray) -> Features:
    transform = whitening(factor, np.append(0.0, encoder.rounding))
    basis = factor @ transform
    rho = np.abs(basis.T @ basis - np.eye(basis.shape[1])).max()
    return Features(encoder, transform, float(rho))


def _factor(pool: Pool, encoder: Encoder) -> FloatArray:
    """A matrix F for which ``F.T @ F`` is the mean outer product of (1, point)."""
    gram = pool.summarise(partial(_block_gram, encoder), operator.add) / len(pool)
    sizes, directions = np.linalg.eigh(gram)
    if sizes[0] * _GRAM_CONDITION > sizes[-1]:
        return (directions * np.sqrt(sizes)).T
    return pool.summarise(partial(_block_triangle, encoder), _merge) / np.sqrt(len(pool))


def _block_gram(encoder: Encoder, block: Table, _rows: IntArray) -> FloatArray:
    points = encoder.encode(block)
    sums = np.ones(len(points)) @ points
    return np.block([[len(points), sums], [sums[:, None], points.T @ points]])


def _block_triangle(encoder: Encoder, block: Table, _rows: IntArray) -> FloatArray:
    return triangular_factor(with_intercept(encoder.encode(block)))


def _merge(first: FloatArray, second: FloatArray) -> FloatArray:
    return triangular_factor(np.vstack([first, second]))


def _copies(encoder: Encoder, factor: FloatArray) -> dict[str, Column]:
    """Find the columns that repeat an earlier one, in whatever units or wording."""
    features = factor[:, 1:] - np.outer(factor[:, 0], factor[:, 0] @ factor[:, 1:])
    features /= np.maximum(np.linalg.norm(features, axis=0), RANK_TOLERANCE)
    alike = np.abs(features.T @ features) > 1 - 1e-5
    owners = [column for column in encoder.used for _ in range(column.width)]
    rounding = encoder.rounding

    copies: dict[str, Column] = {}
    for column in encoder.used:
        span = encoder.spans[column.name]
        earlier = np.flatnonzero(alike[span, : span.start].any(axis=0))
        for original in dict.fromkeys(owners[index] for index in earlier):
            if original.name in copies or original.width != column.width:
                continue
            theirs = features[:, encoder.spans[original.name]]
            left = features[:, span] - theirs @ np.linalg.lstsq(theirs, features[:, span])[0]
            noise = min(rounding[span.start] + original.rounding, 1e-4) + 10 * RANK_TOLERANCE
            if np.linalg.norm(left, axis=0).max() <= noise:
                copies[column.name] = as_copy(column, original)
                break
    return copies
