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
_BYTE = ir.IntType(8)
# For each byte, the positions of its set bits, then zeros.
_SET_BITS = b"".join(
    bytes(bit for bit in range(8) if byte >> bit & 1).ljust(8, b"\0") for byte in range(256)
)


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


@intrinsic
def relu_and_drop(typing: Any, vector: Any, position: Any, threshold: Any) -> Any:
    """Zero what is negative, and each lane where position + lane hashes below the threshold."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.extract_value(args[0], 0)
        first, limit = (
            _repeated(builder, context.cast(builder, args[i], signature.args[i], types.uint32))
            for i in (1, 2)
        )
        mixed = builder.add(first, _WORDS(list(range(LANES))))
        mixed = builder.mul(mixed, _WORDS([0x9E3779B1] * LANES))
        for shift, factor in ((15, 0x85EBCA6B), (13, 0xC2B2AE35)):
            mixed = builder.xor(mixed, builder.lshr(mixed, _WORDS([shift] * LANES)))
            mixed = builder.mul(mixed, _WORDS([factor] * LANES))
        # An unordered comparison keeps NaN, so that divergence shows.
        is_positive = builder.fcmp_unordered(">", value, _FLOATS(None))
        is_kept = builder.and_(is_positive, builder.icmp_unsigned(">=", mixed, limit))
        return cgutils.pack_array(builder, [builder.select(is_kept, value, _FLOATS(None))])

    return _LANES(vector, position, threshold), emit


@intrinsic
def is_nonzero(typing: Any, vector: Any) -> Any:
    """Ones and zeros, to multiply by. A selection would become a masked store, slow on AMD."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_set = builder.fcmp_unordered("!=", builder.extract_value(args[0], 0), _FLOATS(None))
        ones = builder.select(is_set, _FLOATS([1.0] * LANES), _FLOATS(None))
        return cgutils.pack_array(builder, [ones])

    return _LANES(vector), emit


@intrinsic
def never_inline(typing: Any) -> Any:
    """Keep the calling function whole: it is compiled once, and has every register to itself."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.function.attributes.add("noinline")

    return types.void(), emit


@intrinsic
def append_nonzero(typing: Any, places: Any, count: Any, vector: Any, first: Any) -> Any:
    """Write first + lane for each lane that is not zero at `places[count:]`, an int32 array with
    16 entries to spare. Returns the new count. There is no branch for the CPU to guess wrong."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(places)(context, builder, args[0]).data
        end = context.cast(builder, args[1], count, types.intp)
        start = _repeated(builder, context.cast(builder, args[3], first, types.int32), 8)
        table = context.insert_const_bytes(builder.module, _SET_BITS, "set_bits")
        table = builder.bitcast(table, ir.VectorType(_BYTE, 8).as_pointer())
        value = builder.extract_value(args[2], 0)
        for half in (0, 8):
            lanes = builder.shuffle_vector(value, value, start.type([*range(half, half + 8)]))
            is_set = builder.fcmp_unordered("!=", lanes, lanes.type(None))
            byte = builder.zext(builder.bitcast(is_set, _BYTE), end.type)
            bits = builder.zext(builder.load(builder.gep(table, [byte]), align=1), start.type)
            target = builder.bitcast(builder.gep(data, [end]), start.type.as_pointer())
            builder.store(builder.add(bits, builder.add(start, start.type([half] * 8))), target, 4)
            end = builder.add(end, builder.ctpop(byte))
        return end

    return types.intp(places, count, vector, first), emit


@intrinsic
def put(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """`array.flat[offset] = value`, without the test for a negative offset."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.gep(data, [context.cast(builder, args[1], offset, types.intp)])
        builder.store(context.cast(builder, args[2], value, array.dtype), address)

    return types.void(array, offset, value), emit


def _repeated(builder: Any, word: Any, lanes: int = LANES) -> Any:
    words = ir.VectorType(_INT, lanes)
    first = builder.insert_element(words(ir.Undefined), word, _INT(0))
    return builder.shuffle_vector(first, first, words(None))
