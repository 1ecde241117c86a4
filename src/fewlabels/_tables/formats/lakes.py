"""Recognise table formats that keep Parquet files, of which only a log knows the current ones."""

from pathlib import Path

from fewlabels._core.errors import InputError

# What marks each one's folder, and what exports it.
_LAKES = {
    "a Delta Lake": ("_delta_log", "polars.scan_delta(FOLDER).sink_parquet(FILE)"),
    "an Apache Iceberg": ("metadata/*.metadata.json", "polars.scan_iceberg"),
    "an Apache Hudi": (".hoodie", "Spark"),
}


def check_plain(folder: Path, paths: list[Path]) -> None:
    """Refuse a folder that is a part of such a table, or has one among its ``paths``."""
    places = [folder := folder.resolve()]
    while "=" in places[-1].name or places[-1].name == "data":
        places.append(places[-1].parent)
    for kind, (marker, tool) in _LAKES.items():
        is_above = any(any(place.glob(marker)) for place in places[1:])
        if is_above or any(path.match(marker) for path in paths):
            raise InputError(
                f"{folder.name} holds {kind} table, whose Parquet files include rows that were "
                f"deleted or replaced. Export its current rows to Parquet with {tool}, and give "
                "that file."
            )
