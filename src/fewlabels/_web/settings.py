"""The options of ``fewlabels label``, as the server and the process that fits take them."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from fewlabels._report.answer import Wishes
from fewlabels._study.study import Study
from fewlabels._tables.source import DecimalMark


@dataclass(frozen=True)
class Settings:
    folder: Path
    images: Path | None = None
    second_opinion: float = 0.0
    model: str = "auto"
    decimal: DecimalMark | None = None
    wishes: Wishes = field(default_factory=Wishes)

    def open(self) -> Study:
        return Study._as_typed(self.folder, self.decimal, None)
