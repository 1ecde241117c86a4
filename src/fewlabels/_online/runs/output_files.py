"""Files that are written a batch at a time, and appear only when they are complete."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from zlib import compressobj

from fewlabels._core.arrays import FloatArray
from fewlabels._core.atomic import replacing
from fewlabels._online.streams.hashed_learner import HashedLearner

_GZIP = 31


@contextmanager
def growing_file(path: Path) -> Iterator[Callable[[bytes], object]]:
    """Give a function that appends. On any failure, what was at ``path`` stays."""
    packer = compressobj(wbits=_GZIP) if path.suffix.lower() == ".gz" else None
    with replacing(path) as file:
        yield lambda data: file.write(packer.compress(data) if packer else data)
        file.write(packer.flush() if packer else b"")


def prediction_lines(
    learner: HashedLearner, scores: FloatArray, tags: Sequence[str], raw: bool
) -> bytes:
    """A line for each row: its prediction, or its ``raw`` scores, and then any tag."""
    if raw:
        shown = [",".join(map(repr, row)) for row in scores.tolist()]
    elif learner.settings.has_classes:
        names = [_one_line(name) for name in learner.class_names()] or ["?"]
        shown = [names[position] for position in learner.predicted_positions(scores).tolist()]
    else:
        shown = list(map(repr, learner.predictions(scores).tolist()))
    pairs = zip(shown, tags, strict=True)
    return "".join(f"{a} {_one_line(tag)}\n" if tag else f"{a}\n" for a, tag in pairs).encode()


def readable_model(learner: HashedLearner) -> Iterator[bytes]:
    """The settings, and then a line ``hash:weight`` for each weight that is not zero."""
    names = {}
    if learner.columns:
        from fewlabels._online.streams.feature_hashing import column_places

        kinds = learner.columns.types.kinds
        places = column_places(kinds, learner.n_features)
        names = {own: f" {_one_line(name)}" for name, _, own in places if kinds[name] != "text"}
    bits, options = learner.n_features.bit_length() - 1, learner.crosses or ""
    yield f"bits:{bits}\noptions: --loss {learner.settings.loss} {options}".rstrip().encode()
    outputs, classes = learner.weights(), learner.class_names()
    for output, weights in enumerate(outputs):
        lines = [""]
        if classes:
            # One output's score is for the class that has the label 1.
            own = output if len(outputs) > 1 else len(classes) - 1
            sign = "" if len(outputs) > 1 or learner.codes(learner.classes)[own] > 0 else "not "
            lines.append(f"class: {sign}{_one_line(classes[own])}")
        used = weights[:-1].nonzero()[0]
        pairs = zip(used.tolist(), weights[used].tolist(), strict=True)
        lines.append(f"constant:{float(weights[-1])!r}")
        lines += (f"{place}:{weight!r}{names.get(place, '')}" for place, weight in pairs)
        yield "\n".join(lines).encode()
    yield b"\n"


def _one_line(text: str) -> str:
    return " ".join(text.split())
