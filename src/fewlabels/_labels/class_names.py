"""Name a target's classes, taking spellings that people mean alike for one class."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

from fewlabels._core.errors import listed, quoted
from fewlabels._labels.labels import Class, distinct_classes
from fewlabels._tables.numbers import MISSING_WORDS

# Beside such a class, "failed" is the other outcome and not a failed measurement.
_SUCCESS = re.compile(r"pass(ed)?|succe\w+|ok|okay|good|surviv\w+|working|intact|approved")
_CODE = re.compile(r"(?!(TRUE|FALSE|YES|NO|POS|NEG|PASS|FAIL|OK)$)[A-Z]{2,6}")
_WHOLE = re.compile(r"(0|[-+]?[1-9]\d{0,14})([.,]0{1,2})?")

# Among numbers these say "no value", but they also name classes: none or mild, - or +.
_ALSO_CLASSES = ("none", "missing", "-", "--", "\u2013", "\u2014")
PENDING_WORDS = (
    *("pending", "tbd", "tbc", "todo", "to do", "not yet", "queued", "waiting", "in progress"),
    *("not measured", "not tested", "untested", "unlabelled", "unlabeled"),
)
_NO_LABEL = set(MISSING_WORDS) - set(_ALSO_CLASSES)

# Shorter names, such as the genotypes AA and Aa, may differ by case alone.
_LEAST_FOLDED = 3
_SHORT_WORDS = ("y", "n", "no", "ok", "ja", "si", "on", "off", "non")


@dataclass(frozen=True, eq=False)
class ClassNames:
    """A target's classes, and the index among them of every typed spelling that is one."""

    classes: tuple[Class, ...]
    indices: dict[Class, int]
    notes: list[str]

    @classmethod
    def of(cls, cells: Counter[Class], exact: tuple[Class, ...]) -> ClassNames:
        """Name each class as Python gave it, or else by its commonest spelling in ``cells``."""
        keys = {class_key(label) for label in [*cells, *exact]} - _NO_LABEL
        others = keys - {"failed"}
        if len(others) != 1 and not any(_SUCCESS.fullmatch(key) for key in others):
            keys = others
        names = {class_key(label): label for label in exact}
        # Among codes such as EU and APAC, NA is one more.
        codes = {
            class_key(label) for label in [*cells, *exact] if _CODE.fullmatch(str(label))
        } & keys
        keys |= {"na"} if "NA" in cells and 2 * len(codes) > len(keys) else set()
        spellings: dict[str, list[Class]] = {}
        for cell in sorted(cells, key=lambda cell: (-cells[cell], str(cell))):
            if class_key(cell) in keys or class_key(cell) in names:
                names.setdefault(class_key(cell), class_name(cell))
                spellings.setdefault(class_key(cell), []).append(cell)
        # Python's own labels are exact, so those that differ stay apart.
        classes = distinct_classes([*names.values(), *exact])
        indices = {cell: classes.index(names[key]) for key in spellings for cell in spellings[key]}

        notes = [
            f"{listed(alike)} are read as one class, {quoted(names[key])}."
            for key, alike in spellings.items()
            if len(alike) > 1 and not _WHOLE.fullmatch(key)
        ]
        if "failed" in spellings:
            notes.append("'failed' is read as a class. For a failed measurement, type n/a.")
        elif any(class_key(cell) == "failed" for cell in cells):
            notes.append("'failed' is read as a failed measurement. For a class, type fail.")
        if "NA" in cells:
            notes.append(
                "'NA' is read as a class. For a failed measurement, type n/a."
                if "NA" in indices
                else "'NA' is read as no label. For a class, write its name in full."
            )
        if doubtful := [names[key] for key in spellings if key in (*_ALSO_CLASSES, *PENDING_WORDS)]:
            notes.append(f"{quoted(doubtful[0])} is read as a class. For no label, clear the cell.")
        return cls(classes, indices, notes)


def class_name(cell: Class) -> Class:
    """Whole numbers are numbers. A sheet's own apostrophe before a formula's sign goes.

    >>> class_name("+1"), class_name("2,0"), class_name("007"), class_name("'=a")
    (1, 2, '007', '=a')
    """
    if not isinstance(cell, str):
        return cell
    if whole := _WHOLE.fullmatch(cell):
        return int(whole[1])
    return unicodedata.normalize("NFC", re.sub(r"^'(?=[=@+-])", "", cell))


def find_class(name: Class, classes: tuple[Class, ...]) -> int | None:
    """The index of the class that a name means, however it was typed.

    >>> find_class("SPAM", ("ham", "spam")), find_class("1", (0, 1)), find_class("x", (0, 1))
    (1, 1, None)
    """
    if not isinstance(name, Hashable):
        return None
    found = [index for index, each in enumerate(classes) if each == name]
    found = found or [
        index for index, each in enumerate(classes) if class_key(each) == class_key(name)
    ]
    return found[0] if len(found) == 1 else None


def is_success(label: Class) -> bool:
    """Whether a class means that something was right, or passed.

    >>> is_success("Passed"), is_success(True), is_success("yes"), is_success("wrong")
    (True, True, True, False)
    """
    key = class_key(label)
    return bool(_SUCCESS.fullmatch(key)) or key in ("1", "true", "y", "yes", "right", "correct")


def class_key(label: Class) -> str:
    """The same for all the spellings of a class."""
    text = " ".join(str(class_name(label if isinstance(label, bool) else str(label))).split())
    folded = unicodedata.normalize("NFKC", text).casefold()
    folded = folded if folded in _NO_LABEL else folded.removesuffix(".")
    is_word = sum(map(str.isalpha, text)) >= _LEAST_FOLDED and len(set(folded)) > 2
    return folded if is_word or folded in (*_SHORT_WORDS, *_NO_LABEL) else text
