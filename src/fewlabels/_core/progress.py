"""Say what a long job is doing. The library only logs; a progress bar shows it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger("fewlabels")


def progress(stage: str) -> None:
    logger.info(stage)


@contextmanager
def as_one_stage(stage: str) -> Iterator[None]:
    """Keep quiet about the stages within, where a loop would tell of them again and again."""

    def nothing(_record: logging.LogRecord) -> bool:
        return False

    if stage:
        progress(stage)
    logger.addFilter(nothing)
    try:
        yield
    finally:
        logger.removeFilter(nothing)


def advance(done: int, total: int) -> None:
    """Say how far the current pass has come."""
    if total > 1:
        logger.debug("%d of %d", done, total, extra={"share": done / total})
