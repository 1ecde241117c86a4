"""A labelling campaign kept in a folder, from Python."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fewlabels._api.arguments import as_positions
from fewlabels._api.kinds import Kind
from fewlabels._api.labels import Class, Task, as_target
from fewlabels._api.selection import Selection
from fewlabels._core.arrays import IntArray
from fewlabels._core.bar import bar_if_watched
from fewlabels._core.cluster import check_executor
from fewlabels._core.errors import InputError, listed
from fewlabels._core.randomness import RandomState, as_seed
from fewlabels._features.family import Family
from fewlabels._features.mapped import Mapped
from fewlabels._selection.design import Method
from fewlabels._study.campaign import Campaign
from fewlabels._study.folder import locked
from fewlabels._study.own_features import study_family
from fewlabels._study.pool import StudyPool, pool_path
from fewlabels._study.record import Record, Roles
from fewlabels._study.results import fit_study
from fewlabels._tables.matrices import is_frame
from fewlabels._tables.source import DateOrder, DecimalMark, Reading


class Study:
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

    def __init__(
        self,
        folder: str | PathLike[str],
        *,
        decimal: DecimalMark | None = None,
        features: Any = None,
        executor: Any = None,
    ) -> None:
        check_executor(executor)
        self.folder = Path(folder).absolute()
        record = Record.read(self.folder)
        self.targets = tuple(record.roles.targets)
        self._family = study_family(self.folder, record, features)
        self._decimal = Reading(decimal=decimal).decimal
        self._executor = executor
        self._cached: tuple[object, StudyPool] | None = None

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
        method: Method = "balanced",
        features: Family | str | None = None,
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
    ) -> Study:
        """Start a study in a new or empty folder.

        Parameters
        ----------
        pool : path, array or data frame
            A table in memory is copied into the folder. A file, or a folder of Parquet files,
            is read where it is, a part at a time.
        target : str or list of str
            What will be measured. If the pool has the column, its filled cells are labels.
        features : Linear, Polynomial, Kernel, Taylor, Basis or Gradient, optional
            The last two get the pool's feature columns in the form that the pool came in, a
            file's as a polars frame. They are not stored: pass them to ``open`` again.
        executor : dask.distributed.Client, optional
            Runs the passes over the pool on a cluster.

        The other parameters mean what the options of ``fewlabels select`` mean.
        """
        roles = Roles(_names(target), id, cost, _names(ignore), _names(text))
        reading = Reading(
            separator=separator,
            decimal=decimal,
            dates=dates,
            encoding=encoding,
            header_row=header_row,
            sheet=sheet,
        )
        with bar_if_watched():
            campaign = Campaign.begin(
                Path(folder),
                pool,
                roles,
                reading,
                method=method,
                seed=as_seed(random_state),
                xlsx=xlsx,
                features=features,
                task=task,
                executor=executor,
            )
            campaign.labels()  # Unreadable labels must stop the study before its folder exists.
        campaign.save(campaign.record, {})
        return cls(folder, features=features, executor=executor)

    @classmethod
    def open(
        cls,
        folder: str | PathLike[str],
        *,
        decimal: DecimalMark | None = None,
        features: Family | None = None,
        executor: Any = None,
    ) -> Study:
        """Go on with a stored study. ``decimal`` settles labels such as 1,234 in its sheets."""
        return cls(folder, decimal=decimal, features=features, executor=executor)

    def ask(
        self,
        budget: int | None = None,
        *,
        epsilon: float | None = None,
        max_cost: float | None = None,
    ) -> Selection:
        """Choose the next batch and write its sheet. No row is ever asked for twice."""
        with self._campaign() as campaign:
            return campaign.ask((budget, epsilon, max_cost), campaign.labels())

    def tell(self, rows: ArrayLike, labels: ArrayLike | Mapping[str, ArrayLike]) -> None:
        """Store labels for 0-based positions, asked for or not. NaN or None marks a failure.

        With several targets, give a mapping or frame by target, or one column for each.
        Telling a row again corrects its label, or with NaN withdraws it.
        """
        with self._campaign() as campaign:
            positions = as_positions(rows, "rows", len(campaign.pool))
            campaign.tell(positions, self._by_target(labels, len(positions), campaign.record.task))

    def fit(self, model: Any = "auto", *, task: Task | None = None) -> Any:
        """Fit the labels so far, and write the model, predictions and report.

        ``model`` is as in ``fewlabels.fit``. A ``task`` holds for the study from then on.

        Returns
        -------
        Model, or with several targets a dict of those that have enough labels
        """
        kind = Kind.of(model)
        with self._campaign() as campaign:
            results = fit_study(campaign, kind, task, {})
        models = results.models
        for note in [*results.label_notes, *(n for each in models.values() for n in each.notes)]:
            warnings.warn(note, stacklevel=2)
        return models if len(self.targets) > 1 else models[self.targets[0]]

    @property
    def pending(self) -> IntArray:
        """The positions that were asked for and still await a label."""
        with self._campaign() as campaign:
            labels = campaign.labels()
        return np.unique(np.concatenate([labels.pending(target) for target in self.targets]))

    @contextmanager
    def _campaign(self) -> Iterator[Campaign]:
        with bar_if_watched(), locked(self.folder) as record:
            files = _statuses(pool_path(self.folder, record).resolve(), self.folder.resolve())
            # A network may have been trained since the last batch.
            own = self._family._signature() if isinstance(self._family, Mapped) else None
            stamp = files, record.pool, own
            if self._cached is None or self._cached[0] != stamp:
                pool = StudyPool.reopen(self.folder, record, self._family, self._executor)
                self._cached = stamp, pool
            yield Campaign(self.folder, record, self._cached[1], self._decimal)

    def _by_target(
        self, labels: Any, count: int, task: Task | None
    ) -> dict[str, list[Class | None]]:
        if isinstance(labels, Mapping) or is_frame(labels):
            names = list(labels if isinstance(labels, Mapping) else labels.columns)
            columns = {name: labels[name] for name in names}
        elif len(self.targets) == 1:
            columns = {self.targets[0]: labels}
        elif np.ndim(labels) == 2 and np.shape(labels)[1] == len(self.targets):
            columns = dict(zip(self.targets, np.asarray(labels).T, strict=True))
        else:
            columns = {}
        if not columns or not columns.keys() <= {*self.targets}:
            raise InputError(
                f"The labels do not match the targets, {listed(self.targets)}. "
                "Give them by those names, or as one column for each in that order."
            )
        return {
            name: as_target(task, (given, "labels", count, "of the rows")).as_given()
            for name, given in columns.items()
        }


def _statuses(pool: Path, study: Path) -> dict[Path, tuple[int, int, int]]:
    """What any change to the pool's files would show in."""
    inside = (path for path in pool.rglob("*") if study not in path.parents and path.is_file())
    statuses = {path: path.stat() for path in (inside if pool.is_dir() else [pool])}
    return {path: (s.st_mtime_ns, s.st_ctime_ns, s.st_size) for path, s in statuses.items()}


def _names(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names]
