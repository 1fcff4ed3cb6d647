"""A Numba type for float32 vectors of a fixed length, which LLVM keeps in registers.

Numba's own vectoriser cannot hold a row in registers across a loop, nor share one horizontal sum
among four dot products. The code here emits portable LLVM vector operations, which become
AVX-512, AVX2, SSE or NEON instructions as the CPU allows. Nothing checks bounds.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import typeof, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
"""The floats in a cache line, or in an AVX-512 register."""

INNER = {
    "_nrt": False,  # no reference counts, which threads would fight over
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
"""Numba's options for functions that only kernels call."""

_FLAGS = ("contract",)  # a multiplication and an addition may fuse; nothing is reordered
_INT = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, length: int) -> None:
        super().__init__(f"Vector({length})")
        self.lanes = min(length, LANES)
        self.chunks = length // self.lanes

    @property
    def chunk_type(self) -> ir.VectorType:
        return ir.VectorType(ir.FloatType(), self.lanes)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.ArrayType(vector.chunk_type, vector.chunks))


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(lanes))(lanes))


def registers(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> list[Any]:
    """The registers of a vector, or of a number repeated to its length."""
    if isinstance(kind, Vector):
        return cgutils.unpack_tuple(builder, value, vector.chunks)
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(vector.chunk_type(ir.Undefined), number, _INT(0))
    return [_shuffle(builder, first, first, [0] * vector.lanes)] * vector.chunks


def _addresses(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> list[Any]:
    """Of a vector's chunks, when the first two arguments are an array and a flat offset."""
    if (signature.args[0].dtype, signature.args[0].layout) != (types.float32, "C"):
        raise TypeError(f"Vectors live in contiguous float32 arrays, not {signature.args[0]}.")
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    start = builder.gep(data, [context.cast(builder, args[1], signature.args[1], types.intp)])
    first = builder.bitcast(start, vector.chunk_type.as_pointer())
    return [builder.gep(first, [_INT(chunk)]) for chunk in range(vector.chunks)]


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @type_callable(operation)
    def result_type(context: Any) -> Any:
        def typer(left: Any, right: Any) -> Vector | None:
            vectors = {kind for kind in (left, right) if isinstance(kind, Vector)}
            return vectors.pop() if len(vectors) == 1 else None

        return typer

    @lower_builtin(operation, Vector, Vector)
    @lower_builtin(operation, Vector, types.Number)
    @lower_builtin(operation, types.Number, Vector)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = (
            registers(context, builder, value, kind, signature.return_type)
            for value, kind in zip(args, signature.args, strict=True)
        )
        apply = getattr(builder, instruction)
        results = [apply(a, b, flags=_FLAGS) for a, b in zip(left, right, strict=True)]
        return cgutils.pack_array(builder, results)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


class _TypedArray(np.ndarray):
    """Carries its Numba type, which for an array of text is slow to work out at each call."""

    _numba_type_: Any


def compiled_length(floats: int) -> np.ndarray:
    """A length to pass to a kernel. It is part of its type, so each length compiles anew."""
    length = np.empty(0, f"S{floats}").view(_TypedArray)
    length._numba_type_ = typeof(np.asarray(length))
    return length


def _vector_of(length: Any) -> Vector:
    """`length` is a constant of the kernel's source, or the result of `compiled_length`."""
    return Vector(length.dtype.count if isinstance(length, types.Array) else length.literal_value)


@intrinsic
def floats_in(typing: Any, length: Any) -> Any:
    floats = length.dtype.count
    return types.intp(length), lambda context, *_: context.get_constant(types.intp, floats)


@intrinsic(prefer_literal=True)
def zeros(typing: Any, length: Any) -> Any:
    vector = _vector_of(length)
    return vector(length), lambda context, *_: context.get_constant_null(vector)


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, offset: Any, length: Any) -> Any:
    """`array.flat[offset : offset + length]`, for a length known when compiling."""
    vector = _vector_of(length)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        addresses = _addresses(context, builder, signature, args, vector)
        return cgutils.pack_array(builder, [builder.load(at, align=4) for at in addresses])

    return vector(array, offset, length), emit


@intrinsic
def element(typing: Any, array: Any, offset: Any) -> Any:
    """`array.flat[offset]`, without the test for a negative offset."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return builder.load(builder.gep(data, [context.cast(builder, args[1], offset, types.intp)]))

    return array.dtype(array, offset), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for chunk, address in enumerate(_addresses(context, builder, signature, args, vector)):
            builder.store(builder.extract_value(args[2], chunk), address, align=4)

    return types.void(array, offset, vector), emit


@intrinsic(prefer_literal=True)
def prefetch(typing: Any, array: Any, offset: Any, length: Any) -> Any:
    """Start bringing into the cache what `load` would read."""
    vector = _vector_of(length)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_near, is_data = _INT(0), _INT(3), _INT(1)
        for address in _addresses(context, builder, signature, args, vector):
            line = builder.bitcast(address, cgutils.voidptr_t)
            builder.call(hint, [line, for_reading, keep_near, is_data])

    return types.void(array, offset, length), emit


@intrinsic
def in_registers(typing: Any, array: Any, length: Any) -> Any:
    """Room for a vector: registers if two such fit there with some to spare, and else `array`.

    Left to itself, LLVM would try registers for any length, and lose time moving them in and out.
    """
    vector = _vector_of(length)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        room = context.make_array(array)(context, builder, args[0])
        *_, features = context.codegen().magic_tuple()
        if vector.chunks <= (8 if "+avx512f" in features else 2):
            local = cgutils.alloca_once(builder, context.get_value_type(vector))
            room.data = builder.bitcast(local, room.data.type)
        return room._getvalue()

    return array(array, length), emit


def _folded(builder: Any, value: Any, vector: Vector) -> Any:
    """The sum of a vector's chunks."""
    chunks = cgutils.unpack_tuple(builder, value, vector.chunks)
    return reduce(lambda a, b: builder.fadd(a, b, flags=_FLAGS), chunks)


def _add_lanes(builder: Any, first: Any, second: Any, lanes: list[int], apart: int) -> Any:
    """These lanes of the two registers laid end to end, each plus the lane `apart` further on."""
    others = [lane + apart for lane in lanes]
    return builder.fadd(*(_shuffle(builder, first, second, side) for side in (lanes, others)))


def _halved(builder: Any, register: Any, lanes_left: int) -> Any:
    while (half := register.type.count // 2) >= lanes_left:
        register = _add_lanes(builder, register, register, list(range(half)), half)
    return register


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        summed = _halved(builder, _folded(builder, args[0], vector), 1)
        return builder.extract_element(summed, _INT(0))

    return types.float32(vector), emit


@intrinsic
def four_totals(typing: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """The totals of four vectors, as one vector, in a third of the instructions."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, c, d = (_folded(builder, value, first) for value in args)
        # Each step stays within groups of four lanes, where shuffles are cheapest on every CPU.
        groups = range(0, LANES, 4)
        alternate = [group + lane for group in groups for lane in (0, LANES, 1, LANES + 1)]
        in_pairs = [group + lane for group in groups for lane in (0, 1, LANES, LANES + 1)]
        ab, cd = _add_lanes(builder, a, b, alternate, 2), _add_lanes(builder, c, d, alternate, 2)
        abcd = _add_lanes(builder, ab, cd, in_pairs, 2)
        return cgutils.pack_array(builder, [_halved(builder, abcd, 4)])

    return Vector(4)(first, second, third, fourth), emit
