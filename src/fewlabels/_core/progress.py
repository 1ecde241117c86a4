"""Say what a long job is doing. The library only logs; the command line shows it."""

import logging

logger = logging.getLogger("fewlabels")


def progress(stage: str) -> None:
    logger.info(stage)
