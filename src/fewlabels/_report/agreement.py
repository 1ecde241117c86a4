"""How well two people agree on the rows that both labelled."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from math import nan
from typing import Any

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import counted
from fewlabels._labels.labels import Class
from fewlabels._models.accuracy import Estimate
from fewlabels._models.options import LEVEL, tails
from fewlabels._report.answer import Answer
from fewlabels._report.findings import Findings
from fewlabels._report.wording import figure, in_sentence, percentage
from fewlabels._storage.study_record import Entry

_QUESTION = "Do the people who label agree?"
_FEW_PAIRS = 20


def agreement(findings: Findings, entries: Sequence[Entry]) -> tuple[Answer, ...]:
    """Nothing, unless some rows have a second person's label. Each row counts once."""
    pairs: dict[tuple[int, int], tuple[Any, Any]] = {}
    for entry in entries:
        is_pair = entry.first is not None and entry.label is not None
        if is_pair and entry.target == findings.target:
            pairs.setdefault((entry.key, entry.repeat), (entry.first, entry.label))
    both = list(pairs.values())
    if findings.model.task == "classification":
        return (_of_classes(both, findings.level),) if both else ()
    # A limit, such as <0.1, has no distance from a number.
    exact = [pair for pair in both if all(isinstance(label, int | float) for label in pair)]
    return (_of_numbers(np.array(exact, dtype=np.float64), findings.level),) if exact else ()


def cohens_kappa(
    pairs: Sequence[tuple[Class, Class]], level: float = LEVEL
) -> tuple[float, Estimate]:
    """The share of equal pairs, and kappa, whose interval is that share's Wilson interval."""
    from scipy.stats import binomtest

    firsts, seconds = (Counter(labels) for labels in zip(*pairs, strict=True))
    equal = sum(first == second for first, second in pairs)
    chance = sum(count * seconds[name] for name, count in firsts.items()) / len(pairs) ** 2
    shares = equal / len(pairs), *binomtest(equal, len(pairs)).proportion_ci(level, "wilson")
    kappas = (max((share - chance) / (1 - chance), -1) if chance < 1 else nan for share in shares)
    return shares[0], Estimate(*map(float, kappas))


def intraclass_correlation(pairs: FloatArray, level: float = LEVEL) -> Estimate:
    """ICC(1, 1) of Shrout and Fleiss (1979), which allows other people for each row."""
    from scipy.special import fdtri

    count, within = len(pairs), pairs.var(axis=1, ddof=1).mean()
    if count < 2 or not np.ptp(pairs):
        return Estimate(nan, nan, nan)
    between = 2 * pairs.mean(axis=1).var(ddof=1)
    scaled = between / np.array([1, *fdtri(count - 1, count, tails(level)[::-1])])
    return Estimate(*((scaled - within) / (scaled + within)).tolist())


def _of_classes(pairs: list[tuple[Class, Class]], level: float) -> Answer:
    share, kappa = cohens_kappa(pairs, level)
    text = (
        f"Of {counted(len(pairs), 'row')} that two people labelled, {percentage(share)} got the "
        f"same class. {_stated('Kappa', kappa, level, 'chance')}"
    )
    return _answer(f"Alike on {percentage(share)} of rows", text, pairs, share=share, kappa=kappa)


def _of_numbers(pairs: FloatArray, level: float) -> Answer:
    gaps, icc = pairs[:, 1] - pairs[:, 0], intraclass_correlation(pairs, level)
    gap, shift = float(np.sqrt(np.mean(gaps**2))), float(gaps.mean())
    text = (
        f"On {counted(len(pairs), 'row')} that two people labelled, their numbers typically "
        f"differ by {figure(gap)} (root mean square), and the second minus the first averages "
        f"{figure(shift)}. {_stated('The intraclass correlation', icc, level, 'no relation')}"
    )
    return _answer(f"Typically {figure(gap)} apart", text, pairs, gap=gap, shift=shift, icc=icc)


def _stated(name: str, estimate: Estimate, level: float, zero: str) -> str:
    if np.isnan(estimate.value):
        return f"{name} is not known until those labels vary."
    stated = in_sentence(estimate, level, "{:.2f}".format)
    return f"{name} is {stated}, where 0 is {zero} and 1 is perfect."


def _answer(headline: str, text: str, pairs: Any, **figures: Any) -> Answer:
    text += " So few rows give only a rough idea." * (len(pairs) < _FEW_PAIRS)
    return Answer(_QUESTION, headline, text, {"agreement": {"rows": len(pairs), **figures}})
