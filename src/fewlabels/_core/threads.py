"""Run jobs on this machine's cores, within the limit that the user has set for BLAS."""

from __future__ import annotations

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import lru_cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


class _Cores:
    """Takes BLAS's threads while anyone holds it. Its limit is the whole process's."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._limit = ExitStack()
        self._holders = 0
        self._count = 1

    @contextmanager
    def __call__(self) -> Iterator[int]:
        with self._lock:
            if not self._holders:
                blas = _blas(len(sys.modules))
                self._count = min((each["num_threads"] for each in blas.info()), default=_allowed())
                self._limit.enter_context(blas.limit(limits=1))
            self._holders += 1
        try:
            yield self._count
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._limit.close()


# Gives the number of threads to use. Small products gain nothing from BLAS's own.
cores = _Cores()


def threaded(
    work: Callable[[Item], Result], items: Sequence[Item], most: int | None = None
) -> Generator[Result, None, None]:
    """Yield each item's result in order, working on at most ``most`` at once."""
    if len(items) < 2 or _stop.get():
        yield from map(work, items)
        return
    with cores() as count:
        count = min(count, most or count)
        yield from _side_by_side(work, items, count) if count > 1 else map(work, items)


def stop_if_asked() -> None:
    """End a long job whose caller has failed or been interrupted."""
    if (stop := _stop.get()) and stop.is_set():
        raise CancelledError


def _side_by_side(
    work: Callable[[Item], Result], items: Sequence[Item], count: int
) -> Iterator[Result]:
    stop = threading.Event()
    pending: deque[Future[Result]] = deque()
    workers = ThreadPoolExecutor(count, "fewlabels")
    try:
        for item in items:
            context = copy_context()
            context.run(_stop.set, stop)
            pending.append(workers.submit(context.run, work, item))
            # Results wait in memory, so the threads may run only a little ahead.
            if len(pending) > 2 * count:
                yield awaited(pending.popleft())
        while pending:
            yield awaited(pending.popleft())
    finally:
        stop.set()
        workers.shutdown(cancel_futures=True)


def awaited(future: Future[Result]) -> Result:
    # Once polars has set its signal handler, Ctrl-C cannot break a wait that has no timeout.
    while not future.done():
        wait([future], timeout=0.1)
    return future.result()


@lru_cache(maxsize=1)
def _blas(_n_modules: int) -> Any:
    """Finding the libraries takes milliseconds, and only an import can add one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _allowed() -> int:
    """The number of threads that the environment allows, for a BLAS that does not tell."""
    stated = (os.environ.get(name, "") for name in ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"))
    return min(
        (max(int(text), 1) for text in stated if text.isdigit()), default=os.cpu_count() or 1
    )
