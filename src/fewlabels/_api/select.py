"""Choose the rows worth labelling."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from fewlabels._api.arguments import as_numbers, as_positions, check_prices, check_size_arguments
from fewlabels._api.boundary import doubt_about
from fewlabels._api.in_hand import InHand, labels_in_hand, numbers_in_hand
from fewlabels._api.labels import Task
from fewlabels._api.plan import Plan
from fewlabels._api.prepared import Prepared
from fewlabels._api.selection import Selection
from fewlabels._api.sizing import Size, sized, within_means
from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError, counted, listed, quoted
from fewlabels._core.randomness import RandomState, as_seed
from fewlabels._features.family import Family
from fewlabels._features.mapped import Mapped
from fewlabels._features.naming import as_family
from fewlabels._pools.inputs import as_pool, mapped_pool
from fewlabels._selection.design import Method, Request

_POOL = "The pool"


def select(
    pool: Any,
    budget: int | None = None,
    *,
    epsilon: float | None = None,
    method: Method = "balanced",
    features: Family | None = None,
    labeled: ArrayLike | None = None,
    exclude: ArrayLike | None = None,
    costs: ArrayLike | None = None,
    max_cost: float | None = None,
    known_labels: ArrayLike | None = None,
    task: Task | None = None,
    executor: Any = None,
    random_state: RandomState = None,
) -> Selection:
    """Choose the rows whose labels will tell the most about the whole pool.

    Parameters
    ----------
    pool : array or sparse matrix of shape (n_rows, n_columns), data frame, or scan
        Numbers, text, booleans and dates, with blanks or not. Leave the target out. Frames may
        be pandas, polars or Dask, arrays NumPy or Dask, and ``scan(path)`` streams a file.
    budget : int, optional
        How many distinct rows to label now. Below the rank, the selection is regularised.
    epsilon : float, optional
        Instead of a budget: the accuracy parameter, in (0, 3]. It asks for about
        ``14 * rank / epsilon`` labels, counting those in ``labeled``.
    method : {"balanced", "bss", "leverage", "uniform"}
        ``balanced`` needs the fewest labels, ``bss`` carries the paper's guarantee,
        and the other two are baselines.
    features : Linear, Polynomial, Kernel, Taylor, Basis or Gradient, optional
        The family of functions to choose for, and later to fit. ``Linear()`` by default.
    labeled : array of int, optional
        Positions that already have a label. New rows are chosen around them.
    exclude : array of int, optional
        Positions that cannot be labelled. They still count as rows to predict.
    costs : array of shape (n_rows,), optional
        A price for each row. ``balanced`` then favours cheap rows.
    max_cost : float, optional
        Instead of a budget: the most to spend.
    known_labels : array of shape (n_labeled,), optional
        The labels of ``labeled``, blank where pending. ``balanced`` then goes where numbers
        are hardest to predict, or to the boundary between classes.
    task : {"regression", "classification"}, optional
        By default numbers mean regression, and text or booleans mean classes. ``fit``
        remembers it.
    executor : dask.distributed.Client, optional
        Runs the passes over the pool on a cluster. The rows chosen are the same.
    random_state : int or NumPy generator, optional

    Raises
    ------
    InputError
        If the pool or an argument cannot be used.

    Examples
    --------
    The one row of its kind is certain to be chosen, and stands only for itself.

    >>> pool = np.c_[np.arange(100.0), np.arange(100) == 99]
    >>> selection = select(pool, budget=10, random_state=0)
    >>> int(selection.rows[-1]), float(selection.weights[-1].round(6))
    (99, 0.01)
    """
    check_size_arguments(budget, epsilon, max_cost)
    family = as_family(features)
    check_method(method, family)
    if isinstance(family, Mapped):
        family = family._ready_for(pool)
        rows, notes = mapped_pool(family, pool, _POOL)
    else:
        rows, notes = pool, []
    rows, more_notes = as_pool(rows, _POOL, executor=executor)
    notes += more_notes
    known = as_positions(labeled, "labeled", len(rows))
    closed = np.union1d(known, as_positions(exclude, "exclude", len(rows), distinct=False))
    in_hand = labels_in_hand(known, known_labels, task)
    prices = None
    if costs is not None:
        prices = as_numbers(costs, "costs", len(rows), "row of the pool")
        prices = check_prices(prices, closed, "costs, position {}".format)
    prepared = Prepared.of(rows, _POOL, family)
    notes += prepared.notes("position {}".format)
    size = budget, epsilon, max_cost
    seed = as_seed(random_state)
    selection = select_from(prepared, size, method, known, closed, prices, seed, notes, in_hand)
    return replace(selection, _task=task)


def select_from(
    prepared: Prepared,
    size: Size,
    method: Method,
    labeled: IntArray,
    closed: IntArray,
    prices: FloatArray | None,
    seed: int,
    notes: Iterable[str] = (),
    in_hand: InHand | None = None,
) -> Selection:
    """Select from a prepared pool. ``closed`` holds ``labeled`` and the excluded rows."""
    check_method(method, prepared.family)
    notes = list(notes)
    request = Request(method, None, size[1], labeled, closed, prices, seed)
    request, count = sized(prepared, request, size, notes)
    plan = prepared.plan(count)
    if not prepared.family.orthonormalize:
        _check_standing(plan)
        request = replace(request, standing="raw" if prepared.mapping else "centred")
    if in_hand and method == "balanced":
        # A batch aimed at one target's boundary would serve a numeric one badly.
        if len(numbers := numbers_in_hand(labeled, in_hand)):
            request = replace(request, labels=numbers)
        else:
            request = replace(request, doubt=doubt_about(prepared, plan, in_hand, seed, notes))
    chosen = within_means(prepared.pool, plan, request)

    notes += plan.notes
    if not request.doubt and (missed := np.count_nonzero(chosen.diagnostics.spectrum == 0)):
        notes.append(
            f"These rows say nothing about {counted(missed, 'direction')} of the pool, such as "
            "a category that none of them has. Choose more rows."
        )
    return Selection(
        rows=chosen.rows,
        weights=chosen.weights[len(labeled) :],
        labeled=labeled,
        labeled_weights=chosen.weights[: len(labeled)],
        draws=chosen.draws,
        diagnostics=plan.described(chosen.diagnostics),
        columns={column.name: column.treatment for column in prepared.features.encoder.columns},
        notes=tuple(notes),
        seed=seed,
        _chosen=prepared.chosen(plan, np.concatenate([labeled, chosen.rows]), seed),
    )


def check_method(method: str, family: Family) -> None:
    if method not in get_args(Method):
        raise InputError(
            f"There is no method {quoted(method)}. The methods are {listed(get_args(Method))}."
        )
    if not family.orthonormalize and method != "bss":
        raise InputError(
            f"The method {quoted(method)} needs an orthonormal basis. To take the basis as it "
            "stands, give the method 'bss'."
        )


def _check_standing(plan: Plan) -> None:
    if plan.is_regularised:
        raise InputError(
            f"A basis taken as it stands needs a label for each of its {plan.rank:,} functions. "
            "Give a larger budget, or let it be orthonormalised, which is the default."
        )
