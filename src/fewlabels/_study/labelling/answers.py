"""Turn labels from the page, another tool or Python into entries for the store."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct, structs

from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import POOL_ROW, InputError, listed, naming_rows, quoted, row_names
from fewlabels._labels.class_names import ClassNames, find_class
from fewlabels._labels.given import GivenColumn, as_limit, declared_task, given_column
from fewlabels._labels.labels import PER_REPEAT, Class, LabelStatus
from fewlabels._labels.parser import LabelColumn, parse_labels, read_cells
from fewlabels._models.options import Options
from fewlabels._spectral_sampling.constraints import as_positions
from fewlabels._storage.snapshot import UNKNOWN, Snapshot
from fewlabels._storage.study_record import PAGE, PYTHON, Entry, Label, timestamp, user_name
from fewlabels._study.gathering import typed_column
from fewlabels._study.labelling.worklist import Worklist
from fewlabels._study.sheets import in_turn
from fewlabels._study.state import State
from fewlabels._tables.matrices import is_frame

MAX_LABEL_LENGTH = 200
_REMEDY = "Enter a plain number such as 12.5 or a limit such as <0.1."

_PLAIN = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")
_BETWEEN = re.compile(r"\s*;\s*")
# An entry that an undo has brought back has its first id, this mark and the undo's id.
_RESTORED = "~"


class Submission(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """What a person says of one row and target.

    Attributes
    ----------
    pool_row, key : int
        The row's number today or, which holds through updates too, its key.
    label : number, text or boolean, optional
        Without one, and unless the row ``failed``, only the remark and ``replaces`` count.
        Among numbers, semicolons separate replicates.
    second : bool
        Whether the row was handed out for a second opinion.
    id : str, optional
        Sending the same id again saves nothing new.
    replaces : tuple of str
        The entries that the person saw and set aside. Any other label becomes a conflict.
    undoes : str, optional
        The id of an earlier answer to take back. What that answer replaced then stands again.
    """

    pool_row: Annotated[int, Meta(ge=1, le=PER_REPEAT)]
    target: str
    key: Annotated[int, Meta(ge=0, le=PER_REPEAT)] | None = None
    repeat: Annotated[int, Meta(ge=0, le=100_000)] = 0
    label: Class | None = None
    failed: bool = False
    remark: Annotated[str, Meta(max_length=10_000)] = ""
    second: bool = False
    id: Annotated[str, Meta(max_length=64)] = ""
    replaces: tuple[str, ...] = ()
    undoes: str = ""


def page_entries(
    worklist: Worklist, answers: Sequence[Submission], who: str, stored: Snapshot
) -> list[Entry]:
    """Turn submissions into entries, against the latest snapshot, which is ``stored``."""
    keys = stored.keys_at([answer.pool_row - 1 for answer in answers]).tolist()
    for at, answer in enumerate(answers):
        check_target(worklist, answer.target)
        is_there = answer.key is not None or answer.pool_row <= stored.record.n_rows
        keys[at] = keys[at] if answer.key is None else answer.key
        if not is_there or not stored.takes(keys[at], answer.repeat):
            raise InputError(
                f"{POOL_ROW} {answer.pool_row} was not asked for. "
                "Labels for other rows belong in the pool's target column."
            )
    labels: dict[int, tuple[Label, bool]] = {}
    for target in worklist.targets:
        given = {
            at: a.label
            for at, a in enumerate(answers)
            if a.target == target and a.label is not None and not a.failed
        }
        if given:
            labels |= _read(worklist, target, given, lambda at: _row_name(stored, keys[at]))
    entries = []
    for at, answer in enumerate(answers):
        entry = _entry(stored, keys[at], answer, who, *labels.get(at, (None, False)))
        entries += _undoing(stored, entry, answer.undoes) if answer.undoes else [entry]
    return entries


def _row_name(stored: Snapshot, key: int) -> str:
    return stored.row_names([stored.rows[key]])


def _read(
    worklist: Worklist, target: str, given: dict[int, Class], place: Callable[[int], str]
) -> dict[int, tuple[Label, bool]]:
    """Each answer's label, and whether it is a class."""
    record, task, known = worklist.state.record, worklist.task(target), worklist.classes(target)
    if known and target not in record.tasks and target not in record.classes:
        # One stray word, typed first, must not turn all the numbers after it into classes.
        for at in (at for at, own in given.items() if _PLAIN.fullmatch(str(own))):
            if find_class(given[at], (*known,)) is None:
                raise InputError(
                    f"{place(at)}: {given[at]} is a number, but the labels so far are words, such "
                    f"as {quoted(known[0])}. Clear those, or add {given[at]} as a class."
                )
    parts = [
        (at, part)
        for at, own in given.items()
        for part in (
            _BETWEEN.split(own) if task == "regression" and isinstance(own, str) else [own]
        )
    ]
    values = [value for _, value in parts]
    read, is_class = read_answers(worklist, target, values, lambda index: place(parts[index][0]))
    found: dict[int, list[Class]] = {at: [] for at in given}
    for (at, _), label in zip(parts, read, strict=True):
        found[at] += [] if label is None else [label]
    return {at: (own if own[1:] else next(iter(own), None), is_class) for at, own in found.items()}


