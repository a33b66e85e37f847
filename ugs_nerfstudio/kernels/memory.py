"""Moving vectors between arrays, the stack and each other. Nothing here checks bounds.

An `index` is a tuple with one number per axis. The last axis of every array must be contiguous.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ugs_nerfstudio.kernels.jit import inline
from ugs_nerfstudio.kernels.lanes import (
    FLOATS,
    INT32,
    INTEGERS,
    LANES,
    Lanes,
    broadcast,
    call_llvm,
    lanes_type,
    shuffle,
)

type Stack = Any
"""Vectors on the thread's stack, indexed like a list."""

QUAD = 4
"""One vector holds a square of QUAD x QUAD pixels."""


def _address(context: Any, builder: Any, signature: Any, values: Any, row_offset: int = 0) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    index = [
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
    ]
    if row_offset:
        index[-2] = builder.add(index[-2], index[-2].type(row_offset))
    return cgutils.get_item_pointer(context, builder, array_type, array, index)


def _read(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=1)


def _write(builder: Any, address: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=1)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Sixteen float32 or uint8 values, from `index` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(array.dtype), LANES)
        vector = _read(builder, _address(context, builder, signature, values), stored)
        return vector if stored == FLOATS else builder.sitofp(builder.zext(vector, INTEGERS), FLOATS)

    return lanes_type(array, index), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _write(builder, _address(context, builder, signature, values), values[2])

    return types.none(array, index, vector), emit


@intrinsic
def load_quad(_: Any, array: Any, index: Any) -> Any:
    """The square of pixels whose top left corner is at `index`, row after row."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        line = ir.VectorType(ir.FloatType(), QUAD)
        rows = [_read(builder, _address(context, builder, signature, values, y), line) for y in range(QUAD)]
        halves = [shuffle(builder, rows[y], rows[y + 1], range(2 * QUAD)) for y in (0, 2)]
        return shuffle(builder, halves[0], halves[1], range(LANES))

    return lanes_type(array, index), emit


@intrinsic
def store_quad(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for y in range(QUAD):
            row = shuffle(builder, values[2], values[2], range(QUAD * y, QUAD * (y + 1)))
            _write(builder, _address(context, builder, signature, values, y), row)

    return types.none(array, index, vector), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(3), INT32(1))

    return types.none(array, index), emit


@intrinsic
def claim(_: Any, counter: Any, index: Any) -> Any:
    """Take the next number from a counter that threads share."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        return builder.atomic_rmw("add", address, ir.IntType(64)(1), "monotonic")

    return types.int64(counter, index), emit


@intrinsic(prefer_literal=True)
def stack(_: Any, count: Any) -> Any:
    """Room for a constant number of vectors, not cleared. It lasts until the calling function returns."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once(builder, FLOATS, size=count.literal_value)

    return types.CPointer(lanes_type)(count), emit


@intrinsic
def lane(_: Any, vector: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return types.float32(vector, number), emit


@intrinsic
def spread_from(_: Any, array: Any, index: Any) -> Any:
    """One float32 of an array in all lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return broadcast(builder, builder.load(_address(context, builder, signature, values)))

    return lanes_type(array, index), emit


def _swap_blocks(builder: Any, a: Any, b: Any, size: int) -> tuple[Any, Any]:
    """Exchange the odd blocks of `a` with the even blocks of `b`: one round of a transposition."""
    low = [k + LANES - size if k & size else k for k in range(LANES)]
    return shuffle(builder, a, b, low), shuffle(builder, a, b, [k + size for k in low])


@intrinsic
def transpose(_: Any, vectors: Any, first: Any) -> Any:
    """Transpose the sixteen vectors of a stack that start at `first`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = builder.gep(values[0], [values[1]])
        addresses = [builder.gep(start, [INT32(k)]) for k in range(LANES)]
        rows = [builder.load(address) for address in addresses]
        for size in (1, 2, 4, 8):
            for k in (k for k in range(LANES) if not k & size):
                rows[k], rows[k + size] = _swap_blocks(builder, rows[k], rows[k + size], size)
        for row, address in zip(rows, addresses, strict=True):
            builder.store(row, address)

    return types.none(vectors, first), emit


@intrinsic
def sum_each(_: Any, vectors: Any) -> Any:
    """Lane k of the result is the sum over the lanes of vector k, for a tuple of up to sixteen."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = cgutils.unpack_tuple(builder, values[0])
        rows += [FLOATS(None)] * (LANES - len(rows))
        for size in (1, 2, 4, 8):
            pairs = zip(rows[::2], rows[1::2], strict=True)
            rows = [builder.fadd(*_swap_blocks(builder, a, b, size)) for a, b in pairs]
        return rows[0]

    return lanes_type(vectors), emit


@inline
def load_columns(columns: Stack, rows: np.ndarray, ids: np.ndarray, first: int, width: int) -> None:
    """Gather the rows of sixteen ids, so that each vector is one column. The last id fills the tail."""
    last = len(ids) - 1
    for column in range(0, width, LANES):
        for k in range(LANES):
            prefetch(rows, (ids[min(first + k + LANES, last)], column))
            columns[column + k] = load(rows, (ids[min(first + k, last)], column))
        transpose(columns, column)


@inline
def store_columns(rows: np.ndarray, first: int, columns: Stack) -> None:
    """Write columns as sixteen rows, from row `first` on. This scrambles `columns`."""
    for column in range(0, rows.shape[1], LANES):
        transpose(columns, column)
        for k in range(LANES):
            store(rows, (first + k, column), columns[column + k])


@inline
def triple(vectors: Stack, first: int) -> tuple[Lanes, Lanes, Lanes]:
    return vectors[first], vectors[first + 1], vectors[first + 2]


@inline
def set_triple(vectors: Stack, first: int, values: tuple[Lanes, Lanes, Lanes]) -> None:
    vectors[first], vectors[first + 1], vectors[first + 2] = values


def round_up(count: int, multiple: int = LANES) -> int:
    return -(-count // multiple) * multiple
