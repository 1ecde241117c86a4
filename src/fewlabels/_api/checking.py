"""Judge a model on a table with labels from elsewhere."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from operator import or_
from typing import Any

import numpy as np

from fewlabels._core.arrays import BoolArray
from fewlabels._core.errors import InputError
from fewlabels._goals.check.verdict import Check, CheckedRows, fitted_rows_in
from fewlabels._labels.given import given_column
from fewlabels._labels.parser import parse_labels
from fewlabels._models.posterior import Posterior, forecast_pool
from fewlabels._pools.pool import Pool


def check_on(posterior: Posterior, pool: Pool, given: Any) -> Check:
    column = given_column(np.arange(len(pool)), given, "labels", "row of the table")
    labels = parse_labels([column], posterior.target.task).for_fit()
    if not len(labels):
        raise InputError("There is no label to check the model on. Give rows that were measured.")
    forecast = forecast_pool(posterior, pool, level=posterior.level)
    check = CheckedRows.of(posterior, labels, forecast, labels.rows).judged()

    # A few twins are usual in real tables. Many are the fit's own rows, given again.
    blocks = pool.widened(posterior.width)
    again: BoolArray = blocks.summarise(partial(fitted_rows_in, posterior, labels.rows), or_)
    notes = [*labels.notes, *check.notes]
    if again.sum() > min(len(again), len(labels.measured)) / 2:
        notes.append(
            f"The table repeats {again.sum():,} of the rows that the model was fitted on, and "
            "those make it look better than it is on new rows. Leave them out."
        )
    return replace(check, notes=tuple(notes))
