"""A labelling campaign kept in a folder, from Python."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from msgspec import ValidationError, convert, structs
from numpy.typing import ArrayLike

from fewlabels._api.selection import Selection
from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import InputError, check_local, naming_rows, warn_user
from fewlabels._core.files import STORE, check_output, write_atomically
from fewlabels._core.passes import check_executor
from fewlabels._core.progress import bar_if_watched
from fewlabels._core.randomness import RandomState, as_seed
from fewlabels._features.column_encoders import Encoders
from fewlabels._features.families.family import Family
from fewlabels._features.families.naming import as_family
from fewlabels._goals.goal import BY, Aim
from fewlabels._goals.steering import goal_of
from fewlabels._goals.thresholds import GivenDemand
from fewlabels._labels.labels import PER_REPEAT, Class, Task
from fewlabels._models.options import Bounds, ScaleOption
from fewlabels._pools.grouping import AS_GROUPS
from fewlabels._spectral_sampling.constraints import Size
from fewlabels._spectral_sampling.methods import check_method
from fewlabels._spectral_sampling.weighting import Method
from fewlabels._storage.study_record import Curve, Roles, user_name
from fewlabels._study import folder as files
from fewlabels._study.batches import NewBatch, ask_batch, for_caller, next_batch, released
from fewlabels._study.creation import GivenPool, first_state, with_copy
from fewlabels._study.folder import pool_places
from fewlabels._study.labelling.answers import Submission, page_entries, read_classes, told
from fewlabels._study.labelling.exchange import (
    Exported,
    Imported,
    export_files,
    history_lines,
    imported_entries,
    waiting_rows,
)
from fewlabels._study.labelling.worklist import Worklist
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._study.predictions import Predictions, predict_file
from fewlabels._study.results import Results, fit_study
from fewlabels._study.run import Outcome, RunOptions, as_function, run_study
from fewlabels._study.session import Session
from fewlabels._study.settings import (
    by_target,
    fit_request,
    with_confirmed,
    with_limits,
    with_options,
)
from fewlabels._study.status import Status, freshness, study_status
from fewlabels._study.updates.changes import Changes
from fewlabels._study.updates.pairing import Changed
from fewlabels._study.updates.revision import Revision
from fewlabels._study.updates.update import update_to
from fewlabels._tables.source import DateOrder, DecimalMark, Reading, blank_options, reading_of

Tasks = Task | Mapping[str, Task] | None
Objectives = str | Sequence[str] | Mapping[str, str] | None
Wanting = float | Mapping[str, float | None] | None


class Study:
    """Ask for rows, tell their labels and fit, over any number of batches and sittings.

    The folder is the same as the command line's, and holds all the state: labels may come
    from ``tell``, from the sheets or from the pool's target column. Make one with
    ``create`` or ``open``.

    Attributes
    ----------
    last_batch, last_fit, last_run
        All that this object's latest batch, fit and run found, as the commands print it.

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

    def __init__(
        self,
        folder: str | PathLike[str],
        *,
        decimal: DecimalMark | None = None,
        encoding: str | None = None,
        features: Any = None,
        executor: Any = None,
    ) -> None:
        self._session = Session(Path(folder), decimal, encoding, features, executor)
        self.folder = self._session.folder
        self.targets = tuple(self._session.store.read().record.roles.targets)
        self.last_batch: NewBatch | None = None
        self.last_fit: Results | None = None
        self.last_run: Outcome | None = None
        self._worklist: Worklist | None = None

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
        show: str | Sequence[str] = (),
        text: str | Sequence[str] = (),
        cost: str | None = None,
        group: Any = None,
        groups: Any = None,
        replicates: bool = False,
        goal: str = "predict",
        by: Any = None,
        find: Class | None = None,
        optimize: Objectives = None,
        require: str | Sequence[str] | None = None,
        size: str | None = None,
        compare: Sequence[str] | None = None,
        method: Method = "balanced",
        features: Family | str | None = None,
        embed: bool | str | PathLike[str] = False,
        molecules: str | Sequence[str] | None = None,
        spectrum: str | None = None,
        task: Tasks = None,
        budget: int | None = None,
        epsilon: float | None = None,
        max_cost: float | None = None,
        xlsx: bool = False,
        copy: bool = False,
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
            A table in memory is copied into the folder. A file, or a folder of Parquet files or
            of pictures, is read where it is, a part at a time.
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
        embed, molecules
            As in ``fewlabels.select``. The study keeps the vectors.
        budget, epsilon, max_cost
            With one of them, the study starts with its first batch, or not at all. A budget of 0
            asks for none.
        copy : bool
            Whether to keep a copy of the pool's file in the folder, and read that from now on.
        executor : dask.distributed.Client, optional
            Runs the passes over the pool on a cluster.

        The other parameters mean what the options of ``fewlabels select`` mean.
        """
        if group is not None and groups is not None:
            raise InputError("group and groups are two names for one option. Give it once.")
        groups, home = group if groups is None else groups, Path(folder).absolute()
        sizes = budget, epsilon, max_cost
        amount = None if sizes in ((None, None, None), (0, None, None)) else Size(*sizes)
        roles = Roles(_names(target), id, cost, _names(ignore), _names(text), None, _names(show))
        reading = reading_of(separator, decimal, dates, encoding, header_row, sheet, vectors, blank)
        family, seed = as_family(features), as_seed(random_state)
        goal_of(Aim(goal or "predict"))
        check_method(method, family)
        check_executor(executor)
        check_local(Path(folder))
        files.check_unused(home)
        with bar_if_watched():
            given = GivenPool.of(home, pool, reading, roles, executor)
            if not isinstance(groups, str | Integral | None):
                given, roles, groups = given.with_column(groups, AS_GROUPS, roles)
            if not isinstance(by, str | Integral | None):
                given, roles, by = given.with_column(by, BY, roles)
            roles = structs.replace(roles, group=None if groups is None else str(groups))
            encoders = Encoders.asked(embed, molecules)
            rows = StudyPool.new(given.cells, roles, family, given.form, None, seed, encoders)
            rows = replace(rows, spectrum=spectrum)
            rows.encode_into(home, given.path)
            # The default goal gives way to the directions in ``optimize``.
            aim = _aim(
                None if goal == "predict" else goal,
                by,
                find,
                optimize,
                require,
                size,
                compare,
                replicates,
            )
            state, made = first_state(
                given, rows, task, aim, method=method, seed=seed, xlsx=bool(xlsx)
            )
            if copy and given.path:
                state, made = with_copy(state)
            _ = state.labels  # Unreadable labels must stop the study before its folder exists.
            with naming_rows(state.pool.row_names):
                new = next_batch(state, amount) if amount else None
        if new:
            state, made = new.after, made | {new.batch.sheet: new.sheet}
        files.create(home, state.stored, made, given.path)
        state.pool.keep_parsed(home)
        study = cls(folder, features=features, executor=executor)
        study.last_batch = new
        study._session.hold(state)
        return study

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

        ``encoding`` is that of sheets which are not UTF-8. The study remembers both.
        """
        study = cls(
            folder, decimal=decimal, encoding=encoding, features=features, executor=executor
        )
        _ = study._session.family  # A caller can mend missing features here, and not later.
        return study

    def ask(
        self,
        budget: int | None = None,
        *,
        epsilon: float | None = None,
        max_cost: float | None = None,
        goal: str | None = None,
        by: str | None = None,
        find: Class | None = None,
        optimize: Objectives = None,
        require: str | Sequence[str] | None = None,
        size: str | None = None,
        compare: Sequence[str] | None = None,
        replicates: bool | None = None,
        task: Tasks = None,
        check: bool = False,
    ) -> Selection:
        """Choose the next batch and write its sheet. Only ``replicates`` ask for a row twice.

        That, a ``goal`` and what goes with it hold for the study from then on. With ``check``, the
        rows are random, and their labels only judge the model until ``release_check``.
        """
        goal = "mean" if goal is None and compare and any(compare) else goal
        aim = _aim(goal, by, find, optimize, require, size, compare, replicates)
        self.last_batch = ask_batch(
            self._session, Size(budget, epsilon, max_cost), task, aim, check
        )
        return for_caller(self.last_batch)

    def release_check(self) -> None:
        """Let fits and later batches use the check's labels, which then judge the model no more."""
        with self._session.step() as state:
            self._session.commit(released(state))

    def tell(self, rows: ArrayLike, labels: ArrayLike | Mapping[str, ArrayLike]) -> None:
        """Store labels for 0-based positions, asked for or not. NaN or None marks a failure.

        With several targets, give a mapping or frame by target, or one column for each.
        Telling a row again corrects its label, or with NaN withdraws it. A row that comes twice
        in one call, or with a list of labels, has replicates. A row that was asked for again
        takes a label for each pending measurement, and after those its latest are corrected.
        """
        with self._session.step() as state:
            state, withdrawn = told(state, rows, labels)
            _ = state.labels  # Labels that another source contradicts must not be stored.
            if withdrawn:
                warn_user(f"Now marked as failed, and before: {', '.join(withdrawn)}.")
            self._session.commit(state)
        _warn(state.notes)

    def update(
        self,
        pool: Any,
        *,
        id: str | None = None,
        ignore: str | Sequence[str] = (),
        show: str | Sequence[str] = (),
        text: str | Sequence[str] = (),
        removed: Literal["use", "ignore"] | None = None,
        changed: Changed | None = None,
        guess: bool = False,
        append: bool = False,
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
        the keywords mean what the options of ``fewlabels update`` mean. With ``append``, it
        has only the new rows, and the study goes on with its own copy of old and new.
        """
        read = reading_of(separator, decimal, dates, encoding, header_row, sheet, vectors, blank)
        revision = Revision(
            read, id, _names(ignore), _names(text), _names(show), removed, changed, guess, append
        )
        with self._session.locked() as stored:
            return update_to(self._session, stored, pool, revision)

    def fit(
        self,
        model: Any = None,
        *,
        task: Tasks = None,
        scale: ScaleOption | Mapping[str, ScaleOption] | None = None,
        bounds: Bounds | Mapping[str, Bounds] | None = None,
        goal: str | None = None,
        by: str | None = None,
        find: Class | None = None,
        optimize: Objectives = None,
        require: str | Sequence[str] | None = None,
        size: str | None = None,
        compare: Sequence[str] | None = None,
        replicates: bool | None = None,
        wanted_rmse: Wanting = None,
        wanted_margin: Wanting = None,
        wanted_total_margin: Wanting = None,
        release_check: bool = False,
        recall: float | None = None,
        precision: float | None = None,
        label: Class | None = None,
        confirm: ArrayLike | None = None,
        above: Wanting = None,
        below: Wanting = None,
        materiality: Wanting = None,
        level: float | None = None,
    ) -> Any:
        """Fit the labels so far, and write the model, predictions and report.

        The arguments are as in ``fewlabels.fit``. ``by`` is a column for whose groups the report
        gives means. A ``recall`` or a ``precision`` for the class ``label`` sets the threshold
        by which the model predicts, and 0 removes it. A ``goal`` is as in ``ask``.
        The ``task``, ``scale``, ``bounds`` and wanted errors may be mappings by target.
        ``confirm`` has the positions of labels that you have checked, which are flagged no more.
        The report gives the pool's share ``above`` or ``below`` a limit, and an audit's verdict
        against a ``materiality``. The ``level`` is that of its intervals, and of the model's own.
        Every setting holds for the study from then on, and so does a ``model`` that is a name.

        Returns
        -------
        Model, or with several targets a dict of those that have enough labels
        """
        request = fit_request(self.targets, wanted_rmse, wanted_margin, wanted_total_margin)
        request = replace(request, threshold=GivenDemand.of(label, recall, precision))
        aim = _aim(goal, by, find, optimize, require, size, compare, replicates)
        with self._session.step(task, aim) as state:
            state = with_options(released(state) if release_check else state, scale, bounds)
            state = with_limits(state, level, above=above, below=below, materiality=materiality)
            self.last_fit = fit_study(self._session, with_confirmed(state, confirm), request, model)
        return self._models(self.last_fit, [])

    def run(
        self,
        function: Callable[[dict[str, Any]], Any] | Sequence[str],
        budget: int,
        batch: int = 10,
        *,
        jobs: int = 1,
        timeout: float | None = None,
        wanted_rmse: Wanting = None,
        wanted_margin: Wanting = None,
        retry_failed: bool = False,
        keep_going: bool = False,
        level: float | None = None,
        task: Tasks = None,
        goal: str | None = None,
        by: str | None = None,
        find: Class | None = None,
        optimize: Objectives = None,
        require: str | Sequence[str] | None = None,
        size: str | None = None,
        compare: Sequence[str] | None = None,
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
        request, session = (
            fit_request(self.targets, wanted_rmse, wanted_margin, None),
            self._session,
        )
        options = RunOptions(budget, batch, jobs, timeout, request, retry_failed, keep_going)
        function = as_function(function, options)
        # An aim that cannot apply is refused before any run is paid for.
        with session.step(
            task, _aim(goal, by, find, optimize, require, size, compare, replicates)
        ) as state:
            session.commit(with_limits(state, level))

        with closing(self):
            self.last_run = run_study(session, function, options)
        self.last_fit = self.last_run.results or self.last_fit
        return self._models(self.last_run.results, self.last_run.notes)

    def predict(
        self,
        table: str | PathLike[str],
        out: str | PathLike[str],
        *,
        overwrite: bool = False,
        level: float | None = None,
        **reading: Any,
    ) -> Predictions:
        """Apply the last fit to a file, and write its predictions as ``fewlabels predict`` does.

        The other keywords say how to read the file, as they do for ``create``.
        """
        record, executor = self._session.store.read().record, self._session.executor
        how = Reading(blank=blank_options(reading.pop("blank", None)), **reading)
        predicted = predict_file(
            self.folder, record, Path(table), how, Path(out), overwrite, executor, level
        )
        notes = files.stopped_fit_notes(self.folder)
        try:
            if not notes and freshness(self.folder, self._session.labels()[0]) == "outdated":
                notes = [
                    "The labels or the goal have changed since the fit. To use them, run fit again."
                ]
        except InputError as error:
            notes = [f"The model could not be compared with the study's labels. {error}"]
        _warn(notes := [*predicted.notes, *notes])
        return replace(predicted, notes=notes)

    def export(
        self,
        out: str | PathLike[str],
        *,
        format: Literal["jsonl", "label-studio"] | None = None,
        classes: Sequence[Class] | Mapping[str, Sequence[Class]] | None = None,
        history: bool = False,
        overwrite: bool = False,
    ) -> Exported:
        """Write the rows that wait for a label or, with ``history``, every label ever given.

        The arguments mean what the options of ``fewlabels export`` mean.
        """
        chosen, paths = export_files(Path(out), format, history)
        places = pool_places(self.folder, self._session.store.read().record)
        for path in paths.values():
            check_output(path, overwrite, [*places])
        if history:
            try:
                stored, notes = self._session.labels()[0].stored, []
            except InputError as error:
                stored, notes = self._session.store.read(), [f"The sheets were not read. {error}"]
            contents, count = [history_lines(stored)], len(stored.entries)
        else:
            for target, names in by_target(classes, self.targets, "classes", False).items():
                self.remember(classes={target: [*self.worklist().classes(target), *names]})
            worklist = self.worklist()
            (contents, notes), count = waiting_rows(worklist, chosen), len(worklist.waiting)
        for path, content in zip(paths.values(), contents, strict=True):
            write_atomically(path, content, like=self.folder / STORE)
        _warn(notes)
        return Exported(count, chosen, paths, notes)

    def import_labels(self, file: str | PathLike[str]) -> Imported:
        """Store all the labels of JSON Lines or of a Label Studio export, or none of them."""
        entries, imported = imported_entries(self.worklist(), Path(file))
        with closing(self):
            self._session.store.append(lambda _: entries)
        _warn(imported.notes)
        return imported

    def annotate(self, labels: Sequence[Any], who: str | None = None) -> list[dict[str, Any]]:
        """Save what a person typed, all or none, without waiting for a fit or a batch.

        Each of the ``labels`` is a dict as the page's route ``POST /api/labels`` takes it.
        It returns each one's ``id``, and its ``label`` as it was read.
        """
        try:
            answers = convert(labels, list[Submission])
        except ValidationError as error:
            raise InputError(f"The labels cannot be used: {error}.") from None
        worklist = self._worklist
        # An old worklist keeps saves quick, but the label before may have settled a target's task.
        if worklist is None or not all(map(worklist.task, worklist.targets)):
            worklist = self.worklist(tolerant=True)
        read = partial(page_entries, worklist, answers, who or user_name())
        entries = self._session.store.append(read)
        return [{"id": entry.id, "label": entry.label} for entry in entries]

    def close(self) -> None:
        """Let go of the store, which ``annotate`` keeps open. The study may still be used."""
        self._session.store.close()

    def worklist(self, *, tolerant: bool = False) -> Worklist:
        """What each row waits for and who said what of it, as the page shows them.

        If ``tolerant``, a sheet or a pool that cannot be read is its ``problem``, and no error.
        """
        before, problem = self._worklist, ""
        try:
            state = self._session.look()
        except (InputError, OSError) as error:
            if not tolerant or before is None:
                raise
            stored, problem = self._session.store.read(), str(error)
            is_same_pool = stored.record.pool == before.state.record.pool
            state = before.state.holding(stored) if is_same_pool else before.state
        if before is None or (before.state, before.problem) != (state, problem):
            shown = before.classes_to_keep(state) if before else {}
            before = self._worklist = Worklist(state, shown, problem)
        return before

    def remember(
        self,
        *,
        classes: Mapping[str, Sequence[Class]] | None = None,
        curves: Mapping[str, Curve] | None = None,
    ) -> None:
        """Keep, by target, the classes to offer for labelling, or the curve that the page draws."""
        stored = self._session.store.read()
        for target, names in (classes or {}).items():
            named = read_classes(self.worklist(tolerant=True), target, names)
            stored = stored.with_settings(classes=stored.record.classes | {target: named})
        stored = stored.with_settings(curves={**stored.record.curves, **(curves or {})})
        self._session.store.commit(stored)

    @property
    def pending(self) -> IntArray:
        """The positions that were asked for and still await a label, once for each that is due."""
        return np.sort(self._session.look(is_eager=True).labels.pending % PER_REPEAT)

    @property
    def status(self) -> Status:
        """What is labelled, pending and failed, what was spent, and what to do next."""
        labels, problem = self._session.labels()
        return study_status(self.folder, labels.agreed(self.folder), problem)

    def _models(self, results: Results | None, notes: list[str]) -> Any:
        models = results.models if results else {}
        notes = [*notes, *(results.label_notes if results else [])]
        _warn([*notes, *(note for each in models.values() for note in each.notes)], stacklevel=4)
        return (models or None) if len(self.targets) > 1 else models.get(self.targets[0])


def _aim(*values: Any) -> dict[str, Any]:
    names = "goal", "by", "find", "optimize", "require", "size", "compare", "replicates"
    return dict(zip(names, values, strict=True))


def _warn(notes: Sequence[str], stacklevel: int = 3) -> None:
    for note in notes:
        warn_user(note, stacklevel)


def _names(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names]
