"""The ``fewlabels`` command: its subcommands, and how failures end."""

import atexit
import gc
import io
import signal
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter

import fewlabels
from fewlabels._cli.demo import demo
from fewlabels._cli.interrupts import interruptible
from fewlabels._cli.labelling.exchange import export, import_
from fewlabels._cli.labelling.label import label
from fewlabels._cli.online.learn import learn
from fewlabels._cli.online.sift import sift
from fewlabels._cli.online.vw_flags import nearest_flag
from fewlabels._cli.output import reporting
from fewlabels._cli.replay import replay
from fewlabels._cli.studies.fit import fit
from fewlabels._cli.studies.more import more
from fewlabels._cli.studies.predict import predict
from fewlabels._cli.studies.run import run
from fewlabels._cli.studies.select import select
from fewlabels._cli.studies.status import status
from fewlabels._cli.studies.update import update
from fewlabels._core.atomic import FileInUse
from fewlabels._core.errors import InputError

app = App(
    name="fewlabels",
    help=fewlabels.__doc__,
    version=lambda: fewlabels.__version__,
    default_parameter=Parameter(negative=()),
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
