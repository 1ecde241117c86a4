"""A program as a function of one row: JSON goes in, and its label comes out."""

from __future__ import annotations

import json
import locale
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from tempfile import TemporaryFile
from typing import IO, Any

from fewlabels._core.errors import InputError, quoted

# Only the end of what a program prints is read, and only the end of that is kept.
_TAIL_BYTES, _KEPT_SIGNS = 1_000_000, 2000
_POLL_SECONDS, _GRACE_SECONDS = 0.1, 2.0
# The statuses after SIGHUP, Ctrl-C or SIGTERM: directly, through a shell, and on Windows.
_TOLD_TO_STOP = -1, -2, -15, 129, 130, 143, 0xC000013A


class Failure(Exception):
    """One run gave no label. The message says why."""


class Terminated(Failure):
    """Something else told the program to stop, as a scheduler does."""


class Abandoned(Exception):
    """A run was cut short, or never began, through no fault of its row."""


class Command:
    """Calls may overlap. Once ``stopped`` is set, those under way are abandoned.

    ``outputs`` has the first two different things that it has printed.
    """

    def __init__(self, words: Sequence[Any], timeout: float | None) -> None:
        self._words, self._timeout = [str(word) for word in words], timeout
        self.stopped, self.outputs = threading.Event(), list[str]()
        if not words:
            raise InputError("There is no command to run. Give the program, then its arguments.")
        if not shutil.which(self._words[0]):
            raise InputError(self._cannot_start("no such program was found"))

    def __call__(self, row: dict[str, Any]) -> Any:
        # A pipe would stay open for as long as any process that the program started.
        with TemporaryFile() as given, TemporaryFile() as out, TemporaryFile() as errors:
            given.write(json.dumps(row).encode() + b"\n")
            given.seek(0)
            try:
                # In a session of its own, Ctrl-C does not reach it and pass for a crash.
                process = subprocess.Popen(
                    self._words,
                    stdin=given,
                    stdout=out,
                    stderr=errors,
                    start_new_session=True,
                    creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
                )
            except OSError as error:
                raise Abandoned(self._cannot_start(error.strerror)) from None
            try:
                ending, is_over = self._ending(process), process.returncode is not None
            finally:
                if process.returncode != 0:
                    _stop(process)
            printed = _tail(out)
            if ending or not printed:
                said = (_tail(errors) or printed)[-_KEPT_SIGNS:]
                kind = Terminated if process.poll() in _TOLD_TO_STOP and is_over else Failure
                raise kind((ending or "It printed no label.") + (said and f" It said: {said}"))
        if len(self.outputs) < 2 and printed not in self.outputs:
            self.outputs.append(printed)
        if "\ufffd" in str(label := _label_in(printed)):
            raise Failure(f"It printed {quoted(label)}, which is not UTF-8. Have it print that.")
        return label

    def _ending(self, process: subprocess.Popen[bytes]) -> str:
        """Wait for it, and say what went wrong, if anything did."""
        start = time.monotonic()
        while process.poll() is None:
            if self.stopped.is_set():
                raise Abandoned
            if self._timeout and time.monotonic() - start > self._timeout:
                return f"It timed out after {self._timeout:g} seconds."
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
        if (status := process.returncode) < 0:
            return f"It was ended by signal {-status} ({signal.strsignal(-status)})."
        return f"It exited with status {status}." if status else ""

    def _cannot_start(self, cause: object) -> str:
        return (
            f"The command {quoted(self._words[0])} cannot be started: {cause}. No shell is used, "
            "so give the program and each argument as separate words. For a script, name its "
            "interpreter first, or make it executable and give its path, such as ./simulate."
        )


def _stop(process: subprocess.Popen[bytes]) -> None:
    """End it and all that it started, with a moment to tidy up first."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_SECONDS)
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _tail(file: IO[bytes]) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    data = file.read()
    for encoding in "utf-8-sig", locale.getencoding():
        with suppress(UnicodeError):
            return data.decode(encoding).strip()
    return data.decode("utf-8-sig", "replace").strip()


def _label_in(printed: str) -> Any:
    """All of it if that is JSON, and otherwise its last line, so that a program may chatter.

    >>> _label_in("step 1\\nstep 2\\n3.5"), _label_in('{\\n"y": 1\\n}'), _label_in("stable")
    (3.5, {'y': 1}, 'stable')
    """
    last = printed.splitlines()[-1].strip()
    for text in printed, last:
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return last
