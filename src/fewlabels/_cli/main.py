"""The ``fewlabels`` command: its subcommands, and how failures and interrupts end."""

from __future__ import annotations

import atexit
import gc
import io
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from cyclopts import App, CycloptsError

import fewlabels
from fewlabels._cli.demo import demo
from fewlabels._cli.fit import fit, predict
from fewlabels._cli.label import export, import_, label
from fewlabels._cli.learn import learn, nearest_flag, sift
from fewlabels._cli.options import EVERY_OPTION
from fewlabels._cli.output import reporting
from fewlabels._cli.replay import replay
from fewlabels._cli.run import run
from fewlabels._cli.select import more, select
from fewlabels._cli.update import status, update
from fewlabels._core.errors import InputError
from fewlabels._core.files import FileInUse
from fewlabels._core.progress import logger

app = App(
    name="fewlabels",
    help=fewlabels.__doc__,
    version=lambda: fewlabels.__version__,
    default_parameter=EVERY_OPTION,
)
_COMMANDS: list[Callable[..., None]] = [
    demo,
    select,
    label,
    fit,
    more,
    status,
    update,
    export,
    import_,
    run,
    predict,
    replay,
    learn,
    sift,
]
for order, command in enumerate(_COMMANDS):
    app.command(command, sort_key=order)

_SIGNALS = signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 2 for bad input and 1 where the system refuses."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
        if arguments is None and command not in (run, label):
            # Up to a third of a short command would go on collecting libraries' lasting objects.
            gc.set_threshold(200_000)
            atexit.register(gc.freeze)
        with interruptible(), reporting():
            command(*bound.args, **bound.kwargs)
    except CycloptsError as error:
        hint = nearest_flag(sys.argv[1:] if arguments is None else arguments)
        return _fail(f"{hint or ' '.join(str(error).split())} See --help for the options.", 2)
    except InputError as error:
        return _fail(str(error), 2)
    except BrokenPipeError:
        return 1
    except FileInUse as error:
        return _fail(f"{error.filename} could not be replaced: {error.strerror}.", 1)
    except OSError as error:
        return _fail(
            f"{error.filename or 'The output'} could not be written: {error.strerror}. No label "
            "was lost. Check the path and the free space, close any program that has the file "
            "open, and try again.",
            1,
        )
    except MemoryError:
        return _fail("The table does not fit in memory. Use fewer rows or columns.", 1)
    except KeyboardInterrupt as stop:
        return _fail("Stopped.", 128 + (stop.args[0] if stop.args else signal.SIGINT))
    return 0


def _fail(message: str, status: int) -> int:
    print(f"Error: {message}", file=sys.stderr)
    return status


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
