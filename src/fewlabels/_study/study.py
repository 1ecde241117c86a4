"""A labelling campaign kept in a folder, from Python."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fewlabels._api.selection import Selection
from fewlabels._core.arrays import IntArray
from fewlabels._core.bar import bar_if_watched
from fewlabels._core.errors import InputError, warn_user
from fewlabels._core.randomness import RandomState
from fewlabels._features.families.family import Family
from fewlabels._goals.classes.demand import Wanted
from fewlabels._labels.labels import PER_REPEAT
from fewlabels._labels.targets import Class, Task
from fewlabels._models.options import Bounds, ScaleOption
from fewlabels._report.answer import Wishes
from fewlabels._selection.constraints import Size
from fewlabels._selection.weighting import Method
from fewlabels._storage.study_record import Roles
from fewlabels._study import folder as store
from fewlabels._study.batches import for_caller
from fewlabels._study.checks import released
from fewlabels._study.creation import Setup, first_state
from fewlabels._study.journalled import note_down
from fewlabels._study.living.changes import Changes
from fewlabels._study.living.remembering import known_files
from fewlabels._study.living.status import Status, study_status
from fewlabels._study.living.update import Revision
from fewlabels._study.outputs.results import Results
from fewlabels._study.repeats import pending_keys
from fewlabels._study.running.loop import Orders, for_targets
from fewlabels._study.telling import told
from fewlabels._study.transactions import Transactions
from fewlabels._tables.source import DateOrder, DecimalMark, reading_of


class Study(Transactions):
    """Ask for rows, tell their labels and fit, over any number of batches and sittings.

    The folder is the same as the command line's, and holds all the state: labels may come
    from ``tell``, from the sheets or from the pool's target column. Make one with
    ``create`` or ``open``.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> pool = np.linspace(0, 1, 101).reshape(-1, 1)
    >>> with TemporaryDirectory() as folder:
    ...     study = Study.create(folder, pool, "y", random_state=0)
    ...     rows = study.ask(6).rows
    ...     study.tell(rows, 3 + 2 * pool[rows, 0])
    ...     study.fit().predict([[10.0]]).round(6)
    array([23.])
    """

    def __repr__(self) -> str:
        return f"Study.open({str(self.folder)!r})"

    @classmethod
    def create(
        cls,
        folder: str | PathLike[str],
        pool: Any,
        target: str | Sequence[str],
        *,
        id: str | None = None,
        ignore: str | Sequence[str] = (),
        text: str | Sequence[str] = (),
        cost: str | None = None,
        group: Any = None,
        groups: Any = None,
        replicates: bool = False,
        goal: str = "predict",
        by: Any = None,
        find: Class | None = None,
        optimize: str | None = None,
        require: str | Sequence[str] | None = None,
        method: Method = "balanced",
        features: Family | str | None = None,
        embed: bool | str | PathLike[str] = False,
        spectrum: str | None = None,
        task: Task | None = None,
        xlsx: bool = False,
        executor: Any = None,
        random_state: RandomState = None,
        separator: str | None = None,
        decimal: DecimalMark | None = None,
        dates: DateOrder | None = None,
        encoding: str | None = None,
        header_row: int | None = None,
        sheet: str | None = None,
        vectors: str | PathLike[str] | None = None,
        blank: Any = None,
    ) -> Study:
        """Start a study in a new or empty folder.

        Parameters
        ----------
        pool : path, array or data frame
            A table in memory is copied into the folder. A file, or a folder of Parquet files,
            is read where it is, a part at a time.
        target : str or list of str
            What will be measured. If the pool has the column, its filled cells are labels.
        group, groups : str, optional
            The column whose groups are labelled whole, under the command's name or ``select``'s.
            For a table in memory, this and ``by`` may be a value for each row. The study's copy
            then gains the column "group", which is no feature.
        features : Linear, Polynomial, Kernel, Taylor, Basis or Gradient, optional
            The last two get the pool's feature columns in the form that the pool came in, a
            file's as a polars frame. They are not stored: pass them to ``open`` again.
        blank : value, list or dict by column, optional
            Codes that stand for a missing value, such as -999 or ``{"temp": -200}``.
        embed : bool or path
            As in ``fewlabels.select``. The study keeps the vectors.
        executor : dask.distributed.Client, optional
            Runs the passes over the pool on a cluster.

        The other parameters mean what the options of ``fewlabels select`` mean.
        """
        if group is not None and groups is not None:
            raise InputError("group and groups are two names for one option. Give it once.")
        groups = group if groups is None else groups
        group = str(groups) if isinstance(groups, str | Integral) else None
        roles = Roles(_names(target), id, cost, _names(ignore), _names(text), group)
        reading = reading_of(separator, decimal, dates, encoding, header_row, sheet, vectors, blank)
        aim = {"goal": goal, "by": by, "find": find, "optimize": optimize, "require": require}
        setup = Setup(
            roles,
            reading,
            aim | {"replicates": replicates},
            method,
            features,
            task,
            xlsx,
            random_state,
            embed,
            spectrum,
            groups=groups,
        )
        with bar_if_watched():
            state, files = first_state(Path(folder), pool, setup, executor)
            _ = state.labels  # Unreadable labels must stop the study before its folder exists.
        store.create(state.folder, state.record, files | known_files(state))
        state.pool.keep_parsed(state.folder)
        return cls(folder, features=features, executor=executor)

    @classmethod
    def open(
        cls,
        folder: str | PathLike[str],
        *,
        decimal: DecimalMark | None = None,
        encoding: str | None = None,
        features: Family | None = None,
        executor: Any = None,
    ) -> Study:
        """Go on with a stored study. ``decimal`` settles labels such as 1,234 in its sheets.

        ``encoding`` is that of sheets which are not UTF-8, and the study keeps it.
        """
        return cls(folder, decimal=decimal, encoding=encoding, features=features, executor=executor)

    def ask(
        self,
        budget: int | None = None,
        *,
        epsilon: float | None = None,
        max_cost: float | None = None,
        goal: str | None = None,
        by: str | None = None,
        find: Class | None = None,
        optimize: str | None = None,
        require: str | Sequence[str] | None = None,
        replicates: bool | None = None,
        check: bool = False,
    ) -> Selection:
        """Choose the next batch and write its sheet. Only ``replicates`` ask for a row twice.

        That, a ``goal`` and what goes with it hold for the study from then on. With ``check``, the
        rows are random, and their labels only judge the model until ``release_check``.
        """
        aim = {"goal": goal, "by": by, "find": find, "optimize": optimize, "require": require}
        aim |= {"replicates": replicates}
        return for_caller(self._ask(Size(budget, epsilon, max_cost), aim=aim, check=check))

    def release_check(self) -> None:
        """Let fits and later batches use the check's labels, which then judge the model no more."""
        with self._held() as state:
            self._store(released(state))

    def tell(self, rows: ArrayLike, labels: ArrayLike | Mapping[str, ArrayLike]) -> None:
        """Store labels for 0-based positions, asked for or not. NaN or None marks a failure.

        With several targets, give a mapping or frame by target, or one column for each.
        Telling a row again corrects its label, or with NaN withdraws it. A row that comes twice
        in one call, or with a list of labels, has replicates. A row that was asked for again
        takes a label for each pending measurement, and after those its latest are corrected.
        """
        with self._held() as state:
            state, entries, withdrawn = told(state, rows, labels)
            _ = state.labels  # Labels that a sheet or the pool contradicts must not be stored.
            if withdrawn:
                message = f"Now marked as failed, and before: {', '.join(withdrawn)}."
                warn_user(message)
            note_down(self.folder, state.record, entries)
            self._store(state)

    def update(
        self,
        pool: Any,
        *,
        id: str | None = None,
        ignore: str | Sequence[str] = (),
        text: str | Sequence[str] = (),
        removed: Literal["use", "ignore"] | None = None,
        guess: bool = False,
        separator: str | None = None,
        decimal: DecimalMark | None = None,
        dates: DateOrder | None = None,
        encoding: str | None = None,
        header_row: int | None = None,
        sheet: str | None = None,
        vectors: str | PathLike[str] | None = None,
        blank: Any = None,
    ) -> Changes:
        """Go on with a pool that has gained, lost, reordered or corrected rows, or gained columns.

        Rows are matched by ID, or else by their cells. No label is lost, and no sheet is changed.
        Positions are those of the new pool from then on. The ``pool`` is a path or a table, and
        the keywords mean what the options of ``fewlabels update`` mean.
        """
        named = _names(ignore), _names(text)
        read = reading_of(separator, decimal, dates, encoding, header_row, sheet, vectors, blank)
        return self._update(pool, Revision(read, id, *named, removed, guess))

    def fit(
        self,
        model: Any = "auto",
        *,
        task: Task | None = None,
        scale: ScaleOption | None = None,
        bounds: Bounds | None = None,
        goal: str | None = None,
        by: str | None = None,
        find: Class | None = None,
        optimize: str | None = None,
        require: str | Sequence[str] | None = None,
        recall: float | None = None,
        precision: float | None = None,
        label: Class | None = None,
    ) -> Any:
        """Fit the labels so far, and write the model, predictions and report.

        The arguments are as in ``fewlabels.fit``. ``by`` is a column for whose groups the report
        gives means. A ``recall`` or a ``precision`` for the class ``label`` sets the threshold
        by which the model predicts, and 0 removes it. A ``goal`` is as in ``ask``.
        All but ``model`` hold for the study from then on.

        Returns
        -------
        Model, or with several targets a dict of those that have enough labels
        """
        wishes = Wishes(threshold=Wanted.of(label, recall, precision))
        aim = {"goal": goal, "by": by, "find": find, "optimize": optimize, "require": require}
        return self._models(self._fit(model, task, scale, bounds, wishes, aim), [])

    def run(
        self,
        function: Callable[[dict[str, Any]], Any] | Sequence[str],
        budget: int,
        batch: int = 10,
        *,
        jobs: int = 1,
        timeout: float | None = None,
        wanted_rmse: float | Mapping[str, float] | None = None,
        wanted_margin: float | Mapping[str, float] | None = None,
        retry_failed: bool = False,
        keep_going: bool = False,
        task: Task | None = None,
        goal: str | None = None,
        by: str | None = None,
        find: Class | None = None,
        optimize: str | None = None,
        require: str | Sequence[str] | None = None,
        replicates: bool | None = None,
    ) -> Any:
        """Ask for batches and label them with ``function``, until the study has had its budget.

        Each result is stored as it arrives, so the same call goes on after an interruption.

        Parameters
        ----------
        function : callable, or a command as a list of words
            It takes a dict of one row's values and returns the label, or a dict of labels by
            target. An exception is a failed label. Several ``jobs`` call it from threads.

        The other parameters mean what the options of ``fewlabels run`` mean.

        Returns
        -------
        What ``fit`` returns, or None if the labels are too few to fit.
        """
        rmse, margin = (for_targets(each, self.targets) for each in (wanted_rmse, wanted_margin))
        wishes = Wishes(rmse, margin)
        orders = Orders(budget, batch, jobs, timeout, wishes, retry_failed, keep_going)
        aim = {"goal": goal, "by": by, "find": find, "optimize": optimize, "require": require}
        outcome = self._run(function, orders, task, aim | {"replicates": replicates})
        return self._models(outcome.results, outcome.notes)

    def _models(self, results: Results | None, notes: list[str]) -> Any:
        models = results.models if results else {}
        notes = [*notes, *(results.label_notes if results else [])]
        for note in [*notes, *(n for each in models.values() for n in each.notes)]:
            warn_user(note, stacklevel=3)
        return (models or None) if len(self.targets) > 1 else models.get(self.targets[0])

    @property
    def pending(self) -> IntArray:
        """The positions that were asked for and still await a label, once for each that is due."""
        with self._held() as state:
            labels = state.labels.everything.values()
            return np.sort(pending_keys(labels) % PER_REPEAT)

    @property
    def status(self) -> Status:
        """What is labelled, pending and failed, what was spent, and what to do next."""
        return study_status(self.folder, self._decimal)


def _names(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names]
