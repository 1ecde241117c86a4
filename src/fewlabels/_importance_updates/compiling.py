"""Compile kernels with numba, cache them, and give them vector instructions.

They exist only inside kernels, and check no bounds.
"""

from __future__ import annotations

import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.extending import intrinsic, register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# Division by zero gives infinity, as in NumPy, which spares a test before every division.
# Kernels allocate nothing, so they can also do without counting references to arrays.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

# numba watches only a function's own file, and would miss a change to one that it calls.
_SOURCES = [*Path(__file__).parent.glob("*.py"), *Path(__file__).parents[1].glob("_streams/*.py")]
_EDITION = zlib.crc32(b"".join(map(Path.read_bytes, sorted(_SOURCES))))

_SWITCH = threading.RLock()

# The bytes that ``bytes_between`` looks at, and the side of a tile.
SPAN, TILE = 32, 8

_LONG, _INT, _BYTE = ir.IntType(64), ir.IntType(32), ir.IntType(8)
_LANES = ir.VectorType(ir.DoubleType(), TILE)

Typed = tuple[Any, Callable[..., Any]]


class _QuickCache(FunctionCache):
    """A cache of kernels that loads quickly. It uses numba's internals, so that is bounded.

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


def _instruction(typing: Callable[..., Typed]) -> Callable[..., Any]:
    return intrinsic(typing)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, *index: Any) -> Any:
    array = context.make_array(kind)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, kind, array, index)


def _load(builder: Any, pointer: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1)


def _repeated(builder: Any, value: Any, count: int) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, count)(None), value, _INT(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, count)(None))


@_instruction
def word_at(_: Any, data: Any, position: Any) -> Typed:
    """Eight bytes, the first being the lowest."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return _load(builder, _pointer(context, builder, data, *given), _LONG)

    return types.uint64(data, types.intp), emit


@_instruction
def bytes_between(_: Any, data: Any, position: Any, low: Any, high: Any) -> Typed:
    """A bit for each of the next SPAN bytes, set if it lies from ``low`` to ``high``."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        pointer = _pointer(context, builder, data, *given[:2])
        signs = _load(builder, pointer, ir.VectorType(_BYTE, SPAN))
        first, last = (_repeated(builder, end, SPAN) for end in given[2:])
        is_within = builder.icmp_unsigned("<=", builder.sub(signs, first), builder.sub(last, first))
        return builder.zext(builder.bitcast(is_within, ir.IntType(SPAN)), _LONG)

    return types.int64(data, types.intp, types.uint8, types.uint8), emit


@_instruction
def lowest_bit(_: Any, bits: Any) -> Typed:
    """The position of the lowest bit that is set, or 64 if none is."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.cttz(given[0], cgutils.false_bit)

    return types.int64(types.int64), emit


@_instruction
def prefetch(_: Any, vector: Any, position: Any) -> Typed:
    """Start to fetch an entry into the cache. It need not exist."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        pointer = _pointer(context, builder, vector, *given)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(pointer, kind.args[0]), *map(_INT, (0, 3, 1))])
        return context.get_dummy_value()

    return types.none(vector, types.intp), emit


@_instruction
def add_tile(_: Any, gram: Any, rows: Any, top: Any, left: Any, count: Any, kept: Any) -> Typed:
    """In one tile, make ``gram`` into ``kept * gram + rows[:count].T @ rows[:count]``.

    The tile stays in registers while the rows go by.
    """

    def add_lines(context: Any, builder: Any, given: Any, which: range) -> None:
        own, values, first, column, n_rows, share = given
        lines = [builder.add(first, _LONG(line)) for line in which]
        targets = [_pointer(context, builder, gram, own, line, column) for line in lines]
        share = _repeated(builder, share, TILE)
        sums = [
            cgutils.alloca_once_value(builder, builder.fmul(_load(builder, each, _LANES), share))
            for each in targets
        ]
        with cgutils.for_range(builder, n_rows) as loop:
            across = _pointer(context, builder, rows, values, loop.index, column)
            across = _load(builder, across, _LANES)
            for line, total in zip(lines, sums, strict=True):
                down = builder.load(_pointer(context, builder, rows, values, loop.index, line))
                product = builder.fmul(across, _repeated(builder, down, TILE), flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for target, total in zip(targets, sums, strict=True):
            builder.store(builder.load(total), builder.bitcast(target, total.type), align=1)

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        # Only the widest registers hold a whole tile. Others would spill, so they take halves.
        height = TILE if "+avx512f" in context.codegen().magic_tuple()[2] else TILE // 2
        for start in range(0, TILE, height):
            add_lines(context, builder, given, range(start, start + height))
        return context.get_dummy_value()

    return types.none(gram, rows, types.intp, types.intp, types.intp, types.float64), emit
