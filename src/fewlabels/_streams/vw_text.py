"""Read a file in Vowpal Wabbit's text format, a block at a time."""

from __future__ import annotations

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from fewlabels._core.arrays import LARGEST_VALUE, FloatArray, IntArray
from fewlabels._core.errors import InputError, condensed, listed, quoted
from fewlabels._importance_updates.inputs import Buffers, Rows, check_numbers
from fewlabels._labels.labels import Labels
from fewlabels._labels.parser import is_failure
from fewlabels._labels.streamed import batch_labels, typed_classes
from fewlabels._streams import vw_parser as at
from fewlabels._streams.hashing import Positions
from fewlabels._streams.minibatch import HashedLearner, Minibatch
from fewlabels._tables.formats.bytestream import Block, ByteStream, line_blocks

# Small enough for a block and its rows to stay in the processor's cache.
BLOCK_BYTES = 1 << 20

_NUMBER = f"a number such as 1.5, with a decimal point and up to {LARGEST_VALUE:g} in size"
_FAULTS = {
    at.NO_BAR: "there is no | before the features. A line looks like '1 | height:1.5 red'. "
    "If the file is a table, name its column of labels with --target.",
    at.LONG_HEADER: "{} is one item too many before the |. Give a label, an importance, an "
    "offset and a 'tag, at most. If the file is a table, give --target.",
    at.BAD_IMPORTANCE: f"{{}} cannot be an importance. Give a number from 0 to {LARGEST_VALUE:g}. "
    "If it is a tag, start it with an apostrophe.",
    at.BAD_OFFSET: f"{{}} cannot be an offset. Give {_NUMBER}. If it is a tag, start it with an "
    "apostrophe.",
    at.BAD_SCALE: f"the namespace {{}} has no usable scale. Give {_NUMBER}.",
    at.BAD_VALUE: f"the feature {{}} has no usable value. Give {_NUMBER}, or leave it out.",
}
_WARNINGS = {
    at.LABEL_AT_BAR: "a number touches the |, which makes it a tag, so the row has no label. If it "
    "is the label, put a space after it.",
    at.NUMBER_AT_BAR: "a number touches the |, which makes it a tag. If it is an importance or an "
    "offset, put a space after it.",
    at.EMPTY_NAMESPACE: "a word touches the |, which makes it a namespace, and it has no feature. "
    "If it is a feature, put a space before it.",
    at.TEXT_BEFORE_TAB: "what comes before the tab is ignored, as in Vowpal Wabbit. If it is the "
    "label, use a space.",
}
# A name, an equals sign, and a decimal or a list of numbers.
_EQUATION = re.compile(
    rb"[ \t]([^\s:|=]+)=(\[[-+.0-9][^\s:]*|[-+]?[0-9]*\.[0-9]+(?:e[-+]?[0-9]+)?)(?=\s)"
)
_N = r"[-+]?[0-9.]+(?:e[-+]?[0-9]+)?"
_OTHER_LABELS = {
    "contextual bandit": re.compile(rf"(?:\d+ +)*(?:ca +)?{_N}:{_N}:{_N}(?:[ ,]|$)"),
    "cost-sensitive": re.compile(rf"(?:\d+ +)*\d+:{_N}(?: |$)"),
    "multi-label": re.compile(r"\d+(?:,\d+){2,}(?: |$)"),
    "multi-line bandit": re.compile(r"(?:ccb|slates) +(?:shared|action|slot)\b"),
}


