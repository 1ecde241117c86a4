"""The classes that the page offers, and the keys that give them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._labels.class_names import ClassNames, find_class
from fewlabels._labels.targets import Class
from fewlabels._study.labelling.answers import (
    MAX_LABEL_LENGTH,
    check_target,
    read_classes,
    refuse_failures,
)
from fewlabels._study.labelling.worklist import Worklist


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
