"""Pass two: a factor of the points' Gram matrix, and the orthonormal basis that it gives."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.linalg import RANK_TOLERANCE, triangular_factor, whitening
from fewlabels._features.basis import Features, with_intercept
from fewlabels._features.columns import Column, as_copy
from fewlabels._features.encoder import Encoder
from fewlabels._features.family import Expansion
from fewlabels._pools.pool import Pool
from fewlabels._tables.table import Table

# A Gram matrix squares the condition number. Past this it would lose real directions.
_GRAM_CONDITION = 1e8


def learn_features(pool: Pool, columns: tuple[Column, ...], sample: Table) -> Features:
    """Build the pool's linear basis, leaving out columns that are copies of others."""
    encoder = Encoder.learn(columns, sample)
    factor = _factor(pool, encoder, None)
    if not encoder.is_folded and (copies := _copies(encoder, factor)):
        encoder = Encoder.learn(tuple(copies.get(c.name, c) for c in columns), sample)
        factor = _factor(pool, encoder, None)
    return _orthonormal(encoder, None, factor)


def features_over(pool: Pool, encoder: Encoder, expansion: Expansion | None) -> Features:
    """The basis of existing terms that is orthonormal over this pool."""
    return _orthonormal(encoder, expansion, _factor(pool, encoder, expansion))


def standing_basis(pool: Pool, features: Features, own_zero: bool) -> tuple[Features, FloatArray]:
    """The terms themselves at unit norm, and the eigenvalues of their Gram matrix.

    ``own_zero`` undoes their centring. The constant joins them unless they span it.
    """
    factor = _factor(pool, features.encoder, features.expansion)
    transform = np.eye(factor.shape[1])
    if own_zero:
        transform[0, 1:] = -features.encoder.origin
        if whitening(factor @ transform[:, 1:]).shape[1] == features.rank:
            transform = transform[:, 1:]
    transform /= np.linalg.norm(factor @ transform, axis=0)
    basis = factor @ transform
    standing = replace(features, transform=transform, rho=_rho(basis))
    return standing, np.linalg.eigvalsh(basis.T @ basis)


def _orthonormal(encoder: Encoder, expansion: Expansion | None, factor: FloatArray) -> Features:
    if expansion is None:
        transform = whitening(factor, np.append(0.0, encoder.rounding))
    else:
        # Terms differ in size by orders, and one that is mere rounding must stay small.
        norms = np.maximum(np.linalg.norm(factor, axis=0), 1.0)
        rounding = np.full(len(norms), encoder.rounding.max(initial=0.0))
        transform = whitening(factor / norms, rounding) / norms[:, None]
    return Features(encoder, transform, _rho(factor @ transform), expansion)


def _rho(basis: FloatArray) -> float:
    return float(np.abs(basis.T @ basis - np.eye(basis.shape[1])).max())


def _factor(pool: Pool, encoder: Encoder, expansion: Expansion | None) -> FloatArray:
    """A matrix F for which ``F.T @ F`` is the mean outer product of (1, terms)."""
    terms = partial(_terms, encoder, expansion)
    pool = pool.widened((expansion or encoder).width)
    gram = pool.summarise(partial(_block_gram, terms), operator.add) / len(pool)
    sizes, directions = np.linalg.eigh(gram)
    if sizes[0] * _GRAM_CONDITION > sizes[-1]:
        return (directions * np.sqrt(sizes)).T
    return pool.summarise(partial(_block_triangle, terms), _merge) / np.sqrt(len(pool))


def _terms(encoder: Encoder, expansion: Expansion | None, block: Table) -> FloatArray:
    points = encoder.encode(block)
    return points if expansion is None else expansion(points)


def _block_gram(terms: Callable[[Table], FloatArray], block: Table, _rows: IntArray) -> FloatArray:
    values = terms(block)
    sums = np.ones(len(values)) @ values
    return np.block([[len(values), sums], [sums[:, None], values.T @ values]])


def _block_triangle(
    terms: Callable[[Table], FloatArray], block: Table, _rows: IntArray
) -> FloatArray:
    return triangular_factor(with_intercept(terms(block)))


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