def _first_id(entry: Entry) -> str:
    return entry.id.partition(_RESTORED)[0]


def _undoing(stored: Snapshot, note: Entry, undone: str) -> list[Entry]:
    """The note that withdraws an entry, and copies of the page's entries that it had replaced."""
    own = [e for e in stored.entries if e.slot == note.slot and e.source == PAGE]
    ids = [entry.id for entry in own]
    if note.id in ids or undone not in ids:
        return []
    current = [e.id for e in stored.current if e.slot == note.slot and _first_id(e) == undone]
    if not current:
        raise InputError(
            f"The label of {_row_name(stored, note.key)} has been changed since, so it was not "
            "undone. Correct it among all the labels."
        )
    *earlier, entry = own[: ids.index(undone) + 1]
    back = {*entry.replaces} - {each for e in earlier for each in e.replaces}
    copies = [
        structs.replace(e, id=f"{_first_id(e)}{_RESTORED}{note.id}", when=timestamp())
        for e in earlier
        if e.id in back
    ]
    return [structs.replace(note, replaces=(*current,)), *copies]


def _entry(
    stored: Snapshot, key: int, answer: Submission, who: str, label: Label, is_class: bool
) -> Entry:
    is_note, slot = answer.label is None and not answer.failed, (key, answer.repeat, answer.target)
    firsts, replaces = list[Class | None](), answer.replaces
    if answer.second or replaces:
        own = [e for e in stored.entries if e.slot == slot]
        standing = (e for e in stored.standing if e.slot == slot)
        firsts = [e.cells[0] for e in standing if e.kind == "label"] * answer.second
        # A label goes on overruling what the one before it did, and a blank only takes it back.
        seen = {*replaces, *(each for e in own if e.id in replaces for each in e.replaces)}
        own = [e for e in own if e.id in seen or _first_id(e) in seen]
        replaces = tuple(e.id for e in own if e.source == PAGE or not is_note)
    entry = Entry(
        key=key,
        repeat=answer.repeat,
        target=answer.target,
        label=label,
        kind="note" if is_note else "opinion" if answer.second else "label",
        is_class=is_class,
        remark=answer.remark.strip(),
        who=who,
        source=PAGE,
        replaces=replaces,
        first=next(iter(firsts), None),
    )
    return structs.replace(entry, id=answer.id) if answer.id else entry


def check_target(worklist: Worklist, target: str) -> None:
    if target not in worklist.targets:
        raise InputError(
            f"{quoted(target)} is no target. The study has {listed(worklist.targets)}."
        )


