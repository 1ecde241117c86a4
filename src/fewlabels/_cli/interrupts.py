"""Stop a command on Ctrl-C, on a scheduler's request to end, or when its terminal closes."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from fewlabels._core.progress import logger

_SIGNALS = signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)


@contextmanager
def interruptible() -> Iterator[None]:
    """Raise KeyboardInterrupt with the signal's number, whatever a library makes of the signal.

    Inside polars, the interrupt may come out as another exception, be raised a second time while
    the first is clearing up, or be swallowed. The next report of progress then raises it again.
    """
    received: list[int] = []
    usual_hook = sys.unraisablehook

    def interrupt(number: int, _frame: object) -> None:
        received.append(number)
        if len(received) > 1 or not isinstance(sys.exception(), KeyboardInterrupt):
            raise KeyboardInterrupt

    def may_go_on(_record: object) -> bool:
        if received:
            raise KeyboardInterrupt
        return True

    def report(swallowed: Any) -> None:
        if not received:
            usual_hook(swallowed)

    with ExitStack() as undo:
        for number in _SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                undo.callback(signal.signal, number, signal.signal(number, interrupt))
        sys.unraisablehook = report
        undo.callback(setattr, sys, "unraisablehook", usual_hook)
        logger.addFilter(may_go_on)
        undo.callback(logger.removeFilter, may_go_on)
        try:
            yield
        except BaseException:
            if received:
                raise KeyboardInterrupt(received[0]) from None
            raise