@dataclass(frozen=True, eq=False)
class ParsedBlock:
    """A block's rows. ``marks`` and ``numbers`` are laid out in ``vw_parser``."""

    name: str
    block: Block
    rows: Rows
    marks: IntArray
    numbers: FloatArray

    def line(self, row: int) -> int:
        return int(self.block.first_line + self.marks[at.LINE, row])

    def place(self, row: int) -> str:
        return f"{self.name}, line {self.line(row)}"

    def texts(self, start: int, end: int, rows: IntArray | slice = slice(None)) -> list[str]:
        """What lies between two of the marks, in each row."""
        spans = zip(self.marks[start, rows].tolist(), self.marks[end, rows].tolist(), strict=True)
        return [self.block.data[first:last].decode() for first, last in spans]

    def tags(self, rows: IntArray | slice = slice(None)) -> list[str]:
        return self.texts(at.TAG_START, at.TAG_END, rows)

    def query_lines(self, rows: IntArray, importances: FloatArray) -> bytes:
        """The lines with a question mark for the label. A row with no tag gets its line number."""
        tags, features = self.tags(rows), self.texts(at.FIRST_BAR, at.LINE_END, rows)
        lines = []
        for row, importance, tag, rest in zip(rows, importances, tags, features, strict=True):
            offset = f" {float(self.rows.offsets[row])!r}" if self.rows.offsets[row] else ""
            lines.append(f"? {importance:.8g}{offset} '{tag or f'line{self.line(row)}'}{rest}\n")
        return "".join(lines).encode()

    def batch(self, learner: HashedLearner) -> Minibatch:
        settings = learner.settings
        labels = self._classes(learner) if settings.has_classes else self._numbers(settings.loss)
        return Minibatch(self.rows, labels, self.numbers[at.IMPORTANCE], self.tags, self)

    def _numbers(self, loss: str) -> Labels:
        values = self.numbers[at.LABEL]
        has_label = self.marks[at.LABEL_END] > self.marks[at.LABEL_START]
        unread = has_label & ~(np.abs(values) <= LARGEST_VALUE)
        rows = np.flatnonzero(unread)
        texts = self.texts(at.LABEL_START, at.LABEL_END, rows)
        if "shared" in texts:
            raise InputError(
                f"{self.place(rows[texts.index('shared')])}: 'shared' begins a multi-line bandit "
                "or cost-sensitive example, which is not supported. Give each row its own label."
            )
        for row, text in zip(rows.tolist(), texts, strict=True):
            if not is_failure(text):
                _refuse_other_labels(text, self.place(row))
                raise InputError(
                    f"{self.place(row)}: {quoted(text)} cannot be a label for the {loss} loss. "
                    f"Give {_NUMBER} or, for classes, learn with --loss logistic."
                )
        check_numbers(np.where(has_label & ~unread, values, 0.0), loss, self.place)
        return batch_labels(values, failed=unread)

    def _classes(self, learner: HashedLearner) -> Labels:
        # Decoding every label would take a third of the time, so a number is decoded once.
        keys = np.where(np.isfinite(self.numbers[at.LABEL]), self.numbers[at.LABEL], np.inf)
        _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
        rows = np.where(np.isfinite(keys), firsts[kinds], np.arange(len(keys)))
        shown, positions = np.unique(rows, return_inverse=True)
        texts = self.texts(at.LABEL_START, at.LABEL_END, shown)
        for text in dict.fromkeys(texts):
            _refuse_other_labels(text, self.place(shown[texts.index(text)]))
        return typed_classes(texts, positions, self.place, learner.check_classes, learner.spellings)


def _refuse_other_labels(header: str, place: str) -> None:
    for form, pattern in _OTHER_LABELS.items():
        if pattern.match(header):
            raise InputError(
                f"{place}: {quoted(header)} is a {form} label, which is not supported. Give each "
                "row one amount or one class, and after a space any importance."
            )


