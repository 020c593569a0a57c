"""Vector loops for Numba, written in Python.

A function marked `@traced` runs once, while Numba compiles its caller. Arithmetic on its arguments emits
vector instructions. Python loops unroll, and a loop over `repeat` becomes a machine loop. One definition
serves both precisions: the first pointer argument sets the element type, and so the number of lanes.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, register_jitable

# Numba keys its cache on the same features, so a kernel of one width is never loaded for the other.
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
VECTOR_BYTES = 64 if "+avx512f" in _FEATURES.split(",") else 32
CACHE_LINE = 64

_INDEX = ir.IntType(64)
_LANE = ir.IntType(32)
_FLAGS = ("contract", "nsz")  # fuse multiplies with adds, but keep the order of operations

# For functions that only the kernel calls. Unlike `njit`, it does not compile again for each constant.
compiled: Callable[[Callable[..., Any]], Any] = register_jitable(error_model="numpy", no_cfunc_wrapper=True)


class _Value:
    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    def _emit(self, instruction: str, other: Any, **options: Any) -> Any:
        operand = other.value if isinstance(other, _Value) else ir.Constant(self.value.type, other)
        return type(self)(self.builder, getattr(self.builder, instruction)(self.value, operand, **options))

    def _call(self, name: str) -> Any:
        kind = self.value.type
        suffix = f"v{kind.count}{kind.element.intrinsic_name}" if isinstance(self, Vector) else "i64"
        signature = ir.FunctionType(kind, [kind])
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}.{suffix}")
        return type(self)(self.builder, self.builder.call(function, [self.value]))


def _operator(instruction: str, **options: Any) -> Callable[[Any, Any], Any]:
    return lambda self, other: self._emit(instruction, other, **options)


class Index(_Value):
    """An integer that is known only at run time."""

    __add__ = _operator("add")
    __sub__ = _operator("sub")
    __mul__ = __rmul__ = _operator("mul")
    __and__ = _operator("and_")
    __xor__ = _operator("xor")
    __lshift__ = _operator("shl")
    __rshift__ = _operator("lshr")

    def count_ones(self) -> Index:
        return self._call("ctpop")

    def if_odd(self, then: Vector, otherwise: Vector) -> Vector:
        odd = self.builder.trunc(self.value, ir.IntType(1))
        return Vector(self.builder, self.builder.select(odd, then.value, otherwise.value))


class Vector(_Value):
    """One real number in each lane. Terms with a literal zero emit nothing."""

    __truediv__ = _operator("fdiv", flags=_FLAGS)

    def __add__(self, other: Vector | float) -> Vector:
        return self if other == 0 else self._emit("fadd", other, flags=_FLAGS)

    def __sub__(self, other: Vector | float) -> Vector:
        return self if other == 0 else self._emit("fsub", other, flags=_FLAGS)

    def __mul__(self, other: Vector | float) -> Any:
        return 0.0 if other == 0 else self._emit("fmul", other, flags=_FLAGS)

    def __rsub__(self, other: float) -> Vector:
        return -self + other

    def __neg__(self) -> Vector:
        return Vector(self.builder, self.builder.fneg(self.value, flags=_FLAGS))

    __radd__, __rmul__ = __add__, __mul__

    def __abs__(self) -> Vector:
        return self._call("fabs")

    def sqrt(self) -> Vector:
        return self._call("sqrt")

    def rounded(self) -> Vector:
        return self._call("rint")

    @property
    def lanes(self) -> int:
        return self.value.type.count

    @property
    def is_double(self) -> bool:
        return self.value.type.element == ir.DoubleType()

    @property
    def lane_bits(self) -> int:
        return self.lanes.bit_length() - 1

    def filled(self, values: float | list[float]) -> Vector:
        """A constant of this vector's type."""
        return Vector(self.builder, ir.Constant(self.value.type, values))

    def signs(self, bit: int) -> Vector:
        """The eigenvalue of Z on a lane bit, in each lane."""
        return self.filled([1.0 - 2 * (lane >> bit & 1) for lane in range(self.lanes)])

    def flipped(self, bit: int) -> Vector:
        """Swap the lanes that differ in `bit`."""
        return self._shuffled([lane ^ 1 << bit for lane in range(self.lanes)])

    def _shuffled(self, lanes: list[int]) -> Vector:
        order = ir.Constant(ir.VectorType(_LANE, len(lanes)), lanes)
        return Vector(self.builder, self.builder.shuffle_vector(self.value, self.value, order))

    def _total(self) -> ir.Value:
        total = self
        for bit in range(self.lane_bits):
            total += total.flipped(bit)
        return self.builder.fpext(self.builder.extract_element(total.value, _LANE(0)), ir.DoubleType())


