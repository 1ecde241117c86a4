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


def _one_line(text: str) -> str:
    return " ".join(text.split())
