"""report.html: one page that needs no other file, with the answer first."""

from __future__ import annotations

from base64 import b64encode
from dataclasses import astuple
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from fewlabels._models.coefficients import term_spreads
from fewlabels._models.span import evenly_spaced
from fewlabels._study import plots
from fewlabels._study.findings import Findings, figure
from fewlabels._study.number_findings import NumberFindings
from fewlabels._study.pool import StudyPool
from fewlabels._study.record import Record

_MAP_ROWS = 4000
_MOST_COEFFICIENTS = 200


def report_html(pool: StudyPool, record: Record, findings: list[Findings], notes: list[str]) -> str:
    environment = Environment(
        loader=PackageLoader("fewlabels._study", "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["figure"] = figure
    return environment.get_template("report.html.jinja").render(
        pool=pool,
        record=record,
        notes=notes,
        sections=[
            {
                "findings": each,
                "figures": {
                    name: b64encode(plots.png(drawn)).decode()
                    for name, drawn in _figures(each).items()
                },
                "coefficients": _coefficients(each) if each.model.coefficients else [],
            }
            for each in findings
        ],
    )


def _figures(findings: Findings) -> dict[str, Figure]:
    model, prepared = findings.model, findings.pool.prepared
    training, rows = model._training, model._training.rows

    encode = prepared.features.encoder.encode
    some = encode(prepared.sample.take(evenly_spaced(len(prepared.sample), _MAP_ROWS)))
    asked = encode(prepared.pool.take(np.append(rows, findings.pending)))
    figures = {"map": plots.pool_map(some, *np.split(asked, [len(rows)]))}
    if not isinstance(findings, NumberFindings):
        return figures
    held_out = training.held_out[:, 0]
    if (shown := ~np.isnan(held_out)).any():
        suspect = np.isin(rows, model.suspect_rows)
        figures["fit"] = plots.predicted_against_measured(
            training.labels[shown], held_out[shown], suspect[shown]
        )
    if findings.is_judged and findings.unlabelled:
        planned = findings.needed.count or 0 if findings.needed else 0
        reach = min(max(4 * model.n_labels, 1.2 * planned), findings.unlabelled)
        more = np.unique(np.linspace(0, reach, 60).astype(int)).tolist()
        figures["curve"] = plots.learning_curve(
            [model.n_labels + count for count in more],
            np.array([astuple(model.projected_rmse(count)) for count in more]),
            None if findings.is_blend else model.projected_rmse(findings.unlabelled).value,
            findings.wanted,
        )
    return figures


def _coefficients(findings: Findings) -> list[dict[str, Any]]:
    """The largest effects first, each with its bar's place as percentages of the cell."""
    intercept, *terms = findings.model.coefficients
    spreads = term_spreads(findings.pool.prepared.features.encoder)
    effects = np.array([(term.value, term.lower, term.upper) for term in terms]) * spreads[:, None]
    reach = np.abs(effects[np.isfinite(effects)]).max() or 1.0
    bars = (50 + 48 * np.clip(effects / reach, -1, 1)).round(1).tolist()
    order = np.argsort(-np.abs(effects[:, 0]))[:_MOST_COEFFICIENTS]
    return [*({"term": terms[i], "bar": bars[i]} for i in order), {"term": intercept, "bar": None}]
