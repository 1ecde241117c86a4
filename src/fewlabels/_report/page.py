"""report.html: one page that needs no other file, with the answer first."""

from __future__ import annotations

from base64 import b64encode
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from fewlabels._core.arrays import evenly_spaced
from fewlabels._models.least_squares import term_spreads
from fewlabels._report import plots
from fewlabels._report.findings import Findings, ReportedPool
from fewlabels._report.wording import TITLE, explained, figure
from fewlabels._storage.snapshot import Snapshot

_MAP_ROWS = 4000
_MOST_COEFFICIENTS = 200


def report_html(
    pool: ReportedPool, stored: Snapshot, findings: list[Findings], notes: list[str]
) -> str:
    environment = Environment(
        loader=PackageLoader("fewlabels._report", "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters |= {"figure": figure, "png": _png, "explained": explained}
    is_predicting = not any(each.goal_answer for each in findings)
    # The diagnostics of the last batch that has any cover the earlier rows too.
    last = next((batch for batch in reversed(stored.batches) if batch.diagnostics), None)
    return environment.get_template("report.html.jinja").render(
        pool=pool,
        record=stored.record,
        n_batches=len(stored.batches),
        notes=notes,
        diagnosed=last if is_predicting else None,
        diagnostics_title=TITLE,
        sections=[
            {
                "findings": each,
                "figures": ({"map": _pool_map(each)} if is_predicting else {})
                | (each.figures() if each.rests_on_model else {}),
                "coefficients": _coefficients(each) if each.coefficients else [],
            }
            for each in findings
        ],
    )


def _png(drawn: Figure) -> str:
    return f"data:image/png;base64,{b64encode(plots.png(drawn)).decode()}"


def _pool_map(findings: Findings) -> Figure:
    prepared, labels = findings.pool.prepared, findings.labels
    encode = prepared.features.encoder.encode
    some = encode(prepared.sample.take(evenly_spaced(len(prepared.sample), _MAP_ROWS)))
    asked = encode(prepared.pool.take(np.append(labels.measured, labels.pending)))
    return plots.pool_map(some, *np.split(asked, [len(labels.measured)]))


def _coefficients(findings: Findings) -> list[dict[str, Any]]:
    """The largest effects first, each with its bar's place as percentages of the cell."""
    intercept, *terms = findings.model.coefficients
    spreads = term_spreads(findings.pool.prepared.features.encoder)
    effects = np.array([(term.value, term.lower, term.upper) for term in terms]) * spreads[:, None]
    reach = np.abs(effects[np.isfinite(effects)]).max() or 1.0
    bars = (50 + 48 * np.clip(effects / reach, -1, 1)).round(1).tolist()
    order = np.argsort(-np.abs(effects[:, 0]))[:_MOST_COEFFICIENTS]
    return [*({"term": terms[i], "bar": bars[i]} for i in order), {"term": intercept, "bar": None}]
