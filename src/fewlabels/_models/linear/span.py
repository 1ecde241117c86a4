"""Linear functions of the terms and the wide block, in as few coordinates as the labels need."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray, evenly_spaced
from fewlabels._core.linalg import thin_svd
from fewlabels._features.encoding.projection import inner_products, occupied
from fewlabels._models.problem import Inputs

# A wide fit stays within the span of this many labelled rows, which bounds its cost.
_MOST_ANCHORS = 2000
_FAINT = 1e-12


@dataclass(frozen=True, eq=False)
class Lines:
    """``intercepts + terms @ slopes + wide[:, columns] @ wide_slopes``, a column an output."""

    intercepts: FloatArray
    slopes: FloatArray
    columns: IntArray
    wide_slopes: FloatArray

    def predict(self, inputs: Inputs) -> FloatArray:
        values = inputs.terms[:, : len(self.slopes)] @ self.slopes + self.intercepts
        if len(self.columns):
            values += inputs.wide[:, self.columns] @ self.wide_slopes
        return values


@dataclass(frozen=True, eq=False)
class Span:
    """The labelled rows' coordinates, of mean squared length 1 about their mean.

    They keep the rows' inner products, so a penalty on them is one on the slopes.
    """

    design: FloatArray
    _anchors: Inputs | None
    _axes: FloatArray

    @classmethod
    def of(cls, inputs: Inputs, n_terms: int | None = None) -> Span:
        """``n_terms`` keeps just the first terms, and leaves the wide block out."""
        terms, anchors = inputs.terms[:, :n_terms], None
        if inputs.wide is None or n_terms:
            _, sizes, directions = thin_svd(terms)
            axes = directions[sizes >= _FAINT * sizes[0]].T
            design = terms @ axes
        else:
            some = evenly_spaced(len(inputs), _MOST_ANCHORS)
            anchors = inputs.take(some)
            inner = terms @ anchors.terms.T + inner_products(inputs.wide, anchors.wide)
            axes = inverse_root(inner[some])
            design = inner @ axes
        scale = np.sqrt(design.var(axis=0).sum()) or 1.0
        return cls(design / scale, anchors, axes / scale)

    @classmethod
    def choices(cls, inputs: Inputs) -> list[Span]:
        """With the wide block and, since remarks may be beside the point, without it."""
        plain = inputs.features.encoder.plain_width
        optional = inputs.wide is not None and plain and inputs.features.expansion is None
        return [cls.of(inputs), cls.of(inputs, plain)] if optional else [cls.of(inputs)]

    def lines(self, intercepts: FloatArray, coordinates: FloatArray) -> Lines:
        """The functions with these coefficients on the design."""
        mixed = self._axes @ coordinates
        if self._anchors is None:
            return Lines(intercepts, mixed, np.empty(0, dtype=np.int64), mixed[:0])
        columns = occupied(wide := self._anchors.wide)
        return Lines(intercepts, self._anchors.terms.T @ mixed, columns, wide[:, columns].T @ mixed)


def inverse_root(inner: FloatArray) -> FloatArray:
    """Nyström's map, from inner products with some rows to coordinates in their span."""
    from scipy.linalg import lapack

    # Cholesky's with pivots stops at the rank, in a fraction of an eigendecomposition's time.
    triangle, pivots, rank, _ = lapack.dpstrf(inner, tol=_FAINT * inner.trace())
    root = np.zeros((len(inner), max(rank, 1)))
    if rank:
        root[pivots[:rank] - 1] = np.triu(lapack.dtrtri(triangle[:rank, :rank])[0])
    return root
