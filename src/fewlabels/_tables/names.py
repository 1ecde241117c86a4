"""Tell apart columns that have the same name."""

from collections import defaultdict
from collections.abc import Sequence

from fewlabels._core.errors import listed, quoted
from fewlabels._tables.source import folded


def told_apart(titles: Sequence[str], table: str, notes: list[str]) -> list[str]:
    """Number the titles that repeat, and note it. Empty ones stay empty.

    >>> told_apart(["a", "b", "a"], "The table", [])
    ['a (1)', 'b', 'a (2)']
    """
    places = defaultdict(list)
    for place, title in enumerate(titles):
        places[title].append(place)
    names, taken = list(titles), set(titles)
    repeated = {title: own for title, own in places.items() if title and len(own) > 1}
    for own in repeated.values():
        for number, place in enumerate(own, 1):
            while names[place] in taken:
                names[place] += f" ({number})"
            taken.add(names[place])
    if repeated:
        first, *others = repeated
        notes.append(
            f"{table}: columns {listed(place + 1 for place in repeated[first])} are each called "
            f"{quoted(first)}, so they are numbered: {listed(names[at] for at in repeated[first])}."
            + (f" So are those called {listed(others)}." if others else "")
        )
    return names


def other_names(titles: Sequence[str], names: Sequence[str]) -> dict[str, list[str]]:
    """By folded title, the columns that had it before they were given ``names``."""
    found = defaultdict(list)
    for title, name in zip(titles, names, strict=True):
        if title and name and title != name:
            found[folded(title)].append(name)
    return dict(found)