def read_answers(
    worklist: Worklist,
    target: str,
    values: Sequence[Class],
    place: Callable[[int], str],
    as_classes: bool = False,
) -> tuple[list[Class | None], bool]:
    """The labels, with None for a failure, and whether they are classes.

    No value is blank, and ``place`` names the one at an index for messages.
    """
    record, known = worklist.state.record, worklist.classes(target)
    task = worklist.task(target) or ("classification" if as_classes else None)
    for at, value in enumerate(values):
        if len(str(value)) > MAX_LABEL_LENGTH or not str(value).strip():
            raise InputError(f"{place(at)}: a label takes from 1 to {MAX_LABEL_LENGTH} characters.")
    options = record.options(target)
    # Most answers can be read in only one way, and the full reader would be much of a save's time.
    if task == "regression" and record.dialect.decimal == ".":
        values = [float(value) if _PLAIN.fullmatch(str(value)) else value for value in values]
        if options == Options() and all(_PLAIN.fullmatch(str(value)) for value in values):
            return [*values], False
    elif known and all(value in known for value in values):
        return [known[known.index(value)] for value in values], True
    # A class that is named exactly stays that class, even if it is called "failed".
    is_typed = np.array([isinstance(v, str) and v not in known for v in values], dtype=bool)
    typed, exact = np.flatnonzero(is_typed), np.flatnonzero(~is_typed)
    cells = [*(values[at] for at in exact.tolist()), *known]
    rows = np.r_[exact, [0] * len(known)].astype(np.int64)
    columns: list[LabelColumn] = [GivenColumn(rows, cells, lambda at: place(rows[at]))]
    if len(typed):
        texts = [values[at] for at in typed.tolist()]
        column = typed_column(
            target, texts, typed, lambda at: place(typed[at]), record.dialect.decimal
        )
        columns.append(replace(column, stated=record.sheet_decimal, remedy=_REMEDY))
    with naming_rows(lambda some: place(some[0])):
        labels = read_cells(columns, task, target).labels
        if labels.target.task == "regression":
            options.check(labels.for_fit())
    order = np.empty(len(values), dtype=np.int64)
    order[exact], order[typed] = np.arange(len(exact)), len(cells) + np.arange(len(typed))
    return [labels.as_typed(at) for at in order.tolist()], labels.target.task == "classification"


def read_classes(worklist: Worklist, target: str, names: Sequence[Class]) -> list[Class]:
    """The classes that these names mean, each once."""
    check_target(worklist, target)
    if worklist.task(target) == "regression":
        raise InputError(f"The labels for {quoted(target)} are numbers, so it takes no classes.")
    classes, _ = read_answers(worklist, target, names, lambda _: "Classes", True)
    refuse_failures([name for name, read in zip(names, classes, strict=True) if read is None])
    return list(dict.fromkeys(name for name in classes if name is not None))


def refuse_failures(names: Sequence[Class]) -> None:
    if names:
        raise InputError(
            f"{quoted(names[0])} cannot name a class, since it marks a row that failed. "
            "Choose another name."
        )


def class_keys(classes: Sequence[Class]) -> dict[Class, str]:
    """The digit that gives each class. No class depends on those after it, so it keeps its key.

    >>> class_keys([3, "cat", 0, "dog"])
    {3: '3', 'cat': '1', 0: '0', 'dog': '2'}
    """
    free, keys = list("1234567890"), {}
    for name in classes[: len(free)]:
        keys[name] = free.pop(free.index(str(name)) if str(name) in free else 0)
    return keys


def changed_classes(
    worklist: Worklist, target: str, added: Sequence[Class], removed: Class | None
) -> list[Class]:
    """The study's list, and not a tab's, with new classes last or in a removed one's place."""
    check_target(worklist, target)
    before = worklist.classes(target)
    at = before.index(removed) if removed is not None and removed in before else len(before)
    after = read_classes(worklist, target, [*before[:at], *added, *before[at + 1 :]])
    keys = class_keys(after)
    if any(keys.get(name) != key for name, key in class_keys(before).items() if name != removed):
        raise InputError(
            f"Without {quoted(removed)}, other classes would get new keys. Rename it instead."
        )
    return after


def check_classes(names: Sequence[str]) -> None:
    """Refuse what ``read_classes`` would, before there is a study."""
    for name in (name for name in names if len(name) > MAX_LABEL_LENGTH):
        raise InputError(
            f"{quoted(name)} is too long. A class takes {MAX_LABEL_LENGTH} characters."
        )
    read = ClassNames.of(Counter(names), ())
    refuse_failures([name for name in names if name not in read.indices])