class Pointer(_Value):
    """An address, indexed in whole vectors."""

    def __add__(self, vectors: Index | int) -> Pointer:
        offset = vectors.value if isinstance(vectors, Index) else _INDEX(vectors)
        address = self.builder.gep(self._as_vectors(), [offset], inbounds=True)
        return Pointer(self.builder, self.builder.bitcast(address, self.value.type))

    def __getitem__(self, index: Index | int) -> Vector:
        return Vector(self.builder, self.builder.load((self + index)._as_vectors(), align=4))

    def __setitem__(self, index: Index | int, vector: Vector) -> None:
        self.builder.store(vector.value, (self + index)._as_vectors(), align=4)

    def pinned(self) -> Pointer:
        """The same address, hidden from the optimiser, which would give each offset from it a register."""
        kind = ir.FunctionType(self.value.type, [self.value.type])
        return Pointer(self.builder, self.builder.asm(kind, "", "=r,0", [self.value], side_effect=False))

    def load(self, count: int) -> Any:
        return tuple(self[k] for k in range(count))

    def store(self, vectors: Any) -> None:
        for k, vector in enumerate(vectors):
            self[k] = vector

    def broadcast(self, element: int) -> Vector:
        """One element, in every lane."""
        return self._splat(self.builder.load(self.builder.gep(self.value, [_INDEX(element)])))

    def add_total(self, element: int, vector: Vector) -> None:
        """Add the sum of a vector's lanes to one element of an array of doubles."""
        address = self.builder.gep(self.value, [_INDEX(element)])
        self.builder.store(self.builder.fadd(self.builder.load(address), vector._total()), address)

    def accumulators(self, count: int) -> Pointer:
        """Vectors that start at zero and stay in registers across a `repeat` loop."""
        block = cgutils.alloca_once(self.builder, ir.ArrayType(self._vector_type(), count), zfill=True)
        return Pointer(self.builder, self.builder.bitcast(block, self.value.type))

    def _vector_type(self) -> ir.VectorType:
        element = self.value.type.pointee
        return ir.VectorType(element, VECTOR_BYTES // (8 if element == ir.DoubleType() else 4))

    def _as_vectors(self) -> ir.Value:
        return self.builder.bitcast(self.value, self._vector_type().as_pointer())

    def _splat(self, scalar: ir.Value) -> Vector:
        kind = self._vector_type()
        scalar = self.builder.fptrunc(scalar, kind.element)
        first = self.builder.insert_element(ir.Constant(kind, None), scalar, _LANE(0))
        return Vector(self.builder, first)._shuffled([0] * kind.count)


def repeat(count: Index) -> Iterator[Index]:
    """A machine loop over range(count). Its body is traced once."""
    with cgutils.for_range(count.builder, count.value) as loop:
        yield Index(count.builder, loop.index)


def traced(function: Callable[..., None]) -> Any:
    """Make a vector loop callable from compiled code. A float argument arrives as a vector of copies."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> ir.Value:
        first = Pointer(builder, values[0])
        wrappers = {types.CPointer: Pointer, types.Integer: Index}
        function(
            *(
                wrappers[type(kind)](builder, value) if type(kind) in wrappers else first._splat(value)
                for kind, value in zip(signature.args, values, strict=True)
            )
        )
        return context.get_dummy_value()

    def typer(_: Any, *kinds: Any) -> Any:
        return types.void(*(types.intp if isinstance(kind, types.Integer) else kind for kind in kinds)), emit

    names = ["context", *inspect.signature(function).parameters]
    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    typer.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    typer.__name__ = function.__name__
    return intrinsic(typer)
