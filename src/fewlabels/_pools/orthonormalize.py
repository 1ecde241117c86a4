"""Pass two: a factor of the points' Gram matrix, and the orthonormal basis that it gives."""

import operator
from dataclasses import replace
from functools import partial

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import quoted
from fewlabels._core.linalg import RANK_TOLERANCE, whitening
from fewlabels._features.basis import Features
from fewlabels._features.columns import Column, unused
from fewlabels._features.encoder import Encoder
from fewlabels._features.families.family import Expansion
from fewlabels._pools.leverage import is_plain
from fewlabels._pools.pool import Pool
from fewlabels._pools.profile import Profile
from fewlabels._tables.table import Table

# A Gram matrix squares the condition number. Past this it would lose real directions.
_GRAM_CONDITION = 1e8

# As a share of the largest eigenvalue: well above a Gram matrix's rounding.
_FAINTEST = 1e-12

# In standard deviations. The rounding of a larger mean would show in the basis.
_LARGEST_OFFSET = 1e4

# Products of smaller numbers underflow.
_LEAST_SCALE = 1e-140


def learn_features(
    pool: Pool, columns: tuple[Column, ...], sample: Table, profile: Profile
) -> Features:
    """Build the pool's linear basis, leaving out columns that are copies of others."""
    encoder = Encoder.learn(columns, sample)
    factor = _factor(pool, encoder, None, profile)
    if not encoder.is_folded and (copies := _copies(encoder, factor)):
        encoder = Encoder.learn(tuple(copies.get(c.name, c) for c in columns), sample)
        factor = _factor(pool, encoder, None, profile)
    return _orthonormal(encoder, None, factor)


def features_over(pool: Pool, encoder: Encoder, expansion: Expansion | None) -> Features:
    """The basis of existing terms that is orthonormal over this pool."""
    return _orthonormal(encoder, expansion, _factor(pool, encoder, expansion))


def unit_norm_basis(pool: Pool, features: Features, own_zero: bool) -> tuple[Features, FloatArray]:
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
    scaled = replace(features, transform=transform, rho=_rho(basis))
    return scaled, np.asarray(np.linalg.eigvalsh(basis.T @ basis), np.float64)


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


def _known_gram(encoder: Encoder, profile: Profile) -> FloatArray | None:
    """The Gram matrix from the first pass, where the points are just scaled numbers."""
    moments = profile.moments
    if moments.products is None or not is_plain(encoder):
        return None
    position = {name: index for index, name in enumerate(profile.sample.numeric_names)}
    used = [position[column.name] for column in encoder.used]
    centers, scales = np.array([(column.center, column.scale) for column in encoder.used]).T
    mean = np.append(1.0, (moments.mean[used] - centers) / scales)
    gram = np.outer(mean, mean)
    gram[1:, 1:] += moments.products[np.ix_(used, used)] / scales / scales[:, None] / profile.n_rows
    is_exact = np.abs(centers / scales).max() < _LARGEST_OFFSET and scales.min() > _LEAST_SCALE
    return gram if is_exact and np.isfinite(gram).all() else None


def _factor(
    pool: Pool, encoder: Encoder, expansion: Expansion | None, profile: Profile | None = None
) -> FloatArray:
    """A matrix F for which ``F.T @ F`` is the mean outer product of (1, terms)."""
    width = len(expansion.sizes) if expansion else encoder.width
    pool = pool.widened(width)
    if len(pool) <= width // 2 and not len(pool.skipped):
        # So few rows are their own factor, and far smaller than their Gram matrix.
        points = encoder.encode(pool.take(np.arange(len(pool))))
        values = points if expansion is None else expansion(points)
        return np.c_[np.ones(len(pool)), values] / np.sqrt(len(pool))

    def gram_after(change: FloatArray | None) -> FloatArray:
        of_block = partial(_block_gram, encoder, expansion, change)
        return pool.summarise(of_block, operator.add) / len(pool)

    if profile and (known := _known_gram(encoder, profile)) is not None:
        gram, loss = known, profile.moments.loss
    else:
        gram, loss = gram_after(None), 1.0
    sizes, directions = np.linalg.eigh(gram)
    if sizes[0] * _GRAM_CONDITION > sizes[-1] * loss:
        return (directions * np.sqrt(sizes)).T
    # As in shifted CholeskyQR: terms that the first matrix has roughly whitened are well
    # conditioned, so their Gram matrix keeps all that a QR would, in a fraction of the time.
    norms = np.sqrt(np.maximum(gram.diagonal(), 1.0))
    sizes, directions = np.linalg.eigh(gram / norms / norms[:, None])
    roots = np.sqrt(np.maximum(sizes, _FAINTEST * sizes[-1]))
    sizes, turn = np.linalg.eigh(gram_after(directions / roots / norms[:, None]))
    return (turn * np.sqrt(np.maximum(sizes, 0))).T @ (directions * roots).T * norms


def _block_gram(
    encoder: Encoder,
    expansion: Expansion | None,
    change: FloatArray | None,
    block: Table,
    _rows: IntArray,
) -> FloatArray:
    points = encoder.encode(block)
    values = points if expansion is None else expansion(points)
    if change is not None:
        values = values @ change[1:]
        values += change[0]
        return values.T @ values
    sums = np.ones(len(values)) @ values
    return np.block([[len(values), sums], [sums[:, None], values.T @ values]])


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
                reason = f"it is a copy of {quoted(original.name)}"
                copies[column.name] = unused(column.name, column.kind, reason)
                break
    return copies