def check_find(uses: list[list[str]], classes: Sequence[Class]) -> None:
    """Refuse to search for a misspelt class, which would never find a row."""
    for name in (word for use in uses for word in use if word):
        if classes and all(find_class(name, (each,)) is None for each in classes):
            raise InputError(
                f"--find {quoted(name)} is none of the classes, which are {listed(classes)}. "
                "Correct it, or add it to them."
            )


def told(state: State, rows: Any, labels: Any) -> tuple[State, list[str]]:
    """The study with these labels, and the earlier ones that are now failed."""
    record, positions = state.record, as_positions(rows, "rows", len(state.pool), repeats=True)
    unknown = np.unique(positions[state.stored.keys_at(positions) == UNKNOWN])
    stored, tasks, entries, withdrawn = state.pool.stored_in(state.stored, unknown), {}, [], []
    earlier = {e.slot: e for e in stored.current if e.source == PYTHON}
    stamp = partial(Entry, source=PYTHON, who=user_name(), when=timestamp())
    for target, given in _by_target(labels, record.roles.targets).items():
        column = given_column(positions, given, "labels", "of the rows")
        repeats = _repeats(state, target, column.rows)
        task = record.tasks.get(target) or declared_task(given)
        parsed = parse_labels([replace(column, repeats=repeats)], task)
        said: dict[tuple[int, int], list[Class]] = {}
        for at, slot in enumerate(np.c_[stored.keys_at(parsed.rows), parsed.repeats].tolist()):
            said.setdefault(tuple(slot), []).extend({parsed.as_typed(at)} - {None})  # type: ignore[arg-type]
        for (key, repeat), values in said.items():
            before = earlier.get((key, repeat, target))
            if before and before.label is not None and not values:
                withdrawn.append(
                    f"{before.label!r} ({quoted(target)}, {row_names(stored.rows[key])})"
                )
            label = values if len(values) > 1 else next(iter(values), None)
            replaces = (before.id,) if before else ()
            entries.append(
                stamp(key=key, repeat=repeat, target=target, label=label, replaces=replaces)
            )
            # Stored plainly, these could later pass for numbers.
            if declared_task(given) or any(map(_passes_for_an_amount, values)):
                tasks[target] = "classification"
    stored = stored.with_entries(entries).with_settings(tasks=tasks | record.tasks)
    return state.holding(stored), withdrawn


def _repeats(state: State, target: str, rows: IntArray) -> IntArray:
    """Labels answer what is pending or, where nothing is, correct the latest."""
    due = {}
    for row in np.intersect1d(rows, state.stored.asked[state.stored.asks["repeat"] > 0]).tolist():
        # Labels that conflict are no obstacle, since this may be the call that corrects them.
        labels = state.gathered.everything[target]
        own = labels.take(np.flatnonzero(labels.rows == row))
        latest = sorted(set(own.repeats.tolist()))[-np.count_nonzero(rows == row) :]
        due[row] = own.repeats[own.status == LabelStatus.PENDING].tolist() or latest
    return in_turn(rows, due)


def _passes_for_an_amount(label: Any) -> bool:
    return isinstance(label, str) and any(map(str.isdigit, label)) and not as_limit(label)[0]


def _by_target(labels: Any, targets: list[str]) -> dict[str, Any]:
    if isinstance(labels, Mapping) or is_frame(labels):
        names = list(labels if isinstance(labels, Mapping) else labels.columns)
        columns = {name: labels[name] for name in names}
    elif len(targets) == 1:
        columns = {targets[0]: labels}
    elif np.ndim(labels) == 2 and np.shape(labels)[1] == len(targets):
        columns = dict(zip(targets, np.asarray(labels).T, strict=True))
    else:
        columns = {}
    if not columns or not columns.keys() <= {*targets}:
        raise InputError(
            f"The labels do not match the targets, {listed(targets)}. "
            "Give them by those names, or as one column for each in that order."
        )
    return columns
