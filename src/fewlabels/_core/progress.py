"""Say what a long job is doing. The library only logs; a progress bar shows it."""

import logging

logger = logging.getLogger("fewlabels")


def progress(stage: str) -> None:
    logger.info(stage)


def advance(done: int, total: int) -> None:
    """Say how far the current pass has come."""
    if total > 1:
        logger.debug("%d of %d", done, total, extra={"share": done / total})
