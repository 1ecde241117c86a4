"""Compile on first use, and keep the machine code between runs."""

import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba import config
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# Division by zero gives infinity, as in NumPy, which spares a test before every division.
# Kernels allocate nothing, so they can also do without counting references to arrays.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

# numba watches only a function's own file, and would miss a change to one that it calls.
_EDITION = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py")))))

_SWITCH = threading.RLock()


class _QuickCache(FunctionCache):
    """It rests on numba's internals, whose version is bounded for that reason.

    Without it a command starts half as slowly again, and with -q falls behind Vowpal Wabbit.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Load without first importing the compiler's libraries.

        Kernels use none of them once compiled, and compiling imports them for itself.
        """
        target_context.refresh = lambda: None
        try:
            return super().load_overload(sig, target_context)  # type: ignore[no-untyped-call]
        except Exception:  # A damaged file can raise anything, and is compiled anew.
            with suppress(OSError):
                self.flush()  # type: ignore[no-untyped-call]
            return None
        finally:
            del target_context.refresh

    def save_overload(self, sig: Any, data: Any) -> None:
        # The disk may be full, or a damaged index be somebody else's.
        with suppress(Exception):
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """Kernels have instructions that Python lacks, so NUMBA_DISABLE_JIT cannot hold for them."""
    with _SWITCH:
        usual, config.DISABLE_JIT = config.DISABLE_JIT, False  # type: ignore[attr-defined]
        try:
            yield
        finally:
            config.DISABLE_JIT = usual  # type: ignore[attr-defined]


def kernel(function: F) -> F:
    """A function that Python calls. It is cached beside the source, or in the user's cache."""
    function.__qualname__ += f"_{_EDITION:08x}"
    with _jit_enabled():
        dispatcher = numba.njit(function, nogil=True, **_OPTIONS)
    # If neither place can be written to, each process compiles for itself.
    with suppress(RuntimeError):
        dispatcher._cache = _QuickCache(function)  # type: ignore[no-untyped-call]
    is_disabled = config.DISABLE_JIT  # type: ignore[attr-defined]
    return cast(F, _jit_enabled()(dispatcher) if is_disabled else dispatcher)


def summing_helper(function: F) -> F:
    """A helper whose sums may be taken in any order, several terms at a time."""
    return register_jitable(fastmath={"reassoc", "contract"}, **_OPTIONS)(function)


def apart(function: F) -> F:
    """A helper that is not merged into its caller, whose variables would crowd its loop."""
    return register_jitable(**_OPTIONS)(function)


def helper(function: F) -> F:
    """A function that kernels call. From Python it runs uncompiled."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)
