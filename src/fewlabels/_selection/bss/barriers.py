"""The matrix M = (upper I - B)^-1 + (B - lower I)^-1 of ``bss``, without an eigh a draw.

B is diagonalised now and then. On those axes it is L + W'W, with a row of W for each draw
since, and the Woodbury identity gives both inverses exactly, wherever the barriers now are:

    (upper I - B)^-1 = D + Z'(I - Z W')^-1 Z,    D = (upper I - L)^-1,  Z = W D,
    (B - lower I)^-1 = D - Z'(I + Z W')^-1 Z,    D = (L - lower I)^-1,  Z = W D.
"""

import numpy as np

from fewlabels._core.arrays import FloatArray

# Measured: below this rank a decomposition is quicker than an update.
_LEAST_RANK = 16

_SIGNS = np.array([1.0, -1.0])[:, None]


class Barriers:
    """Vectors given to it are on ``axes``, which any ``move`` may turn.

    Attributes
    ----------
    phi : float
        The trace of M.
    ceiling : float
        At least M's largest eigenvalue, and the same in every orthonormal basis.
    """

    def __init__(self, rank: int, lower: float, upper: float) -> None:
        self.lower, self.upper = lower, upper
        self.axes = np.eye(rank)
        self._spectrum = np.zeros(rank)
        # An update costs rank * draws^2, and a decomposition rank^3 shared among the draws.
        most = round(rank ** (2 / 3)) if rank >= _LEAST_RANK else 1
        self._draws, self._count = np.empty((most, rank)), 0
        self._lowest = lower
        self._measure()

    def q(self, v: FloatArray) -> float:
        """v'Mv."""
        q = self._diagonal @ (v * v)
        if self._count:
            pulls = self._z @ v
            q += np.vdot(pulls, self._inverses @ pulls[..., None])
        return float(q)

    def move(self, term: FloatArray, lower: float, upper: float) -> None:
        """Add the term's outer product to B, and move the barriers."""
        self._draws[self._count] = term
        self._count += 1
        self.lower, self.upper = lower, upper
        # L lags behind B, and D would blow up as the lower barrier neared it.
        if self._count == len(self._draws) or 2 * lower > self._lowest + self._spectrum[0]:
            draws = self._draws[: self._count]
            self._spectrum, turn = np.linalg.eigh(np.diag(self._spectrum) + draws.T @ draws)
            self.axes, self._count, self._lowest = self.axes @ turn, 0, lower
        self._measure()

    def _measure(self) -> None:
        above, below = 1 / (self.upper - self._spectrum), 1 / (self._spectrum - self.lower)
        self._diagonal = above + below
        self.phi = float(self._diagonal.sum())
        # Each eigenvalue of M is a convex function of one of B, so the largest is at an end.
        self.ceiling = float(max(self._diagonal[0], self._diagonal[-1]))
        if not self._count:
            return
        draws = self._draws[: self._count]
        self._z = z = draws * np.array([above, below])[:, None, :]
        middles = -(z @ draws.T)
        middles.reshape(2, -1)[:, :: self._count + 1] += _SIGNS
        self._inverses = np.linalg.inv(middles)
        # These have the eigenvalues of the two corrections: positive, then negative.
        corrections = self._inverses @ (z @ z.transpose(0, 2, 1))
        self.phi += float(np.einsum("kii->", corrections))
        # The trace of the fourth power bounds the fourth power of the largest.
        square = corrections[0] @ corrections[0]
        self.ceiling += float(np.vdot(square, square.T)) ** 0.25
