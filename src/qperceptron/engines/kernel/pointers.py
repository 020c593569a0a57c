"""Raw pointers for compiled code. Unlike array views, they cost no reference counting."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from qperceptron.engines.kernel.simd import CACHE_LINE, VECTOR_BYTES


def _lanes(pointer: Any) -> int:
    return 8 * VECTOR_BYTES // pointer.dtype.bitwidth


def _intrinsic(function: Any) -> Any:
    return intrinsic(prefer_literal=True)(function)


@_intrinsic
def address(_: Any, array: Any) -> Any:
    """The first element of an array, which the caller keeps alive."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), emit


@_intrinsic
def at(_: Any, pointer: Any, elements: Any) -> Any:
    """`pointer`, moved on by a number of elements."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(values[0], [values[1]])

    return pointer(pointer, types.intp), emit


@_intrinsic
def cell(_: Any, pointer: Any, cells: Any) -> Any:
    """`pointer`, moved on by a number of cells: a vector of real parts, then one of imaginary parts."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(values[0], [builder.mul(values[1], values[1].type(2 * _lanes(pointer)))])

    return pointer(pointer, types.intp), emit


@_intrinsic
def lane_bits(_: Any, pointer: Any) -> Any:
    """How many qubits lie across the lanes of one vector."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_constant(types.intp, _lanes(pointer).bit_length() - 1)

    return types.intp(pointer), emit


@_intrinsic
def is_double(_: Any, pointer: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_constant(types.boolean, pointer.dtype == types.float64)

    return types.boolean(pointer), emit


@_intrinsic
def local(_: Any, like: Any, vectors: Any) -> Any:
    """Uninitialised stack space for a constant number of vectors, with the element type of `like`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        space = cgutils.alloca_once(builder, ir.IntType(8), size=VECTOR_BYTES * vectors.literal_value)
        space.align = CACHE_LINE
        return builder.bitcast(space, values[0].type)

    return like(like, vectors), emit


@_intrinsic
def clear(_: Any, pointer: Any, elements: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cgutils.memset(
            builder, values[0], builder.mul(values[1], values[1].type(pointer.dtype.bitwidth // 8)), 0
        )
        return context.get_dummy_value()

    return types.void(pointer, types.intp), emit


@_intrinsic
def parity_sign(_: Any, bits: Any) -> Any:
    """1.0 if an even number of bits are set, else -1.0."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        odd = builder.trunc(builder.ctpop(values[0]), ir.IntType(1))
        return builder.select(odd, ir.DoubleType()(-1), ir.DoubleType()(1))

    return types.float64(types.intp), emit
