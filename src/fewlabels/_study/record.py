"""study.json: everything that a study knows, but for the labels typed into its sheets."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fewlabels._api.labels import Class, Task
from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import InputError, check_format
from fewlabels._features.columns import Column
from fewlabels._selection.design import Method
from fewlabels._study.fingerprint import Fingerprint
from fewlabels._tables.source import Reading
from fewlabels._tables.writing import Dialect

STUDY_FORMAT = 1
RECORD = "study.json"

RowsAs = Literal["array", "pandas", "polars"]


@dataclass(frozen=True)
class Roles:
    """The columns that are not features, and those to read as categories whatever they hold."""

    targets: list[str]
    id: str | None = None
    cost: str | None = None
    ignore: list[str] = field(default_factory=list)
    text: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class PoolFile:
    """Where the pool is, from the study folder and from the root, and how to read it."""

    path: str
    absolute_path: str
    reading: Reading
    fingerprint: Fingerprint


@dataclass(frozen=True)
class Batch:
    """Rows that were asked for together, as 0-based positions.

    Attributes
    ----------
    standalone : bool
        Whether no other row had a label, so that the weights hold for just these rows.
    planned : int or None
        The labels in all that the features were sized for. None where an epsilon set the size.
    """

    sheet: str
    rows: list[int]
    weights: list[float]
    standalone: bool
    cost: float | None
    planned: int | None


@dataclass(frozen=True)
class Record:
    """The content of study.json.

    Attributes
    ----------
    features : str
        As ``--features`` spells them, or "basis" or "gradient" for the user's own.
    rows_as : {"array", "pandas", "polars"}
        The form in which the user's own features are given the pool.
    task : str or None
        None leaves it to the labels.
    told : dict
        By target, labels given from Python, keyed by position. None marks a failure.
    """

    pool: PoolFile
    roles: Roles
    schema: list[Column]
    method: Method
    seed: int
    dialect: Dialect
    xlsx: bool
    features: str
    rows_as: RowsAs
    task: Task | None
    batches: list[Batch] = field(default_factory=list)
    told: dict[str, dict[int, Class | None]] = field(default_factory=dict)

    @property
    def asked(self) -> IntArray:
        """The positions of all the batches, ascending."""
        return np.sort(np.array([row for batch in self.batches for row in batch.rows], np.int64))

    @property
    def named_rows(self) -> IntArray:
        """The positions that were asked for or told, ascending."""
        told = [row for labels in self.told.values() for row in labels]
        return np.union1d(self.asked, np.array(told, np.int64))

    def to_bytes(self) -> bytes:
        return json.dumps({"format": STUDY_FORMAT, **asdict(self)}, indent=1).encode() + b"\n"

    @classmethod
    def read(cls, folder: Path) -> Record:
        path = folder / RECORD
        if not path.is_file():
            raise InputError(
                f"{folder} is not a study: it has no {RECORD}. "
                "Give the folder that was made by fewlabels select."
            )
        try:
            fields = json.loads(path.read_bytes())
            check_format(fields.pop("format"), STUDY_FORMAT, str(path))
            return cls._from_json(fields)
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path} is damaged ({error}). Restore it from a backup, or copy the sheets' "
                "labels into the pool's target column and start a new study from them."
            ) from None

    @classmethod
    def _from_json(cls, fields: dict[str, Any]) -> Record:
        pool = fields["pool"]
        pool["reading"] = Reading(**pool["reading"])
        pool["fingerprint"] = Fingerprint(**pool["fingerprint"])
        fields["pool"] = PoolFile(**pool)
        fields["roles"] = Roles(**fields["roles"])
        fields["schema"] = [Column.from_json(column) for column in fields["schema"]]
        fields["dialect"] = Dialect(**fields["dialect"])
        fields["batches"] = [Batch(**batch) for batch in fields["batches"]]
        fields["told"] = {
            target: {int(row): label for row, label in labels.items()}
            for target, labels in fields["told"].items()
        }
        return cls(**fields)
