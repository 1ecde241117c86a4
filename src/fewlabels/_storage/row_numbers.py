"""Find or renumber every position that a record holds, by the type ``Row`` of its fields."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct, inspect, structs

# A 0-based position in the pool as it is today. Removed rows are numbered on from its end.
Row = Annotated[int, Meta(ge=0, extra={"is_row": True})]

Stored = TypeVar("Stored", bound=Struct)

_described = cache(inspect.type_info)


def renumbered(record: Stored, move: Callable[[int], int]) -> Stored:
    """Lists keep their order and length, so those that run side by side still do.

    >>> class Votes(Struct):
    ...     counts: dict[Row, int]
    >>> renumbered(Votes({0: 7}), lambda row: row + 3)
    Votes(counts={3: 7})
    """
    moved: Stored = _moved(record, _described(type(record)), move)
    return moved


def rows_in(record: Struct) -> set[int]:
    found: set[int] = set()

    def note(row: int) -> int:
        found.add(row)
        return row

    renumbered(record, note)
    return found


def _moved(value: Any, kind: inspect.Type, move: Callable[[int], int]) -> Any:
    match kind, value:
        case inspect.Metadata(extra={"is_row": True}), int():
            return move(value)
        case inspect.Metadata(), _:
            return _moved(value, kind.type, move)
        case inspect.UnionType(), _:
            for option in kind.types:
                value = _moved(value, option, move)
        case inspect.StructType(), Struct() if isinstance(value, kind.cls):
            own = {f.name: _moved(getattr(value, f.name), f.type, move) for f in kind.fields}
            return structs.replace(value, **own)
        case inspect.DictType(), dict():
            keys = [_moved(key, kind.key_type, move) for key in value]
            items = [_moved(item, kind.value_type, move) for item in value.values()]
            return dict(zip(keys, items, strict=True))
        case inspect.TupleType(), tuple():
            return tuple(_moved(*each, move) for each in zip(value, kind.item_types, strict=True))
        case inspect.CollectionType(), list() | tuple() | set() | frozenset():
            return type(value)(_moved(item, kind.item_type, move) for item in value)
    return value