def parsed_blocks(
    stream: ByteStream, learner: HashedLearner, encoding: str | None, notes: list[str]
) -> Iterator[ParsedBlock]:
    """A block's rows are overwritten by the next one's."""
    if stream.head.startswith((b"PAR1\x15", b"PK\x03\x04")):
        raise InputError(f"{stream.name} is a table. Name its column of labels with --target.")
    seen, unsaid = np.zeros(learner.n_features, np.uint32), dict(_WARNINGS)
    crosses, crossed = learner.crosses, Buffers()
    matrix, absent = crosses.matrix(), set("".join(crosses.pairs))
    blocks = line_blocks(stream, encoding, notes, BLOCK_BYTES)
    for parsed in _parsed_ahead(blocks, stream.name, seen, bool(crosses)):
        if parsed.block.first_line == 1:
            notes += _equation_notes(stream.name, parsed.block.data[: BLOCK_BYTES // 16])
        for kind in [kind for kind in unsaid if parsed.numbers[kind].any()]:
            notes.append(f"{parsed.place(int(parsed.numbers[kind].argmax()))}: {unsaid.pop(kind)}")
        if not crosses:
            yield parsed
            continue
        absent = absent and crosses.absent(absent, parsed.rows)
        for span, rows in crosses.crossed(parsed.rows, matrix, seen, crossed, parsed.place):
            marks, numbers = parsed.marks[:, span], parsed.numbers[:, span]
            yield replace(parsed, rows=rows, marks=marks, numbers=numbers)
    if absent:
        notes.append(
            f"{stream.name} has no namespace that begins with {listed(sorted(absent))}, so -q "
            "multiplied nothing by it. Check the letters."
        )


def _equation_notes(name: str, data: bytes) -> list[str]:
    """A word such as size=1.23 is a category, which teaches nothing if it hardly repeats."""
    by_name: dict[bytes, list[re.Match[bytes]]] = {}
    for match in _EQUATION.finditer(data) if b"=" in data else ():
        by_name.setdefault(match[1], []).append(match)
    notes = []
    for own in (own for own in by_name.values() if 2 * len({m[2] for m in own}) > len(own)):
        line, (feature, value) = data.count(b"\n", 0, own[0].start()) + 1, own[0].groups()
        word, entries = feature.decode(), value.decode().strip("[],").split(",")
        form = " ".join(
            f"{word}{at if value[:1] == b'[' else ''}:{x}" for at, x in enumerate(entries[:2])
        )
        notes.append(
            f"{name}, line {line}: {quoted(own[0][0].decode().strip())} is read as one word, so "
            f"its value teaches nothing. Give each number a name and a colon, as in {quoted(form)}."
        )
    return condensed(notes)


def _parsed_ahead(
    blocks: Iterator[Block], name: str, seen: Positions, is_for_crossing: bool
) -> Iterator[ParsedBlock]:
    """A second thread parses the next block. For crossing, it leaves ``seen`` to the caller."""
    # Once glibc has freed so large a piece, it stops handing each block's pages back to the system.
    np.empty(24 * BLOCK_BYTES, np.uint8)
    with ThreadPoolExecutor(1) as parser:
        jobs = (
            parser.submit(parse, block, name, seen, is_for_crossing, buffers)
            for block, buffers in zip(blocks, cycle([Buffers(), Buffers()]))
        )
        job = next(jobs, None)
        while job:
            try:
                following = next(jobs, None)
            except InputError:
                # A fault on an earlier line is told first.
                yield job.result()
                raise
            yield job.result()
            job = following


def parse(
    block: Block,
    name: str,
    seen: Positions,
    is_for_crossing: bool = False,
    buffers: Buffers | None = None,
) -> ParsedBlock:
    """Hash a block's features into as many places as ``seen`` has, a power of two."""
    data = block.data
    if not data.endswith(b"\n"):
        raise ValueError("a block must end in a line feed")
    if b"\xa0" in data:
        # Text pasted from a document has no-break spaces where it shows spaces.
        data = data.replace("\N{NO-BREAK SPACE}".encode(), b" ")
        block = Block(data, block.first_line, block.n_lines)
    starts = np.empty(block.n_lines + 1, np.int64)
    features, values = (buffers or Buffers()).take(len(data) // 2)
    marks = np.empty((at.N_MARKS, block.n_lines), np.int64)
    numbers = np.empty((at.N_NUMBERS, block.n_lines))
    count, fault, line, position = at.parse_lines(
        np.frombuffer(data, np.uint8),
        is_for_crossing,
        seen,
        starts,
        features,
        values,
        marks,
        numbers,
    )
    if fault:
        place = f"{name}, line {block.first_line + line}"
        if fault != at.NO_BAR:
            header = data[data.rfind(b"\n", 0, position) + 1 : data.find(b"\n", position)]
            _refuse_other_labels(header.partition(b"|")[0].strip().decode(errors="ignore"), place)
        token = re.split(rb"[\x00- |]", data[position : position + 400])[0]
        problem = _FAULTS[fault].format(quoted(token.decode(errors="ignore")))
        raise InputError(f"{place}: {problem}")
    end = starts[count]
    rows = Rows.sparse(
        starts[: count + 1], features[:end], values[:end], numbers[at.OFFSET, :count]
    )
    return ParsedBlock(name, block, rows, marks[:, :count], numbers[:, :count])
