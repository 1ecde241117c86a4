"""Compile on first use, and keep the machine code between runs."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# Division by zero gives infinity, as in NumPy, which spares a test before every division.
# Kernels allocate nothing, so they can also do without counting references to arrays.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

# numba watches only a function's own file, and would miss a change to one that it calls.
_EDITION = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py")))))


def kernel(function: F) -> F:
    """A function that Python calls. It is cached beside the source, or in the user's cache."""
    function.__qualname__ += f"_{_EDITION:08x}"
    try:
        return cast(F, numba.njit(function, cache=True, nogil=True, **_OPTIONS))
    except RuntimeError:
        # Neither place can be written to, so each process compiles for itself.
        return cast(F, numba.njit(function, nogil=True, **_OPTIONS))


def summing_helper(function: F) -> F:
    """A helper whose sums may be taken in any order, several terms at a time."""
    return register_jitable(fastmath={"reassoc", "contract"}, **_OPTIONS)(function)


def apart(function: F) -> F:
    """A helper that is not merged into its caller, whose variables would crowd its loop."""
    return register_jitable(**_OPTIONS)(function)


def helper(function: F) -> F:
    """A function that kernels call. From Python it runs uncompiled."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)
