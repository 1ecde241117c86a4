"""Read a file of either format as batches, for a new model or a saved one."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from fewlabels._core.errors import InputError
from fewlabels._importance_updates.inputs import LearnerSettings
from fewlabels._streams.crosses import Crosses
from fewlabels._streams.minibatch import HashedLearner, Minibatch, StreamRoles
from fewlabels._streams.vw_text import parsed_blocks
from fewlabels._tables.formats.bytestream import STANDARD_INPUT, ByteStream, opened
from fewlabels._tables.source import Reading, Source, folded

DEFAULT_BITS = 18
MOST_BITS = 24

# Fewer would spend their time on each column's setting up, and more take memory for no gain.
_CHUNK_LINES = 12_000

_LABEL_AND_BAR = re.compile(rb"[-+]?[0-9.]+ [^,;\t\n|]*\|[^|\n]* [^|\n]*:")


@dataclass(eq=False)
class FileStream:
    """A file and the model that it is read for.

    Attributes
    ----------
    choices
        The settings that the user gave. The others are the saved model's, or the defaults.
    saved
        The model to go on from. Once reading has begun, the one that is learning.
    """

    path: Path
    reading: Reading = field(default_factory=Reading)
    roles: StreamRoles = field(default_factory=StreamRoles)
    choices: dict[str, Any] = field(default_factory=dict)
    bits: int | None = None
    saved: HashedLearner | None = None
    crosses: Crosses = field(default_factory=Crosses)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.bits is not None and not 1 <= self.bits <= MOST_BITS:
            raise InputError(f"--bits cannot be {self.bits}. Give from 1 to {MOST_BITS}.")
        settings = replace(self.saved.settings if self.saved else LearnerSettings(), **self.choices)
        if self.saved:
            self._check_saved(self.saved, settings)
            self.saved.adjust(settings)
        if not self.is_table and self.roles != StreamRoles():
            raise InputError(
                "Columns can be named only in a table. Give --target too or, for Vowpal Wabbit "
                "text, leave out --importance, --id, --ignore and --text."
            )
        if self.is_table and self.crosses:
            raise InputError(
                "-q and --ngram need the namespaces of Vowpal Wabbit text, which a table lacks. "
                "Leave them out, and add any products as columns."
            )

    @property
    def name(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else self.path.name

    @property
    def is_table(self) -> bool:
        return bool(self.saved.columns if self.saved else self.roles.target)

    @contextmanager
    def batches(self) -> Iterator[tuple[HashedLearner, Iterator[Minibatch]]]:
        """Open the file, and give the model that it is read for and its batches."""
        with opened(self.path) as stream:
            if self.is_table:
                yield self._table(stream)
                return
            learner = self.saved = self.saved or self._new_learner(self.choices)
            blocks = parsed_blocks(stream, learner, self.reading.encoding, self.notes)
            yield learner, (parsed.batch(learner) for parsed in blocks)

    def _table(self, stream: ByteStream) -> tuple[HashedLearner, Iterator[Minibatch]]:
        # Polars is imported here, so that text files do not wait for it.
        from fewlabels._streams.tables import (
            chunk_means_classes,
            continued_columns,
            new_columns,
            table_batch,
        )
        from fewlabels._tables.reader import BLOCK_BYTES, read_chunks

        saved = self.saved.columns if self.saved else None
        landmark = folded(self.roles.target or (saved.target if saved else ""))
        if _LABEL_AND_BAR.match(stream.head):
            raise InputError(
                f"{stream.name} is Vowpal Wabbit text, not a table. Leave out --target, and any "
                "model that has learned from a table."
            )
        size = _CHUNK_LINES * len(stream.head) // (stream.head.count(b"\n") + 1)
        chunks = read_chunks(
            stream,
            self.reading,
            landmark,
            block_bytes=min(max(size, BLOCK_BYTES // 4), BLOCK_BYTES),
        )
        first = next(chunks)
        if self.saved and saved:
            learner, columns = self.saved, continued_columns(first, self.roles, saved)
        else:
            columns, choices = new_columns(first, self.roles), self.choices
            is_text = columns.target in map(first.find, self.roles.text)
            if "loss" not in choices and (is_text or chunk_means_classes(first, columns.target)):
                choices = choices | {"loss": "logistic"}
            learner = self.saved = self._new_learner(choices)
        learner.columns = columns

        def batches(sources: Iterator[Source]) -> Iterator[Minibatch]:
            for source in sources:
                yield table_batch(source, columns, learner)
            self.notes += source.notes

        return learner, batches(chain([first], chunks))

    def _new_learner(self, choices: dict[str, Any]) -> HashedLearner:
        learner = HashedLearner(LearnerSettings(**choices), 1 << (self.bits or DEFAULT_BITS))
        learner.crosses = self.crosses
        return learner

    def _check_saved(self, saved: HashedLearner, settings: LearnerSettings) -> None:
        remedy = "Leave out the option, or start a new model."
        settings.check_continues(saved.settings, remedy)
        if self.bits and 1 << self.bits != saved.n_features:
            bits = saved.n_features.bit_length() - 1
            raise InputError(f"The model has learned with --bits {bits}. {remedy}")
        given, own = self.crosses, saved.crosses
        has_other_pairs = given.pairs and (given.matrix() != own.matrix()).any()
        if has_other_pairs or given.ngram not in (1, own.ngram):
            raise InputError(f"The model has learned with {own}. {remedy}")
        if self.roles.target and not saved.columns:
            raise InputError(
                "The model has learned from Vowpal Wabbit text, whose features are not a table's. "
                f"It takes no --target. {remedy}"
            )
