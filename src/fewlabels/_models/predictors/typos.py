"""Let a row's label say whether its outlying cell is a typing error."""

from dataclasses import replace

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._features.basis import Features
from fewlabels._models.linear.linear_fit import LinearFit
from fewlabels._pools.passes.outliers import Outlier
from fewlabels._tables.table import Table


def confirmed_typos(
    outliers: list[Outlier],
    features: Features,
    table: Table,
    labels: FloatArray,
    weights: FloatArray,
) -> list[Outlier]:
    """Keep the outliers whose labels look like those of ordinary rows.

    One such cell, taken at its word, would flatten its column's slope for every other row.
    """
    beyond = [outlier.cells_in(table) for outlier in outliers]
    ordinary = ~np.any(beyond, axis=0)
    if np.all(ordinary) or np.sum(ordinary) < features.rank:
        return []

    def vectors(rows: Table) -> FloatArray:
        return features.vectors(features.encoder.encode(rows))

    as_typed = vectors(table)
    fit = LinearFit(as_typed[ordinary], labels[ordinary], weights[ordinary])
    error_as_typed = np.abs(fit.predict(as_typed) - labels)
    typos = []
    for outlier, rows in zip(outliers, beyond, strict=True):
        error = np.abs(fit.predict(vectors(corrected(table, [outlier]))) - labels)
        if (error[rows] < error_as_typed[rows]).any():
            typos.append(outlier)
    return typos


def corrected(table: Table, typos: list[Outlier]) -> Table:
    """Put each column's typical value in place of its outlying cells."""
    if not typos:
        return table
    numbers = table.numbers.astype(np.float64)
    for typo in typos:
        numbers[typo.cells_in(table), table.numeric_names.index(typo.column)] = typo.typical
    return replace(table, numbers=numbers)
