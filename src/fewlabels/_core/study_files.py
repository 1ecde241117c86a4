"""The names of a study's own files, which every writer must know to keep away from them."""

import re
from pathlib import Path

STORE = "study.db"
MODEL = "model.npz"
PREDICTIONS = "predictions.csv"
FLAGS = "flags.csv"
REPORT = "report.html"
RUNS = "runs.csv"
BEST = "best.csv"
EMBEDDINGS = "embeddings.npz"
EARLY_EMBEDDINGS = ".embeddings.waiting.part"
RESULTS = (PREDICTIONS, REPORT, FLAGS, MODEL)
OLD_RESULTS = "before-update"
CACHE_FOLDER = ".cache"
# A study that has yet to be upgraded has this in place of its store.
OLD_RECORD = "study.json"
JOURNAL = "labels.jsonl"
OLD_PAGE = "page.json"
RECEIPT = "upgraded.txt"

_NAMES = (*RESULTS, RUNS, OLD_RESULTS, BEST, EMBEDDINGS)
_OLD_NAMES = (OLD_RECORD, JOURNAL, OLD_PAGE, RECEIPT)
_PATTERNS = re.compile(r"study\.db.*|batch-\d+\.\w+|pool(-\d+)?\.[\w.]+|\.(?!\.$).*")


def is_study(folder: Path) -> bool:
    return (folder / STORE).exists() or (folder / OLD_RECORD).exists()


def is_own_name(name: str) -> bool:
    """Whether a study has, or may come to have, a file or a folder of this name."""
    name = name.lower()
    return name in _NAMES or name in _OLD_NAMES or bool(_PATTERNS.fullmatch(name))


def study_of(path: Path) -> Path | None:
    """The folder of the study to which this file belongs, whether or not the file exists yet."""
    for own in path, path.parent:
        if is_own_name(own.name) and is_study(own.parent):
            return own.parent
    return None
