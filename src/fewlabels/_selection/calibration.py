"""Weights for labelled rows that no single design chose.

Earlier batches, labels that came with the pool and the survivors of failed measurements
have no known probabilities. Their weights u are those with the least expected excess
error when residuals are partly noise and partly smooth:

    sum_ij u_i u_j k(i, j) - 2 sum_i u_i mean_x k(i, x),    u >= 1/n,
    k(i, j) = (v_i.v_j) (v_i.v_j / d + 4 Matern(i, j) + [i = j]).

The first term of k matches the Gram matrix, the second makes neighbours share their
weight, and the third keeps any one label from carrying too much noise.
"""

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.linalg import squared_distances, squared_norms
from fewlabels._pools.sketch import Rows, Sketch
from fewlabels._selection.cells import cut_into_cells

_SMOOTH_TO_NOISE = 4.0

# The solve is cubic in the labels, so many labels are weighted region by region.
_LABELS_PER_REGION = 600
_CHUNK_ROWS = 4096


def calibrated_weights(sketch: Sketch, labelled: Rows, seed: int) -> FloatArray:
    """One weight for each labelled row, at least that of a row standing for itself."""
    count = len(labelled.rows)
    if count == sketch.pool_size:
        return np.full(count, 1 / count)
    pool, standing_for, _ = sketch.joined(labelled)
    shares = standing_for / sketch.pool_size
    masses = np.where(np.arange(len(shares)) < count, 1.0, 1e-9)
    regions = -(-count // _LABELS_PER_REGION)
    weights = np.empty(count)
    for region in cut_into_cells(pool.points, masses, pool.rows, regions, seed):
        if len(own := region[region < count]):
            weights[own] = _solve(
                pool.points[region], pool.vectors[region], shares[region], len(own)
            )
    return weights


def _solve(points: FloatArray, vectors: FloatArray, shares: FloatArray, count: int) -> FloatArray:
    """Weight the first ``count`` rows so that they stand for all of them."""
    from scipy.linalg import cholesky, solve_triangular
    from scipy.optimize import nnls

    def kernel(others: slice) -> FloatArray:
        squares = squared_distances(points[:count], points[others])
        distance = np.sqrt(squares * 3 / max(points.shape[1], 1))
        inner = vectors[:count] @ vectors[others].T
        smooth = _SMOOTH_TO_NOISE * (1 + distance) * np.exp(-distance)
        return inner * (inner / vectors.shape[1] + smooth)

    # Each row stands for itself exactly. What is solved for is its share of the others.
    chunks = [slice(at, at + _CHUNK_ROWS) for at in range(count, len(points), _CHUNK_ROWS)]
    target = sum((kernel(chunk) @ shares[chunk] for chunk in chunks), np.zeros(count))
    matrix = kernel(slice(count)) + np.diag(squared_norms(vectors[:count]))
    scale = matrix.diagonal() ** -0.5
    root = cholesky(matrix * np.outer(scale, scale))
    extra: FloatArray = nnls(root, solve_triangular(root, target * scale, trans="T"))[0]
    return shares[:count] + extra * scale
