"""Instructions that numba would not find by itself, written in LLVM's portable form.

They exist only inside kernels, and check no bounds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# The bytes that ``bytes_between`` looks at, and the side of a tile.
SPAN, TILE = 32, 8

_LONG, _INT, _BYTE = ir.IntType(64), ir.IntType(32), ir.IntType(8)
_LANES = ir.VectorType(ir.DoubleType(), TILE)

Typed = tuple[Any, Callable[..., Any]]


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
    """Its position, or 64 if none is set."""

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
