"""Vectors of 16 floats for rows of any length, stored as float32 or bfloat16."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from recbench.kernels.simd import LANES, Vector, registers

_LANES = Vector(LANES)
_INT = ir.IntType(32)
_FLOATS = _LANES.chunk_type
_WORDS = ir.VectorType(_INT, LANES)
_HALF_WORDS = ir.VectorType(ir.IntType(16), LANES)


def _call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _access(
    context: Any, builder: Any, signature: Any, args: Any, whole: Callable, partial: Callable
) -> None:
    """For (matrix, row, column, count): `whole(pointer)`, or `partial(pointer, mask, suffix)`.

    A masked store is slow to read back, so masks are kept for the end of a row.
    """
    matrix = context.make_array(signature.args[0])(context, builder, args[0])
    row, column, count = (
        context.cast(builder, args[i], signature.args[i], types.intp) for i in (1, 2, 3)
    )
    offset = builder.add(builder.mul(row, builder.extract_value(matrix.shape, 1)), column)
    stored = _stored_type(signature.args[0])
    pointer = builder.bitcast(builder.gep(matrix.data, [offset]), stored.as_pointer())
    with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), True) as (yes, no):
        with yes:
            whole(pointer)
        with no:
            (limit,) = registers(context, builder, count, types.intp, _LANES)
            mask = builder.fcmp_ordered("<", _FLOATS(list(map(float, range(LANES)))), limit)
            partial(pointer, mask, f"v{LANES}{'f32' if stored == _FLOATS else 'i16'}.p0")


def _stored_type(matrix: Any) -> ir.VectorType:
    return _FLOATS if matrix.dtype == types.float32 else _HALF_WORDS


@intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any, count: Any) -> Any:
    """Up to `count` entries of a C-ordered matrix, then zeros. int16 entries are bfloat16."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = _stored_type(matrix)
        result = cgutils.alloca_once(builder, stored)

        def whole(pointer: Any) -> None:
            builder.store(builder.load(pointer, align=1), result)

        def partial(pointer: Any, mask: Any, suffix: str) -> None:
            arguments = pointer, _INT(1), mask, stored(None)
            builder.store(_call(builder, f"llvm.masked.load.{suffix}", stored, *arguments), result)

        _access(context, builder, signature, args, whole, partial)
        loaded = builder.load(result)
        if stored != _FLOATS:
            widened = builder.shl(builder.zext(loaded, _WORDS), _WORDS([16] * LANES))
            loaded = builder.bitcast(widened, _FLOATS)
        return cgutils.pack_array(builder, [loaded])

    return _LANES(matrix, row, column, count), emit


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, count: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = builder.extract_value(args[4], 0)
        if _stored_type(matrix) != _FLOATS:
            rounded = builder.add(builder.bitcast(value, _WORDS), _WORDS([0x8000] * LANES))
            value = builder.trunc(builder.lshr(rounded, _WORDS([16] * LANES)), _HALF_WORDS)

        def whole(pointer: Any) -> None:
            builder.store(value, pointer, align=1)

        def partial(pointer: Any, mask: Any, suffix: str) -> None:
            name = f"llvm.masked.store.{suffix}"
            _call(builder, name, ir.VoidType(), value, pointer, _INT(1), mask)

        _access(context, builder, signature, args, whole, partial)

    return types.void(matrix, row, column, count, vector), emit


@intrinsic
def prefetch(typing: Any, array: Any, row: Any) -> Any:
    """Start bringing `array[row]` into the cache. The row need not exist."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        fields = context.make_array(array)(context, builder, args[0])
        index = context.cast(builder, args[1], row, types.intp)
        offset = builder.mul(index, builder.extract_value(fields.strides, 0))
        address = builder.gep(builder.bitcast(fields.data, cgutils.voidptr_t), [offset])
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))

    return types.void(array, row), emit


@intrinsic
def fill(typing: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.pack_array(builder, registers(context, builder, args[0], number, _LANES))

    return _LANES(number), emit


@intrinsic
def sqrt(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        root = _call(builder, f"llvm.sqrt.v{LANES}f32", _FLOATS, builder.extract_value(args[0], 0))
        return cgutils.pack_array(builder, [root])

    return _LANES(vector), emit
