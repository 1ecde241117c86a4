"""The options of ``fewlabels label``, as the server and the process that fits take them."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fewlabels._study.study import Study
from fewlabels._tables.source import DecimalMark


@dataclass(frozen=True)
class Settings:
    folder: Path
    images: Path | None = None
    second_opinion: float = 0.0
    model: str | None = None
    decimal: DecimalMark | None = None
    wanted: dict[str, Any] = field(default_factory=dict)

    def open(self) -> Study:
        return Study.open(self.folder, decimal=self.decimal)
