"""Read and write study.json, migrate it, and say which field of a damaged one is wrong."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct, convert, to_builtins

from fewlabels._core.errors import InputError, check_local, quoted
from fewlabels._features.families.naming import as_family
from fewlabels._goals.goals import GOALS
from fewlabels._storage.study_record import PoolFile, Record, Roles, StoredReading
from fewlabels._storage.versions import Document, migrated
from fewlabels._tables.source import Reading

RECORD = "study.json"
# A table given from memory is copied into the folder under this name.
OWN_POOL = "pool.parquet"
OWN_FEATURES = ("basis", "gradient")

_KINDS_BY_ROLE = {
    "value": ("number", "boolean", "date"),
    "category": ("text",),
    "words": ("text",),
    "wide": (),
}

Stored = TypeVar("Stored")


def as_stored(value: Any, kind: type[Stored]) -> Stored:
    """The record that has an object's attributes."""
    return convert(value, kind, from_attributes=True)


def record_bytes(record: Record) -> bytes:
    fields = {"format": len(_MIGRATIONS) + 1, **to_builtins(record, str_keys=True)}
    return json.dumps(fields, indent=1).encode() + b"\n"


def read_record(folder: Path) -> Record:
    check_local(folder)
    path = folder / RECORD
    if not path.is_file():
        raise InputError(
            f"{folder} is not a study: it has no {RECORD}. "
            "Give the folder that was made by fewlabels select."
        )
    try:
        fields = migrated(json.loads(path.read_bytes()), _MIGRATIONS, str(path))
        record = convert(fields, Record, str_keys=True)
        for place, problem in _contradictions(record):
            raise ValueError(f"{problem} - at `$.{place}`")
    except InputError:
        raise
    except ValueError as error:
        cause = re.sub(r" - at (`key` in )?`\$\.", ", in the field `", str(error))
        raise InputError(
            f"{path} is damaged ({cause}). Correct that, restore the file from a backup, or copy "
            "the sheets' labels into the pool's target column and start a new study from them."
        ) from None
    return record


def _contradictions(record: Record) -> Iterator[tuple[str, str]]:
    """Fields of the right type that cannot be right, each with the reason."""
    targets, digests = record.roles.targets, record.pool.fingerprint
    names, outside = [column.name for column in record.schema], "Expected rows of the pool"
    if len({*targets, *names}) < len(targets) + len(names):
        yield "roles.targets", "A target or a feature column is named twice"
    if digests.columns.keys() != {*names, *filter(None, [record.roles.id])}:
        yield "pool.fingerprint.columns", "Expected the columns of `schema` and `roles.id`"
    if record.bounds and None not in record.bounds and record.bounds[0] >= record.bounds[1]:  # type: ignore[operator]
        yield "bounds", "Expected the lower bound first"
    if record.goal not in GOALS:
        yield "goal", f"There is no goal {quoted(record.goal)}"
    try:
        if record.features.partition(":")[0] not in OWN_FEATURES:
            as_family(record.features)
    except InputError as error:
        yield "features", str(error).rstrip(".")

    for index, column in enumerate(record.schema):
        if column.kind not in _KINDS_BY_ROLE.get(column.role, [column.kind]):
            yield f"schema[{index}].role", f"A column of kind {column.kind} cannot have this role"
        if column.embedding and column.kind != "text":
            yield f"schema[{index}].embedding", "Only a column of text can be embedded"
        counts = {len(set(column.levels)), len(column.levels), len(column.shares)}
        if len(counts) > 1 or (column.role == "category" and min(counts) < 2):
            yield f"schema[{index}].levels", "Expected two or more, with one share each"

    asked: set[int] = set()
    n_known = digests.n_rows + len(record.removed)
    for index, batch in enumerate(record.batches):
        if batch.goal not in GOALS:
            yield f"batches[{index}].goal", f"There is no goal {quoted(batch.goal)}"
        if max(batch.rows) >= n_known:
            yield f"batches[{index}].rows", outside
        if len(batch.repeats) not in (0, len(batch.rows)) or max([0, *batch.repeats]) > 10**5:
            yield f"batches[{index}].repeats", "Expected a count for each row"
        if sorted(keys := batch.keys.tolist()) != sorted(set(keys) - asked):
            yield f"batches[{index}].rows", "Expected rows that no other batch has"
        if len(batch.weights) != len(batch.rows):
            yield f"batches[{index}].weights", "Expected one for each row"
        if batch.edition is not None and batch.edition >= record.edition:
            yield f"batches[{index}].edition", "Expected one of those in `moved`"
        if batch.edition is None and max(batch.in_hand, batch.planned or 0) > n_known:
            yield f"batches[{index}]", "Expected `in_hand` and `planned` within the pool's size"
        asked.update(keys)
    for target, labels in record.told.items():
        if target not in targets:
            yield "told", f"{quoted(target)} is not a target"
        if max(labels, default=0) >= n_known:
            yield f"told.{target}", outside
    if (used := [each.is_used for each in record.removed]) != sorted(used, reverse=True):
        yield "removed", "Expected the rows that are used to come first"
    if record.named_rows.max(initial=0) >= n_known:
        yield "removed", "Expected one for each position beyond the pool"


def _to_version_2(fields: Document) -> Document:
    # Converting first lets a damaged field be named, as it is in the newest version.
    old = convert(fields, _Version1, str_keys=True)
    batches, earlier = [], 0
    for batch in old.batches:
        stored = dict(batch)
        rows = stored.get("rows")
        count, planned = len(rows) if isinstance(rows, list) else 0, stored.get("planned")
        in_hand = planned - count if isinstance(planned, int) and not old.roles.cost else earlier
        in_hand = 0 if stored.pop("standalone", False) else max(in_hand, 1)
        batches.append(stored | {"in_hand": in_hand})
        earlier += count
    pool = fields["pool"]
    if old.pool.path == OWN_POOL:
        # A frame's cells were typed without the options for files.
        pool = pool | {"reading": to_builtins(as_stored(Reading(), StoredReading)), "is_copy": True}
    pool = pool | {"reading": pool["reading"] | {"as_first_release": True}}
    # Told text was always a class, though it may look like an amount.
    classes = [t for t, told in old.told.items() if any(map(is_text_with_digits, told.values()))]
    return fields | {"pool": pool, "batches": batches, "goal": "predict", "class_targets": classes}


def is_text_with_digits(label: Any) -> bool:
    return isinstance(label, str) and any(map(str.isdigit, label))


class _Version1(Struct):
    """The fields that the migration reads."""

    pool: PoolFile
    roles: Roles
    batches: list[Document]
    told: dict[str, dict[int, Any]]


_MIGRATIONS = [_to_version_2]
