"""Options that several commands share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from fewlabels._core.errors import InputError, quoted


def shown_default(value: object) -> str | None:
    """Only a word or a number is worth showing as an option's default."""
    return str(value) if type(value) in (str, int, float) else None


EVERY_OPTION = Parameter(negative=(), show_default=shown_default)

ModelName = Literal["auto", "linear", "gp", "trees", "network", "online"]

Task = Annotated[
    list[str] | None,
    Parameter(
        help="What the labels are: regression or classification. By default numbers mean the "
        "first, and words the second. For one of several targets, write TARGET=TASK."
    ),
]
Json = Annotated[bool, Parameter(help="Print the summary as JSON, for scripts.")]
Verbose = Annotated[bool, Parameter(help="Also print how well the rows stand for the pool.")]
Scheduler = Annotated[
    str | None,
    Parameter(
        help="The address of a Dask scheduler, such as tcp://HOST:8786, whose workers then read "
        "the table. They need it at the same path."
    ),
]
Level = Annotated[
    float | None,
    Parameter(help="How often an interval should hold the truth: 0.9 at first, or such as 0.95."),
]
Limits = Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)]
Overwrite = Annotated[bool, Parameter(help="Replace the output file if it exists.")]
Ignore = Annotated[tuple[str, ...], Parameter(help="A column to leave out. May be repeated.")]
Show = Annotated[
    tuple[str, ...],
    Parameter(
        help="An ignored column to put in the sheets, on the page and in exports all the same."
    ),
]
Text = Annotated[
    tuple[str, ...],
    Parameter(help="A column to read as categories, whatever it holds. May be repeated."),
]
SheetEncoding = Annotated[
    str | None,
    Parameter(
        help="The encoding of sheets that are not UTF-8, such as cp1251. The study remembers it."
    ),
]
Vectors = Annotated[
    str | None,
    Parameter(help="A .npy file beside the table, with a vector of features for each of its rows."),
]
LabelDecimal = Annotated[
    Literal[".", ","] | None,
    Parameter(
        help="The decimal mark, for labels such as 1,234. The study remembers it.",
        show_choices=False,
    ),
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ChoosingOptions:
    """How rows are chosen, in a study and in its replay.

    Parameters
    ----------
    method
        Balanced needs the fewest labels, and bss carries a guarantee. The rest are baselines.
    features
        The functions to choose rows for: linear, polynomial:DEGREE, kernel, or for a two-layer
        network taylor:ACTIVATION (swish, sigmoid, tanh, quadratic or relu).
    embed
        Embed free text with all-MiniLM-L6-v2 and pictures with dinov2-small, which are downloaded
        if need be.
    encoder
        Embed with the text or picture encoder in this folder instead.
    molecules
        A column of SMILES. May be repeated.
    spectrum
        A column of vectors, or adjacent columns as FIRST:LAST, to use by its first derivative.
    """

    method: Literal["balanced", "bss", "leverage", "uniform"] = "balanced"
    features: str = "linear"
    embed: bool = False
    encoder: Path | None = None
    molecules: tuple[str, ...] = ()
    spectrum: str | None = None


BALANCED = ChoosingOptions()


@Parameter(name="*", group="If the file is ambiguous")
@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How to read a file.

    Parameters
    ----------
    separator
        The character between cells, or the word tab or space.
    decimal
        The decimal mark, point or comma, for numbers such as 1,234.
    dates
        Day or month first, for dates such as 01/02/2024.
    encoding
        The text encoding, such as cp1250.
    header_row
        The number of the row with the column names.
    sheet
        The worksheet of an xlsx file.
    blank
        A code that stands for a missing value, such as -999, or COLUMN=VALUE for one column. May
        be repeated. A study remembers it.
    """

    separator: str | None = None
    decimal: Annotated[Literal[".", ","] | None, Parameter(show_choices=False)] = None
    dates: Literal["dmy", "mdy"] | None = None
    encoding: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    blank: tuple[str, ...] = ()


AS_FOUND = FileOptions()


@Parameter(name="*", group="What the labels are for")
@dataclass(frozen=True, kw_only=True)
class GoalOptions:
    """The study remembers them, and they may change between batches.

    Parameters
    ----------
    goal
        Predict every row, which is the default, estimate the pool's mean or total, or find the
        rows with the largest (max) or the smallest (min) labels.
    by
        A column whose groups each get a mean and a total. Give "" for none again.
    find
        With the goal max and a target of classes, the class to find the most rows of.
    optimize
        The target to go by, as TARGET:max or TARGET:min, which needs no goal. Repeat it to find
        the best trade-offs among several.
    require
        A bound on another target or on a column, such as "impurity<=2" or "passed=yes". May be
        repeated. Give "" for none again.
    size
        For a total or an audit, a column that errors grow with, such as the book value. Rows are
        drawn in proportion to it. Give "" for none again.
    compare
        Two columns that predict the target, or two targets, to find out which is better. Give
        "" "" for none again.
    replicates
        Let a row be asked for again, where that teaches more than a new row.
    """

    goal: Literal["predict", "mean", "max", "min"] | None = None
    by: str | None = None
    find: str | None = None
    optimize: list[str] | None = None
    require: list[str] | None = None
    size: str | None = None
    compare: tuple[str, str] | None = None
    replicates: Annotated[bool | None, Parameter(negative="--no-replicates")] = None


AS_BEFORE = GoalOptions()


def by_target(
    options: Sequence[Any] | None, targets: Sequence[str], read: Callable[[Any], Any] = str
) -> Any:
    """One value or a dict by target, from options that each start with VALUE or TARGET=VALUE."""
    named, shared = {}, None
    for option in options or []:
        first, *rest = [option] if isinstance(option, str) else option
        target, _, first = first.rpartition("=")
        value = read((first, *rest) if rest else first)
        if target:
            named[target] = value
        else:
            shared = value
    return dict.fromkeys(targets if shared is not None else [], shared) | named if named else shared


def number(flag: str, word: str) -> float | None:
    try:
        return None if word.lower() == "none" else float(word)
    except ValueError:
        raise InputError(
            f"{flag} {quoted(word)} cannot be used. Give a number, or none. For one of several "
            "targets, put TARGET= before it."
        ) from None


def numbers_by_target(targets: Sequence[str], **options: list[str] | None) -> dict[str, Any]:
    """Options that hold a number or the word none, as ``Study`` takes them."""
    found = {}
    for name, given in options.items():
        own = by_target(given, targets)
        read = partial(number, f"--{name.replace('_', '-')}")
        if isinstance(own, str) and read(own) is None:
            own = dict.fromkeys(targets, own)
        found[name] = (
            {t: read(v) for t, v in own.items()} if isinstance(own, dict) else own and read(own)
        )
    return found
