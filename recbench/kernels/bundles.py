"""Named tuples of arrays, handed to a kernel as one table of addresses.

Numba compiles a kernel anew for each length of a tuple, and slowly for many arguments. A table has
one type however many layers and threads it describes.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

FLOATS, INTEGERS = types.float32[:, ::1], types.int32[:, ::1]


def table_of(bundles: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
    """The address and shape of each C-ordered matrix. The caller must keep them alive."""
    assert all(array.flags.c_contiguous for bundle in bundles for array in bundle)
    return np.array([[(a.ctypes.data, *a.shape) for a in bundle] for bundle in bundles], np.intp)


def reader_of(bundle: Any, integers: Collection[str] = ()) -> Any:
    """For kernels, `read(table, index)`. The fields are float32, but for the int32 `integers`."""
    kinds = [INTEGERS if field in integers else FLOATS for field in bundle._fields]
    whole = types.BaseTuple.from_types(kinds, bundle)

    @intrinsic
    def read(typing: Any, table: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            data = context.make_array(table)(context, builder, args[0]).data
            row = context.cast(builder, args[1], index, types.intp)
            entries = builder.gep(data, [builder.mul(row, row.type(3 * len(kinds)))])
            numbers = [
                builder.load(cgutils.gep(builder, entries, n)) for n in range(3 * len(kinds))
            ]
            arrays = []
            for at, kind in enumerate(kinds):
                address, *shape = numbers[3 * at : 3 * at + 3]
                array, size = context.make_array(kind)(context, builder), row.type(4)
                start = builder.inttoptr(address, array.data.type)
                populate_array(array, start, shape, [builder.mul(shape[1], size), size], size, None)
                arrays.append(array._getvalue())
            return context.make_tuple(builder, whole, arrays)

        return whole(table, index), emit

    return read
