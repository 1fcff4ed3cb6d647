"""Sixteen float32 lanes as a Numba value.

Left to itself, LLVM does not vectorise loops as short as one embedding. It lowers these
operations to whatever vector instructions the CPU has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16

_I32 = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_WORDS = ir.VectorType(_I32, LANES)
_HALF_WORDS = ir.VectorType(ir.IntType(16), LANES)


class _Lanes(types.Type):
    pass


_lanes = _Lanes("Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _call(builder: Any, name: str, returns: Any, *arguments: Any, **flags: Any) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments, **flags)


def _repeat(builder: Any, scalar: Any, vector: Any) -> Any:
    single = builder.insert_element(vector(None), scalar, _I32(0))
    return builder.shuffle_vector(single, single, _WORDS(None))


def _access(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any, str]:
    """The pointer, the mask and LLVM's type suffix for (matrix, row, column, count, ...)."""
    matrix = context.make_array(signature.args[0])(context, builder, arguments[0])
    row, column, count = (
        context.cast(builder, arguments[i], signature.args[i], types.intp) for i in (1, 2, 3)
    )
    offset = builder.add(builder.mul(row, builder.extract_value(matrix.shape, 1)), column)
    is_float = signature.args[0].dtype == types.float32
    vector = _FLOATS if is_float else _HALF_WORDS
    pointer = builder.bitcast(builder.gep(matrix.data, [offset]), vector.as_pointer())
    limit = _repeat(builder, builder.trunc(count, _I32), _WORDS)
    mask = builder.icmp_signed("<", _WORDS(list(range(LANES))), limit)
    return pointer, mask, f"v{LANES}{'f32' if is_float else 'i16'}.p0"


@intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any, count: Any) -> Any:
    """Up to `count` entries of a C-ordered matrix, then zeros. int16 entries are bfloat16."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, mask, suffix = _access(context, builder, signature, arguments)
        vector = _FLOATS if matrix.dtype == types.float32 else _HALF_WORDS
        name = f"llvm.masked.load.{suffix}"
        loaded = _call(builder, name, vector, pointer, _I32(1), mask, vector(None))
        if vector is _FLOATS:
            return loaded
        widened = builder.shl(builder.zext(loaded, _WORDS), _WORDS([16] * LANES))
        return builder.bitcast(widened, _FLOATS)

    return _lanes(matrix, row, column, count), generate


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, count: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, mask, suffix = _access(context, builder, signature, arguments)
        stored = arguments[4]
        if matrix.dtype != types.float32:
            rounded = builder.add(builder.bitcast(stored, _WORDS), _WORDS([0x8000] * LANES))
            stored = builder.trunc(builder.lshr(rounded, _WORDS([16] * LANES)), _HALF_WORDS)
        _call(builder, f"llvm.masked.store.{suffix}", ir.VoidType(), stored, pointer, _I32(1), mask)

    return types.void(matrix, row, column, count, value), generate


@intrinsic
def prefetch(typing: Any, matrix: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array = context.make_array(matrix)(context, builder, arguments[0])
        index = context.cast(builder, arguments[1], row, types.intp)
        offset = builder.mul(index, builder.extract_value(array.strides, 0))
        address = builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offset])
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))

    return types.void(matrix, row), generate


@intrinsic
def fill(typing: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeat(builder, context.cast(builder, arguments[0], number, types.float32), _FLOATS)

    return _lanes(number), generate


@intrinsic
def total(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name, zero = f"llvm.vector.reduce.fadd.v{LANES}f32", ir.FloatType()(0)
        return _call(builder, name, ir.FloatType(), zero, arguments[0], fastmath=("reassoc",))

    return types.float32(value), generate


@intrinsic
def sqrt(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.sqrt.v{LANES}f32", _FLOATS, arguments[0])

    return _lanes(value), generate


def _define(symbol: Callable, instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=("contract",))

        return _lanes(left, right), generate

    @overload(symbol, inline="always")
    def on_lanes(left, right):  # type: ignore[no-untyped-def]
        if left == _lanes and right == _lanes:
            return lambda left, right: apply(left, right)
        return None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
